#include "inproc/fallback_walker.h"

#include "inproc/cpu_time.h"
#include "inproc/fallback_frames.h"
#include "inproc/postponed_job.h"
#include "inproc/ring_drain.h"
#include "inproc/time_accounting.h"

#define SCAN_PERIOD (100 * RBL_MS)

static struct {
    _Atomic int64_t scanned;
    _Atomic int64_t asked, asked_until; /* without hooks: the ticks for which the job has yet to run */
    _Atomic int64_t gc_time;
} api;

/* The stack bypasses the ring buffer, so the slices of the previous stack are drained first. */
static void take_stack(rbl_inproc_thread *thread, bool self) {
    rbl_resolved stack = {0};
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_loss_reason loss =
        rbl_engine.active ? rbl_fallback_frames_read(thread->object, true, &stack) : RBL_LOSS_UNNAMED;
    if (rbl_engine.active) rbl_drain();
    if (rbl_thread_lock(thread)) {
        thread->drained.stack = rbl_drain_visible_stack(stack);
        thread->drained.stack_loss = (uint8_t)loss;
        thread->stack_sent = !self;
        rbl_account_emit(thread, RBL_LOSS_NONE);
        rbl_thread_unlock(thread);
    }
    pthread_mutex_unlock(&rbl_engine.drain);
}

/* Thread#name is called only if the program has not redefined it. */
static void take_name(rbl_inproc_thread *thread) {
    ID getter = rb_intern("name");
    if (!rb_method_basic_definition_p(CLASS_OF(thread->object), getter)) return;
    VALUE name = rb_funcall(thread->object, getter, 0);
    pthread_mutex_lock(&rbl_engine.drain);
    if (thread->live) rbl_drain_rename(thread, rbl_heap_text(name));
    pthread_mutex_unlock(&rbl_engine.drain);
    RB_GC_GUARD(name);
}

/* Thread.list has only the current Ractor's threads, which are the only ones that are safe to read. */
static void scan_threads(const rbl_inproc_thread *self) {
    api.scanned = rbl_now();
    VALUE listed = rb_funcall(rb_cThread, rb_intern("list"), 0);
    for (long i = 0; RB_TYPE_P(listed, T_ARRAY) && i < RARRAY_LEN(listed); i++) {
        rbl_inproc_thread *thread = rbl_threads_find(rb_ary_entry(listed, i));
        if (thread) take_name(thread);
        if (!thread || thread == self || !thread->live) continue;
        if (rbl_engine.hooks && thread->gvl_state != RBL_GVL_HELD && !thread->stack_sent) take_stack(thread, false);
    }
    RB_GC_GUARD(listed);
}

void rbl_fallback_scan_threads(void) {
    rbl_inproc_thread *self = rbl_threads_current();
    if (self) rbl_fallback_sample(self);
    scan_threads(self);
}

/* The job runs on the first thread to reach a safe point. That thread's CPU clock says how many of the ticks since the
 * request it ran; it slept for the others. Its stack before the request is unknown. */
static void add_pending_without_hooks(rbl_inproc_thread *thread) {
    int64_t asked = atomic_exchange(&api.asked, 0);
    int64_t gc_time = atomic_exchange(&api.gc_time, 0);
    int64_t until = api.asked_until;
    if (!asked) return;
    if (!thread->target) {
        thread->own_target = (rbl_signal_target){.pthread = pthread_self(), .thread = thread};
        thread->target = &thread->own_target;
        rbl_cpu_time_attach(thread, pthread_self());
    }
    rbl_account_set_state(thread, RBL_GVL_HELD, rbl_now());
    rbl_cpu_time_read(thread);
    int64_t busy = rbl_max(thread->cpu_time.cpu[RBL_GVL_HELD] - gc_time, rbl_engine.interval / 2);
    rbl_account_add(thread, RBL_ACTIVITY_RELEASED, asked - rbl_engine.interval);
    rbl_account_emit(thread, RBL_LOSS_UNSEEN);
    thread->cpu_time.wall[RBL_GVL_HELD] = thread->cpu_time.cpu[RBL_GVL_HELD];
    rbl_account_add(thread, RBL_ACTIVITY_RELEASED, rbl_tick_before(until - gc_time - busy + rbl_engine.interval / 2));
    rbl_account_add(thread, RBL_ACTIVITY_RUBY, until - gc_time);
    rbl_account_add(thread, RBL_ACTIVITY_GC, until);
}

void rbl_fallback_sample(rbl_inproc_thread *thread) {
    if (!rbl_thread_lock(thread)) return;
    if (!rbl_engine.hooks) add_pending_without_hooks(thread);
    bool has_pending = thread->pending_count > 0;
    bool unnamed = !thread->drained.name;
    rbl_thread_unlock(thread);
    if (!has_pending) return;
    take_stack(thread, true);
    thread->in_fallback_job = true;
    if (unnamed) take_name(thread);
    if (rbl_now() - api.scanned > SCAN_PERIOD) scan_threads(thread);
    thread->in_fallback_job = false;
}

void rbl_fallback_ask_anyone(int64_t tick) {
    if (rb_during_gc()) api.gc_time += rbl_engine.interval;
    api.asked_until = tick;
    if (!api.asked) api.asked = tick;
    rbl_job_request(NULL);
}

/* Without GVL hooks a thread's exit is not reported, so its Thread object is kept alive as long as its record. */
void rbl_fallback_mark(void) {
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread && !rbl_engine.hooks; thread = thread->next) {
        if (thread->live) rb_gc_mark(thread->object);
    }
}

void rbl_fallback_reset(bool abandon) {
    rbl_fallback_frames_reset(abandon);
    memset(&api, 0, sizeof api);
}
