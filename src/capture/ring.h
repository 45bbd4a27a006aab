/* A lock-free queue of variable-sized records, from any number of producers to one consumer. Producing is
 * signal-safe and never waits. */
#ifndef RBL_CAPTURE_RING_H
#define RBL_CAPTURE_RING_H

#include "base/common.h"

#include <stdatomic.h>

/* `bytes` is the caller's: `size` zeroed bytes, aligned to 8, and `size` a power of two. The rest starts as zero. */
typedef struct {
    uint8_t *bytes;
    uint64_t size;
    _Atomic uint64_t head, tail;
} rbl_ring;

/* Room for a record, aligned to 8, or NULL when the ring is full. It must be committed soon: until then the consumer
 * can take nothing that follows it. */
void *rbl_ring_reserve(rbl_ring *ring, size_t len);
void rbl_ring_commit(void *record, size_t len);

/* The oldest record, or NULL when there is none or it is not committed yet. */
const void *rbl_ring_peek(rbl_ring *ring);
void rbl_ring_pop(rbl_ring *ring);

/* Looks ahead: the record at `*position`, which starts as the tail and is moved past it; or NULL. */
const void *rbl_ring_next(rbl_ring *ring, uint64_t *position);

/* If the ring is empty, lets it begin again at its first bytes. Then a ring that is drained in time touches only a
 * little of its memory. */
void rbl_ring_rewind(rbl_ring *ring);

/* Positions only rise. The records reserved so far end at the head, and those taken at the tail. */
static inline uint64_t rbl_ring_head(rbl_ring *ring) {
    return atomic_load_explicit(&ring->head, memory_order_acquire);
}

static inline uint64_t rbl_ring_tail(rbl_ring *ring) {
    return atomic_load_explicit(&ring->tail, memory_order_acquire);
}

#endif
