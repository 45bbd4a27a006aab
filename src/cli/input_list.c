#include "cli/input_list.h"

#include "base/text.h"
#include "record/recording_store.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    rbl_input_list *list;
    rbl_profile *profile;
    rbl_error *error;
    rbl_pool seen; /* the device and inode of each file */
    struct stat output;
    bool output_exists;
} lister;

static bool stat_path(const char *path, int standard, struct stat *info) {
    return (strcmp(path, "-") == 0 ? fstat(standard, info) : stat(path, info)) == 0;
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool rbl_input_file_is_segment(const rbl_input_file *file, int64_t *start) {
    return file->in_directory && rbl_store_start_of(rbl_text_of(strrchr(file->path, '/') + 1), start);
}

bool rbl_input_file_was_pruned(const rbl_input_file *file) {
    return rbl_input_file_is_segment(file, &(int64_t){0}) && access(file->path, F_OK) != 0;
}

static rbl_status add_file(lister *state, rbl_input_file file) {
    struct stat info;
    bool standard = strcmp(file.path, "-") == 0;
    if (!stat_path(file.path, STDIN_FILENO, &info)) {
        int failure = errno;
        return rbl_input_file_was_pruned(&file) ? RBL_OK : rbl_fail_io(state->error, "read", file.path, failure);
    }
    if (state->output_exists && S_ISREG(info.st_mode) && same_file(&info, &state->output)) {
        return rbl_fail(state->error, RBL_USAGE, "the output would overwrite the input %s. Choose another path for it.",
                        file.path);
    }
    if (standard && isatty(STDIN_FILENO)) {
        return rbl_fail(state->error, RBL_USAGE, "the input is a terminal. Pipe a recording in, or name a file.");
    }
    const uint64_t identity[] = {(uint64_t)info.st_dev, (uint64_t)info.st_ino};
    uint32_t earlier = state->seen.last;
    uint32_t number = rbl_pool_intern(&state->seen, identity, sizeof identity);
    if (!number) return rbl_fail_memory(state->error);
    if (number <= earlier) {
        rbl_profile_warn(state->profile, "%s is given twice; it is counted once.", file.path);
        return RBL_OK;
    }
    file.size = S_ISREG(info.st_mode) && !standard ? info.st_size : -1;
    file.modified = info.st_mtime;
    file.path = strdup(file.path);
    if (file.path && RBL_VEC_PUSH(state->list, file)) return RBL_OK;
    free(file.path);
    return rbl_fail_memory(state->error);
}

static rbl_status add_entry(lister *state, const char *directory, const char *name) {
    size_t size = strlen(directory) + strlen(name) + 2;
    char *path = malloc(size);
    if (!path) return rbl_fail_memory(state->error);
    (void)snprintf(path, size, "%s%s%s", directory, rbl_text_ends(rbl_text_of(directory), "/") ? "" : "/", name);
    rbl_status status = add_file(state, (rbl_input_file){.path = path, .in_directory = true});
    free(path);
    return status;
}

static int is_recording(const struct dirent *entry) {
    return entry->d_name[0] != '.' && rbl_text_ends(rbl_text_of(entry->d_name), ".rbl");
}

/* The profiles of jobs and requests are left out if there are segments too, which cover the same time. */
static rbl_status add_directory(lister *state, const char *path) {
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_recording, alphasort);
    if (count < 0) return rbl_fail_io(state->error, "read", path, errno);
    rbl_status status = RBL_OK;
    if (count == 0) {
        status = rbl_fail(state->error, RBL_BAD_INPUT,
                          "%s holds no .rbl file. Name a recording, or a directory that has some.", path);
    }
    bool has_segments = false;
    for (int i = 0; i < count; i++) has_segments |= rbl_store_start_of(rbl_text_of(entries[i]->d_name), &(int64_t){0});
    int left_out = 0;
    for (int i = 0; i < count; i++) {
        bool overlaps = has_segments && rbl_store_is_job_profile(rbl_text_of(entries[i]->d_name));
        left_out += overlaps;
        if (status == RBL_OK && !overlaps) status = add_entry(state, path, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    if (left_out) {
        rbl_profile_warn(state->profile,
                         "%d profiles of jobs or requests were left out, as they overlap the continuous "
                         "ones. Name them to read them.",
                         left_out);
    }
    return status;
}

rbl_status rbl_input_list_find(rbl_input_list *list, char **operands, const char *output, rbl_profile *profile,
                               rbl_error *error) {
    lister state = {.list = list, .profile = profile, .error = error};
    state.output_exists = stat_path(output, STDOUT_FILENO, &state.output);
    rbl_status status = RBL_OK;
    for (; *operands && status == RBL_OK; operands++) {
        struct stat info;
        bool directory = strcmp(*operands, "-") != 0 && stat(*operands, &info) == 0 && S_ISDIR(info.st_mode);
        status = directory ? add_directory(&state, *operands) : add_file(&state, (rbl_input_file){.path = *operands});
    }
    rbl_pool_free(&state.seen);
    return status;
}

void rbl_input_list_free(rbl_input_list *list) {
    for (size_t i = 0; i < list->len; i++) free(list->items[i].path);
    RBL_VEC_FREE(list);
}
