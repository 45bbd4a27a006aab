/* The attach engine's backend: at each tick it reads the threads that may have changed, and pauses those that run. */
#ifndef RBL_REMOTE_PTRACE_PTRACE_BACKEND_H
#define RBL_REMOTE_PTRACE_PTRACE_BACKEND_H

#include "remote/backend.h"

/* NULL when memory runs out. */
rbl_backend *rbl_ptrace_backend_new(void);

#endif
