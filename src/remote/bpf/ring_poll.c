#include "remote/bpf/ring_poll.h"

#include "remote/bpf/bpf_backend.h"

/* A copy keeps only until a collection has marked. So the ring is left for this part of the time that has passed
 * without one, which loses at most half that part of the samples. When that is under an interval, the kernel wakes us
 * for each. */
enum { TIMEOUT_DIVISOR = 32 };
#define LONGEST_WAIT (200 * RBL_MS)
#define EAGER_WAIT (20 * RBL_MS)

static rbl_process_sampler *process_sampler_of(const rbl_process_set *processes, pid_t pid) {
    RBL_EACH_OBSERVED(processes, it) {
        if (it->pid == pid) return it->process_sampler;
    }
    return NULL;
}

/* Returns whether there were events that need not have woken us, so that more may be waiting soon. */
static bool hear(const rbl_process_set *processes, const rbl_batch *batch, int64_t deadline) {
    rbl_process_sampler *process_sampler = NULL;
    bool flood = false;
    for (size_t i = 0; i < batch->events.len; i++) {
        const rbl_session_message *heard = &batch->events.items[i];
        pid_t pid = (pid_t)heard->event.pid;
        if (!process_sampler || process_sampler->target->pid != pid)
            process_sampler = process_sampler_of(processes, pid);
        if (process_sampler && (int64_t)heard->event.time <= deadline)
            rbl_bpf_backend_on_event(process_sampler, batch, heard);
        flood |= heard->event.kind != RBL_BPF_TICK && !heard->event.fault;
    }
    return flood;
}

int64_t rbl_ring_poll_run(const rbl_process_set *processes, rbl_ring_poll round) {
    const rbl_remote_sampler_options *options = &processes->vantage->options;
    int64_t now = rbl_min(rbl_now(), round.deadline);
    RBL_EACH_OBSERVED(processes, it) rbl_bpf_backend_prepare(it->process_sampler, now, round.thorough);
    bool flood = false;
    bool crowded = false;
    size_t ring = options->mode == RBL_MODE_SYSCALL ? RBL_BPF_RING_FOR_CALLS : RBL_BPF_RING;
    for (size_t taken = 0; taken <= ring;) {
        const rbl_batch *batch = rbl_loader_drain(options->probe);
        flood |= hear(processes, batch, round.deadline);
        taken += batch->taken;
        crowded |= batch->more;
        if (!batch->more || !batch->taken) break;
    }
    int64_t quiet = LONGEST_WAIT * TIMEOUT_DIVISOR;
    RBL_EACH_OBSERVED(processes, it)
    quiet = rbl_min(quiet, rbl_bpf_backend_conclude(it->process_sampler, now, crowded));
    int64_t wait = quiet / TIMEOUT_DIVISOR;
    bool eager = wait < rbl_min(options->interval, EAGER_WAIT) || options->mode == RBL_MODE_SYSCALL;
    rbl_loader_set_eager(options->probe, eager);
    if (eager) wait = flood ? rbl_bpf_wake_gap(options->mode, options->interval) : EAGER_WAIT;
    return crowded ? now : now + wait;
}
