#include "inproc/worker_thread.h"

#include "inproc/alloc_sampler.h"
#include "inproc/fallback_walker.h"
#include "inproc/flush.h"
#include "inproc/gvl_poll.h"
#include "inproc/jit_code.h"
#include "inproc/lock_waits.h"
#include "inproc/memory_counters.h"
#include "inproc/recordings_from_history.h"
#include "inproc/ring_drain.h"
#include "inproc/sample_gvl_holders.h"
#include "inproc/stack_capture.h"
#include "inproc/timer_signals.h"

#include <signal.h>

/* A wake-up costs as much as ten samples, so these are long. A producer wakes the worker if the ring buffer fills
 * sooner. */
#define FLUSH_PERIOD (750 * RBL_MS)
#define DRAIN_PERIOD (375 * RBL_MS)

/* A longer drain would make the next tick late. */
enum { DRAIN_SIZE = 32 << 10 };

enum { STACK_SIZE = 256 << 10, IDLE_TICKS = 2 };

static struct {
    pthread_t thread;
    _Atomic bool quit;
} worker;

/* The GVL hooks keep the signal blocked on a thread that is off the GVL, and the thread's lock keeps it from exiting.
 */
static void signal_holder(rbl_inproc_thread *thread, void *unused) {
    (void)unused;
    if (thread->gvl_state == RBL_GVL_HELD && thread->target) rbl_signals_send(thread->target, false);
}

/* Takes one tick. False if no thread has run since the last, and the GVL hooks will report when one does. */
static bool tick(int64_t time) {
    bool signals = rbl_engine.signals;
    rbl_engine.ticked = time;
    if (rbl_engine.hooks) return signals ? rbl_threads_each_running(signal_holder, NULL) : rbl_tick_sample(time);
    if (!rbl_engine.vm.layout) {
        rbl_fallback_ask_anyone(time);
        return true;
    }
    rbl_poll(time, signals);
    if (!signals) rbl_tick_sample(time);
    return true;
}

/* A thread that starts to run either sees `parked` and wakes the worker, or is already in the run list. */
static void park(void) {
    rbl_engine.parked = true;
    if (!rbl_threads_are_idle()) rbl_engine.parked = false;
}

static void drain(void) {
    if (rbl_signals_are_sent() && !rbl_signals_are_ours()) rbl_signals_cease();
    if (!(rbl_engine.vm.layout && rbl_heap_is_moving())) rbl_drain();
}

static void *run(void *unused) {
    (void)unused;
    rbl_os_prepare_thread("rblens");
    int64_t last_tick = rbl_engine.grid;
    int64_t next_drain = 0;
    int64_t next_flush = rbl_engine.grid + FLUSH_PERIOD;
    int64_t cpu = 0;
    for (int idle_ticks = 0; !worker.quit;) {
        pthread_mutex_lock(&rbl_engine.drain);
        int64_t now = rbl_now();
        bool ticking = !rbl_engine.timers && !rbl_engine.paused && !rbl_engine.parked;
        if (ticking && rbl_tick_before(now) > last_tick) {
            last_tick = rbl_tick_before(now);
            idle_ticks = tick(last_tick) ? 0 : idle_ticks + 1;
            if (idle_ticks >= IDLE_TICKS) {
                /* A thread wakes the worker before it joins the run list. A worker that parked again at once would be
                 * woken twice, and the kernel would then keep it from a shared CPU for milliseconds. */
                idle_ticks = 0;
                park();
            }
            ticking = !rbl_engine.parked;
        }
        rbl_engine.ticked = ticking ? last_tick : INT64_MAX;
        rbl_deferred_replay_ended();
        rbl_ring *ring = &rbl_engine.ring;
        next_flush = rbl_min(next_flush, rbl_flush_deadline());
        if (!ticking || now >= next_drain || rbl_ring_head(ring) - rbl_ring_tail(ring) > DRAIN_SIZE) {
            drain();
            next_flush = rbl_min(next_flush, rbl_flush_deadline()); /* a recorder may be full now */
            next_drain = now + DRAIN_PERIOD;
        }
        if (now >= next_flush) next_flush = rbl_min(now + FLUSH_PERIOD, rbl_flush_due());
        int64_t wake = rbl_min(rbl_min(next_drain, next_flush), rbl_allocations_poll(now));
        wake = rbl_min(wake, rbl_min(rbl_flush_prepare_segments(now), rbl_jit_code_poll()));
        wake = rbl_min(wake, rbl_min(rbl_lock_waits_poll(now), rbl_memory_poll(now)));
        if (ticking) wake = rbl_min(wake, rbl_tick_before(now) + rbl_engine.interval);
        pthread_mutex_unlock(&rbl_engine.drain);

        int64_t used = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
        rbl_add_cost(used - cpu);
        cpu = used;
        rbl_wakeup_wait(&rbl_engine.wakeup, wake);
    }
    return NULL;
}

int rbl_worker_start(void) {
    worker.quit = rbl_engine.parked = false;
    rbl_engine.ticked = INT64_MAX;
    return rbl_os_start_thread(&worker.thread, run, NULL, STACK_SIZE);
}

void rbl_worker_stop(void) {
    worker.quit = true;
    rbl_wakeup_notify(&rbl_engine.wakeup);
    pthread_join(worker.thread, NULL);
}
