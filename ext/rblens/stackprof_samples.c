/* Stacks as Ruby values, for the result hash that StackProf returns. A frame is its name, its file or nil, its first
 * line, and its current line. */
#include "async_task.h"

#include "export/output_file.h"

#include <ruby/debug.h>

enum { MAX_BACKTRACE = 2048, INTERRUPT_CHECK_PERIOD = 4096 };

static VALUE string_at(const rbl_tables *tables, rbl_string_id id) {
    rbl_text text = rbl_string_at(tables, id);
    return id ? rb_utf8_str_new(text.bytes, (long)text.len) : Qnil;
}

typedef struct {
    rbl_buf recording;
    rbl_profile profile;
} decoding;

static rbl_status decode(void *data, rbl_error *error) {
    decoding *job = data;
    if (job->recording.failed) return rbl_fail_memory(error);
    return rbl_output_read(&job->profile, rbl_buf_text(&job->recording), error);
}

static VALUE list_samples(void *data) {
    const rbl_profile *profile = &((const decoding *)data)->profile;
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
        if (id % INTERRUPT_CHECK_PERIOD == 0) rb_thread_check_ints();
    }
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        rb_ary_push(samples,
                    rb_ary_new_from_args(4, UINT2NUM(sample->stack), LL2NUM(rbl_sample_weight(sample, profile->mode)),
                                         LL2NUM(sample->start), LL2NUM(sample->length)));
        if ((i + 1) % INTERRUPT_CHECK_PERIOD == 0) rb_thread_check_ints();
    }
    return rb_ary_new_from_args(3, frames, stacks, samples);
}

static void free_decoding(void *data) {
    decoding *job = data;
    rbl_buf_free(&job->recording);
    rbl_profile_free(&job->profile);
    free(job);
}

/* An Async for a recording's frames and stacks (a parent and a frame) by id, and its samples: stack, weight, start and
 * length. */
static VALUE samples(VALUE self, VALUE recording) {
    (void)self;
    static const rbl_async_ops OPS = {decode, list_samples, free_decoding};
    StringValue(recording);
    decoding *job = calloc(1, sizeof *job);
    if (!job) return rbl_raise_out_of_memory(), Qnil;
    rbl_buf_put(&job->recording, RSTRING_PTR(recording), (size_t)RSTRING_LEN(recording));
    return rbl_async_new(&OPS, job);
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
