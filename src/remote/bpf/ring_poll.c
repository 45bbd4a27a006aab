#include "remote/bpf/ring_poll.h"

#include "remote/bpf/bpf_backend.h"

/* A copy keeps only until a collection has marked. So the ring is left for this part of the time that has passed
 * without one, which loses at most half that part of the samples. When that is under an interval, the kernel wakes us
 * for each. */
enum { PATIENCE_DIVISOR = 32 };
#define LONGEST_WAIT (200 * RBL_MS)
#define EAGER_WAIT (20 * RBL_MS)

static rbl_observer *observer_of(const rbl_family *family, pid_t pid) {
    RBL_EACH_OBSERVED(family, it) {
        if (it->pid == pid) return it->observer;
    }
    return NULL;
}

/* Returns whether there were events that need not have woken us, so that more may be waiting soon. */
static bool hear(const rbl_family *family, const rbl_batch *batch, int64_t deadline) {
    rbl_observer *observer = NULL;
    bool flood = false;
    for (size_t i = 0; i < batch->events.len; i++) {
        const rbl_heard *heard = &batch->events.items[i];
        pid_t pid = (pid_t)heard->event.pid;
        if (!observer || observer->target->pid != pid) observer = observer_of(family, pid);
        if (observer && (int64_t)heard->event.time <= deadline) rbl_listener_hear(observer, batch, heard);
        flood |= heard->event.kind != RBL_BPF_TICK && !heard->event.fault;
    }
    return flood;
}

int64_t rbl_round_run(const rbl_family *family, rbl_round round) {
    const rbl_attach_options *options = &family->vantage->options;
    int64_t now = rbl_min(rbl_now(), round.deadline);
    RBL_EACH_OBSERVED(family, it) rbl_listener_prepare(it->observer, now, round.thorough);
    bool flood = false;
    bool crowded = false;
    size_t ring = options->mode == RBL_MODE_SYSCALL ? RBL_BPF_RING_FOR_CALLS : RBL_BPF_RING;
    for (size_t taken = 0; taken <= ring;) {
        const rbl_batch *batch = rbl_probe_drain(options->probe);
        flood |= hear(family, batch, round.deadline);
        taken += batch->taken;
        crowded |= batch->more;
        if (!batch->more || !batch->taken) break;
    }
    int64_t quiet = LONGEST_WAIT * PATIENCE_DIVISOR;
    RBL_EACH_OBSERVED(family, it) quiet = rbl_min(quiet, rbl_listener_conclude(it->observer, now, crowded));
    int64_t wait = quiet / PATIENCE_DIVISOR;
    bool eager = wait < rbl_min(options->interval, EAGER_WAIT) || options->mode == RBL_MODE_SYSCALL;
    rbl_probe_set_eager(options->probe, eager);
    if (eager) wait = flood ? rbl_bpf_wake_gap(options->mode, options->interval) : EAGER_WAIT;
    return crowded ? now : now + wait;
}
