/* Waits for the recordings' I/O threads: for a moment with the GVL, and then without it, taking Ruby's interrupts. So
 * these may raise. Each says whether the work is done. */
#ifndef RBL_EXT_IO_WAIT_H
#define RBL_EXT_IO_WAIT_H

#include "inproc/io_thread.h"

/* For `io`, or with NULL for all. */
bool rbl_await_io(rbl_io *io, int64_t timeout);

#endif
