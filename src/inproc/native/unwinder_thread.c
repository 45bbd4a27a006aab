#include "inproc/native/unwinder_thread.h"

#include "inproc/engine_state.h"

#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PERIODIC_GAP (125 * RBL_MS)

enum { STACK_SIZE = 8 << 20, CLOSE_RANGE = 436, UNSHARING = 2 };

static struct {
    pthread_t thread;
    rbl_wakeup asked, answered;
    void (*periodic)(void);
    void (*work)(void *);
    void *argument;
    _Atomic bool busy;
    bool quit;
} unwinder;

/* close_range needs Linux 5.9. Older kernels need unshare, which containers often forbid. */
static void take_own_descriptors(void *failure) {
    if (syscall(CLOSE_RANGE, 0U, ~0U, UNSHARING) == 0) return;
    DIR *list = unshare(CLONE_FILES) == 0 ? opendir("/proc/thread-self/fd") : NULL;
    if (!list) *(int *)failure = errno;
    for (const struct dirent *entry = NULL; list && (entry = readdir(list));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (*entry->d_name != '.' && fd != dirfd(list)) close(fd);
    }
    if (list) closedir(list);
}

static void *serve(void *unused) {
    rbl_os_prepare_thread("rblens-native");
    int64_t next_periodic = rbl_now() + PERIODIC_GAP;
    for (int64_t cpu = 0; !unwinder.quit;) {
        if (!unwinder.busy) rbl_wakeup_wait(&unwinder.asked, next_periodic);
        bool asked = unwinder.busy;
        if (asked) unwinder.work(unwinder.argument);
        /* Work done for the GC's mark callback is timed there. */
        bool timed = asked && rbl_engine.marking;
        if (rbl_now() >= next_periodic - (asked ? PERIODIC_GAP / 2 : 0)) {
            if (unwinder.periodic) unwinder.periodic();
            next_periodic = rbl_now() + PERIODIC_GAP;
        }
        int64_t used = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
        if (!timed) rbl_add_cost(used - cpu);
        cpu = used;
        if (!asked) continue;
        unwinder.busy = false;
        rbl_wakeup_notify(&unwinder.answered);
    }
    return unused;
}

void rbl_unwinder_thread_run(void (*work)(void *), void *argument) {
    unwinder.work = work;
    unwinder.argument = argument;
    unwinder.busy = true;
    rbl_wakeup_notify(&unwinder.asked);
    while (unwinder.busy) rbl_wakeup_wait(&unwinder.answered, rbl_now() + RBL_SECOND);
}

static void adopt(void *periodic) {
    unwinder.periodic = *(void (**)(void))periodic;
}

rbl_status rbl_unwinder_thread_start(void (*periodic)(void), rbl_error *error) {
    memset(&unwinder, 0, sizeof unwinder);
    int failure = rbl_os_start_thread(&unwinder.thread, serve, NULL, STACK_SIZE);
    if (failure) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "cannot start the thread for native frames: %s. Raise the limit on processes.",
                        strerror(failure));
    }
    rbl_unwinder_thread_run(take_own_descriptors, &failure);
    if (!failure) return rbl_unwinder_thread_run(adopt, (void *)&periodic), RBL_OK;
    rbl_unwinder_thread_stop();
    return rbl_fail(error, RBL_UNSUPPORTED,
                    "native frames need close_range or unshare, which failed: %s. Allow either, or use 'rblens record "
                    "--engine attach'.",
                    strerror(failure));
}

static void quit(void *unused) {
    (void)unused;
    unwinder.periodic = NULL;
    unwinder.quit = true;
}

void rbl_unwinder_thread_stop(void) {
    rbl_unwinder_thread_run(quit, NULL);
    pthread_join(unwinder.thread, NULL);
}
