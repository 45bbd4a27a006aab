#include "remote/bpf/sched_accounting.h"

#include "record/synthetic_frames.h"

/* The kernel brings a running thread's CPU time up to date at least this often. */
#define LONGEST_JIFFY (10 * RBL_MS)

static int64_t interval_of(const rbl_slice_builder *builder) {
    return builder->vantage->options.interval;
}

static rbl_thread_sample lost(const rbl_slice_builder *builder, uint8_t gvl_state, rbl_loss_reason loss) {
    return (rbl_thread_sample){
        .stack = rbl_push_lost(builder->tables, 0), .gvl_state = gvl_state, .loss = (uint8_t)loss};
}

/* A thread that waits for a CPU without the GVL is native, as the attach engine has it. */
static void post_sleep(rbl_slice_builder *builder, rbl_member *thread, int64_t until) {
    bool native = thread->on_cpu && builder->vantage->options.mode == RBL_MODE_WALL;
    rbl_slice_builder_charge(builder, thread, &thread->thread_sample, until, native ? INT64_MAX : 0);
}

void rbl_sched_backoff(rbl_slice_builder *builder, rbl_member *thread, int64_t until) {
    if (thread->pace.asleep && !thread->pace.blank) post_sleep(builder, thread, until - rbl_max(thread->pace.lag, 0));
}

void rbl_sched_mute(rbl_member *thread, int64_t until) {
    thread->pace.blank = thread->pace.unread = true;
    thread->pace.missed = RBL_LOSS_THROTTLED;
    thread->pace.heard = until;
}

/* A muted thread's ticks still come, and claim all of its CPU time. */
void rbl_sched_skip(rbl_slice_builder *builder, rbl_member *thread, int64_t until, int64_t cpu) {
    bool muted = thread->pace.missed == RBL_LOSS_THROTTLED;
    rbl_thread_sample nothing =
        lost(builder, thread->thread_sample.gvl_state, muted ? RBL_LOSS_THROTTLED : RBL_LOSS_RING_FULL);
    rbl_slice_builder_charge(builder, thread, &nothing, until, muted ? 0 : cpu);
    thread->pace.missed = RBL_LOSS_NONE;
    thread->pace.blank = thread->pace.asleep = false;
    thread->pace.lag = thread->pace.woke = 0;
}

/* Nothing tells when a thread woke. But its clock ticks after an interval on a CPU, unless the kernel has passed that
 * clock between threads; what that gets wrong is put right at the next switch. */
static void wake_before_tick(rbl_slice_builder *builder, rbl_member *thread, int64_t time, int64_t least) {
    rbl_sched *pace = &thread->pace;
    int64_t most = rbl_clamp(time - pace->slept, least, least + LONGEST_JIFFY);
    int64_t ran = rbl_clamp(interval_of(builder) - pace->lag, least, most);
    post_sleep(builder, thread, time - rbl_max(ran + pace->lag, 1));
    pace->woke = time - ran;
    pace->early = ran - least;
    pace->late = most - ran;
    pace->asleep = false;
}

void rbl_sched_catch_up(rbl_slice_builder *builder, rbl_member *thread, const rbl_bpf_event *event) {
    rbl_sched *pace = &thread->pace;
    int64_t time = (int64_t)event->time;
    bool ticked = event->kind == RBL_BPF_TICK;
    int64_t ran = pace->tid == (pid_t)event->tid ? (int64_t)event->runtime - pace->runtime : 0;
    ran = rbl_max(rbl_min(ran, time - pace->slept), 0);
    if (pace->blank)
        rbl_sched_skip(builder, thread, ticked ? time - interval_of(builder) : time, pace->asleep ? ran : INT64_MAX);
    if (ticked) {
        if (pace->asleep) wake_before_tick(builder, thread, time, ran);
    } else if (pace->asleep) {
        pace->lag += ran;
        rbl_sched_backoff(builder, thread, time);
    } else {
        pace->lag = time - thread->accounted;
        if (pace->woke) pace->lag -= rbl_clamp(time - ran - pace->woke, -pace->late, pace->early);
    }
    pace->heard = time;
    pace->parked = pace->unread = false;
    pace->unheard = 0;
}

void rbl_sched_tick(rbl_slice_builder *builder, rbl_member *thread, int64_t time) {
    rbl_sched *pace = &thread->pace;
    int64_t interval = interval_of(builder);
    int64_t overdue = time - interval - thread->accounted;
    if (overdue > interval / 2) {
        rbl_thread_sample missed = thread->thread_sample;
        if (overdue > rbl_tolerated_delay(interval) && !pace->missed) missed = lost(builder, missed.gvl_state, 0);
        missed.loss = pace->missed ? pace->missed : (uint8_t)RBL_LOSS_LATE;
        rbl_slice_builder_charge(builder, thread, &missed, time - interval, INT64_MAX);
    }
    rbl_slice_builder_charge(builder, thread, &thread->thread_sample, time, INT64_MAX);
    pace->missed = RBL_LOSS_NONE;
    pace->busy = thread->thread_sample;
}

void rbl_sched_sleep(rbl_member *thread, int64_t time, pid_t tid, int64_t runtime) {
    rbl_sched *pace = &thread->pace;
    pace->asleep = true;
    pace->slept = time;
    pace->tid = tid;
    pace->runtime = runtime;
    pace->woke = 0;
}

bool rbl_sched_would_show(const rbl_slice_builder *builder, const rbl_member *thread, int64_t until) {
    return rbl_sample_context_tick(builder->vantage, until - rbl_max(thread->pace.lag, 0)) > thread->accounted;
}

void rbl_sched_park(rbl_slice_builder *builder, rbl_member *thread, int64_t time) {
    rbl_sched *pace = &thread->pace;
    if (pace->blank) rbl_sched_skip(builder, thread, time, 0);
    rbl_sched_backoff(builder, thread, time);
    if (!pace->asleep) pace->lag = rbl_clamp(time - thread->accounted, 0, interval_of(builder));
    thread->thread_sample = lost(builder, RBL_GVL_RELEASED, RBL_LOSS_UNSEEN);
    thread->on_cpu = false;
    rbl_sched_sleep(thread, time, 0, 0);
    pace->heard = time;
    pace->parked = pace->unread = true;
}

/* The time after its last tick goes to that tick's stack, if it had one. */
void rbl_sched_end(rbl_slice_builder *builder, rbl_member *thread, int64_t until) {
    rbl_sched *pace = &thread->pace;
    if (pace->blank) rbl_sched_skip(builder, thread, until, pace->asleep ? 0 : INT64_MAX);
    rbl_sched_backoff(builder, thread, until);
    rbl_thread_sample tail = pace->busy.stack ? pace->busy : lost(builder, RBL_GVL_HELD, RBL_LOSS_UNSEEN);
    int64_t most = pace->asleep ? pace->lag : interval_of(builder);
    rbl_slice_builder_charge(builder, thread, &tail, rbl_min(until, thread->accounted + most), INT64_MAX);
}
