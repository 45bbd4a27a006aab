/* Sends the program's own annotations, labels and spans, to the ring buffer. */
#include "inproc/flush.h"
#include "inproc/ring_drain.h"
#include "inproc/ring_messages.h"
#include "inproc/ruby_compat.h"
#include "inproc/sampler.h"

static bool try_send(rbl_inproc_thread *thread, rbl_message_kind kind, rbl_text text, int64_t start, int64_t end) {
    if (!rbl_thread_lock(thread)) return true;
    if (kind == RBL_MESSAGE_LABELS) rbl_flush_before_labels(thread);
    size_t len = sizeof(rbl_text_message) + text.len;
    rbl_text_message *message = rbl_message_reserve(len);
    if (message) {
        message->head = (rbl_message){.thread = thread, .kind = (uint8_t)kind, .count = (uint32_t)text.len};
        message->start = start;
        message->end = end;
        memcpy(message->bytes, text.bytes, text.len);
        rbl_ring_commit(message, len);
        thread->labels_sent += kind == RBL_MESSAGE_LABELS;
    }
    rbl_thread_unlock(thread);
    return message != NULL;
}

/* Dropping a label change would mislabel later samples, so a full ring buffer is drained until the message fits. */
static void send_text(VALUE object, rbl_message_kind kind, rbl_text text, int64_t start, int64_t end) {
    if (!rbl_engine.active || rbl_engine.paused) return;
    rbl_inproc_thread *thread = object == rb_thread_current() ? rbl_threads_current() : rbl_threads_find(object);
    while (!try_send(thread, kind, text, start, end)) {
        pthread_mutex_lock(&rbl_engine.drain);
        if (rbl_engine.active) rbl_drain();
        pthread_mutex_unlock(&rbl_engine.drain);
    }
}

void rbl_sampler_label(VALUE thread, rbl_text pairs) {
    send_text(thread, RBL_MESSAGE_LABELS, pairs, 0, 0);
}

void rbl_sampler_mark(rbl_text name, int64_t start, int64_t end) {
    send_text(rb_thread_current(), RBL_MESSAGE_MARKER, name, start, end);
}
