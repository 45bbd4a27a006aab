/* Brings every thread's time up to date, and cuts the recordings into chunks. */
#ifndef RBL_INPROC_FLUSH_H
#define RBL_INPROC_FLUSH_H

#include "inproc/thread_registry.h"

/* Emits every thread's time up to now, and returns that time. `self` is the calling thread, if it holds the GVL. `last`
 * says that no recording will continue. The caller holds the `drain` lock. */
int64_t rbl_flush_catch_up(rbl_inproc_thread *self, bool last);

/* Emits a locked thread's time so far under its current labels, before they change. Call it with the GVL. */
void rbl_flush_before_labels(rbl_inproc_thread *thread);

/* Cuts a chunk for the recording's I/O thread to write. For this and the functions below, the caller holds the `drain`
 * lock. */
void rbl_flush_cut(rbl_recording *recording, int64_t until, bool finished);

/* Asks for the next segment of each continuous recording that is due to rotate. Returns the time of the next rotation.
 */
int64_t rbl_flush_prepare_segments(int64_t now);

/* The time by which some recording must be cut. */
int64_t rbl_flush_deadline(void);

/* The worker's regular flush, which also ends the recordings that have reached their deadline, and rotates
 * those whose next segment is open. Returns the next deadline. */
int64_t rbl_flush_due(void);

/* Sets the interval, signals and native frames to what the open recordings need. Set `anew` after a pause. */
void rbl_flush_reconfigure(bool anew);

#endif
