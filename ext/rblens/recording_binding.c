/* RbLens::Native::Recording: one request to the sampler. lib/rblens/options.rb has checked its values. */
#include "recording_binding.h"

#include "inproc/ruby_compat.h"
#include "inproc/sampler.h"
#include "io_thread_wait.h"

/* A start, or an interrupted stop, waits at most this long for the disk. */
#define SHORT_TIMEOUT (500 * RBL_MS)

/* The sampler points into these objects, so they must not be collected. */
static VALUE open_recordings;

static VALUE recording_class;

/* Deferred recordings that were discarded. Nearly every request's is, and using one again saves a tenth of its cost. */
enum { MAX_SPARE = 64 };
static VALUE spare_recordings;

/* A recording that is still open when Ruby exits is not freed, since the sampler may finish it later. */
static void free_recording(void *data) {
    rbl_recording *recording = data;
    if (recording->open && recording->deferred.end) rbl_sampler_await_replay();
    if (recording->open) return;
    rbl_io_release(recording->io);
    rbl_buf_free(&recording->attributes);
    rbl_buf_free(&recording->metadata);
    free(recording->companion);
    free(recording->path);
    free(recording->child_marker);
    free((char *)recording->store.directory);
    free(recording);
}

static const rb_data_type_t TYPE = {.wrap_struct_name = "rblens/recording", .function = {.dfree = free_recording}};

static rbl_recording *unwrap(VALUE self) {
    return rb_check_typeddata(self, &TYPE);
}

static VALUE allocate(VALUE class) {
    VALUE self = rb_data_typed_object_wrap(class, NULL, &TYPE);
    RTYPEDDATA_DATA(self) = calloc(1, sizeof(rbl_recording));
    if (!RTYPEDDATA_DATA(self)) rbl_raise_out_of_memory();
    return self;
}

static VALUE field(VALUE request, const char *name) {
    return rb_hash_lookup(request, ID2SYM(rb_intern(name)));
}

static char *copy_path(VALUE path) {
    char *copy = NIL_P(path) ? NULL : strdup(StringValueCStr(path));
    if (!NIL_P(path) && !copy) rbl_raise_out_of_memory();
    return copy;
}

static void copy_pairs(VALUE strings, rbl_buf *out) {
    Check_Type(strings, T_ARRAY);
    for (long i = 0; i < RARRAY_LEN(strings); i++) {
        VALUE string = rb_ary_entry(strings, i);
        rbl_buf_put_text(out, rbl_string_text(StringValue(string)));
    }
    if (out->failed) rbl_raise_out_of_memory();
}

static void read_store(rbl_recording *recording, VALUE request) {
    if (NIL_P(field(request, "period"))) return;
    recording->period = rbl_max(NUM2LL(field(request, "period")), RBL_MS);
    recording->store.max_size = NUM2LL(field(request, "max_size"));
    recording->store.pushed = RTEST(field(request, "pushed"));
    recording->store.directory = copy_path(rb_String(field(request, "directory")));
}

static VALUE initialize(VALUE self, VALUE request) {
    rbl_recording *recording = unwrap(self);
    Check_Type(request, T_HASH);
    (void)rbl_mode_parse(rb_id2name(rb_sym2id(field(request, "mode"))), &recording->mode);
    recording->every = rbl_clamp(NUM2LL(field(request, "every")), 1, RBL_MAX_EVERY);
    if (RTEST(field(request, "with_alloc")) && !(recording->companion = calloc(1, sizeof *recording)))
        rbl_raise_out_of_memory();
    recording->own_objects = RTEST(field(request, "about"));
    recording->max_overhead = NUM2DBL(field(request, "max_overhead"));
    read_store(recording, request);
    recording->regular = RTEST(field(request, "regular"));
    recording->shortest = NUM2LL(field(request, "shortest"));
    VALUE native = field(request, "native");
    recording->native = native == ID2SYM(rb_intern("all")) ? RBL_NATIVE_ALL
                        : RTEST(native)                    ? RBL_NATIVE_FOLDED
                                                           : RBL_NATIVE_NONE;
    VALUE scheduler = field(request, "scheduler");
    recording->scheduler = scheduler == ID2SYM(rb_intern("signal"))   ? RBL_SCHEDULER_SIGNAL
                           : scheduler == ID2SYM(rb_intern("thread")) ? RBL_SCHEDULER_THREAD
                                                                      : RBL_SCHEDULER_AUTO;
    recording->interval = rbl_clamp(NUM2LL(field(request, "interval")), RBL_MIN_INTERVAL, RBL_MAX_INTERVAL);
    recording->keeps_history = RTEST(field(request, "keeps_history"));
    recording->track_new_threads = RTEST(field(request, "track_new_threads"));
    recording->subprocesses = RTEST(field(request, "subprocesses"));
    recording->focus = RTEST(field(request, "focus"));
    recording->append = RTEST(field(request, "append"));
    recording->path = copy_path(field(request, "path"));
    recording->child_marker = copy_path(field(request, "child_marker"));
    copy_pairs(field(request, "attributes"), &recording->attributes);
    copy_pairs(field(request, "metadata"), &recording->metadata);
    return self;
}

static void forget(VALUE self) {
    long at = RARRAY_LEN(open_recordings) - 1;
    while (at >= 0 && RARRAY_AREF(open_recordings, at) != self) at--;
    if (at >= 0) rb_ary_delete_at(open_recordings, at);
}

static VALUE stop(VALUE self) {
    rbl_sampler_stop(unwrap(self));
    forget(self);
    return self;
}

VALUE rbl_recording_like(VALUE source, rbl_recording **options) {
    const rbl_recording *model = unwrap(source);
    VALUE self = rb_ary_pop(spare_recordings);
    if (NIL_P(self)) {
        self = rb_data_typed_object_wrap(recording_class, NULL, &TYPE);
        RTYPEDDATA_DATA(self) = calloc(1, sizeof(rbl_recording));
    }
    rbl_recording *recording = *options = RTYPEDDATA_DATA(self);
    if (!recording) return Qnil;
    recording->attributes.len = recording->metadata.len = 0;
    *recording = (rbl_recording){.mode = model->mode,
                                 .native = model->native,
                                 .scheduler = model->scheduler,
                                 .max_overhead = model->max_overhead,
                                 .track_new_threads = true,
                                 .focus = true,
                                 .attributes = recording->attributes,
                                 .metadata = recording->metadata};
    return self;
}

bool rbl_recording_defer(VALUE recording, VALUE source) {
    rb_ary_push(open_recordings, recording);
    bool deferred = rbl_sampler_defer(unwrap(recording), unwrap(source));
    if (!deferred) rb_ary_pop(open_recordings);
    return deferred;
}

/* A forked child has neither the samples nor the output of a recording that its parent began. */
bool rbl_recording_end(VALUE recording) {
    rbl_recording *ending = unwrap(recording);
    bool own = ending->open || ending->failed;
    rbl_sampler_end(ending);
    forget(recording);
    if (ending->discarded && !ending->io && RARRAY_LEN(spare_recordings) < MAX_SPARE)
        rb_ary_push(spare_recordings, recording);
    return own && !ending->discarded;
}

static VALUE renew(VALUE self) {
    return rbl_sampler_renew(unwrap(self)) ? self : Qnil;
}

/* Children append to the file, so it must have its header before any child exists. */
static VALUE await_first_chunk(VALUE self) {
    const rbl_recording *recording = unwrap(self);
    rbl_labels_replay();
    if (recording->mode == RBL_MODE_WALL) rbl_watch_schedulers();
    (void)rbl_await_io(recording->io, recording->subprocesses && recording->path ? RBL_IO_TIMEOUT : SHORT_TIMEOUT);
    rbl_error error;
    if (recording->io) rbl_raise_unless_ok(rbl_io_open_status(recording->io, &error), &error);
    return self;
}

/* A JIT can be turned on at any time, and the lines of its code need a signal. */
static bool may_use_signal(const rbl_recording *recording) {
    if (recording->native || recording->scheduler == RBL_SCHEDULER_SIGNAL) return true;
    VALUE vm = rb_path2class("RubyVM");
    bool has_jit = rb_const_defined_at(vm, rb_intern("YJIT")) || rb_const_defined_at(vm, rb_intern("ZJIT"));
    return RBL_RUBY >= 302 && has_jit && recording->scheduler == RBL_SCHEDULER_AUTO &&
           !rbl_mode_counts_objects(recording->mode);
}

/* `duration` is in nanoseconds, or nil. `source` is nil, or a recording that samples in the same way and keeps a
 * history. */
static VALUE start(VALUE self, VALUE listed, VALUE chosen, VALUE duration, VALUE source) {
    rbl_recording *recording = unwrap(self);
    Check_Type(listed, T_ARRAY);
    if (!NIL_P(chosen)) Check_Type(chosen, T_ARRAY);
    if (recording->io || recording->open) rb_raise(rb_path2class("RbLens::Error"), "a recording starts only once");
    recording->duration = NIL_P(duration) ? 0 : NUM2LL(duration);
    bool all_time = NIL_P(chosen) && recording->track_new_threads && !recording->companion;
    if (!NIL_P(source) && all_time && rbl_recording_defer(self, source)) return self;

    rbl_guard_ractor_waits();
    if (rbl_mode_counts_objects(recording->mode) || recording->companion) rbl_watch_ractors();
    if (may_use_signal(recording)) rbl_watch_traps();
    rb_ary_push(open_recordings, self);
    rbl_error error;
    rbl_status status = rbl_sampler_start(recording, listed, chosen, &error);
    if (status != RBL_OK) rb_ary_pop(open_recordings);
    if (status != RBL_OK) recording->failed = true;
    rbl_raise_unless_ok(status, &error);
    int raised = 0;
    rb_protect(await_first_chunk, self, &raised);
    if (!raised) return self;
    recording->failed = true;
    stop(self);
    rb_jump_tag(raised);
}

/* In C, no Timeout or Thread#kill can come between the start and its stop. */
static VALUE around(VALUE self, VALUE listed, VALUE chosen, VALUE duration, VALUE source) {
    rb_need_block();
    start(self, listed, chosen, duration, source);
    return rb_ensure(rbl_call_block, Qnil, stop, self);
}

/* Whether this process owns the recording. False in a forked child, which at most appends to its parent's file. */
static VALUE is_own(VALUE self) {
    const rbl_recording *recording = unwrap(self);
    return recording->io && !recording->followed && !recording->failed ? Qtrue : Qfalse;
}

static VALUE is_open(VALUE self) {
    return unwrap(self)->open ? Qtrue : Qfalse;
}

static bool has_ended(const rbl_recording *recording) {
    return recording->io && !recording->open && !recording->failed;
}

/* After `stop`, waits for the disk. With `keep` the recording is also read back, and the wait has no limit. `brief`
 * shortens the wait, for a caller that is being interrupted. */
static VALUE wait_for_disk(VALUE self, VALUE keep, VALUE brief) {
    rbl_recording *recording = unwrap(self);
    if (!has_ended(recording)) return self;
    bool reads = RTEST(keep) && !recording->discarded;
    if (reads) rbl_io_read_back(recording->io);
    recording->timed_out = !rbl_await_io(recording->io, RTEST(brief) ? SHORT_TIMEOUT
                                                        : reads      ? INT64_MAX
                                                                     : RBL_IO_TIMEOUT) &&
                           !RTEST(brief);
    return self;
}

/* After `wait`: why some of the recording is not in its file, or nil. */
static VALUE problem(VALUE self) {
    const rbl_recording *recording = unwrap(self);
    rbl_error error;
    if (!has_ended(recording)) return Qnil;
    if (recording->timed_out)
        return rb_utf8_str_new_cstr(
            "the disk does not answer, so the end of the recording may be missing. Write to another.");
    return rbl_io_status(recording->io, &error) == RBL_OK ? Qnil : rb_utf8_str_new_cstr(error.message);
}

/* Closes the file. Returns the recording's bytes, if they were read back. */
static VALUE release(VALUE self) {
    rbl_recording *recording = unwrap(self);
    if (recording->open || !recording->io) return Qnil;
    const rbl_buf *bytes = rbl_io_contents(recording->io);
    VALUE string = bytes ? rb_str_new((const char *)bytes->items, (long)bytes->len) : Qnil;
    rbl_io_release(recording->io);
    recording->io = NULL;
    return string;
}

void rbl_define_recording(VALUE native) {
    rb_gc_register_address(&open_recordings);
    open_recordings = rb_obj_hide(rb_ary_new());
    rb_gc_register_address(&spare_recordings);
    spare_recordings = rb_obj_hide(rb_ary_new());
    VALUE class = rb_define_class_under(native, "Recording", rb_cObject);
    rb_gc_register_mark_object(recording_class = class);
    rb_define_alloc_func(class, allocate);
    rb_define_method(class, "initialize", initialize, 1);
    rb_define_method(class, "start", start, 4);
    rb_define_method(class, "around", around, 4);
    rb_define_method(class, "stop", stop, 0);
    rb_define_method(class, "renew", renew, 0);
    rb_define_method(class, "own?", is_own, 0);
    rb_define_method(class, "open?", is_open, 0);
    rb_define_method(class, "problem", problem, 0);
    rb_define_method(class, "release", release, 0);
    rb_define_method(class, "wait", wait_for_disk, 2);
}
