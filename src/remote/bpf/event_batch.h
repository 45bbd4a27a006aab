/* The events of one read of the ring buffer, each with its stack copy reassembled. The parts of different threads'
 * copies arrive interleaved, and some may come in the next read. */
#ifndef RBL_REMOTE_BPF_EVENT_BATCH_H
#define RBL_REMOTE_BPF_EVENT_BATCH_H

#include "base/byte_buffer.h"
#include "base/hash_map.h"
#include "remote/bpf/bpf_events.h"
#include "remote/remote_memory.h"

typedef struct {
    rbl_addr address;
    size_t offset, len;
} rbl_extent;

typedef struct {
    rbl_bpf_event event;
    int64_t next;  /* the time of the same native thread's next event, or 0 if this batch has none */
    uint32_t copy; /* an index + 1 into `copies`, or 0 */
} rbl_batch_event;

typedef struct {
    rbl_extent ranges[RBL_BPF_RANGES];
} rbl_extents;

/* A copy that is still arriving. */
typedef struct {
    uint32_t tid; /* 0 when it is spare */
    uint64_t time;
    rbl_extents extents;
    rbl_buf bytes;
} rbl_partial_copy;

/* How many copies may be arriving, and the memory that they may keep beside the one that is growing. */
enum { RBL_PARTIAL_COPIES = 256, RBL_PARTIAL_COPIES_SIZE = 16 << 20 };

/* A batch is full at either limit. Its last copy may take it past RBL_BATCH_SIZE. */
enum { RBL_BATCH_SIZE = 512 << 10, RBL_BATCH_EVENTS = 1024 };

/* Zeroed at first. */
typedef struct {
    RBL_VEC(rbl_batch_event) events;
    RBL_VEC(rbl_extents) copies;
    rbl_buf bytes;
    size_t taken; /* bytes read from the ring buffer */
    bool more;    /* the ring was not emptied */
    rbl_map last; /* by tid: an index + 1 into `events` */
    RBL_VEC(rbl_partial_copy) partials;
} rbl_batch;

/* Allocates and touches a full batch's memory, so that the process does not grow when it first falls behind. */
bool rbl_batch_reserve(rbl_batch *batch);

/* Adds a record of the ring. False when the batch is full; the record is still added. */
bool rbl_batch_add(rbl_batch *batch, rbl_text record);

/* The ranges of an event's copy. Those that it lacks are empty. */
void rbl_batch_ranges(const rbl_batch *batch, const rbl_batch_event *batched, rbl_range out[RBL_BPF_RANGES]);

void rbl_batch_clear(rbl_batch *batch);
void rbl_batch_free(rbl_batch *batch);

#endif
