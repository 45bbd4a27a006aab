#include "import/vernier_times.h"

#include "base/stable_sort.h"

#include <math.h>

/* The most gaps between samples that are examined to find the interval. */
enum { MAX_GAPS = 100000 };

/* The end of the last state that the thread's markers tell of. */
static double last_marker(rbl_value_at thread) {
    rbl_value_at ends = rbl_column(thread, "markers", "endTime");
    rbl_items data = rbl_items_of(rbl_column(thread, "markers", "data"));
    double last = -INFINITY;
    for (size_t i = 0; data.left > 0; i++) {
        rbl_text type = rbl_as_text(rbl_member(rbl_items_take(&data), "type"));
        if (rbl_text_starts(type, "THREAD_")) last = fmax(last, rbl_as_number(rbl_item(ends, i), -INFINITY));
    }
    return last;
}

rbl_vernier_clock rbl_vernier_clock_of(rbl_builder *in, rbl_value_at threads, double origin) {
    rbl_vernier_clock clock = {.origin = origin, .end = origin};
    RBL_VEC(double) gaps = {0};
    double latest = -INFINITY; /* the start of the last run of any thread */
    double latest_ticks = 0;
    bool latest_closed = false;
    double time = 0;
    double ticks = 0;
    for (rbl_items items = rbl_items_of(threads); items.left > 0;) {
        rbl_value_at thread = rbl_items_take(&items);
        rbl_value_at times = rbl_column(thread, "samples", "time");
        rbl_value_at weights = rbl_column(thread, "samples", "weight");
        double marked = last_marker(thread);
        clock.end = fmax(clock.end, marked);
        for (size_t i = 0, len = rbl_length(times); i < len; i++) {
            double start = rbl_as_number(rbl_item(times, i), 0);
            double weight = rbl_as_number(rbl_item(weights, i), 1);
            double gap = rbl_as_number(rbl_item(times, i + 1), len == 1 ? marked : start) - start;
            if (gap > 0 && weight > 0) {
                time += gap;
                ticks += weight;
                if (gaps.len < MAX_GAPS) rbl_builder_allocated(in, RBL_VEC_PUSH(&gaps, gap / weight));
            }
            if (i + 1 < len || start <= latest) continue;
            latest = start;
            latest_ticks = weight;
            /* A later tick would have begun another run, so a change of state is the end of this one. */
            latest_closed = marked > start;
        }
    }
    if (ticks > 0 && !latest_closed) clock.end = fmax(clock.end, latest + latest_ticks * time / ticks);
    clock.interval = rbl_median(gaps.items, gaps.len);
    RBL_VEC_FREE(&gaps);
    return clock;
}

static int compare_spans(const void *left, const void *right) {
    double a = ((const rbl_vernier_span *)left)->start;
    double b = ((const rbl_vernier_span *)right)->start;
    return (a > b) - (a < b);
}

static rbl_vernier_markers markers_of(rbl_builder *in, rbl_value_at thread, const char *type) {
    rbl_vernier_markers markers = {0};
    rbl_value_at starts = rbl_column(thread, "markers", "startTime");
    rbl_value_at ends = rbl_column(thread, "markers", "endTime");
    rbl_items data = rbl_items_of(rbl_column(thread, "markers", "data"));
    for (size_t i = 0; data.left > 0 && rbl_builder_ok(in); i++) {
        bool wanted = rbl_text_is(rbl_as_text(rbl_member(rbl_items_take(&data), "type")), type);
        rbl_vernier_span span = {rbl_as_number(rbl_item(starts, i), 0), rbl_as_number(rbl_item(ends, i), 0)};
        if (wanted && span.end > span.start) rbl_builder_allocated(in, RBL_VEC_PUSH(&markers.spans, span));
    }
    rbl_stable_sort(markers.spans.items, markers.spans.len, sizeof *markers.spans.items, compare_spans);
    return markers;
}

void rbl_vernier_begin_thread(rbl_builder *in, rbl_vernier_clock *clock, rbl_value_at thread) {
    /* A thread is sampled until it ends, or the profile does. */
    clock->thread_end = rbl_as_number(rbl_member(thread, "unregisterTime"), clock->end);
    clock->collections = markers_of(in, thread, "GC_PAUSE");
    clock->suspensions = markers_of(in, thread, "THREAD_SUSPENDED");
    clock->has_open = false;
}

static void add(rbl_builder *in, const rbl_vernier_clock *clock, rbl_sample sample, double start, double end) {
    if (end <= start) return;
    sample.start = rbl_builder_amount(in, fmax(start - clock->origin, 0) * (double)RBL_MS);
    rbl_builder_sample(in, sample, (end - start) * (double)RBL_MS);
}

static void add_around_gc(rbl_builder *in, rbl_vernier_clock *clock, rbl_sample sample, double start, double end) {
    for (rbl_vernier_markers *gc = &clock->collections; gc->next < gc->spans.len && rbl_builder_ok(in); gc->next++) {
        rbl_vernier_span pause = gc->spans.items[gc->next];
        if (pause.start >= end) break;
        /* The stack that caused it need not be the last one sampled, so it stands alone. */
        rbl_frame_id frame = rbl_intern_named_frame(&in->profile->tables, RBL_NAME_GC, RBL_KIND_GC);
        if (!rbl_builder_allocated(in, frame != 0)) return;
        rbl_sample collection = {.thread = sample.thread, .stack = rbl_builder_push(in, 0, frame)};
        add(in, clock, sample, start, pause.start);
        add(in, clock, collection, fmax(pause.start, start), fmin(pause.end, end));
        if (pause.end > end) return;
        start = fmax(start, pause.end);
    }
    add(in, clock, sample, start, end);
}

/* Ticks come late on a busy machine, but the markers have the exact ends of each wait. */
void rbl_vernier_add(rbl_builder *in, rbl_vernier_clock *clock, rbl_sample sample, double time) {
    rbl_vernier_markers *waits = &clock->suspensions;
    while (waits->next < waits->spans.len && waits->spans.items[waits->next].end < time) waits->next++;
    double start = time;
    if (sample.state == RBL_STATE_IDLE && waits->next < waits->spans.len && clock->has_open)
        start = fmin(time, fmax(waits->spans.items[waits->next].start, clock->open_tick));
    double woke = waits->next > 0 ? waits->spans.items[waits->next - 1].end : -INFINITY;
    double end = clock->open.state == RBL_STATE_IDLE && woke > clock->open_tick ? fmin(woke, start) : start;
    if (clock->has_open) {
        /* Between two waits the thread ran something that no tick saw. */
        if (sample.state != RBL_STATE_IDLE) start = end;
        if (start - end <= 2 * clock->interval) end = start;
        add_around_gc(in, clock, clock->open, clock->open_start, end);
        add_around_gc(in, clock, (rbl_sample){.thread = sample.thread}, end, start);
    }
    clock->open = sample;
    clock->open_start = start;
    clock->open_tick = time;
    clock->has_open = true;
}

void rbl_vernier_end_thread(rbl_builder *in, rbl_vernier_clock *clock) {
    if (clock->has_open) add_around_gc(in, clock, clock->open, clock->open_start, clock->thread_end);
    RBL_VEC_FREE(&clock->collections.spans);
    RBL_VEC_FREE(&clock->suspensions.spans);
}
