/* Steps in at the calls that would catch the sampler out: those that end a process without its exit handlers, a fork,
 * and a trap of our signal. The methods are replaced in place: under a prepended module, a library's alias chain would
 * call itself for ever. */
#include "binding.h"

#include "capture/inproc/fork.h"
#include "capture/inproc/sampler.h"

/* Each is a Hash of the original methods, by name. */
static VALUE of_objects, of_kernel, of_process, of_signal;

static char *child_marker;

static VALUE step_in(VALUE originals, int argc, VALUE *argv, VALUE self) {
    ID name = rb_frame_this_func();
    VALUE original = rb_funcall(rb_hash_fetch(originals, ID2SYM(name)), rb_intern("bind"), 1, self);
    /* A daemon's parent ends at once, so the child would tell of itself too late. */
    if (name == rb_intern("daemon")) rbl_fork_leave_marker(child_marker);
    if (name == rb_intern("trap")) {
        /* A real-time signal has no name. */
        if (argc > 0 && FIXNUM_P(argv[0])) rbl_sampler_give_up_signal((int)FIX2LONG(argv[0]));
    } else if (name != rb_intern("_fork")) {
        rbl_sampler_checkpoint();
    }
    VALUE result = rb_method_call_kw(argc, argv, original, RB_PASS_CALLED_KEYWORDS);
    /* A child could spend its life in one C call, and never reach a safe point. */
    rbl_fork_resume();
    return result;
}

static VALUE through_object(int argc, VALUE *argv, VALUE self) {
    return step_in(of_objects, argc, argv, self);
}

static VALUE through_kernel(int argc, VALUE *argv, VALUE self) {
    return step_in(of_kernel, argc, argv, self);
}

static VALUE through_process(int argc, VALUE *argv, VALUE self) {
    return step_in(of_process, argc, argv, self);
}

static VALUE through_signal(int argc, VALUE *argv, VALUE self) {
    return step_in(of_signal, argc, argv, self);
}

/* The owner's own method, behind any that were prepended; nil if it has none. */
static VALUE own_method(VALUE owner, ID name) {
    if (!rb_method_boundp(owner, name, 0)) return Qnil;
    VALUE method = rb_funcall(owner, rb_intern("instance_method"), 1, ID2SYM(name));
    while (!NIL_P(method) && rb_funcall(method, rb_intern("owner"), 0) != owner) {
        method = rb_funcall(method, rb_intern("super_method"), 0);
    }
    return method;
}

static void wrap(VALUE owner, VALUE *originals, VALUE (*wrapper)(int, VALUE *, VALUE)) {
    static const char *const names[] = {"exec", "exit!", "daemon", "_fork", "trap"};
    rb_gc_register_address(originals);
    *originals = rb_hash_new();
    for (size_t i = 0; i < RBL_COUNT(names) && !OBJ_FROZEN(owner); i++) {
        ID name = rb_intern(names[i]);
        VALUE original = own_method(owner, name);
        if (NIL_P(original)) continue;
        rb_hash_aset(*originals, ID2SYM(name), original);
        rb_alias(owner, name, name); /* keeps `ruby -w` from warning of the redefinition */
        if (owner == rb_mKernel) {
            rb_define_private_method(owner, names[i], wrapper, -1);
        } else {
            rb_define_method(owner, names[i], wrapper, -1);
        }
    }
}

/* `marker` is a file to create when the process becomes a daemon, or nil. */
static VALUE watch_exits(VALUE self, VALUE marker) {
    if (of_objects) return self;
    if (!NIL_P(marker)) child_marker = strdup(StringValueCStr(marker));
    if (!NIL_P(marker) && !child_marker) rbl_raise_out_of_memory();
    wrap(rb_mKernel, &of_objects, through_object);
    wrap(rb_singleton_class(rb_mKernel), &of_kernel, through_kernel);
    wrap(rb_singleton_class(rb_mProcess), &of_process, through_process);
    wrap(rb_singleton_class(rb_path2class("Signal")), &of_signal, through_signal);
    return self;
}

void rbl_define_exits(VALUE native) {
    rb_define_singleton_method(native, "watch_exits", watch_exits, 1);
}
