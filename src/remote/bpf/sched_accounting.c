#include "remote/bpf/sched_accounting.h"

#include "record/synthetic_frames.h"

/* The kernel brings a running thread's CPU time up to date at least this often. */
#define LONGEST_JIFFY (10 * RBL_MS)

static int64_t interval_of(const rbl_ledger *ledger) {
    return ledger->vantage->options.interval;
}

static rbl_sight lost(const rbl_ledger *ledger, uint8_t standing, rbl_loss_reason loss) {
    return (rbl_sight){.stack = rbl_push_lost(ledger->tables, 0), .standing = standing, .loss = (uint8_t)loss};
}

/* A thread that waits for a CPU without the GVL is native, as the attach engine has it. */
static void post_sleep(rbl_ledger *ledger, rbl_member *thread, int64_t until) {
    bool native = thread->on_cpu && ledger->vantage->options.mode == RBL_MODE_WALL;
    rbl_ledger_charge(ledger, thread, &thread->sight, until, native ? INT64_MAX : 0);
}

void rbl_pace_rest(rbl_ledger *ledger, rbl_member *thread, int64_t until) {
    if (thread->pace.asleep && !thread->pace.blank) post_sleep(ledger, thread, until - rbl_max(thread->pace.lag, 0));
}

void rbl_pace_mute(rbl_member *thread, int64_t until) {
    thread->pace.blank = thread->pace.unread = true;
    thread->pace.missed = RBL_LOSS_THROTTLED;
    thread->pace.heard = until;
}

/* A muted thread's ticks still come, and claim all of its CPU time. */
void rbl_pace_skip(rbl_ledger *ledger, rbl_member *thread, int64_t until, int64_t cpu) {
    bool muted = thread->pace.missed == RBL_LOSS_THROTTLED;
    rbl_sight nothing = lost(ledger, thread->sight.standing, muted ? RBL_LOSS_THROTTLED : RBL_LOSS_RING_FULL);
    rbl_ledger_charge(ledger, thread, &nothing, until, muted ? 0 : cpu);
    thread->pace.missed = RBL_LOSS_NONE;
    thread->pace.blank = thread->pace.asleep = false;
    thread->pace.lag = thread->pace.woke = 0;
}

/* Nothing tells when a thread woke. But its clock ticks after an interval on a CPU, unless the kernel has passed that
 * clock between threads; what that gets wrong is put right at the next switch. */
static void wake_before_tick(rbl_ledger *ledger, rbl_member *thread, int64_t time, int64_t least) {
    rbl_pace *pace = &thread->pace;
    int64_t most = rbl_clamp(time - pace->slept, least, least + LONGEST_JIFFY);
    int64_t ran = rbl_clamp(interval_of(ledger) - pace->lag, least, most);
    post_sleep(ledger, thread, time - rbl_max(ran + pace->lag, 1));
    pace->woke = time - ran;
    pace->early = ran - least;
    pace->late = most - ran;
    pace->asleep = false;
}

void rbl_pace_catch_up(rbl_ledger *ledger, rbl_member *thread, const rbl_bpf_event *event) {
    rbl_pace *pace = &thread->pace;
    int64_t time = (int64_t)event->time;
    bool ticked = event->kind == RBL_BPF_TICK;
    int64_t ran = pace->tid == (pid_t)event->tid ? (int64_t)event->runtime - pace->runtime : 0;
    ran = rbl_max(rbl_min(ran, time - pace->slept), 0);
    if (pace->blank)
        rbl_pace_skip(ledger, thread, ticked ? time - interval_of(ledger) : time, pace->asleep ? ran : INT64_MAX);
    if (ticked) {
        if (pace->asleep) wake_before_tick(ledger, thread, time, ran);
    } else if (pace->asleep) {
        pace->lag += ran;
        rbl_pace_rest(ledger, thread, time);
    } else {
        pace->lag = time - thread->accounted;
        if (pace->woke) pace->lag -= rbl_clamp(time - ran - pace->woke, -pace->late, pace->early);
    }
    pace->heard = time;
    pace->parked = pace->unread = false;
    pace->unheard = 0;
}

void rbl_pace_tick(rbl_ledger *ledger, rbl_member *thread, int64_t time) {
    rbl_pace *pace = &thread->pace;
    int64_t interval = interval_of(ledger);
    int64_t overdue = time - interval - thread->accounted;
    if (overdue > interval / 2) {
        rbl_sight missed = thread->sight;
        if (overdue > rbl_tolerated_delay(interval) && !pace->missed) missed = lost(ledger, missed.standing, 0);
        missed.loss = pace->missed ? pace->missed : (uint8_t)RBL_LOSS_LATE;
        rbl_ledger_charge(ledger, thread, &missed, time - interval, INT64_MAX);
    }
    rbl_ledger_charge(ledger, thread, &thread->sight, time, INT64_MAX);
    pace->missed = RBL_LOSS_NONE;
    pace->busy = thread->sight;
}

void rbl_pace_sleep(rbl_member *thread, int64_t time, pid_t tid, int64_t runtime) {
    rbl_pace *pace = &thread->pace;
    pace->asleep = true;
    pace->slept = time;
    pace->tid = tid;
    pace->runtime = runtime;
    pace->woke = 0;
}

bool rbl_pace_would_show(const rbl_ledger *ledger, const rbl_member *thread, int64_t until) {
    return rbl_vantage_tick(ledger->vantage, until - rbl_max(thread->pace.lag, 0)) > thread->accounted;
}

void rbl_pace_park(rbl_ledger *ledger, rbl_member *thread, int64_t time) {
    rbl_pace *pace = &thread->pace;
    if (pace->blank) rbl_pace_skip(ledger, thread, time, 0);
    rbl_pace_rest(ledger, thread, time);
    if (!pace->asleep) pace->lag = rbl_clamp(time - thread->accounted, 0, interval_of(ledger));
    thread->sight = lost(ledger, RBL_AWAY, RBL_LOSS_UNSEEN);
    thread->on_cpu = false;
    rbl_pace_sleep(thread, time, 0, 0);
    pace->heard = time;
    pace->parked = pace->unread = true;
}

/* The time after its last tick goes to that tick's stack, if it had one. */
void rbl_pace_end(rbl_ledger *ledger, rbl_member *thread, int64_t until) {
    rbl_pace *pace = &thread->pace;
    if (pace->blank) rbl_pace_skip(ledger, thread, until, pace->asleep ? 0 : INT64_MAX);
    rbl_pace_rest(ledger, thread, until);
    rbl_sight tail = pace->busy.stack ? pace->busy : lost(ledger, RBL_HOLDING, RBL_LOSS_UNSEEN);
    int64_t most = pace->asleep ? pace->lag : interval_of(ledger);
    rbl_ledger_charge(ledger, thread, &tail, rbl_min(until, thread->accounted + most), INT64_MAX);
}
