/* Brings every thread's time up to date, and writes the recordings. */
#ifndef RBL_CAPTURE_INPROC_FLUSH_H
#define RBL_CAPTURE_INPROC_FLUSH_H

#include "capture/inproc/thread.h"

/* Accounts for every thread up to this very moment, and returns it. `self` is the calling thread, if it holds the GVL;
 * `last` says that no recording will go on. The caller holds the drain's lock. */
int64_t rbl_flush_catch_up(rbl_inproc_thread *self, bool last);

/* Cuts a chunk, under the drain's lock; then writes it, under the `io` lock alone. */
void rbl_flush_cut(rbl_recording *recording, int64_t until, bool finished);
void rbl_flush_deliver(rbl_recording *recording);

/* The time by which some recording must be cut. The caller holds the drain's lock. */
int64_t rbl_flush_deadline(void);

/* The worker's regular flush, which also ends the recordings that have reached their deadline. It takes both locks,
 * and returns the next deadline. */
int64_t rbl_flush_due(void);

/* Makes the sampler follow what the open recordings need. The caller holds the drain's lock. */
void rbl_flush_retune(bool anew); /* `anew` after a pause */

#endif
