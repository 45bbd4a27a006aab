/* Runs code that reads our own memory through pointers that cannot be trusted, and survives a bad one. A fault
 * anywhere else goes on to the handler that was there before. */
#ifndef RBL_BASE_FAULT_GUARD_H
#define RBL_BASE_FAULT_GUARD_H

#include "base/common.h"

/* Puts a handler in front of those for SIGSEGV and SIGBUS, and takes it away. The caller serialises these. */
void rbl_guard_install(void);
void rbl_guard_remove(void);

/* Returns what `work` returns, or false if it faults. `work` must hold no lock or memory across such a read.
 * Signal-safe, and may be nested. */
bool rbl_guarded(bool (*work)(void *), void *argument);

/* Waits until the work that other threads had begun is over. */
void rbl_guard_await_others(void);

/* For a forked child, whose other threads are gone. */
void rbl_guard_forget(void);

#endif
