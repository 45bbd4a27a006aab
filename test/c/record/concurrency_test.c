/* The ring and the encoder as the in-process engine uses them: several threads send slices, one drains them into a
 * recorder, and another cuts it and writes outside the lock. It is meant for ThreadSanitizer. */
#include "base/clock.h"
#include "base/ring_buffer.h"
#include "format/file_reader.h"
#include "record/recorder.h"
#include "support/check.h"

#include <pthread.h>
#include <sched.h>

enum { SENDERS = 3, SLICES = 20000, RING_SIZE = 1 << 14 };

typedef struct {
    uint32_t slot, number;
} message;

static struct {
    rbl_ring ring;
    rbl_tables tables;
    rbl_recorder *recorder;
    pthread_mutex_t drain;
    _Atomic bool over;
} engine = {.drain = PTHREAD_MUTEX_INITIALIZER};

static void *send_slices(void *slot) {
    for (uint32_t number = 0; number < SLICES;) {
        message *state = rbl_ring_reserve(&engine.ring, sizeof *state);
        if (!state) sched_yield();
        if (!state) continue;
        *state = (message){*(uint32_t *)slot, number++};
        rbl_ring_commit(state, sizeof *state);
    }
    return NULL;
}

static void *write_chunks(void *unused) {
    for (bool last = false; !last; sched_yield()) {
        last = engine.over;
        pthread_mutex_lock(&engine.drain);
        rbl_recorder_cut(engine.recorder, (SLICES + 1) * RBL_MS, 0, last);
        pthread_mutex_unlock(&engine.drain);
        rbl_recorder_deliver(engine.recorder);
    }
    return unused;
}

static int drain(void) {
    int count = 0;
    pthread_mutex_lock(&engine.drain);
    for (const message *item = NULL; (item = rbl_ring_peek(&engine.ring)); count++) {
        rbl_frame_id frame = rbl_intern_named_frame(&engine.tables, item->number % 2 ? "odd" : "even", RBL_KIND_RUBY);
        rbl_slice slice = {.start = (item->number + 1) * RBL_MS, .end = (item->number + 2) * RBL_MS};
        slice.stack = rbl_intern_stack(&engine.tables, 0, frame);
        rbl_recorder_slice(engine.recorder, item->slot, &slice);
        rbl_ring_pop(&engine.ring);
    }
    rbl_ring_rewind(&engine.ring);
    pthread_mutex_unlock(&engine.drain);
    return count;
}

static void every_slice_reaches_the_recording(void) {
    static _Alignas(16) uint8_t bytes[RING_SIZE];
    static uint32_t slots[SENDERS];
    engine.ring = (rbl_ring){.bytes = bytes, .size = RING_SIZE};
    rbl_sink *sink = NULL;
    rbl_sink_open(NULL, false, &sink, NULL);
    engine.recorder = rbl_recorder_new(&engine.tables, sink, &(rbl_recorder_options){.origin.interval = RBL_MS});
    pthread_t threads[SENDERS + 1];
    for (uint32_t i = 0; i < SENDERS; i++) {
        rbl_recorder_watch(engine.recorder, slots[i] = i, &(rbl_thread){.id = i + 1});
        pthread_create(&threads[i], NULL, send_slices, &slots[i]);
    }
    pthread_create(&threads[SENDERS], NULL, write_chunks, NULL);
    for (int taken = 0; taken < SENDERS * SLICES; sched_yield()) taken += drain();
    engine.over = true;
    for (size_t i = 0; i < RBL_COUNT(threads); i++) pthread_join(threads[i], NULL);

    rbl_buf file = {0};
    rbl_profile profile = {0};
    rbl_sink_contents(sink, &file);
    CHECK_INT(rbl_read_bytes(&profile, rbl_buf_text(&file), "test", NULL), RBL_OK);
    CHECK_INT(profile.samples.len, (int64_t)SENDERS * SLICES);
    CHECK_INT(profile.warnings.len, 0);
    rbl_profile_free(&profile);
    rbl_buf_free(&file);
    rbl_recorder_free(engine.recorder);
    rbl_sink_free(sink);
    rbl_tables_free(&engine.tables);
}

int main(void) {
    RUN(every_slice_reaches_the_recording);
    return check_summary();
}
