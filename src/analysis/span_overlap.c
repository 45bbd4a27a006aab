#include "analysis/span_overlap.h"

#include "base/stable_sort.h"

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
    int64_t *covered =
        rbl_count_spans(profile) < UINT32_MAX ? calloc(rbl_count_spans(profile) + 1, sizeof *covered) : NULL;
    edges own = {0};
    bool done = covered != NULL;
    rbl_span_cursor cursor = rbl_profile_spans(profile);
    uint32_t index = 0;
    for (const rbl_event *span = rbl_next_span(&cursor); done && span; own.len = 0) {
        uint32_t thread = span->thread;
        for (; done && span && span->thread == thread; span = rbl_next_span(&cursor), index++) {
            done = RBL_VEC_PUSH(&own, ((edge){span->start, index, -1})) &&
                   RBL_VEC_PUSH(&own, ((edge){span->start + rbl_max(span->length, 1), index, 1}));
        }
        if (!done) break;
        rbl_stable_sort(own.items, own.len, sizeof *own.items, by_time);
        sweep(rbl_timeline_cursor(profile, thread), &own, extent, context, covered);
    }
    RBL_VEC_FREE(&own);
    if (!done) free(covered);
    return done ? covered : NULL;
}
