/* Gives a new recorder a part of a history, as if it had been open all that time. Not signal-safe. */
#ifndef RBL_RECORD_HISTORY_REPLAY_H
#define RBL_RECORD_HISTORY_REPLAY_H

#include "record/recorder.h"

/* `focus` is the id of the thread that the profile is about, or 0. */
void rbl_history_replay(const rbl_history *history, uint64_t from, uint64_t to, uint32_t focus, rbl_recorder *recorder);

#endif
