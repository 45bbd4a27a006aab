/* Before Ruby 3.3, a Ractor that begins to wait with an interrupt pending can lose the message that it is handed just
 * then, or hand over its own twice (ractor_sleep in ractor.c). So our interrupt is kept out of those waits. */
#include "ext_common.h"

#include "inproc/postponed_job.h"
#include "inproc/ruby_compat.h"

#if RBL_RUBY >= 300 && RBL_RUBY < 303

static VALUE wait_now(VALUE address) {
    const rbl_wrapped_call *call = rbl_pointer(address);
    if (!rbl_engine.vm.layout) rb_thread_check_ints();
    return rbl_call_original(call->original, call->argc, call->argv, call->self);
}

static VALUE unblock(VALUE blocked) {
    rbl_job_unblock(blocked);
    return Qnil;
}

static VALUE wait_without_job(VALUE original, int argc, const VALUE *argv, VALUE self) {
    rbl_wrapped_call call = {original, argc, argv, self, Qnil};
    bool blocked = rbl_job_block(!rbl_engine.vm.layout && rbl_is_in_main_ractor());
    VALUE result = rb_ensure(wait_now, (VALUE)&call, unblock, blocked);
    rb_thread_check_ints(); /* so that a tick that came meanwhile finds this frame */
    return result;
}

RBL_WRAPPER(ractor_take, wait_without_job)
RBL_WRAPPER(ractor_yield, wait_without_job)
RBL_WRAPPER(ractor_select, wait_without_job)

void rbl_guard_ractor_waits(void) {
    static bool wrapped;
    if (wrapped) return;
    wrapped = true;
    VALUE class = rb_path2class("Ractor");
    rbl_wrap(class, "take", ractor_take, &ractor_take_original);
    rbl_wrap(rb_singleton_class(class), "yield", ractor_yield, &ractor_yield_original);
    rbl_wrap(rb_singleton_class(class), "select", ractor_select, &ractor_select_original);
}

#else

void rbl_guard_ractor_waits(void) {}

#endif
