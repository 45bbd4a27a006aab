/* Gives slices their CPU time. Reading a CPU clock is a system call, too costly for each GVL event, so one reading
 * covers several events: its CPU time goes first to the time with the GVL, and the remainder to the time without it. A
 * slice gets the CPU share that its GVL state has lately had. The caller holds the thread's lock. Signal-safe. */
#ifndef RBL_INPROC_CPU_TIME_H
#define RBL_INPROC_CPU_TIME_H

#include "inproc/thread_registry.h"

/* Switches to the CPU clock of `pthread`, on which the thread now runs. */
void rbl_cpu_time_attach(rbl_inproc_thread *thread, pthread_t pthread);

/* The thread's CPU clock, or -1. */
int64_t rbl_cpu_time_clock(const rbl_inproc_thread *thread);

void rbl_cpu_time_read(rbl_inproc_thread *thread);

/* Adds the wall time up to `now` to what the next reading covers. */
void rbl_cpu_time_count(rbl_inproc_thread *thread, int64_t now);

/* Discards the CPU time that has not been charged. */
void rbl_cpu_time_reset(rbl_inproc_thread *thread);

/* The CPU time for a slice of `length` in `gvl_state`. Call rbl_cpu_time_read first. */
int64_t rbl_cpu_time_charge(rbl_cpu_time *cpu_time, rbl_gvl_state gvl_state, int64_t length);

/* Without GVL hooks: a poll has found the thread without the GVL, and its next slice will be `length` long. If it is
 * not on a CPU, that slice gets the kernel's CPU time for a wait, which a poll seldom sees. Call rbl_cpu_time_read
 * first. */
void rbl_cpu_time_begin_wait(rbl_cpu_time *cpu_time, bool on_cpu, int64_t length, int64_t interval);

/* Whether another thread is on a CPU at this moment. Where a running thread's clock lags, the first errs towards no,
 * and the second towards yes. */
bool rbl_cpu_time_is_advancing(const rbl_inproc_thread *thread);
bool rbl_cpu_time_may_be_advancing(const rbl_inproc_thread *thread);

#endif
