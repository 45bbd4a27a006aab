/* The hash that Pf2.stop returns, from Marshal (a .pf2prof file) or JSON. */
#include "import/importers.h"
#include "import/pf2_stack.h"
#include "import/timed_samples.h"

#include <math.h>

typedef struct {
    rbl_builder *in;
    rbl_ids functions, frames;
    rbl_map thread_by_id;
    rbl_timed_samples timed;
} pf2_reader;

static void read_tables(pf2_reader *r, rbl_value_at root) {
    rbl_builder *in = r->in;
    for (rbl_items items = rbl_items_of(rbl_member(root, "functions")); items.left > 0 && rbl_builder_ok(in);) {
        rbl_value_at function = rbl_items_take(&items);
        rbl_text kind = rbl_as_text(rbl_member(function, "implementation"));
        bool native = rbl_text_is(kind, "native");
        rbl_builder_require(in, native || rbl_text_is(kind, "ruby"),
                            "a function's implementation is not ruby or native");
        rbl_function_id id = (native ? rbl_builder_native_function : rbl_builder_function)(
            in, rbl_as_text(rbl_member(function, "name")), rbl_as_text(rbl_member(function, "filename")),
            rbl_as_number(rbl_member(function, "start_lineno"), 0));
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r->functions, id));
    }
    for (rbl_items items = rbl_items_of(rbl_member(root, "locations")); items.left > 0 && rbl_builder_ok(in);) {
        rbl_value_at location = rbl_items_take(&items);
        size_t at = rbl_as_index(rbl_member(location, "function_index"), r->functions.len);
        rbl_frame_id id = rbl_builder_frame(in, at < r->functions.len ? r->functions.items[at] : 0,
                                            rbl_as_number(rbl_member(location, "lineno"), 0));
        rbl_builder_allocated(in, RBL_VEC_PUSH(&r->frames, id));
    }
}

/* `locations` has the leaf first. */
static rbl_pf2_stack push_all(pf2_reader *r, rbl_pf2_stack stack, rbl_value_at locations) {
    for (size_t i = rbl_length(locations); i > 0 && rbl_builder_ok(r->in); i--) {
        size_t at = rbl_as_index(rbl_item(locations, i - 1), r->frames.len);
        stack = rbl_pf2_push(r->in, stack, at < r->frames.len ? r->frames.items[at] : 0);
    }
    return stack;
}

static void read_sample(pf2_reader *r, rbl_value_at sample) {
    rbl_builder_require(r->in, rbl_is_list(rbl_member(sample, "stack")), "a sample has no stack");
    rbl_pf2_stack stack = push_all(r, (rbl_pf2_stack){0}, rbl_member(sample, "stack"));
    stack = push_all(r, stack, rbl_member(sample, "native_stack"));
    uint64_t id = rbl_as_key(rbl_member(sample, "ruby_thread_id"));
    if (!rbl_map_get(&r->thread_by_id, id)) {
        uint32_t thread = rbl_builder_thread(r->in, rbl_text_of(""), 0, 0, false);
        if (!rbl_builder_allocated(r->in, rbl_map_put(&r->thread_by_id, id, thread + 1))) return;
    }
    /* pf2 subtracts one clock from another, so only the differences between its times mean anything. */
    double time = rbl_as_number(rbl_member(sample, "elapsed_ns"), NAN);
    rbl_timed_samples_add(r->in, &r->timed,
                          (rbl_timed_sample){time, 0, rbl_map_get(&r->thread_by_id, id) - 1, stack.stack});
}

void rbl_import_pf2(rbl_builder *in, rbl_value_at root) {
    in->format = "pf2";
    pf2_reader r = {.in = in};
    rbl_items samples = rbl_items_of(rbl_member(root, "samples"));
    double count = (double)samples.left;
    rbl_builder_open(in, RBL_MODE_WALL, rbl_as_number(rbl_member(root, "start_timestamp_ns"), 0));
    in->interval = rbl_builder_amount(in, rbl_as_number(rbl_member(root, "duration_ns"), 0) / fmax(count, 1));
    read_tables(&r, root);
    while (samples.left > 0 && rbl_builder_ok(in)) read_sample(&r, rbl_items_take(&samples));
    rbl_timed_samples_finish(in, &r.timed, true);
    rbl_builder_ticks(in, count, rbl_as_number(rbl_member(root, "dropped_sample_count"), 0));
    rbl_builder_attribute(in, "states", rbl_text_of("unknown"));
    rbl_builder_attribute(in, "note", rbl_text_of(RBL_PF2_NOTE));
    RBL_VEC_FREE(&r.functions);
    RBL_VEC_FREE(&r.frames);
    rbl_map_free(&r.thread_by_id);
}
