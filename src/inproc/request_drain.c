#include "inproc/request_drain.h"
#include "inproc/request_objects.h"

static rbl_open_requests open_requests;

/* The thread on which a request began may have ended, or may not be watched. Another thread that works for the request
 * is then used. */
static bool find_watched_thread(const rbl_recorder *recorder, const rbl_inproc_thread *sender,
                                rbl_request_notice *notice) {
    if (notice->thread && rbl_recorder_thread_id(recorder, notice->slot) == notice->thread) return true;
    notice->thread = sender ? rbl_recorder_thread_id(recorder, sender->slot) : 0;
    for (const rbl_inproc_thread *thread = rbl_threads_first(); thread && !notice->thread; thread = thread->next) {
        if (thread->drained.request == notice->number) notice->thread = rbl_recorder_thread_id(recorder, thread->slot);
    }
    return notice->thread != 0;
}

/* A retained recording keeps the tables from being replaced, so they must not grow with each request's labels. */
static void record(const rbl_recording *recording, const rbl_inproc_thread *sender, rbl_request_notice notice) {
    if (recording->mode == RBL_MODE_RETAINED) notice.labels.len = 0;
    if (!find_watched_thread(recording->recorder, sender, &notice)) return;
    rbl_recorder_request(recording->recorder, rbl_request_notice_intern(&rbl_engine.tables, &notice));
}

void rbl_request_drain_message(const rbl_request_message *message) {
    rbl_request_notice notice = message->notice;
    rbl_text *texts[] = {&notice.id, &notice.name, &notice.status, &notice.labels};
    const char *at = message->bytes;
    for (size_t i = 0; i < RBL_COUNT(texts); at += texts[i++]->len) texts[i]->bytes = at;
    rbl_open_requests_put(&open_requests, &notice);
    for (const rbl_recording *recording = rbl_engine.recordings; notice.end && recording; recording = recording->next) {
        if (recording->running) record(recording, message->head.thread, notice);
    }
}

bool rbl_request_drain_is_open(uint32_t number) {
    return rbl_open_requests_has(&open_requests, number);
}

rbl_labels_id rbl_request_drain_rename(uint32_t number, rbl_labels_id labels) {
    static struct {
        uint64_t changes;
        uint32_t epoch, generation, number;
        rbl_labels_id from, to;
    } last;
    if (last.changes != open_requests.changes || last.epoch != rbl_engine.request_epoch ||
        last.generation != rbl_engine.generation || last.number != number || last.from != labels) {
        last = (__typeof__(last)){open_requests.changes,
                                  rbl_engine.request_epoch,
                                  rbl_engine.generation,
                                  number,
                                  labels,
                                  rbl_open_requests_rename(&open_requests, number, &rbl_engine.tables, labels)};
    }
    return last.to;
}

void rbl_request_drain_flush(const rbl_recording *recording) {
    uint64_t known = rbl_recorder_swap_request_changes(recording->recorder, open_requests.changes);
    for (size_t i = 0; known != open_requests.changes && i < open_requests.list.len; i++) {
        if (open_requests.list.items[i].change > known) record(recording, NULL, open_requests.list.items[i].notice);
    }
}

void rbl_request_drain_reset(bool abandon) {
    if (!abandon) rbl_open_requests_free(&open_requests);
    open_requests = (rbl_open_requests){0};
    rbl_request_objects_reset(abandon);
    rbl_engine.request_epoch++;
}
