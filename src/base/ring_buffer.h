/* A lock-free queue of variable-sized records, from any number of producers to one consumer. Producing is
 * signal-safe and never waits. */
#ifndef RBL_BASE_RING_BUFFER_H
#define RBL_BASE_RING_BUFFER_H

#include "base/common.h"

#include <stdatomic.h>

/* `bytes` is the caller's: `size` zeroed bytes, aligned to 8, and `size` a power of two. The rest starts as zero. */
typedef struct {
    uint8_t *bytes;
    uint64_t size;
    _Alignas(RBL_CACHE_LINE) _Atomic uint64_t head;
    _Alignas(RBL_CACHE_LINE) _Atomic uint64_t tail; /* follows `taken` in steps, since every producer reads it */
    _Alignas(RBL_CACHE_LINE) uint64_t taken;        /* the consumer's own position */
} rbl_ring;

/* Room for a record, aligned to 8, or NULL when the ring is full. It must be committed soon: until then the consumer
 * can take nothing that follows it. */
void *rbl_ring_reserve(rbl_ring *ring, size_t len);
void rbl_ring_commit(void *record, size_t len);

/* The oldest record, or NULL when there is none or it is not committed yet. */
const void *rbl_ring_peek(rbl_ring *ring);
void rbl_ring_pop(rbl_ring *ring);

/* Reads ahead without popping: the record at `*position`, which starts as `taken` and is moved past it; or NULL. */
const void *rbl_ring_next(rbl_ring *ring, uint64_t *position);

/* Call after draining. An empty ring begins again at its first bytes, so one that is drained in time touches only a
 * little of its memory. */
void rbl_ring_rewind(rbl_ring *ring);

/* Positions only rise. The records reserved so far end at the head, and the freed bytes end at the tail. */
static inline uint64_t rbl_ring_head(rbl_ring *ring) {
    return atomic_load_explicit(&ring->head, memory_order_acquire);
}

static inline uint64_t rbl_ring_tail(rbl_ring *ring) {
    return atomic_load_explicit(&ring->tail, memory_order_acquire);
}

#endif
