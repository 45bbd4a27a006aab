/* Gives spans their CPU time. Reading a CPU clock is a system call, too dear for each change of the GVL, so one
 * reading covers several: its CPU time goes first to the time that the thread held the GVL, and the rest to the time
 * that it was away. A span gets the share of CPU that its kind of time has lately had.
 * The caller holds the thread's lock. All is signal-safe. */
#ifndef RBL_INPROC_CPU_TIME_H
#define RBL_INPROC_CPU_TIME_H

#include "inproc/thread_registry.h"

/* The thread now runs on `pthread`, whose clock says nothing about its past. */
void rbl_cpu_time_attach(rbl_inproc_thread *thread, pthread_t pthread);

/* The thread's CPU clock, or -1. */
int64_t rbl_cpu_time_clock(const rbl_inproc_thread *thread);

void rbl_cpu_time_read(rbl_inproc_thread *thread);

/* Forgets all that has passed. */
void rbl_cpu_time_reset(rbl_inproc_thread *thread);

/* The CPU time for a span of `length` in `gvl_state`. Read the meter first. */
int64_t rbl_cpu_time_charge(rbl_cpu_time *cpu_time, rbl_gvl_state gvl_state, int64_t length);

/* Whether another thread is on a CPU at this moment. */
bool rbl_cpu_time_is_advancing(const rbl_inproc_thread *thread);

#endif
