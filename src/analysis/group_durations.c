#include "analysis/group_durations.h"

#include "base/binary_search.h"
#include "base/stable_sort.h"

typedef struct {
    uint32_t group;
    int64_t length;
} timed_run;

typedef struct {
    const rbl_profile *profile;
    const char *key;
    rbl_strings *names;
    rbl_request_figures *figures;
    size_t count;
    RBL_VEC(timed_run) runs;
} timing;

/* The index of the group with that name, or 0. */
static uint32_t group_of(const timing *state, rbl_string_id name) {
    uint32_t index = name ? rbl_strings_intern(state->names, rbl_string_at(&state->profile->tables, name)) : 0;
    return index < state->count ? index : 0;
}

static rbl_string_id value_of(const timing *state, rbl_labels_id labels) {
    return rbl_labels_find(&state->profile->tables, labels, state->key);
}

static uint32_t group_of_request(const timing *state, const rbl_request *request) {
    bool named = strcmp(state->key, request->kind == RBL_REQUEST_JOB ? "job" : "route") == 0;
    return request->whole ? group_of(state, named ? request->name : value_of(state, request->labels)) : 0;
}

static bool add_run(timing *state, uint32_t group, int64_t length) {
    return !group || RBL_VEC_PUSH(&state->runs, ((timed_run){group, length}));
}

/* A job that ran inside a request has its labels, but is already part of its duration and its objects. */
static bool add_request(timing *state, const rbl_request *request) {
    uint32_t group = group_of_request(state, request);
    if (request->outer && strcmp(state->key, rbl_request_label(request->kind)) != 0 &&
        group == group_of(state, value_of(state, state->profile->requests.items[request->outer - 1].labels)))
        return true;
    if (group && request->counted) {
        state->figures[group].objects += request->objects;
        state->figures[group].counted++;
        state->figures[group].shared |= request->counted == RBL_OBJECTS_SHARED;
    }
    return add_run(state, group, request->length);
}

static bool add_stretches(timing *state) {
    rbl_sample_cursor cursor = rbl_timeline_cursor(state->profile, RBL_EVERY_THREAD);
    bool done = true;
    for (const rbl_sample *sample = rbl_next_sample(&cursor); done && sample;) {
        rbl_sample first = *sample;
        rbl_string_id value = value_of(state, first.labels);
        int64_t until = first.start;
        for (; sample && sample->thread == first.thread && sample->start <= until &&
               (sample->labels == first.labels || value_of(state, sample->labels) == value);
             sample = rbl_next_sample(&cursor)) {
            until = sample->start + sample->length;
        }
        done = add_run(state, group_of(state, value), until - first.start);
    }
    return done;
}

static int compare_runs(const void *left, const void *right) {
    return rbl_compare(((const timed_run *)left)->group, ((const timed_run *)right)->group);
}

static bool summarize(timing *state) {
    rbl_durations lengths = {0};
    if (!RBL_VEC_EXTEND(&lengths, state->runs.len)) return false;
    rbl_stable_sort(state->runs.items, state->runs.len, sizeof *state->runs.items, compare_runs);
    for (size_t first = 0, end = 0; first < state->runs.len; first = end) {
        uint32_t group = state->runs.items[first].group;
        for (; end < state->runs.len && state->runs.items[end].group == group; end++)
            lengths.items[end - first] = state->runs.items[end].length;
        state->figures[group].durations = rbl_percentiles_of(lengths.items, end - first);
    }
    RBL_VEC_FREE(&lengths);
    return true;
}

bool rbl_time_groups(const rbl_profile *profile, const char *key, rbl_strings *names, rbl_request_figures *figures,
                     size_t count) {
    timing state = {.profile = profile, .key = key, .names = names, .figures = figures, .count = count};
    bool done = true;
    RBL_FOR_EACH_SPAN (span, profile) {
        if (!done) break;
        if (rbl_span_is_of_label(&profile->tables, span, key))
            done = add_run(&state, group_of(&state, value_of(&state, span->labels)), span->length);
    }
    bool by_span = state.runs.len > 0;
    for (size_t i = 0; done && !by_span && i < profile->requests.len; i++)
        done = add_request(&state, &profile->requests.items[i]);
    bool by_request = !by_span && state.runs.len > 0;
    bool unbroken = profile->mode == RBL_MODE_WALL && !profile->partial && rbl_profile_has_timeline(profile);
    bool requested = strcmp(key, "route") == 0 || strcmp(key, "job") == 0;
    if (done && state.runs.len == 0 && unbroken && !(requested && profile->requests.len > 0))
        done = add_stretches(&state);
    RBL_FOR_EACH_SPAN (span, profile) {
        if (!done) break;
        if (!rbl_span_is_query(&profile->tables, span) || (by_request && !span->request)) continue;
        uint32_t group = by_request ? group_of_request(&state, &profile->requests.items[span->request - 1])
                                    : group_of(&state, value_of(&state, span->labels));
        if (group) figures[group].queries++;
    }
    done = done && summarize(&state);
    RBL_VEC_FREE(&state.runs);
    return done;
}
