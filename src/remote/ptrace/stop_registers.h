/* What a stopped thread's registers say, and the restart of a system call that the stop made fail. */
#ifndef RBL_REMOTE_PTRACE_STOP_REGISTERS_H
#define RBL_REMOTE_PTRACE_STOP_REGISTERS_H

#include "elf/registers.h"
#include "remote/procfs.h"

enum { RBL_REGISTERS = 16 };

/* A thread that has stopped, or has died instead. */
typedef struct {
    pid_t tid;
    bool dead;
    int signal; /* the signal that it was about to receive, or 0 */
    bool has_registers;
    rbl_addr ip;
    uint64_t registers[RBL_REGISTERS]; /* x86-64's, in the order that instructions number them */
    rbl_registers native_stack;        /* for the unwinder; its pc is 0 until they are read */
    rbl_syscall_state call;            /* read with the registers; on arm64, only if it may have been interrupted */
} rbl_stop;

/* rbl_pause_release calls this too. It waits until the thread has left its CPU, so other work is best done first. */
void rbl_stop_read_registers(rbl_stop *stop);

/* Describes a thread that we did not stop, from the registers that the kernel saved, which may lack the last few. */
rbl_stop rbl_stop_of_registers(rbl_text saved);

#endif
