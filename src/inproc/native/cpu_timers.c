#include "inproc/native/cpu_timers.h"

#include "base/hash_map.h"
#include "inproc/native/native_stack_copy.h"
#include "inproc/native_frames.h"
#include "inproc/sample_own_stack.h"
#include "inproc/timer_signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    int signal;
    _Atomic(rbl_timed_thread *) first;
    uint64_t links; /* the link count of /proc/self/task, which changes with the number of threads */
} tasks;

/* The kernel's MAKE_THREAD_CPUCLOCK. */
static clockid_t clock_of(uint32_t tid) {
    enum { PER_THREAD_SCHED = 6 };
    return (clockid_t)(~tid << 3 | PER_THREAD_SCHED);
}

int64_t rbl_thread_cpu_time(uint32_t tid) {
    return rbl_clock_read(clock_of(tid));
}

static rbl_inproc_thread *find_thread(rbl_timed_thread *task) {
    if (task->thread && rbl_thread_is_caller(task->thread)) return task->thread;
    rbl_inproc_thread *thread = rbl_threads_first();
    while (thread && !rbl_thread_is_caller(thread)) thread = thread->next;
    return task->thread = thread;
}

static void sample_foreign_thread(rbl_timed_thread *task, const void *context) {
    int64_t now = rbl_now();
    rbl_native_stack_message message = {
        .task = task, .tid = task->tid, .time = now, .cpu = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID)};
    rbl_registers_of_context(context, &message.registers);
    rbl_native_copy_send(&message, task->top);
    rbl_add_cost(rbl_now() - now);
}

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)number;
    int saved_errno = errno;
    rbl_timed_thread *task = info->si_code == SI_TIMER ? info->si_value.sival_ptr : NULL;
    if (task && task->tid == rbl_os_tid()) {
        task->sampling = true;
        rbl_inproc_thread *thread = rbl_engine.native && task->owner != RBL_OWNER_LIBRARY ? find_thread(task) : NULL;
        if (thread) rbl_self_sample_on_cpu_signal(thread, context);
        if (!thread && rbl_engine.native && task->owner != RBL_OWNER_RUBY) sample_foreign_thread(task, context);
        task->sampling = false;
    }
    errno = saved_errno;
}

void rbl_cpu_timers_install(void) {
    if (!rbl_signals_has_handler(tasks.signal, on_signal)) tasks.signal = rbl_signals_take(on_signal);
}

int rbl_native_signal(void) {
    return rbl_signals_has_handler(tasks.signal, on_signal) ? tasks.signal : 0;
}

rbl_timed_thread *rbl_cpu_timers_first(void) {
    return tasks.first;
}

static void set_timer(rbl_timed_thread *task, int64_t period) {
    if (period == task->period) return;
    if (task->period) timer_delete(task->timer);
    bool made = period && rbl_signals_make_timer(clock_of(task->tid), task->tid, tasks.signal, task, &task->timer);
    task->period = made ? period : 0;
    if (made) timer_settime(task->timer, 0, &(struct itimerspec){rbl_timespec(period), rbl_timespec(period)}, NULL);
}

/* The search for a spare record goes on from `*from`. */
static rbl_timed_thread *spare_record(rbl_timed_thread **from) {
    while (*from && (*from)->tid) *from = (*from)->next;
    if (*from) return *from;
    rbl_timed_thread *task = calloc(1, sizeof *task);
    if (!task) return NULL;
    task->slot = rbl_threads_new_slot();
    task->next = tasks.first;
    tasks.first = task;
    return task;
}

static void add_thread(uint32_t tid, rbl_timed_thread **from) {
    rbl_timed_thread *task = spare_record(from);
    if (!task) return;
    memset(&task->drained, 0, sizeof task->drained);
    task->drained.until = rbl_now();
    task->drained.cpu = rbl_thread_cpu_time(tid);
    task->owner = tid == rbl_os_tid() ? RBL_OWNER_RUBY : RBL_OWNER_UNKNOWN;
    task->top = 0;
    task->gone = false;
    task->tid = tid;
}

static void relist(DIR *list) {
    enum { LISTED = 1, KNOWN };
    rbl_map found = {0};
    bool whole = true;
    for (const struct dirent *entry = NULL; (entry = readdir(list));) {
        if (*entry->d_name != '.') whole &= rbl_map_put(&found, strtoul(entry->d_name, NULL, 10), LISTED);
    }
    for (rbl_timed_thread *task = tasks.first; whole && task; task = task->next) {
        if (!task->tid || task->gone) continue;
        task->gone = !rbl_map_get(&found, task->tid);
        if (!task->gone) rbl_map_put(&found, task->tid, KNOWN);
    }
    rbl_timed_thread *spare = tasks.first;
    for (size_t i = 0; whole && i < found.cap; i++) {
        if (found.slots[i].value == LISTED) add_thread((uint32_t)found.slots[i].key, &spare);
    }
    rbl_map_free(&found);
}

void rbl_cpu_timers_update(int directory, bool thorough) {
    struct stat entry;
    if (fstatat(directory, "task", &entry, 0) == 0 && (thorough || entry.st_nlink != tasks.links)) {
        tasks.links = entry.st_nlink;
        int fd = openat(directory, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        DIR *list = fd < 0 ? NULL : fdopendir(fd);
        if (list) relist(list);
        if (list) closedir(list);
        if (!list && fd >= 0) close(fd);
    }
    int64_t period = rbl_engine.native && rbl_engine.cpu_signals && rbl_native_signal() ? rbl_engine.interval : 0;
    for (rbl_timed_thread *thread = tasks.first; thread; thread = thread->next)
        set_timer(thread, thread->tid && !thread->gone ? period : 0);
}

void rbl_cpu_timers_clear(void) {
    for (rbl_timed_thread *thread = tasks.first; thread; thread = thread->next) {
        set_timer(thread, 0);
        thread->tid = 0;
        for (int64_t started = rbl_now(); thread->sampling && rbl_now() - started < RBL_SECOND;) sched_yield();
        if (thread->sampling) rbl_engine.ring_in_use = true;
    }
    tasks.links = 0;
}

void rbl_cpu_timers_forget(void) {
    tasks.first = NULL;
    tasks.links = 0;
}
