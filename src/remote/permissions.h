/* Finds what the kernel lets us do to other processes, and explains its refusals. */
#ifndef RBL_REMOTE_PERMISSIONS_H
#define RBL_REMOTE_PERMISSIONS_H

#include "base/error.h"

#include <sys/types.h>

typedef struct {
    uid_t user;
    bool can_trace_any; /* CAP_SYS_PTRACE */
    int scope;          /* Yama's ptrace_scope, or 0 without Yama */
    bool filtered;      /* by seccomp */
    bool contained;
} rbl_permissions;

rbl_permissions rbl_permissions_of_self(void);

/* Whether Yama lets a process with these permissions read a process that it did not start. */
bool rbl_permissions_pass_scope(const rbl_permissions *permissions);

/* Whole sentences on why these permissions do not suffice for a process of `owner`, and what to do. */
const char *rbl_permissions_hint(const rbl_permissions *permissions, uid_t owner);

/* Says that we may not `verb` ("read", "pause") the process, why, and what to do. */
void rbl_permissions_explain(pid_t pid, const char *verb, rbl_error *error);

#endif
