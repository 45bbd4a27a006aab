/* Recognises the blocking system calls that a pause can cut short: those that have moved some of their bytes, and then
 * return that count. The kernel restarts a call only if it has moved none. */
#ifndef RBL_REMOTE_PTRACE_PARTIAL_IO_SYSCALLS_H
#define RBL_REMOTE_PTRACE_PARTIAL_IO_SYSCALLS_H

#include "remote/procfs.h"

/* Whether a thread is blocked in a call that a pause could cut short. `directory` is its process's, in /proc. */
bool rbl_transfer_is_blocked(int directory, pid_t tid);

/* Whether a call that has returned moved only some of its bytes. */
bool rbl_transfer_is_short(const rbl_syscall_state *call);

/* Whether the call that a ptrace stop found returning is a blocking transfer that the stop cut short. */
bool rbl_transfer_was_cut(int directory, const rbl_syscall_state *call);

#endif
