/* A recording's tables and samples as Ruby values, for the stand-ins for stackprof and Vernier. */
#include "async_task.h"

#include "export/output_file.h"

enum { INTERRUPT_CHECK_PERIOD = 4096 };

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

static VALUE list_frames(const rbl_tables *tables) {
    VALUE frames = rb_ary_new();
    for (rbl_frame_id id = 1; id <= tables->frames.last; id++) {
        const rbl_frame *frame = rbl_frame_at(tables, id);
        const rbl_function *function = rbl_function_at(tables, frame->function);
        rb_ary_push(frames, rb_ary_new_from_args(4, rb_obj_as_string(string_at(tables, function->name)),
                                                 string_at(tables, function->file), INT2NUM(function->line),
                                                 INT2NUM(frame->line)));
    }
    return frames;
}

static VALUE list_threads(const rbl_profile *profile) {
    VALUE threads = rb_ary_new();
    for (size_t i = 0; i < profile->threads.len; i++) {
        const rbl_thread *thread = &profile->threads.items[i];
        rb_ary_push(threads, rb_ary_new_from_args(4, string_at(&profile->tables, thread->name), UINT2NUM(thread->tid),
                                                  thread->main ? Qtrue : Qfalse, thread->focus ? Qtrue : Qfalse));
    }
    return threads;
}

static VALUE list_samples(const rbl_profile *profile) {
    rbl_mode mode = profile->mode == RBL_MODE_RETAINED ? RBL_MODE_BYTES : profile->mode;
    VALUE samples = rb_ary_new();
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        rbl_frame_id leaf = rbl_stack_at(&profile->tables, sample->stack)->frame;
        rb_ary_push(samples, rb_ary_new_from_args(7, UINT2NUM(sample->stack), LL2NUM(rbl_sample_weight(sample, mode)),
                                                  LL2NUM(sample->start), LL2NUM(sample->length),
                                                  UINT2NUM(sample->state), UINT2NUM(leaf), UINT2NUM(sample->thread)));
        if ((i + 1) % INTERRUPT_CHECK_PERIOD == 0) rb_thread_check_ints();
    }
    return samples;
}

static VALUE list_all(void *data) {
    const rbl_profile *profile = &((const decoding *)data)->profile;
    const rbl_pool *stacks = &profile->tables.stacks;
    VALUE packed = rb_str_new((const char *)stacks->records.items, (long)(stacks->last * sizeof(rbl_stack)));
    return rb_ary_new_from_args(4, list_frames(&profile->tables), packed, list_samples(profile), list_threads(profile));
}

static void free_decoding(void *data) {
    decoding *job = data;
    rbl_buf_free(&job->recording);
    rbl_profile_free(&job->profile);
    free(job);
}

/* An Async for a recording's frames, stacks, samples and threads. sig/native.rbs describes them. */
static VALUE samples(VALUE self, VALUE recording) {
    (void)self;
    static const rbl_async_ops OPS = {decode, list_all, free_decoding};
    StringValue(recording);
    decoding *job = calloc(1, sizeof *job);
    if (!job) return rbl_raise_out_of_memory(), Qnil;
    rbl_buf_put(&job->recording, RSTRING_PTR(recording), (size_t)RSTRING_LEN(recording));
    return rbl_async_new(&OPS, job);
}

void rbl_define_samples(VALUE native) {
    rb_define_singleton_method(native, "samples", samples, 1);
}
