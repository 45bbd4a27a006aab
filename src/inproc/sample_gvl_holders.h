/* Samples the threads that hold a GVL from the worker, with no signal. The caller holds the `drain` lock. */
#ifndef RBL_INPROC_SAMPLE_GVL_HOLDERS_H
#define RBL_INPROC_SAMPLE_GVL_HOLDERS_H

#include "base/common.h"

/* False if no thread has run since the last call. */
bool rbl_tick_sample(int64_t tick);

#endif
