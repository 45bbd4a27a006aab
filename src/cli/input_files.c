#include "cli/input_files.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/read_progress.h"
#include "import/import.h"
#include "profile/folding.h"
#include "profile/mode_choice.h"
#include "record/recording_store.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(offsetof(rbl_input, filter) == 0, "the filters' options take the input for its filter");

static rbl_status set_mode(void *input, const char *value, rbl_error *error) {
    return rbl_profile_choose_mode(&((rbl_input *)input)->profile, value, error);
}

static const rbl_option OPTIONS[] = {
    {"thread", 0, true, rbl_filter_thread, 0},   {"state", 0, true, rbl_filter_state, 0},
    {"label", 0, true, rbl_filter_label, 0},     {"from", 0, true, rbl_filter_from, 0},
    {"to", 0, true, rbl_filter_to, 0},           {"focus", 0, true, rbl_filter_focus, 0},
    {"ignore", 0, true, rbl_filter_ignore, 0},   {"app-only", 0, false, rbl_set_flag, offsetof(rbl_filter, app_only)},
    {"slowest", 0, true, rbl_filter_slowest, 0}, {"mode", 0, true, set_mode, 0},
};

rbl_option_group rbl_input_options(rbl_input *input) {
    return (rbl_option_group){OPTIONS, RBL_COUNT(OPTIONS), input};
}

/* UTC times. */
typedef struct {
    int64_t from, to;
} time_range;

typedef struct {
    rbl_profile *profile;
    rbl_ids *file_of;
    time_range wanted; /* segments outside it are skipped */
    rbl_error *error;
    rbl_pool seen; /* the device and inode of each file */
    struct stat output;
    bool output_exists;
} input_loader;

static bool stat_path(const char *path, int standard, struct stat *info) {
    return (strcmp(path, "-") == 0 ? fstat(standard, info) : stat(path, info)) == 0;
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static rbl_status load_file(input_loader *loader, const char *path) {
    struct stat info;
    if (!stat_path(path, STDIN_FILENO, &info)) return rbl_fail_io(loader->error, "read", path, errno);
    if (loader->output_exists && S_ISREG(info.st_mode) && same_file(&info, &loader->output)) {
        return rbl_fail(loader->error, RBL_USAGE,
                        "the output would overwrite the input %s. Choose another path for it.", path);
    }
    if (strcmp(path, "-") == 0 && isatty(STDIN_FILENO)) {
        return rbl_fail(loader->error, RBL_USAGE, "the input is a terminal. Pipe a recording in, or name a file.");
    }
    const uint64_t identity[] = {(uint64_t)info.st_dev, (uint64_t)info.st_ino};
    uint32_t earlier = loader->seen.last;
    uint32_t number = rbl_pool_intern(&loader->seen, identity, sizeof identity);
    if (!number) return rbl_fail_memory(loader->error);
    if (number <= earlier) {
        rbl_profile_warn(loader->profile, "%s is given twice; it is counted once.", path);
        return RBL_OK;
    }
    rbl_status status = rbl_import_file(loader->profile, path, loader->error);
    while (loader->file_of->len < loader->profile->processes.len) {
        if (!RBL_VEC_PUSH(loader->file_of, number)) return rbl_fail_memory(loader->error);
    }
    return status;
}

static int is_recording(const struct dirent *entry) {
    return entry->d_name[0] != '.' && rbl_text_ends(rbl_text_of(entry->d_name), ".rbl");
}

/* A directory that is being recorded into may hold a file with nothing in it yet. That gives only a warning. */
static rbl_status load_entry(input_loader *loader, const char *directory, const char *name) {
    size_t size = strlen(directory) + strlen(name) + 2;
    char *path = malloc(size);
    if (!path) return rbl_fail_memory(loader->error);
    (void)snprintf(path, size, "%s%s%s", directory, rbl_text_ends(rbl_text_of(directory), "/") ? "" : "/", name);
    size_t processes = loader->profile->processes.len;
    int64_t start = 0;
    rbl_status status = load_file(loader, path);
    if (status == RBL_IO && rbl_store_start_of(rbl_text_of(name), &start) && access(path, F_OK) != 0)
        status = RBL_OK; /* pruned */
    free(path);
    if (status != RBL_BAD_INPUT || loader->profile->processes.len > processes) return status;
    rbl_profile_warn(loader->profile, "skipped: %s", loader->error->message);
    return RBL_OK;
}

/* When a segment was recorded, with a margin of a few seconds; all of time for any other file. */
static time_range range_of(const char *directory, const char *name) {
    char path[PATH_MAX];
    struct stat about;
    int64_t start = 0;
    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    if (!rbl_store_start_of(rbl_text_of(name), &start) || stat(path, &about) != 0 ||
        about.st_mtime < start / RBL_SECOND - 1 || about.st_mtime > INT64_MAX / RBL_SECOND / 2) {
        return (time_range){INT64_MIN, INT64_MAX};
    }
    return (time_range){start - 2 * RBL_SECOND, (about.st_mtime + 3) * RBL_SECOND};
}

/* Lowers `epoch` to a store's start, and raises `last` to its segments' latest start and end. False if `path` is not a
 * store. */
static bool add_ends(const char *path, int64_t *epoch, time_range *last) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_recording, alphasort);
    bool known = false;
    for (int i = 0; i < count; i++) {
        if (rbl_store_is_job_profile(rbl_text_of(entries[i]->d_name))) continue;
        time_range segment = range_of(path, entries[i]->d_name);
        if (segment.to == INT64_MAX && (!known || i == count - 1)) {
            known = false;
            break;
        }
        if (segment.to == INT64_MAX) continue; /* it is read whatever the time */
        known = true;
        *epoch = rbl_min(*epoch, segment.from);
        *last = (time_range){rbl_max(last->from, segment.from), rbl_max(last->to, segment.to)};
    }
    for (int i = 0; i < count; i++) free(entries[i]);
    free(entries);
    return known;
}

/* The time that --from and --to select, if all operands are stores. The filter's times depend on when those begin and
 * end, so the first and last segments of each are always read. */
static time_range wanted_of(const rbl_filter *filter, char **operands) {
    int64_t epoch = INT64_MAX;
    time_range last = {INT64_MIN, INT64_MIN};
    bool known = filter->from.kind || filter->to.kind;
    for (; known && *operands; operands++) known = add_ends(*operands, &epoch, &last);
    if (!known) return (time_range){INT64_MIN, INT64_MAX};
    int64_t end = last.to - epoch;
    int64_t from = filter->from.kind ? rbl_time_spec_offset(filter->from, epoch, 0, end) : 0;
    int64_t to = filter->to.kind ? rbl_time_spec_offset(filter->to, epoch, rbl_clamp(from, 0, end), end) : end;
    /* The store's true end is not known yet, but it is not before its last segment began. */
    if (filter->from.kind == RBL_TIME_SPEC_BEFORE_END) from = last.from - epoch - filter->from.time;
    if (filter->to.kind == RBL_TIME_SPEC_BEFORE_END) to = end;
    /* An offset counts from the true start, which is later than `epoch`. */
    return (time_range){epoch + rbl_clamp(from, 0, end), epoch + rbl_clamp(to, 0, end) + 3 * RBL_SECOND};
}

/* Drops the profiles of jobs and requests if there are segments too, which cover the same time. Returns the new
 * count. */
static int without_job_profiles(input_loader *loader, struct dirent **entries, int count) {
    bool has_segments = false;
    int64_t start = 0;
    for (int i = 0; i < count; i++) has_segments |= rbl_store_start_of(rbl_text_of(entries[i]->d_name), &start);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (has_segments && rbl_store_is_job_profile(rbl_text_of(entries[i]->d_name))) {
            free(entries[i]);
        } else {
            entries[kept++] = entries[i];
        }
    }
    if (kept < count) {
        rbl_profile_warn(loader->profile,
                         "%d profiles of jobs or requests were left out, as they overlap the continuous "
                         "ones. Name them to read them.",
                         count - kept);
    }
    return kept;
}

static rbl_status load_directory(input_loader *loader, const char *path) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_recording, alphasort);
    if (count < 0) return rbl_fail_io(loader->error, "read", path, errno);
    rbl_status status = RBL_OK;
    if (count == 0) {
        status = rbl_fail(loader->error, RBL_BAD_INPUT,
                          "%s holds no .rbl file. Name a recording, or a directory that has some.", path);
    }
    count = without_job_profiles(loader, entries, count);
    time_range wanted = loader->wanted;
    for (int i = 0; i < count; i++) {
        time_range segment = range_of(path, entries[i]->d_name);
        bool needed = i == 0 || i == count - 1 || (segment.to >= wanted.from && segment.from <= wanted.to);
        if (status == RBL_OK && needed) status = load_entry(loader, path, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return status;
}

/* The variable lets tests fold a small recording, or with 0 not fold a large one. */
static size_t fold_above(void) {
    const char *chosen = getenv("RBLENS_FOLD_ABOVE");
    return chosen ? (size_t)rbl_text_count(rbl_text_of(chosen), INT32_MAX) : RBL_FOLD_ABOVE;
}

rbl_status rbl_input_load(rbl_input *input, const rbl_command *command, char **operands, const char *output,
                          rbl_error *error) {
    if (!*operands) {
        return rbl_fail(error, RBL_USAGE, "no recording is named. Give a .rbl file; see 'rblens %s --help'.",
                        command->name);
    }
    rbl_profile *profile = &input->profile;
    input_loader loader = {.profile = profile, .wanted = wanted_of(&input->filter, operands), .error = error};
    loader.file_of = &input->file_of;
    loader.output_exists = stat_path(output, STDOUT_FILENO, &loader.output);
    profile->fold_above = input->needs_timeline ? 0 : fold_above();
    profile->reading.helpers = (size_t)rbl_max(sysconf(_SC_NPROCESSORS_ONLN) - 1, 0);
    rbl_read_progress progress;
    rbl_read_progress_begin(&progress, profile);
    rbl_status status = RBL_OK;
    for (; *operands && status == RBL_OK; operands++) {
        struct stat info;
        bool directory = strcmp(*operands, "-") != 0 && stat(*operands, &info) == 0 && S_ISDIR(info.st_mode);
        status = directory ? load_directory(&loader, *operands) : load_file(&loader, *operands);
    }
    rbl_pool_free(&loader.seen);
    if (status == RBL_OK && profile->processes.len == 0) status = RBL_BAD_INPUT; /* `error`: the last skipped file's */
    if (status == RBL_OK) status = rbl_profile_apply_mode(profile, error);
    if (status == RBL_OK && !rbl_profile_finish(profile)) status = rbl_fail_memory(error);
    if (status == RBL_OK) status = rbl_filter_apply(&input->filter, profile, error);
    rbl_read_progress_end(&progress, profile);
    if (status == RBL_OK) rbl_say_warnings(profile);
    return status;
}

void rbl_input_free(rbl_input *input) {
    rbl_filter_free(&input->filter);
    rbl_profile_free(&input->profile);
    RBL_VEC_FREE(&input->file_of);
}
