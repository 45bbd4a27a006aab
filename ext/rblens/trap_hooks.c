/* Lets the sampler give up its signal before the program traps it, or resets it to an action that would be fatal. */
#include "ext_common.h"

#include "inproc/sampler.h"

static VALUE trap(VALUE original, int argc, const VALUE *argv, VALUE self) {
    /* A real-time signal has no name. */
    if (argc > 0 && FIXNUM_P(argv[0])) rbl_sampler_give_up_signal((int)FIX2LONG(argv[0]));
    return rbl_call_original(original, argc, argv, self);
}

RBL_WRAPPER(object_trap, trap)
RBL_WRAPPER(kernel_trap, trap)
RBL_WRAPPER(signal_trap, trap)

void rbl_watch_traps(void) {
    static bool watching;
    if (watching) return;
    watching = true;
    rbl_wrap(rb_mKernel, "trap", object_trap, &object_trap_original);
    rbl_wrap(rb_singleton_class(rb_mKernel), "trap", kernel_trap, &kernel_trap_original);
    rbl_wrap(rb_singleton_class(rb_path2class("Signal")), "trap", signal_trap, &signal_trap_original);
}
