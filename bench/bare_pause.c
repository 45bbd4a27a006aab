/* Stops a process and continues it, and does nothing else: bare_pause PID INTERVAL COUNT. */
#include "base/clock.h"

#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    int64_t interval = 0;
    if (argc != 4 || !rbl_duration_parse(argv[2], &interval)) return 2;
    pid_t pid = (pid_t)strtol(argv[1], NULL, 10);
    if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) != 0) return 1;
    int64_t next = rbl_now();
    for (long left = strtol(argv[3], NULL, 10); left > 0; left--) {
        struct timespec until = rbl_timespec(next += interval);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        if (ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) != 0 || waitpid(pid, NULL, 0) != pid ||
            ptrace(PTRACE_CONT, pid, NULL, NULL) != 0) {
            return 1;
        }
    }
    return 0;
}
