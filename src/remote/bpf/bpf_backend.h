/* The eBPF engine's way to sample a process: it names what the kernel has copied, and keeps the roster. A round is a
 * call to prepare, the events that were then in the ring, and a call to conclude. */
#ifndef RBL_REMOTE_BPF_BPF_BACKEND_H
#define RBL_REMOTE_BPF_BPF_BACKEND_H

#include "remote/process_state.h"

/* Sets `observer->listener`, and has the kernel sample the process. Call rbl_listener_start once the ledger has begun.
 */
rbl_status rbl_listener_new(rbl_observer *observer, rbl_error *error);
void rbl_listener_start(rbl_observer *observer);
void rbl_listener_free(rbl_observer *observer);

/* Unless `thorough`, rounds that come close together only hear the events. */
void rbl_listener_prepare(rbl_observer *observer, int64_t now, bool thorough);
void rbl_listener_hear(rbl_observer *observer, const rbl_batch *batch, const rbl_heard *heard);

/* `crowded` says that the ring may have been full. Returns for how long the process has neither collected garbage nor
 * changed its threads. */
int64_t rbl_listener_conclude(rbl_observer *observer, int64_t now, bool crowded);

/* Whether the program has exited or exec'd, and all its events have been heard. */
bool rbl_listener_has_lost(const rbl_observer *observer);

/* Hands the ledger all that is known. Returns the kernel program's time since the last call. */
int64_t rbl_listener_settle(rbl_observer *observer, bool finishing);

#endif
