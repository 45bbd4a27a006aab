/* Loads the eBPF program, and gives access to its maps and its ring buffer. Nothing is pinned, so the kernel unloads
 * everything however we exit. */
#ifndef RBL_REMOTE_BPF_LOADER_H
#define RBL_REMOTE_BPF_LOADER_H

#include "base/clock.h"
#include "profile/sample.h"
#include "remote/bpf/event_batch.h"
#include "remote/bpf/syscall_names.h"

#include <sys/types.h>

typedef struct rbl_loader rbl_loader;

typedef struct {
    rbl_mode mode;
    bool native;
    int64_t interval;
    rbl_syscalls calls; /* an empty set means all */
} rbl_loader_options;

/* The timer's interrupt takes up to 30 us on a virtual machine, and no budget of the program can bound that. */
#define RBL_BPF_MIN_INTERVAL (250 * RBL_US)

/* Switches and calls come in bursts, so they wake us no more often than this. */
static inline int64_t rbl_bpf_wake_gap(rbl_mode mode, int64_t interval) {
    return mode == RBL_MODE_SYSCALL ? RBL_MS : rbl_clamp(interval, RBL_MS, 10 * RBL_MS);
}

/* A failure says what is missing and what to do. The program ignores every process until rbl_loader_watch. */
rbl_status rbl_loader_load(const rbl_loader_options *options, rbl_loader **out, rbl_error *error);
void rbl_loader_free(rbl_loader *loader);

bool rbl_loader_watch(rbl_loader *loader, pid_t pid, const rbl_bpf_target *target);
void rbl_loader_set_build_id_checks(rbl_loader *loader, pid_t pid, const rbl_bpf_build_id_checks *checks);
void rbl_loader_hint(rbl_loader *loader, rbl_bpf_hint_key key, rbl_bpf_hint hint);
void rbl_loader_unwatch(rbl_loader *loader, pid_t pid);

/* Runs the program on a native thread, and on those that it starts, until the descriptors that this adds are closed.
 * Returns 0 or an errno value. */
int rbl_loader_attach(rbl_loader *loader, pid_t tid, rbl_ids *descriptors);

/* Closes the descriptors, and frees the list. */
void rbl_loader_detach(rbl_ids *descriptors);

/* The process's entry in the `targets` map, with its counts of lost events. */
rbl_bpf_target rbl_loader_target(const rbl_loader *loader, pid_t pid);

/* Whether the kernel wakes us at each event, or only during a GC and when the ring buffer is filling. */
void rbl_loader_set_eager(rbl_loader *loader, bool eager);

/* Readable once the kernel has woken us, until the next drain. */
int rbl_loader_fd(const rbl_loader *loader);

/* Reads one batch from the ring buffer. The batch is valid until the next call. */
const rbl_batch *rbl_loader_drain(rbl_loader *loader);

#endif
