#include "format/chunk_batch.h"

#include "base/os.h"

/* A thread is worth starting for this many packed bytes. More than a few would only wait for the decoder. */
enum { HELPER_BYTES = 16 << 10, MAX_HELPERS = 4, HELPER_STACK = 256 << 10 };

typedef struct {
    rbl_buf body;
    bool whole, done;
} result;

typedef struct {
    const rbl_chunk *chunks;
    result *results;
    size_t count;
    pthread_mutex_t lock; /* guards `next` and each `done` */
    pthread_cond_t progressed;
    size_t next;
} batch;

/* Call with the lock. False if every chunk is taken. */
static bool unpack_next(batch *work) {
    if (work->next == work->count) return false;
    size_t index = work->next++;
    result *own = &work->results[index];
    pthread_mutex_unlock(&work->lock);
    own->whole = rbl_chunk_unpack(&work->chunks[index], &own->body);
    pthread_mutex_lock(&work->lock);
    own->done = true;
    pthread_cond_signal(&work->progressed);
    return true;
}

static void *help(void *argument) {
    batch *work = argument;
    pthread_mutex_lock(&work->lock);
    while (unpack_next(work)) {
    }
    pthread_mutex_unlock(&work->lock);
    return NULL;
}

static void use_all(batch *work, rbl_chunk_user *use, void *context) {
    bool more = true;
    pthread_mutex_lock(&work->lock);
    for (size_t i = 0; more && i < work->count; i++) {
        result *own = &work->results[i];
        while (!own->done) {
            if (!unpack_next(work)) pthread_cond_wait(&work->progressed, &work->lock);
        }
        pthread_mutex_unlock(&work->lock);
        more = use(context, &work->chunks[i], own->whole || own->body.failed ? &own->body : NULL);
        rbl_buf_free(&own->body);
        pthread_mutex_lock(&work->lock);
    }
    work->next = work->count;
    pthread_mutex_unlock(&work->lock);
}

bool rbl_chunks_unpack(const rbl_chunk *chunks, size_t count, size_t helpers, rbl_chunk_user *use, void *context) {
    batch work = {chunks, calloc(count + 1, sizeof(result)), count, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                  0};
    if (!work.results) return false;
    size_t packed = 0;
    for (size_t i = 1; i < count; i++) packed += chunks[i].packed.len;
    pthread_t threads[MAX_HELPERS];
    size_t started = 0;
    while (started < helpers && started < MAX_HELPERS && started < packed / HELPER_BYTES &&
           rbl_os_start_thread(&threads[started], help, &work, HELPER_STACK) == 0)
        started++;
    use_all(&work, use, context);
    while (started > 0) pthread_join(threads[--started], NULL);
    for (size_t i = 0; i < count; i++) rbl_buf_free(&work.results[i].body);
    pthread_cond_destroy(&work.progressed);
    pthread_mutex_destroy(&work.lock);
    free(work.results);
    return true;
}
