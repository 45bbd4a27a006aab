/* Sums a retained recording's live samples by site and age, and gives them to its recorder: as rows that later ones
 * replace while it runs, so that a killed process leaves them, and as samples at its end. Not signal-safe. */
#ifndef RBL_RECORD_RETAINED_SUMMARY_H
#define RBL_RECORD_RETAINED_SUMMARY_H

#include "record/alloc_sites.h"
#include "record/container_growth.h"
#include "record/heap_peak.h"

/* Objects from one site are summed over this long; retained ones over a fixed fraction of the recording, if that is
 * longer. */
#define RBL_OBJECT_SLICE (20 * RBL_MS)

/* Set `start`, `until` and `every`, and zero the rest. */
typedef struct {
    int64_t start, every;
    int64_t until; /* growth after this is left out */
    rbl_live_objects live;
    rbl_alloc_sites places; /* each with the number of samples that it has ever had */
    rbl_containers containers;
    rbl_live_objects taken; /* the samples that took over an older container's buffer, with its `bytes` */
    rbl_heap_peak peak;
    rbl_walk_summary walk;
    bool busy; /* a scan or a walk is changing these without the caller's lock, so no rows can be written */

    /* The rows as they were last written. */
    rbl_alloc_sites rows;
    RBL_VEC(rbl_alloc_sum) written;
    int64_t slice;
    uint32_t stream;
    int64_t written_peak;
} rbl_retained;

/* The state at which the live samples are summed. `collected` is how many GCs had finished at `time`. `unseen` has the
 * samples that were lost so far, by rbl_loss_reason. */
typedef struct {
    rbl_live_kind kind;
    int64_t time;
    uint64_t collected;
    const int64_t *unseen;
} rbl_live_count;

/* Writes the rows that have changed. Call it at most once between two cuts. */
void rbl_retained_write_rows(rbl_retained *retained, rbl_recorder *recorder, const rbl_live_count *status);

/* Withdraws the rows, and writes every live sample. Call it after a full GC. */
void rbl_retained_write_samples(rbl_retained *retained, rbl_recorder *recorder, int64_t now);

void rbl_retained_free(rbl_retained *retained);

#endif
