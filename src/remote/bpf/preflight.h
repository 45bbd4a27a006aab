/* Says why the kernel program cannot run here. */
#ifndef RBL_REMOTE_BPF_PREFLIGHT_H
#define RBL_REMOTE_BPF_PREFLIGHT_H

#include "base/error.h"

/* Fails, with a hint, if capabilities or the kernel's BTF are missing. */
rbl_status rbl_bpf_check_host(rbl_error *error);

/* Explains the errno value `code` of a failed step. `step` completes "eBPF cannot". */
rbl_status rbl_bpf_explain(const char *step, int code, rbl_error *error);

#endif
