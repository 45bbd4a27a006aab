/* Each recording's own thread for all that can wait for a disk: opening, compressing, writing, pruning and reading
 * back. It starts at the first request, so a recording that is thrown away has none. No request waits for it, and it
 * outlives its recording if it must. The caller serialises its requests. Not signal-safe. */
#ifndef RBL_INPROC_IO_THREAD_H
#define RBL_INPROC_IO_THREAD_H

#include "inproc/recording.h"

/* A disk that is well answers within this, so a thread may wait that long with the GVL. */
#define RBL_IO_BRIEF_WAIT (5 * RBL_MS)

/* A wait that has a limit ends once the disk has not answered for this long. */
#define RBL_IO_TIMEOUT (10 * RBL_SECOND)

/* It copies what it needs of the request. NULL when memory runs out. */
rbl_io *rbl_io_new(const rbl_recording *recording);

/* Writes what `recorder` has cut, and takes it over. A new one needs a prepared segment, and ends the one before. */
void rbl_io_deliver(rbl_io *io, rbl_recorder *recorder);

/* Opens the next segment of a continuous recording, and then wakes the worker. If that fails the present one goes on.
 */
void rbl_io_prepare_segment(rbl_io *io);
bool rbl_io_has_segment(const rbl_io *io);

/* Nothing more will be delivered. `recorder` is the last one, or NULL; with `discard` nothing of it is written. */
void rbl_io_finish(rbl_io *io, rbl_recorder *recorder, bool discard);

/* After that, reads the whole recording for rbl_io_contents. */
void rbl_io_read_back(rbl_io *io);

/* Waits until all requests are done, and says whether they are. It needs no lock, and any thread may call it. */
bool rbl_io_wait(rbl_io *io, int64_t deadline);

/* The same for every recording of the process whose disk has not timed out. */
bool rbl_io_wait_for_all(int64_t deadline);

/* Why the file could not be opened, or so far lacks some of the recording. */
rbl_status rbl_io_open_status(rbl_io *io, rbl_error *error);
rbl_status rbl_io_status(rbl_io *io, rbl_error *error);

/* NULL until they have been read. */
const rbl_buf *rbl_io_contents(const rbl_io *io);

/* It is freed once its work is done. */
void rbl_io_release(rbl_io *io);

/* For a forked child, which has none of the threads: closes their files, and makes every old handle do nothing. */
void rbl_io_abandon_all(void);

#endif
