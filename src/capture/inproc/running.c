#include "capture/inproc/running.h"

#include "capture/guard.h"
#include "capture/inproc/job.h"
#include "capture/inproc/native.h"
#include "capture/inproc/public.h"
#include "capture/inproc/snapshot.h"
#include "capture/inproc/timeline.h"

#define HANDLER_PATIENCE (200 * RBL_US)

/* After a sample the thread is left alone for this many times its cost, so the program always gets on. */
enum { REST_FACTOR = 3 };

bool rbl_running_holds_gvl(const rbl_inproc_thread *thread) {
    return rbl_vm_group_holder(&rbl_engine.vm, thread->group) == thread->address;
}

static bool holds_gvl(void *thread) {
    return rbl_running_holds_gvl(thread);
}

/* While it holds the GVL the doubt stays: it may only be slow to let go. Once it has, a hook will tell of its return.
 */
static void reconsider(rbl_inproc_thread *thread) {
    bool holds = rbl_guarded(holds_gvl, thread);
    if (holds) thread->stack_sent = false;
    thread->standing = holds ? RBL_HOLDING : RBL_AWAY;
    thread->unsure = holds;
}

/* 2.7 compacts after its collection, not within it. */
static rbl_doing what_it_does(const rbl_inproc_thread *thread) {
    if (!rbl_engine.vm.layout) return rb_during_gc() ? RBL_DOING_GC : RBL_DOING_RUBY;
    rbl_vm_gc gc = rbl_vm_gc_state(&rbl_engine.vm);
    bool moving = gc.compacting && (RBL_RUBY < 300 ? !gc.running : gc.running && gc.sweeping);
    if ((!gc.running && !moving) || !rbl_vm_group_collects(&rbl_engine.vm, thread->group)) return RBL_DOING_RUBY;
    if (moving) return RBL_DOING_COMPACT;
    return gc.marking ? RBL_DOING_MARK : gc.sweeping ? RBL_DOING_SWEEP : RBL_DOING_GC;
}

/* While objects move no stack can be read, but the one that set off the GC was sent as it began. */
static rbl_loss_reason send_stack(rbl_inproc_thread *thread, rbl_stillness *still) {
    rbl_loss_reason loss = rbl_snapshot_send(thread, still);
    if (loss != RBL_LOSS_STALE) thread->gc_signature = 0;
    bool sent =
        loss == RBL_LOSS_STALE && thread->gc_signature && thread->gc_signature == rbl_snapshot_signature(thread);
    return sent ? RBL_LOSS_NONE : loss;
}

void rbl_running_settle(rbl_inproc_thread *thread) {
    if (!thread->owed_count) return;
    rbl_loss_reason loss = thread->peek.taken ? rbl_snapshot_send_peeked(thread) : RBL_LOSS_TORN;
    if (loss == RBL_LOSS_NONE) thread->gc_signature = 0;
    rbl_timeline_pay(thread, loss == RBL_LOSS_TORN ? send_stack(thread, NULL) : loss);
}

/* The last tick's peek has met no safe point since. If it is still the top of the stack, it was whole all along. */
static bool resolve_peek(rbl_inproc_thread *thread) {
    rbl_addr top = thread->peek.stack.top;
    rbl_loss_reason loss = rbl_snapshot_send_peeked(thread);
    rbl_timeline_pay(thread, loss);
    rbl_snapshot_peek(thread);
    thread->peek.taken = false;
    return loss == RBL_LOSS_NONE && thread->peek.stack.top == top;
}

static void sample_self(rbl_inproc_thread *thread, int64_t tick, const void *context) {
    rbl_doing doing = what_it_does(thread);
    bool whole = RBL_FRAMES_ARE_FENCED || doing != RBL_DOING_RUBY;
    if (thread->peek.taken && resolve_peek(thread)) whole = true;
    /* A thread's own timer is late only when the thread is not running at all. */
    rbl_timeline_owe_tick(thread, doing, tick, rbl_engine.timers);
    if (rbl_engine.native) rbl_native_send(thread, context);
    if (whole) {
        rbl_timeline_pay(thread, send_stack(thread, NULL));
    } else {
        rbl_snapshot_peek(thread);
        rbl_job_request_here(thread);
    }
}

/* The lesser of two costs, since one may include time for which the thread was preempted. */
static void rest(rbl_inproc_thread *thread, int64_t started) {
    int64_t now = rbl_now();
    int64_t cost = now - started;
    thread->rest_until = now + REST_FACTOR * rbl_min(cost, thread->last_cost);
    thread->last_cost = cost;
    rbl_add_cost(cost);
}

/* The lock's holder may be waiting for one that the interrupted code has, such as malloc's. If every signal waited,
 * at a short interval that code would never run again. */
static bool lock_in_handler(rbl_inproc_thread *thread) {
    if (!thread) return false;
    if (rbl_thread_lock_within(thread, 0)) return true;
    if (rbl_now() < thread->impatient_until) return false;
    if (rbl_thread_lock_within(thread, HANDLER_PATIENCE)) return true;
    thread->impatient_until = rbl_now() + 10 * HANDLER_PATIENCE;
    return false;
}

void rbl_running_on_signal(rbl_target *target, int64_t now, const void *context) {
    rbl_inproc_thread *thread = target->thread;
    if (!lock_in_handler(thread)) return;
    if (thread->unsure) reconsider(thread);
    int64_t tick = rbl_tick_before(now);
    if (thread->standing == RBL_HOLDING && thread->target == target && tick > rbl_timeline_horizon(thread)) {
        if (now < thread->rest_until) {
            thread->missed = RBL_LOSS_THROTTLED;
        } else {
            rbl_timeline_change(thread, RBL_HOLDING, now);
            sample_self(thread, tick, context);
            rest(thread, now);
        }
    }
    rbl_thread_unlock(thread);
}

static bool is_in_native_call(void *argument) {
    const rbl_inproc_thread *thread = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    return !rbl_running_holds_gvl(thread) && rbl_vm_word(vm, thread->address, vm->layout->th_blocking_region);
}

/* A long call pays as it goes, so that each sample has its own share. Without hooks only the poll may say where it is.
 */
static void pay_away(rbl_inproc_thread *thread, int64_t now) {
    if (thread->standing != RBL_AWAY || (!rbl_engine.hooks && !thread->stack_sent)) return;
    rbl_timeline_owe(thread, RBL_DOING_AWAY, rbl_tick_before(now));
    thread->machine = RBL_MACHINE_NONE;
    rbl_timeline_pay(thread, thread->stack_sent ? RBL_LOSS_NONE : rbl_snapshot_send(thread, NULL));
}

void rbl_running_on_cpu_signal(rbl_inproc_thread *thread, const void *context) {
    if (!lock_in_handler(thread)) return;
    int64_t now = rbl_now();
    if (rbl_thread_is_caller(thread) && !rbl_engine.paused && rbl_guarded(is_in_native_call, thread)) {
        rbl_native_send(thread, context);
        bool sent = thread->machine == RBL_MACHINE_INTERRUPTED;
        thread->machine = sent ? RBL_MACHINE_BUSY : RBL_MACHINE_OPEN;
        if (sent) (void)rbl_snapshot_send(thread, NULL);
        pay_away(thread, now);
        rbl_add_cost(rbl_now() - now);
    }
    rbl_thread_unlock(thread);
}

void rbl_running_on_safe_point(void) {
    int64_t now = rbl_now();
    rbl_inproc_thread *thread = rbl_threads_current();
    if (!rbl_engine.vm.layout) {
        rbl_public_sample(thread);
    } else if (rbl_thread_lock(thread)) {
        rbl_running_settle(thread);
        rbl_thread_unlock(thread);
    }
    if (rbl_thread_lock(thread)) {
        rest(thread, now);
        rbl_thread_unlock(thread);
    }
}

static bool is_collecting(const rbl_inproc_thread *thread) {
    return what_it_does(thread) != RBL_DOING_RUBY;
}

/* A thread in the GC, or one that has met no safe point for a whole interval, can pop no frame: the job would have to
 * run first, and that waits for the lock that we hold. So its stack can be read from here. */
static bool read_from_afar(rbl_inproc_thread *thread, int64_t tick) {
    rbl_doing doing = what_it_does(thread);
    if (doing == RBL_DOING_RUBY && !rbl_job_is_due(thread)) return false;
    if (doing != RBL_DOING_RUBY && thread->peek.taken) rbl_timeline_pay(thread, rbl_snapshot_send_peeked(thread));
    rbl_loss_reason loss = send_stack(thread, doing == RBL_DOING_RUBY ? rbl_job_is_due : is_collecting);
    if (loss == RBL_LOSS_TORN) return false;
    rbl_timeline_owe_tick(thread, doing, tick, false);
    rbl_timeline_pay(thread, loss);
    return true;
}

/* All Ractors share one queue of jobs, so only one thread is asked at a tick: the one that has waited longest. */
void rbl_running_ask(int64_t tick) {
    bool layout = rbl_engine.vm.layout;
    rbl_inproc_thread *chosen = NULL;
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (!thread->live || (thread->standing != RBL_HOLDING && !thread->unsure) || !rbl_thread_lock(thread)) continue;
        if (thread->unsure) reconsider(thread);
        if (tick < thread->rest_until) {
            thread->missed = RBL_LOSS_THROTTLED;
        } else if (thread->standing == RBL_HOLDING && !(layout && read_from_afar(thread, tick))) {
            if (!chosen || thread->accounted < chosen->accounted) chosen = thread;
        }
        rbl_thread_unlock(thread);
    }
    if (!rbl_thread_lock(chosen)) return;
    if (chosen->standing == RBL_HOLDING && tick > rbl_timeline_horizon(chosen)) {
        rbl_timeline_owe_tick(chosen, layout ? RBL_DOING_RUBY : what_it_does(chosen), tick, false);
        if (layout) rbl_snapshot_peek(chosen);
        rbl_job_request(chosen);
    }
    rbl_thread_unlock(chosen);
}
