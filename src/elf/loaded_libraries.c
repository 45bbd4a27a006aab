#include "elf/loaded_libraries.h"

#include "base/clock.h"
#include "base/container_file.h"
#include "base/file_io.h"
#include "base/text.h"
#include "elf/proc_maps.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HEAD = 1024, MAX_VDSO = 1 << 16, BACKOFF = 10, NAME_SIZE = 64 };

typedef RBL_VEC(rbl_mapped_region) region_list;

static rbl_code code_of(const rbl_mappings *mappings, const char *path, bool first) {
    static const char *const SYSTEM[] = {"libc.so", "libc-2.", "libpthread", "ld-", "[vdso]"};
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    if (rbl_text_starts(rbl_text_of(path), mappings->process_view.interpreter)) return RBL_CODE_RUBY;
    if (rbl_text_starts(rbl_text_of(name), "rblens.so")) return RBL_CODE_OWN;
    for (size_t i = 0; i < RBL_COUNT(SYSTEM); i++) {
        if (rbl_text_starts(rbl_text_of(name), SYSTEM[i])) return RBL_CODE_SYSTEM;
    }
    return first ? RBL_CODE_PROGRAM : RBL_CODE_OTHER;
}

/* Picks a word of the library's build id; without one, the offset of its section headers, which depends on its size. */
static rbl_build_id_check build_id_check_of(const rbl_mappings *mappings, const rbl_mapped_region *region) {
    static const char NOTE[] = "\3\0\0\0GNU";
    enum { SECTION_HEADERS = 40 };
    char head[HEAD];
    if (!mappings->process_view.check_build_ids || region->code != RBL_CODE_OTHER ||
        !rbl_vm_read(mappings->process_view.memory, region->header, head, sizeof head)) {
        return (rbl_build_id_check){0};
    }
    const char *note = memmem(head, sizeof head - RBL_WORD, NOTE, sizeof NOTE);
    size_t offset = note ? (size_t)(note - head) + sizeof NOTE : SECTION_HEADERS;
    rbl_build_id_check build_id_check = {region->header + offset, 0};
    memcpy(&build_id_check.word, head + offset, sizeof build_id_check.word);
    return build_id_check;
}

/* Parses /proc/PID/maps. A JIT reserves its whole region at once, and makes a few pages writable while it compiles. */
static void parse_regions(const rbl_mappings *mappings, char *text, region_list *out) {
    rbl_maps_line header = {.path = ""};
    for (rbl_maps_line line; rbl_maps_next(&text, &line);) {
        rbl_mapped_region *last = out->len ? &out->items[out->len - 1] : NULL;
        bool file = *line.path == '/' || strcmp(line.path, "[vdso]") == 0;
        if (file && line.offset == 0) header = line;
        if (!file && last && last->code == RBL_CODE_JIT && last->end == line.start &&
            (!line.writable || line.end - line.start <= RBL_JIT_WINDOW)) {
            last->end = line.end;
        } else if (line.executable && (!file || strcmp(header.path, line.path) == 0)) {
            rbl_mapped_region region = {line.start, line.end,  line.offset,         header.start,
                                        header.end, line.path, .code = RBL_CODE_JIT};
            if (file) region.code = code_of(mappings, line.path, !last || strcmp(out->items[0].path, line.path) == 0);
            region.build_id_check = build_id_check_of(mappings, &region);
            if (!RBL_VEC_PUSH(out, region)) return;
        }
    }
}

static void free_region(rbl_mapped_region *region) {
    rbl_library_free(region->library);
    free(region->path);
    free(region);
}

static rbl_mapped_region *new_region(const rbl_mapped_region *current) {
    rbl_mapped_region *region = malloc(sizeof *region);
    char *path = region ? strdup(current->path) : NULL;
    if (!path) return free(region), NULL;
    *region = *current;
    region->path = path;
    region->listed = rbl_now();
    return region;
}

/* A file that was deleted meanwhile has " (deleted)" after its path. */
static bool is_same(const rbl_mapped_region *old, const rbl_mapped_region *current) {
    return old->code == current->code && old->start == current->start &&
           old->build_id_check.word == current->build_id_check.word &&
           rbl_text_starts(rbl_text_of(current->path), old->path);
}

static void replace_regions(rbl_mappings *mappings, const region_list *current, bool *lost) {
    rbl_mappings old = *mappings;
    mappings->all.items = NULL;
    mappings->all.len = mappings->all.cap = 0;
    size_t next = 0;
    for (size_t i = 0; i < current->len && RBL_VEC_RESERVE(&mappings->all, i + 1); i++) {
        const rbl_mapped_region *parsed = &current->items[i];
        while (next < old.all.len && old.all.items[next]->start < parsed->start) next++;
        bool kept = next < old.all.len && is_same(old.all.items[next], parsed);
        rbl_mapped_region *region = kept ? old.all.items[next] : new_region(parsed);
        if (kept) old.all.items[next++] = NULL;
        if (region) region->end = parsed->end;
        if (region) mappings->all.items[mappings->all.len++] = region;
    }
    for (size_t i = 0; i < old.all.len; i++) {
        *lost |= old.all.items[i] != NULL;
        mappings->unloadings += old.all.items[i] && old.all.items[i]->code != RBL_CODE_JIT;
    }
    rbl_mappings_free(&old);
}

static bool read_maps(const rbl_process_view *process_view, rbl_buf *text) {
    if (!process_view->maps) return rbl_maps_read(process_view->own ? RBL_OWN_MAPS : process_view->directory, text);
    rbl_buf_put(text, process_view->maps->items, process_view->maps->len);
    rbl_buf_put(text, "", 1);
    return !text->failed;
}

bool rbl_mappings_refresh(rbl_mappings *mappings, bool *lost) {
    if (rbl_now() < mappings->next_reading) return false;
    int64_t cpu = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    rbl_buf text = {0};
    region_list current = {0};
    bool read = read_maps(&mappings->process_view, &text);
    if (read) parse_regions(mappings, (char *)text.items, &current);
    if (read) replace_regions(mappings, &current, lost);
    if (read) mappings->last_reading = rbl_now();
    RBL_VEC_FREE(&current);
    rbl_buf_free(&text);
    mappings->next_reading = rbl_now() + (rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu) * BACKOFF;
    return read;
}

static uint64_t fingerprint_of(const uint64_t head[HEAD / RBL_WORD]) {
    uint64_t sum = 1;
    for (size_t i = 0; i < HEAD / RBL_WORD; i++) sum = rbl_mix(sum + head[i]);
    return sum;
}

static uint64_t fingerprint_in_memory(const rbl_mappings *mappings, const rbl_mapped_region *region) {
    uint64_t head[HEAD / RBL_WORD];
    return rbl_vm_read(mappings->process_view.memory, region->header, head, sizeof head) ? fingerprint_of(head) : 0;
}

static int copy_vdso(const rbl_mappings *mappings, const rbl_mapped_region *region) {
    uint8_t image[MAX_VDSO];
    size_t len = (size_t)(region->end - region->start);
    int fd = len <= sizeof image && rbl_vm_read(mappings->process_view.memory, region->start, image, len)
                 ? memfd_create("vdso", MFD_CLOEXEC)
                 : -1;
    if (fd >= 0) (void)rbl_file_write(fd, image, len);
    return fd;
}

/* /proc/PID/map_files has even a deleted file, but only root may open it. */
static int open_file(const rbl_mappings *mappings, const rbl_mapped_region *region, const char *root) {
    if (*region->path != '/') return copy_vdso(mappings, region);
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "map_files/%llx-%llx", (unsigned long long)region->header,
                   (unsigned long long)region->header_end);
    int fd = rbl_open_within(root, region->path);
    return fd >= 0 ? fd : openat(mappings->process_view.directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static void open_library(rbl_mappings *mappings, rbl_mapped_region *region) {
    const rbl_process_view *process_view = &mappings->process_view;
    (void)snprintf(mappings->root, sizeof mappings->root, "/proc/thread-self/fd/%d/root", process_view->directory);
    rbl_library_options options = {
        process_view->lib, region->path, process_view->directory < 0 ? process_view->root : mappings->root,
        process_view->system_lines || (region->code != RBL_CODE_SYSTEM && region->code != RBL_CODE_RUBY),
        region->code == RBL_CODE_PROGRAM || region->code == RBL_CODE_RUBY};
    region->opened = true;
    mappings->openings += region->code == RBL_CODE_OTHER;
    bool same = build_id_check_of(mappings, region).word == region->build_id_check.word;
    region->fingerprint = same ? fingerprint_in_memory(mappings, region) : 0;
    int fd = open_file(mappings, region, options.root);
    uint64_t head[HEAD / RBL_WORD];
    if (fd >= 0 && pread(fd, head, sizeof head, 0) == sizeof head && fingerprint_of(head) == region->fingerprint) {
        region->library = rbl_preload_exchange(process_view->preload, rbl_library_open(fd, options));
    } else if (fd >= 0) {
        /* Another library may have been loaded there since the map was read, so not even its path is known. */
        if (region->code == RBL_CODE_OTHER && !process_view->maps) region->fingerprint = 0;
        close(fd);
    }
    region->bias = region->header - (region->library ? rbl_library_base(region->library) : 0);
}

rbl_mapped_region *rbl_mappings_find(rbl_mappings *mappings, rbl_addr address) {
    for (size_t i = 0; i < mappings->all.len; i++) {
        rbl_mapped_region *region = mappings->all.items[i];
        if (address < region->start || address >= region->end || region->code == RBL_CODE_UNKNOWN) continue;
        if (!region->opened && region->code != RBL_CODE_JIT) open_library(mappings, region);
        return region;
    }
    return NULL;
}

/* Only a library that dlopen loaded can be unloaded. */
bool rbl_mapped_region_is_there(const rbl_mappings *mappings, rbl_mapped_region *region) {
    if (region->code == RBL_CODE_OTHER &&
        (!region->fingerprint || region->fingerprint != fingerprint_in_memory(mappings, region))) {
        region->code = RBL_CODE_UNKNOWN;
    }
    return region->code != RBL_CODE_UNKNOWN;
}

void rbl_mappings_free(rbl_mappings *mappings) {
    for (size_t i = 0; i < mappings->all.len; i++) {
        if (mappings->all.items[i]) free_region(mappings->all.items[i]);
    }
    RBL_VEC_FREE(&mappings->all);
}
