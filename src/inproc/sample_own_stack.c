#include "inproc/sample_own_stack.h"

#include "base/fault_guard.h"
#include "inproc/fallback_walker.h"
#include "inproc/native_frames.h"
#include "inproc/postponed_job.h"
#include "inproc/ruby_compat.h"
#include "inproc/stack_capture.h"
#include "inproc/time_accounting.h"

#define HANDLER_TIMEOUT (200 * RBL_US)

/* After a sample, the thread is not sampled for this many times the sample's cost, so the program always makes
 * progress. */
enum { BACKOFF_FACTOR = 3 };

bool rbl_thread_holds_gvl(const rbl_inproc_thread *thread) {
    return rbl_vm_ractor_holder(&rbl_engine.vm, thread->ractor_addr) == thread->address;
}

static bool holds_gvl(void *thread) {
    return rbl_thread_holds_gvl(thread);
}

/* The GVL state of a thread that still holds the GVL stays unconfirmed, since it may be about to release it. Once it
 * has, a hook reports when it takes the GVL again. */
void rbl_thread_confirm_gvl(rbl_inproc_thread *thread) {
    if (!thread->gvl_uncertain) return;
    bool holds = rbl_guarded(holds_gvl, thread);
    if (holds) thread->stack_sent = false;
    thread->gvl_state = holds ? RBL_GVL_HELD : RBL_GVL_RELEASED;
    thread->gvl_uncertain = holds;
}

/* Ruby 2.7 compacts after its collection, not during it. */
rbl_activity rbl_thread_activity(const rbl_inproc_thread *thread) {
    if (!rbl_engine.vm.layout) return rb_during_gc() ? RBL_ACTIVITY_GC : RBL_ACTIVITY_RUBY;
    rbl_vm_gc gc = rbl_vm_gc_state(&rbl_engine.vm);
    bool moving = gc.compacting && (RBL_RUBY < 300 ? !gc.running : gc.running && gc.sweeping);
    if ((!gc.running && !moving) || !rbl_vm_ractor_collects(&rbl_engine.vm, thread->ractor_addr))
        return RBL_ACTIVITY_RUBY;
    if (moving) return RBL_ACTIVITY_COMPACT;
    return gc.marking ? RBL_ACTIVITY_MARK : gc.sweeping ? RBL_ACTIVITY_SWEEP : RBL_ACTIVITY_GC;
}

/* No stack can be read while objects move, but the stack that triggered the compaction was sent before it began. */
rbl_loss_reason rbl_capture_running_stack(rbl_inproc_thread *thread, rbl_stability_check *still) {
    rbl_loss_reason loss = rbl_capture_stack(thread, still);
    if (loss != RBL_LOSS_STALE) thread->gc_signature = 0;
    bool sent = loss == RBL_LOSS_STALE && thread->gc_signature && thread->gc_signature == rbl_capture_signature(thread);
    return sent ? RBL_LOSS_NONE : loss;
}

void rbl_self_emit_pending(rbl_inproc_thread *thread) {
    if (!thread->pending_count) return;
    rbl_loss_reason loss = thread->peek.taken ? rbl_capture_peeked_stack(thread, NULL) : RBL_LOSS_TORN;
    if (loss == RBL_LOSS_NONE) thread->gc_signature = 0;
    rbl_account_emit(thread, loss == RBL_LOSS_TORN ? rbl_capture_running_stack(thread, NULL) : loss);
}

/* The thread has met no safe point since the last tick noted its top frame. If that frame is still on top, it was not
 * half pushed. */
static bool resolve_peek(rbl_inproc_thread *thread) {
    rbl_addr top = thread->peek.stack.top;
    rbl_loss_reason loss = rbl_capture_peeked_stack(thread, NULL);
    rbl_account_emit(thread, loss);
    rbl_capture_top_frame(thread);
    thread->peek.taken = false;
    return loss == RBL_LOSS_NONE && thread->peek.stack.top == top;
}

static void sample_self(rbl_inproc_thread *thread, int64_t tick, const void *context) {
    rbl_activity activity = rbl_thread_activity(thread);
    bool whole = RBL_FRAMES_ARE_FENCED || activity != RBL_ACTIVITY_RUBY;
    if (thread->peek.taken && resolve_peek(thread)) whole = true;
    /* A thread's own timer is late only when the thread is not running at all. */
    rbl_account_add_tick(thread, activity, tick, rbl_engine.timers);
    if (rbl_engine.native) rbl_native_send(thread, context);
    if (whole) {
        rbl_account_emit(thread, rbl_capture_running_stack(thread, NULL));
    } else {
        rbl_capture_top_frame(thread);
        rbl_job_request_here(thread);
    }
}

/* Uses the lesser of the last two costs, since one may include time for which the thread was preempted. */
static void back_off(rbl_inproc_thread *thread, int64_t started) {
    int64_t now = rbl_now();
    int64_t cost = now - started;
    thread->backoff_until = now + BACKOFF_FACTOR * rbl_min(cost, thread->last_cost);
    thread->last_cost = cost;
    rbl_add_cost(cost);
}

/* The lock's holder may be waiting for a lock that the interrupted code holds, such as malloc's. If every signal
 * waited, at a short interval that code would never run again. */
static bool lock_in_handler(rbl_inproc_thread *thread) {
    if (!thread) return false;
    if (rbl_thread_lock_within(thread, 0)) return true;
    if (rbl_now() < thread->no_wait_until) return false;
    if (rbl_thread_lock_within(thread, HANDLER_TIMEOUT)) return true;
    thread->no_wait_until = rbl_now() + 10 * HANDLER_TIMEOUT;
    return false;
}

void rbl_self_sample_on_signal(rbl_signal_target *target, int64_t now, const void *context) {
    rbl_inproc_thread *thread = target->thread;
    if (!lock_in_handler(thread)) return;
    rbl_thread_confirm_gvl(thread);
    int64_t tick = rbl_tick_before(now);
    if (thread->gvl_state == RBL_GVL_HELD && thread->target == target && tick > rbl_account_end(thread)) {
        if (now < thread->backoff_until) {
            thread->missed = RBL_LOSS_THROTTLED;
        } else {
            rbl_account_set_state(thread, RBL_GVL_HELD, now);
            thread->interrupted = context;
            sample_self(thread, tick, context);
            thread->interrupted = NULL;
            back_off(thread, now);
        }
    }
    rbl_thread_unlock(thread);
}

void rbl_self_sample_line(rbl_signal_target *target, int64_t now, const void *context) {
    rbl_inproc_thread *thread = target->thread;
    if (rbl_engine.paused || !lock_in_handler(thread)) return;
    if (thread->target == target && rbl_guarded(holds_gvl, thread) &&
        rbl_thread_activity(thread) == RBL_ACTIVITY_RUBY) {
        thread->interrupted = context;
        rbl_capture_line_sample(thread);
        thread->interrupted = NULL;
    }
    rbl_thread_unlock(thread);
    rbl_add_cost(rbl_now() - now);
}

static bool is_in_native_call(void *argument) {
    const rbl_inproc_thread *thread = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    return !rbl_thread_holds_gvl(thread) && rbl_vm_word(vm, thread->address, vm->layout->th_blocking_region);
}

/* Emits time at each signal during a long call without the GVL, so that each native stack gets its share. Without GVL
 * hooks, only the poll may send the Ruby stack. */
static void emit_released(rbl_inproc_thread *thread, int64_t now) {
    if (thread->gvl_state != RBL_GVL_RELEASED || (!rbl_engine.hooks && !thread->stack_sent)) return;
    rbl_account_add(thread, RBL_ACTIVITY_RELEASED, rbl_tick_before(now));
    thread->native_stack = RBL_NATIVE_STACK_NONE;
    rbl_account_emit(thread, thread->stack_sent ? RBL_LOSS_NONE : rbl_capture_stack(thread, NULL));
}

static bool is_job_due(void *thread) {
    return rbl_job_is_due(thread);
}

/* The thread has met no safe point since its pending ticks, so they were all in the current call. */
static void emit_held(rbl_inproc_thread *thread) {
    if (!thread->peek.taken || !rbl_guarded(is_job_due, thread)) return;
    thread->native_stack = RBL_NATIVE_STACK_NONE;
    if (rbl_capture_peeked_stack(thread, NULL) == RBL_LOSS_NONE) rbl_account_emit(thread, RBL_LOSS_NONE);
}

void rbl_self_sample_on_cpu_signal(rbl_inproc_thread *thread, const void *context) {
    if (!lock_in_handler(thread)) return;
    int64_t now = rbl_now();
    bool own = rbl_thread_is_caller(thread) && !rbl_engine.paused;
    bool away = own && rbl_guarded(is_in_native_call, thread);
    if (away || (own && !rbl_engine.signals && rbl_guarded(holds_gvl, thread))) {
        rbl_native_send(thread, context);
        bool sent = thread->native_stack == RBL_NATIVE_STACK_INTERRUPTED;
        thread->native_stack = sent ? RBL_NATIVE_STACK_ON_CPU : RBL_NATIVE_STACK_UNSET;
        thread->busy_activity = away ? RBL_ACTIVITY_RELEASED : rbl_thread_activity(thread);
        if (sent) (void)rbl_capture_stack(thread, NULL);
        if (away) emit_released(thread, now);
        if (!away && sent) emit_held(thread);
        rbl_add_cost(rbl_now() - now);
    }
    rbl_thread_unlock(thread);
}

void rbl_self_sample_on_safe_point(void) {
    int64_t now = rbl_now();
    rbl_inproc_thread *thread = rbl_threads_current();
    if (!rbl_engine.vm.layout) rbl_fallback_sample(thread);
    if (!rbl_thread_lock(thread)) return;
    if (rbl_engine.vm.layout) rbl_self_emit_pending(thread);
    back_off(thread, now);
    rbl_thread_unlock(thread);
}

void rbl_self_sample_on_full_stack(void) {
    rbl_inproc_thread *thread = rbl_threads_find(rb_thread_current());
    if (!rbl_thread_lock(thread)) return;
    rbl_account_emit(thread, RBL_LOSS_STACK_FULL);
    rbl_thread_unlock(thread);
}
