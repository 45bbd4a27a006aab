/* Attaches the eBPF program to one process, through perf events on its threads. */
#ifndef RBL_REMOTE_BPF_PERF_EVENTS_H
#define RBL_REMOTE_BPF_PERF_EVENTS_H

#include "elf/loaded_libraries.h"
#include "remote/bpf/loader.h"
#include "remote/ruby_process.h"

/* Whatever this returns, end with rbl_perf_events_close. */
rbl_status rbl_perf_events_open(rbl_loader *loader, rbl_target *target, rbl_ids *descriptors, rbl_error *error);
void rbl_perf_events_close(rbl_loader *loader, const rbl_target *target, rbl_ids *descriptors);

/* Has the kernel check at each copy that these libraries are still there. */
void rbl_perf_events_check_build_ids(rbl_loader *loader, const rbl_target *target, const rbl_mappings *mappings);

#endif
