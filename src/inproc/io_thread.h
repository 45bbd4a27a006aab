/* Each recording's thread for all work that can block on a disk: opening, compressing, writing, pruning and reading
 * back. It starts at the first request, so a discarded recording has none. Requests return at once, and the thread can
 * outlive its recording. The caller serialises its requests. Not signal-safe. */
#ifndef RBL_INPROC_IO_THREAD_H
#define RBL_INPROC_IO_THREAD_H

#include "inproc/recording.h"

/* A healthy disk answers within this time, so a Ruby thread may wait this long with the GVL. */
#define RBL_IO_BRIEF_WAIT (5 * RBL_MS)

/* A bounded wait gives up once the disk has not answered for this long. */
#define RBL_IO_TIMEOUT (10 * RBL_SECOND)

/* Copies the path and store settings of `recording`. NULL when memory runs out. */
rbl_io *rbl_io_new(const rbl_recording *recording);

/* Takes ownership of `recorder`, and writes the chunks that it has cut. Passing a different recorder ends the current
 * segment, and needs a prepared one. */
void rbl_io_deliver(rbl_io *io, rbl_recorder *recorder);

/* From now on each delivery writes this recorder's chunks too, and rbl_io_finish frees it. */
void rbl_io_add_companion(rbl_io *io, rbl_recorder *recorder);

/* Opens the next segment of a continuous recording, and then wakes the worker. If that fails, the current segment
 * continues. */
void rbl_io_prepare_segment(rbl_io *io);
bool rbl_io_has_segment(const rbl_io *io);

/* Nothing more will be delivered. `recorder` is the last one, or NULL; with `discard` nothing of it is written. */
void rbl_io_finish(rbl_io *io, rbl_recorder *recorder, bool discard);

/* After rbl_io_finish, reads the whole recording into memory for rbl_io_contents. */
void rbl_io_read_back(rbl_io *io);

/* Waits until all requests are done, and says whether they are. It needs no lock, and any thread may call it. */
bool rbl_io_wait(rbl_io *io, int64_t deadline);

/* Waits as rbl_io_wait does, for every recording of the process whose disk has not timed out. */
bool rbl_io_wait_for_all(int64_t deadline);

/* The error from opening the file; and the error that left part of the recording unwritten. */
rbl_status rbl_io_open_status(rbl_io *io, rbl_error *error);
rbl_status rbl_io_status(rbl_io *io, rbl_error *error);

/* The recording's bytes, or NULL until rbl_io_read_back is done. */
const rbl_buf *rbl_io_contents(const rbl_io *io);

/* Frees the handle once its pending work is done. */
void rbl_io_release(rbl_io *io);

/* For a forked child, which has none of the threads: closes their files, and makes every old handle do nothing. */
void rbl_io_abandon_all(void);

#endif
