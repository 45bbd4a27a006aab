#include "inproc/time_accounting.h"

#include "inproc/cpu_time.h"
#include "inproc/ring_messages.h"

/* Marks owed time whose stack is not to be that of the time after it. */
enum { WITHOUT_STACK = 0x80 };

static rbl_standing standing_of(uint8_t doing) {
    return doing < RBL_STANDINGS ? (rbl_standing)doing : RBL_HOLDING;
}

static void count(rbl_inproc_thread *thread, int64_t now) {
    if (now <= thread->since) return;
    uint8_t standing = atomic_load_explicit(&thread->standing, memory_order_relaxed);
    thread->counted[standing] += now - thread->since;
    thread->meter.unread[standing] += now - thread->since;
    thread->since = now;
}

void rbl_timeline_change(rbl_inproc_thread *thread, rbl_standing standing, int64_t now) {
    count(thread, now);
    uint8_t before = atomic_load_explicit(&thread->standing, memory_order_relaxed);
    if (before == RBL_HOLDING) atomic_store_explicit(&thread->waits.released, now, memory_order_relaxed);
    if (before != RBL_WANTING) thread->waits.charged = now;
    atomic_store_explicit(&thread->standing, (uint8_t)standing, memory_order_relaxed);
}

static void owe(rbl_inproc_thread *thread, rbl_doing doing, int64_t until, uint8_t loss) {
    if (until <= rbl_timeline_horizon(thread)) return;
    rbl_owed *last = thread->owed_count ? &thread->owed[thread->owed_count - 1] : NULL;
    if (last && ((last->doing == doing && last->loss == loss) || thread->owed_count == RBL_MAX_OWED)) {
        last->until = until;
    } else {
        thread->owed[thread->owed_count++] = (rbl_owed){until, (uint8_t)doing, loss};
    }
}

void rbl_timeline_owe(rbl_inproc_thread *thread, rbl_doing doing, int64_t until) {
    owe(thread, doing, until, RBL_LOSS_NONE);
}

void rbl_timeline_owe_tick(rbl_inproc_thread *thread, rbl_doing doing, int64_t tick, bool unchanged) {
    int64_t interval = rbl_engine.interval;
    uint8_t loss = thread->missed ? thread->missed : (uint8_t)RBL_LOSS_LATE;
    if (tick - interval > rbl_timeline_horizon(thread)) {
        int64_t tolerated = rbl_tolerated_delay(interval);
        bool too_long = tick - rbl_timeline_horizon(thread) > tolerated && !unchanged && !thread->missed;
        owe(thread, too_long ? RBL_DOING_RUBY : doing, tick - interval, too_long ? loss | WITHOUT_STACK : loss);
    }
    thread->missed = RBL_LOSS_NONE;
    owe(thread, doing, tick, RBL_LOSS_NONE);
}

/* If the ring is full the counters stay for the next span, and the drain finds the gap. */
static void send_span(rbl_inproc_thread *thread, rbl_owed owed, int64_t cpu) {
    int64_t start = thread->accounted;
    thread->accounted = owed.until;
    if (!rbl_engine.hooks) {
        memset(thread->counted, 0, sizeof thread->counted);
        thread->counted[standing_of(owed.doing)] = owed.until - start;
    }
    rbl_span_message *message = rbl_message_reserve(sizeof *message);
    if (!message) return;
    *message = (rbl_span_message){.head = {.thread = thread,
                                           .kind = RBL_MESSAGE_SPAN,
                                           .doing = owed.doing,
                                           .loss = owed.loss & ~WITHOUT_STACK,
                                           .has_stack = !(owed.loss & WITHOUT_STACK)},
                                  .start = start,
                                  .end = owed.until,
                                  .cpu = cpu,
                                  .clock_cpu = thread->meter.total};
    memcpy(message->counted, thread->counted, sizeof thread->counted);
    rbl_ring_commit(message, sizeof *message);
    memset(thread->counted, 0, sizeof thread->counted);
    thread->meter.total = 0;
}

static bool is_metered(uint8_t doing) {
    return doing == RBL_DOING_AWAY || (doing != RBL_DOING_WAIT && rbl_engine.wants_cpu);
}

void rbl_timeline_pay(rbl_inproc_thread *thread, rbl_loss_reason loss) {
    count(thread, rbl_timeline_horizon(thread));
    bool read = false;
    for (uint8_t i = 0; i < thread->owed_count; i++) {
        rbl_owed owed = thread->owed[i];
        int64_t cpu = 0;
        if (is_metered(owed.doing)) {
            if (!read) rbl_meter_read(thread);
            read = true;
            cpu = rbl_meter_charge(&thread->meter, standing_of(owed.doing), owed.until - thread->accounted);
        }
        if (loss) owed.loss = (uint8_t)(loss | WITHOUT_STACK);
        send_span(thread, owed, cpu);
        thread->last_doing = owed.loss & WITHOUT_STACK ? (uint8_t)RBL_DOINGS : owed.doing;
    }
    thread->owed_count = 0;
    thread->peek.taken = false;
    thread->machine = RBL_MACHINE_OPEN;
}

void rbl_timeline_pay_tail(rbl_inproc_thread *thread, int64_t now) {
    rbl_timeline_pay(thread, RBL_LOSS_UNSEEN);
    bool continues = thread->last_doing != RBL_DOINGS && now - thread->accounted <= 2 * rbl_engine.interval;
    rbl_timeline_owe(thread, continues ? (rbl_doing)thread->last_doing : RBL_DOING_RUBY, now);
    thread->meter.closing = !continues;
    rbl_timeline_pay(thread, continues ? RBL_LOSS_NONE : RBL_LOSS_UNSEEN);
    thread->meter.closing = false;
}

void rbl_timeline_pay_debt(rbl_inproc_thread *thread) {
    rbl_meter *meter = &thread->meter;
    int64_t debt = meter->debt + meter->cpu[RBL_HOLDING];
    if (!rbl_engine.wants_cpu || debt < rbl_engine.interval) return;
    meter->debt = meter->cpu[RBL_HOLDING] = meter->wall[RBL_HOLDING] = 0;
    send_span(thread, (rbl_owed){thread->accounted, RBL_DOING_RUBY, RBL_LOSS_UNSEEN | WITHOUT_STACK}, debt);
}
