/* stackprof's result hash, from Marshal or JSON. */
#include "import/importers.h"
#include "import/stackprof_times.h"

#include <math.h>

typedef struct {
    rbl_builder *in;
    rbl_map functions; /* by stackprof's id */
    uint32_t thread;
    double weight; /* of one sample */
    double placed; /* samples */
    rbl_stackprof_ticks ticks;
} stackprof_reader;

static void read_frames(stackprof_reader *r, rbl_value_at frames) {
    for (rbl_items items = rbl_items_of(frames); items.left > 0 && rbl_builder_ok(r->in);) {
        uint64_t key = rbl_as_key(rbl_items_take(&items));
        rbl_value_at frame = rbl_items_take(&items);

        rbl_function_id function =
            rbl_builder_function(r->in, rbl_as_text(rbl_member(frame, "name")), rbl_as_text(rbl_member(frame, "file")),
                                 rbl_as_number(rbl_member(frame, "line"), 0));
        if (function) rbl_builder_allocated(r->in, rbl_map_put(&r->functions, key, function));
    }
}

static void add(stackprof_reader *r, rbl_stack_id stack, double count) {
    rbl_builder_sample(r->in, (rbl_sample){.thread = r->thread, .stack = stack}, count * r->weight);
    r->placed += count;
}

/* `raw` is runs of a depth, that many ids from the root on, and a count. `raw_lines` has a line for each id. */
static void read_raw(stackprof_reader *r, rbl_value_at root) {
    rbl_builder *in = r->in;
    rbl_value_at raw = rbl_member(root, "raw");
    rbl_value_at lines = rbl_member(root, "raw_lines");
    rbl_value_at deltas = rbl_member(root, "raw_timestamp_deltas");
    rbl_value_at stamps = rbl_member(root, "raw_sample_timestamps");
    double origin = rbl_as_number(rbl_item(stamps, 0), 0);
    size_t timed = rbl_mode_counts_objects(in->profile->mode) ? 0 : rbl_length(deltas);
    for (size_t at = 0, len = rbl_length(raw); at < len && rbl_builder_ok(in);) {
        size_t depth = rbl_as_index(rbl_item(raw, at++), len);
        if (!rbl_builder_require(in, depth < len - at, "a raw stack is cut short")) return;
        rbl_stack_id stack = 0;
        for (size_t end = at + depth; at < end; at++) {
            rbl_function_id function = rbl_map_get(&r->functions, rbl_as_key(rbl_item(raw, at)));
            stack = rbl_builder_push(in, stack, rbl_builder_frame(in, function, rbl_as_number(rbl_item(lines, at), 0)));
        }
        int64_t count = rbl_builder_amount(in, rbl_as_number(rbl_item(raw, at++), -1));
        for (; count > 0 && r->ticks.len < timed && rbl_builder_ok(in); count--) {
            size_t i = r->ticks.len;
            double delta = rbl_as_number(rbl_item(deltas, i), 0) * (double)RBL_US;
            double summed = (i ? r->ticks.items[i - 1].time : 0) + delta;
            double time =
                rbl_length(stamps) ? (rbl_as_number(rbl_item(stamps, i), 0) - origin) * (double)RBL_US : summed;
            rbl_builder_allocated(
                in, RBL_VEC_PUSH(&r->ticks, ((rbl_stackprof_tick){.time = time, .delta = delta, .stack = stack})));
        }
        add(r, stack, (double)count);
    }
    if (timed == 0) rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
}

static void add_callees(stackprof_reader *r, rbl_frame_id frame, bool of_line, double count) {
    rbl_profile *profile = r->in->profile;
    int64_t weight = count > 0 ? rbl_builder_amount(r->in, count * r->weight) : 0;
    int64_t *sum = &profile->sums[RBL_SUM_COUNTERS];
    if (weight == 0 || !rbl_builder_within(r->in, weight <= RBL_MAX_SUM - *sum, "2^61 for a sum of weights")) return;
    *sum += weight;
    rbl_builder_allocated(
        r->in, RBL_VEC_PUSH(&profile->callee_weights, ((rbl_callee_weight){r->thread, frame, of_line, weight})));
}

/* Two ids can be one function, as the two frames named <main> are. Calls between them must not count twice. */
static double calls_to_duplicates(const stackprof_reader *r, uint64_t key, rbl_value_at frame) {
    double count = 0;
    for (rbl_items edges = rbl_items_of(rbl_member(frame, "edges")); edges.left > 0;) {
        uint64_t callee = rbl_as_key(rbl_items_take(&edges));
        double weight = rbl_as_number(rbl_items_take(&edges), 0);
        if (callee != key && rbl_map_get(&r->functions, callee) == rbl_map_get(&r->functions, key)) count += weight;
    }
    return count;
}

/* Edges tell who called whom, but not along which path, so no stack is made from them. */
static void read_totals(stackprof_reader *r, uint64_t key, rbl_value_at frame, rbl_stack_id root) {
    rbl_function_id function = rbl_map_get(&r->functions, key);
    rbl_builder *in = r->in;
    double self = rbl_as_number(rbl_member(frame, "samples"), 0);
    rbl_frame_id plain = rbl_builder_frame(in, function, 0);
    add_callees(r, plain, false,
                rbl_as_number(rbl_member(frame, "total_samples"), 0) - self - calls_to_duplicates(r, key, frame));
    for (rbl_items lines = rbl_items_of(rbl_member(frame, "lines")); lines.left > 0 && rbl_builder_ok(in);) {
        rbl_frame_id line = rbl_builder_frame(in, function, rbl_as_number(rbl_items_take(&lines), 0));
        rbl_value_at counts = rbl_items_take(&lines);
        double own = rbl_as_number(rbl_item(counts, 1), 0);
        if (own > self) own = self;
        if (own > 0) add(r, rbl_builder_push(in, root, line), own);
        add_callees(r, line, true, rbl_as_number(rbl_item(counts, 0), 0) - own);
        self -= own > 0 ? own : 0;
    }
    if (self != 0) add(r, rbl_builder_push(in, root, plain), self);
}

static void read_without_stacks(stackprof_reader *r, rbl_value_at frames) {
    rbl_builder *in = r->in;
    rbl_stack_id root =
        rbl_builder_push(in, 0, rbl_intern_named_frame(&in->profile->tables, RBL_NAME_TRUNCATED, RBL_KIND_RUBY));
    for (rbl_items items = rbl_items_of(frames); items.left > 0 && rbl_builder_ok(in);) {
        uint64_t key = rbl_as_key(rbl_items_take(&items));
        read_totals(r, key, rbl_items_take(&items), root);
    }
    rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
}

void rbl_import_stackprof(rbl_builder *in, rbl_value_at root) {
    in->format = "stackprof";
    rbl_text mode = rbl_as_text(rbl_member(root, "mode"));
    bool objects = rbl_text_is(mode, "object");
    bool custom = rbl_text_is(mode, "custom");
    bool has_stacks = rbl_length(rbl_member(root, "raw")) > 0;
    double interval = rbl_as_number(rbl_member(root, "interval"), objects ? 1 : 1000);
    rbl_builder_require(in, objects || custom || rbl_text_is(mode, "wall") || rbl_text_is(mode, "cpu"),
                        "its mode is not wall, cpu, object or custom");
    rbl_builder_require(in, interval >= 1, "its interval is below 1");
    bool cpu = rbl_text_is(mode, "cpu");
    rbl_builder_open(in, objects ? RBL_MODE_ALLOC : custom ? RBL_MODE_SAMPLES : cpu ? RBL_MODE_CPU : RBL_MODE_WALL, 0);
    stackprof_reader r = {.in = in, .weight = objects ? interval : custom ? 1 : interval * (double)RBL_US};
    in->interval = objects || custom ? 0 : rbl_builder_amount(in, r.weight);
    r.thread = rbl_builder_thread(in, rbl_text_of(""), 0, 0, true);
    read_frames(&r, rbl_member(root, "frames"));
    if (has_stacks) {
        read_raw(&r, root);
    } else {
        read_without_stacks(&r, rbl_member(root, "frames"));
    }
    double missed = rbl_as_number(rbl_member(root, "missed_samples"), 0);
    if (objects || custom || missed < 0) missed = 0;
    rbl_stackprof_add_ticks(in, r.thread, &r.ticks, missed);
    r.placed += (double)r.ticks.len;
    /* Times cover all that lies between them. Without them, a sample with no frames counts only in stackprof's total.
     */
    double samples = fmax(rbl_as_number(rbl_member(root, "samples"), 0), r.placed);
    if (r.ticks.len == 0) add(&r, 0, samples - r.placed);
    if (r.ticks.len == 0 || rbl_length(rbl_member(root, "raw_sample_timestamps")) == 0) {
        double shown = rbl_builder_ok(in) ? (double)rbl_thread_time(&in->profile->threads.items[r.thread]) : 0;
        if (missed > 0) add(&r, 0, fmax(samples + missed - shown / r.weight, 0));
    }
    rbl_builder_ticks(in, samples, missed);
    rbl_builder_attribute(in, "states", rbl_text_of("unknown"));
    if (!has_stacks && samples > 0) {
        rbl_builder_attribute(
            in, "note",
            rbl_text_of(cpu ? "This dump has totals but no stacks or times. The kernel may tick more slowly than its "
                              "interval, so CPU times may be too short. Run stackprof with raw: true."
                            : "This dump has totals but no stacks. For those, run stackprof with raw: true."));
    }
    rbl_map_free(&r.functions);
    RBL_VEC_FREE(&r.ticks);
}
