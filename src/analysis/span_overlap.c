#include "analysis/span_overlap.h"

/* A span's start, with `sign` -1, or its end. */
typedef struct {
    int64_t time;
    uint32_t span;
    int32_t sign;
} edge;

typedef RBL_VEC(edge) edges;

static int by_time(const void *left, const void *right) {
    return rbl_compare_signed(((const edge *)left)->time, ((const edge *)right)->time);
}

/* Adds to each edge's span the time that was sampled before the edge. */
static void sweep(rbl_sample_cursor cursor, const edges *sorted, rbl_sample_extent *extent, const void *context,
                  int64_t *covered) {
    int64_t sum = 0;
    int64_t last = 0; /* the extent of the last sample in `sum` */
    int64_t end = 0;
    const rbl_sample *sample = rbl_next_sample(&cursor);
    for (size_t i = 0; i < sorted->len; i++) {
        edge at = sorted->items[i];
        for (; sample && sample->start < at.time; sample = rbl_next_sample(&cursor)) {
            sum += last = extent(context, sample);
            end = sample->start + sample->length;
        }
        covered[at.span] += at.sign * (sum - rbl_clamp(end - at.time, 0, last));
    }
}

int64_t *rbl_sampled_in_spans(const rbl_profile *profile, rbl_sample_extent *extent, const void *context) {
    const rbl_event *spans = profile->events.items;
    int64_t *covered = calloc(profile->events.len + 1, sizeof *covered);
    edges own = {0};
    bool done = covered != NULL;
    for (uint32_t i = 0; done && i < profile->events.len; i++) {
        done = RBL_VEC_PUSH(&own, ((edge){spans[i].start, i, -1})) &&
               RBL_VEC_PUSH(&own, ((edge){spans[i].start + rbl_max(spans[i].length, 1), i, 1}));
        if (!done || (i + 1 < profile->events.len && spans[i + 1].thread == spans[i].thread)) continue;
        qsort(own.items, own.len, sizeof *own.items, by_time);
        sweep(rbl_timeline_cursor(profile, spans[i].thread), &own, extent, context, covered);
        own.len = 0;
    }
    RBL_VEC_FREE(&own);
    if (!done) free(covered);
    return done ? covered : NULL;
}
