/* The Firefox Profiler's processed format, as Vernier and rblens write it: each thread has its own tables. */
#include "import/importers.h"

#include <math.h>

/* The most gaps between samples that are examined to find the interval. */
enum { MAX_GAPS = 100000 };

typedef struct {
    rbl_builder *in;
    rbl_value_at meta;
    bool vernier;
    double origin;                     /* the time, in milliseconds, of the first sample */
    RBL_VEC(uint8_t) states;           /* by category */
    rbl_ids functions, frames, stacks; /* of the current thread, by its own indexes */
    double ticks, span;                /* in intervals, the maximum over threads; for objects, `ticks` is the sum */
} firefox_reader;

static rbl_value_at column(rbl_value_at thread, const char *table, const char *name) {
    return rbl_member(rbl_member(thread, table), name);
}

static bool weighs(rbl_value_at thread, const char *type) {
    return rbl_text_is(rbl_as_text(column(thread, "samples", "weightType")), type);
}

static uint32_t look_up(const rbl_ids *ids, rbl_value_at index) {
    size_t at = rbl_as_index(index, ids->len);
    return at < ids->len ? ids->items[at] : 0;
}

static rbl_text string_at(rbl_value_at strings, rbl_value_at index) {
    return rbl_as_text(rbl_item(strings, rbl_as_index(index, rbl_length(strings))));
}

static void read_tables(firefox_reader *r, rbl_value_at thread, rbl_value_at strings) {
    rbl_builder *in = r->in;
    r->functions.len = r->frames.len = r->stacks.len = 0;
    rbl_value_at names = column(thread, "funcTable", "name");
    rbl_value_at files = column(thread, "funcTable", "fileName");
    rbl_value_at lines = column(thread, "funcTable", "lineNumber");
    for (size_t i = 0; i < rbl_length(names) && rbl_builder_ok(in); i++) {
        rbl_function_id id =
            rbl_builder_function(in, string_at(strings, rbl_item(names, i)), string_at(strings, rbl_item(files, i)),
                                 rbl_as_number(rbl_item(lines, i), 0));
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r->functions, id));
    }
    rbl_value_at functions = column(thread, "frameTable", "func");
    lines = column(thread, "frameTable", "line");
    for (size_t i = 0; i < rbl_length(functions) && rbl_builder_ok(in); i++) {
        rbl_frame_id id =
            rbl_builder_frame(in, look_up(&r->functions, rbl_item(functions, i)), rbl_as_number(rbl_item(lines, i), 0));
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r->frames, id));
    }
    rbl_value_at frames = column(thread, "stackTable", "frame");
    rbl_value_at prefixes = column(thread, "stackTable", "prefix");
    rbl_builder_require(in, rbl_is_list(frames) && rbl_length(frames) == rbl_length(prefixes),
                        "a thread has no stack table of its own");
    for (size_t i = 0; i < rbl_length(frames) && rbl_builder_ok(in); i++) {
        rbl_stack_id parent = look_up(&r->stacks, rbl_item(prefixes, i));
        rbl_builder_require(in, parent || rbl_is(rbl_item(prefixes, i), RBL_NOTHING),
                            "a stack comes before its parent");
        rbl_stack_id id = rbl_builder_push(in, parent, look_up(&r->frames, rbl_item(frames, i)));
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r->stacks, id));
    }
}

static void read_categories(firefox_reader *r) {
    static const struct {
        const char *name;
        rbl_state state;
    } STATES[] = {{"Idle", RBL_STATE_IDLE},
                  {"Stalled", RBL_STATE_WAITING},
                  {"Waiting for the GVL", RBL_STATE_WAITING},
                  {"Running without the GVL", RBL_STATE_NATIVE},
                  {"GC", RBL_STATE_GC}};
    for (rbl_items items = rbl_items_of(rbl_member(r->meta, "categories")); items.left > 0;) {
        rbl_text name = rbl_as_text(rbl_member(rbl_items_take(&items), "name"));
        uint8_t state = RBL_STATE_RUNNING;
        for (size_t i = 0; i < RBL_COUNT(STATES); i++)
            state = rbl_text_is(name, STATES[i].name) ? STATES[i].state : state;
        rbl_builder_allocated(r->in, RBL_VEC_PUSH(&r->states, state));
    }
}

static double time_at(const firefox_reader *r, rbl_value_at milliseconds) {
    return fmax(rbl_as_number(milliseconds, 0) - r->origin, 0) * (double)RBL_MS;
}

static void read_samples(firefox_reader *r, rbl_value_at thread, uint32_t index) {
    rbl_builder *in = r->in;
    rbl_value_at stacks = column(thread, "samples", "stack");
    rbl_value_at times = column(thread, "samples", "time");
    rbl_value_at weights = column(thread, "samples", "weight");
    rbl_value_at categories = column(thread, "stackTable", "category");
    bool bytes = weighs(thread, "bytes");
    bool objects = rbl_mode_counts_objects(in->profile->mode);
    double unit = objects ? 1 : weighs(thread, "tracing-ms") ? (double)RBL_MS : (double)in->interval;
    double total = 0;
    for (size_t i = 0; i < rbl_length(stacks) && rbl_builder_ok(in); i++) {
        rbl_sample sample = {.thread = index, .stack = look_up(&r->stacks, rbl_item(stacks, i))};
        rbl_builder_require(in, sample.stack || rbl_is(rbl_item(stacks, i), RBL_NOTHING),
                            "a sample has a stack that is not in its table");
        size_t category =
            rbl_as_index(rbl_item(categories, rbl_as_index(rbl_item(stacks, i), r->stacks.len)), r->states.len);
        if (category < r->states.len) sample.state = r->states.items[category];
        double weight = rbl_as_number(rbl_item(weights, i), 1);
        if (bytes) sample.values[RBL_VALUE_BYTES] = rbl_builder_amount(in, weight);
        weight = bytes ? 1 : weight * unit;
        sample.start = rbl_builder_amount(in, time_at(r, rbl_item(times, i)));
        rbl_builder_sample(in, sample, weight);
        total += weight;
    }
    if (!rbl_builder_ok(in)) return;
    const rbl_thread *own = &in->profile->threads.items[index];
    r->ticks = objects ? r->ticks + total : fmax(r->ticks, total / (double)in->interval);
    if (!objects && own->end > own->start)
        r->span = fmax(r->span, (double)(own->end - own->start) / (double)in->interval);
}

/* Markers that only repeat the samples' states are left out. */
static void read_markers(firefox_reader *r, rbl_value_at thread, rbl_value_at strings, uint32_t index) {
    rbl_value_at names = column(thread, "markers", "name");
    rbl_value_at starts = column(thread, "markers", "startTime");
    rbl_value_at ends = column(thread, "markers", "endTime");
    rbl_items data = rbl_items_of(column(thread, "markers", "data"));
    for (size_t i = 0; i < rbl_length(names) && rbl_builder_ok(r->in); i++) {
        rbl_text type = rbl_as_text(rbl_member(rbl_items_take(&data), "type"));
        double start = time_at(r, rbl_item(starts, i));
        double end = time_at(r, rbl_item(ends, i));
        if (end <= start || rbl_text_starts(type, "THREAD_") || rbl_text_is(type, "State") ||
            rbl_text_is(type, "Context"))
            continue;
        rbl_builder_span(r->in, index, string_at(strings, rbl_item(names, i)), start, end);
    }
}

static void read_thread(firefox_reader *r, rbl_value_at thread, bool selected) {
    rbl_value_at strings = rbl_member(thread, "stringArray");
    uint32_t index = rbl_builder_thread(r->in, rbl_as_text(rbl_member(thread, "name")),
                                        (uint32_t)rbl_as_index(rbl_member(thread, "pid"), UINT32_MAX) % UINT32_MAX,
                                        (uint32_t)rbl_as_index(rbl_member(thread, "tid"), UINT32_MAX) % UINT32_MAX,
                                        rbl_is(rbl_member(thread, "isMainThread"), RBL_TRUE));
    if (!rbl_builder_require(r->in, rbl_is_list(strings), "a thread has no strings of its own, as in a later version"))
        return;
    r->in->profile->threads.items[index].focus = selected;
    read_tables(r, thread, strings);
    read_samples(r, thread, index);
    if (!rbl_mode_counts_objects(r->in->profile->mode)) read_markers(r, thread, strings, index);
}

/* Vernier always writes 1 ms as its interval, so the true one is estimated as the median gap between samples. */
static double find_interval(firefox_reader *r, rbl_value_at threads) {
    RBL_VEC(double) gaps = {0};
    r->origin = INFINITY;
    for (rbl_items items = rbl_items_of(threads); items.left > 0;) {
        rbl_value_at thread = rbl_items_take(&items);
        rbl_value_at times = column(thread, "samples", "time");
        rbl_value_at weights = column(thread, "samples", "weight");
        r->origin = fmin(r->origin, rbl_as_number(rbl_item(times, 0), INFINITY));
        for (size_t i = 1; r->vernier && i < rbl_length(times) && gaps.len < MAX_GAPS; i++) {
            double gap = rbl_as_number(rbl_item(times, i), 0) - rbl_as_number(rbl_item(times, i - 1), 0);
            gap /= rbl_as_number(rbl_item(weights, i - 1), 1);
            if (gap > 0) rbl_builder_allocated(r->in, RBL_VEC_PUSH(&gaps, gap));
        }
    }
    if (isinf(r->origin)) r->origin = 0;
    double interval = gaps.len ? rbl_median(gaps.items, gaps.len) : rbl_as_number(rbl_member(r->meta, "interval"), 1);
    RBL_VEC_FREE(&gaps);
    return fmax(round(interval * 1000), 1) * (double)RBL_US;
}

static rbl_mode mode_of(rbl_text product, rbl_value_at threads) {
    rbl_items items = rbl_items_of(threads);
    if (weighs(rbl_items_take(&items), "bytes") || rbl_text_is(product, "Ruby, retained memory"))
        return RBL_MODE_RETAINED;
    if (rbl_text_is(product, "Ruby, allocations")) return RBL_MODE_ALLOC;
    return rbl_text_is(product, "Ruby, CPU time") ? RBL_MODE_CPU : RBL_MODE_WALL;
}

void rbl_import_firefox(rbl_builder *in, rbl_value_at root) {
    rbl_value_at threads = rbl_member(root, "threads");
    firefox_reader r = {.in = in, .meta = rbl_member(root, "meta")};
    rbl_text product = rbl_as_text(rbl_member(r.meta, "product"));
    rbl_mode mode = mode_of(product, threads);
    r.vernier = rbl_text_is(product, "Ruby/Vernier");
    in->format = r.vernier ? "Vernier" : "a Firefox profile";
    double interval = find_interval(&r, threads);
    in->interval = rbl_mode_counts_objects(mode) ? 0 : rbl_builder_amount(in, interval);
    /* Vernier's times are the monotonic clock's; in other files they count from `startTime`. */
    double epoch = rbl_as_number(rbl_member(r.meta, "startTime"), 0) + (r.vernier ? 0 : r.origin);
    rbl_builder_open(in, mode, epoch * (double)RBL_MS);
    read_categories(&r);
    size_t selected = rbl_as_index(rbl_item(rbl_member(r.meta, "initialSelectedThreads"), 0), rbl_length(threads));
    for (rbl_items items = rbl_items_of(threads); items.left > 0 && rbl_builder_ok(in);) {
        bool is_selected = rbl_length(threads) - items.left == selected;
        read_thread(&r, rbl_items_take(&items), is_selected);
    }
    rbl_builder_ticks(in, r.ticks, r.vernier ? fmax(r.span - r.ticks, 0) : 0);
    rbl_builder_attribute(in, "command", rbl_as_text(rbl_member(r.meta, "arguments")));
    rbl_builder_attribute(in, "states",
                          rbl_text_of(mode != RBL_MODE_WALL ? "unknown"
                                      : r.vernier           ? "coarse"
                                                            : "sampled"));
    if (rbl_mode_counts_objects(mode)) rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
    RBL_VEC_FREE(&r.states);
    RBL_VEC_FREE(&r.functions);
    RBL_VEC_FREE(&r.frames);
    RBL_VEC_FREE(&r.stacks);
}
