/* The Firefox Profiler's processed format, as Vernier, pf2 and rblens write it: each thread has its own tables. */
#include "import/importers.h"
#include "import/pf2_stack.h"
#include "import/timed_samples.h"
#include "import/vernier_times.h"

#include <math.h>

typedef struct {
    rbl_builder *in;
    rbl_value_at meta;
    bool vernier, pf2, allocations;
    rbl_vernier_clock clock;
    rbl_timed_samples timed;           /* pf2's */
    RBL_VEC(rbl_pf2_stack) woven;      /* pf2's stacks of the current thread */
    double origin;                     /* the time, in milliseconds, of the first sample */
    RBL_VEC(uint8_t) states;           /* by category */
    rbl_ids functions, frames, stacks; /* of the current thread, by its own indexes */
    double ticks, span;                /* in intervals, the maximum over threads; for objects, `ticks` is the sum */
} firefox_reader;

static bool weighs(rbl_value_at thread, const char *type) {
    return rbl_text_is(rbl_as_text(rbl_column(thread, "samples", "weightType")), type);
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
    r->functions.len = r->frames.len = r->stacks.len = r->woven.len = 0;
    rbl_value_at names = rbl_column(thread, "funcTable", "name");
    rbl_value_at files = rbl_column(thread, "funcTable", "fileName");
    rbl_value_at lines = rbl_column(thread, "funcTable", "lineNumber");
    rbl_value_at is_ruby = rbl_column(thread, "funcTable", "isJS");
    for (size_t i = 0; i < rbl_length(names) && rbl_builder_ok(in); i++) {
        bool native = !r->vernier && rbl_length(is_ruby) > 0 && !rbl_is(rbl_item(is_ruby, i), RBL_TRUE);
        rbl_function_id id = (native ? rbl_builder_native_function : rbl_builder_function)(
            in, string_at(strings, rbl_item(names, i)), string_at(strings, rbl_item(files, i)),
            rbl_as_number(rbl_item(lines, i), 0));
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r->functions, id));
    }
    rbl_value_at functions = rbl_column(thread, "frameTable", "func");
    lines = rbl_column(thread, "frameTable", "line");
    for (size_t i = 0; i < rbl_length(functions) && rbl_builder_ok(in); i++) {
        rbl_frame_id id =
            rbl_builder_frame(in, look_up(&r->functions, rbl_item(functions, i)), rbl_as_number(rbl_item(lines, i), 0));
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r->frames, id));
    }
    rbl_value_at frames = rbl_column(thread, "stackTable", "frame");
    rbl_value_at prefixes = rbl_column(thread, "stackTable", "prefix");
    rbl_builder_require(in, rbl_is_list(frames) && rbl_length(frames) == rbl_length(prefixes),
                        "a thread has no stack table of its own");
    for (size_t i = 0; i < rbl_length(frames) && rbl_builder_ok(in); i++) {
        size_t parent = rbl_as_index(rbl_item(prefixes, i), i);
        rbl_builder_require(in, parent < i || rbl_is(rbl_item(prefixes, i), RBL_NOTHING),
                            "a stack comes before its parent");
        rbl_frame_id frame = look_up(&r->frames, rbl_item(frames, i));
        rbl_pf2_stack woven = {0};
        if (r->pf2) {
            woven = rbl_pf2_push(in, parent < i ? r->woven.items[parent] : woven, frame);
            rbl_builder_allocated(in, RBL_VEC_PUSH(&r->woven, woven));
        }
        rbl_stack_id id = r->pf2 ? woven.stack : rbl_builder_push(in, parent < i ? r->stacks.items[parent] : 0, frame);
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
    rbl_value_at stacks = rbl_column(thread, "samples", "stack");
    rbl_value_at times = rbl_column(thread, "samples", "time");
    rbl_value_at weights = rbl_column(thread, "samples", "weight");
    rbl_value_at categories = rbl_column(thread, "stackTable", "category");
    bool bytes = weighs(thread, "bytes");
    bool objects = rbl_mode_counts_objects(in->profile->mode);
    double unit = objects ? 1 : weighs(thread, "tracing-ms") ? (double)RBL_MS : (double)in->interval;
    bool timed = r->vernier && !objects && !weighs(thread, "tracing-ms");
    rbl_builder_require(in, rbl_is_list(stacks), "a thread has no table of samples");
    rbl_builder_require(in, objects || rbl_length(times) == rbl_length(stacks),
                        "a thread has not as many times as samples");
    rbl_builder_require(in, !rbl_is_list(weights) || rbl_length(weights) == rbl_length(stacks),
                        "a thread has not as many weights as samples");
    if (timed) rbl_vernier_begin_thread(in, &r->clock, thread);
    double total = 0;
    for (size_t i = 0; i < rbl_length(stacks) && rbl_builder_ok(in); i++) {
        size_t row = rbl_as_index(rbl_item(stacks, i), r->stacks.len);
        rbl_sample sample = {.thread = index, .stack = look_up(&r->stacks, rbl_item(stacks, i))};
        rbl_builder_require(in, row < r->stacks.len || rbl_is(rbl_item(stacks, i), RBL_NOTHING),
                            "a sample has a stack that is not in its table");
        size_t category = rbl_as_index(rbl_item(categories, row), r->states.len);
        if (category < r->states.len) sample.state = r->states.items[category];
        double weight = rbl_as_number(rbl_item(weights, i), 1);
        if (bytes) sample.values[RBL_VALUE_BYTES] = rbl_builder_amount(in, weight);
        weight = bytes ? 1 : weight * unit;
        total += weight;
        if (r->pf2) {
            double time = rbl_as_number(rbl_item(times, i), 0) * (double)RBL_MS;
            rbl_timed_samples_add(in, &r->timed, (rbl_timed_sample){time, 0, index, sample.stack});
        } else if (timed) {
            rbl_vernier_add(in, &r->clock, sample, rbl_as_number(rbl_item(times, i), 0));
        } else {
            sample.start = rbl_builder_amount(in, time_at(r, rbl_item(times, i)));
            rbl_builder_sample(in, sample, weight);
        }
    }
    if (timed) rbl_vernier_end_thread(in, &r->clock);
    if (!rbl_builder_ok(in)) return;
    const rbl_thread *own = &in->profile->threads.items[index];
    r->ticks = objects ? r->ticks + total : fmax(r->ticks, total / (double)in->interval);
    if (!objects && own->end > own->start)
        r->span = fmax(r->span, (double)(own->end - own->start) / (double)in->interval);
}

/* Markers that only repeat the samples' states are left out. */
static void read_markers(firefox_reader *r, rbl_value_at thread, rbl_value_at strings, uint32_t index) {
    rbl_value_at names = rbl_column(thread, "markers", "name");
    rbl_value_at starts = rbl_column(thread, "markers", "startTime");
    rbl_value_at ends = rbl_column(thread, "markers", "endTime");
    rbl_items data = rbl_items_of(rbl_column(thread, "markers", "data"));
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
    r->allocations |= rbl_is_map(rbl_member(thread, "jsAllocations"));
    uint32_t index =
        rbl_builder_thread(r->in, rbl_as_text(rbl_member(thread, "name")),
                           r->pf2 ? 0 : (uint32_t)rbl_as_index(rbl_member(thread, "pid"), UINT32_MAX) % UINT32_MAX,
                           (uint32_t)rbl_as_index(rbl_member(thread, "tid"), UINT32_MAX) % UINT32_MAX,
                           !r->pf2 && rbl_is(rbl_member(thread, "isMainThread"), RBL_TRUE));
    if (!rbl_builder_require(r->in, rbl_is_list(strings), "a thread has no strings of its own, as in a later version"))
        return;
    r->in->profile->threads.items[index].focus = selected;
    read_tables(r, thread, strings);
    read_samples(r, thread, index);
    if (!rbl_mode_counts_objects(r->in->profile->mode)) read_markers(r, thread, strings, index);
}

static double first_time(rbl_value_at threads) {
    double origin = INFINITY;
    for (rbl_items items = rbl_items_of(threads); items.left > 0;)
        origin =
            fmin(origin, rbl_as_number(rbl_item(rbl_column(rbl_items_take(&items), "samples", "time"), 0), INFINITY));
    return isinf(origin) ? 0 : origin;
}

static rbl_mode mode_of(rbl_text product, rbl_value_at first_thread) {
    static const char *const PRODUCTS[RBL_ALL_MODES] = {[RBL_MODE_CPU] = "Ruby, CPU time",
                                                        [RBL_MODE_ALLOC] = "Ruby, allocations",
                                                        [RBL_MODE_RETAINED] = "Ruby, retained memory",
                                                        [RBL_MODE_SYSCALL] = "Ruby, time in system calls",
                                                        [RBL_MODE_SAMPLES] = "Ruby, samples"};
    for (size_t mode = 0; mode < RBL_ALL_MODES; mode++) {
        if (PRODUCTS[mode] && rbl_text_is(product, PRODUCTS[mode])) return (rbl_mode)mode;
    }
    return weighs(first_thread, "bytes") ? RBL_MODE_RETAINED : RBL_MODE_WALL;
}

void rbl_import_firefox(rbl_builder *in, rbl_value_at root) {
    rbl_value_at threads = rbl_member(root, "threads");
    firefox_reader r = {.in = in, .meta = rbl_member(root, "meta")};
    rbl_text product = rbl_as_text(rbl_member(r.meta, "product"));
    rbl_items rest = rbl_items_of(threads);
    rbl_value_at first_thread = rbl_items_take(&rest);
    rbl_mode mode = mode_of(product, first_thread);
    r.vernier = rbl_text_is(product, "Ruby/Vernier");
    r.pf2 = rbl_text_is(product, "ruby") && mode == RBL_MODE_WALL &&
            rbl_is(rbl_member(first_thread, "isJsTracer"), RBL_TRUE);
    in->format = r.vernier ? "Vernier" : r.pf2 ? "pf2" : "a Firefox profile";
    r.origin = first_time(threads);
    double interval = rbl_as_number(rbl_member(r.meta, "interval"), 1);
    if (r.vernier && mode == RBL_MODE_WALL && !weighs(first_thread, "tracing-ms")) {
        r.clock = rbl_vernier_clock_of(in, threads, r.origin);
        interval = r.clock.interval;
        if (interval <= 0) mode = RBL_MODE_SAMPLES;
    }
    in->interval =
        rbl_mode_counts_objects(mode) ? 0 : rbl_builder_amount(in, fmax(round(interval * 1000), 1) * (double)RBL_US);
    /* Vernier's times are the monotonic clock's; in other files they count from `startTime`. */
    double epoch = rbl_as_number(rbl_member(r.meta, "startTime"), 0) + (r.vernier || r.pf2 ? 0 : r.origin);
    rbl_builder_open(in, mode, epoch * (double)RBL_MS);
    read_categories(&r);
    size_t selected = rbl_as_index(rbl_item(rbl_member(r.meta, "initialSelectedThreads"), 0), rbl_length(threads));
    for (rbl_items items = rbl_items_of(threads); items.left > 0 && rbl_builder_ok(in);) {
        bool is_selected = rbl_length(threads) - items.left == selected;
        read_thread(&r, rbl_items_take(&items), is_selected);
    }
    if (r.pf2) {
        r.ticks = (double)r.timed.len;
        rbl_timed_samples_finish(in, &r.timed, true);
        rbl_builder_attribute(in, "note", rbl_text_of(RBL_PF2_NOTE));
    } else if (r.allocations) {
        rbl_builder_attribute(in, "note",
                              rbl_text_of("This file also has samples of allocations, which are not read."));
    }
    rbl_builder_ticks(in, r.ticks, r.vernier ? fmax(r.span - r.ticks, 0) : 0);
    rbl_builder_attribute(in, "command", rbl_as_text(rbl_member(r.meta, "arguments")));
    rbl_builder_attribute(in, "states",
                          rbl_text_of(mode != RBL_MODE_WALL || r.pf2 ? "unknown"
                                      : r.vernier                    ? "coarse"
                                                                     : "sampled"));
    if (rbl_mode_counts_objects(mode)) rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
    RBL_VEC_FREE(&r.woven);
    RBL_VEC_FREE(&r.states);
    RBL_VEC_FREE(&r.functions);
    RBL_VEC_FREE(&r.frames);
    RBL_VEC_FREE(&r.stacks);
}
