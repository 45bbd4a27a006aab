/* Says why the kernel program cannot run here. */
#ifndef RBL_REMOTE_BPF_PREFLIGHT_H
#define RBL_REMOTE_BPF_PREFLIGHT_H

#include "base/error.h"

/* Fails, with the cure, for what can be known without trying: capabilities and BTF. */
rbl_status rbl_bpf_check_host(rbl_error *error);

/* For a step that failed all the same, with an errno value. `step` completes "cannot". */
rbl_status rbl_bpf_explain(const char *step, int code, rbl_error *error);

#endif
