#include "base/ring_buffer.h"

#include <string.h>

/* A record's first word is 0 until it is committed, and then its whole size. Sizes are multiples of 8, which leaves
 * the low bit to mark the filler that keeps a record from wrapping. */
typedef _Atomic uint64_t header;

enum { FILLER = 1, TAIL_STEPS = 32 };

static uint64_t whole_size(size_t len) {
    return (len + 2 * sizeof(header) - 1) & ~(sizeof(header) - 1);
}

static header *header_at(const rbl_ring *ring, uint64_t position) {
    return (header *)(void *)(ring->bytes + (position & (ring->size - 1)));
}

void *rbl_ring_reserve(rbl_ring *ring, size_t len) {
    uint64_t size = whole_size(len);
    uint64_t head = 0;
    uint64_t filler = 0;
    do {
        uint64_t tail = rbl_ring_tail(ring);
        head = rbl_ring_head(ring);
        uint64_t before_end = ring->size - (head & (ring->size - 1));
        filler = size > before_end ? before_end : 0;
        if (head + filler + size - tail > ring->size) return NULL;
    } while (!atomic_compare_exchange_weak(&ring->head, &head, head + filler + size));

    if (filler) atomic_store_explicit(header_at(ring, head), filler | FILLER, memory_order_release);
    return header_at(ring, head + filler) + 1;
}

void rbl_ring_commit(void *record, size_t len) {
    atomic_store_explicit((header *)record - 1, whole_size(len), memory_order_release);
}

const void *rbl_ring_peek(rbl_ring *ring) {
    for (;;) {
        header *first = header_at(ring, ring->taken);
        uint64_t size = atomic_load_explicit(first, memory_order_acquire);
        if (!(size & FILLER)) return size ? first + 1 : NULL;
        rbl_ring_pop(ring);
    }
}

static void publish(rbl_ring *ring) {
    atomic_store_explicit(&ring->tail, ring->taken, memory_order_release);
}

void rbl_ring_pop(rbl_ring *ring) {
    header *first = header_at(ring, ring->taken);
    uint64_t size = atomic_load_explicit(first, memory_order_relaxed);
    /* Zeroes the record, since any word of it may later be another record's header. */
    if (!(size & FILLER)) memset((void *)(first + 1), 0, size - sizeof(header));
    atomic_store_explicit(first, 0, memory_order_relaxed);
    ring->taken += size & ~(uint64_t)FILLER;
    if (ring->taken - rbl_ring_tail(ring) >= ring->size / TAIL_STEPS) publish(ring);
}

const void *rbl_ring_next(rbl_ring *ring, uint64_t *position) {
    while (*position < rbl_ring_head(ring)) {
        header *first = header_at(ring, *position);
        uint64_t size = atomic_load_explicit(first, memory_order_acquire);
        *position += size & ~(uint64_t)FILLER;
        if (!(size & FILLER)) return size ? first + 1 : NULL;
    }
    return NULL;
}

/* Between moving the head and moving the tail, the skipped bytes count as used. So it rewinds only when the bytes
 * before the position, which stay free meanwhile, are enough for a sample. */
void rbl_ring_rewind(rbl_ring *ring) {
    uint64_t end = ring->taken;
    uint64_t start = (end | (ring->size - 1)) + 1;
    publish(ring);
    if ((end & (ring->size - 1)) < ring->size / TAIL_STEPS) return;
    if (atomic_compare_exchange_strong(&ring->head, &end, start)) ring->taken = start;
    publish(ring);
}
