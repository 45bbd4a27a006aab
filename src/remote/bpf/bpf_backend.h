/* The eBPF engine's backend: it reads the ring buffer, and names the stacks that the kernel program copied into it. */
#ifndef RBL_REMOTE_BPF_BPF_BACKEND_H
#define RBL_REMOTE_BPF_BPF_BACKEND_H

#include "remote/remote_options.h"

/* Loads the kernel program. `syscalls` is the list given to --syscall, or NULL. A failure says what is missing. */
rbl_status rbl_bpf_backend_open(const rbl_remote_options *options, const char *syscalls, rbl_backend **out,
                                rbl_error *error);

#endif
