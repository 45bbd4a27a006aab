/* speedscope's own format. Each of its profiles becomes a thread. */
#include "import/importers.h"

#include <math.h>

/* A weight above this is taken to be several samples. */
#define LONGEST_TICK (10 * RBL_MS)

typedef struct {
    rbl_builder *in;
    rbl_ids frames;
    RBL_VEC(double) weights;
    bool nominal;
    /* For the current profile. */
    uint32_t thread;
    double unit;
} speedscope_reader;

static rbl_frame_id frame_at(const speedscope_reader *r, rbl_value_at index) {
    size_t at = rbl_as_index(index, r->frames.len);
    return at < r->frames.len ? r->frames.items[at] : 0;
}

static void add(speedscope_reader *r, rbl_stack_id stack, double weight) {
    rbl_builder_sample(r->in, (rbl_sample){.thread = r->thread, .stack = stack}, weight * r->unit);
    if (weight > 0 && rbl_builder_ok(r->in)) rbl_builder_allocated(r->in, RBL_VEC_PUSH(&r->weights, weight * r->unit));
}

static void read_sampled(speedscope_reader *r, rbl_value_at profile) {
    rbl_items weights = rbl_items_of(rbl_member(profile, "weights"));
    rbl_items samples = rbl_items_of(rbl_member(profile, "samples"));
    rbl_builder_require(r->in, samples.left == weights.left, "it has not as many weights as samples");
    while (samples.left > 0 && rbl_builder_ok(r->in)) {
        rbl_stack_id stack = 0;
        for (rbl_items frames = rbl_items_of(rbl_items_take(&samples)); frames.left > 0;)
            stack = rbl_builder_push(r->in, stack, frame_at(r, rbl_items_take(&frames)));
        add(r, stack, rbl_as_number(rbl_items_take(&weights), -1));
    }
}

static void read_evented(speedscope_reader *r, rbl_value_at profile) {
    rbl_builder *in = r->in;
    rbl_stack_id stack = 0;
    double last = 0;
    for (rbl_items events = rbl_items_of(rbl_member(profile, "events")); events.left > 0 && rbl_builder_ok(in);) {
        rbl_value_at event = rbl_items_take(&events);
        rbl_frame_id frame = frame_at(r, rbl_member(event, "frame"));
        double at = rbl_as_number(rbl_member(event, "at"), last);
        if (stack) add(r, stack, at - last);
        last = at;
        if (rbl_text_is(rbl_as_text(rbl_member(event, "type")), "O")) {
            stack = rbl_builder_push(in, stack, frame);
        } else if (rbl_builder_require(in, stack && rbl_stack_at(&in->profile->tables, stack)->frame == frame,
                                       "a frame is closed that is not the innermost open one")) {
            stack = rbl_stack_at(&in->profile->tables, stack)->parent;
        }
    }
}

static void read_profile(speedscope_reader *r, rbl_value_at profile, bool active) {
    rbl_text type = rbl_as_text(rbl_member(profile, "type"));
    double unit = rbl_unit_length(rbl_as_text(rbl_member(profile, "unit")));
    r->nominal |= unit == 0;
    r->unit = unit > 0 ? unit : (double)RBL_NOMINAL_TICK;
    r->thread = rbl_builder_thread(r->in, rbl_as_text(rbl_member(profile, "name")), 0, 0, false);
    if (!rbl_builder_require(r->in, rbl_text_is(type, "sampled") || rbl_text_is(type, "evented"),
                             "a profile is neither sampled nor evented")) {
        return;
    }
    r->in->profile->threads.items[r->thread].focus = active;
    (rbl_text_is(type, "sampled") ? read_sampled : read_evented)(r, profile);
}

void rbl_import_speedscope(rbl_builder *in, rbl_value_at root) {
    in->format = "speedscope";
    in->fileless = true;
    speedscope_reader r = {.in = in};
    rbl_builder_open(in, RBL_MODE_WALL, 0);
    rbl_items items = rbl_items_of(rbl_member(rbl_member(root, "shared"), "frames"));
    while (items.left > 0 && rbl_builder_ok(in)) {
        rbl_value_at frame = rbl_items_take(&items);
        rbl_function_id function =
            rbl_builder_function(in, rbl_as_text(rbl_member(frame, "name")), rbl_as_text(rbl_member(frame, "file")),
                                 rbl_as_number(rbl_member(frame, "line"), 0));
        rbl_frame_id id = rbl_builder_frame(in, function, 0);
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r.frames, id));
    }
    items = rbl_items_of(rbl_member(root, "profiles"));
    size_t active = rbl_as_index(rbl_member(root, "activeProfileIndex"), items.left);
    for (size_t i = 0; items.left > 0 && rbl_builder_ok(in); i++) read_profile(&r, rbl_items_take(&items), i == active);

    double tick = fmin(rbl_median(r.weights.items, r.weights.len), (double)LONGEST_TICK);
    double ticks = 0;
    for (size_t i = 0; i < r.weights.len; i++) ticks += fmax(round(r.weights.items[i] / fmax(tick, 1)), 1);
    rbl_builder_ticks(in, ticks, 0);
    rbl_builder_attribute(in, "command", rbl_as_text(rbl_member(root, "name")));
    rbl_builder_attribute(in, "ticks", rbl_text_of("estimated"));
    rbl_builder_attribute(in, "states", rbl_text_of("unknown"));
    rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
    if (r.nominal) rbl_builder_attribute(in, "note", rbl_text_of(RBL_NOMINAL_NOTE));
    RBL_VEC_FREE(&r.frames);
    RBL_VEC_FREE(&r.weights);
}
