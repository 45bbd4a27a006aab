/* Each process's memory counters over time, and where its RSS grew while Ruby's heap did not. */
#ifndef RBL_ANALYSIS_MEMORY_TIMELINE_H
#define RBL_ANALYSIS_MEMORY_TIMELINE_H

#include "profile/profile.h"

/* The readings of one pid on one host, from all of its segments and files. */
typedef struct {
    const rbl_memory_reading *items; /* by time; there is at least one */
    size_t len;
    uint32_t pid;
    uint32_t known;                      /* a bit for each counter that any reading has */
    int64_t first[RBL_MEMORY_COUNTERS];  /* of the levels, such as RSS */
    int64_t last[RBL_MEMORY_COUNTERS];   /* the same */
    int64_t totals[RBL_MEMORY_COUNTERS]; /* of the running totals: their rise while the process was recorded */
    const rbl_memory_reading *peak;      /* the first with the highest RSS */
} rbl_memory_track;

/* Zeroed at first; its holder frees it with rbl_memory_timeline_free. */
typedef struct {
    rbl_memory_track *items; /* by falling peak */
    size_t len, cap;
    rbl_memory_reading *readings; /* here a running total counts from 0 at its track's first reading */
} rbl_memory_timeline;

/* Leaves out the processes whose threads a filter has all removed. False when memory runs out. */
bool rbl_memory_timeline_find(const rbl_profile *profile, rbl_memory_timeline *timeline);
void rbl_memory_timeline_free(rbl_memory_timeline *timeline);

/* The index of the `point`th of at most `limit` readings that stand for a track, or its `len` after the last. They
 * include its first and last, and the highest RSS of each stretch between. `limit` is at least 3. */
size_t rbl_memory_track_point(const rbl_memory_track *track, size_t point, size_t limit);

/* A stretch that lasts to a track's end, in which RSS grew far more than the heap's pages. */
typedef struct {
    int64_t start, end;
    int64_t rss, heap; /* the growth in bytes; `rss` leaves out files, and is 0 if there is no such stretch */
    bool steady;       /* it grew all through the stretch */
    bool malloced;     /* Ruby's own allocator may account for it, as for the contents of Strings */
} rbl_rss_growth;

rbl_rss_growth rbl_rss_growth_find(const rbl_profile *profile, const rbl_memory_track *track);

#endif
