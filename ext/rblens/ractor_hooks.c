/* Notifies the allocation sampler when Ractors begin and end, since its hooks must be off while a Ractor runs. */
#include "ext_common.h"

#include "inproc/alloc_sampler.h"

#ifdef HAVE_RB_EXT_RACTOR_SAFE

#include <sched.h>

/* A Ractor gives its result a moment before its thread ends. */
#define END_TIMEOUT (20 * RBL_MS)

static _Atomic bool unawaited; /* no call has waited for the newest Ractor to end */

bool rbl_is_in_main_ractor(void) {
    VALUE class = rb_path2class("Ractor");
    return rb_funcall(class, rb_intern("current"), 0) == rb_funcall(class, rb_intern("main"), 0);
}

static VALUE start_ractor(VALUE address) {
    const rbl_wrapped_call *call = (const rbl_wrapped_call *)address; // NOLINT(performance-no-int-to-ptr)
    rbl_allocations_before_ractor();
    unawaited = true;
    return rbl_call_original(call->original, call->argc, call->argv, call->self);
}

static VALUE started_ractor(VALUE unused) {
    rbl_allocations_after_ractor();
    return unused;
}

static VALUE new_ractor(VALUE original, int argc, const VALUE *argv, VALUE self) {
    rbl_wrapped_call call = {original, argc, argv, self, Qnil};
    return rb_ensure(start_ractor, (VALUE)&call, started_ractor, Qnil);
}

static void await_end(void) {
    int64_t deadline = rbl_now() + END_TIMEOUT;
    while (rbl_allocations_other_ractors() == 1 && rbl_now() < deadline) {
        sched_yield();
        rbl_allocations_recount_ractors();
    }
}

/* Waits for the last Ractor to end, so that sampling is back on for the first object made after its result. */
static VALUE get_result(VALUE original, int argc, const VALUE *argv, VALUE self) {
    VALUE result = rbl_call_original(original, argc, argv, self);
    if (!rbl_allocations_await_ractor() || !rbl_is_in_main_ractor()) return result;
    rbl_allocations_recount_ractors();
    if (rbl_allocations_other_ractors() == 1 && atomic_exchange(&unawaited, false)) await_end();
    rbl_allocations_on_safe_point();
    return result;
}

RBL_WRAPPER(ractor_new, new_ractor)
RBL_WRAPPER(ractor_take, get_result)
RBL_WRAPPER(ractor_value, get_result)
RBL_WRAPPER(ractor_join, get_result)

static void wrap_methods(void) {
    VALUE class = rb_path2class("Ractor");
    rbl_wrap(rb_singleton_class(class), "new", ractor_new, &ractor_new_original);
    rbl_wrap(class, "take", ractor_take, &ractor_take_original);
    rbl_wrap(class, "value", ractor_value, &ractor_value_original);
    rbl_wrap(class, "join", ractor_join, &ractor_join_original);
}

void rbl_watch_ractors(void) {
    static bool watching;
    if (!watching) wrap_methods();
    watching = true;
    rbl_allocations_recount_ractors();
}

#else

void rbl_watch_ractors(void) {}

#endif
