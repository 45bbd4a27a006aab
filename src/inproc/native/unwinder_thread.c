#include "inproc/native/unwinder_thread.h"

#include "inproc/engine_state.h"

#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CHORE_PERIOD (125 * RBL_MS)

enum { STACK_SIZE = 8 << 20, CLOSE_RANGE = 436, UNSHARING = 2 };

static struct {
    pthread_t thread;
    rbl_bell asked, answered;
    void (*chore)(void);
    void (*work)(void *);
    void *argument;
    _Atomic bool busy;
    bool quit;
} aside;

/* Before Linux 5.9 it takes a call that containers often forbid. */
static void take_own_descriptors(void *failure) {
    if (syscall(CLOSE_RANGE, 0U, ~0U, UNSHARING) == 0) return;
    DIR *list = unshare(CLONE_FILES) == 0 ? opendir("/proc/thread-self/fd") : NULL;
    if (!list) *(int *)failure = errno;
    for (const struct dirent *it = NULL; list && (it = readdir(list));) {
        int fd = (int)strtol(it->d_name, NULL, 10);
        if (*it->d_name != '.' && fd != dirfd(list)) close(fd);
    }
    if (list) closedir(list);
}

static void *serve(void *unused) {
    rbl_os_prepare_thread("rblens-native");
    int64_t next_chore = rbl_now() + CHORE_PERIOD;
    for (int64_t cpu = 0; !aside.quit;) {
        if (!aside.busy) rbl_bell_wait(&aside.asked, next_chore);
        bool asked = aside.busy;
        if (asked) aside.work(aside.argument);
        /* The GC's call is timed by its caller. */
        bool timed = asked && rbl_engine.marking;
        if (rbl_now() >= next_chore - (asked ? CHORE_PERIOD / 2 : 0)) {
            if (aside.chore) aside.chore();
            next_chore = rbl_now() + CHORE_PERIOD;
        }
        int64_t used = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
        if (!timed) rbl_add_cost(used - cpu);
        cpu = used;
        if (!asked) continue;
        aside.busy = false;
        rbl_bell_ring(&aside.answered);
    }
    return unused;
}

void rbl_aside_run(void (*work)(void *), void *argument) {
    aside.work = work;
    aside.argument = argument;
    aside.busy = true;
    rbl_bell_ring(&aside.asked);
    while (aside.busy) rbl_bell_wait(&aside.answered, rbl_now() + RBL_SECOND);
}

static void adopt(void *chore) {
    aside.chore = *(void (**)(void))chore;
}

rbl_status rbl_aside_start(void (*chore)(void), rbl_error *error) {
    memset(&aside, 0, sizeof aside);
    int failure = rbl_os_start_thread(&aside.thread, serve, NULL, STACK_SIZE);
    if (failure) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "cannot start the thread for native frames: %s. Raise the limit on processes.",
                        strerror(failure));
    }
    rbl_aside_run(take_own_descriptors, &failure);
    if (!failure) return rbl_aside_run(adopt, (void *)&chore), RBL_OK;
    rbl_aside_stop();
    return rbl_fail(error, RBL_UNSUPPORTED,
                    "native frames need close_range or unshare, which failed: %s. Allow either, or use 'rblens record "
                    "--engine attach'.",
                    strerror(failure));
}

static void quit(void *unused) {
    (void)unused;
    aside.chore = NULL;
    aside.quit = true;
}

void rbl_aside_stop(void) {
    rbl_aside_run(quit, NULL);
    pthread_join(aside.thread, NULL);
}
