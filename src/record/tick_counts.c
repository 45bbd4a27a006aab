#include "record/tick_counts.h"

const char *const rbl_loss_names[RBL_LOSSES] = {
    [RBL_LOSS_NONE] = "",
    [RBL_LOSS_LATE] = "late",
    [RBL_LOSS_THROTTLED] = "throttled",
    [RBL_LOSS_RING_FULL] = "ring_full",
    [RBL_LOSS_TORN] = "torn",
    [RBL_LOSS_STALE] = "stale",
    [RBL_LOSS_UNNAMED] = "unnamed",
    [RBL_LOSS_NO_FRAMES] = "no_frames",
    [RBL_LOSS_UNSEEN] = "unseen",
    [RBL_LOSS_WRITE_FAILED] = "write_failed",
    [RBL_LOSS_UNREADABLE] = "unreadable",
    [RBL_LOSS_EXITED] = "exited",
    [RBL_LOSS_RACTORS] = "ractors",
    [RBL_LOSS_NO_MEMORY] = "no_memory",
    [RBL_LOSS_STACK_FULL] = "stack_full",
};

void rbl_ticks_close(rbl_ticks *ticks, int64_t last) {
    while (ticks->settled < last) {
        size_t at = (size_t)++ticks->settled % RBL_OPEN_TICKS;
        ticks->counts.expected++;
        if (ticks->loss_reasons[at]) {
            ticks->counts.lost[ticks->loss_reasons[at]]++;
        } else if (ticks->covered[at]) {
            ticks->counts.recorded++;
        } else {
            ticks->counts.lost[RBL_LOSS_LATE]++;
        }
        ticks->covered[at] = ticks->loss_reasons[at] = 0;
    }
}

void rbl_ticks_cover(rbl_ticks *ticks, int64_t after, int64_t last, rbl_loss_reason loss) {
    for (int64_t next = rbl_max(after, ticks->settled) + 1; next <= last;) {
        size_t at = (size_t)next % RBL_OPEN_TICKS;
        int64_t count = rbl_min(last - next + 1, (int64_t)(RBL_OPEN_TICKS - at));
        next += count;
        rbl_ticks_close(ticks, next - 1 - RBL_OPEN_TICKS);
        memset((loss ? ticks->loss_reasons : ticks->covered) + at, loss ? (int)loss : 1, (size_t)count);
    }
}

void rbl_ticks_add_cpu(rbl_ticks *ticks, const rbl_slice *slice) {
    ticks->clock_cpu += slice->clock_cpu;
    ticks->cpu[slice->loss] += slice->cpu;
}

static int64_t take_whole(rbl_ticks *ticks, int64_t *time, int64_t interval) {
    int64_t count = rbl_min(*time, ticks->clock_cpu) / interval;
    *time -= count * interval;
    ticks->clock_cpu -= count * interval;
    ticks->counts.expected += count;
    return count;
}

/* Ticks are counted out of the threads' clock time. Any clock time left at the end was never sampled. */
void rbl_ticks_close_cpu(rbl_ticks *ticks, int64_t interval, bool finished) {
    for (size_t loss = RBL_LOSS_NONE + 1; loss < RBL_LOSSES; loss++) {
        ticks->counts.lost[loss] += take_whole(ticks, &ticks->cpu[loss], interval);
    }
    ticks->counts.recorded += take_whole(ticks, &ticks->cpu[RBL_LOSS_NONE], interval);
    int64_t rest = finished ? ticks->clock_cpu : 0;
    ticks->counts.lost[RBL_LOSS_LATE] += take_whole(ticks, &rest, interval);
}
