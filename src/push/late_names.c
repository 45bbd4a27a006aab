#include "push/late_names.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/file_reader.h"
#include "record/recording_store.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

/* How long after its end a segment may wait for names, and how many later ones are read. */
#define LONGEST_WAIT (3 * RBL_SECOND)
enum { MAX_SEGMENTS = 16 };

typedef struct {
    rbl_profile *profile;
    rbl_map by_number; /* maps a request's number to the index + 1 of its part, for parts that lacked a name */
    size_t unnamed;
    bool changed;
    bool running; /* the last segment that was read is still being written */
} search;

/* A job has its name from the start. */
static bool lacks_name(const rbl_profile *profile, const rbl_request_part *part) {
    return part->described && !part->ended && part->request.kind == RBL_REQUEST_HTTP &&
           part->request.name == rbl_labels_find(&profile->tables, part->request.labels, "route");
}

static void take_names(search *state, const rbl_profile *later) {
    rbl_tables *tables = &state->profile->tables;
    for (size_t i = 0; i < later->request_parts.len; i++) {
        const rbl_request_part *part = &later->request_parts.items[i];
        uint32_t found = rbl_map_get(&state->by_number, part->number);
        if (!found || !part->described || lacks_name(later, part)) continue;
        rbl_request *request = &state->profile->request_parts.items[found - 1].request;
        if (!rbl_text_equal(rbl_string_at(tables, request->id), rbl_string_at(&later->tables, part->request.id)))
            continue;
        rbl_string_id name = rbl_intern_string(tables, rbl_string_at(&later->tables, part->request.name));
        state->changed |= name != request->name;
        state->unnamed -= state->unnamed > 0 && (part->ended || name != request->name);
        request->name = name;
    }
}

/* False when memory runs out. A segment that cannot be read has no names. */
static bool read_segment(search *state, rbl_text directory, const char *name) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%.*s%s", (int)directory.len, directory.bytes, name);
    rbl_profile later = {0};
    rbl_status status = rbl_read_file(&later, path, NULL);
    if (status == RBL_OK) take_names(state, &later);
    state->running = status != RBL_OK || !later.processes.items[0].finished;
    rbl_profile_free(&later);
    return status != RBL_NO_MEMORY;
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* A segment's name is its start time, and then "-PID.rbl". */
static bool read_later_segments(search *state, const char *path, int64_t until) {
    const char *slash = strrchr(path, '/');
    const char *ending = slash ? strrchr(slash, '-') : NULL;
    if (!ending) return true;
    rbl_text directory = {path, (size_t)(slash + 1 - path)};
    char listed[PATH_MAX];
    (void)snprintf(listed, sizeof listed, "%.*s", (int)directory.len, directory.bytes);
    struct dirent **entries = NULL;
    int count = scandir(listed, &entries, NULL, by_name);
    bool done = count >= 0 || errno != ENOMEM;
    for (int i = 0, read = 0; i < count; free(entries[i++])) {
        const char *name = entries[i]->d_name;
        int64_t start = 0;
        if (!done || !state->unnamed || read == MAX_SEGMENTS || strcmp(name, slash + 1) <= 0) continue;
        if (!rbl_text_ends(rbl_text_of(name), ending) || !rbl_store_start_of(rbl_text_of(name), &start)) continue;
        if (start <= until) done = read_segment(state, directory, name);
        read++;
    }
    free(entries);
    return done;
}

rbl_late_names rbl_find_late_names(rbl_profile *profile, const char *path) {
    search state = {.profile = profile};
    bool done = true;
    for (uint32_t i = 0; done && i < profile->request_parts.len; i++) {
        const rbl_request_part *part = &profile->request_parts.items[i];
        if (lacks_name(profile, part)) done = rbl_map_put(&state.by_number, part->number, i + 1);
    }
    state.unnamed = state.by_number.len;
    int64_t end = rbl_profile_end(profile);
    done = done && (!state.unnamed || read_later_segments(&state, path, end + LONGEST_WAIT));
    rbl_map_free(&state.by_number);
    if (!done) return RBL_NAMES_NO_MEMORY;
    int64_t age = rbl_clock_read(CLOCK_REALTIME) - end;
    if (state.unnamed && state.running && age >= 0 && age < LONGEST_WAIT) return RBL_NAMES_AWAITED;
    return state.changed ? RBL_NAMES_CHANGED : RBL_NAMES_KEPT;
}
