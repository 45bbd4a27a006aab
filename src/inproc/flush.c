#include "inproc/flush.h"

#include "inproc/alloc_sampler.h"
#include "inproc/cpu_time.h"
#include "inproc/fiber_waits.h"
#include "inproc/gvl_poll.h"
#include "inproc/gvl_waits.h"
#include "inproc/io_thread.h"
#include "inproc/lock_waits.h"
#include "inproc/memory_counters.h"
#include "inproc/native_frames.h"
#include "inproc/recorder_setup.h"
#include "inproc/recordings_from_history.h"
#include "inproc/request_drain.h"
#include "inproc/ring_drain.h"
#include "inproc/ruby_compat.h"
#include "inproc/sample_own_stack.h"
#include "inproc/stack_capture.h"
#include "inproc/thread_discovery.h"
#include "inproc/time_accounting.h"
#include "inproc/timer_signals.h"

static bool is_off_gvl(const rbl_inproc_thread *thread) {
    return thread->gvl_state == RBL_GVL_WAITING || !rbl_thread_holds_gvl(thread);
}

/* Emits the time of a thread that is off the GVL. Its stack is read once and stays valid while it sleeps: with GVL
 * hooks its lock keeps it from running during the read, and without them only the poll may read it. If the stack cannot
 * be read, the time stays pending unless `exact` is set. */
static void account_released(rbl_inproc_thread *thread, int64_t until, bool exact) {
    rbl_loss_reason loss = thread->stack_sent ? RBL_LOSS_NONE : RBL_LOSS_UNSEEN;
    if (loss && thread->address && (rbl_engine.hooks || exact)) loss = rbl_capture_stack(thread, is_off_gvl);
    thread->stack_sent = loss == RBL_LOSS_NONE;
    if (loss && !exact) return;
    rbl_account_add(thread, (rbl_activity)thread->gvl_state, until);
    rbl_account_emit(thread, loss);
}

/* A thread without a sample gets one now, unless the time is too long for its present stack to stand for. */
static void account_running(rbl_inproc_thread *thread, int64_t now, bool self) {
    if (self && thread->address) {
        rbl_self_emit_pending(thread);
        bool brief = now - thread->accounted <= rbl_tolerated_delay(rbl_engine.interval);
        if (thread->last_activity == RBL_ACTIVITIES && brief) rbl_account_add(thread, RBL_ACTIVITY_RUBY, now);
        rbl_self_emit_pending(thread);
    }
    rbl_account_emit_tail(thread, now);
}

/* Before Ruby 3.2 the calling thread may still be recorded as off the GVL, if no poll has seen it run. */
void rbl_flush_before_labels(rbl_inproc_thread *thread) {
    bool self = thread->object == rb_thread_current();
    if (thread->gvl_state == RBL_GVL_HELD) {
        if (self && thread->address) rbl_self_emit_pending(thread);
    } else if (thread->stack_sent || (!self && thread->address)) {
        int64_t tick = rbl_engine.hooks ? rbl_tick_taken(rbl_now()) : rbl_poll_last_tick();
        if (tick > rbl_account_end(thread)) account_released(thread, tick, true);
    }
}

static void drain_if_filling(void) {
    if (rbl_ring_head(&rbl_engine.ring) - rbl_ring_tail(&rbl_engine.ring) > RBL_RING_SIZE / 2) rbl_drain();
}

/* Running threads emit their own time at their next tick, unless `exact` needs it now. */
static void flush_threads(int64_t until, bool exact, const rbl_inproc_thread *self, bool last) {
    rbl_buf name = {0};
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (!thread->live) continue;
        name.len = 0;
        rbl_thread_read_name(thread, &name);
        rbl_drain_announce(thread);
        if (!rbl_thread_lock(thread)) continue;
        rbl_thread_confirm_gvl(thread);
        rbl_gvl_waits_charge(thread, until);
        rbl_gvl_waits_report(thread);
        if (thread == self && thread->gvl_state != RBL_GVL_HELD) {
            account_released(thread, rbl_tick_before(until), true);
            rbl_account_set_state(thread, RBL_GVL_HELD, rbl_account_end(thread));
            thread->stack_sent = false;
            rbl_threads_note_running(thread);
        }
        if (thread->gvl_state != RBL_GVL_HELD) {
            account_released(thread, until, exact);
        } else if (exact) {
            account_running(thread, until, thread == self);
        }
        if (thread->gvl_state == RBL_GVL_RELEASED && !thread->polled.ended) rbl_lock_waits_notice(thread);
        if (last) rbl_account_emit_unsampled_cpu(thread);
        rbl_thread_unlock(thread);
        rbl_drain_rename(thread, rbl_buf_text(&name));
        drain_if_filling();
    }
    rbl_buf_free(&name);
    rbl_drain();
    rbl_fiber_waits_flush();
    rbl_lock_waits_sample(rbl_now());
    rbl_native_catch_up(until);
}

int64_t rbl_flush_catch_up(rbl_inproc_thread *self, bool last) {
    int64_t now = rbl_now();
    if (!rbl_engine.active || rbl_engine.paused) return now;
    if (rbl_engine.vm.layout && !rbl_engine.hooks) rbl_poll_recount();
    flush_threads(now, true, self, last);
    return now;
}

void rbl_flush_cut(rbl_recording *recording, int64_t until, bool finished) {
    if (!recording->running) return;
    if (recording->keeps_history) {
        rbl_deferred_trim(recording, finished || rbl_drain_tables_are_full());
        rbl_recorder_cut(recording->recorder, until, 0, finished);
        return;
    }
    rbl_allocations_flush(recording);
    rbl_request_drain_flush(recording);
    if (finished) rbl_memory_record(recording, until);
    int64_t cost = rbl_engine.cost;
    rbl_recorder_cut(recording->recorder, until, cost - recording->cost, finished);
    recording->cost = cost;
    rbl_io_deliver(recording->io, (recording->owner ? recording->owner : recording)->recorder);
}

/* A wall-clock signal can cut a blocking call short, so it is sent only if every wall or cpu recording asks for it. */
void rbl_flush_reconfigure(bool anew) {
    int64_t interval = INT64_MAX;
    bool signals = rbl_engine.vm.layout != NULL;
    bool asked = false;
    bool cpu_signals = true;
    bool wants_cpu = false;
    bool wants_wall = false;
    uint8_t native = 0;
    for (const rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (!recording->running) continue;
        interval = rbl_min(interval, recording->interval);
        bool timed = !rbl_mode_counts_objects(recording->mode);
        signals &=
            recording->scheduler == RBL_SCHEDULER_SIGNAL || (recording->scheduler == RBL_SCHEDULER_AUTO && !timed);
        asked |= timed && recording->scheduler == RBL_SCHEDULER_SIGNAL;
        cpu_signals &= recording->scheduler != RBL_SCHEDULER_THREAD;
        wants_cpu |= timed;
        wants_wall |= recording->mode == RBL_MODE_WALL;
        if (recording->native) native |= 1U << recording->native;
    }
    signals &= asked;
    rbl_engine.wants_wall = wants_wall;
    cpu_signals &= wants_cpu;
    /* Nothing changes for most profiles of a server that profiles many requests. */
    if (!anew && interval == rbl_engine.interval && signals == rbl_engine.signals &&
        cpu_signals == rbl_engine.cpu_signals && wants_cpu == rbl_engine.wants_cpu && native == rbl_engine.native) {
        return;
    }
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread && wants_cpu && !rbl_engine.wants_cpu;
         thread = thread->next) {
        if (!thread->live || !rbl_thread_lock(thread)) continue;
        rbl_cpu_time_reset(thread);
        rbl_thread_unlock(thread);
    }
    rbl_engine.paused = interval == INT64_MAX;
    if (!rbl_engine.paused) rbl_engine.interval = interval;
    rbl_engine.wants_cpu = wants_cpu;
    rbl_engine.cpu_signals = cpu_signals;
    rbl_engine.signals = signals && !rbl_engine.paused && rbl_signals_install();
    rbl_engine.timers = RBL_LINUX && rbl_engine.hooks && rbl_engine.signals;
    rbl_signals_update_timers();
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread && rbl_engine.timers; thread = thread->next) {
        rbl_signal_target *target = thread->live && thread->gvl_state == RBL_GVL_HELD ? thread->target : NULL;
        if (target && target != &thread->own_target) rbl_signals_start_timer(target);
    }
    rbl_engine.native = native;
    if (!native) rbl_native_stop(false);
    rbl_native_reconfigure();
    rbl_wakeup_notify(&rbl_engine.wakeup);
}

static bool is_overdue(const rbl_recording *recording, int64_t now) {
    return recording->running && recording->deadline && now >= recording->deadline;
}

static bool is_rotating(const rbl_recording *recording) {
    return recording->running && !recording->rotation_failed && rbl_io_has_segment(recording->io);
}

/* The next segment begins at the moment that the last one ended. */
static void rotate(rbl_recording *recording, int64_t now) {
    rbl_recorder *ended = recording->recorder;
    if (rbl_recorder_setup(recording, now, Qnil)) {
        rbl_memory_record(recording, now);
        rbl_flush_cut(recording, now, false); /* so that the new file is readable at once */
    } else {
        recording->recorder = ended;
        recording->rotation_failed = true;
    }
}

/* While the disk is behind, samples wait in the recorder, and go out as one larger chunk. A companion cannot tell,
 * since its owner has just been cut. */
static bool can_wait(const rbl_recording *recording) {
    return !recording->owner && !rbl_io_wait(recording->io, 0) && !rbl_recorder_is_full(recording->recorder);
}

static void cut_exactly(rbl_recording *recording, int64_t now) {
    bool overdue = is_overdue(recording, now);
    bool rotating = is_rotating(recording);
    rbl_flush_cut(recording, now, overdue || rotating);
    recording->running &= !overdue;
    if (!recording->running) return;
    if (recording->next_interval != recording->interval && !rotating)
        rbl_recorder_change_interval(recording->recorder, now, recording->next_interval);
    recording->interval = recording->next_interval;
    if (rotating) rotate(recording, now);
}

int64_t rbl_flush_deadline(void) {
    int64_t deadline = INT64_MAX;
    for (const rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (!recording->running) continue;
        deadline =
            rbl_min(deadline, rbl_min(recording->overhead.due, recording->deadline ? recording->deadline : INT64_MAX));
        if (rbl_recorder_is_full(recording->recorder) || is_rotating(recording)) deadline = 0;
    }
    return deadline;
}

int64_t rbl_flush_prepare_segments(int64_t now) {
    int64_t next = INT64_MAX;
    for (rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (!recording->running || !recording->period) continue;
        if (now >= recording->rotates_at) {
            recording->rotates_at = now + recording->period;
            recording->rotation_failed = false;
            rbl_io_prepare_segment(recording->io);
        }
        next = rbl_min(next, recording->rotates_at);
    }
    return next;
}

int64_t rbl_flush_due(void) {
    int64_t now = rbl_now();
    bool exact = false;
    for (rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        recording->next_interval =
            recording->running ? rbl_overhead_review(&recording->overhead, recording->interval, now, rbl_engine.cost)
                               : 0;
        exact |= is_overdue(recording, now) || is_rotating(recording) ||
                 (recording->running && recording->next_interval != recording->interval);
    }
    if (exact) {
        now = rbl_flush_catch_up(NULL, false);
    } else if (!rbl_engine.paused) {
        bool polled = rbl_engine.vm.layout && !rbl_engine.hooks;
        flush_threads(polled ? rbl_poll_recount() : rbl_tick_taken(now), false, NULL, false);
    }
    bool renewing = rbl_drain_tables_are_full();
    for (rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (exact) cut_exactly(recording, now);
        if (!exact && recording->running && (renewing || !can_wait(recording))) rbl_flush_cut(recording, now, false);
    }
    if (renewing) rbl_drain_renew_tables();
    if (exact) rbl_flush_reconfigure(false);
    return rbl_flush_deadline();
}
