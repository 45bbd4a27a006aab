/* Tells without a system call that a thread has stayed off the CPU. The kernel logs the thread's context switches to a
 * page that we map, where it allows perf events. */
#ifndef RBL_REMOTE_CONTEXT_SWITCHES_H
#define RBL_REMOTE_CONTEXT_SWITCHES_H

#include "base/common.h"

#include <sys/types.h>

/* Zeroed at first. */
typedef struct {
    const struct perf_event_mmap_page *log; /* NULL unless it is open */
    uint64_t position;                      /* of the log's end, when it was last read */
    bool off_cpu;                           /* as of then; until the first switch, the caller may set it */
} rbl_switches;

/* Sets errno on failure. */
bool rbl_switches_open(rbl_switches *switches, pid_t tid);
void rbl_switches_close(rbl_switches *switches);

/* Whether the thread has been off the CPU since before the log was last read. False if the log is not open. */
bool rbl_switches_are_idle(const rbl_switches *switches);

void rbl_switches_read(rbl_switches *switches);

#endif
