/* Records Ruby processes from outside, through a backend: ptrace or eBPF. It samples on its own thread, and the caller
 * takes the recording and writes it, so a slow output never keeps a target paused. */
#ifndef RBL_REMOTE_SAMPLING_LOOP_H
#define RBL_REMOTE_SAMPLING_LOOP_H

#include "remote/remote_options.h"

#include <sys/types.h>

#define RBL_ATTACH_INTERVAL (10 * RBL_MS)

/* The recording ends when this many bytes of it are waiting for rbl_remote_sampler_take. */
enum { RBL_REMOTE_SAMPLER_BACKLOG = 64 << 20 };

typedef struct rbl_remote_sampler rbl_remote_sampler;

/* NULL when memory runs out. */
rbl_remote_sampler *rbl_remote_sampler_new(const rbl_remote_options *options);

/* Adds a running process, which must be Ruby unless subprocesses are followed. After a failure, `not_ruby` says whether
 * the process is missing or is not Ruby. */
rbl_status rbl_remote_sampler_add(rbl_remote_sampler *remote, pid_t pid, bool *not_ruby, rbl_error *error);

/* Adds a child of ours: the first Ruby among it and its descendants is recorded until the child exits. The child is not
 * reaped. `first` is that Ruby, if it is known already; else 0. */
rbl_status rbl_remote_sampler_add_child(rbl_remote_sampler *remote, pid_t child, pid_t first, rbl_error *error);

/* Starts the sampler. From here on the calling thread has SIGCHLD and the job control signals blocked: we must not stay
 * stopped while a target is paused. See ptrace/sigstop_guard.h. */
rbl_status rbl_remote_sampler_start(rbl_remote_sampler *remote, rbl_error *error);

/* Readable when rbl_remote_sampler_take has something. */
int rbl_remote_sampler_fd(const rbl_remote_sampler *remote);

typedef struct {
    rbl_buf chunks;        /* a recording, once rbl_header_put's bytes are before it */
    rbl_buf notes;         /* lines for the user, each ended by a NUL: what exited, what could not be read */
    bool ended;            /* nothing more will come */
    bool others;           /* there were Ruby subprocesses, which were not recorded */
    uint64_t polls_served; /* the last ticket of rbl_remote_sampler_poll_now that has been served */
} rbl_remote_notices;

/* Appends to the buffers of `notices`, which the caller frees, and sets its flags. It does not wait. */
void rbl_remote_sampler_take(rbl_remote_sampler *remote, rbl_remote_notices *notices);

/* Asks the sampler to name its pending samples and to search for new Rubies at once. Returns a ticket. */
uint64_t rbl_remote_sampler_poll_now(rbl_remote_sampler *remote);

/* Asks the sampler to finish. Keep calling rbl_remote_sampler_take until `ended`. Signal-safe. */
void rbl_remote_sampler_stop(rbl_remote_sampler *remote);

/* Stops the sampler, waits for its thread, and unblocks the signals. Call it on the thread that started the sampler. */
void rbl_remote_sampler_free(rbl_remote_sampler *remote);

#endif
