/* Runs code that reads our own memory through pointers that cannot be trusted, and survives a bad one. A fault
 * anywhere else goes on to the handler that was there before. */
#ifndef RBL_BASE_FAULT_GUARD_H
#define RBL_BASE_FAULT_GUARD_H

#include "base/common.h"

/* Install and remove our handler in front of those for SIGSEGV and SIGBUS. The caller serialises these. */
void rbl_guard_install(void);
void rbl_guard_remove(void);

/* Returns what `work` returns, or false if it faults. `work` must hold no lock or memory across such a read.
 * Signal-safe, and may be nested. */
bool rbl_guarded(bool (*work)(void *), void *argument);

/* Waits until the rbl_guarded calls that other threads have already begun have returned. */
void rbl_guard_await_others(void);

/* Frees every slot. For a forked child, whose other threads are gone. */
void rbl_guard_forget(void);

#endif
