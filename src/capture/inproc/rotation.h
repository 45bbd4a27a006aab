/* Continuous recordings, which go into an archive piece by piece. Each begins at the moment that the last one ended.
 * All but the swap may wait for the disk, so they run without the drain's lock. For any other recording they do
 * nothing. */
#ifndef RBL_CAPTURE_INPROC_ROTATION_H
#define RBL_CAPTURE_INPROC_ROTATION_H

#include "capture/inproc/engine.h"

/* Chooses the first piece's path, in this process. */
rbl_status rbl_rotation_begin(rbl_recording *recording, rbl_error *error);

/* Opens the next piece if it is due. If that fails the present one goes on. The caller holds `io`, as for the next two.
 */
void rbl_rotation_prepare(rbl_recording *recording, int64_t now);

/* After a finishing cut at `until`, makes the prepared piece the present one. The caller holds the drain's lock too. */
void rbl_rotation_swap(rbl_recording *recording, int64_t until);

/* Writes and closes the piece that was swapped out. */
void rbl_rotation_retire(rbl_recording *recording);

/* After the last piece has been written. */
void rbl_rotation_end(rbl_recording *recording);

#endif
