/* Has exit!, exec and Process.daemon wait for the profiles that are still being saved, as an exit handler would. */
#include "binding.h"

static VALUE waiter;

typedef struct {
    VALUE original, self;
    int argc;
    const VALUE *argv;
    VALUE result;
} call;

static VALUE call_waiter(VALUE unused) {
    (void)unused;
    return rb_funcall(waiter, rb_intern("wait"), 0);
}

static VALUE call_original(VALUE address) {
    call *last = (call *)address; // NOLINT(performance-no-int-to-ptr)
    last->result = rbl_call_original(last->original, last->argc, last->argv, last->self);
    return Qnil;
}

/* An interrupt ends the wait, but must not keep the process from ending. */
static VALUE wait_and_call(VALUE original, int argc, const VALUE *argv, VALUE self) {
    call last = {original, self, argc, argv, Qnil};
    rb_ensure(call_waiter, Qnil, call_original, (VALUE)&last);
    return last.result;
}

#define WRAPPER(name)                                                                                                  \
    static VALUE name##_original;                                                                                      \
    static VALUE name(int argc, VALUE *argv, VALUE self) {                                                             \
        return wait_and_call(name##_original, argc, argv, self);                                                       \
    }

WRAPPER(object_exit)
WRAPPER(object_exec)
WRAPPER(kernel_exit)
WRAPPER(kernel_exec)
WRAPPER(process_exit)
WRAPPER(process_exec)
WRAPPER(process_daemon)

/* From now on those calls first call `wait` on `object`. */
static VALUE wait_before_exits(VALUE self, VALUE object) {
    if (waiter) return self;
    rb_gc_register_mark_object(object);
    waiter = object;
    VALUE kernel = rb_singleton_class(rb_mKernel);
    VALUE process = rb_singleton_class(rb_mProcess);
    rbl_wrap(rb_mKernel, "exit!", object_exit, &object_exit_original);
    rbl_wrap(rb_mKernel, "exec", object_exec, &object_exec_original);
    rbl_wrap(kernel, "exit!", kernel_exit, &kernel_exit_original);
    rbl_wrap(kernel, "exec", kernel_exec, &kernel_exec_original);
    rbl_wrap(process, "exit!", process_exit, &process_exit_original);
    rbl_wrap(process, "exec", process_exec, &process_exec_original);
    rbl_wrap(process, "daemon", process_daemon, &process_daemon_original);
    return self;
}

void rbl_define_exit_wait(VALUE native) {
    rb_define_singleton_method(native, "wait_before_exits", wait_before_exits, 1);
}
