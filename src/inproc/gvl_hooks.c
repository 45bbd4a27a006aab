#include "inproc/gvl_hooks.h"

#include "inproc/ruby_api.h"

#if RBL_RUBY >= 302

#include "base/fault_guard.h"
#include "inproc/cpu_time.h"
#include "inproc/gvl_waits.h"
#include "inproc/postponed_job.h"
#include "inproc/self_sample.h"
#include "inproc/thread_discovery.h"
#include "inproc/time_accounting.h"
#include "inproc/timer_signals.h"

#include <errno.h>

/* Programs pass the GVL 100,000 times a second, so only one hook in TIMED_EVERY is timed. */
enum { TIMED_EVERY = 31, HOLDER_SLOTS = 64 };
#define BRIEF_ROUND (30 * RBL_US)
#define LONGEST_UNREAD (3 * RBL_MS)
#define LONGEST_HOOK (50 * RBL_US)

static struct {
    rb_internal_thread_event_hook_t *hook;
    bool inherited;
    bool m_n;                                           /* in the main Ractor too */
    _Atomic(rbl_inproc_thread *) holders[HOLDER_SLOTS]; /* 3.2 only: the last holder of each GVL */
} hooks;

#if RBL_RUBY >= 303

static rbl_inproc_thread *subject(const rb_internal_thread_event_data_t *data, rbl_standing standing, int64_t now) {
    rbl_inproc_thread *thread = rbl_threads_find(data->thread);
    return thread ? thread : rbl_threads_add(data->thread, rbl_thread_address(data->thread), standing, now);
}

#else

/* 3.2 does not say which thread, but it is always the calling one. A new one is not yet Thread.current. */
static rbl_inproc_thread *subject(const rb_internal_thread_event_data_t *data, rbl_standing standing, int64_t now) {
    (void)data;
    rbl_target *target = rbl_signals_own_target();
    rbl_inproc_thread *thread = target ? target->thread : NULL;
    if (thread && thread->live && thread->target == target) return thread;
    /* One that slept as the sampler started has a record, with no target. */
    thread = ruby_native_thread_p() ? rbl_threads_find(rb_thread_current()) : NULL;
    return thread && rbl_thread_is_caller(thread) ? thread : rbl_census_find_self(standing, now);
}

#endif

/* Without a layout a stack can be taken only by the job. */
static void pay(rbl_inproc_thread *thread) {
    if (!thread->owed_count) return;
    if (thread->stack_sent) {
        rbl_timeline_pay(thread, RBL_LOSS_NONE);
    } else if (thread->address) {
        rbl_running_settle(thread);
    } else if (thread->standing == RBL_HOLDING) {
        rbl_job_request_here(NULL);
    }
}

/* A tick may have come too late to be handled while the thread still ran. */
static void let_go(rbl_inproc_thread *thread, rbl_standing standing, int64_t now) {
    int64_t tick = rbl_tick_taken(now);
    if (tick > rbl_timeline_horizon(thread)) rbl_timeline_owe_tick(thread, RBL_DOING_RUBY, tick, false);
    rbl_timeline_change(thread, standing, now);
    thread->stack_sent = false;
    pay(thread);
    /* Over a longer time, preemption could hide the CPU that the thread is about to use without the GVL. */
    if (thread->meter.unread[RBL_HOLDING] >= LONGEST_UNREAD) rbl_meter_read(thread);
}

static void set_doubt(rbl_inproc_thread *thread, bool unsure) {
    atomic_store_explicit(&thread->unsure, unsure, memory_order_relaxed);
}

static void on_ready(rbl_inproc_thread *thread, int64_t now) {
    if (!rbl_thread_lock(thread)) return;
    if (thread->unsure) thread->standing = RBL_AWAY;
    set_doubt(thread, false);
    if (thread->standing == RBL_HOLDING) {
        let_go(thread, RBL_WANTING, now);
    } else if (thread->standing == RBL_AWAY) {
        rbl_timeline_owe(thread, RBL_DOING_AWAY, rbl_tick_taken(now));
        rbl_timeline_change(thread, RBL_WANTING, now);
    }
    rbl_thread_unlock(thread);
}

void rbl_hooks_note_holder(rbl_inproc_thread *thread) {
    hooks.holders[thread->ractor % HOLDER_SLOTS] = thread;
    rbl_turns_begin(thread, thread->since);
}

/* When 3.2 preempts a thread it says nothing until that thread wants the GVL again. */
static void displace_holder(rbl_inproc_thread *thread, int64_t now) {
    rbl_inproc_thread *before = atomic_exchange(&hooks.holders[thread->ractor % HOLDER_SLOTS], thread);
    if (!before || before == thread || before->standing != RBL_HOLDING || !rbl_thread_lock(before)) return;
    if (before->standing == RBL_HOLDING && before->group == thread->group) let_go(before, RBL_WANTING, now);
    rbl_thread_unlock(before);
}

static void on_resumed(rbl_inproc_thread *thread, int64_t now) {
    rbl_target *target = rbl_signals_own_target();
    if (RBL_RUBY < 303 && thread) displace_holder(thread, now);
    rbl_turns_begin(thread, now);
    if (!target || !rbl_thread_lock(thread)) return;
    rbl_turns_charge(thread, now);
    if (thread->standing != RBL_HOLDING) rbl_timeline_owe(thread, (rbl_doing)thread->standing, rbl_tick_taken(now));
    rbl_timeline_change(thread, RBL_HOLDING, now);
    if (thread->target != target || target->thread != thread) {
        thread->target = target;
        target->thread = thread;
        rbl_meter_attach(thread, target->pthread);
    }
    pay(thread);
    thread->stack_sent = false;
    set_doubt(thread, false);
    rbl_thread_unlock(thread);
    rbl_threads_note_running(thread);
    rbl_signals_allow(target);
}

typedef enum { LEAVING, BRIEFLY_PARKED, MAYBE_STAYING, DYING } departure;

/* From 3.3 the VM's own sleeps bear a signal, and in two cases it is left unblocked for them; the handler blocks it if
 * one comes. A thread that finds an interrupt, or an M:N one whose wait is over already, keeps the GVL without a word,
 * and only a tick can tell. And a thread that passes the GVL many times a tick would spend more on its mask than on one
 * needless waking. */
static departure how_it_leaves(const rbl_inproc_thread *thread, int64_t now) {
    const rbl_vm *vm = &rbl_engine.vm;
    if (!thread->address) return LEAVING;
    rbl_addr context = rbl_vm_word(vm, thread->address, vm->layout->th_ec);
    if (!rbl_vm_word(vm, context, vm->layout->ec_stack)) return DYING;
    if (RBL_RUBY < 303 || rbl_vm_word(vm, thread->address, vm->layout->th_blocking_region)) return LEAVING;
    uint32_t interrupts = rbl_vm_u32(vm, context, vm->layout->ec_interrupt_flag);
    bool m_n = !thread->main && (hooks.m_n || thread->ractor != 1);
    if (m_n || interrupts & (RBL_INTERRUPT_PENDING | RBL_INTERRUPT_TRAP)) return MAYBE_STAYING;
    return now - thread->left < BRIEF_ROUND ? BRIEFLY_PARKED : LEAVING;
}

static void on_suspended(const rb_internal_thread_event_data_t *data, int64_t now) {
    rbl_target *target = rbl_signals_own_target();
    rbl_inproc_thread *thread = subject(data, RBL_HOLDING, now);
    departure how = thread ? how_it_leaves(thread, now) : LEAVING;
    if (target && (how == LEAVING || how == DYING)) rbl_signals_block(target);
    if (how == DYING) {
        rbl_census_bury(thread, now, true);
    } else if (rbl_thread_lock(thread)) {
        if (thread->standing == RBL_AWAY) thread->standing = RBL_HOLDING;
        let_go(thread, RBL_AWAY, now);
        set_doubt(thread, how == MAYBE_STAYING);
        thread->left = now;
        rbl_thread_unlock(thread);
        if (how == MAYBE_STAYING) rbl_threads_note_running(thread);
    }
}

static void dispatch(rb_event_flag_t event, const rb_internal_thread_event_data_t *data, int64_t now) {
    if (event == RUBY_INTERNAL_THREAD_EVENT_READY) {
        on_ready(subject(data, RBL_WANTING, now), now);
    } else if (event == RUBY_INTERNAL_THREAD_EVENT_RESUMED) {
        on_resumed(subject(data, RBL_WANTING, now), now);
    } else if (event == RUBY_INTERNAL_THREAD_EVENT_SUSPENDED) {
        on_suspended(data, now);
    } else if (!rbl_engine.vm.layout) {
        rbl_target *target = rbl_signals_own_target();
        if (target) rbl_census_bury(target->thread, now, false);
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

/* The hook stays, doing nothing else, while a sleeping thread has yet to get its signal mask back. It also stays in a
 * forked child, where the VM's lock on its hooks may belong to a thread that is gone. */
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

void rbl_hooks_note_holder(rbl_inproc_thread *thread) {
    (void)thread;
}

#endif
