#include "inproc/native/foreign_threads.h"

#include "base/hash_map.h"
#include "base/text.h"
#include "inproc/native/sample_unwinding.h"
#include "inproc/native_frames.h"
#include "record/synthetic_frames.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* A thread with two samples this close together is taken not to have slept between them. */
#define SCHEDULER_TICK (10 * RBL_MS)
enum { CLOSE_SAMPLES = 3, NAME_SIZE = 32 };

/* A thread that has used this much CPU time without sleeping or taking our signal belongs to a library. */
#define UNSIGNALLED_CPU (200 * RBL_MS)

static bool wants_foreign_threads(const rbl_recording *recording) {
    return recording->running && recording->native && recording->track_new_threads;
}

#define EACH_WATCHER(recording)                                                                                        \
    for (rbl_recording * (recording) = rbl_engine.recordings; (recording); (recording) = (recording)->next)            \
        if (wants_foreign_threads(recording))

/* Threads get new ids whenever the sampler restarts its grid of ticks. */
static bool is_announced(const rbl_timed_thread *task) {
    return task->tid && task->drained.grid == rbl_engine.grid;
}

static void watch(const rbl_timed_thread *task, const rbl_recording *recording) {
    rbl_thread thread = {.id = task->drained.id, .tid = task->tid, .ractor = 1, .name = task->drained.name};
    rbl_recorder_watch(recording->recorder, task->slot, &thread);
}

void rbl_native_watch(const rbl_recording *recording) {
    for (const rbl_timed_thread *thread = rbl_cpu_timers_first(); thread && wants_foreign_threads(recording);
         thread = thread->next) {
        if (is_announced(thread)) watch(thread, recording);
    }
}

static void repeat_name(const rbl_timed_thread *task) {
    EACH_WATCHER(recording) rbl_recorder_rename(recording->recorder, task->slot, task->drained.name, task->tid);
}

static rbl_text name_of(const rbl_timed_thread *task, char text[NAME_SIZE]) {
    (void)snprintf(text, NAME_SIZE, "task/%lu/comm", (unsigned long)task->tid);
    int fd = openat(rbl_unwinding.directory, text, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, NAME_SIZE);
    if (fd >= 0) close(fd);
    return (rbl_text){text, len > 1 ? (size_t)len - 1 : 0};
}

static void set_owner(rbl_timed_thread *task, rbl_thread_owner owner) {
    char text[NAME_SIZE];
    bool ours = owner == RBL_OWNER_LIBRARY && rbl_text_starts(name_of(task, text), "rblens");
    task->owner = (uint8_t)(ours ? RBL_OWNER_RUBY : owner);
}

static void read_name(rbl_timed_thread *task) {
    char text[NAME_SIZE];
    rbl_text found = name_of(task, text);
    rbl_string_id name = found.len ? rbl_intern_string(&rbl_engine.tables, found) : 0;
    if (!name || name == task->drained.name) return;
    task->drained.name = name;
    repeat_name(task);
}

static void announce(rbl_timed_thread *task) {
    if (is_announced(task)) return;
    task->drained.grid = rbl_engine.grid;
    task->drained.id = rbl_threads_new_id();
    read_name(task);
    EACH_WATCHER(recording) watch(task, recording);
}

/* The thread's CPU time goes to the stack in which it last ran, and its other time to the stack in which it last slept.
 */
static void account(rbl_timed_thread *task, int64_t until, int64_t cpu, bool running) {
    if (until <= task->drained.until || cpu < task->drained.cpu) return;
    rbl_slice slice = {.start = task->drained.until, .end = until, .gvl_state = RBL_GVL_RELEASED};
    slice.cpu = slice.clock_cpu = cpu - task->drained.cpu;
    slice.counted[RBL_GVL_RELEASED] = until - slice.start;
    task->drained.until = until;
    task->drained.cpu = cpu;
    task->drained.has_run |= slice.cpu > 0;
    running = running && until - slice.start <= CLOSE_SAMPLES * rbl_max(rbl_engine.interval, SCHEDULER_TICK);
    announce(task);
    rbl_stack_id lost = rbl_push_lost(&rbl_engine.tables, 0);
    EACH_WATCHER(recording) {
        rbl_stack_id busy = task->drained.busy[recording->native];
        rbl_stack_id idle = running ? busy : task->drained.idle[recording->native];
        slice.stack = idle ? idle : lost;
        slice.busy_stack = busy ? busy : lost;
        slice.loss = !busy && slice.cpu >= rbl_engine.interval ? RBL_LOSS_UNSEEN : RBL_LOSS_NONE;
        if (lost) rbl_recorder_slice(recording->recorder, task->slot, &slice);
    }
}

static bool classify(rbl_timed_thread *task, rbl_stack_id stacks[RBL_NATIVES]) {
    if (task->owner == RBL_OWNER_UNKNOWN) set_owner(task, rbl_trace_owner(&rbl_unwinding.sites, &rbl_unwinding.trace));
    if (task->owner == RBL_OWNER_LIBRARY)
        rbl_unwinding_merge((rbl_mixed_stack_input){.trace = &rbl_unwinding.trace}, stacks);
    return task->owner == RBL_OWNER_LIBRARY;
}

void rbl_foreign_threads_sample(const rbl_native_stack_message *message) {
    rbl_timed_thread *task = message->task;
    if (task->tid != message->tid) return;
    rbl_unwinding_unwind(message, &rbl_unwinding.trace);
    if (rbl_unwinding.trace.whole) task->top = rbl_unwinding.trace.top;
    if (classify(task, task->drained.busy)) account(task, message->time, message->cpu, true);
}

static void examine(rbl_timed_thread *task, int64_t until) {
    int64_t cpu = rbl_thread_cpu_time(task->tid);
    bool asleep = true;
    if (task->drained.has_run || cpu != task->drained.cpu || !task->drained.seen) {
        asleep = rbl_unwinding_unwind_sleeper(task->tid, NULL);
        if (asleep) classify(task, task->drained.idle);
        task->drained.seen = true;
    }
    if (task->owner == RBL_OWNER_UNKNOWN && !asleep && cpu - task->drained.cpu > UNSIGNALLED_CPU)
        set_owner(task, RBL_OWNER_LIBRARY);
    if (task->owner != RBL_OWNER_LIBRARY) return;
    account(task, until, cpu, !asleep);
    if (task->drained.has_run) read_name(task);
    task->drained.has_run = !asleep;
}

void rbl_foreign_threads_catch_up(int64_t until) {
    rbl_map rubys = {0};
    for (const rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (thread->live) rbl_map_put(&rubys, thread->tid, 1);
    }
    for (rbl_timed_thread *task = rbl_cpu_timers_first(); task; task = task->next) {
        if (task->tid && rbl_map_get(&rubys, task->tid)) task->owner = RBL_OWNER_RUBY;
        if (task->tid && !task->gone && task->owner != RBL_OWNER_RUBY) examine(task, until);
        if (!task->tid || !task->gone) continue;
        EACH_WATCHER(recording) rbl_recorder_unwatch(recording->recorder, task->slot);
        task->tid = 0;
    }
    rbl_map_free(&rubys);
}

void rbl_foreign_threads_carry_over(const rbl_tables *old) {
    for (rbl_timed_thread *task = rbl_cpu_timers_first(); task; task = task->next) {
        if (!task->tid) continue;
        rbl_unwinding_carry_over(old, task->drained.busy);
        rbl_unwinding_carry_over(old, task->drained.idle);
        task->drained.name = rbl_intern_string(&rbl_engine.tables, rbl_string_at(old, task->drained.name));
        repeat_name(task);
    }
}
