/* Waits for the recordings' I/O threads: briefly with the GVL, and then without it. Ruby's interrupts may raise. */
#ifndef RBL_EXT_IO_THREAD_WAIT_H
#define RBL_EXT_IO_THREAD_WAIT_H

#include "inproc/io_thread.h"

/* Waits for `io`, or with NULL for every recording. Returns whether the work finished within `timeout`. */
bool rbl_await_io(rbl_io *io, int64_t timeout);

#endif
