#include "export/firefox_thread.h"

#include "base/cancellation.h"
#include "base/text.h"
#include "export/calltree.h"
#include "export/display_names.h"

#include <stdio.h>

static uint32_t add_string(rbl_firefox_thread *thread, rbl_text text) {
    return rbl_strings_intern(&thread->strings, text);
}

/* `vernier view` needs a file for every function, and opens those that do not begin with "<". */
static uint32_t add_frame(rbl_firefox_thread *thread, rbl_firefox_function function, int32_t line, uint32_t category) {
    bool in_c = function.kind == RBL_KIND_CFUNC || function.kind == RBL_KIND_NATIVE;
    if (!function.file) function.file = add_string(thread, rbl_text_of(in_c ? "<cfunc>" : "<none>"));
    rbl_firefox_frame frame = {rbl_pool_intern(&thread->functions, &function, sizeof function), line, category, 0};
    uint32_t id = rbl_pool_intern(&thread->frames, &frame, sizeof frame);
    thread->failed |= !id || !frame.function;
    return id;
}

static uint32_t add_stack(rbl_firefox_thread *thread, uint32_t prefix, uint32_t frame) {
    uint32_t id = rbl_pool_intern(&thread->stacks, &(rbl_firefox_stack){prefix, frame}, sizeof(rbl_firefox_stack));
    thread->failed |= !id;
    return id;
}

static uint32_t category_in(rbl_state state, rbl_category own) {
    switch (state) {
    case RBL_STATE_NATIVE: return RBL_FIREFOX_NO_GVL;
    case RBL_STATE_WAITING: return RBL_FIREFOX_WAITING;
    case RBL_STATE_IDLE: return RBL_FIREFOX_IDLE;
    case RBL_STATE_GC: return RBL_CATEGORY_GC;
    default: return own;
    }
}

static uint32_t frame_in(rbl_firefox_thread *thread, rbl_frame_id frame_id, rbl_state state) {
    uint32_t id = rbl_map_get(&thread->known_frames, rbl_pair(state, frame_id));
    if (id) return id;
    const rbl_tables *tables = &thread->profile->tables;
    const rbl_frame *frame = rbl_frame_at(tables, frame_id);
    const rbl_function *function = rbl_function_at(tables, frame->function);
    rbl_firefox_function own = {.line = function->line, .kind = function->kind};
    own.name = add_string(thread, rbl_function_name(tables, frame->function));
    own.file = add_string(thread, rbl_string_at(tables, function->file));
    id = add_frame(thread, own, frame->line, category_in(state, rbl_category_of(tables, frame->function)));
    thread->failed |= !id || !rbl_map_put(&thread->known_frames, rbl_pair(state, frame_id), id);
    return id;
}

static uint32_t known_stack(const rbl_firefox_thread *thread, rbl_stack_id stack, rbl_state state) {
    if (state != RBL_STATE_RUNNING) return rbl_map_get(&thread->known_stacks, rbl_pair(state, stack));
    return thread->running[stack].thread == thread->number ? thread->running[stack].id : 0;
}

static uint32_t extend(rbl_firefox_thread *thread, uint32_t prefix, rbl_stack_id stack, rbl_state state) {
    uint32_t id =
        add_stack(thread, prefix, frame_in(thread, rbl_stack_at(&thread->profile->tables, stack)->frame, state));
    if (state == RBL_STATE_RUNNING) {
        thread->running[stack] = (rbl_firefox_known){thread->number, id};
    } else {
        thread->failed |= !id || !rbl_map_put(&thread->known_stacks, rbl_pair(state, stack), id);
    }
    return id;
}

/* Only the leaf frame gets the category of `state`; its callers keep that of running code. */
static uint32_t stack_in(rbl_firefox_thread *thread, rbl_stack_id stack, rbl_state state) {
    rbl_ids *chain = &thread->chain;
    uint32_t id = 0;
    for (; stack && !thread->failed; stack = rbl_stack_at(&thread->profile->tables, stack)->parent) {
        id = known_stack(thread, stack, chain->len ? RBL_STATE_RUNNING : state);
        if (id) break;
        thread->failed |= !RBL_VEC_PUSH(chain, stack);
    }
    while (chain->len > 0) {
        stack = chain->items[--chain->len];
        id = extend(thread, id, stack, chain->len ? RBL_STATE_RUNNING : state);
    }
    return id;
}

/* Times must not decrease, though merged recordings can overlap. */
static void add_point(rbl_firefox_thread *thread, uint32_t stack, int64_t time, int64_t weight) {
    if (thread->samples.len > 0) time = rbl_max(time, thread->samples.items[thread->samples.len - 1].time);
    thread->failed |= !RBL_VEC_PUSH(&thread->samples, ((rbl_firefox_sample){stack, time, weight}));
}

/* The Firefox Profiler's samples are points: it selects them by their time, and colours half way to each neighbour. So
 * a long sample needs points along it, and one near its end. */
static void add_points(rbl_firefox_thread *thread, uint32_t stack, int64_t start, int64_t length, int64_t weight) {
    int64_t last = length >= 2 * thread->interval ? length - thread->interval : 0;
    int64_t given = 0;
    for (int64_t at = 0, next = 0; at < last; at = next) {
        next = weight > 0 ? rbl_min(at + thread->split_length, last) : last;
        int64_t share = weight == length ? next : rbl_clamp(rbl_scale(weight, next, length), given, weight);
        add_point(thread, stack, start + at, share - given);
        given = share;
    }
    add_point(thread, stack, start + last, weight - given);
}

/* Fills a gap left by cpu mode or a filter; otherwise the Firefox Profiler would extend the neighbouring samples over
 * it. */
static void add_gap(rbl_firefox_thread *thread, int64_t start, int64_t length) {
    rbl_firefox_function function = {.name = add_string(thread, rbl_text_of("(not sampled)"))};
    add_points(thread, add_stack(thread, 0, add_frame(thread, function, 0, RBL_FIREFOX_IDLE)), start, length, 0);
}

static void add_samples(rbl_firefox_thread *thread, rbl_samples samples) {
    rbl_mode mode = thread->profile->mode;
    int64_t end = 0;
    for (size_t i = 0; i < samples.len && !thread->failed; i++) {
        const rbl_sample *sample = &samples.items[i];
        int64_t gap = sample->start - end;
        if (i > 0 && gap > thread->interval && !rbl_mode_counts_objects(mode)) add_gap(thread, end, gap);
        thread->failed |= rbl_cancelled();
        uint32_t stack = stack_in(thread, sample->stack, sample->state);
        add_points(thread, stack, sample->start, sample->length, rbl_sample_weight(sample, mode));
        end = rbl_max(end, sample->start + sample->length);
    }
}

static void add_marker(rbl_firefox_thread *thread, rbl_text name, rbl_firefox_marker marker) {
    marker.name = add_string(thread, name);
    thread->failed |= !RBL_VEC_PUSH(&thread->markers, marker);
}

typedef enum { RUN_GC, RUN_WAIT, RUN_FIBER, RUN_LABELS, RUNS } run_kind;

static const struct {
    const char *name, *type;
    uint32_t category;
} RUN_MARKERS[RUNS] = {
    [RUN_GC] = {"GC", "State", RBL_CATEGORY_GC},
    [RUN_WAIT] = {"Waiting for the GVL", "State", RBL_FIREFOX_WAITING},
    [RUN_FIBER] = {"Fiber", "Context", RBL_CATEGORY_RUBY},
    [RUN_LABELS] = {"Labels", "Context", RBL_CATEGORY_RUBY},
};

/* Consecutive samples with the same non-zero value form a run. */
static uint32_t run_value(const rbl_sample *sample, run_kind kind) {
    switch (kind) {
    case RUN_GC: return sample->state == RBL_STATE_GC;
    case RUN_WAIT: return sample->state == RBL_STATE_WAITING;
    case RUN_FIBER: return sample->fiber;
    default: return sample->labels;
    }
}

static void add_runs(rbl_firefox_thread *thread, rbl_samples samples, run_kind kind) {
    for (size_t i = 0; i < samples.len;) {
        const rbl_sample *first = &samples.items[i];
        uint32_t value = run_value(first, kind);
        int64_t end = first->start;
        for (; i < samples.len && run_value(&samples.items[i], kind) == value; i++) {
            if (samples.items[i].start - end > thread->interval / 2) break;
            end = rbl_max(end, samples.items[i].start + samples.items[i].length);
        }
        if (value == 0) continue;
        char fiber[32];
        if (kind == RUN_FIBER) (void)snprintf(fiber, sizeof fiber, "%s %u", RUN_MARKERS[kind].name, (unsigned)value);
        add_marker(thread, rbl_text_of(kind == RUN_FIBER ? fiber : RUN_MARKERS[kind].name),
                   (rbl_firefox_marker){.start = first->start,
                                        .end = end,
                                        .category = RUN_MARKERS[kind].category,
                                        .type = RUN_MARKERS[kind].type,
                                        .labels = kind == RUN_LABELS ? value : 0});
    }
}

bool rbl_firefox_thread_fill(rbl_firefox_thread *thread, rbl_samples samples, const rbl_event *events,
                             size_t event_count) {
    add_samples(thread, samples);
    for (size_t i = 0; i < event_count; i++) {
        const rbl_event *event = &events[i];
        add_marker(thread, rbl_string_at(&thread->profile->tables, event->name),
                   (rbl_firefox_marker){.start = event->start,
                                        .end = event->start + event->length,
                                        .category = RBL_CATEGORY_RUBY,
                                        .type = "Span",
                                        .labels = event->labels});
    }
    for (run_kind kind = 0; kind < RUNS; kind++) add_runs(thread, samples, kind);
    return !thread->failed && !thread->strings.failed;
}

void rbl_firefox_thread_free(rbl_firefox_thread *thread) {
    RBL_VEC_FREE(&thread->samples);
    RBL_VEC_FREE(&thread->markers);
    RBL_VEC_FREE(&thread->chain);
    rbl_pool_free(&thread->stacks);
    rbl_pool_free(&thread->frames);
    rbl_pool_free(&thread->functions);
    rbl_strings_free(&thread->strings);
    rbl_map_free(&thread->known_stacks);
    rbl_map_free(&thread->known_frames);
}
