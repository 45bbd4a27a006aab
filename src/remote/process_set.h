/* The processes of one recording: those that were named, and their descendants. It watches for them to become Rubies,
 * to exec and to exit. */
#ifndef RBL_REMOTE_PROCESS_SET_H
#define RBL_REMOTE_PROCESS_SET_H

#include "remote/process_sampler.h"

typedef struct {
    pid_t pid;
    int directory;
    bool named;  /* by the user, or as our child */
    bool chosen; /* it is recorded even without --subprocesses */
    bool given_up;
    int64_t since, next_try; /* when we first tried to read it, and when we try next */
    rbl_process_sampler *sampler;
} rbl_tracked_process;

/* Set `context`, and zero the rest. */
struct rbl_process_set {
    const rbl_sample_context *context;
    RBL_VEC(rbl_tracked_process) tracked;
    pid_t child;  /* the command that we started, or 0 */
    bool seeking; /* the first Ruby under `child` has not been found yet */
    bool others;
    int64_t began; /* when the first Ruby was found, or 0 */
    int64_t next_search, next_try;
    pid_t last_pid;    /* the newest on the machine, at the last search */
    unsigned searches; /* since that changed or a process was tracked */
    rbl_buf notes;
    rbl_error last_refusal;
};

#define RBL_EACH_SAMPLED(processes, tracked)                                                                           \
    for (rbl_tracked_process * (tracked) = (processes)->tracked.items,                                                 \
                               *end = (tracked) ? (tracked) + (processes)->tracked.len : NULL;                         \
         (tracked) != end; (tracked)++)                                                                                \
        if ((tracked)->sampler)

/* Takes ownership of `target`, which is NULL for a process that is not known to be Ruby. */
rbl_status rbl_process_set_add(rbl_process_set *processes, pid_t pid, rbl_target *target, bool chosen,
                               rbl_error *error);

/* When rbl_process_set_poll next has work. */
int64_t rbl_process_set_due(const rbl_process_set *processes);

/* Finds new children, retries the processes that may have become Rubies, and drops those that have exited. */
void rbl_process_set_poll(rbl_process_set *processes);

/* Makes the next rbl_process_set_poll search and retry at once, whatever their backoff. */
void rbl_process_set_poll_soon(rbl_process_set *processes);

/* Call when a process has exited or exec'd, after its sampler has been flushed. */
void rbl_process_set_remove(rbl_process_set *processes, rbl_tracked_process *tracked);

bool rbl_process_set_is_over(const rbl_process_set *processes);

void rbl_process_set_note(rbl_process_set *processes, const char *format, ...) RBL_PRINTF(2);

void rbl_process_set_free(rbl_process_set *processes);

#endif
