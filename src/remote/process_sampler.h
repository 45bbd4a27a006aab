/* Samples one process from outside, into one recorder. At a tick it looks only at the threads that can have changed;
 * the others' last samples grow. All calls come from the thread that may pause: see pause.h. */
#ifndef RBL_REMOTE_PROCESS_SAMPLER_H
#define RBL_REMOTE_PROCESS_SAMPLER_H

#include "format/chunk_sink.h"
#include "remote/ptrace/cpu_affinity.h"
#include "remote/ptrace/thread_pause.h"
#include "remote/remote_sampler.h"
#include "remote/ruby_process.h"

typedef struct rbl_process_sampler rbl_process_sampler;

/* What all the observers of a recording share. */
typedef struct {
    rbl_remote_sampler_options options;
    rbl_sink *sink;
    int64_t grid; /* the time of tick 0 */
} rbl_sample_context;

static inline int64_t rbl_sample_context_tick(const rbl_sample_context *vantage, int64_t time) {
    return time - (time - vantage->grid) % vantage->options.interval;
}

/* Takes over the target, whatever it returns. NULL on failure. */
rbl_process_sampler *rbl_process_sampler_new(rbl_target *target, const rbl_sample_context *vantage, rbl_error *error);
void rbl_process_sampler_free(rbl_process_sampler *process_sampler);

/* The next four are not for a process that the kernel samples: see bpf/listener.h. */

/* Samples every thread but those that must be paused. False when the program has exited or exec'd. */
bool rbl_process_sampler_tick(rbl_process_sampler *process_sampler, int64_t tick);

bool rbl_process_sampler_wants_pause(const rbl_process_sampler *process_sampler);

/* Asks the next of those to stop; false when there is none. `nearby` says that it needs our own CPU to answer. */
bool rbl_process_sampler_ask(rbl_process_sampler *process_sampler, rbl_cpu_affinity *affinity, bool *nearby);

/* If the thread is this observer's, samples and releases it. It may then want to ask again. */
bool rbl_process_sampler_answer(rbl_process_sampler *process_sampler, rbl_stop *stop);

typedef enum { RBL_FLUSH_GO_ON, RBL_FLUSH_ROTATE, RBL_FLUSH_FINISH } rbl_flush;

/* Writes a chunk to the sink. `cost` is our CPU time for this process since the last. */
void rbl_process_sampler_flush(rbl_process_sampler *process_sampler, rbl_flush how, int64_t cost);

#endif
