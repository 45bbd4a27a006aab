/* Stacks as Ruby values, for the result hash that StackProf returns. A frame is its name, its file or nil, its first
 * line, and its current line. */
#include "binding.h"

#include "profile/reader.h"

#include <ruby/debug.h>

enum { MAX_BACKTRACE = 2048 };

static VALUE string_at(const rbl_tables *tables, rbl_string_id id) {
    rbl_text text = rbl_string_at(tables, id);
    return id ? rb_utf8_str_new(text.bytes, (long)text.len) : Qnil;
}

static rbl_profile *profile_at(VALUE address) {
    return (rbl_profile *)address; // NOLINT(performance-no-int-to-ptr)
}

static VALUE list_samples(VALUE address) {
    const rbl_profile *profile = profile_at(address);
    const rbl_tables *tables = &profile->tables;
    VALUE frames = rb_ary_new_from_args(1, Qnil);
    VALUE stacks = rb_ary_new_from_args(1, Qnil);
    VALUE samples = rb_ary_new();
    for (rbl_frame_id id = 1; id <= tables->frames.last; id++) {
        const rbl_frame *frame = rbl_frame_at(tables, id);
        const rbl_function *function = rbl_function_at(tables, frame->function);
        rb_ary_push(frames, rb_ary_new_from_args(4, rb_obj_as_string(string_at(tables, function->name)),
                                                 string_at(tables, function->file), INT2NUM(function->line),
                                                 INT2NUM(frame->line)));
    }
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        rb_ary_push(stacks, rb_assoc_new(UINT2NUM(stack->parent), UINT2NUM(stack->frame)));
    }
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *it = &profile->samples.items[i];
        rb_ary_push(samples, rb_ary_new_from_args(4, UINT2NUM(it->stack), LL2NUM(rbl_sample_weight(it, profile->mode)),
                                                  LL2NUM(it->start), LL2NUM(it->length)));
    }
    return rb_ary_new_from_args(3, frames, stacks, samples);
}

static VALUE free_profile(VALUE address) {
    rbl_profile_free(profile_at(address));
    return Qnil;
}

/* A recording's frames and stacks (a parent and a frame) by id, and its samples: stack, weight, start and length. */
static VALUE samples(VALUE self, VALUE recording) {
    (void)self;
    rbl_profile profile = {0};
    rbl_error error;
    rbl_status status = rbl_read_bytes(&profile, rbl_string_text(StringValue(recording)), "the recording", &error);
    if (status == RBL_OK && !rbl_profile_finish(&profile)) status = rbl_fail_memory(&error);
    if (status != RBL_OK) rbl_profile_free(&profile);
    rbl_raise_unless_ok(status, &error);
    return rb_ensure(list_samples, (VALUE)&profile, free_profile, (VALUE)&profile);
}

/* The caller's frames, leaf first. */
static VALUE backtrace(VALUE self) {
    (void)self;
    VALUE frames[MAX_BACKTRACE];
    int lines[MAX_BACKTRACE];
    int count = rb_profile_frames(0, MAX_BACKTRACE, frames, lines);
    VALUE list = rb_ary_new_capa(count);
    for (int i = 0; i < count; i++) {
        rb_ary_push(list, rb_ary_new_from_args(4, rb_obj_as_string(rb_profile_frame_full_label(frames[i])),
                                               rb_profile_frame_path(frames[i]),
                                               rb_profile_frame_first_lineno(frames[i]), INT2NUM(lines[i])));
    }
    return list;
}

void rbl_define_samples(VALUE native) {
    rb_define_singleton_method(native, "samples", samples, 1);
    rb_define_singleton_method(native, "backtrace", backtrace, 0);
}
