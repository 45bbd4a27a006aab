/* Chooses between ptrace and eBPF, for every command that samples other processes. */
#ifndef RBL_CLI_REMOTE_BACKEND_CHOICE_H
#define RBL_CLI_REMOTE_BACKEND_CHOICE_H

#include "cli/record_command.h"
#include "remote/remote_options.h"

/* Sets `options->backend`, which the caller frees with rbl_backend_free. `syscalls` is the list given to --syscall, or
 * NULL. If RBL_ENGINE_AUTO falls back to ptrace because eBPF is unavailable, `why_not_bpf` gets the reason. */
rbl_status rbl_backend_choose(rbl_engine_choice engine, rbl_remote_options *options, const char *syscalls,
                              rbl_error *why_not_bpf, rbl_error *error);

#endif
