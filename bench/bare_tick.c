/* Has a thread's CPU clock tick, with nothing to do at a tick: bare_tick PID INTERVAL DURATION. */
#include "base/clock.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int64_t interval = 0;
    int64_t duration = 0;
    if (argc != 4 || !rbl_duration_parse(argv[2], &interval) || !rbl_duration_parse(argv[3], &duration)) return 2;
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = (uint64_t)interval};
    if (syscall(SYS_perf_event_open, &event, (pid_t)strtol(argv[1], NULL, 10), -1, -1, 0) < 0) return 1;
    struct timespec pause = rbl_timespec(duration);
    return nanosleep(&pause, NULL);
}
