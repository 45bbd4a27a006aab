#include "profile/requests.h"

#include "base/clock.h"
#include "base/text.h"
#include "profile/folding.h"

/* A profile of one request starts just after the request does. The request still counts as whole if no more than this
 * is missing. */
#define MAX_LATE_START (100 * RBL_MS)

/* The first and the final name in a request's `route` or `job` label: its own, or an enclosing request's. */
typedef struct {
    rbl_string_id first, last;
} name_change;

typedef struct {
    name_change of_kind[RBL_REQUEST_KINDS];
} name_changes;

typedef struct {
    rbl_profile *profile;
    RBL_VEC(rbl_request_part) joined;
    rbl_map by_number;   /* from a series and a number to the request's index + 1 */
    rbl_ids series;      /* of each process */
    rbl_ids index_of;    /* from a part's index + 1 to its request's */
    name_changes *names; /* by index + 1 */
    rbl_string_id keys[RBL_REQUEST_KINDS];
    rbl_labels_id last_from, last_to; /* neighbours mostly have the same labels and request */
    uint32_t last_request;
} joiner;

static uint64_t key_of(const joiner *state, uint32_t process, uint32_t number) {
    return rbl_pair(state->series.items[process], number);
}

/* Clips a part to the time for which its process was recorded. */
static rbl_request_part as_recorded(const rbl_profile *profile, rbl_request_part part) {
    const rbl_process *process = &profile->processes.items[part.process];
    rbl_request *request = &part.request;
    rbl_string_id subject = rbl_labels_find(&profile->tables, process->attributes, "request");
    int64_t end = part.ended ? request->start + request->length : process->end;
    request->subject = subject && subject == request->id;
    part.began = request->start >= process->start - (request->subject ? MAX_LATE_START : 0);
    request->start = rbl_max(request->start, process->start);
    request->length = rbl_max(end - request->start, 0);
    return part;
}

static void absorb(rbl_request_part *into, const rbl_request_part *part) {
    rbl_request_part first = part->request.start < into->request.start ? *part : *into;
    rbl_request_part last = part->request.start < into->request.start ? *into : *part;
    int64_t end = rbl_max(first.request.start + first.request.length, last.request.start + last.request.length);
    *into = first.ended ? first : last;
    into->began = first.began || last.began;
    into->request.thread = first.request.thread;
    into->request.start = first.request.start;
    into->request.length = end - first.request.start;
}

static bool join_parts(joiner *state) {
    const rbl_profile *profile = state->profile;
    for (size_t i = 0; i < profile->request_parts.len; i++) {
        if (!profile->request_parts.items[i].described) continue;
        rbl_request_part part = as_recorded(profile, profile->request_parts.items[i]);
        uint64_t key = key_of(state, part.process, part.number);
        size_t count = state->joined.len;
        rbl_request_part *joined = RBL_VEC_FIND_OR_ADD(&state->joined, &state->by_number, key, part);
        if (!joined) return false;
        if (state->joined.len == count) absorb(joined, &part);
    }
    return true;
}

static int compare_parts(const void *left, const void *right) {
    const rbl_request_part *a = left;
    const rbl_request_part *b = right;
    if (a->request.start != b->request.start) return rbl_compare_signed(a->request.start, b->request.start);
    return rbl_compare_signed(a->process, b->process) * 2 + rbl_compare_signed(a->number, b->number);
}

/* `labels` with `key` set to the final name, unless the program gave it a value of its own. */
rbl_labels_id rbl_labels_rename(rbl_tables *tables, rbl_labels_id labels, rbl_string_id key, rbl_string_id first,
                                rbl_string_id last) {
    rbl_label newer[RBL_MAX_LABELS];
    size_t count = 0;
    rbl_labels_id at = labels;
    for (; at && count < RBL_MAX_LABELS && rbl_label_at(tables, at)->key != key; at = newer[count++].rest)
        newer[count] = *rbl_label_at(tables, at);
    if (count == RBL_MAX_LABELS) return labels;
    if (!at) return rbl_intern_label(tables, labels, key, last);
    rbl_label old = *rbl_label_at(tables, at);
    if (old.value == last || (first && old.value != first)) return labels;
    labels = rbl_intern_label(tables, old.rest, key, last);
    while (count-- > 0) labels = rbl_intern_label(tables, labels, newer[count].key, newer[count].value);
    return labels;
}

static rbl_labels_id with_names(joiner *state, rbl_labels_id labels, uint32_t request) {
    if (request == state->last_request && labels == state->last_from) return state->last_to;
    state->last_request = request;
    state->last_from = labels;
    for (size_t kind = 0; kind < RBL_REQUEST_KINDS; kind++) {
        name_change name = state->names[request].of_kind[kind];
        if (name.last)
            labels = rbl_labels_rename(&state->profile->tables, labels, state->keys[kind], name.first, name.last);
    }
    return state->last_to = labels;
}

static bool list_requests(joiner *state) {
    rbl_profile *profile = state->profile;
    if (state->joined.len > 1) qsort(state->joined.items, state->joined.len, sizeof(rbl_request_part), compare_parts);
    rbl_map_free(&state->by_number);
    for (uint32_t i = 0; i < state->joined.len; i++) {
        const rbl_request_part *part = &state->joined.items[i];
        rbl_request request = part->request;
        request.whole = part->began && part->ended;
        request.outer = rbl_map_get(&state->by_number, key_of(state, part->process, request.outer));
        state->names[i + 1] = state->names[request.outer];
        state->names[i + 1].of_kind[request.kind] = (name_change){
            rbl_labels_find(&profile->tables, request.labels, rbl_request_label(request.kind)), request.name};
        request.labels = with_names(state, request.labels, i + 1);
        if (!RBL_VEC_PUSH(&profile->requests, request) ||
            !rbl_map_put(&state->by_number, key_of(state, part->process, part->number), i + 1))
            return false;
    }
    return true;
}

static void link_one(joiner *state, uint32_t *request, rbl_labels_id *labels) {
    *request = state->index_of.items[*request];
    if (*request) *labels = with_names(state, *labels, *request);
}

static bool link_sample(void *state, rbl_sample *sample) {
    link_one(state, &sample->request, &sample->labels);
    return true;
}

static bool link_all(joiner *state) {
    rbl_profile *profile = state->profile;
    for (size_t i = 0; i < profile->request_parts.len; i++) {
        const rbl_request_part *part = &profile->request_parts.items[i];
        state->index_of.items[i + 1] = rbl_map_get(&state->by_number, key_of(state, part->process, part->number));
    }
    if (!rbl_profile_edit_samples(profile, link_sample, state)) return false;
    for (size_t i = 0; i < profile->events.len; i++)
        link_one(state, &profile->events.items[i].request, &profile->events.items[i].labels);
    for (size_t i = 0; i < profile->raises.len; i++)
        link_one(state, &profile->raises.items[i].request, &profile->raises.items[i].labels);
    return true;
}

/* Spans and raises outside any request are kept only on the profiled request's own thread. */
static void drop_unrelated(rbl_profile *profile, const uint32_t *requests, const bool *threads) {
    size_t count = 0;
    for (size_t i = 0; i < profile->events.len; i++) {
        rbl_event event = profile->events.items[i];
        if (event.request ? requests[event.request] : threads[event.thread]) profile->events.items[count++] = event;
    }
    profile->events.len = count;
    count = 0;
    for (size_t i = 0; i < profile->raises.len; i++) {
        rbl_raise raised = profile->raises.items[i];
        if (raised.request ? requests[raised.request] : threads[raised.thread]) profile->raises.items[count++] = raised;
    }
    profile->raises.len = count;
}

static bool keep_subjects(rbl_profile *profile) {
    uint32_t *requests = calloc(profile->requests.len + 1, sizeof *requests);
    bool *threads = calloc(profile->threads.len + 1, sizeof *threads);
    bool *tied = calloc(profile->processes.len + 1, sizeof *tied);
    bool done = requests && threads && tied;
    for (size_t i = 0; done && i < profile->requests.len; i++) {
        const rbl_request *request = &profile->requests.items[i];
        if (request->subject) tied[profile->threads.items[request->thread].process] = threads[request->thread] = true;
    }
    for (size_t i = 0; done && i < profile->threads.len; i++) threads[i] |= !tied[profile->threads.items[i].process];
    for (size_t i = 0; done && i < profile->requests.len; i++) {
        const rbl_request *request = &profile->requests.items[i];
        requests[i + 1] =
            request->subject || requests[request->outer] || !tied[profile->threads.items[request->thread].process];
    }
    if (done) drop_unrelated(profile, requests, threads);
    done = done && rbl_profile_keep_requests(profile, requests);
    free(requests);
    free(threads);
    free(tied);
    return done;
}

bool rbl_profile_join_requests(rbl_profile *profile, const rbl_ids *heads) {
    size_t parts = profile->request_parts.len;
    if (parts == 0) return true;
    joiner state = {.profile = profile, .series = *heads, .names = calloc(parts + 1, sizeof(name_changes))};
    for (uint32_t kind = 0; kind < RBL_REQUEST_KINDS; kind++)
        state.keys[kind] = rbl_intern_string(&profile->tables, rbl_text_of(rbl_request_label(kind)));
    bool done =
        state.names && RBL_VEC_EXTEND(&state.index_of, parts + 1) && join_parts(&state) && list_requests(&state);
    done = done && link_all(&state);
    free(state.names);
    RBL_VEC_FREE(&state.joined);
    RBL_VEC_FREE(&state.index_of);
    RBL_VEC_FREE(&profile->request_parts);
    rbl_map_free(&state.by_number);
    return done && !profile->tables.failed && keep_subjects(profile);
}

static bool renumber_request(void *kept, rbl_sample *sample) {
    sample->request = ((const uint32_t *)kept)[sample->request];
    return true;
}

bool rbl_profile_keep_requests(rbl_profile *profile, uint32_t *kept) {
    uint32_t count = 0;
    kept[0] = 0;
    for (size_t i = 0; i < profile->requests.len; i++) {
        if (!kept[i + 1]) continue;
        rbl_request request = profile->requests.items[i];
        request.outer = kept[request.outer];
        profile->requests.items[count++] = request;
        kept[i + 1] = count;
    }
    if (count == profile->requests.len) return true;
    profile->requests.len = count;
    for (size_t i = 0; i < profile->locks.holds.len; i++)
        profile->locks.holds.items[i].request = kept[profile->locks.holds.items[i].request];
    for (size_t i = 0; i < profile->events.len; i++)
        profile->events.items[i].request = kept[profile->events.items[i].request];
    for (size_t i = 0; i < profile->raises.len; i++)
        profile->raises.items[i].request = kept[profile->raises.items[i].request];
    return rbl_profile_edit_samples(profile, renumber_request, kept) &&
           rbl_sample_log_edit(&profile->hidden_holds, renumber_request, kept);
}
