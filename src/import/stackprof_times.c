#include "import/stackprof_times.h"

#include <math.h>

/* A CPU timer fires no more often than the kernel ticks, which is at least 100 times a second. */
#define LONGEST_KERNEL_TICK (10 * RBL_MS)
/* A busy machine merges signals, so a long call can have only one missed tick for this many intervals. */
enum { MERGED_TICKS = 4 };

typedef struct {
    rbl_builder *in;
    const rbl_stackprof_tick *ticks;
    size_t len;
    double interval;
} dump;

static rbl_kind leaf_kind(const dump *d, size_t i) {
    const rbl_tables *tables = &d->in->profile->tables;
    rbl_stack_id stack = d->ticks[i].stack;
    return stack ? rbl_function_at(tables, rbl_stack_function(tables, stack))->kind : RBL_KIND_RUBY;
}

/* The ticks of one collection are stored together, all with the time of the first. */
static size_t group_end(const dump *d, size_t first) {
    size_t end = first + 1;
    while (end < d->len && leaf_kind(d, first) == RBL_KIND_GC && leaf_kind(d, end) == RBL_KIND_GC &&
           d->ticks[end].time == d->ticks[first].time)
        end++;
    return end;
}

/* The time that led up to a group. The delta of a collection is made up, so it has one interval. */
static double lead(const dump *d, size_t i) {
    return leaf_kind(d, i) == RBL_KIND_GC ? d->interval : fmax(d->ticks[i].delta, 0);
}

/* How long the group from `first` to `end` waited to be stored, with no safe point and so with the same stack. */
static double held(const dump *d, size_t first, size_t end) {
    double counted = (double)(end - first - 1) * d->interval;
    if (end == d->len || d->ticks[end].time < d->ticks[first].time) return counted;
    return fmax(d->ticks[end].time - lead(d, end) - d->ticks[first].time, 0);
}

/* A collection within a long C call is stored only as that call returns. This is the rest of that call. */
static double held_by_caller(const dump *d, size_t first, size_t end) {
    if (first == 0 || first == d->len || leaf_kind(d, first) != RBL_KIND_GC || d->ticks[first].delta > 0 ||
        leaf_kind(d, first - 1) != RBL_KIND_CFUNC)
        return 0;
    double counted = (double)(end - first) * d->interval;
    return held(d, first, end) > MERGED_TICKS * counted ? held(d, first, end) - counted : 0;
}

static double cpu_interval(const dump *d) {
    RBL_VEC(double) gaps = {0};
    for (size_t i = 1; i < d->len && rbl_builder_ok(d->in); i++) {
        double gap = d->ticks[i].time - d->ticks[i - 1].time;
        if (gap > 0) rbl_builder_allocated(d->in, RBL_VEC_PUSH(&gaps, gap));
    }
    double usual = rbl_short_gap(gaps.items, gaps.len);
    RBL_VEC_FREE(&gaps);
    return fmax(d->interval, fmin(usual, (double)LONGEST_KERNEL_TICK));
}

/* The part of the long waits that the missed ticks vouch for. The rest lies between a `stop` and a `start`, or in cpu
 * mode off the CPU. */
static double vouched_share(const dump *d, double missed, bool cpu) {
    double waited = 0;
    for (size_t first = 0, end = 0; first < d->len; first = end) {
        end = group_end(d, first);
        if (leaf_kind(d, first) != RBL_KIND_GC && held(d, first, end) > d->interval) waited += held(d, first, end);
    }
    double vouched = missed * d->interval;
    return waited > vouched * (cpu ? 1 : MERGED_TICKS) ? vouched / waited : 1;
}

void rbl_stackprof_add_ticks(rbl_builder *in, uint32_t thread, const rbl_stackprof_ticks *ticks, double missed) {
    if (ticks->len == 0 || !rbl_builder_ok(in)) return;
    dump d = {in, ticks->items, ticks->len, (double)in->interval};
    bool cpu = in->profile->mode == RBL_MODE_CPU;
    if (cpu) d.interval = cpu_interval(&d);
    in->interval = rbl_builder_amount(in, d.interval);
    double share = vouched_share(&d, missed, cpu);
    double origin = d.ticks[0].time - lead(&d, 0);
    double covered = origin;
    for (size_t first = 0, end = 0; first < d.len && rbl_builder_ok(in); first = end) {
        end = group_end(&d, first);
        bool collects = leaf_kind(&d, first) == RBL_KIND_GC;
        double count = (double)(end - first);
        double wait = held(&d, first, end);
        if (end < d.len) wait += held_by_caller(&d, end, group_end(&d, end));
        double dropped = !collects && wait > d.interval ? wait * (1 - share) : 0;
        if (collects && share < 1)
            dropped = fmax(wait - held_by_caller(&d, first, end) - MERGED_TICKS * count * d.interval, 0);
        bool early = end < d.len && d.ticks[end].time < d.ticks[first].time;
        double until = early ? covered + count * d.interval : fmax(d.ticks[first].time + wait, covered);
        double weight = fmax(until - covered - dropped, 0);
        if (cpu) weight = count * d.interval + (collects || wait <= d.interval ? 0 : wait - dropped);
        for (size_t i = first; i < end; i++) {
            rbl_sample sample = {
                .thread = thread, .stack = d.ticks[i].stack, .start = rbl_builder_amount(in, covered - origin)};
            rbl_builder_sample(in, sample, weight / count);
        }
        covered = until;
    }
}
