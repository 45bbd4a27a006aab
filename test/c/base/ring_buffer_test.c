/* The ring, alone and under several producers. */
#include "base/ring_buffer.h"
#include "support/check.h"

#include <pthread.h>
#include <sched.h>

enum { SIZE = 1 << 12, PRODUCERS = 3, EACH = 20000 };

static uint64_t bytes[SIZE / 8];
static rbl_ring ring;

static void reset(void) {
    memset(bytes, 0, sizeof bytes);
    ring = (rbl_ring){.bytes = (uint8_t *)bytes, .size = SIZE};
}

static void an_uncommitted_record_holds_back_those_after_it(void) {
    reset();
    uint32_t *first = rbl_ring_reserve(&ring, 4);
    uint32_t *second = rbl_ring_reserve(&ring, 4);
    rbl_ring_commit(second, 4);
    CHECK(rbl_ring_peek(&ring) == NULL);
    rbl_ring_commit(first, 4);
    uint64_t position = ring.taken;
    CHECK(rbl_ring_next(&ring, &position) == first);
    CHECK(rbl_ring_next(&ring, &position) == second);
    CHECK(rbl_ring_next(&ring, &position) == NULL);
    CHECK(rbl_ring_peek(&ring) == first);
}

static void a_full_ring_refuses_until_it_is_drained(void) {
    reset();
    size_t count = 0;
    for (void *record = NULL; (record = rbl_ring_reserve(&ring, 1000)); count++) rbl_ring_commit(record, 1000);
    CHECK_INT(count, 4);
    CHECK(rbl_ring_peek(&ring) != NULL);
    rbl_ring_pop(&ring);
    CHECK(rbl_ring_reserve(&ring, 1000) == &bytes[1]);
    CHECK(rbl_ring_reserve(&ring, SIZE) == NULL);
}

/* A record is its producer, its number, and as many copies of that number as the number says. */
static size_t words_of(uint32_t number) {
    return 2 + number % 37;
}

static void *produce(void *producer) {
    for (uint32_t number = 0; number < EACH; number++) {
        uint32_t *record = NULL;
        while (!(record = rbl_ring_reserve(&ring, words_of(number) * 4))) sched_yield();
        record[0] = *(uint32_t *)producer;
        for (size_t i = 1; i < words_of(number); i++) record[i] = number;
        rbl_ring_commit(record, words_of(number) * 4);
    }
    return NULL;
}

static void every_record_arrives_whole_and_in_its_producers_order(void) {
    reset();
    uint32_t ids[PRODUCERS] = {0, 1, 2};
    uint32_t next[PRODUCERS] = {0};
    pthread_t threads[PRODUCERS];
    for (size_t i = 0; i < PRODUCERS; i++) pthread_create(&threads[i], NULL, produce, &ids[i]);
    size_t wrong = 0;
    for (size_t taken = 0; taken < (size_t)PRODUCERS * EACH;) {
        const uint32_t *record = rbl_ring_peek(&ring);
        if (!record) {
            rbl_ring_rewind(&ring);
            sched_yield();
            continue;
        }
        uint32_t number = next[record[0] % PRODUCERS]++;
        for (size_t i = 1; i < words_of(number); i++) wrong += record[i] != number;
        rbl_ring_pop(&ring);
        taken++;
    }
    for (size_t i = 0; i < PRODUCERS; i++) pthread_join(threads[i], NULL);
    CHECK_INT(wrong, 0);
    CHECK(rbl_ring_peek(&ring) == NULL);
}

int main(void) {
    RUN(an_uncommitted_record_holds_back_those_after_it);
    RUN(a_full_ring_refuses_until_it_is_drained);
    RUN(every_record_arrives_whole_and_in_its_producers_order);
    return check_summary();
}
