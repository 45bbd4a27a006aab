#include "record/chunk_queue.h"

void rbl_chunk_queue_init(rbl_chunk_queue *queue) {
    *queue = (rbl_chunk_queue){.first = NULL};
    pthread_mutex_init(&queue->lock, NULL);
}

void rbl_queued_chunk_free(rbl_queued_chunk *chunk) {
    rbl_buf_free(&chunk->body);
    rbl_buf_free(&chunk->files);
}

void rbl_chunk_queue_free(rbl_chunk_queue *queue) {
    for (rbl_queued_chunk chunk; rbl_chunk_queue_pop(queue, &chunk);) rbl_queued_chunk_free(&chunk);
    pthread_mutex_destroy(&queue->lock);
}

static void drop(rbl_chunk_queue *queue, rbl_queued_chunk *chunk) {
    queue->dropped_ticks += chunk->ticks;
    queue->broken |= chunk->chunk.stream == queue->stream;
    rbl_queued_chunk_free(chunk);
}

static void unlink_first(rbl_chunk_queue *queue, rbl_queued_chunk *out) {
    rbl_queued_chunk *first = queue->first;
    *out = *first;
    queue->first = first->next;
    queue->size -= first->body.len;
    free(first);
}

void rbl_chunk_queue_push(rbl_chunk_queue *queue, rbl_queued_chunk *chunk, bool whole, bool last) {
    pthread_mutex_lock(&queue->lock);
    if (chunk->chunk.stream != queue->stream) queue->broken = false;
    queue->stream = chunk->chunk.stream;
    bool wanted = whole && !queue->broken && (last || queue->size < RBL_CHUNK_QUEUE_SIZE);
    rbl_queued_chunk *kept = wanted ? malloc(sizeof *kept) : NULL;
    if (kept) {
        *kept = *chunk;
        kept->next = NULL;
        *(queue->first ? &queue->last->next : &queue->first) = kept;
        queue->last = kept;
        queue->size += kept->body.len;
    } else {
        drop(queue, chunk);
    }
    pthread_mutex_unlock(&queue->lock);
}

bool rbl_chunk_queue_pop(rbl_chunk_queue *queue, rbl_queued_chunk *out) {
    pthread_mutex_lock(&queue->lock);
    bool any = queue->first != NULL;
    if (any) unlink_first(queue, out);
    pthread_mutex_unlock(&queue->lock);
    return any;
}

void rbl_chunk_queue_drop(rbl_chunk_queue *queue, rbl_queued_chunk *chunk) {
    pthread_mutex_lock(&queue->lock);
    drop(queue, chunk);
    for (rbl_queued_chunk later; queue->first && queue->first->chunk.stream == chunk->chunk.stream; drop(queue, &later))
        unlink_first(queue, &later);
    pthread_mutex_unlock(&queue->lock);
}

int64_t rbl_chunk_queue_take_losses(rbl_chunk_queue *queue, bool *broken) {
    pthread_mutex_lock(&queue->lock);
    int64_t ticks = queue->dropped_ticks;
    queue->dropped_ticks = 0;
    *broken = queue->broken;
    pthread_mutex_unlock(&queue->lock);
    return ticks;
}
