#include "inproc/recordings_from_history.h"

#include "inproc/gvl_waits.h"
#include "inproc/io_thread.h"
#include "inproc/memory_counters.h"
#include "inproc/recorder_setup.h"
#include "inproc/request_drain.h"
#include "record/history_replay.h"

/* Only a running recording can reach its deadline, and the history is trimmed at least this often. */
#define DEADLINE_MARGIN RBL_SECOND

static struct {
    rbl_recording *first;
    size_t ended;
} deferred;

static rbl_history *history_of(const rbl_recording *source) {
    return rbl_recorder_history(source->recorder);
}

bool rbl_deferred_renew(rbl_recording *source, int64_t now) {
    if (!source->running || history_of(source)->log.failed) return false;
    source->deadline = now + source->duration;
    return true;
}

static bool is_near_deadline(const rbl_recording *recording, int64_t now) {
    return recording->duration && now + DEADLINE_MARGIN > recording->start + recording->duration;
}

bool rbl_deferred_begin(rbl_recording *recording, rbl_recording *source, rbl_inproc_thread *self) {
    recording->start = rbl_now();
    if (!rbl_deferred_renew(source, recording->start) || is_near_deadline(recording, recording->start)) return false;
    /* Its waits so far are not this recording's. */
    if (rbl_thread_lock(self)) {
        rbl_gvl_waits_report(self);
        rbl_thread_unlock(self);
    }
    recording->cost = rbl_engine.cost;
    recording->interval = source->interval;
    recording->counts_raises = source->counts_raises;
    recording->deferred = (rbl_deferral){.source = source,
                                         .from = rbl_history_end(history_of(source)),
                                         .focus = recording->focus && self ? self->id : 0,
                                         .next = deferred.first,
                                         .link = &deferred.first};
    if (deferred.first) deferred.first->deferred.link = &recording->deferred.next;
    deferred.first = recording;
    recording->open = true;
    return true;
}

static void remove_from_list(rbl_recording *recording) {
    rbl_deferral *entry = &recording->deferred;
    *entry->link = entry->next;
    if (entry->next) entry->next->deferred.link = entry->link;
    entry->source = NULL;
}

void rbl_deferred_discard(rbl_recording *recording) {
    remove_from_list(recording);
    recording->discarded = true;
    recording->open = false;
}

void rbl_deferred_end(rbl_recording *recording, int64_t until) {
    rbl_deferral *entry = &recording->deferred;
    (void)rbl_recorder_swap_request_changes(entry->source->recorder, 0);
    rbl_request_drain_flush(entry->source);
    rbl_memory_record(entry->source, until);
    entry->to = rbl_history_end(history_of(entry->source));
    entry->end = until;
    recording->cost = rbl_engine.cost - recording->cost;
    deferred.ended++;
}

static bool replay(rbl_recording *recording, uint64_t to) {
    const rbl_deferral *entry = &recording->deferred;
    recording->io = rbl_io_new(recording);
    recording->recorder = recording->io ? rbl_recorder_for(recording, recording->start) : NULL;
    recording->failed = !recording->recorder;
    if (recording->recorder)
        rbl_history_replay(history_of(entry->source), entry->from, to, entry->focus, recording->recorder);
    return recording->recorder != NULL;
}

/* `open` is cleared last, since the binding may then free the recording. */
static void close_recording(rbl_recording *recording) {
    if (recording->io) rbl_io_finish(recording->io, recording->recorder, !recording->recorder);
    recording->recorder = NULL;
    remove_from_list(recording);
    recording->open = false;
}

void rbl_deferred_replay_ended(void) {
    for (rbl_recording *recording = deferred.first, *next = NULL; recording && deferred.ended; recording = next) {
        const rbl_deferral *entry = &recording->deferred;
        next = entry->next;
        if (!entry->end) continue;
        deferred.ended--;
        if (replay(recording, entry->to)) rbl_recorder_cut(recording->recorder, entry->end, recording->cost, true);
        close_recording(recording);
    }
}

/* It joins the running recordings before it leaves the deferred ones, so that a fork finds it in one of the lists. */
static void promote(rbl_recording *recording) {
    const rbl_recording *source = recording->deferred.source;
    if (!replay(recording, rbl_history_end(history_of(source)))) return close_recording(recording);
    recording->interval = recording->next_interval = source->interval;
    recording->overhead = source->overhead;
    if (recording->duration) recording->deadline = recording->start + recording->duration;
    recording->running = true;
    rbl_recording **link = &rbl_engine.recordings;
    while (*link) link = &(*link)->next;
    *link = recording;
    remove_from_list(recording);
}

void rbl_deferred_trim(rbl_recording *source, bool all) {
    rbl_deferred_replay_ended();
    rbl_history *history = history_of(source);
    uint64_t end = rbl_history_end(history);
    uint64_t needed = end;
    int64_t now = rbl_now();
    for (rbl_recording *recording = deferred.first, *next = NULL; recording; recording = next) {
        const rbl_deferral *entry = &recording->deferred;
        next = entry->next;
        if (entry->source != source) continue;
        if (all || end - entry->from > RBL_HISTORY_SIZE / 2 || is_near_deadline(recording, now)) {
            promote(recording);
        } else if (entry->from < needed) {
            needed = entry->from;
        }
    }
    rbl_history_drop_before(history, needed);
}

void rbl_deferred_abandon(void) {
    for (rbl_recording *recording = deferred.first; recording; recording = recording->deferred.next) {
        recording->deferred.source = NULL;
        recording->io = NULL;
        recording->open = false;
    }
    memset(&deferred, 0, sizeof deferred);
}
