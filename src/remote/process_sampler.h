/* The state of sampling one process into one recorder, with either backend. Only the sampler's thread may use it. */
#ifndef RBL_REMOTE_PROCESS_SAMPLER_H
#define RBL_REMOTE_PROCESS_SAMPLER_H

#include "remote/stack_reader.h"
#include "remote/time_slice_builder.h"

/* What a tick reads of an idle process comes first, to share its cache lines. */
struct rbl_process_sampler {
    const rbl_sample_context *context;
    int64_t tick, previous; /* the times of the last two ticks */
    int64_t memory_recorded_at;
    size_t wanted; /* threads that are to be paused */
    void *backend_state;
    bool gone;          /* the program has exited or exec'd */
    bool needs_recount; /* a thread may have died */
    bool idle;          /* at the last tick, every thread was asleep with its stack known */
    bool has_run;       /* set by the backend: it may have run since `memory` was read */
    rbl_tasks tasks;

    rbl_target *target;
    rbl_tables tables;
    rbl_stack_reader *reader;
    rbl_thread_table table;
    rbl_slice_builder builder;
    int64_t kernel_cost; /* the CPU time of the eBPF program since the last flush */
    uint64_t flushes;
    rbl_memory_reading memory; /* the last that was read */
    int statm;                 /* the open /proc/PID/statm, or -1 */
};

#define RBL_EACH_THREAD(sampler, thread)                                                                               \
    for (rbl_remote_thread * (thread) = (sampler)->table.threads.items,                                                \
                             *end = (thread) ? (thread) + (sampler)->table.threads.len : NULL;                         \
         (thread) != end; (thread)++)

static inline rbl_task *rbl_process_sampler_task(const rbl_process_sampler *sampler, const rbl_remote_thread *thread) {
    return rbl_tasks_known(&sampler->tasks, thread->inner);
}

/* Tells the recorder of a thread that is new, as of `since`, or whose name or tid has changed. */
void rbl_process_sampler_publish(rbl_process_sampler *sampler, rbl_remote_thread *thread, int64_t since);

/* Lists the threads again. Those that are gone stay in the table, with `listed` cleared. */
void rbl_process_sampler_count(rbl_process_sampler *sampler);

/* Takes ownership of `target`, even on failure. NULL on failure. */
rbl_process_sampler *rbl_process_sampler_new(rbl_target *target, const rbl_sample_context *context, rbl_error *error);
void rbl_process_sampler_free(rbl_process_sampler *sampler);

/* Records the process's RSS and its counts of GCs, if that is due. */
void rbl_process_sampler_poll_memory(rbl_process_sampler *sampler, int64_t now);

/* Writes a chunk to the sink. `cost` is our CPU time for this process since the last flush. */
void rbl_process_sampler_flush(rbl_process_sampler *sampler, rbl_flush how, int64_t cost);

#endif
