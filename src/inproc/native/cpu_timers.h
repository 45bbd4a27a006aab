/* The process's native threads, each with a timer on its CPU clock. Its signal comes only to a thread that is running,
 * as it returns from the kernel, so it cuts no call short. */
#ifndef RBL_INPROC_NATIVE_CPU_TIMERS_H
#define RBL_INPROC_NATIVE_CPU_TIMERS_H

#include "inproc/thread_registry.h"

/* These are reused but never freed, since a late signal may still point to one. */
struct rbl_timed_thread {
    rbl_timed_thread *next;
    uint32_t slot;
    _Atomic uint32_t tid;  /* 0 when it is spare */
    _Atomic uint8_t owner; /* an rbl_thread_owner */
    _Atomic bool sampling;
    _Atomic rbl_addr top;
    rbl_inproc_thread *thread; /* the handler's: the Ruby thread that last ran there */

    /* The unwinding thread's. */
    bool gone;
    int64_t period; /* of its timer; 0 without one */
    timer_t timer;

    /* Under the drain's lock: see strangers.h. */
    struct {
        int64_t until, cpu;
        int64_t grid; /* the engine's when it was announced, or 0 */
        uint32_t id;
        bool seen, stirred; /* it has been looked at; it has run since it was last found asleep */
        rbl_string_id name;
        rbl_stack_id busy[RBL_NATIVES], idle[RBL_NATIVES];
    } drained;
};

/* Takes a signal. Without one no timer is made. */
void rbl_cpu_timers_install(void);

/* Every record, in use or not, through `next`. */
rbl_timed_thread *rbl_cpu_timers_first(void);

/* A thread's CPU time; negative once it has gone. */
int64_t rbl_thread_cpu_time(uint32_t tid);

/* The rest run on the unwinding thread. `directory` is our own, in /proc. Unless `thorough`, only a change in the
 * number of threads is noticed. */
void rbl_cpu_timers_update(int directory, bool thorough);

/* Lets go of them all. Once it returns, none of their handlers is using the ring, or `ring_in_use` is set. */
void rbl_cpu_timers_clear(void);

/* For a forked child, from any thread. */
void rbl_cpu_timers_forget(void);

#endif
