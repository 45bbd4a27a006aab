#include "record/history_replay.h"

typedef struct {
    rbl_recorder *recorder;
    uint32_t focus;
    bool has_throttling;
} replay;

static void give(const rbl_history_entry *entry, void *context) {
    replay *state = context;
    rbl_recorder *recorder = state->recorder;
    uint32_t slot = entry->slot;
    switch (entry->kind) {
    case RBL_HISTORY_WATCH: {
        rbl_thread thread = *(const rbl_thread *)entry->data;
        thread.focus = thread.id == state->focus;
        rbl_recorder_watch(recorder, slot, &thread);
        break;
    }
    case RBL_HISTORY_RENAME: {
        const rbl_thread *thread = entry->data;
        rbl_recorder_rename(recorder, slot, thread->name, thread->tid);
        break;
    }
    case RBL_HISTORY_UNWATCH: rbl_recorder_unwatch(recorder, slot); break;
    case RBL_HISTORY_SLICE: rbl_recorder_slice(recorder, slot, entry->data); break;
    case RBL_HISTORY_EXACT_SLICE: rbl_recorder_exact_slice(recorder, slot, entry->data, 0); break;
    case RBL_HISTORY_EVENT: rbl_recorder_event(recorder, slot, entry->data); break;
    case RBL_HISTORY_RAISE: rbl_recorder_raise(recorder, slot, *(const rbl_raise *)entry->data); break;
    case RBL_HISTORY_GVL_WAIT: rbl_recorder_wait(recorder, slot, *(const rbl_gvl_wait *)entry->data); break;
    case RBL_HISTORY_LOCK_HOLDER: {
        const rbl_lock_wait *wait = entry->data;
        rbl_recorder_lock_holder(recorder, slot, wait->holder, wait->start);
        break;
    }
    case RBL_HISTORY_REQUEST: {
        rbl_request_record request = *(const rbl_request_record *)entry->data;
        request.id = entry->text;
        rbl_recorder_request(recorder, request);
        break;
    }
    case RBL_HISTORY_MEMORY: rbl_recorder_memory(recorder, *(const rbl_memory_reading *)entry->data); break;
    case RBL_HISTORY_THROTTLING:
        /* An earlier reading would blame the recording for throttling from before it. */
        if (!state->has_throttling) rbl_recorder_count_throttling_from(recorder, *(const rbl_throttling *)entry->data);
        state->has_throttling = true;
        break;
    case RBL_HISTORY_INTERVAL: {
        const rbl_interval_change *change = entry->data;
        rbl_recorder_change_interval(recorder, change->time, change->interval);
        break;
    }
    }
}

void rbl_history_replay(const rbl_history *history, uint64_t from, uint64_t to, uint32_t focus,
                        rbl_recorder *recorder) {
    replay state = {.recorder = recorder, .focus = focus};
    if (!rbl_history_read(history, from, to, give, &state)) rbl_recorder_fail(recorder);
}
