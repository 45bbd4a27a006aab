#include "inproc/gvl_hooks.h"

#include "inproc/request_objects.h"
#include "inproc/ruby_compat.h"

#if RBL_RUBY >= 302

#include "base/fault_guard.h"
#include "inproc/cpu_time.h"
#include "inproc/gvl_waits.h"
#include "inproc/lock_waits.h"
#include "inproc/postponed_job.h"
#include "inproc/sample_own_stack.h"
#include "inproc/thread_discovery.h"
#include "inproc/time_accounting.h"
#include "inproc/timer_signals.h"

#include <errno.h>

/* Programs pass the GVL 100,000 times a second, so only one hook in TIMED_EVERY is timed. */
enum { TIMED_EVERY = 31, HOLDER_SLOTS = 64 };
#define BRIEF_HOLD (30 * RBL_US)
#define LONGEST_UNREAD (3 * RBL_MS)
#define LONGEST_HOOK (50 * RBL_US)

static struct {
    rb_internal_thread_event_hook_t *hook;
    bool inherited;
    bool m_n;                                           /* M:N threads are enabled in the main Ractor too */
    _Atomic(rbl_inproc_thread *) holders[HOLDER_SLOTS]; /* 3.2 only: the last holder of each GVL */
} hooks;

#if RBL_RUBY >= 303

static rbl_inproc_thread *subject(const rb_internal_thread_event_data_t *data, rbl_gvl_state gvl_state, int64_t now) {
    rbl_inproc_thread *thread = rbl_threads_find(data->thread);
    return thread ? thread : rbl_threads_add(data->thread, rbl_thread_address(data->thread), gvl_state, now);
}

#else

/* Ruby 3.2 does not say which thread an event is about, but it is always the calling one. A new thread is not yet
 * Thread.current. */
static rbl_inproc_thread *subject(const rb_internal_thread_event_data_t *data, rbl_gvl_state gvl_state, int64_t now) {
    (void)data;
    rbl_signal_target *target = rbl_signals_own_target();
    rbl_inproc_thread *thread = target ? target->thread : NULL;
    if (thread && thread->live && thread->target == target) return thread;
    /* A thread that was asleep when the sampler started has a record, but no signal target. */
    thread = ruby_native_thread_p() ? rbl_threads_find(rb_thread_current()) : NULL;
    return thread && rbl_thread_is_caller(thread) ? thread : rbl_discover_self(gvl_state, now);
}

#endif

/* Without a layout only the postponed job can take a stack. */
static void emit(rbl_inproc_thread *thread) {
    if (!thread->pending_count) return;
    if (thread->stack_sent) {
        rbl_account_emit(thread, RBL_LOSS_NONE);
    } else if (thread->address) {
        rbl_self_emit_pending(thread);
    } else if (thread->gvl_state == RBL_GVL_HELD) {
        rbl_job_request_here(NULL);
    }
}

/* The thread may release the GVL before the last tick has sampled it. */
static void on_release(rbl_inproc_thread *thread, rbl_gvl_state gvl_state, int64_t now) {
    rbl_account_add_release(thread, now);
    rbl_account_set_state(thread, gvl_state, now);
    thread->stack_sent = false;
    emit(thread);
    /* Over a longer stretch, time lost to preemption would absorb the CPU time that the thread is about to use without
     * the GVL. */
    if (thread->cpu_time.unread[RBL_GVL_HELD] >= LONGEST_UNREAD) rbl_cpu_time_read(thread);
}

static void set_uncertain(rbl_inproc_thread *thread, bool gvl_uncertain) {
    atomic_store_explicit(&thread->gvl_uncertain, gvl_uncertain, memory_order_relaxed);
}

static void on_ready(rbl_inproc_thread *thread, int64_t now) {
    if (!rbl_thread_lock(thread)) return;
    if (thread->gvl_uncertain) thread->gvl_state = RBL_GVL_RELEASED;
    set_uncertain(thread, false);
    if (thread->gvl_state == RBL_GVL_HELD) {
        on_release(thread, RBL_GVL_WAITING, now);
    } else if (thread->gvl_state == RBL_GVL_RELEASED) {
        rbl_account_add(thread, RBL_ACTIVITY_RELEASED, rbl_tick_taken(now));
        rbl_account_set_state(thread, RBL_GVL_WAITING, now);
    }
    rbl_thread_unlock(thread);
}

void rbl_hooks_note_holders(void) {
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread && rbl_engine.hooks; thread = thread->next) {
        if (!thread->live || thread->gvl_state != RBL_GVL_HELD || !thread->target) continue;
        hooks.holders[thread->ractor % HOLDER_SLOTS] = thread;
        rbl_gvl_waits_begin_hold(thread, thread->since);
    }
}

/* Ruby 3.2 has no event for a preempted thread until it asks for the GVL again. */
static void preempt_last_holder(rbl_inproc_thread *thread, int64_t now) {
    rbl_inproc_thread *before = atomic_exchange(&hooks.holders[thread->ractor % HOLDER_SLOTS], thread);
    if (!before || before == thread || before->gvl_state != RBL_GVL_HELD || !rbl_thread_lock(before)) return;
    if (before->gvl_state == RBL_GVL_HELD && before->ractor_addr == thread->ractor_addr)
        on_release(before, RBL_GVL_WAITING, now);
    rbl_thread_unlock(before);
}

static void on_resumed(rbl_inproc_thread *thread, int64_t now) {
    /* Waking the worker takes CPU time, which belongs to the wait that is ending and not to the code after it. */
    if (rbl_engine_unpark()) now = rbl_now();
    rbl_signal_target *target = rbl_signals_own_target();
    if (RBL_RUBY < 303 && thread) preempt_last_holder(thread, now);
    rbl_gvl_waits_begin_hold(thread, now);
    rbl_request_objects_on_resume(thread);
    if (!target || !rbl_thread_lock(thread)) return;
    rbl_gvl_waits_charge(thread, now);
    if (thread->gvl_state != RBL_GVL_HELD)
        rbl_account_add(thread, (rbl_activity)thread->gvl_state, rbl_tick_taken(now));
    rbl_account_set_state(thread, RBL_GVL_HELD, now);
    if (thread->target != target || target->thread != thread) {
        thread->target = target;
        target->thread = thread;
        rbl_cpu_time_attach(thread, target->pthread);
    }
    emit(thread);
    thread->stack_sent = false;
    set_uncertain(thread, false);
    rbl_thread_unlock(thread);
    rbl_threads_note_running(thread);
    rbl_signals_allow(target);
}

typedef enum { RELEASING, BRIEFLY_PARKED, MAYBE_STAYING, DYING } release_kind;

/* From Ruby 3.3 the VM's own sleeps tolerate a signal, so in two cases our signal stays unblocked, and the handler
 * blocks it if it arrives. MAYBE_STAYING: a thread with a pending interrupt, or an M:N thread whose wait is already
 * over, keeps the GVL with no further event. BRIEFLY_PARKED: a thread that passes the GVL many times a tick would spend
 * more on its signal mask than on one spurious wake-up. */
static release_kind kind_of_release(const rbl_inproc_thread *thread, int64_t now) {
    const rbl_vm *vm = &rbl_engine.vm;
    if (!thread->address) return RELEASING;
    rbl_addr context = rbl_vm_word(vm, thread->address, vm->layout->th_ec);
    if (!rbl_vm_word(vm, context, vm->layout->ec_stack)) return DYING;
    if (RBL_RUBY < 303 || rbl_vm_word(vm, thread->address, vm->layout->th_blocking_region)) return RELEASING;
    uint32_t interrupts = rbl_vm_u32(vm, context, vm->layout->ec_interrupt_flag);
    bool m_n = !thread->main && (hooks.m_n || thread->ractor != 1);
    if (m_n || interrupts & (RBL_INTERRUPT_PENDING | RBL_INTERRUPT_TRAP)) return MAYBE_STAYING;
    return now - thread->left < BRIEF_HOLD ? BRIEFLY_PARKED : RELEASING;
}

static void on_suspended(const rb_internal_thread_event_data_t *data, int64_t now) {
    rbl_signal_target *target = rbl_signals_own_target();
    rbl_inproc_thread *thread = subject(data, RBL_GVL_HELD, now);
    release_kind how = thread ? kind_of_release(thread, now) : RELEASING;
    if (target && (how == RELEASING || how == DYING)) rbl_signals_block(target);
    if (how == DYING) {
        rbl_thread_finish(thread, now, true);
    } else if (rbl_thread_lock(thread)) {
        if (thread->gvl_state == RBL_GVL_RELEASED) thread->gvl_state = RBL_GVL_HELD;
        on_release(thread, RBL_GVL_RELEASED, now);
        set_uncertain(thread, how == MAYBE_STAYING);
        thread->left = now;
        rbl_lock_waits_notice(thread);
        rbl_thread_unlock(thread);
        if (how == MAYBE_STAYING) rbl_threads_note_running(thread);
    }
}

static void dispatch(rb_event_flag_t event, const rb_internal_thread_event_data_t *data, int64_t now) {
    if (event == RUBY_INTERNAL_THREAD_EVENT_READY) {
        on_ready(subject(data, RBL_GVL_WAITING, now), now);
    } else if (event == RUBY_INTERNAL_THREAD_EVENT_RESUMED) {
        on_resumed(subject(data, RBL_GVL_WAITING, now), now);
    } else if (event == RUBY_INTERNAL_THREAD_EVENT_SUSPENDED) {
        on_suspended(data, now);
    } else if (!rbl_engine.vm.layout) {
        rbl_signal_target *target = rbl_signals_own_target();
        if (target) rbl_thread_finish(target->thread, now, false);
    }
}

static void on_event(rb_event_flag_t event, const rb_internal_thread_event_data_t *data, void *unused) {
    (void)unused;
    int saved_errno = errno;
    if (rbl_engine.active && !rbl_engine.paused) {
        int64_t now = rbl_now();
        dispatch(event, data, now);
        if (now % TIMED_EVERY == 0) rbl_add_cost(rbl_min(rbl_now() - now, LONGEST_HOOK) * TIMED_EVERY);
    } else if (event == RUBY_INTERNAL_THREAD_EVENT_RESUMED) {
        rbl_signals_restore();
    }
    errno = saved_errno;
}

void rbl_hooks_install(void) {
    if (hooks.hook) return;
    VALUE description = rb_const_get(rb_cObject, rb_intern("RUBY_DESCRIPTION"));
    hooks.m_n = RB_TYPE_P(description, T_STRING) &&
                memmem(RSTRING_PTR(description), (size_t)RSTRING_LEN(description), "+MN", 3);
    rb_event_flag_t events = RUBY_INTERNAL_THREAD_EVENT_READY | RUBY_INTERNAL_THREAD_EVENT_RESUMED |
                             RUBY_INTERNAL_THREAD_EVENT_SUSPENDED | RUBY_INTERNAL_THREAD_EVENT_EXITED;
    hooks.hook = rb_internal_thread_add_event_hook(on_event, events, NULL);
}

/* The hook stays installed while a sleeping thread still needs its signal mask restored. It also stays in a forked
 * child, where the VM's lock on its hooks may be held by a thread that no longer exists. */
void rbl_hooks_remove(void) {
    if (!hooks.hook || hooks.inherited || rbl_signals_any_blocked()) return;
    rb_internal_thread_remove_event_hook(hooks.hook);
    hooks.hook = NULL;
}

void rbl_hooks_inherit(void) {
    hooks.inherited = hooks.hook != NULL;
}

#else

void rbl_hooks_install(void) {}
void rbl_hooks_remove(void) {}
void rbl_hooks_inherit(void) {}
void rbl_hooks_note_holders(void) {}

#endif
