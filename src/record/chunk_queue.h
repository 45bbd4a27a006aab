/* The chunks that were cut and are still to be written. One thread may push while another pops. Not signal-safe. */
#ifndef RBL_RECORD_CHUNK_QUEUE_H
#define RBL_RECORD_CHUNK_QUEUE_H

#include "format/chunk.h"

#include <pthread.h>

/* Past this many bytes, only a recording's last chunk is taken. */
enum { RBL_CHUNK_QUEUE_SIZE = 16 << 20 };

typedef struct rbl_queued_chunk {
    struct rbl_queued_chunk *next;
    rbl_chunk chunk;
    rbl_buf body;
    rbl_buf files;    /* the source files that the chunk names for the first time */
    int64_t ticks;    /* the ticks that the chunk counts */
    int64_t interval; /* 0 unless it is to be written */
} rbl_queued_chunk;

typedef struct {
    pthread_mutex_t lock;
    rbl_queued_chunk *first, *last;
    size_t size;
    int64_t dropped_ticks;
    uint64_t stream; /* of the newest chunk */
    bool broken;     /* that stream has lost a chunk, so its later ones could not be read */
} rbl_chunk_queue;

void rbl_chunk_queue_init(rbl_chunk_queue *queue);
void rbl_chunk_queue_free(rbl_chunk_queue *queue);

/* Takes ownership of the chunk's buffers. Drops the chunk if it is not `whole`, does not fit, or follows a dropped
 * chunk of its stream. */
void rbl_chunk_queue_push(rbl_chunk_queue *queue, rbl_queued_chunk *chunk, bool whole, bool last);

/* Moves the oldest chunk to `out`. The caller frees it or drops it. */
bool rbl_chunk_queue_pop(rbl_chunk_queue *queue, rbl_queued_chunk *out);

/* Frees a chunk that could not be written, and the rest of its stream, and counts their ticks. */
void rbl_chunk_queue_drop(rbl_chunk_queue *queue, rbl_queued_chunk *chunk);

/* The ticks that were dropped since the last call. `broken` says that a new stream must begin. */
int64_t rbl_chunk_queue_take_losses(rbl_chunk_queue *queue, bool *broken);

void rbl_queued_chunk_free(rbl_queued_chunk *chunk);

#endif
