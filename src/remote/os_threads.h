/* A process's native threads, and which of them have run since the last poll. A Ruby stack changes only while its
 * native thread runs, so this is what lets sleeping threads cost nothing: the threads that have lately run are read at
 * each poll, and the others only when the process has used CPU time that those do not explain. */
#ifndef RBL_REMOTE_OS_THREADS_H
#define RBL_REMOTE_OS_THREADS_H

#include "base/hash_map.h"
#include "remote/ruby_process.h"

typedef struct {
    pid_t tid, inner; /* in our namespace, and in its own */
    int schedule_fd, stat_fd;
    bool gone;
    uint64_t read, moved; /* the last poll that read it, and the last that found that it had run */
    uint64_t timeslices;
    int64_t cpu, delay; /* in all: on a CPU, and waiting for one */
    int64_t recent_cpu, recent_delay;
    int64_t unreported;    /* CPU time, which the caller takes */
    int64_t unsampled_cpu; /* CPU time that has no sample yet; negative when samples have had too much */
} rbl_task;

/* Zero it, and call rbl_tasks_open. */
typedef struct {
    RBL_VEC(rbl_task *) all;
    rbl_map by_inner; /* an index + 1 */
    int directory;
    bool namespaced;
    bool no_schedstat; /* the kernel does not count each thread's turns, so `moved` may be late */
    bool listed_once;
    clockid_t clock;
    uint64_t poll, listed;
    int64_t explained; /* of the process's CPU time */
    size_t cursor, unswept;
    uint64_t links; /* of the directory, which has one for each thread */
} rbl_tasks;

bool rbl_tasks_open(rbl_tasks *tasks, const rbl_target *target);
void rbl_tasks_free(rbl_tasks *tasks);

/* Reads the threads that have lately run, and at most `budget` others. A handful are read only as they are asked about.
 */
void rbl_tasks_poll(rbl_tasks *tasks, size_t budget);

/* Whether their number has changed since this was last asked. */
bool rbl_tasks_have_changed(rbl_tasks *tasks);
void rbl_tasks_relist(rbl_tasks *tasks);

/* Reads its counters now. */
void rbl_task_refresh(rbl_tasks *tasks, rbl_task *task);

/* Whether this poll finds that it has run since it was last read. */
bool rbl_task_has_moved(rbl_tasks *tasks, rbl_task *task);

/* The thread that the process itself knows as `inner`, or NULL. It is valid until the next call on `tasks`. */
rbl_task *rbl_tasks_find(rbl_tasks *tasks, pid_t inner);

/* The same, but it never looks for a new one. */
static inline rbl_task *rbl_tasks_known(const rbl_tasks *tasks, pid_t inner) {
    uint32_t index = inner ? rbl_map_get(&tasks->by_inner, (uint64_t)inner) : 0;
    return index && !tasks->all.items[index - 1]->gone ? tasks->all.items[index - 1] : NULL;
}

/* False when it is gone. */
bool rbl_task_stat(const rbl_tasks *tasks, rbl_task *task, rbl_proc_stat *out);

/* The CPU time for a sample that found the thread runnable and stands for `length`. Each gets about the same, as its
 * chance of being taken was the same; over many they add up to the thread's clock. */
int64_t rbl_task_charge(rbl_task *task, int64_t length);

#endif
