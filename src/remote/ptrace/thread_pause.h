/* Stops one thread of another process for a moment, with ptrace. It is traced only for that moment: a thread that stays
 * traced has every signal go through its tracer. If we die at any point, the kernel resumes the thread unchanged.
 *
 * All calls must come from one thread, which has SIGCHLD blocked. Its tracees are detached when it exits. */
#ifndef RBL_REMOTE_PTRACE_THREAD_PAUSE_H
#define RBL_REMOTE_PTRACE_THREAD_PAUSE_H

#include "base/error.h"
#include "elf/registers.h"
#include "vm/vm_memory.h"

#include <sys/types.h>

enum { RBL_REGISTERS = 16 };

/* A system call that a thread is in, or is returning from. */
typedef struct {
    int64_t number, result;
    uint64_t arguments[4];
} rbl_syscall_state;

/* A thread that has stopped, or has died instead. */
typedef struct {
    pid_t tid;
    bool dead;
    int signal; /* the signal that it was about to receive, or 0 */
    bool has_registers;
    rbl_addr ip;
    uint64_t registers[RBL_REGISTERS]; /* x86-64's, in the order that instructions number them */
    rbl_registers native_stack;        /* for the unwinder; its pc is 0 until they are read */
    rbl_syscall_state call;            /* read with the registers, on x86-64 */
} rbl_stop;

/* Asks a thread to stop. Returns 0 or an errno value. */
int rbl_pause_ask(pid_t tid);

/* Waits until `until` for a thread to stop, spinning for the first `spin` nanoseconds. False when none did, with errno
 * ECHILD if none can. Each stop must be released before the next call. */
bool rbl_pause_await(int64_t spin, int64_t until, rbl_stop *out);

/* rbl_pause_release calls this too. It waits until the thread has left its CPU, so other work is best done first. */
void rbl_pause_read_registers(rbl_stop *stop);

/* Describes a thread that we did not stop, from the registers that the kernel saved, which may lack the last few. */
rbl_stop rbl_stop_of_registers(rbl_text saved);

/* `own_child` says that the thread leads a process that we started, which must not be reaped here. */
void rbl_pause_release(rbl_stop *stop, bool own_child);

/* Whether a sandbox refuses us ptrace altogether. */
bool rbl_pause_is_forbidden(void);

/* Fails, with a hint, if the process cannot be paused. It pauses nothing, and any thread may call it. */
rbl_status rbl_pause_check(pid_t pid, rbl_error *error);

#endif
