/* speedscope's own format. Each of its profiles becomes a thread. */
#include "import/importers.h"

#include <math.h>

/* A weight above this is taken to be several samples. */
#define LONGEST_TICK (10 * RBL_MS)

typedef struct {
    rbl_builder *in;
    rbl_ids frames;
    RBL_VEC(double) weights;
    bool fractions;  /* of weights with no unit, which are then counted in thousandths */
    bool unweighted; /* each sample counts once */
    /* For the current profile. */
    uint32_t thread;
    double unit;
} speedscope_reader;

static rbl_frame_id frame_at(const speedscope_reader *r, rbl_value_at index) {
    size_t at = rbl_as_index(index, r->frames.len);
    return at < r->frames.len ? r->frames.items[at] : 0;
}

static void add(speedscope_reader *r, rbl_stack_id stack, double weight) {
    rbl_sample sample = {.thread = r->thread, .stack = stack};
    bool bytes = r->in->profile->mode == RBL_MODE_ALLOC;
    if (bytes) sample.values[RBL_VALUE_BYTES] = rbl_builder_amount(r->in, weight);
    rbl_builder_sample(r->in, sample, bytes ? 0 : weight * r->unit);
    if (weight > 0 && rbl_builder_ok(r->in)) rbl_builder_allocated(r->in, RBL_VEC_PUSH(&r->weights, weight * r->unit));
}

static void read_sampled(speedscope_reader *r, rbl_value_at profile) {
    rbl_items weights = rbl_items_of(rbl_member(profile, "weights"));
    rbl_items samples = rbl_items_of(rbl_member(profile, "samples"));
    rbl_builder_require(r->in, r->unweighted || samples.left == weights.left, "it has not as many weights as samples");
    while (samples.left > 0 && rbl_builder_ok(r->in)) {
        rbl_stack_id stack = 0;
        for (rbl_items frames = rbl_items_of(rbl_items_take(&samples)); frames.left > 0;)
            stack = rbl_builder_push(r->in, stack, frame_at(r, rbl_items_take(&frames)));
        add(r, stack, r->unweighted ? 1 : rbl_as_number(rbl_items_take(&weights), -1));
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
    rbl_builder_require(in, !stack, "a frame is never closed");
}

static rbl_mode mode_of(const speedscope_reader *r, rbl_value_at profile) {
    rbl_text unit = rbl_as_text(rbl_member(profile, "unit"));
    if (rbl_text_is(unit, "bytes")) return RBL_MODE_ALLOC;
    return rbl_unit_length(unit) > 0 && !r->unweighted ? RBL_MODE_WALL : RBL_MODE_SAMPLES;
}

static bool has_fractions(rbl_value_at profiles) {
    for (rbl_items items = rbl_items_of(profiles); items.left > 0;) {
        rbl_value_at profile = rbl_items_take(&items);
        bool evented = rbl_is_list(rbl_member(profile, "events"));
        for (rbl_items values = rbl_items_of(rbl_member(profile, evented ? "events" : "weights")); values.left > 0;) {
            rbl_value_at value = rbl_items_take(&values);
            double number = rbl_as_number(evented ? rbl_member(value, "at") : value, 0);
            if (number != floor(number)) return true;
        }
    }
    return false;
}

static void read_profile(speedscope_reader *r, rbl_value_at profile, bool active) {
    rbl_text type = rbl_as_text(rbl_member(profile, "type"));
    double unit = rbl_unit_length(rbl_as_text(rbl_member(profile, "unit")));
    rbl_builder_require(r->in, mode_of(r, profile) == r->in->profile->mode,
                        "its profiles are in units that cannot be added");
    r->unit = mode_of(r, profile) == RBL_MODE_WALL ? unit : r->fractions ? 1000 : 1;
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
    rbl_items items = rbl_items_of(rbl_member(root, "profiles"));
    bool rbspy = rbl_text_starts(rbl_as_text(rbl_member(root, "exporter")), "rbspy@");
    /* rbspy gives each process the weights of all of them. */
    r.unweighted = rbspy && items.left > 1;
    rbl_mode mode = items.left > 0 ? mode_of(&r, rbl_items_take(&items)) : RBL_MODE_WALL;
    r.fractions = mode == RBL_MODE_SAMPLES && !r.unweighted && has_fractions(rbl_member(root, "profiles"));
    rbl_builder_open(in, mode, 0);
    if (r.fractions)
        rbl_builder_attribute(
            in, "note",
            rbl_text_of("The weights have no unit, and have fractions. Each count is a thousandth of one."));
    items = rbl_items_of(rbl_member(rbl_member(root, "shared"), "frames"));
    while (items.left > 0 && rbl_builder_ok(in)) {
        rbl_value_at frame = rbl_items_take(&items);
        /* rbspy's line is the one that ran, not the method's first. */
        double line = rbl_as_number(rbl_member(frame, "line"), 0);
        rbl_function_id function = rbl_builder_function(in, rbl_as_text(rbl_member(frame, "name")),
                                                        rbl_as_text(rbl_member(frame, "file")), rbspy ? 0 : line);
        rbl_frame_id id = rbl_builder_frame(in, function, rbspy ? line : 0);
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r.frames, id));
    }
    items = rbl_items_of(rbl_member(root, "profiles"));
    size_t active = rbl_as_index(rbl_member(root, "activeProfileIndex"), items.left);
    for (size_t i = 0; items.left > 0 && rbl_builder_ok(in); i++) read_profile(&r, rbl_items_take(&items), i == active);

    double tick = mode == RBL_MODE_SAMPLES ? 1 : fmin(rbl_median(r.weights.items, r.weights.len), (double)LONGEST_TICK);
    double ticks = 0;
    for (size_t i = 0; i < r.weights.len; i++) ticks += fmax(round(r.weights.items[i] / fmax(tick, 1)), 1);
    rbl_builder_ticks(in, ticks, 0);
    rbl_builder_attribute(in, "command", rbl_as_text(rbl_member(root, "name")));
    if (mode != RBL_MODE_SAMPLES) rbl_builder_attribute(in, "ticks", rbl_text_of("estimated"));
    rbl_builder_attribute(in, "states", rbl_text_of("unknown"));
    rbl_builder_attribute(in, "timeline", rbl_text_of("none"));
    if (mode == RBL_MODE_ALLOC) rbl_builder_attribute(in, "note", rbl_text_of(RBL_BYTES_NOTE));
    RBL_VEC_FREE(&r.frames);
    RBL_VEC_FREE(&r.weights);
}
