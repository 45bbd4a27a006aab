/* The eBPF engine's way to sample a process: it names what the kernel has copied, and keeps the roster. A round is a
 * call to prepare, the events that were then in the ring, and a call to conclude. */
#ifndef RBL_REMOTE_BPF_BPF_BACKEND_H
#define RBL_REMOTE_BPF_BPF_BACKEND_H

#include "remote/process_state.h"

/* Sets `observer->listener`, and has the kernel sample the process. Call rbl_bpf_backend_start once the ledger has
 * begun.
 */
rbl_status rbl_bpf_backend_new(rbl_process_sampler *process_sampler, rbl_error *error);
void rbl_bpf_backend_start(rbl_process_sampler *process_sampler);
void rbl_bpf_backend_free(rbl_process_sampler *process_sampler);

/* Unless `thorough`, rounds that come close together only hear the events. */
void rbl_bpf_backend_prepare(rbl_process_sampler *process_sampler, int64_t now, bool thorough);
void rbl_bpf_backend_on_event(rbl_process_sampler *process_sampler, const rbl_batch *batch,
                              const rbl_session_message *heard);

/* `crowded` says that the ring may have been full. Returns for how long the process has neither collected garbage nor
 * changed its threads. */
int64_t rbl_bpf_backend_conclude(rbl_process_sampler *process_sampler, int64_t now, bool crowded);

/* Whether the program has exited or exec'd, and all its events have been heard. */
bool rbl_bpf_backend_has_lost(const rbl_process_sampler *process_sampler);

/* Hands the ledger all that is known. Returns the kernel program's time since the last call. */
int64_t rbl_bpf_backend_flush(rbl_process_sampler *process_sampler, bool finishing);

#endif
