/* A process's OS threads, and which of them have run since the last poll. A Ruby stack changes only while its OS thread
 * runs, so sleeping threads cost nothing: recently run threads are read at each poll, and the others only when the
 * process has used CPU time that the recently run threads do not explain. */
#ifndef RBL_REMOTE_OS_THREADS_H
#define RBL_REMOTE_OS_THREADS_H

#include "base/hash_map.h"
#include "remote/context_switches.h"
#include "remote/ruby_process.h"

typedef struct {
    pid_t tid, inner; /* in our namespace, and in its own */
    int schedule_fd, stat_fd;
    bool gone;
    rbl_switches switches;
    uint64_t read, moved; /* the last poll that read its counters, and the last that found it had run */
    uint64_t timeslices;
    int64_t cpu, delay; /* totals: on a CPU, and waiting for one */
    int64_t recent_cpu, recent_delay;
    int64_t unreported;    /* CPU time since the caller last zeroed this */
    int64_t unsampled_cpu; /* CPU time that has no sample yet; negative when samples have had too much */
} rbl_task;

/* Zero it, and call rbl_tasks_open. */
typedef struct {
    RBL_VEC(rbl_task *) all;
    size_t logs, most_logs; /* how many threads have a log of their context switches; the caller sets the limit */
    rbl_map by_inner;       /* an index + 1 */
    int directory;
    bool namespaced;
    bool no_schedstat; /* the kernel has no per-thread schedstat, so `moved` may be late */
    bool listed_once;
    bool skipped; /* the last poll judged some threads by the process's clock alone */
    clockid_t clock;
    uint64_t poll, listed;
    int64_t explained; /* the part of the process's CPU time that the threads' counters account for */
    size_t cursor, unswept;
    uint64_t links; /* the link count of /proc/PID/task, which has a link for each thread */
} rbl_tasks;

bool rbl_tasks_open(rbl_tasks *tasks, const rbl_target *target);
void rbl_tasks_free(rbl_tasks *tasks);

/* Reads the recently run threads, and at most `budget` others. With very few threads, rbl_task_has_moved reads them.
 * The kernel adds a running thread's time to the process's clock only at its own tick, so the others are seen late. */
void rbl_tasks_poll(rbl_tasks *tasks, size_t budget);

/* Whether every thread has a log, which shows that it has not run since it was last read. This is not a poll. */
bool rbl_tasks_are_logged_idle(const rbl_tasks *tasks);

/* Whether the number of threads has changed since the last call. */
bool rbl_tasks_have_changed(rbl_tasks *tasks);
void rbl_tasks_relist(rbl_tasks *tasks);

/* Reads the thread's scheduler counters now. */
void rbl_task_refresh(rbl_tasks *tasks, rbl_task *task);

/* Whether the current poll finds that the thread has run since it was last read. */
bool rbl_task_has_moved(rbl_tasks *tasks, rbl_task *task);

/* The thread that the process itself knows as `inner`, or NULL. It is valid until the next call on `tasks`. */
rbl_task *rbl_tasks_find(rbl_tasks *tasks, pid_t inner);

/* Like rbl_tasks_find, but never lists the threads again. */
static inline rbl_task *rbl_tasks_known(const rbl_tasks *tasks, pid_t inner) {
    uint32_t index = inner ? rbl_map_get(&tasks->by_inner, (uint64_t)inner) : 0;
    return index && !tasks->all.items[index - 1]->gone ? tasks->all.items[index - 1] : NULL;
}

/* False when the thread is gone. */
bool rbl_task_stat(const rbl_tasks *tasks, rbl_task *task, rbl_proc_stat *out);

/* Estimates the CPU time within `length` of runnable time, from the thread's recent waits for a CPU. */
int64_t rbl_task_likely_cpu(const rbl_task *task, int64_t length);

/* The CPU time for a sample that found the thread runnable and covers `length`. Samples get about equal weights, as
 * they were equally likely; over many samples the weights add up to the thread's CPU clock. */
int64_t rbl_task_charge(rbl_task *task, int64_t length);

#endif
