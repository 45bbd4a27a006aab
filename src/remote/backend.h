/* The operations in which the two ways of sampling another process differ: ptrace/ and bpf/. Once the
 * sampler has started, only its thread calls them. */
#ifndef RBL_REMOTE_BACKEND_H
#define RBL_REMOTE_BACKEND_H

#include "base/error.h"
#include "remote/ptrace/sigstop_guard.h"

#include <signal.h>
#include <sys/types.h>

typedef struct rbl_backend rbl_backend;
typedef struct rbl_process_sampler rbl_process_sampler;
typedef struct rbl_process_set rbl_process_set;

typedef enum { RBL_FLUSH_GO_ON, RBL_FLUSH_ROTATE, RBL_FLUSH_FINISH } rbl_flush;

typedef struct {
    const char *engine, *states; /* the values of the recording's attributes of these names */
    int late_intervals;          /* how long after its tick a sample may arrive */
    bool names_late; /* frames are named some time after the sample, so a Ruby should wait for us before it exits */

    /* Fails if the process cannot be sampled. It may be NULL. */
    rbl_status (*check)(rbl_backend *backend, pid_t pid, rbl_error *error);
    /* Samples what is due, up to `deadline`, and sets `gone` in each process that has exited or exec'd. Returns the
     * time at which to call it again. */
    int64_t (*poll)(rbl_backend *backend, int64_t deadline);
    /* Completes the samples that have been begun, waiting up to `timeout` for them. */
    void (*drain)(rbl_backend *backend, int64_t deadline, int64_t timeout);
    /* Sleeps until `until`, until RBL_WAKE_SIGNAL arrives, or until there is a sample to read. */
    void (*wait)(rbl_backend *backend, int64_t until);
    void (*destroy)(rbl_backend *backend);

    /* Set up and release one process's `backend_state`; both may be NULL. `detach` is called whenever `backend_state`
     * has been set. */
    rbl_status (*attach)(rbl_process_sampler *sampler, rbl_error *error);
    void (*detach)(rbl_process_sampler *sampler);
    /* Finds the process's threads, once its recorder exists. */
    void (*start)(rbl_process_sampler *sampler);
    /* Emits each thread's pending time, with `recount` after listing the threads again. Returns the chunk's end. */
    int64_t (*flush)(rbl_process_sampler *sampler, rbl_flush how, bool recount);
} rbl_backend_ops;

/* The first member of each backend's own struct. The sampler sets `processes` and `guard`. */
struct rbl_backend {
    const rbl_backend_ops *ops;
    rbl_process_set *processes;
    rbl_stop_guard *guard;
    size_t pending_stops; /* threads that were asked to stop, and have not yet */
    _Atomic bool quit;    /* ends the sampling loop */
};

/* Wakes the sampler's thread. SIGCHLD cannot be used, since every ptrace stop leaves it pending. */
#define RBL_WAKE_SIGNAL SIGURG

static inline sigset_t rbl_wake_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, RBL_WAKE_SIGNAL);
    return signals;
}

static inline void rbl_backend_free(rbl_backend *backend) {
    if (backend) backend->ops->destroy(backend);
}

#endif
