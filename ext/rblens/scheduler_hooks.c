/* Notices that a thread has a fiber scheduler. Only then are fiber switches watched for waiting fibers. */
#include "label_scopes.h"

#include "inproc/fiber_switches.h"

static struct {
    VALUE set_scheduler; /* the original */
    bool wrapped;
} schedulers;

static void follow_scheduler(void) {
    if (!rbl_thread_has_scheduler()) return;
    rbl_watch_switches();
    rbl_fiber_switched();
}

static VALUE set_scheduler(int argc, VALUE *argv, VALUE self) {
    VALUE result = rbl_call_original(schedulers.set_scheduler, argc, argv, self);
    follow_scheduler();
    return result;
}

void rbl_watch_schedulers(void) {
    if (!schedulers.wrapped) {
        schedulers.wrapped = true;
        rbl_wrap(rb_singleton_class(rb_path2class("Fiber")), "set_scheduler", set_scheduler, &schedulers.set_scheduler);
    }
    follow_scheduler();
}
