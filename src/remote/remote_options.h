/* The settings of one recording of other processes, which both backends read. */
#ifndef RBL_REMOTE_REMOTE_OPTIONS_H
#define RBL_REMOTE_REMOTE_OPTIONS_H

#include "elf/libc_debug_prefetch.h"
#include "format/chunk_sink.h"
#include "profile/sample.h"
#include "record/time_slice.h"
#include "remote/backend.h"

typedef struct {
    rbl_backend *backend; /* opened with the same options; it must outlive the sampler */
    rbl_mode mode;
    rbl_native native;    /* check rbl_native_reader_support first */
    rbl_preload *preload; /* for `native`, or NULL */
    int64_t interval;
    int64_t duration; /* from the first sample; 0 for no limit */
    /* Unless 0, the recording is cut into segments this long, and each rbl_remote_sampler_take gives whole ones. */
    int64_t rotation;
    double max_overhead; /* 0 for no limit; ptrace only */
    rbl_text metadata;   /* as rbl_origin has it */
    /* `continuous` is for the agent, and searches for processes less often. `choose`, if set, lists the pids to
     * record, and the recording then lasts until it is stopped. */
    bool continuous;
    void (*choose)(void *context, rbl_ids *pids);
    void *context;
    bool nonblocking, subprocesses;
    bool note_exits;     /* add a note when a named process exits */
    const char *command; /* to be recorded in place of each process's title, or NULL */
} rbl_remote_options;

/* What the process samplers of one recording share. */
typedef struct {
    rbl_remote_options options;
    rbl_sink *sink;
    int64_t grid; /* the time of tick 0 */
} rbl_sample_context;

static inline int64_t rbl_sample_context_tick(const rbl_sample_context *context, int64_t time) {
    return time - (time - context->grid) % context->options.interval;
}

#endif
