#include "cli/input_reader.h"

#include "base/os.h"
#include "format/file_reader.h"
#include "import/import.h"
#include "profile/profile_merge.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

/* Each part has its own tables, so more parts cost memory. The other cores unpack chunks. */
enum { MAX_PARTS = 8, LEAST_FILES = 8, PART_STACK = 1 << 20 };

/* Opening a file costs about as much as reading this many of its bytes. */
enum { FILE_COST = 2048 };

typedef struct reader reader;

/* Consecutive files. The first part is read into the result. Each other is read by a thread into a profile of its own,
 * and these are merged in order, so ids do not depend on timing. */
typedef struct {
    reader *owner;
    size_t first, end;
    rbl_profile profile;
    rbl_ids file_of;
    rbl_reading reported;
    pthread_t thread;
    bool started, whole;
} part;

struct reader {
    const rbl_input_list *list;
    rbl_profile *profile;
    rbl_ids *file_of;
    rbl_error *error;
    rbl_reading original;
    pthread_mutex_t lock; /* guards each `reported`, and the progress callback */
    part parts[MAX_PARTS];
    size_t count;
    atomic_bool failed;
};

static void report_progress(void *context, const rbl_reading *reading) {
    part *own = context;
    reader *state = own->owner;
    rbl_reading sum = {0};
    pthread_mutex_lock(&state->lock);
    own->reported = *reading;
    for (size_t i = 0; i < state->count; i++) {
        sum.bytes += state->parts[i].reported.bytes;
        sum.samples += state->parts[i].reported.samples;
    }
    if (state->original.progress) state->original.progress(state->original.context, &sum);
    pthread_mutex_unlock(&state->lock);
}

static bool note_file(const rbl_profile *profile, rbl_ids *file_of, size_t index) {
    while (file_of->len < profile->processes.len) {
        if (!RBL_VEC_PUSH(file_of, (uint32_t)index + 1)) return false;
    }
    return true;
}

/* A directory that is being recorded into may hold a file with nothing in it yet. That gives only a warning. */
static rbl_status read_file(reader *state, size_t index) {
    const rbl_input_file *file = &state->list->items[index];
    size_t processes = state->profile->processes.len;
    rbl_status status = rbl_import_file(state->profile, file->path, state->error);
    if (!note_file(state->profile, state->file_of, index)) return rbl_fail_memory(state->error);
    if (status == RBL_IO && rbl_input_file_was_pruned(file)) return RBL_OK;
    if (status != RBL_BAD_INPUT || !file->in_directory || state->profile->processes.len > processes) return status;
    rbl_profile_warn(state->profile, "skipped: %s", state->error->message);
    return RBL_OK;
}

/* It stops at a file that is not a readable recording. What such a file gives depends on those before it. */
static void *read_part(void *argument) {
    part *own = argument;
    size_t at = own->first;
    while (at < own->end && !own->owner->failed &&
           rbl_read_file(&own->profile, own->owner->list->items[at].path, NULL) == RBL_OK &&
           note_file(&own->profile, &own->file_of, at)) {
        at++;
    }
    own->whole = at == own->end;
    return NULL;
}

/* Merges the part, or reads its files here if it was not read or does not fit. */
static rbl_status finish_part(reader *state, part *own) {
    if (own->started) pthread_join(own->thread, NULL);
    report_progress(own, &(rbl_reading){0});
    rbl_status status = RBL_OK;
    bool merges = !state->failed && own->whole && rbl_profile_can_merge(state->profile, &own->profile);
    if (merges && !rbl_profile_merge(state->profile, &own->profile)) status = rbl_fail_memory(state->error);
    for (size_t i = 0; merges && status == RBL_OK && i < own->file_of.len; i++) {
        if (!RBL_VEC_PUSH(state->file_of, own->file_of.items[i])) status = rbl_fail_memory(state->error);
    }
    rbl_profile_free(&own->profile);
    RBL_VEC_FREE(&own->file_of);
    for (size_t i = own->first; !merges && !state->failed && status == RBL_OK && i < own->end; i++)
        status = read_file(state, i);
    return status;
}

/* Gives the parts about equal bytes. A pipe cannot be read a second time, so with one there is a single part. */
static void divide(reader *state, size_t cores) {
    const rbl_input_list *list = state->list;
    state->count = (size_t)rbl_clamp((int64_t)(list->len / LEAST_FILES), 1, rbl_min((int64_t)cores, MAX_PARTS));
    uint64_t total = 0;
    for (size_t i = 0; i < list->len; i++) {
        if (list->items[i].size < 0) state->count = 1;
        total += (uint64_t)(list->items[i].size + FILE_COST);
    }
    uint64_t taken = 0;
    for (size_t i = 0, at = 0; i < state->count; i++) {
        state->parts[i] = (part){.owner = state, .first = at};
        for (; at < list->len && (i + 1 == state->count || taken < total / state->count * (i + 1)); at++)
            taken += (uint64_t)(list->items[at].size + FILE_COST);
        state->parts[i].end = at;
    }
}

/* glibc would otherwise keep each part's large arrays in that thread's arena after they are freed. */
static void map_large_blocks(void) {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
#endif
}

static void start_part(const reader *state, part *own) {
    const rbl_profile *result = state->profile;
    own->profile = (rbl_profile){.chosen_mode = result->chosen_mode,
                                 .has_chosen_mode = result->has_chosen_mode,
                                 .fold_above = (result->fold_above + MAX_PARTS - 1) / MAX_PARTS,
                                 .reading = result->reading};
    own->profile.reading.context = own;
    own->started = rbl_os_start_thread(&own->thread, read_part, own, PART_STACK) == 0;
}

rbl_status rbl_input_read(const rbl_input_list *list, size_t cores, rbl_profile *profile, rbl_ids *file_of,
                          rbl_error *error) {
    reader state = {list, profile, file_of, error, profile->reading, .lock = PTHREAD_MUTEX_INITIALIZER};
    divide(&state, cores);
    profile->reading.helpers = cores / state.count - 1;
    profile->reading.progress = report_progress;
    profile->reading.context = &state.parts[0];
    if (state.count > 1) map_large_blocks();
    for (size_t i = 1; i < state.count; i++) start_part(&state, &state.parts[i]);
    rbl_status status = RBL_OK;
    for (size_t i = 0; i < state.count; i++) {
        rbl_status own = finish_part(&state, &state.parts[i]);
        if (status == RBL_OK) status = own;
        state.failed = status != RBL_OK;
    }
    profile->reading.progress = state.original.progress;
    profile->reading.context = state.original.context;
    pthread_mutex_destroy(&state.lock);
    return status;
}
