#include "remote/bpf/sched_accounting.h"

#include "record/synthetic_frames.h"

/* The kernel brings a running thread's CPU time up to date at least this often. */
#define LONGEST_JIFFY (10 * RBL_MS)

static int64_t interval_of(const rbl_slice_builder *builder) {
    return builder->context->options.interval;
}

static rbl_thread_sample lost(const rbl_slice_builder *builder, uint8_t gvl_state, rbl_loss_reason loss) {
    return (rbl_thread_sample){
        .stack = rbl_push_lost(builder->tables, 0), .gvl_state = gvl_state, .loss = (uint8_t)loss};
}

/* A thread that waits for a CPU without the GVL is in the native state, as with the attach engine. */
static void emit_sleep(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until) {
    bool native = thread->on_cpu && thread->sample.gvl_state == RBL_GVL_RELEASED &&
                  builder->context->options.mode == RBL_MODE_WALL;
    rbl_slice_builder_charge(builder, thread, &thread->sample, until, native ? INT64_MAX : 0);
}

void rbl_sched_extend_sleep(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until) {
    if (thread->sched.asleep && !thread->sched.blank)
        emit_sleep(builder, thread, until - rbl_max(thread->sched.lag, 0));
}

void rbl_sched_mute(rbl_remote_thread *thread, int64_t until) {
    thread->sched.blank = thread->sched.unread = true;
    thread->sched.missed = RBL_LOSS_THROTTLED;
    thread->sched.last_event = until;
}

/* A muted thread's ticks are still sent, and account for all of its CPU time. */
void rbl_sched_skip(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until, int64_t cpu) {
    bool muted = thread->sched.missed == RBL_LOSS_THROTTLED;
    rbl_thread_sample nothing =
        lost(builder, thread->sample.gvl_state, muted ? RBL_LOSS_THROTTLED : RBL_LOSS_RING_FULL);
    rbl_slice_builder_charge(builder, thread, &nothing, until, muted ? 0 : cpu);
    thread->sched.missed = RBL_LOSS_NONE;
    thread->sched.blank = thread->sched.asleep = false;
    thread->sched.lag = thread->sched.woke = 0;
}

/* Estimates when a thread woke, which no event reports. Its CPU clock ticks after an interval on a CPU, unless the
 * kernel has swapped that perf event between threads; the next context switch corrects the estimate. */
static void wake_before_tick(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t time, int64_t least) {
    rbl_sched *sched = &thread->sched;
    int64_t most = rbl_clamp(time - sched->slept, least, least + LONGEST_JIFFY);
    int64_t ran = rbl_clamp(interval_of(builder) - sched->lag, least, most);
    emit_sleep(builder, thread, time - rbl_max(ran + sched->lag, 1));
    sched->woke = time - ran;
    sched->early = ran - least;
    sched->late = most - ran;
    sched->asleep = false;
}

void rbl_sched_catch_up(rbl_slice_builder *builder, rbl_remote_thread *thread, const rbl_bpf_event *event) {
    rbl_sched *sched = &thread->sched;
    int64_t time = (int64_t)event->time;
    bool ticked = event->kind == RBL_BPF_TICK;
    int64_t ran = sched->tid == (pid_t)event->tid ? (int64_t)event->runtime - sched->runtime : 0;
    ran = rbl_max(rbl_min(ran, time - sched->slept), 0);
    if (sched->blank)
        rbl_sched_skip(builder, thread, ticked ? time - interval_of(builder) : time, sched->asleep ? ran : INT64_MAX);
    if (ticked) {
        if (sched->asleep) wake_before_tick(builder, thread, time, ran);
    } else if (sched->asleep) {
        sched->lag += ran;
        rbl_sched_extend_sleep(builder, thread, time);
    } else {
        sched->lag = time - thread->accounted;
        if (sched->woke) sched->lag -= rbl_clamp(time - ran - sched->woke, -sched->late, sched->early);
    }
    sched->last_event = time;
    sched->parked = sched->unread = false;
    sched->unconfirmed = 0;
}

void rbl_sched_tick(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t time) {
    rbl_sched *sched = &thread->sched;
    int64_t interval = interval_of(builder);
    int64_t overdue = time - interval - thread->accounted;
    if (overdue > interval / 2) {
        rbl_thread_sample missed = thread->sample;
        if (overdue > rbl_tolerated_delay(interval) && !sched->missed) missed = lost(builder, missed.gvl_state, 0);
        missed.loss = sched->missed ? sched->missed : (uint8_t)RBL_LOSS_LATE;
        rbl_slice_builder_charge(builder, thread, &missed, time - interval, INT64_MAX);
    }
    rbl_slice_builder_charge(builder, thread, &thread->sample, time, INT64_MAX);
    sched->missed = RBL_LOSS_NONE;
    sched->busy = thread->sample;
}

void rbl_sched_sleep(rbl_remote_thread *thread, int64_t time, pid_t tid, int64_t runtime) {
    rbl_sched *sched = &thread->sched;
    sched->asleep = true;
    sched->slept = time;
    sched->tid = tid;
    sched->runtime = runtime;
    sched->woke = 0;
}

bool rbl_sched_would_show(const rbl_slice_builder *builder, const rbl_remote_thread *thread, int64_t until) {
    return rbl_sample_context_tick(builder->context, until - rbl_max(thread->sched.lag, 0)) > thread->accounted;
}

void rbl_sched_park(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t time) {
    rbl_sched *sched = &thread->sched;
    if (sched->blank) rbl_sched_skip(builder, thread, time, 0);
    rbl_sched_extend_sleep(builder, thread, time);
    if (!sched->asleep) sched->lag = rbl_clamp(time - thread->accounted, 0, interval_of(builder));
    thread->sample = lost(builder, RBL_GVL_RELEASED, RBL_LOSS_UNSEEN);
    thread->on_cpu = false;
    rbl_sched_sleep(thread, time, 0, 0);
    sched->last_event = time;
    sched->parked = sched->unread = true;
}

/* The CPU time after the thread's last tick goes to that tick's stack, if there was one. */
void rbl_sched_end(rbl_slice_builder *builder, rbl_remote_thread *thread, int64_t until) {
    rbl_sched *sched = &thread->sched;
    if (sched->blank) rbl_sched_skip(builder, thread, until, sched->asleep ? 0 : INT64_MAX);
    rbl_sched_extend_sleep(builder, thread, until);
    rbl_thread_sample tail = sched->busy.stack ? sched->busy : lost(builder, RBL_GVL_HELD, RBL_LOSS_UNSEEN);
    int64_t most = sched->asleep ? sched->lag : interval_of(builder);
    rbl_slice_builder_charge(builder, thread, &tail, rbl_min(until, thread->accounted + most), INT64_MAX);
}
