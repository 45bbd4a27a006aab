/* Creates a recording's recorder, with the attributes of this process and its current threads. */
#ifndef RBL_INPROC_RECORDER_SETUP_H
#define RBL_INPROC_RECORDER_SETUP_H

#include "inproc/engine_state.h"
#include "inproc/ruby_compat.h"

/* A recorder that watches no thread yet, or NULL when memory runs out. The caller holds the `drain` lock. */
rbl_recorder *rbl_recorder_for(const rbl_recording *recording, int64_t start);

/* `chosen` is an Array of Threads, or nil for all. The caller holds the `drain` lock, and needs the GVL only for an
 * Array or a focus. False when memory runs out. */
bool rbl_recorder_setup(rbl_recording *recording, int64_t start, VALUE chosen);

#endif
