#include "inproc/cpu_time.h"

#include <math.h>

/* The error of the estimated shares is corrected over this many slices, so the total is exact and no single stack gets
 * the whole correction. */
enum { CORRECTION_SLICES = 8 };

/* A wait's cost is averaged over this many waits. It is some tens of microseconds in a virtual machine. */
enum { AVERAGED_WAITS = 4096 };
#define MAX_WAIT_COST (200 * RBL_US)

/* macOS gives another thread's time as two parts in whole microseconds, and so can seem to go back from the thread's
 * own reading. */
static int64_t read_clock(const rbl_cpu_time *cpu_time) {
    int64_t reading = rbl_os_cpu_time(cpu_time->clock);
    return reading >= 0 && cpu_time->reading - reading <= 2 * RBL_US ? rbl_max(reading, cpu_time->reading) : reading;
}

/* Under M:N scheduling the native thread may now run another Ruby thread, whose CPU time is not ours. */
int64_t rbl_cpu_time_clock(const rbl_inproc_thread *thread) {
    const rbl_signal_target *target = thread->target;
    if (!target || target->thread != thread) return -1;
    if (thread->cpu_time.has_clock) return read_clock(&thread->cpu_time);
    return pthread_equal(target->pthread, pthread_self()) ? rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) : -1;
}

static void split_reading(rbl_cpu_time *cpu_time, int64_t used) {
    int64_t holding = cpu_time->unread[RBL_GVL_RELEASED] > 0 ? rbl_min(used, cpu_time->unread[RBL_GVL_HELD]) : used;
    cpu_time->cpu[RBL_GVL_HELD] += holding;
    cpu_time->cpu[RBL_GVL_RELEASED] += used - holding;
    cpu_time->total += used;
    cpu_time->waits.used += holding;
    for (size_t i = 0; i < RBL_GVL_STATES; i++) {
        cpu_time->wall[i] += cpu_time->unread[i];
        cpu_time->unread[i] = 0;
    }
}

void rbl_cpu_time_count(rbl_inproc_thread *thread, int64_t now) {
    uint8_t gvl_state = atomic_load_explicit(&thread->gvl_state, memory_order_relaxed);
    thread->cpu_time.unread[gvl_state] += rbl_max(now - rbl_max(thread->since, thread->cpu_time.read_at), 0);
}

/* While its clock lags, a thread with the GVL is taken to run. Otherwise that time would show only in the next reading,
 * and be charged to a wait. What was assumed is taken from later readings, so the total is the clock's. */
static int64_t allow_for_lag(rbl_cpu_time *cpu_time, int64_t used) {
    int64_t repaid = rbl_min(used, cpu_time->ahead);
    int64_t missing = cpu_time->unread[RBL_GVL_HELD] - (used - repaid);
    cpu_time->ahead -= repaid;
    bool lags = missing > 0 && cpu_time->has_clock && rbl_os_cpu_time_lags(cpu_time->clock);
    int64_t assumed = lags ? rbl_min(missing, RBL_OS_CPU_TIME_LAG - cpu_time->ahead) : 0;
    cpu_time->ahead += assumed;
    return used - repaid + assumed;
}

void rbl_cpu_time_read(rbl_inproc_thread *thread) {
    rbl_cpu_time *cpu_time = &thread->cpu_time;
    int64_t reading = rbl_cpu_time_clock(thread);
    /* The reading comes later than its tick. If that delay were left for the next reading, it would be charged CPU time
     * used without the GVL. */
    if (reading >= 0 && rbl_engine.hooks) {
        int64_t now = rbl_now();
        rbl_cpu_time_count(thread, now);
        cpu_time->read_at = now;
    }
    bool comparable = reading >= cpu_time->reading && cpu_time->reading > 0;
    /* Without two clock readings, the time with the GVL is used as the estimate, unless that time was only sampled by
     * the poll. */
    bool stands_in = rbl_engine.hooks || (thread->target && !cpu_time->has_clock);
    int64_t estimate = stands_in ? cpu_time->unread[RBL_GVL_HELD] : 0;
    split_reading(cpu_time, comparable ? allow_for_lag(cpu_time, reading - cpu_time->reading) : estimate);
    cpu_time->reading = reading;
}

void rbl_cpu_time_attach(rbl_inproc_thread *thread, pthread_t pthread) {
    uint32_t tid = 0;
    thread->cpu_time.has_clock = rbl_os_cpu_clock(pthread, &thread->cpu_time.clock, &tid);
    thread->tid = tid;
    thread->cpu_time.reading = thread->cpu_time.ahead = thread->tick_cpu = 0;
    rbl_cpu_time_read(thread);
}

void rbl_cpu_time_reset(rbl_inproc_thread *thread) {
    rbl_cpu_time *cpu_time = &thread->cpu_time;
    *cpu_time = (rbl_cpu_time){
        .has_clock = cpu_time->has_clock, .clock = cpu_time->clock, .reading = rbl_cpu_time_clock(thread)};
}

int64_t rbl_cpu_time_charge(rbl_cpu_time *cpu_time, rbl_gvl_state gvl_state, int64_t length) {
    if (gvl_state == RBL_GVL_WAITING || length == 0) return 0;
    int64_t used = cpu_time->cpu[gvl_state];
    if (cpu_time->wall[gvl_state] > 0) {
        cpu_time->share[gvl_state] =
            used < cpu_time->wall[gvl_state] ? (double)used / (double)cpu_time->wall[gvl_state] : 1;
    }
    cpu_time->wall[gvl_state] = cpu_time->cpu[gvl_state] = 0;
    int64_t charge = (int64_t)((double)length * cpu_time->share[gvl_state]);
    if (gvl_state == RBL_GVL_RELEASED) return charge;

    /* Between two ticks that both found the thread running, only preemption makes the clock differ. */
    cpu_time->waits.sampled += cpu_time->waits.sampled ? used : length;
    charge = rbl_max(charge + (cpu_time->unsampled + used - charge) / (cpu_time->closing ? 1 : CORRECTION_SLICES), 0);
    cpu_time->unsampled += used - charge;
    return charge;
}

/* The ticks estimate the time with the GVL without bias, so what the clock shows beyond it was used to begin and end
 * waits. One standard error is taken off, so that a wait gets nothing by chance. */
static int64_t estimate_wait_cost(rbl_cpu_time *cpu_time, int64_t interval) {
    int64_t excess = rbl_clamp(cpu_time->waits.used - cpu_time->waits.sampled, -2 * interval, 2 * interval);
    cpu_time->waits.count += cpu_time->waits.count < AVERAGED_WAITS;
    cpu_time->waits.excess += ((double)excess - cpu_time->waits.excess) / cpu_time->waits.count;
    int64_t cost = (int64_t)(cpu_time->waits.excess - (double)interval / 2 / sqrt(cpu_time->waits.count));
    return rbl_clamp(cost, 0, rbl_clamp(cpu_time->waits.used, 0, MAX_WAIT_COST));
}

void rbl_cpu_time_begin_wait(rbl_cpu_time *cpu_time, bool on_cpu, int64_t length, int64_t interval) {
    int64_t cost = on_cpu || length <= 0 ? 0 : estimate_wait_cost(cpu_time, interval);
    cpu_time->waits.used = cpu_time->waits.sampled = 0;
    cpu_time->unsampled -= cost;
    cpu_time->wall[RBL_GVL_RELEASED] = cpu_time->cpu[RBL_GVL_RELEASED] = 0;
    cpu_time->share[RBL_GVL_RELEASED] = cost ? (double)cost / (double)length : on_cpu;
}

bool rbl_cpu_time_is_advancing(const rbl_inproc_thread *thread) {
    int64_t first = rbl_cpu_time_clock(thread);
    return first >= 0 && rbl_cpu_time_clock(thread) > first;
}

bool rbl_cpu_time_may_be_advancing(const rbl_inproc_thread *thread) {
    return rbl_cpu_time_is_advancing(thread) ||
           (thread->cpu_time.has_clock && rbl_os_cpu_time_lags(thread->cpu_time.clock));
}
