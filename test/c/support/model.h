/* A random recording that uses every field of the format, with the truth about what is in it. */
#ifndef RBL_TEST_MODEL_H
#define RBL_TEST_MODEL_H

#include "support/sink.h"

enum { MODEL_PROCESSES = 3, MODEL_THREADS = 4, MODEL_FIRST_PID = 100 };

typedef struct {
    rbl_origin origin;
    rbl_encoder *writer;
    rbl_thread threads[MODEL_THREADS]; /* a thread's id is its index + 1 */
    int64_t clocks[MODEL_THREADS];     /* the time of each thread's next sample */
    int64_t until, cost;
    uint32_t request; /* the number of its last, or 0 */
} model_process;

/* Samples, events, raises and requests are as written, but name their thread as process * MODEL_THREADS + index. */
typedef struct {
    uint64_t seed;
    rbl_tables tables;
    model_process processes[MODEL_PROCESSES];
    RBL_VEC(rbl_sample) samples;
    RBL_VEC(rbl_event) events;
    RBL_VEC(rbl_raise) raises;
    RBL_VEC(rbl_request_record) requests; /* by number, less one; the id is the number */
    int64_t readings, counters;           /* how many readings of memory, and the sum of their values */
    int64_t expected, recorded, late, ring_full;
    rbl_buf file;
} model;

/* Interleaves the processes' chunks, restarts their encoders, and adds chunks and sections of unknown kinds. */
void model_make(model *truth, uint64_t seed, size_t steps);
void model_free(model *truth);

/* Interns in `to` the label set that `id` names in `from`. */
rbl_labels_id model_copy_labels(rbl_tables *to, const rbl_tables *from, rbl_labels_id id);

#endif
