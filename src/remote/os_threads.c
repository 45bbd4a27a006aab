#include "remote/os_threads.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Reading this many idle threads' counters costs as much as reading the process's CPU clock. */
enum { FEW_COLD = 2 };
enum { WARM_POLLS = 16, HANDFUL = 4, TEXT_SIZE = 512, SMOOTHING = 16 };

/* Reads a thread's file in /proc. The descriptor stays open in `*kept` unless descriptors are running short. */
static bool read_file(const rbl_tasks *tasks, const rbl_task *task, const char *name, int *kept, char text[TEXT_SIZE]) {
    enum { RESERVE = 64 };
    int fd = *kept;
    if (fd < 0) {
        (void)snprintf(text, TEXT_SIZE, "%ld/%s", (long)task->tid, name);
        fd = openat(tasks->directory, text, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && fd < sysconf(_SC_OPEN_MAX) / 2 - RESERVE) *kept = fd;
    }
    ssize_t len = fd < 0 ? -1 : pread(fd, text, TEXT_SIZE - 1, 0);
    if (fd >= 0 && *kept < 0) close(fd);
    if (len > 0) text[len] = '\0';
    return len > 0;
}

bool rbl_task_stat(const rbl_tasks *tasks, rbl_task *task, rbl_proc_stat *out) {
    char text[TEXT_SIZE];
    return read_file(tasks, task, "stat", &task->stat_fd, text) && rbl_proc_parse_stat(text, out);
}

/* Reads schedstat: the thread's time on a CPU, its time waiting for one, and its number of timeslices. */
static bool read_counters(const rbl_tasks *tasks, rbl_task *task, int64_t counters[3]) {
    rbl_proc_stat stat;
    if (tasks->no_schedstat) return rbl_task_stat(tasks, task, &stat) && (counters[0] = stat.cpu, true);
    char text[TEXT_SIZE];
    if (!read_file(tasks, task, "schedstat", &task->schedule_fd, text)) return false;
    char *at = text;
    for (int i = 0; i < 3; i++) counters[i] = strtoll(at, &at, 10);
    return true;
}

void rbl_task_refresh(rbl_tasks *tasks, rbl_task *task) {
    int64_t counters[3] = {0};
    task->read = tasks->poll;
    if (rbl_switches_are_idle(&task->switches)) return;
    rbl_switches_read(&task->switches);
    task->gone = !read_counters(tasks, task, counters);
    if (task->gone || (counters[0] == task->cpu && (uint64_t)counters[2] == task->timeslices)) return;
    int64_t used = rbl_max(counters[0] - task->cpu, 0);
    tasks->explained += used;
    task->unreported += used;
    task->unsampled_cpu += used;
    task->recent_cpu += used - task->recent_cpu / SMOOTHING;
    task->recent_delay += rbl_max(counters[1] - task->delay, 0) - task->recent_delay / SMOOTHING;
    task->cpu = counters[0];
    task->delay = counters[1];
    task->timeslices = (uint64_t)counters[2];
    task->moved = tasks->poll;
}

static void free_task(rbl_tasks *tasks, rbl_task *task) {
    tasks->logs -= task->switches.log != NULL;
    rbl_switches_close(&task->switches);
    if (task->schedule_fd >= 0) close(task->schedule_fd);
    if (task->stat_fd >= 0) close(task->stat_fd);
    free(task);
}

/* CPU time that a thread used before we attached is not reported. */
static rbl_task *new_task(rbl_tasks *tasks, pid_t tid) {
    char name[32];
    rbl_proc_status status = {.inner = tid};
    (void)snprintf(name, sizeof name, "%ld/status", (long)tid);
    rbl_task *task =
        !tasks->namespaced || rbl_proc_status_of(tasks->directory, name, &status) ? malloc(sizeof *task) : NULL;
    if (!task) return NULL;
    *task = (rbl_task){.tid = tid, .inner = status.inner, .schedule_fd = -1, .stat_fd = -1};
    rbl_task_refresh(tasks, task);
    task->moved = tasks->poll;
    if (!tasks->listed_once) task->unreported = task->unsampled_cpu = task->recent_cpu = task->recent_delay = 0;
    return task;
}

void rbl_tasks_relist(rbl_tasks *tasks) {
    rbl_ids tids = {0};
    rbl_map present = {0};
    rbl_map known = {0};
    bool whole = rbl_proc_list(tasks->directory, ".", &tids);
    for (size_t i = 0; i < tids.len; i++) whole &= rbl_map_put(&present, tids.items[i], 1);
    size_t kept = 0;
    for (size_t i = 0; i < tasks->all.len; i++) {
        rbl_task *task = tasks->all.items[i];
        bool stays = !task->gone && (!whole || rbl_map_get(&present, (uint64_t)task->tid));
        if (stays && rbl_map_put(&known, (uint64_t)task->tid, 1)) {
            tasks->all.items[kept++] = task;
        } else {
            free_task(tasks, task);
        }
    }
    tasks->all.len = kept;
    for (size_t i = 0; i < tids.len && RBL_VEC_RESERVE(&tasks->all, tasks->all.len + 1); i++) {
        rbl_task *task = rbl_map_get(&known, tids.items[i]) ? NULL : new_task(tasks, (pid_t)tids.items[i]);
        if (task) tasks->all.items[tasks->all.len++] = task;
    }
    rbl_map_free(&tasks->by_inner);
    for (size_t i = 0; i < tasks->all.len; i++) {
        rbl_map_put(&tasks->by_inner, (uint64_t)tasks->all.items[i]->inner, (uint32_t)i + 1);
    }
    tasks->listed = tasks->poll;
    tasks->listed_once = true;
    rbl_map_free(&known);
    rbl_map_free(&present);
    RBL_VEC_FREE(&tids);
}

/* schedstat is all zeros on a kernel that has it turned off. */
static bool has_schedstat(void) {
    rbl_buf text = {0};
    bool counts =
        rbl_proc_read(AT_FDCWD, "/proc/self/schedstat", &text) == 0 && strcmp((char *)text.items, "0 0 0\n") != 0;
    rbl_buf_free(&text);
    return counts;
}

bool rbl_tasks_open(rbl_tasks *tasks, const rbl_target *target) {
    tasks->directory = openat(target->directory, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    tasks->namespaced = target->namespaced;
    tasks->no_schedstat = !has_schedstat() || clock_getcpuclockid(target->pid, &tasks->clock) != 0;
    int64_t before = tasks->no_schedstat ? 0 : rbl_clock_read(tasks->clock);
    if (tasks->directory >= 0) rbl_tasks_relist(tasks);
    tasks->explained = before;
    /* No thread counts as recently run at first. */
    tasks->poll = WARM_POLLS;
    return tasks->all.len > 0;
}

void rbl_tasks_free(rbl_tasks *tasks) {
    for (size_t i = 0; i < tasks->all.len; i++) free_task(tasks, tasks->all.items[i]);
    RBL_VEC_FREE(&tasks->all);
    rbl_map_free(&tasks->by_inner);
    if (tasks->directory > 0) close(tasks->directory);
    *tasks = (rbl_tasks){0};
}

/* Whether it is read at each poll: it has run recently, or is free to read. */
static bool is_warm(const rbl_tasks *tasks, const rbl_task *task) {
    return task->switches.log || tasks->poll - task->moved <= WARM_POLLS;
}

/* Gives one idle thread a log. Its counters are read after its state, so they are final if it was asleep. */
static void open_one_log(rbl_tasks *tasks) {
    for (size_t i = 0; i < tasks->all.len; i++) {
        rbl_task *task = tasks->all.items[i];
        if (task->gone || is_warm(tasks, task)) continue;
        if (!rbl_switches_open(&task->switches, task->tid)) {
            task->gone = errno == ESRCH;
            if (!task->gone) tasks->most_logs = tasks->logs;
            return;
        }
        tasks->logs++;
        rbl_proc_stat stat;
        bool asleep = rbl_task_stat(tasks, task, &stat) && stat.state == 'S';
        rbl_task_refresh(tasks, task);
        if (!task->switches.position) task->switches.off_cpu = asleep;
        return;
    }
}

/* Reads idle threads in turn, to find which used the CPU time in `total` that the others do not explain. `total` was
 * read before any thread was. If a whole pass finds none, that thread is new or has exited. */
static void sweep(rbl_tasks *tasks, int64_t total, size_t budget) {
    if (!tasks->unswept) tasks->unswept = tasks->all.len;
    while (tasks->unswept > 0 && budget > 0 && total > tasks->explained) {
        rbl_task *task = tasks->all.items[tasks->cursor++ % tasks->all.len];
        tasks->unswept--;
        if (task->gone || is_warm(tasks, task)) continue;
        rbl_task_refresh(tasks, task);
        budget--;
    }
    if (total <= tasks->explained) {
        tasks->unswept = 0;
    } else if (!tasks->unswept) {
        if (!tasks->no_schedstat) rbl_tasks_relist(tasks);
        if (!tasks->no_schedstat) tasks->explained = rbl_max(tasks->explained, total);
    }
}

void rbl_tasks_poll(rbl_tasks *tasks, size_t budget) {
    tasks->poll++;
    tasks->skipped = false;
    if (tasks->logs < tasks->most_logs && !tasks->no_schedstat && tasks->poll % WARM_POLLS == 0) open_one_log(tasks);
    if (tasks->all.len <= HANDFUL) return;
    size_t cold = 0;
    for (size_t i = 0; i < tasks->all.len; i++) cold += !is_warm(tasks, tasks->all.items[i]);
    bool all = cold <= FEW_COLD;
    int64_t total = all ? 0 : tasks->no_schedstat ? INT64_MAX : rbl_clock_read(tasks->clock);
    for (size_t i = 0; i < tasks->all.len; i++) {
        rbl_task *task = tasks->all.items[i];
        if (!task->gone && (all || is_warm(tasks, task))) rbl_task_refresh(tasks, task);
    }
    tasks->skipped = !all;
    if (!all) sweep(tasks, total, budget);
}

/* It has no early exit, so that the processor can fetch all the logs at once. */
bool rbl_tasks_are_logged_idle(const rbl_tasks *tasks) {
    bool idle = tasks->all.len <= tasks->logs;
    for (size_t i = 0; i < tasks->logs && i < tasks->all.len; i++)
        idle &= rbl_switches_are_idle(&tasks->all.items[i]->switches);
    return idle;
}

bool rbl_tasks_have_changed(rbl_tasks *tasks) {
    struct stat entry;
    if (fstat(tasks->directory, &entry) != 0 || entry.st_nlink == tasks->links) return false;
    tasks->links = entry.st_nlink;
    return true;
}

bool rbl_task_has_moved(rbl_tasks *tasks, rbl_task *task) {
    if (tasks->all.len <= HANDFUL && task->read != tasks->poll) rbl_task_refresh(tasks, task);
    return task->moved == tasks->poll || task->gone;
}

rbl_task *rbl_tasks_find(rbl_tasks *tasks, pid_t inner) {
    if (inner && !rbl_tasks_known(tasks, inner) && tasks->listed != tasks->poll) rbl_tasks_relist(tasks);
    return rbl_tasks_known(tasks, inner);
}

int64_t rbl_task_likely_cpu(const rbl_task *task, int64_t length) {
    int64_t runnable = task->recent_cpu + task->recent_delay;
    return runnable > 0 ? rbl_scale(length, task->recent_cpu, runnable) : length;
}

int64_t rbl_task_charge(rbl_task *task, int64_t length) {
    int64_t charge = rbl_max(rbl_task_likely_cpu(task, length) + task->unsampled_cpu / SMOOTHING, 0);
    task->unsampled_cpu -= charge;
    return charge;
}
