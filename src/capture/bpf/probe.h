/* The kernel program, loaded: its settings, the processes that it knows, and its ring. Nothing is pinned, so the kernel
 * unloads it all when we exit, however we do. */
#ifndef RBL_CAPTURE_BPF_PROBE_H
#define RBL_CAPTURE_BPF_PROBE_H

#include "base/clock.h"
#include "capture/bpf/batch.h"
#include "capture/bpf/syscalls.h"
#include "profile/sample.h"

#include <sys/types.h>

typedef struct rbl_probe rbl_probe;

typedef struct {
    rbl_mode mode;
    bool native;
    int64_t interval;
    rbl_syscalls calls; /* none stands for all */
} rbl_probe_options;

/* The timer's interrupt takes up to 30 us on a virtual machine, and no budget of the program can bound that. */
#define RBL_BPF_MIN_INTERVAL (250 * RBL_US)

/* Switches and calls come in floods, so they wake us no more often than this. */
static inline int64_t rbl_bpf_wake_gap(rbl_mode mode, int64_t interval) {
    return mode == RBL_MODE_SYSCALL ? RBL_MS : rbl_clamp(interval, RBL_MS, 10 * RBL_MS);
}

/* A failure names what is missing, and the cure. Until it watches a process it sees nothing. */
rbl_status rbl_probe_load(const rbl_probe_options *options, rbl_probe **out, rbl_error *error);
void rbl_probe_free(rbl_probe *probe);

bool rbl_probe_watch(rbl_probe *probe, pid_t pid, const rbl_bpf_target *target);
void rbl_probe_set_witnesses(rbl_probe *probe, pid_t pid, const rbl_bpf_witnesses *witnesses);
void rbl_probe_hint(rbl_probe *probe, rbl_bpf_hint_key key, rbl_bpf_hint hint);
void rbl_probe_unwatch(rbl_probe *probe, pid_t pid);

/* Runs the program on a native thread, and on those that it starts, until the descriptors that this adds are closed.
 * Returns 0 or an errno value. */
int rbl_probe_tap(rbl_probe *probe, pid_t tid, rbl_ids *descriptors);

/* Closes them, and frees the list. */
void rbl_probe_untap(rbl_ids *descriptors);

/* A process as the kernel has it now, with its counts of what was lost. */
rbl_bpf_target rbl_probe_target(const rbl_probe *probe, pid_t pid);

/* Whether the kernel wakes us at each event, or only for those that would not keep. */
void rbl_probe_set_eager(rbl_probe *probe, bool eager);

/* Readable once the kernel has woken us, until the next drain. */
int rbl_probe_fd(const rbl_probe *probe);

/* What was in the ring. It is valid until the next call. */
const rbl_batch *rbl_probe_drain(rbl_probe *probe);

#endif
