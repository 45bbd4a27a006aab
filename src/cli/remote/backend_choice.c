#include "cli/remote/backend_choice.h"

#include "remote/bpf/bpf_backend.h"
#include "remote/ptrace/ptrace_backend.h"

rbl_status rbl_backend_choose(rbl_engine_choice engine, rbl_remote_options *options, const char *syscalls,
                              rbl_error *why_not_bpf, rbl_error *error) {
    if (engine != RBL_ENGINE_ATTACH && !options->nonblocking && options->max_overhead <= 0) {
        bool required = engine == RBL_ENGINE_BPF;
        rbl_status status = rbl_bpf_backend_open(options, syscalls, &options->backend, required ? error : why_not_bpf);
        if (status == RBL_OK || required) return status;
    }
    options->backend = rbl_ptrace_backend_new();
    return options->backend ? RBL_OK : rbl_fail_memory(error);
}
