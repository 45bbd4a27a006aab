/* The signal scheduler: the handler, each native thread's timer, and the mask that keeps the signal from a thread that
 * has released the GVL, whose system calls it would cut short. Without that scheduler, the same signal and timers serve
 * line_samples.h. */
#ifndef RBL_INPROC_TIMER_SIGNALS_H
#define RBL_INPROC_TIMER_SIGNALS_H

#include "inproc/thread_registry.h"

#include <signal.h>

typedef void rbl_signal_handler(int number, siginfo_t *info, void *context);

/* Installs `handler` on a signal that nothing else uses, and returns its number, or 0. */
int rbl_signals_take(rbl_signal_handler *handler);
bool rbl_signals_has_handler(int number, rbl_signal_handler *handler);

#if RBL_LINUX
/* Whether this kernel never raises a CPU clock's signal during a system call. */
bool rbl_signals_of_cpu_clocks_are_harmless(void);

/* A timer that sends `value` to one thread. */
bool rbl_signals_make_timer(clockid_t clock, uint32_t tid, int number, void *value, timer_t *out);
#endif

/* Installs our handler for the life of the process, since a signal may still be pending after a stop. False if no
 * signal is free. The caller holds the `drain` lock. */
bool rbl_signals_install(void);

/* False once the program has put a handler of its own on our signal. */
bool rbl_signals_are_ours(void);

/* Whether the signal is in use, for ticks or for line samples. */
bool rbl_signals_are_sent(void);

/* Sends no more signals, as when the program has taken ours. The caller holds the `drain` lock. */
void rbl_signals_cease(void);

/* If `number` is one of our signals, stops using it and restores its default action. The caller holds the `drain` lock.
 */
void rbl_signals_give_up(int number);

/* The calling native thread's target, made at first use. NULL when memory runs out. */
rbl_signal_target *rbl_signals_own_target(void);

/* The target for another native thread, which must be alive. */
rbl_signal_target *rbl_signals_target_of(pthread_t pthread);

/* Unblock the signal as the calling thread acquires the GVL, and block it as the thread releases it. */
void rbl_signals_allow(rbl_signal_target *target);
void rbl_signals_block(rbl_signal_target *target);

/* For when the sampler has stopped: undoes a block, if the calling thread has one. */
void rbl_signals_restore(void);
bool rbl_signals_any_blocked(void);

/* Whether a locked thread's target can have a timer, and has none. */
bool rbl_signals_may_want_timer(const rbl_inproc_thread *thread);

/* Outside the signal scheduler, gives a target a timer on its CPU clock for line samples, until the timers are next
 * updated. False if that cannot be done. The caller holds the `drain` lock. */
bool rbl_signals_start_cpu_timer(rbl_signal_target *target, int64_t period);

/* Starts a target's timer, if timers are in use. */
void rbl_signals_start_timer(rbl_signal_target *target);

/* Makes every timer follow the engine's interval, or removes them all when timers are not in use. */
void rbl_signals_update_timers(void);

/* Sends the signal from the worker, to a thread that cannot exit meanwhile. With `await` it returns only once the
 * signal can no longer arrive in the middle of a later system call. */
void rbl_signals_send(rbl_signal_target *target, bool await);

/* Block our signals during a fork, and restore the mask afterwards. */
void rbl_signals_before_fork(void);
void rbl_signals_after_fork(bool child);

#endif
