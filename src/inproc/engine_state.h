/* The state of the one sampler in a process. It is global because signal handlers must reach it. ARCHITECTURE.md
 * describes the threads, the order of the locks, and what a signal handler may touch. */
#ifndef RBL_INPROC_ENGINE_STATE_H
#define RBL_INPROC_ENGINE_STATE_H

#include "base/clock.h"
#include "base/os.h"
#include "base/ring_buffer.h"
#include "inproc/recording.h"
#include "vm/frame_resolver.h"
#include "vm/ruby_threads.h"

/* The worker is late if it wakes more than this after a tick. */
#define RBL_WAKE_DELAY (250 * RBL_US)

enum {
    RBL_RING_SIZE = 1 << 20,
    RBL_NATIVE_RING_SIZE = 4 << 20, /* if the first recording wants native frames */
    RBL_SHARED_STACK_CACHES = 16,
    RBL_STACK_CACHES = RBL_SHARED_STACK_CACHES + 1, /* the last is for the worker's reads of a running thread */
};

/* The last stack sent through the ring buffer, kept at both ends so that only the changed frames are sent. A thread
 * always tries the same cache first, and threads share when there are more of them than caches. */
typedef struct {
    _Atomic bool busy;
    _Atomic bool broken; /* the drain could not name the last stack, so the next must be sent whole */
    uint32_t gc_epoch;
    uint32_t sent; /* how many root frames of `walk` the ring buffer has already had */
    rbl_vm_walk walk;
    rbl_resolved *stacks; /* owned by the drain: the interned stack up to each frame */
    uint32_t named;       /* how many entries of `stacks` are valid */
} rbl_stack_cache;

#define RBL_STACK_CACHE_SIZE (RBL_MAX_FRAMES * (sizeof(rbl_vm_raw_frame) + sizeof(rbl_vm_frame) + sizeof(rbl_resolved)))

static inline void rbl_stack_cache_init(rbl_stack_cache *cache, void *pages) {
    rbl_vm_raw_frame *raw = pages;
    rbl_vm_frame *frames = (void *)(raw + RBL_MAX_FRAMES);
    *cache = (rbl_stack_cache){.walk = {raw, frames, 0, 0}, .stacks = (void *)(frames + RBL_MAX_FRAMES)};
}

typedef struct {
    /* Fixed once the VM has been examined. */
    rbl_vm vm;      /* its layout is NULL when stacks come from the public API */
    bool hooks;     /* the VM has GVL event hooks (Ruby 3.2 and later) */
    char *own_code; /* the directory of our Ruby files */

    bool ruby_runs; /* false once the VM is shutting down */

    bool ring_in_use; /* a thread kept its lock through a stop and may still write to the ring buffer, so the buffer is
                         never freed */

    /* Fixed while active. */
    _Atomic bool active;
    int64_t grid; /* the time of tick 0 */
    rbl_ring ring;
    rbl_stack_cache caches[RBL_STACK_CACHES];
    rbl_wakeup wakeup; /* wakes the worker */

    /* Written by the worker. */
    _Atomic int64_t ticked; /* the last tick that the worker took; INT64_MAX while it takes none */
    _Atomic bool parked;    /* the worker takes no tick until a thread runs */

    /* Derived from the open recordings. */
    _Atomic int64_t interval;
    _Atomic bool signals;     /* a wall-clock signal samples running threads; otherwise a postponed job does */
    _Atomic bool timers;      /* each thread has a timer of its own; otherwise the worker ticks */
    _Atomic bool cpu_signals; /* threads may get the signal of their CPU clock */
    _Atomic bool wants_cpu, wants_wall;
    _Atomic uint8_t native; /* a bit for each rbl_native except RBL_NATIVE_NONE */
    _Atomic bool paused;    /* every recording has reached its deadline */

    _Atomic uint32_t request_epoch; /* incremented whenever the open requests are forgotten */
    _Atomic uint32_t gc_epoch;      /* incremented whenever the GC may be about to reuse addresses */
    _Atomic uint32_t moves;         /* incremented whenever the GC has moved objects */
    _Atomic size_t compacting_gc;   /* the number, plus one, of the GC that may now move objects */
    _Atomic int64_t cost;           /* our CPU time so far, on all threads */

    pthread_mutex_t drain, registry;

    /* Under `drain`. */
    rbl_tables tables;
    uint32_t generation; /* incremented when the tables are replaced */
    bool marking;        /* we are inside the GC's mark callback, so no object moves until we return */
    rbl_resolver *resolver;
    rbl_recording *recordings;
} rbl_engine_state;

extern rbl_engine_state rbl_engine;

/* Frees what the sampler holds while it is active. A forked child passes `abandon`. */
void rbl_engine_release(bool abandon);

/* The time of the last tick at or before `time`. */
static inline int64_t rbl_tick_before(int64_t time) {
    return time - (time - rbl_engine.grid) % atomic_load_explicit(&rbl_engine.interval, memory_order_relaxed);
}

/* The last tick that the worker has taken by `now`, unless it is late. */
static inline int64_t rbl_tick_overdue(int64_t now) {
    return rbl_tick_before(rbl_max(now - RBL_WAKE_DELAY, rbl_engine.grid));
}

/* The last tick at which the running threads were sampled. The worker wakes a little after each tick, and what a thread
 * does until then still counts for that tick. Otherwise the last moments before each wait would be charged to the wait.
 */
static inline int64_t rbl_tick_taken(int64_t now) {
    int64_t tick = rbl_tick_before(now);
    int64_t ticked = atomic_load_explicit(&rbl_engine.ticked, memory_order_relaxed);
    return ticked >= tick ? tick : rbl_max(ticked, rbl_tick_overdue(now));
}

/* Wakes the worker if it is parked, and says whether it was. */
static inline bool rbl_engine_unpark(void) {
    if (!rbl_engine.parked || !atomic_exchange(&rbl_engine.parked, false)) return false;
    rbl_wakeup_notify(&rbl_engine.wakeup);
    return true;
}

static inline void rbl_add_cost(int64_t time) {
    atomic_fetch_add_explicit(&rbl_engine.cost, time, memory_order_relaxed);
}

#endif
