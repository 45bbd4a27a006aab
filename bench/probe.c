/* The extension's own objects, with two additions for the benchmarks: a tick on demand, and a timer signal whose
 * handler does nothing. */
#include "capture/inproc/running.h"

#include <signal.h>

void Init_rblens(void);
__attribute__((visibility("default"))) void Init_probe(void);

static timer_t bare_timer;

/* Does all that the handler does at the next tick, without waiting for it. */
static VALUE tick(VALUE self) {
    rbl_inproc_thread *thread = rbl_threads_current();
    rbl_running_on_signal(thread->target, thread->accounted + rbl_engine.interval + rbl_now() % 2);
    return self;
}

static VALUE nothing(VALUE self) {
    return self;
}

static void ignore(int number) {
    (void)number;
}

static VALUE start_bare_timer(VALUE self, VALUE seconds) {
    struct sigaction action = {.sa_handler = ignore, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN + 1};
    struct timespec interval = rbl_timespec((int64_t)(NUM2DBL(seconds) * (double)RBL_SECOND));
    if (sigaction(event.sigev_signo, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &bare_timer) ||
        timer_settime(bare_timer, 0, &(struct itimerspec){interval, interval}, NULL)) {
        rb_sys_fail("timer");
    }
    return self;
}

static VALUE stop_bare_timer(VALUE self) {
    timer_delete(bare_timer);
    return self;
}

void Init_probe(void) {
    Init_rblens();
    VALUE probe = rb_define_module("Probe");
    rb_define_singleton_method(probe, "tick", tick, 0);
    rb_define_singleton_method(probe, "nothing", nothing, 0);
    rb_define_singleton_method(probe, "start_bare_timer", start_bare_timer, 1);
    rb_define_singleton_method(probe, "stop_bare_timer", stop_bare_timer, 0);
}
