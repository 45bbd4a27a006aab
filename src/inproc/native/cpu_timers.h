/* A timer on the CPU clock of each native thread. The kernel sends its signal as the thread returns to user code, so it
 * cuts no system call short. */
#ifndef RBL_INPROC_NATIVE_CPU_TIMERS_H
#define RBL_INPROC_NATIVE_CPU_TIMERS_H

#include "inproc/thread_registry.h"

/* Records are reused but never freed, since a late signal may still point to one. */
struct rbl_timed_thread {
    rbl_timed_thread *next;
    uint32_t slot;
    _Atomic uint32_t tid;  /* 0 when it is spare */
    _Atomic uint8_t owner; /* an rbl_thread_owner */
    _Atomic bool sampling;
    _Atomic rbl_addr top;
    rbl_inproc_thread *thread; /* used only by the signal handler: the Ruby thread that last ran here */

    /* Used only by the unwinder thread. */
    bool gone;
    int64_t period; /* of its timer; 0 without one */
    timer_t timer;

    /* Under the `drain` lock: see foreign_threads.h. */
    struct {
        int64_t until, cpu;
        int64_t grid; /* the start time of the sampler run whose recorders know this thread, or 0 */
        uint32_t id;
        bool seen, has_run; /* it has been examined; it has run since it was last found asleep */
        rbl_string_id name;
        rbl_stack_id busy[RBL_NATIVES], idle[RBL_NATIVES];
    } drained;
};

/* Installs the signal handler. If no signal is free, no timer is made. */
void rbl_cpu_timers_install(void);

/* Every record, in use or not, through `next`. */
rbl_timed_thread *rbl_cpu_timers_first(void);

/* A thread's CPU time; negative once it has gone. */
int64_t rbl_thread_cpu_time(uint32_t tid);

/* Creates and deletes timers to match the process's threads. `directory` is /proc/self. Unless `thorough`, only a
 * change in the number of threads is noticed. Runs on the unwinder thread. */
void rbl_cpu_timers_update(int directory, bool thorough);

/* Deletes every timer, on the unwinder thread. Afterwards no handler is using the ring buffer, or `ring_in_use` is set.
 */
void rbl_cpu_timers_clear(void);

/* In a forked child, abandons the records. */
void rbl_cpu_timers_forget(void);

#endif
