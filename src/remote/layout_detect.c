#include "remote/layout_detect.h"

#include "base/container_file.h"
#include "base/text.h"
#include "remote/layout_from_dwarf.h"
#include "remote/vm_finder.h"
#include "vm/ruby_threads.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* A VM that changes while it is read can fail a check that it should pass. */
enum { ATTEMPTS = 4, SHOWN_TITLE = 80 };

typedef struct {
    rbl_target *target;
    const rbl_loaded_file *file;
    const char *root;
    rbl_libcs libcs;
    rbl_vm_candidates candidates;
    const char *mismatch; /* what was wrong under the likeliest layout */
    rbl_error no_dwarf;
} detection;

static bool is_named_ruby(const rbl_loaded_file *file) {
    const char *slash = strrchr(file->path, '/');
    return strstr(slash ? slash : file->path, "ruby") != NULL;
}

/* A Ruby that is linked statically may have either. */
static rbl_libcs libcs_of(const rbl_loaded_files *loaded) {
    for (size_t i = 0; i < loaded->len; i++) {
        const char *path = loaded->items[i].path;
        if (strstr(path, "/libc.so.6") || strstr(path, "/libc-2.")) return RBL_GLIBC;
        if (strstr(path, "/ld-musl-") || strstr(path, "-musl/libc.so")) return RBL_MUSL;
    }
    return RBL_GLIBC | RBL_MUSL;
}

/* A core may lack the constants that tell the version; then only a file's name says where to look. */
static const rbl_loaded_file *find_interpreter(rbl_target *target, const rbl_loaded_files *loaded, rbl_image *image) {
    const rbl_vm *vm = &target->vm;
    for (const rbl_loaded_file *file = loaded->items; loaded->len && file < loaded->items + loaded->len; file++) {
        if (rbl_image_at(vm, file->header, image) && rbl_image_exports_ruby(vm, image, target->version)) return file;
    }
    if (loaded->len && rbl_image_at(vm, loaded->items[0].header, image) &&
        rbl_image_contains_ruby(vm, image, target->version)) {
        return loaded->items;
    }
    for (size_t i = target->core ? loaded->len : 0; i-- > 0;) {
        const rbl_loaded_file *file = &loaded->items[i];
        if ((strstr(file->path, "/libruby") || (i == 0 && is_named_ruby(file))) &&
            rbl_image_at(vm, file->header, image)) {
            return file;
        }
    }
    return NULL;
}

static bool try_layout(detection *detect, const rbl_layout *layout, rbl_layout_source source) {
    rbl_target *target = detect->target;
    target->layout = *layout;
    target->layout_source = source;
    const char *mismatch = NULL;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (attempt > 0) rbl_memory_renew(&target->memory, NULL, 0);
        mismatch = rbl_vm_find(&target->vm, &detect->candidates, source != RBL_LAYOUT_TABLE);
        if (!mismatch || target->core || strcmp(mismatch, "its VM") == 0) break;
    }
    if (!detect->mismatch) detect->mismatch = mismatch;
    return !mismatch;
}

static bool try_tables(detection *detect) {
    const char *version = detect->target->version;
    const rbl_layout *layout = NULL;
    for (size_t rank = 0; version[0] && (layout = rbl_layout_for(version, detect->libcs, rank)); rank++) {
        if (try_layout(detect, layout, RBL_LAYOUT_TABLE)) return true;
    }
    return false;
}

/* /proc/PID/map_files gives the mapped file itself, even if deleted, but only root may open it. */
static int open_interpreter(const detection *detect) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "map_files/%llx-%llx", (unsigned long long)detect->file->header,
                   (unsigned long long)detect->file->end);
    int fd = detect->target->core ? -1 : openat(detect->target->directory, path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? fd : rbl_open_within(detect->root, detect->file->path);
}

static bool try_dwarf(detection *detect) {
    const char *version = detect->target->version;
    const rbl_layout *own = version[0] ? rbl_layout_for(version, detect->libcs, 0) : NULL;
    rbl_layout layout = *(own ? own : rbl_layout_near(version, detect->libcs, 0));
    int fd = open_interpreter(detect);
    if (fd < 0)
        rbl_fail(&detect->no_dwarf, RBL_IO, "%s cannot be opened for its debug information.", detect->file->path);
    bool read =
        fd >= 0 && rbl_layout_from_dwarf(fd, detect->file->path, detect->root, &layout, &detect->no_dwarf) == RBL_OK;
    if (fd >= 0) close(fd);
    if (read) rbl_fail(&detect->no_dwarf, RBL_UNSUPPORTED, "its debug information does not fit either.");
    return read && try_layout(detect, &layout, RBL_LAYOUT_DWARF);
}

static bool try_nearest(detection *detect) {
    const rbl_layout *layout = NULL;
    for (size_t rank = 0; (layout = rbl_layout_near(detect->target->version, detect->libcs, rank)); rank++) {
        if (try_layout(detect, layout, RBL_LAYOUT_NEAREST)) return true;
    }
    return false;
}

static bool allows(const char *source) {
    const char *only = getenv("RBLENS_LAYOUT");
    return !only || !*only || strcmp(only, source) == 0;
}

static void explain(const detection *detect, rbl_error *error) {
    const rbl_target *target = detect->target;
    if (rbl_version_is_before(target->version, "2.5")) {
        rbl_fail(error, RBL_UNSUPPORTED, "process %ld runs Ruby %s, and rblens reads 2.5 and later. Use a newer Ruby.",
                 (long)target->pid, target->version);
        return;
    }
    rbl_fail(
        error, RBL_UNSUPPORTED,
        "cannot read Ruby%s%s in process %ld: no layout that rblens knows fits %s. If it is starting or exiting, "
        "try again. Otherwise update rblens, install this Ruby's debug information, or use the rblens gem in it.%s%s",
        target->version[0] ? " " : "", target->version, (long)target->pid, detect->mismatch ? detect->mismatch : "it",
        detect->no_dwarf.message[0] ? " As it is, " : "", detect->no_dwarf.message);
}

rbl_obstacle rbl_layout_detect(rbl_target *target, const rbl_loaded_files *loaded, const char *root, bool hasty,
                               rbl_error *error) {
    rbl_image image;
    detection detect = {.target = target, .root = root, .file = find_interpreter(target, loaded, &image)};
    if (!detect.file) {
        rbl_text title = rbl_buf_text(&target->title);
        rbl_fail(error, RBL_UNSUPPORTED, "process %ld (%.*s) is not CRuby. Give the pid of a Ruby process%s.",
                 (long)target->pid, (int)rbl_min((int64_t)title.len, SHOWN_TITLE), title.bytes,
                 target->core ? "" : ", or record this one with --subprocesses");
        return RBL_OBSTACLE_NOT_RUBY;
    }
    detect.libcs = libcs_of(loaded);
    target->zjit_entry = rbl_image_export(&target->vm, &image, "rb_zjit_entry");
    target->vm.zjit_entry = &target->zjit_entry_copy;
    rbl_target_notice_zjit(target);
    bool fits = false;
    if (!rbl_version_is_before(target->version, "2.5")) {
        rbl_vm_candidates_gather(&target->vm, &image, &detect.candidates);
        bool thorough = !hasty || !rbl_layout_for(target->version, detect.libcs, 0) || !allows("table");
        fits = (allows("table") && try_tables(&detect)) || (thorough && allows("dwarf") && try_dwarf(&detect)) ||
               (thorough && allows("nearest") && try_nearest(&detect));
        rbl_vm_candidates_free(&detect.candidates);
    }
    if (!fits) return explain(&detect, error), RBL_OBSTACLE_NO_LAYOUT;
    target->unfenced = rbl_version_is_before(target->version[0] ? target->version : target->layout.since, "3.4");
    target->objspace = rbl_vm_objspace(&target->vm);
    target->vm_pointer = rbl_vm_find_pointer(&target->vm, &image);
    /* A Ruby that exports nothing may run ZJIT. If it runs YJIT instead, its compiled frames are lost but not misread.
     */
    if (target->layout.jit_frame_iseq >= 0 && !rbl_image_export(&target->vm, &image, "ruby_init"))
        target->zjit_entry_copy = 1;
    target->interpreter = strdup(detect.file->path);
    return target->interpreter ? RBL_OBSTACLE_NONE : (rbl_fail_memory(error), RBL_OBSTACLE_OTHER);
}
