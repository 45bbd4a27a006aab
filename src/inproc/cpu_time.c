#include "inproc/cpu_time.h"

/* What the shares got wrong is paid back over this many spans: the total comes out exact, and no stack is favoured
 * for having come next. */
enum { REPAYMENTS = 8 };

/* An M:N thread's native thread may have gone on to another. */
int64_t rbl_meter_clock(const rbl_inproc_thread *thread) {
    const rbl_target *target = thread->target;
    if (!target || target->thread != thread) return -1;
    if (thread->meter.has_clock) return rbl_clock_read(thread->meter.clock);
    return pthread_equal(target->pthread, pthread_self()) ? rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) : -1;
}

static void bank(rbl_meter *meter, int64_t used) {
    int64_t holding = meter->unread[RBL_AWAY] > 0 ? rbl_min(used, meter->unread[RBL_HOLDING]) : used;
    meter->cpu[RBL_HOLDING] += holding;
    meter->cpu[RBL_AWAY] += used - holding;
    meter->total += used;
    for (size_t i = 0; i < RBL_STANDINGS; i++) {
        meter->wall[i] += meter->unread[i];
        meter->unread[i] = 0;
    }
}

void rbl_meter_read(rbl_inproc_thread *thread) {
    rbl_meter *meter = &thread->meter;
    int64_t reading = rbl_meter_clock(thread);
    bool comparable = reading >= meter->reading && meter->reading > 0;
    /* Without two readings the time with the GVL stands in, unless that too is only a poll's guess. */
    bool stands_in = rbl_engine.hooks || (thread->target && !meter->has_clock);
    bank(meter, comparable ? reading - meter->reading : stands_in ? meter->unread[RBL_HOLDING] : 0);
    meter->reading = reading;
}

void rbl_meter_attach(rbl_inproc_thread *thread, pthread_t pthread) {
    uint32_t tid = 0;
    thread->meter.has_clock = rbl_os_cpu_clock(pthread, &thread->meter.clock, &tid);
    thread->tid = tid;
    thread->meter.reading = thread->tick_cpu = 0;
    rbl_meter_read(thread);
}

void rbl_meter_reset(rbl_inproc_thread *thread) {
    rbl_meter *meter = &thread->meter;
    *meter = (rbl_meter){.has_clock = meter->has_clock, .clock = meter->clock, .reading = rbl_meter_clock(thread)};
}

int64_t rbl_meter_charge(rbl_meter *meter, rbl_standing standing, int64_t length) {
    if (standing == RBL_WANTING || length == 0) return 0;
    int64_t used = meter->cpu[standing];
    if (meter->wall[standing] > 0) {
        meter->share[standing] = used < meter->wall[standing] ? (double)used / (double)meter->wall[standing] : 1;
    }
    meter->wall[standing] = meter->cpu[standing] = 0;
    int64_t charge = (int64_t)((double)length * meter->share[standing]);
    if (standing == RBL_AWAY) return charge;

    charge = rbl_max(charge + (meter->debt + used - charge) / (meter->closing ? 1 : REPAYMENTS), 0);
    meter->debt += used - charge;
    return charge;
}

bool rbl_meter_is_turning(const rbl_inproc_thread *thread) {
    int64_t first = rbl_meter_clock(thread);
    return first >= 0 && rbl_meter_clock(thread) > first;
}
