/* What is kept of one process, whichever way it is sampled: by pauses (ticker.c) or by the kernel (bpf/listener.c). */
#ifndef RBL_REMOTE_PROCESS_STATE_H
#define RBL_REMOTE_PROCESS_STATE_H

#include "remote/slice_builder.h"
#include "remote/stack_reader.h"

typedef struct rbl_bpf_backend rbl_bpf_backend;

struct rbl_process_sampler {
    rbl_target *target;
    const rbl_sample_context *vantage;
    rbl_tables tables;
    rbl_stack_reader *reader;
    rbl_thread_table table;
    rbl_tasks tasks;
    rbl_slice_builder builder;
    rbl_bpf_backend *backend; /* NULL unless the kernel samples */
    int64_t tick, previous;   /* the last two times at which we came */
    size_t wanted;            /* threads to ask */
    uint64_t flushes;
    bool doubt; /* a thread may have died */
};

#define RBL_EACH_THREAD(process_sampler, it)                                                                           \
    for (rbl_member * (it) = (process_sampler)->table.members.items,                                                   \
                      *end = (it) ? (it) + (process_sampler)->table.members.len : NULL;                                \
         (it) != end; (it)++)

static inline rbl_task *rbl_process_sampler_task(const rbl_process_sampler *process_sampler, const rbl_member *thread) {
    return rbl_tasks_known(&process_sampler->tasks, thread->inner);
}

/* Tells the ledger of a thread that is new, as of `since`, or that has changed. */
void rbl_process_sampler_introduce(rbl_process_sampler *process_sampler, rbl_member *thread, int64_t since);

/* Brings the roster up to date. Those that are gone are only marked. */
void rbl_process_sampler_count(rbl_process_sampler *process_sampler);

/* That, and it introduces the new and ends those that are gone at `until`. */
void rbl_process_sampler_recount(rbl_process_sampler *process_sampler, int64_t until);

#endif
