/* The stop guard stops the process again only after a real stop. */
#include "remote/ptrace/sigstop_guard.h"
#include "support/check.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* Arms the guard again just after its timer has expired. On one CPU and under SCHED_BATCH the guard's thread has been
 * woken by then, but has not run. */
static int run_slow_sampler(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0) return 1;
    if (pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0}) != 0) return 1;
    rbl_stop_guard *guard;
    if (rbl_stop_guard_start(&guard) != 0) return 1;
    for (int round = 0; round < 20; round++) {
        rbl_stop_guard_arm(guard);
        int64_t until = rbl_now() + 50 * RBL_MS + 50 * RBL_US;
        while (rbl_now() < until) continue;
        rbl_stop_guard_disarm(guard);
        usleep(1000);
    }
    rbl_stop_guard_free(guard);
    return 0;
}

static void a_slow_sampler_is_not_stopped(void) {
    pid_t child = fork();
    if (child == 0) _exit(run_slow_sampler());
    int status = 0;
    CHECK(waitpid(child, &status, WUNTRACED) == child);
    if (WIFSTOPPED(status)) kill(child, SIGKILL);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 0);
}

int main(void) {
    RUN(a_slow_sampler_is_not_stopped);
    return check_summary();
}
