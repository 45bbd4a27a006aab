#include "inproc/fork_handlers.h"

#include "base/fault_guard.h"
#include "inproc/gvl_hooks.h"
#include "inproc/io_thread.h"
#include "inproc/postponed_job.h"
#include "inproc/recordings_from_history.h"
#include "inproc/ruby_compat.h"
#include "inproc/timer_signals.h"

#include <fcntl.h>
#include <unistd.h>

static struct {
    void (*start)(rbl_recording *);
    void (*on_restart)(void);
    rbl_recording *inherited; /* the parent's recordings, until the child reaches a safe point */
} forks;

static void before_fork(void) {
    rbl_signals_before_fork();
    rbl_job_before_fork();
}

static void in_parent(void) {
    rbl_job_after_fork(false);
    rbl_signals_after_fork(false);
}

/* The worker thread does not exist in the child, and may have been changing any state. So none of that state is used or
 * freed. */
static void abandon_sampler(void) {
    for (rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (recording->next && recording->next->owner) recording->next = recording->next->next; /* it restarts that */
        recording->io = NULL;
        recording->recorder = NULL;
        recording->tracker = NULL;
        recording->open = recording->running = false;
    }
    rbl_deferred_abandon();
    forks.inherited = rbl_engine.recordings;
    rbl_engine.recordings = NULL;
    rbl_guard_forget();
    rbl_engine_release(true);
    rbl_threads_forget();
}

/* Most children exec at once and must cost nothing, so the restart is left to a postponed job, which runs only if Ruby
 * code does. */
static void in_child(void) {
    rbl_io_abandon_all();
    pthread_mutex_init(&rbl_engine.drain, NULL);
    pthread_mutex_init(&rbl_engine.registry, NULL);
    rbl_job_after_fork(true);
    rbl_hooks_inherit();
    if (rbl_engine.recordings) abandon_sampler();
    rbl_signals_after_fork(true);
    if (forks.inherited && ruby_native_thread_p()) rbl_job_request_here(NULL);
}

bool rbl_fork_install(void (*start)(rbl_recording *), void (*on_restart)(void)) {
    forks.start = start;
    forks.on_restart = on_restart;
    return pthread_atfork(before_fork, in_parent, in_child) == 0;
}

void rbl_fork_leave_marker(const char *path) {
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600) : -1;
    if (fd >= 0) close(fd);
}

bool rbl_fork_resume(void) {
    rbl_recording *inherited = forks.inherited;
    if (!inherited) return false;
    forks.inherited = NULL;
    for (rbl_recording *recording = inherited, *next = NULL; recording; recording = next) {
        next = recording->next;
        if (!recording->subprocesses) rbl_fork_leave_marker(recording->child_marker);
        if (!recording->subprocesses || (recording->deadline && rbl_now() >= recording->deadline)) continue;
        recording->append = recording->followed = true;
        recording->focus = false;
        forks.start(recording);
    }
    (void)rbl_io_wait_for_all(rbl_now() + RBL_IO_BRIEF_WAIT);
    if (rbl_engine.active) forks.on_restart();
    return true;
}
