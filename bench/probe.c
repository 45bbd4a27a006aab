/* The extension's own objects, with additions for the benchmarks: a tick on demand, and a timer signal, a waking thread
 * and hooks that do nothing. */
#include "inproc/ruby_compat.h"
#include "inproc/sample_own_stack.h"
#include "inproc/time_accounting.h"

#include <ruby/thread.h>
#include <signal.h>

/* Spins on the clock, and returns the length in seconds of each time that it stood still. */
static VALUE gaps(VALUE self, VALUE seconds) {
    (void)self;
    enum { SHORTEST = 2000, MOST = 1 << 18 };
    static int64_t found[MOST];
    size_t count = 0;
    int64_t last = rbl_now();
    for (int64_t stop = last + (int64_t)(NUM2DBL(seconds) * 1e9), now = last; now < stop; last = now) {
        now = rbl_now();
        if (now - last > SHORTEST && count < MOST) found[count++] = now - last;
    }
    VALUE lengths = rb_ary_new();
    for (size_t i = 0; i < count; i++) rb_ary_push(lengths, DBL2NUM(rbl_seconds(found[i])));
    return lengths;
}

void Init_rblens(void);
__attribute__((visibility("default"))) void Init_probe(void);

static timer_t bare_timer;

/* Does the worker's part of the next tick and then the job's, without waiting for either. */
static VALUE tick(VALUE self) {
    rbl_inproc_thread *thread = rbl_threads_current();
    if (!rbl_thread_lock(thread)) return self;
    rbl_account_add_tick(thread, RBL_ACTIVITY_RUBY, thread->accounted + rbl_engine.interval, true);
    rbl_capture_top_frame(thread);
    rbl_thread_unlock(thread);
    rbl_self_sample_on_safe_point();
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

static struct {
    pthread_t thread;
    rbl_wakeup wakeup;
    _Atomic bool quit;
    int64_t interval, cpu;
} bare;

static void *wake_at_ticks(void *unused) {
    rbl_os_prepare_thread("bare");
    for (int64_t tick = rbl_now(); !bare.quit;) rbl_wakeup_wait(&bare.wakeup, tick += bare.interval);
    bare.cpu = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    return unused;
}

static VALUE start_bare_thread(VALUE self, VALUE seconds) {
    bare.interval = (int64_t)(NUM2DBL(seconds) * (double)RBL_SECOND);
    bare.quit = false;
    rbl_wakeup_init(&bare.wakeup);
    if (pthread_create(&bare.thread, NULL, wake_at_ticks, NULL)) rb_sys_fail("thread");
    return self;
}

/* Returns its CPU time, in seconds. */
static VALUE stop_bare_thread(VALUE self) {
    (void)self;
    bare.quit = true;
    pthread_join(bare.thread, NULL);
    return DBL2NUM(rbl_seconds(bare.cpu));
}

static void read_clock(rb_event_flag_t event, const rb_internal_thread_event_data_t *data, void *unused) {
    (void)event, (void)data, (void)unused;
    (void)rbl_now();
}

/* The least that exact GVL states can cost: Ruby's call at each change, and its time. */
static VALUE with_bare_gvl_hook(VALUE self) {
    rb_event_flag_t events =
        RUBY_INTERNAL_THREAD_EVENT_READY | RUBY_INTERNAL_THREAD_EVENT_RESUMED | RUBY_INTERNAL_THREAD_EVENT_SUSPENDED;
    rb_internal_thread_event_hook_t *hook = rb_internal_thread_add_event_hook(read_clock, events, NULL);
    rb_yield_values(0);
    rb_internal_thread_remove_event_hook(hook);
    return self;
}

static void ignore_event(VALUE data, void *event) {
    (void)data, (void)event;
}

/* What Ruby itself charges for telling anyone of each new object. */
static VALUE with_bare_allocation_hook(VALUE self) {
    rb_event_hook_func_t hook = (rb_event_hook_func_t)(void (*)(void))ignore_event;
    rb_add_event_hook2(hook, RUBY_INTERNAL_EVENT_NEWOBJ, Qnil,
                       RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    rb_yield_values(0);
    rb_remove_event_hook(hook);
    return self;
}

void Init_probe(void) {
    Init_rblens();
    VALUE probe = rb_define_module("Probe");
    rb_define_singleton_method(probe, "tick", tick, 0);
    rb_define_singleton_method(probe, "nothing", nothing, 0);
    rb_define_singleton_method(probe, "start_bare_timer", start_bare_timer, 1);
    rb_define_singleton_method(probe, "stop_bare_timer", stop_bare_timer, 0);
    rb_define_singleton_method(probe, "start_bare_thread", start_bare_thread, 1);
    rb_define_singleton_method(probe, "stop_bare_thread", stop_bare_thread, 0);
    rb_define_singleton_method(probe, "with_bare_gvl_hook", with_bare_gvl_hook, 0);
    rb_define_singleton_method(probe, "with_bare_allocation_hook", with_bare_allocation_hook, 0);
    rb_define_singleton_method(probe, "gaps", gaps, 1);
}
