#include "inproc/time_accounting.h"

#include "inproc/cpu_time.h"
#include "inproc/ring_messages.h"

/* Marks a pending slice that goes to `(lost)`, not to the next stack. */
enum { WITHOUT_STACK = 0x80 };

static rbl_gvl_state gvl_state_of(uint8_t activity) {
    return activity < RBL_GVL_STATES ? (rbl_gvl_state)activity : RBL_GVL_HELD;
}

static void count(rbl_inproc_thread *thread, int64_t now) {
    if (now <= thread->since) return;
    uint8_t gvl_state = atomic_load_explicit(&thread->gvl_state, memory_order_relaxed);
    thread->counted[gvl_state] += now - thread->since;
    rbl_cpu_time_count(thread, now);
    thread->since = now;
}

void rbl_account_set_state(rbl_inproc_thread *thread, rbl_gvl_state gvl_state, int64_t now) {
    count(thread, now);
    uint8_t before = atomic_load_explicit(&thread->gvl_state, memory_order_relaxed);
    if (before == RBL_GVL_HELD) atomic_store_explicit(&thread->waits.released, now, memory_order_relaxed);
    if (before != RBL_GVL_WAITING) thread->waits.charged = now;
    atomic_store_explicit(&thread->gvl_state, (uint8_t)gvl_state, memory_order_relaxed);
}

static void add_pending(rbl_inproc_thread *thread, rbl_activity activity, int64_t until, uint8_t loss) {
    if (until <= rbl_account_end(thread)) return;
    rbl_pending_slice *last = thread->pending_count ? &thread->pending[thread->pending_count - 1] : NULL;
    if (last && ((last->activity == activity && last->loss == loss) || thread->pending_count == RBL_MAX_PENDING)) {
        last->until = until;
    } else {
        thread->pending[thread->pending_count++] = (rbl_pending_slice){until, (uint8_t)activity, loss};
    }
}

void rbl_account_add(rbl_inproc_thread *thread, rbl_activity activity, int64_t until) {
    add_pending(thread, activity, until, RBL_LOSS_NONE);
}

void rbl_account_add_tick(rbl_inproc_thread *thread, rbl_activity activity, int64_t tick, bool unchanged) {
    int64_t interval = rbl_engine.interval;
    uint8_t loss = thread->missed ? thread->missed : (uint8_t)RBL_LOSS_LATE;
    if (tick - interval > rbl_account_end(thread)) {
        int64_t tolerated = rbl_tolerated_delay(interval);
        bool too_long = tick - rbl_account_end(thread) > tolerated && !unchanged && !thread->missed;
        add_pending(thread, too_long ? RBL_ACTIVITY_RUBY : activity, tick - interval,
                    too_long ? loss | WITHOUT_STACK : loss);
    }
    thread->missed = RBL_LOSS_NONE;
    add_pending(thread, activity, tick, RBL_LOSS_NONE);
}

void rbl_account_add_release(rbl_inproc_thread *thread, int64_t now) {
    int64_t tick = rbl_tick_taken(now);
    if (tick <= rbl_account_end(thread)) return;
    if (!rbl_engine.signals && !thread->pending_count && !thread->missed)
        add_pending(thread, RBL_ACTIVITY_RUBY, rbl_tick_overdue(now), RBL_LOSS_LATE | WITHOUT_STACK);
    rbl_account_add_tick(thread, RBL_ACTIVITY_RUBY, tick, false);
}

/* If the ring buffer is full, the counters are kept for the next slice, and the drain reports the gap. */
static void send_slice(rbl_inproc_thread *thread, rbl_pending_slice pending, int64_t cpu) {
    int64_t start = thread->accounted;
    thread->accounted = pending.until;
    if (!rbl_engine.hooks) {
        memset(thread->counted, 0, sizeof thread->counted);
        thread->counted[gvl_state_of(pending.activity)] = pending.until - start;
    }
    rbl_slice_message *message = rbl_message_reserve(sizeof *message);
    if (!message) return;
    *message = (rbl_slice_message){.head = {.thread = thread,
                                            .kind = RBL_MESSAGE_SLICE,
                                            .activity = pending.activity,
                                            .loss = pending.loss & ~WITHOUT_STACK,
                                            .has_stack = !(pending.loss & WITHOUT_STACK)},
                                   .start = start,
                                   .end = pending.until,
                                   .cpu = cpu,
                                   .clock_cpu = thread->cpu_time.total,
                                   .counted_until = rbl_engine.hooks ? thread->since : pending.until,
                                   .delayed = thread->peek.delayed,
                                   .released = thread->gvl_state != RBL_GVL_HELD};
    memcpy(message->counted, thread->counted, sizeof thread->counted);
    rbl_ring_commit(message, sizeof *message);
    memset(thread->counted, 0, sizeof thread->counted);
    thread->cpu_time.total = 0;
}

static bool is_metered(uint8_t activity) {
    return activity == RBL_ACTIVITY_RELEASED || (activity != RBL_ACTIVITY_WAIT && rbl_engine.wants_cpu);
}

void rbl_account_emit(rbl_inproc_thread *thread, rbl_loss_reason loss) {
    count(thread, rbl_account_end(thread));
    bool read = false;
    for (uint8_t i = 0; i < thread->pending_count; i++) {
        rbl_pending_slice pending = thread->pending[i];
        int64_t cpu = 0;
        if (is_metered(pending.activity)) {
            if (!read) rbl_cpu_time_read(thread);
            read = true;
            cpu = rbl_cpu_time_charge(&thread->cpu_time, gvl_state_of(pending.activity),
                                      pending.until - thread->accounted);
        }
        if (loss) pending.loss = (uint8_t)(loss | WITHOUT_STACK);
        send_slice(thread, pending, cpu);
        thread->last_activity = pending.loss & WITHOUT_STACK ? (uint8_t)RBL_ACTIVITIES : pending.activity;
    }
    thread->pending_count = 0;
    thread->peek.taken = thread->peek.delayed = false;
    thread->native_stack = RBL_NATIVE_STACK_UNSET;
}

void rbl_account_emit_tail(rbl_inproc_thread *thread, int64_t now) {
    rbl_account_emit(thread, RBL_LOSS_UNSEEN);
    bool continues = thread->last_activity != RBL_ACTIVITIES && now - thread->accounted <= 2 * rbl_engine.interval;
    rbl_account_add(thread, continues ? (rbl_activity)thread->last_activity : RBL_ACTIVITY_RUBY, now);
    thread->cpu_time.closing = !continues;
    rbl_account_emit(thread, continues ? RBL_LOSS_NONE : RBL_LOSS_UNSEEN);
    thread->cpu_time.closing = false;
}

void rbl_account_emit_unsampled_cpu(rbl_inproc_thread *thread) {
    rbl_cpu_time *cpu_time = &thread->cpu_time;
    int64_t unsampled = cpu_time->unsampled + cpu_time->cpu[RBL_GVL_HELD];
    if (!rbl_engine.wants_cpu || unsampled < rbl_engine.interval) return;
    cpu_time->unsampled = cpu_time->cpu[RBL_GVL_HELD] = cpu_time->wall[RBL_GVL_HELD] = 0;
    send_slice(thread, (rbl_pending_slice){thread->accounted, RBL_ACTIVITY_RUBY, RBL_LOSS_UNSEEN | WITHOUT_STACK},
               unsampled);
}
