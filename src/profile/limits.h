/* What a profile may hold. Readers and importers refuse a file that exceeds these. */
#ifndef RBL_PROFILE_LIMITS_H
#define RBL_PROFILE_LIMITS_H

#include "profile/sample.h"

enum {
    RBL_MAX_SAMPLES = 64 << 20,  /* samples, events and rows of raises together, in memory */
    RBL_MAX_ENTRIES = 64 << 20,  /* table entries and threads together */
    RBL_MAX_REQUESTS = 64 << 20, /* requests and jobs */
    RBL_MAX_READINGS = 16 << 20, /* of memory counters */
    RBL_MAX_PEAK_ROWS = 1 << 16, /* in a process */
    RBL_MAX_DEPTH = 1 << 17,     /* frames in a stack */
    RBL_MAX_LABELS = 256,        /* labels in a set */
    RBL_MAX_REASONS = 256,       /* kinds of loss */
};

/* So that a small file cannot keep the reader busy: past RBL_MAX_SAMPLES, each byte that is read allows this many more
 * samples and events; and past RBL_FREE_UNPACKED, this many more unpacked bytes. */
enum { RBL_MAX_EXPANSION = 32 };
#define RBL_FREE_UNPACKED (UINT64_C(4) << 30)

/* No time, and no sum of weights, may pass this, so that readers can add and double them without overflow. */
#define RBL_MAX_SUM (INT64_C(1) << 61)
/* UTC nanoseconds early in the year 2116. */
#define RBL_MAX_EPOCH (INT64_C(1) << 62)

/* A profile's `sums` are one for each value, and then these. */
enum { RBL_SUM_LENGTHS = RBL_VALUES, RBL_SUM_COUNTERS, RBL_SUMS };

#endif
