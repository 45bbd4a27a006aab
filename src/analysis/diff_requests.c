#include "analysis/diff_requests.h"

#include "analysis/request_stats.h"
#include "base/hash_map.h"
#include "base/stable_sort.h"
#include "base/text.h"

#include <math.h>

/* How many batches the requests of a single run are cut into. */
enum { REQUEST_BATCHES = 8 };

/* Two numbers of requests, or two durations, that differ by less than this fraction are taken as equal. */
#define EQUAL 0.02

/* A run is a file, or the files of one process's segments. */
static bool number_runs(rbl_diff_side *side) {
    const rbl_profile *profile = side->profile;
    rbl_map known = {0};
    bool done = RBL_VEC_EXTEND(&side->run_of, profile->processes.len);
    for (size_t i = 0; done && i < profile->processes.len; i++) {
        uint64_t file = rbl_pair(0, side->file_of ? side->file_of[i] : 0);
        uint64_t series =
            rbl_pair(1, rbl_labels_find(&profile->tables, profile->processes.items[i].attributes, "series"));
        bool segment = series != rbl_pair(1, 0);
        uint32_t run = segment ? rbl_map_get(&known, series) : 0;
        if (!run) run = rbl_map_get(&known, file);
        if (!run) run = (uint32_t)++side->runs;
        done = rbl_map_put(&known, file, run) && (!segment || rbl_map_put(&known, series, run));
        side->run_of.items[i] = run - 1;
    }
    rbl_map_free(&known);
    return done;
}

/* The profile of one request also has the threads that served others. */
static bool is_compared(const rbl_profile *profile, uint32_t index) {
    const rbl_thread *thread = &profile->threads.items[index];
    rbl_labels_id metadata = profile->processes.items[thread->process].metadata;
    return thread->focus || !rbl_labels_find(&profile->tables, metadata, "kind") ||
           !rbl_labels_find(&profile->tables, metadata, "reason") || profile->filtered;
}

/* The spans of one kind on both sides. One that is inside another of its kind is left out. */
typedef struct {
    int64_t counts[RBL_SIDES], times[RBL_SIDES];
    rbl_diff_request last;
} span_kind;

typedef struct {
    rbl_strings names;
    RBL_VEC(span_kind) kinds; /* by the id of the name */
} span_kinds;

/* Counts a side's spans, and lists those of the kind `wanted` as its requests. */
static bool count_spans(span_kinds *spans, rbl_diff_side *side, rbl_side index, uint32_t wanted) {
    const rbl_profile *profile = side->profile;
    for (size_t id = 0; id < spans->kinds.len; id++) {
        span_kind *kind = &spans->kinds.items[id];
        kind->counts[index] = kind->times[index] = 0;
        kind->last = (rbl_diff_request){0};
    }
    RBL_FOR_EACH_SPAN (event, profile) {
        if (!is_compared(profile, event->thread)) continue;
        size_t id = rbl_strings_intern(&spans->names, rbl_span_kind(rbl_string_at(&profile->tables, event->name)));
        if (spans->names.failed || !RBL_VEC_EXTEND(&spans->kinds, id + 1)) return false;
        span_kind *kind = &spans->kinds.items[id];
        if (kind->last.thread == event->thread && event->start < kind->last.end) continue;
        kind->last = (rbl_diff_request){event->start, event->start + event->length, event->thread};
        kind->counts[index]++;
        kind->times[index] += event->length;
        if (wanted && id == wanted && !RBL_VEC_PUSH(&side->requests, kind->last)) return false;
    }
    return true;
}

static bool differ(const rbl_diff *diff, int64_t before, int64_t after) {
    double first = (double)before / (double)diff->sides[RBL_BEFORE].runs;
    double second = (double)after / (double)diff->sides[RBL_AFTER].runs;
    return fabs(second - first) > EQUAL * first;
}

/* Spans of the program's own are its requests if they take half of its time, and are either outnumbered by other spans
 * or repeated for a fixed time. */
static bool could_be_requests(const rbl_diff *diff, const span_kinds *spans, uint32_t id) {
    const span_kind *kind = &spans->kinds.items[id];
    rbl_text name = rbl_strings_get(&spans->names, id);
    if (rbl_span_kind_is_query(name) || rbl_text_is(name, "view") || rbl_text_is(name, "cache")) return false;
    int64_t others = 0;
    bool repeated = false;
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        if (kind->times[side] <= diff->sides[side].profile->duration / 2) return false;
        repeated |= kind->counts[side] > (int64_t)diff->sides[side].runs;
        others += (int64_t)rbl_count_spans(diff->sides[side].profile) - kind->counts[side];
    }
    return repeated && (others >= kind->counts[RBL_BEFORE] + kind->counts[RBL_AFTER] ||
                        (others == 0 && !differ(diff, kind->times[RBL_BEFORE], kind->times[RBL_AFTER])));
}

static bool names_requests(rbl_text kind) {
    return rbl_text_is(kind, "action") || rbl_text_is(kind, "request") || rbl_text_is(kind, "job");
}

/* The kind whose name denotes requests, else the least numerous kind that could be requests; 0 if there is none. */
static uint32_t choose_kind(const rbl_diff *diff, const span_kinds *spans) {
    uint32_t best = 0;
    for (uint32_t id = 1; id < spans->kinds.len; id++) {
        const span_kind *kind = &spans->kinds.items[id];
        if (kind->counts[RBL_BEFORE] == 0 || kind->counts[RBL_AFTER] == 0) continue;
        if (names_requests(rbl_strings_get(&spans->names, id))) return id;
        if (!could_be_requests(diff, spans, id)) continue;
        if (!best || kind->counts[RBL_BEFORE] < spans->kinds.items[best].counts[RBL_BEFORE]) best = id;
    }
    return best;
}

static bool find_requests_by_spans(rbl_diff *diff) {
    span_kinds spans = {0};
    bool done = true;
    for (rbl_side side = 0; done && side < RBL_SIDES; side++) done = count_spans(&spans, &diff->sides[side], side, 0);
    uint32_t kind = done ? choose_kind(diff, &spans) : 0;
    for (rbl_side side = 0; done && kind && side < RBL_SIDES; side++)
        done = count_spans(&spans, &diff->sides[side], side, kind);
    rbl_text name = rbl_strings_get(&spans.names, kind);
    diff->per = rbl_intern_string(&diff->merged.tables, rbl_text_is(name, "action") ? rbl_text_of("request") : name);
    rbl_strings_free(&spans.names);
    RBL_VEC_FREE(&spans.kinds);
    return done;
}

/* Labels are seen only at ticks, so they miss a request, or a gap between two, that is shorter than a tick. `clear` is
 * false unless nearly all labelled requests and gaps last at least two ticks. */
static bool list_labelled(rbl_diff_side *side, const char *key, bool *clear) {
    const rbl_profile *profile = side->profile;
    int64_t brief = 2 * profile->processes.items[0].interval;
    size_t doubts = 0;
    rbl_diff_request last = {.thread = RBL_EVERY_THREAD};
    rbl_string_id last_value = 0;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        rbl_string_id value = rbl_labels_find(&profile->tables, sample->labels, key);
        if (!value || !is_compared(profile, sample->thread)) continue;
        bool repeats = last.thread == sample->thread && value == last_value;
        if (repeats && sample->start <= last.end) {
            side->requests.len--;
        } else {
            doubts += last_value && (last.end - last.start < brief || (repeats && sample->start - last.end < brief));
            last = (rbl_diff_request){.start = sample->start, .thread = sample->thread};
        }
        last.end = sample->start + sample->length;
        last_value = value;
        if (!RBL_VEC_PUSH(&side->requests, last)) return false;
    }
    *clear &= side->requests.len > side->runs && doubts <= side->requests.len / 10;
    return true;
}

static void forget_requests(rbl_diff *diff) {
    diff->per = 0;
    for (rbl_side side = 0; side < RBL_SIDES; side++) RBL_VEC_FREE(&diff->sides[side].requests);
}

static bool find_requests_by_label(rbl_diff *diff, const char *key, const char *per) {
    bool clear = diff->mode == RBL_MODE_WALL;
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        clear &= rbl_profile_has_timeline(diff->sides[side].profile) && !diff->sides[side].profile->partial;
        if (!list_labelled(&diff->sides[side], key, &clear)) return false;
    }
    diff->uncounted_requests |= !clear && diff->sides[RBL_AFTER].requests.len > 0;
    if (clear) diff->per = rbl_intern_string(&diff->merged.tables, rbl_text_of(per));
    if (!clear) forget_requests(diff);
    return true;
}

static int compare_requests(const void *left, const void *right) {
    const rbl_diff_request *a = left;
    const rbl_diff_request *b = right;
    return a->thread != b->thread ? rbl_compare_signed(a->thread, b->thread) : rbl_compare_signed(a->start, b->start);
}

/* A request inside another, such as an inline job, is part of the outer one. `served` becomes false if a request ran on
 * a main thread, as in a script. */
static bool list_recorded(rbl_diff_side *side, bool *served, bool *jobs) {
    const rbl_profile *profile = side->profile;
    for (size_t i = 0; i < profile->requests.len; i++) {
        const rbl_request *request = &profile->requests.items[i];
        if (!is_compared(profile, request->thread)) continue;
        *served &= !profile->threads.items[request->thread].main;
        *jobs &= request->kind == RBL_REQUEST_JOB;
        rbl_diff_request item = {request->start, request->start + request->length, request->thread};
        if (!RBL_VEC_PUSH(&side->requests, item)) return false;
    }
    rbl_diff_request *items = side->requests.items;
    rbl_stable_sort(items, side->requests.len, sizeof *items, compare_requests);
    size_t kept = 0;
    for (size_t i = 0; i < side->requests.len; i++) {
        if (!kept || items[kept - 1].thread != items[i].thread || items[i].end > items[kept - 1].end)
            items[kept++] = items[i];
    }
    side->requests.len = kept;
    return true;
}

static bool find_recorded_requests(rbl_diff *diff, bool *served) {
    bool jobs = true;
    *served = true;
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        if (!list_recorded(&diff->sides[side], served, &jobs)) return false;
    }
    bool both = diff->sides[RBL_BEFORE].requests.len > 0 && diff->sides[RBL_AFTER].requests.len > 0;
    if (both) diff->per = rbl_intern_string(&diff->merged.tables, rbl_text_of(jobs ? "job" : "request"));
    if (!both) forget_requests(diff);
    *served &= both;
    return true;
}

static uint32_t batch_of_request(const rbl_diff_side *side, size_t index) {
    if (side->runs == 1) return (uint32_t)(index * side->batches.len / side->requests.len);
    return side->run_of.items[side->profile->threads.items[side->requests.items[index].thread].process];
}

static bool make_batches(rbl_diff_side *side) {
    /* Objects are summed over many requests, under the time of the first. */
    bool sliced = side->runs == 1 && side->requests.len >= REQUEST_BATCHES && side->profile->mode != RBL_MODE_ALLOC;
    size_t count = sliced ? REQUEST_BATCHES : side->runs;
    if (!RBL_VEC_EXTEND(&side->batches, count)) return false;
    for (size_t i = 0; i < side->requests.len; i++) side->batches.items[batch_of_request(side, i)]++;
    for (size_t i = 0; side->requests.len == 0 && i < count; i++) side->batches.items[i] = 1;
    side->scale = 1 / (double)(side->requests.len ? side->requests.len : side->runs);
    return true;
}

/* If the sides' runs are interleaved in time, a change in the machine's speed shows as spread. */
static bool runs_alternate(const rbl_diff *diff) {
    int64_t first[RBL_SIDES] = {INT64_MAX, INT64_MAX};
    int64_t last[RBL_SIDES] = {0};
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        const rbl_profile *profile = diff->sides[side].profile;
        if (diff->sides[side].runs < 2) return false;
        for (size_t i = 0; i < profile->processes.len; i++) {
            first[side] = rbl_min(first[side], profile->epoch + profile->processes.items[i].start);
            last[side] = rbl_max(last[side], profile->epoch + profile->processes.items[i].start);
        }
    }
    return first[RBL_AFTER] < last[RBL_BEFORE] && first[RBL_BEFORE] < last[RBL_AFTER];
}

bool rbl_diff_find_units(rbl_diff *diff) {
    rbl_diff_side *before = &diff->sides[RBL_BEFORE];
    rbl_diff_side *after = &diff->sides[RBL_AFTER];
    bool done = number_runs(before) && number_runs(after);
    diff->alternate = runs_alternate(diff);
    bool served = false;
    if (done && !rbl_mode_counts_objects(diff->mode)) done = find_recorded_requests(diff, &served);
    if (done && !diff->per && diff->sides[RBL_AFTER].profile->mode != RBL_MODE_RETAINED)
        done = find_requests_by_spans(diff);
    if (done && !diff->per) done = find_requests_by_label(diff, "route", "request");
    if (done && !diff->per) done = find_requests_by_label(diff, "job", "job");
    /* A server is compared by its requests even if their numbers are equal, since its boot should not count. */
    if (done && !served && !differ(diff, (int64_t)before->requests.len, (int64_t)after->requests.len))
        forget_requests(diff);
    return done && make_batches(before) && make_batches(after);
}

size_t rbl_diff_requests_begun(const rbl_diff_side *side, uint32_t thread, int64_t time) {
    size_t low = 0;
    for (size_t high = side->requests.len; low < high;) {
        size_t middle = low + (high - low) / 2;
        const rbl_diff_request *request = &side->requests.items[middle];
        if (request->thread < thread || (request->thread == thread && request->start <= time)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

uint32_t rbl_diff_batch_at(const rbl_diff_side *side, uint32_t thread, int64_t time) {
    if (!is_compared(side->profile, thread)) return RBL_NO_BATCH;
    if (side->requests.len == 0) return side->run_of.items[side->profile->threads.items[thread].process];
    size_t low = rbl_diff_requests_begun(side, thread, time);
    const rbl_diff_request *request = low ? &side->requests.items[low - 1] : NULL;
    return request && request->thread == thread && time <= request->end ? batch_of_request(side, low - 1)
                                                                        : RBL_NO_BATCH;
}
