/* Brings every thread's time up to date, and cuts the recordings into chunks. */
#ifndef RBL_INPROC_FLUSH_H
#define RBL_INPROC_FLUSH_H

#include "inproc/thread_registry.h"

/* Accounts for every thread up to this very moment, and returns it. `self` is the calling thread, if it holds the GVL;
 * `last` says that no recording will go on. The caller holds the drain's lock. */
int64_t rbl_flush_catch_up(rbl_inproc_thread *self, bool last);

/* Emits a locked thread's time so far, which belongs to the labels that it is about to lose. Call it with the GVL. */
void rbl_flush_before_labels(rbl_inproc_thread *thread);

/* Cuts a chunk, for the recording's I/O thread to write. The caller holds the drain's lock, as for all below. */
void rbl_flush_cut(rbl_recording *recording, int64_t until, bool finished);

/* Has the next segment of each continuous recording opened when it is due. Returns when the next will be. */
int64_t rbl_flush_prepare_segments(int64_t now);

/* The time by which some recording must be cut. */
int64_t rbl_flush_deadline(void);

/* The worker's regular flush, which also ends the recordings that have reached their deadline, and rotates
 * those whose next segment is open. Returns the next deadline. */
int64_t rbl_flush_due(void);

/* Makes the sampler follow what the open recordings need. */
void rbl_flush_reconfigure(bool anew); /* `anew` after a pause */

#endif
