/* Reads the threads of which the kernel has told nothing useful: those that slept before we came, those whose copy was
 * lost, and parked M:N ones. None is paused or woken. */
#ifndef RBL_CAPTURE_BPF_SLEEPERS_H
#define RBL_CAPTURE_BPF_SLEEPERS_H

#include "capture/attach/observed.h"

/* Call when all events before `now` have been heard. Returns whether there are parked threads. */
bool rbl_sleepers_read(rbl_observer *observer, int64_t now);

#endif
