/* A recording that keeps only slow work is deferred: it is a start time and a position in the history of a shared
 * recording, and has no recorder. One that turns out slow is replayed from that history. One that would outlast the
 * history is replayed before that, and goes on as an ordinary recording. The caller holds the `drain` lock. */
#ifndef RBL_INPROC_RECORDINGS_FROM_HISTORY_H
#define RBL_INPROC_RECORDINGS_FROM_HISTORY_H

#include "inproc/thread_registry.h"

/* Starts the `duration` of a recording that keeps a history again. False if that history has ended. */
bool rbl_deferred_renew(rbl_recording *source, int64_t now);

/* Renews `source` too. `self` is the calling thread, or NULL. False if the recording has to be started instead. */
bool rbl_deferred_begin(rbl_recording *recording, rbl_recording *source, rbl_inproc_thread *self);

void rbl_deferred_discard(rbl_recording *recording);

/* The history has all that came before `until`. The recording stays open until it is replayed. */
void rbl_deferred_end(rbl_recording *recording, int64_t until);

/* Replays and closes the recordings that have ended. */
void rbl_deferred_replay_ended(void);

/* Replays the recordings that need too much of `source`'s history, or `all` of them, and drops what no other needs. */
void rbl_deferred_trim(rbl_recording *source, bool all);

/* In a forked child. */
void rbl_deferred_abandon(void);

#endif
