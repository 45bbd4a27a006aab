/* A slice is what an engine passes to its recorders: a range of one thread's time. Times are monotonic nanoseconds. */
#ifndef RBL_RECORD_TIME_SLICE_H
#define RBL_RECORD_TIME_SLICE_H

#include "base/clock.h"
#include "profile/tables.h"

/* Whether a thread holds the GVL, waits for it, or has released it. */
typedef enum { RBL_GVL_HELD, RBL_GVL_WAITING, RBL_GVL_RELEASED, RBL_GVL_STATES } rbl_gvl_state;

/* Which native frames a stack has: none, all but the interpreter's internal frames, or all. */
typedef enum { RBL_NATIVE_NONE, RBL_NATIVE_FOLDED, RBL_NATIVE_ALL, RBL_NATIVES } rbl_native;

/* As a recording's attributes and RBLENS_NATIVE have it; NULL for none. */
static inline const char *rbl_native_name(rbl_native native) {
    return native == RBL_NATIVE_ALL ? "all" : native ? "folded" : NULL;
}

/* Why a tick has no sample of its own. docs/troubleshooting.md explains each. */
typedef enum {
    RBL_LOSS_NONE,
    RBL_LOSS_LATE,
    RBL_LOSS_THROTTLED,
    RBL_LOSS_RING_FULL,
    RBL_LOSS_TORN,
    RBL_LOSS_STALE,
    RBL_LOSS_UNNAMED,
    RBL_LOSS_NO_FRAMES,
    RBL_LOSS_UNSEEN,
    RBL_LOSS_WRITE_FAILED,
    RBL_LOSS_UNREADABLE,
    RBL_LOSS_EXITED,
    RBL_LOSS_RACTORS,
    RBL_LOSS_NO_MEMORY,
    RBL_LOSS_STACK_FULL,
    RBL_LOSSES,
} rbl_loss_reason;

/* A tick that is no later than this still stands for the time before it, as if the interval had been longer. */
static inline int64_t rbl_tolerated_delay(int64_t interval) {
    return rbl_max(10 * RBL_MS, 4 * interval);
}

typedef struct {
    int64_t start, end;
    int64_t cpu; /* the CPU time that belongs to this stack */
    /* Since the thread's last slice, from its clocks and counters alone: its CPU time, and its time in each GVL state.
     * Over many slices these agree with the sampled figures, but for one slice they need not. */
    int64_t clock_cpu;
    int64_t counted[RBL_GVL_STATES];
    int64_t counted_until; /* where `counted` ends, if the engine knows; else 0 */
    rbl_stack_id stack;
    rbl_stack_id busy_stack; /* for the part that it ran without the GVL, unless 0 */
    rbl_labels_id labels;
    uint32_t fiber;
    uint32_t request;  /* its number, or 0 */
    uint8_t gvl_state; /* an rbl_gvl_state */
    uint8_t loss;      /* an rbl_loss_reason: why its ticks have no stack, if they have none */
    bool gc;
} rbl_slice;

/* Between `start` and `end` a thread waited this long for the GVL while `holder` had it. A holder of 0 stands for
 * others. */
typedef struct {
    int64_t start, end, time;
    uint32_t holder;
} rbl_gvl_wait;

#endif
