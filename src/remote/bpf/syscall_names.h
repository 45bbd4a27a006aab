/* The names of this machine's system calls. */
#ifndef RBL_REMOTE_BPF_SYSCALL_NAMES_H
#define RBL_REMOTE_BPF_SYSCALL_NAMES_H

#include "base/error.h"
#include "remote/bpf/bpf_events.h"

/* A bit for each number. Zeroed at first. */
typedef struct {
    uint64_t bits[RBL_BPF_CALLS / 64];
} rbl_syscalls;

/* Adds the calls in a comma-separated list. */
rbl_status rbl_syscalls_parse(const char *list, rbl_syscalls *set, rbl_error *error);

enum { RBL_SYSCALL_NAME_SIZE = 24 };

/* A call that is newer than our headers is named by its number, in `room`. */
const char *rbl_syscall_name(uint32_t number, char room[RBL_SYSCALL_NAME_SIZE]);

#endif
