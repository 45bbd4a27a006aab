#include "capture/inproc/worker.h"

#include "capture/inproc/drain.h"
#include "capture/inproc/flush.h"
#include "capture/inproc/poll.h"
#include "capture/inproc/public.h"
#include "capture/inproc/running.h"
#include "capture/inproc/signals.h"
#include "capture/inproc/snapshot.h"

#include <signal.h>

/* Waking costs as much as ten samples, so it is rare; the ring rings the bell if it fills sooner. */
#define FLUSH_PERIOD (750 * RBL_MS)
#define DRAIN_PERIOD (375 * RBL_MS)

enum { STACK_SIZE = 256 << 10 };

static struct {
    pthread_t thread;
    _Atomic uint32_t tid;
    _Atomic bool quit;
} worker;

/* The hooks keep the signal blocked on a thread that is off the GVL, and its lock keeps it from exiting. */
static void signal_holders(void) {
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (!thread->live || thread->standing != RBL_HOLDING || !rbl_thread_lock(thread)) continue;
        if (thread->standing == RBL_HOLDING && thread->target) rbl_signals_send(thread->target, false);
        rbl_thread_unlock(thread);
    }
}

static void tick(int64_t time) {
    bool signals = rbl_engine.signals;
    if (!rbl_engine.hooks && !rbl_engine.vm.layout) {
        rbl_public_ask_anyone(time);
        return;
    }
    if (!rbl_engine.hooks) rbl_poll(time, signals);
    if (!signals) rbl_running_ask(time);
    if (signals && rbl_engine.hooks) signal_holders();
}

static void drain(void) {
    if (rbl_engine.signals && !rbl_signals_are_ours()) rbl_signals_cease();
    if (!(rbl_engine.vm.layout && rbl_heap_is_moving())) rbl_drain();
}

static void *run(void *unused) {
    (void)unused;
    rbl_os_prepare_thread("rblens");
    worker.tid = rbl_os_tid();
    int64_t last_tick = rbl_engine.grid;
    int64_t next_drain = 0;
    int64_t next_flush = rbl_engine.grid + FLUSH_PERIOD;
    int64_t cpu = 0;
    while (!worker.quit) {
        int64_t now = rbl_now();
        bool ticking = !rbl_engine.timers && !rbl_engine.paused;
        pthread_mutex_lock(&rbl_engine.drain);
        if (ticking && rbl_tick_before(now) > last_tick) tick(last_tick = rbl_tick_before(now));
        rbl_ring *ring = &rbl_engine.ring;
        next_flush = rbl_min(next_flush, rbl_flush_deadline());
        if (!ticking || now >= next_drain || rbl_ring_head(ring) - rbl_ring_tail(ring) > RBL_RING_SIZE / 8) {
            drain();
            next_flush = rbl_min(next_flush, rbl_flush_deadline()); /* a recorder may be full now */
            next_drain = now + DRAIN_PERIOD;
        }
        pthread_mutex_unlock(&rbl_engine.drain);
        if (now >= next_flush) next_flush = rbl_min(now + FLUSH_PERIOD, rbl_flush_due());
        int64_t used = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
        rbl_add_cost(used - cpu);
        cpu = used;

        int64_t next_tick = ticking ? rbl_tick_before(now) + rbl_engine.interval : INT64_MAX;
        rbl_bell_wait(&rbl_engine.bell, rbl_min(next_tick, rbl_min(next_drain, next_flush)));
    }
    return NULL;
}

int rbl_worker_start(void) {
    worker.quit = false;
    return rbl_os_start_thread(&worker.thread, run, NULL, STACK_SIZE);
}

uint32_t rbl_worker_tid(void) {
    return worker.tid;
}

void rbl_worker_stop(void) {
    worker.quit = true;
    rbl_bell_ring(&rbl_engine.bell);
    pthread_join(worker.thread, NULL);
}
