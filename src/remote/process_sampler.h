/* Samples one process from outside, into one recorder. At a tick it looks only at the threads that can have changed;
 * the others' last samples grow. All calls come from the thread that may pause: see pause.h. */
#ifndef RBL_REMOTE_PROCESS_SAMPLER_H
#define RBL_REMOTE_PROCESS_SAMPLER_H

#include "remote/slice_builder.h"
#include "remote/stack_reader.h"

struct rbl_process_sampler {
    rbl_target *target;
    const rbl_sample_context *context;
    rbl_tables tables;
    rbl_stack_reader *reader;
    rbl_thread_table table;
    rbl_tasks tasks;
    rbl_slice_builder builder;
    void *backend_state;
    int64_t tick, previous; /* the last two times at which we came */
    size_t wanted;          /* threads to ask */
    uint64_t flushes;
    bool gone;          /* the program has exited or exec'd */
    bool needs_recount; /* a thread may have died */
};

#define RBL_EACH_THREAD(sampler, thread)                                                                               \
    for (rbl_remote_thread * (thread) = (sampler)->table.threads.items,                                                \
                             *end = (thread) ? (thread) + (sampler)->table.threads.len : NULL;                         \
         (thread) != end; (thread)++)

static inline rbl_task *rbl_process_sampler_task(const rbl_process_sampler *sampler, const rbl_remote_thread *thread) {
    return rbl_tasks_known(&sampler->tasks, thread->inner);
}

/* Tells the ledger of a thread that is new, as of `since`, or that has changed. */
void rbl_process_sampler_publish(rbl_process_sampler *sampler, rbl_remote_thread *thread, int64_t since);

/* Brings the roster up to date. Those that are gone are only marked. */
void rbl_process_sampler_count(rbl_process_sampler *sampler);

/* Takes over the target, whatever it returns. NULL on failure. */
rbl_process_sampler *rbl_process_sampler_new(rbl_target *target, const rbl_sample_context *context, rbl_error *error);
void rbl_process_sampler_free(rbl_process_sampler *sampler);

/* Writes a chunk to the sink. `cost` is our CPU time for this process since the last. */
void rbl_process_sampler_flush(rbl_process_sampler *sampler, rbl_flush how, int64_t cost);

#endif
