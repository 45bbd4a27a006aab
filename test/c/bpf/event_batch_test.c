/* Copies are reassembled however their parts are interleaved, and a copy with a part missing is never used. */
#include "remote/bpf/event_batch.h"
#include "support/check.h"

enum { THREADS = 5, SEGMENT = 100, MOST_SEGMENTS = 6, BASE = 0x10000, STEPS = 4000 };

static uint8_t byte_at(uint32_t tid, uint64_t time, uint64_t address) {
    return (uint8_t)rbl_mix(tid + (time << 8) + (address << 32));
}

static void add_part(rbl_batch *batch, uint32_t tid, uint64_t time, uint32_t range, uint64_t address) {
    struct {
        rbl_bpf_part head;
        uint8_t bytes[SEGMENT];
    } record = {{RBL_BPF_PART, tid, time, address, range, SEGMENT}, {0}};
    for (size_t i = 0; i < SEGMENT; i++) record.bytes[i] = byte_at(tid, time, address + i);
    rbl_batch_add(batch, (rbl_text){(const char *)&record, sizeof record});
}

static const rbl_batch_event *add_event(rbl_batch *batch, uint32_t tid, uint64_t time) {
    rbl_bpf_event event = {.kind = RBL_BPF_TICK, .tid = tid, .time = time, .thread = BASE};
    rbl_batch_add(batch, (rbl_text){(const char *)&event, sizeof event});
    return &batch->events.items[batch->events.len - 1];
}

static bool is_whole(const rbl_batch *batch, const rbl_batch_event *batched, size_t segments) {
    rbl_range ranges[RBL_BPF_RANGES];
    rbl_batch_ranges(batch, batched, ranges);
    const rbl_range *range = &ranges[RBL_BPF_GC];
    bool whole = !batched->event.fault && range->address == BASE && range->len == segments * SEGMENT;
    for (size_t i = 0; whole && i < range->len; i++) {
        whole = ((const uint8_t *)range->bytes)[i] == byte_at(batched->event.tid, batched->event.time, BASE + i);
    }
    return whole;
}

static void mixed_segments_make_whole_copies_across_drains(void) {
    rbl_batch batch = {0};
    uint64_t seed = 1;
    uint64_t times[THREADS] = {0};
    size_t sent[THREADS] = {0};
    for (uint64_t step = 1; step < STEPS; step++) {
        uint32_t who = check_below(&seed, THREADS);
        if (!sent[who]) times[who] = step;
        if (!sent[who] || check_below(&seed, MOST_SEGMENTS)) {
            add_part(&batch, who + 1, times[who], RBL_BPF_GC, BASE + sent[who]++ * SEGMENT);
            continue;
        }
        /* Some events are dropped, and their parts stay unclaimed. */
        if (check_below(&seed, THREADS)) CHECK(is_whole(&batch, add_event(&batch, who + 1, times[who]), sent[who]));
        if (!check_below(&seed, THREADS)) rbl_batch_clear(&batch);
        sent[who] = 0;
    }
    rbl_batch_free(&batch);
}

static void an_event_without_its_own_segments_has_no_copy(void) {
    rbl_batch batch = {0};
    add_part(&batch, 1, 1, RBL_BPF_GC, BASE);
    CHECK_INT(add_event(&batch, 1, 2)->event.fault, RBL_BPF_FULL);
    add_part(&batch, 1, 3, RBL_BPF_FRAMES, BASE);
    CHECK_INT(add_event(&batch, 1, 3)->event.fault, RBL_BPF_FULL);
    CHECK_INT(batch.events.items[0].next, 3);
    rbl_batch_free(&batch);
}

static void pages_that_were_not_sent_are_zeros(void) {
    rbl_batch batch = {0};
    rbl_range ranges[RBL_BPF_RANGES];
    add_part(&batch, 1, 1, RBL_BPF_GC, BASE);
    add_part(&batch, 1, 1, RBL_BPF_NATIVE_STACK, BASE);
    add_part(&batch, 1, 1, RBL_BPF_NATIVE_STACK, BASE + 2 * SEGMENT);
    rbl_batch_ranges(&batch, add_event(&batch, 1, 1), ranges);
    const uint8_t *bytes = ranges[RBL_BPF_NATIVE_STACK].bytes;
    if (CHECK_INT(ranges[RBL_BPF_NATIVE_STACK].len, 3 * SEGMENT)) {
        CHECK(memcmp(bytes + SEGMENT, (uint8_t[SEGMENT]){0}, SEGMENT) == 0);
        CHECK_INT(bytes[(size_t)2 * SEGMENT], byte_at(1, 1, BASE + 2 * SEGMENT));
    }
    rbl_batch_free(&batch);
}

static size_t size_of_arrivals(const rbl_batch *batch) {
    size_t size = 0;
    for (size_t i = 0; i < batch->partials.len; i++) size += batch->partials.items[i].bytes.cap;
    return size;
}

static void add_sparse_copy(rbl_batch *batch, uint32_t tid) {
    add_part(batch, tid, tid, RBL_BPF_GC, BASE);
    add_part(batch, tid, tid, RBL_BPF_NATIVE_STACK, BASE);
    add_part(batch, tid, tid, RBL_BPF_NATIVE_STACK, BASE + RBL_BPF_MAX_NATIVE_STACK);
}

static void copies_that_are_never_claimed_give_up_their_memory(void) {
    rbl_batch batch = {0};
    for (uint32_t tid = 1; tid <= RBL_PARTIAL_COPIES; tid++) add_sparse_copy(&batch, tid);
    CHECK(size_of_arrivals(&batch) <= RBL_PARTIAL_COPIES_SIZE + 4 * RBL_BPF_MAX_NATIVE_STACK);
    CHECK_INT(add_event(&batch, 1, 1)->event.fault, RBL_BPF_FULL);
    CHECK(is_whole(&batch, add_event(&batch, RBL_PARTIAL_COPIES, RBL_PARTIAL_COPIES), 1));
    rbl_batch_free(&batch);
}

static bool takes_event(rbl_batch *batch, uint32_t tid) {
    rbl_bpf_event event = {.kind = RBL_BPF_TICK, .tid = tid, .time = tid, .thread = BASE};
    return rbl_batch_add(batch, (rbl_text){(const char *)&event, sizeof event});
}

static void pages_that_were_not_sent_fill_a_batch_too(void) {
    rbl_batch batch = {0};
    add_sparse_copy(&batch, 1);
    CHECK(!takes_event(&batch, 1));
    rbl_batch_free(&batch);
}

static void a_reserved_batch_does_not_grow_as_it_fills(void) {
    rbl_batch batch = {0};
    CHECK(rbl_batch_reserve(&batch));
    const rbl_batch reserved = batch;
    for (size_t segments = 0; segments <= (size_t)2 * SEGMENT; segments += SEGMENT / 2 - 1) {
        rbl_batch_clear(&batch);
        do {
            for (size_t i = 0; i < segments; i++) add_part(&batch, 1, 1, RBL_BPF_GC, BASE + i * SEGMENT);
        } while (takes_event(&batch, 1));
    }
    CHECK_INT(batch.bytes.cap, reserved.bytes.cap);
    CHECK_INT(batch.events.cap, reserved.events.cap);
    CHECK_INT(batch.copies.cap, reserved.copies.cap);
    rbl_batch_free(&batch);
}

int main(void) {
    RUN(copies_that_are_never_claimed_give_up_their_memory);
    RUN(pages_that_were_not_sent_fill_a_batch_too);
    RUN(a_reserved_batch_does_not_grow_as_it_fills);
    RUN(mixed_segments_make_whole_copies_across_drains);
    RUN(an_event_without_its_own_segments_has_no_copy);
    RUN(pages_that_were_not_sent_are_zeros);
    return check_summary();
}
