/* Wraps exit!, exec and daemon, which skip the exit handlers, so that profiles are written first; and fork, so that the
 * child resumes sampling. */
#include "ext_common.h"

#include "inproc/fork_handlers.h"
#include "inproc/sampler.h"
#include "io_thread_wait.h"

static char *child_marker;
static VALUE waiter;

static VALUE save_profiles(VALUE unused) {
    rbl_sampler_checkpoint();
    if (waiter) rb_funcall(waiter, rb_intern("wait"), 0);
    (void)rbl_await_io(NULL, RBL_IO_TIMEOUT);
    return unused;
}

static VALUE call_original(VALUE address) {
    rbl_wrapped_call *call = (rbl_wrapped_call *)address; // NOLINT(performance-no-int-to-ptr)
    call->result = rbl_call_original(call->original, call->argc, call->argv, call->self);
    return Qnil;
}

/* An interrupt ends the wait, but must not keep the process from ending. */
static VALUE end_process(VALUE original, int argc, const VALUE *argv, VALUE self) {
    rbl_wrapped_call call = {original, argc, argv, self, Qnil};
    rb_ensure(save_profiles, Qnil, call_original, (VALUE)&call);
    rbl_fork_resume();
    return call.result;
}

/* A daemon's parent exits at once, so the child marker is created before the fork; the child would be too late. */
static VALUE become_daemon(VALUE original, int argc, const VALUE *argv, VALUE self) {
    rbl_fork_leave_marker(child_marker);
    return end_process(original, argc, argv, self);
}

static VALUE run_child(RB_BLOCK_CALL_FUNC_ARGLIST(first, block)) {
    (void)first, (void)blockarg;
    rbl_fork_resume();
    return rb_proc_call_with_block(block, argc, argv, Qnil);
}

/* Resumes sampling in the child at once: it could stay in one C call until it exits, and never reach a safe point. */
static VALUE fork_process(VALUE original, int argc, const VALUE *argv, VALUE self) {
    if (rb_block_given_p()) {
        VALUE method = rb_funcall(original, rb_intern("bind"), 1, self);
        return rb_method_call_with_block(argc, argv, method, rb_proc_new(run_child, rb_block_proc()));
    }
    VALUE result = rbl_call_original(original, argc, argv, self);
    rbl_fork_resume();
    return result;
}

RBL_WRAPPER(object_exit, end_process)
RBL_WRAPPER(object_exec, end_process)
RBL_WRAPPER(kernel_exit, end_process)
RBL_WRAPPER(kernel_exec, end_process)
RBL_WRAPPER(process_exit, end_process)
RBL_WRAPPER(process_exec, end_process)
RBL_WRAPPER(process_daemon, become_daemon)
RBL_WRAPPER(process_fork, fork_process)
RBL_WRAPPER(object_fork, fork_process)

static void wrap_once(void) {
    static bool wrapped;
    if (wrapped) return;
    wrapped = true;
    VALUE kernel = rb_singleton_class(rb_mKernel);
    VALUE process = rb_singleton_class(rb_mProcess);
    rbl_wrap(rb_mKernel, "exit!", object_exit, &object_exit_original);
    rbl_wrap(rb_mKernel, "exec", object_exec, &object_exec_original);
    rbl_wrap(kernel, "exit!", kernel_exit, &kernel_exit_original);
    rbl_wrap(kernel, "exec", kernel_exec, &kernel_exec_original);
    rbl_wrap(process, "exit!", process_exit, &process_exit_original);
    rbl_wrap(process, "exec", process_exec, &process_exec_original);
    rbl_wrap(process, "daemon", process_daemon, &process_daemon_original);
    /* From 3.1 every fork goes through Process._fork. */
    bool has_hook = rb_method_boundp(process, rb_intern("_fork"), 0);
    rbl_wrap(process, has_hook ? "_fork" : "fork", process_fork, &process_fork_original);
    if (!has_hook) rbl_wrap(rb_mKernel, "fork", object_fork, &object_fork_original);
}

/* `marker` is a file to create when the process becomes a daemon, or nil. */
static VALUE watch_exits(VALUE self, VALUE marker) {
    if (!NIL_P(marker) && !child_marker) {
        child_marker = strdup(StringValueCStr(marker));
        if (!child_marker) rbl_raise_out_of_memory();
    }
    wrap_once();
    return self;
}

/* From now on exit!, exec and daemon first call `wait` on `object`. */
static VALUE wait_before_exits(VALUE self, VALUE object) {
    if (!waiter) rb_gc_register_mark_object(waiter = object);
    wrap_once();
    return self;
}

void rbl_define_process_hooks(VALUE native) {
    rb_define_singleton_method(native, "watch_exits", watch_exits, 1);
    rb_define_singleton_method(native, "wait_before_exits", wait_before_exits, 1);
}
