#include "inproc/sample_gvl_holders.h"

#include "base/fault_guard.h"
#include "inproc/cpu_time.h"
#include "inproc/jit_code.h"
#include "inproc/native_frames.h"
#include "inproc/postponed_job.h"
#include "inproc/ring_drain.h"
#include "inproc/ruby_compat.h"
#include "inproc/sample_own_stack.h"
#include "inproc/time_accounting.h"
#include "inproc/timer_signals.h"

/* A thread that has used no CPU for this long in a C method is blocked there, and not just preempted. */
#define BLOCKED_AFTER (50 * RBL_MS)

/* Pending time waits this long for a CPU clock's signal to supply its native frames. */
#define CPU_SIGNAL_TIMEOUT (200 * RBL_MS)

/* The kernel checks CPU timers only at its own tick, so a shorter period would gain little. */
#define SHORTEST_LINE_PERIOD (2 * RBL_MS)

/* A worker that preempts a thread at once is running within this time of its tick. */
#define PREEMPTION_LATENCY (20 * RBL_US)

/* Less CPU time than this may be the kernel's, as it preempts the thread. */
#define LEAST_PROGRESS (RBL_FRAMES_ARE_FENCED ? 1 : 50 * RBL_US)

typedef struct {
    int64_t tick;
    rbl_inproc_thread *chosen; /* the thread that will be asked to run the postponed job */
    bool chosen_unchanged;
    bool new_thread;             /* a thread needs a timer on its CPU clock */
    bool blocked;                /* a thread has blocked with the GVL, and its native stack should be read now */
    rbl_signal_target *compiled; /* of a thread that is in compiled code, and takes no line samples yet */
} sampling;

static bool holds_gvl(void *thread) {
    return rbl_thread_holds_gvl(thread);
}

static bool is_collecting(const rbl_inproc_thread *thread) {
    return rbl_thread_activity(thread) != RBL_ACTIVITY_RUBY;
}

/* The CPU time that the thread has used since the last tick that saw it; negative if that is not known. */
static int64_t cpu_since_last_tick(rbl_inproc_thread *thread) {
    int64_t before = rbl_max(thread->tick_cpu, thread->cpu_time.reading);
    thread->tick_cpu = rbl_cpu_time_clock(thread);
    return before > 0 && thread->tick_cpu >= before ? thread->tick_cpu - before : -1;
}

/* Call this before the tick is added. The CPU clock is read again only in a C method, which alone can enter the kernel.
 */
static void note_top_frame(rbl_inproc_thread *thread, int64_t tick) {
    rbl_capture_top_frame(thread);
    int64_t due = rbl_min(tick, rbl_account_end(thread) + rbl_engine.interval);
    thread->peek.delayed = !thread->peek.top.iseq && rbl_now() - due > PREEMPTION_LATENCY &&
                           rbl_cpu_time_clock(thread) == thread->tick_cpu;
}

static void emit(rbl_inproc_thread *thread, rbl_activity activity, int64_t tick, bool unchanged, rbl_loss_reason loss) {
    rbl_account_add_tick(thread, activity, tick, unchanged);
    rbl_account_emit(thread, loss);
}

/* Emits the previous tick under the top frame noted then, before the thread entered this GC or call. */
static void emit_peeked(rbl_inproc_thread *thread, rbl_stability_check *still) {
    if (!thread->peek.taken) return;
    thread->native_stack = RBL_NATIVE_STACK_NONE;
    rbl_loss_reason loss = rbl_capture_peeked_stack(thread, still);
    if (loss != RBL_LOSS_TORN && loss != RBL_LOSS_STALE) rbl_account_emit(thread, loss);
}

/* A thread that is in the GC cannot pop a frame, so the worker can read its stack. */
static bool read_in_gc(rbl_inproc_thread *thread, int64_t tick, bool unchanged) {
    rbl_activity activity = rbl_thread_activity(thread);
    if (activity == RBL_ACTIVITY_RUBY) return false;
    emit_peeked(thread, is_collecting);
    thread->native_stack = RBL_NATIVE_STACK_NONE;
    rbl_loss_reason loss = rbl_capture_running_stack(thread, is_collecting);
    if (loss != RBL_LOSS_TORN) emit(thread, activity, tick, unchanged, loss);
    return loss != RBL_LOSS_TORN;
}

/* The frame that the last tick noted does not tell: a call has no safe point before it. */
static bool is_blocked_in_c(const rbl_inproc_thread *thread, int64_t tick) {
    return tick - thread->stalled_since >= BLOCKED_AFTER && rbl_capture_top_is_c(thread);
}

/* A thread that has met no safe point since the last tick cannot pop a frame: the postponed job would run first, and
 * would wait for the lock that we hold. Where frames are not fenced, a preempted thread may have half pushed one, so
 * its time stays pending. */
static void read_before_safe_point(rbl_inproc_thread *thread, bool on_cpu, sampling *state) {
    if (on_cpu || !thread->stalled_since) thread->stalled_since = on_cpu ? 0 : state->tick;
    if (!on_cpu && thread->stall_sent) {
        emit(thread, RBL_ACTIVITY_RUBY, state->tick, true, RBL_LOSS_NONE);
        return;
    }
    rbl_loss_reason loss = RBL_LOSS_TORN;
    if (on_cpu || RBL_FRAMES_ARE_FENCED || rbl_engine.native || is_blocked_in_c(thread, state->tick)) {
        if (on_cpu) emit_peeked(thread, rbl_job_is_due);
        thread->native_stack = on_cpu ? RBL_NATIVE_STACK_NONE : RBL_NATIVE_STACK_UNSET;
        loss = rbl_capture_running_stack(thread, rbl_job_is_due);
    }
    rbl_account_add_tick(thread, RBL_ACTIVITY_RUBY, state->tick, true);
    if (loss != RBL_LOSS_TORN) rbl_account_emit(thread, loss);
    thread->stall_sent = !on_cpu && loss == RBL_LOSS_NONE;
    state->blocked |= thread->stall_sent;
}

/* An interrupt makes JIT-compiled code finish its method and its callers in the interpreter, which can slow a loop
 * several times. And our job cannot run inside another, such as a finalizer. So in both cases the stack is read without
 * an interrupt. */
static bool read_uninterrupted(rbl_inproc_thread *thread, int64_t tick, bool unchanged) {
    if (thread->pending_count) return false;
    note_top_frame(thread, tick);
    thread->peek.taken = false;
    bool masked = rbl_job_is_masked(thread);
    if (!thread->peek.in_jit && !masked) return false;
    bool sent = rbl_capture_without_stopping(thread);
    if (sent || masked) emit(thread, RBL_ACTIVITY_RUBY, tick, unchanged, sent ? RBL_LOSS_NONE : RBL_LOSS_TORN);
    return sent || masked;
}

static void consider(rbl_inproc_thread *thread, void *context) {
    sampling *state = context;
    bool layout = rbl_engine.vm.layout;
    rbl_thread_confirm_gvl(thread);
    if (thread->gvl_state != RBL_GVL_HELD || state->tick <= rbl_account_end(thread)) return;
    if (layout && !rbl_guarded(holds_gvl, thread)) return;
    if (state->tick < thread->backoff_until) {
        thread->missed = RBL_LOSS_THROTTLED;
        return;
    }
    if (thread->peek.in_jit && rbl_signals_may_want_timer(thread)) state->compiled = thread->target;
    /* A cgroup's CPU limit stops the worker and the thread together, so the stack is still valid for the whole gap. */
    int64_t cpu = cpu_since_last_tick(thread);
    bool unchanged = cpu >= 0 && cpu <= rbl_tolerated_delay(rbl_engine.interval);
    bool due = layout && rbl_job_is_due(thread);
    if (!due) thread->stalled_since = thread->stall_sent = 0;
    state->new_thread |= rbl_engine.native && !thread->has_cpu_timer;
    thread->has_cpu_timer = rbl_engine.native;
    bool asleep = rbl_engine.native && due && cpu == 0 && (thread->stall_sent || rbl_native_is_asleep(thread->tid));
    bool awaits_signal = rbl_engine.native && !asleep && state->tick - thread->accounted < CPU_SIGNAL_TIMEOUT;
    if (awaits_signal && (due || is_collecting(thread))) {
        thread->stalled_since = thread->stall_sent = 0;
        rbl_account_add_tick(thread, rbl_thread_activity(thread), state->tick, due || unchanged);
        if (!thread->peek.taken) rbl_capture_top_frame(thread);
        if (!due) rbl_job_request(thread);
        return;
    }
    if (layout && read_in_gc(thread, state->tick, unchanged)) return;
    if (due) {
        read_before_safe_point(thread, rbl_engine.native ? !asleep : cpu < 0 || cpu >= LEAST_PROGRESS, state);
    } else if (!(layout && read_uninterrupted(thread, state->tick, unchanged)) &&
               (!state->chosen || thread->accounted < state->chosen->accounted)) {
        state->chosen = thread;
        state->chosen_unchanged = unchanged;
    }
}

/* The period is half the interval, so that a line sample falls between any two ticks. */
static void start_line_samples(rbl_signal_target *target) {
    static rbl_retry retry;
    if (!rbl_engine.cpu_signals || !rbl_retry_is_due(&retry) || !rbl_jit_code_find()) return;
    if (!rbl_signals_start_cpu_timer(target, rbl_max(rbl_engine.interval / 2, SHORTEST_LINE_PERIOD)))
        rbl_retry_later(&retry);
}

/* All Ractors share one queue of jobs, so only one thread is asked at a tick: the one that has waited longest. */
bool rbl_tick_sample(int64_t tick) {
    sampling state = {.tick = tick};
    bool any = rbl_threads_each_running(consider, &state);
    rbl_inproc_thread *thread = state.chosen;
    if (rbl_thread_lock(thread)) {
        if (thread->gvl_state == RBL_GVL_HELD && tick > rbl_account_end(thread)) {
            bool layout = rbl_engine.vm.layout;
            /* The thread has passed safe points without running the job, so its stack at the pending ticks is unknown.
             */
            if (layout && rbl_account_end(thread) - thread->accounted > rbl_tolerated_delay(rbl_engine.interval))
                rbl_account_emit(thread, RBL_LOSS_UNSEEN);
            if (layout) note_top_frame(thread, tick);
            rbl_account_add_tick(thread, layout ? RBL_ACTIVITY_RUBY : rbl_thread_activity(thread), tick,
                                 state.chosen_unchanged);
            rbl_job_request(thread);
            /* Only CPU time after the request shows that the thread is in a long call. */
            if (!RBL_FRAMES_ARE_FENCED && thread->peek.in_jit) thread->tick_cpu = rbl_cpu_time_clock(thread);
        }
        rbl_thread_unlock(thread);
    }
    if (state.blocked && rbl_engine.native && !rbl_heap_is_moving()) rbl_drain();
    if (state.compiled) start_line_samples(state.compiled);
    if (state.new_thread) rbl_native_find_threads();
    return any;
}
