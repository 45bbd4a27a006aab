#include "profile/requests.h"

#include "base/clock.h"
#include "base/stable_sort.h"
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
    size_t parts;       /* before they were joined */
    rbl_ids series;     /* of each process */
    uint32_t *index_of; /* from a part's index + 1 to its request's */
    uint32_t *name_of;  /* from a request's index + 1 to its id in `names` */
    rbl_pool names;     /* of name_changes */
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
    request->subject = subject && !request->logged_id && subject == request->id;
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

/* Leaves a part for each request, whose `outer` is another's `joined`, and points `index_of` to those. A day has
 * millions, so this and list_requests work in place. */
static bool join_parts(joiner *state) {
    rbl_profile *profile = state->profile;
    rbl_request_part *parts = profile->request_parts.items;
    rbl_map by_number = {0}; /* from a series and a number to `joined` */
    uint32_t count = 0;
    for (size_t i = 0; i < profile->request_parts.len; i++) {
        rbl_request_part part = parts[i].described ? as_recorded(profile, parts[i]) : parts[i];
        uint64_t key = key_of(state, part.process, part.number);
        uint32_t found = rbl_map_get(&by_number, key);
        if (!found && !rbl_map_put(&by_number, key, count + 1)) break;
        state->index_of[i + 1] = part.joined = found ? found : ++count;
        if (!found || !parts[found - 1].described) {
            parts[part.joined - 1] = part;
        } else if (part.described) {
            absorb(&parts[found - 1], &part);
        }
    }
    bool done = state->index_of[profile->request_parts.len] != 0;
    profile->request_parts.len = 0;
    for (size_t i = 0; done && i < count; i++) {
        parts[i].request.outer = rbl_map_get(&by_number, key_of(state, parts[i].process, parts[i].request.outer));
        if (parts[i].described) parts[profile->request_parts.len++] = parts[i];
    }
    rbl_map_free(&by_number);
    return done;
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

static name_changes names_of(const joiner *state, uint32_t request) {
    uint32_t id = state->name_of[request];
    return id ? *(const name_changes *)rbl_pool_get(&state->names, id, sizeof(name_changes)) : (name_changes){0};
}

static rbl_labels_id with_names(joiner *state, rbl_labels_id labels, uint32_t request) {
    if (request == state->last_request && labels == state->last_from) return state->last_to;
    state->last_request = request;
    state->last_from = labels;
    for (size_t kind = 0; kind < RBL_REQUEST_KINDS; kind++) {
        name_change name = names_of(state, request).of_kind[kind];
        if (name.last)
            labels = rbl_labels_rename(&state->profile->tables, labels, state->keys[kind], name.first, name.last);
    }
    return state->last_to = labels;
}

static bool list_requests(joiner *state) {
    rbl_profile *profile = state->profile;
    rbl_request_part *parts = profile->request_parts.items;
    size_t count = profile->request_parts.len;
    rbl_stable_sort(parts, count, sizeof *parts, compare_parts);
    rbl_ids listed = {0}; /* from `joined` to the index + 1 */
    if (!RBL_VEC_EXTEND(&listed, state->parts + 1)) return false;
    for (uint32_t i = 0; i < count; i++) {
        rbl_request request = parts[i].request;
        request.whole = parts[i].began && parts[i].ended;
        request.outer = listed.items[request.outer];
        listed.items[parts[i].joined] = i + 1;
        name_changes names = names_of(state, request.outer);
        names.of_kind[request.kind] = (name_change){
            rbl_labels_find(&profile->tables, request.labels, rbl_request_label(request.kind)), request.name};
        state->name_of[i + 1] = rbl_pool_intern(&state->names, &names, sizeof names);
        request.labels = with_names(state, request.labels, i + 1);
        memcpy((char *)parts + i * sizeof request, &request, sizeof request);
    }
    for (size_t i = 0; i <= state->parts; i++) state->index_of[i] = listed.items[state->index_of[i]];
    RBL_VEC_FREE(&listed);
    void *shrunk = realloc(parts, count * sizeof(rbl_request) + 1);
    profile->requests.items = shrunk ? shrunk : (void *)parts;
    profile->requests.len = profile->requests.cap = count;
    memset(&profile->request_parts, 0, sizeof profile->request_parts);
    return !state->names.failed;
}

static void link_one(joiner *state, uint32_t *request, rbl_labels_id *labels) {
    *request = state->index_of[*request];
    if (*request) *labels = with_names(state, *labels, *request);
}

static bool link_sample(void *state, rbl_sample *sample) {
    link_one(state, &sample->request, &sample->labels);
    return true;
}

static bool link_span(void *state, rbl_event *span) {
    link_one(state, &span->request, &span->labels);
    return true;
}

static bool link_all(joiner *state) {
    rbl_profile *profile = state->profile;
    if (!rbl_profile_edit_samples(profile, link_sample, state) || !rbl_profile_edit_spans(profile, link_span, state))
        return false;
    for (size_t i = 0; i < profile->raises.len; i++)
        link_one(state, &profile->raises.items[i].request, &profile->raises.items[i].labels);
    return true;
}

/* What stays, by request and by thread. */
typedef struct {
    const uint32_t *requests;
    const bool *threads;
} related;

static bool is_related(void *context, rbl_event *span) {
    const related *kept = context;
    return span->request ? kept->requests[span->request] : kept->threads[span->thread];
}

/* Spans and raises outside any request are kept only on the profiled request's own thread. */
static bool drop_unrelated(rbl_profile *profile, const uint32_t *requests, const bool *threads) {
    size_t count = 0;
    for (size_t i = 0; i < profile->raises.len; i++) {
        rbl_raise raised = profile->raises.items[i];
        if (raised.request ? requests[raised.request] : threads[raised.thread]) profile->raises.items[count++] = raised;
    }
    profile->raises.len = count;
    return rbl_profile_edit_spans(profile, is_related, &(related){requests, threads});
}

static bool keep_subjects(rbl_profile *profile) {
    bool any = false;
    for (size_t i = 0; i < profile->requests.len; i++) any |= profile->requests.items[i].subject;
    if (!any) return true;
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
    done = done && drop_unrelated(profile, requests, threads) && rbl_profile_keep_requests(profile, requests);
    free(requests);
    free(threads);
    free(tied);
    return done;
}

bool rbl_profile_join_requests(rbl_profile *profile, const rbl_ids *heads) {
    size_t parts = profile->request_parts.len;
    if (parts == 0) return true;
    joiner state = {.profile = profile, .parts = parts, .series = *heads};
    state.index_of = calloc(parts + 1, sizeof *state.index_of);
    state.name_of = calloc(parts + 1, sizeof *state.name_of);
    for (uint32_t kind = 0; kind < RBL_REQUEST_KINDS; kind++)
        state.keys[kind] = rbl_intern_string(&profile->tables, rbl_text_of(rbl_request_label(kind)));
    bool done = state.index_of && state.name_of && join_parts(&state) && list_requests(&state);
    done = done && link_all(&state);
    rbl_pool_free(&state.names);
    free(state.name_of);
    free(state.index_of);
    RBL_VEC_FREE(&profile->request_parts);
    return done && !profile->tables.failed && keep_subjects(profile);
}

static bool renumber_request(void *kept, rbl_sample *sample) {
    sample->request = ((const uint32_t *)kept)[sample->request];
    return true;
}

static bool renumber_span(void *kept, rbl_event *span) {
    span->request = ((const uint32_t *)kept)[span->request];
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
    for (size_t i = 0; i < profile->raises.len; i++)
        profile->raises.items[i].request = kept[profile->raises.items[i].request];
    return rbl_profile_edit_samples(profile, renumber_request, kept) &&
           rbl_profile_edit_spans(profile, renumber_span, kept) &&
           rbl_sample_log_edit(&profile->hidden_holds, renumber_request, kept);
}
