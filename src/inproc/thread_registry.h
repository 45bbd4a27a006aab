/* The sampler's record of each Ruby thread. Records are reused but never freed, so a stale pointer to one is safe to
 * lock and check. */
#ifndef RBL_INPROC_THREAD_REGISTRY_H
#define RBL_INPROC_THREAD_REGISTRY_H

#include "inproc/engine_state.h"
#include "inproc/waiting_fibers.h"
#include "unwind/unwinder.h"

/* What a thread was doing at a tick: one of the GVL states, or a phase of the GC. */
typedef enum {
    RBL_ACTIVITY_RUBY = RBL_GVL_HELD,
    RBL_ACTIVITY_WAIT = RBL_GVL_WAITING,
    RBL_ACTIVITY_RELEASED = RBL_GVL_RELEASED,
    RBL_ACTIVITY_GC,
    RBL_ACTIVITY_MARK,
    RBL_ACTIVITY_SWEEP,
    RBL_ACTIVITY_COMPACT,
    RBL_ACTIVITIES,
} rbl_activity;

/* A slice whose stack has not been sent yet. */
typedef struct {
    int64_t until;
    uint8_t activity, loss;
} rbl_pending_slice;

enum { RBL_MAX_PENDING = 8 };

/* The top two frames as a tick found them, perhaps half pushed. They are used only if they are still there at a safe
 * point. */
typedef struct {
    bool taken;
    bool compiled; /* the caller's frame is JIT-compiled */
    bool in_jit;   /* the innermost Ruby frame is JIT-compiled */
    bool delayed;  /* the worker had to wait for the CPU that the thread was on */
    rbl_vm_stack stack;
    rbl_vm_raw_frame top, caller;
} rbl_top_frame_note;

/* Splits a thread's CPU time between holding the GVL and not holding it. See cpu_time.h. */
typedef struct {
    bool has_clock;
    bool closing; /* the next slice is the last, and gets all the unsampled CPU time */
    clockid_t clock;
    int64_t reading, read_at;
    int64_t unread[RBL_GVL_STATES];                    /* wall time since the reading */
    int64_t wall[RBL_GVL_STATES], cpu[RBL_GVL_STATES]; /* read from the clock, and not yet given to a slice */
    int64_t total;                                     /* read from the clock, and not yet sent */
    int64_t unsampled;
    int64_t ahead; /* counted already, though a lagging clock does not show it yet */
    double share[RBL_GVL_STATES];
    struct {
        int64_t used, sampled; /* with the GVL, since the last wait began: by the clock, and by the ticks */
        double excess;         /* the mean of their difference */
        uint32_t count;
    } waits; /* without GVL hooks */
} rbl_cpu_time;

enum { RBL_MAX_HOLDERS = 32 };

/* Who held the GVL while a thread waited, since the last flush. See gvl_waits.h. */
typedef struct {
    _Atomic int64_t released; /* when this thread last released the GVL */
    int64_t first;            /* the totals begin here */
    int64_t charged;          /* its wait is charged up to here */
    int64_t last;             /* and the totals end here */
    int64_t others, times[RBL_MAX_HOLDERS];
    uint32_t count, holders[RBL_MAX_HOLDERS];
} rbl_gvl_wait_totals;

/* The native stack that goes with a Ruby stack. */
typedef enum {
    RBL_NATIVE_STACK_UNSET,       /* none has been sent yet */
    RBL_NATIVE_STACK_NONE,        /* none is wanted */
    RBL_NATIVE_STACK_MISSED,      /* the ring buffer had no room for it */
    RBL_NATIVE_STACK_INTERRUPTED, /* copied in the wall-clock signal's handler */
    RBL_NATIVE_STACK_ON_CPU, /* copied in the CPU clock signal's handler; it does not replace the thread's last stack */
    RBL_NATIVE_STACK_CALLERS, /* copied at a safe point, so only the callers' frames are valid */
    RBL_NATIVE_STACK_BLOCKED, /* not copied; the drain may read it if the thread is still blocked */
} rbl_native_stack_kind;

/* See line_samples.h. */
typedef struct {
    int64_t cpu_since;
    rbl_stack_id stack; /* 0 for none */
    uint32_t fiber;
    bool is_fresh; /* no slice has followed it */
    bool is_new;   /* no earlier line sample had its stack, with any line at the leaf */
} rbl_line_sample;

/* The fiber that a thread with a scheduler last switched to. The scheduler's address is only ever compared. */
typedef struct {
    rbl_addr scheduler, ec;
    bool blocking;
} rbl_scheduled_fiber;

typedef struct rbl_inproc_thread rbl_inproc_thread;
typedef struct rbl_timed_thread rbl_timed_thread;

/* What a signal carries: the native thread that it is for, and the Ruby thread that runs there. */
typedef struct {
    pthread_t pthread;
    _Atomic(rbl_inproc_thread *) thread;
    _Atomic int64_t sent; /* when the worker sent a signal that has not arrived yet, or 0 */
    _Atomic bool blocked; /* our signal may be blocked there */
} rbl_signal_target;

struct rbl_inproc_thread {
    _Atomic uintptr_t lock;
    _Atomic bool live;
    bool abandoned;                /* see rbl_threads_clear */
    _Atomic int64_t no_wait_until; /* until then its signal handlers do not wait for its lock */
    _Atomic bool in_run_list, in_lock_list;
    _Atomic(rbl_inproc_thread *) next_in_bucket;
    rbl_inproc_thread *next, *next_spare, *next_to_run, *next_in_lock_list;
    uint32_t slot;

    /* Identity. */
    uintptr_t object;              /* its Thread */
    rbl_addr address, ractor_addr; /* 0 without a layout */
    uint32_t id, ractor;
    _Atomic uint32_t tid;
    bool main;
    rbl_signal_target own_target; /* used where there are no GVL hooks */
    rbl_signal_target *target;

    uint32_t counted_request; /* under the GVL: see request_objects.h */
    bool uncounted;           /* the same */

    /* Time accounting, under the thread's lock. */
    _Atomic uint8_t gvl_state;
    _Atomic bool gvl_uncertain; /* the VM reported a release of the GVL that may not have happened */
    bool in_fallback_job;       /* the objects that it makes now are ours */
    bool stack_sent;            /* the drain has its stack, which cannot have changed since */
    uint8_t last_activity;      /* of its last slice; RBL_ACTIVITIES if that had no stack */
    uint8_t missed;             /* the rbl_loss_reason for the ticks skipped since that slice, unless they were late */
    uint8_t pending_count;
    int64_t since;     /* `counted` covers the time up to here */
    int64_t accounted; /* the end of its last emitted slice */
    int64_t counted[RBL_GVL_STATES];
    rbl_pending_slice pending[RBL_MAX_PENDING];
    rbl_top_frame_note peek;
    rbl_scheduled_fiber scheduled;
    uint32_t switches;
    rbl_cpu_time cpu_time;
    rbl_gvl_wait_totals waits;
    int64_t last_cost, backoff_until;
    int64_t tick_cpu;      /* its CPU clock at the worker's last tick */
    int64_t stalled_since; /* the tick from which it has held the GVL and used no CPU, or 0 */
    bool stall_sent;       /* its stack has been sent since `stalled_since` */
    int64_t left;          /* when it last released the GVL */
    uint64_t gc_signature; /* of the stack that was sent as a compaction began */
    rbl_buf last_name;     /* its name when it died */
    uint8_t native_stack;  /* an rbl_native_stack_kind, for its next stack */
    bool has_cpu_timer;    /* a timer on its CPU clock has been requested */
    uint8_t busy_activity; /* for a stack that goes with RBL_NATIVE_STACK_ON_CPU */
    _Atomic uint32_t stacks_sent, labels_sent;
    const void *interrupted;     /* the context of the signal handler that is sampling it, or NULL */
    _Atomic rbl_addr native_top; /* where its native stack last ended */

    /* Used by the GVL poll, under the `drain` lock. Polls are numbered from 1. */
    struct {
        uint64_t listed, observed,
            changed; /* the last recount that listed it, and the last polls that observed it and saw a change */
        uint64_t signature;
        int64_t ended; /* the tick at which it was first seen without a stack */
        uint32_t gc_epoch;
        bool known, watched;
    } polled;

    /* Used by the drain, under the `drain` lock. */
    struct {
        bool announced, labels_changed;
        bool off_cpu;       /* it was blocked when its last stack was read */
        bool in_event_loop; /* its last stack is that of its scheduler */
        rbl_waiting_fibers waiting_fibers;
        uint32_t waiting_requests; /* how many have a track: see fiber_waits.h */
        int64_t slept;             /* in its event loop while any had one */
        uint8_t stack_loss;
        rbl_stack_id stack;
        rbl_stack_id bare; /* `stack` as it was read, if a line sample has changed it; else 0 */
        rbl_labels_id labels;
        rbl_string_id name;
        uint32_t fiber, tid, labels_read, request;
        struct {
            rbl_stack_id stack;
            rbl_labels_id labels;
            uint32_t fiber, request;
            int64_t end;
        } on_time;                        /* its last running slice that was not in a read of the CPU clock */
        rbl_line_sample line_sample;      /* its last one, unless it has waited or changed labels since */
        uint32_t lock_holder, free_looks; /* see lock_waits.c */
        int64_t held_since;
        int64_t until;
        rbl_buf label_pairs;
        rbl_trace trace;
        rbl_stack_id merged[RBL_NATIVES]; /* `stack` with native frames, or 0 */
        uint8_t merged_activity;
    } drained;
};

/* Locks a thread that is live. False if it is not, if the caller has the lock already (a signal interrupted it), or
 * after `timeout` nanoseconds. Signal-safe. */
bool rbl_thread_lock_within(rbl_inproc_thread *thread, int64_t timeout);

static inline bool rbl_thread_lock(rbl_inproc_thread *thread) {
    return thread && rbl_thread_lock_within(thread, RBL_SECOND);
}

static inline void rbl_thread_unlock(rbl_inproc_thread *thread) {
    atomic_store_explicit(&thread->lock, 0, memory_order_release);
}

/* Whether the thread is live, and runs on the calling native thread. Signal-safe. */
static inline bool rbl_thread_is_caller(const rbl_inproc_thread *thread) {
    const rbl_signal_target *target = thread->target;
    return thread->live && target && target->thread == thread && pthread_equal(target->pthread, pthread_self());
}

/* A recorder slot and a thread id, for a foreign thread. */
uint32_t rbl_threads_new_slot(void);
uint32_t rbl_threads_new_id(void);

/* Every record, live or not, through `next`. */
rbl_inproc_thread *rbl_threads_first(void);

/* The live record of a Thread, or NULL. */
rbl_inproc_thread *rbl_threads_find(uintptr_t object);

/* Finds a Thread's record, or adds one that is in `gvl_state` from `now`. `address` is 0 without a layout. NULL when
 * the sampler has stopped or memory has run out. */
rbl_inproc_thread *rbl_threads_add(uintptr_t object, rbl_addr address, rbl_gvl_state gvl_state, int64_t now);

/* The record of the calling thread, which holds the GVL. */
rbl_inproc_thread *rbl_threads_current(void);

/* Puts a thread that now holds the GVL, or may, in the run list, and wakes a parked worker. */
void rbl_threads_note_running(rbl_inproc_thread *thread);

/* For the worker: calls `visit`, with the thread's lock, for each thread in the run list that may hold a GVL, and
 * removes the others from the list. False if the list was empty. */
bool rbl_threads_each_running(void (*visit)(rbl_inproc_thread *thread, void *context), void *context);

/* Whether the run list is empty. */
bool rbl_threads_are_idle(void);

/* Where the VM keeps a Thread; 0 without a layout. */
rbl_addr rbl_thread_address(uintptr_t object);

/* Marks a locked thread's record dead, for the drain to recycle. */
void rbl_threads_remove(rbl_inproc_thread *thread);

/* The drain takes the dead records, linked by `next_spare`, and recycles each once no message refers to it. */
rbl_inproc_thread *rbl_threads_take_dead(void);
void rbl_threads_recycle(rbl_inproc_thread *thread);

/* Removes every thread. False if one kept its lock for a second: it may yet write to the ring, and its record is never
 * used again. Otherwise no thread is using the ring. */
bool rbl_threads_clear(void);

/* For a forked child: the records may be in any state, so they are abandoned. */
void rbl_threads_forget(void);

#endif
