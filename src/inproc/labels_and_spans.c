/* Passes the program's own annotations to the recorders: labels and requests through the ring buffer, spans at once. */
#include "inproc/flush.h"
#include "inproc/heap_access.h"
#include "inproc/request_objects.h"
#include "inproc/ring_drain.h"
#include "inproc/ring_messages.h"
#include "inproc/ruby_compat.h"
#include "inproc/sampler.h"
#include "inproc/stack_overflow_check.h"

#include <errno.h>

enum { TIMED_ONE_IN = 16 };

static bool is_sampling(void) {
    return rbl_engine.active && !rbl_engine.paused;
}

/* Dropping a message would mislabel later samples, so a full ring buffer is drained until it fits. */
static void make_room(void) {
    pthread_mutex_lock(&rbl_engine.drain);
    if (rbl_engine.active) rbl_drain();
    pthread_mutex_unlock(&rbl_engine.drain);
}

static bool try_send_labels(rbl_inproc_thread *thread, rbl_text pairs, uint32_t request) {
    if (!rbl_thread_lock(thread)) return true;
    rbl_flush_before_labels(thread);
    size_t len = sizeof(rbl_labels_message) + pairs.len;
    rbl_labels_message *message = rbl_message_reserve(len);
    if (message) {
        message->head = (rbl_message){.thread = thread, .kind = RBL_MESSAGE_LABELS, .count = (uint32_t)pairs.len};
        message->request = request;
        memcpy(message->bytes, pairs.bytes, pairs.len);
        rbl_ring_commit(message, len);
        thread->labels_sent++;
    }
    rbl_thread_unlock(thread);
    return message != NULL;
}

void rbl_sampler_label(VALUE object, rbl_text pairs, uint32_t request) {
    if (!is_sampling()) return;
    rbl_inproc_thread *thread = object == rb_thread_current() ? rbl_threads_current() : rbl_threads_find(object);
    rbl_request_objects_assign(rbl_threads_current(), thread, request);
    while (!try_send_labels(thread, pairs, request)) make_room();
}

static bool try_send_request(rbl_inproc_thread *thread, const rbl_request_notice *notice) {
    if (!rbl_thread_lock(thread)) return true;
    const rbl_text texts[] = {notice->id, notice->name, notice->status, notice->labels};
    size_t len = sizeof(rbl_request_message);
    for (size_t i = 0; i < RBL_COUNT(texts); i++) len += texts[i].len;
    rbl_request_message *message = rbl_message_reserve(len);
    if (message) {
        message->head = (rbl_message){.thread = thread, .kind = RBL_MESSAGE_REQUEST};
        message->notice = *notice;
        char *at = message->bytes;
        for (size_t i = 0; i < RBL_COUNT(texts); at += texts[i++].len) memcpy(at, texts[i].bytes, texts[i].len);
        rbl_ring_commit(message, len);
    }
    rbl_thread_unlock(thread);
    return message != NULL;
}

void rbl_sampler_request(VALUE began_on, rbl_request_notice notice) {
    if (!is_sampling()) return;
    rbl_inproc_thread *self = rbl_threads_current();
    const rbl_inproc_thread *first = began_on == rb_thread_current() ? self : rbl_threads_find(began_on);
    notice.slot = first ? first->slot : 0;
    notice.thread = first ? first->id : 0;
    rbl_request_objects_note(self, &notice);
    while (!try_send_request(self, &notice)) make_room();
}

void rbl_sampler_count_objects(bool counted) {
    if (is_sampling()) rbl_request_objects_pause(rbl_threads_current(), !counted);
}

uint32_t rbl_sampler_request_epoch(void) {
    return is_sampling() ? rbl_engine.request_epoch + 1 : 0;
}

static bool is_watched(const rbl_inproc_thread *thread) {
    for (const rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (recording->running && rbl_recorder_thread_id(recording->recorder, thread->slot)) return true;
    }
    return false;
}

static void record_span(rbl_inproc_thread *thread, const rbl_span *span) {
    rbl_drain_announce(thread);
    if (!is_watched(thread)) return;
    rbl_event event = {.start = span->start, .length = span->end - span->start, .kind = RBL_EVENT_SPAN};
    event.name = rbl_intern_string(&rbl_engine.tables, span->name);
    event.labels = rbl_intern_label_pairs(&rbl_engine.tables, span->labels);
    event.request = span->request;
    if (!span->without_stack && rbl_engine.vm.layout && thread->address && rbl_heap_open())
        event.stack = rbl_heap_call_site(thread, rbl_drain_tables_are_full());
    for (const rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (recording->running) rbl_recorder_event(recording->recorder, thread->slot, &event);
    }
}

/* A stack overflow in here would leave the `drain` lock held, so a span at the very end of the stack is left out. */
void rbl_sampler_mark(const rbl_span *span) {
    static uint32_t count; /* under `drain` */
    if (!is_sampling() || !rbl_stack_has_room()) return;
    int saved_errno = errno;
    rbl_inproc_thread *thread = rbl_threads_current();
    pthread_mutex_lock(&rbl_engine.drain);
    int64_t started = ++count % TIMED_ONE_IN == 0 ? rbl_now() : 0;
    if (thread && thread->live && rbl_engine.active) record_span(thread, span);
    pthread_mutex_unlock(&rbl_engine.drain);
    if (started) rbl_add_cost((rbl_now() - started) * TIMED_ONE_IN);
    errno = saved_errno;
}
