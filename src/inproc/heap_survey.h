/* The passes over the heap that a retained recording makes, and when: scans that measure the large containers, and
 * walks that find the holders. docs/internals/retained.md gives the reasons. Call these with the GVL in the only
 * Ractor, with no lock, while the FREEOBJ hook is on. */
#ifndef RBL_INPROC_HEAP_SURVEY_H
#define RBL_INPROC_HEAP_SURVEY_H

#include "inproc/ruby_compat.h"
#include "record/retained_summary.h"

/* Zeroed at first. */
typedef struct {
    _Atomic int64_t scan_due;
    int64_t walk_due, walk_allowed;
    int64_t walked_bytes;
    bool whole_program; /* the recording ends only with the program, which nobody waits for as for a request */
    bool missed;        /* an object may have been made that was not offered for sampling */
    uint32_t thread_id; /* that the growth of unsampled containers is charged to; 0 leaves it out */
} rbl_survey;

/* Whether it is an Array, a Hash or a String that scans measure. */
bool rbl_survey_is_large(VALUE object);

/* True during a walk, whose own objects must not be sampled. */
bool rbl_survey_is_running(void);

void rbl_survey_scan(rbl_survey *survey, rbl_retained *retained);

/* Walks, if a process that was killed now would otherwise leave holders that are much out of date. */
void rbl_survey_walk_if_due(rbl_survey *survey, rbl_retained *retained);

/* Walks after a full GC that took `gc_time`. */
void rbl_survey_walk_after_gc(rbl_survey *survey, rbl_retained *retained, int64_t gc_time);

#endif
