#include "remote/snapshot.h"

#include "base/clock.h"
#include "base/text.h"
#include "remote/core_dump.h"
#include "remote/foreign_thread_scan.h"
#include "remote/ptrace/stop_guard.h"
#include "remote/stack_reader.h"
#include "unwind/unwinder.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* For all threads together: to get a CPU and stop, to finish a compaction, or to be caught whole. */
#define PATIENCE (500 * RBL_MS)
#define RETRY_PAUSE (200 * RBL_US)
#define SPIN (60 * RBL_US)
enum { UNPAUSED_ATTEMPTS = 50 };

typedef struct {
    rbl_target *target;
    bool nonblocking;
    rbl_native native;
    rbl_profile *profile;
    rbl_looker *looker;
    rbl_roster roster;
    rbl_tasks tasks;
    int64_t deadline;
    bool failed;
} sitting;

static void pause_briefly(void) {
    struct timespec pause = rbl_timespec(RETRY_PAUSE);
    nanosleep(&pause, NULL);
}

static bool look_paused(sitting *it, rbl_member *thread, bool linger) {
    if (rbl_pause_ask(thread->tid) != 0) return false;
    rbl_stop stop;
    while (rbl_pause_await(SPIN, it->deadline, &stop)) {
        if (stop.tid == thread->tid && !stop.dead) return rbl_look_paused(it->looker, thread, &stop, linger), true;
        rbl_pause_release(&stop, false);
    }
    return false;
}

static void look(sitting *it, rbl_member *thread) {
    for (int attempt = 0;; attempt++) {
        rbl_task *task = it->target->core ? NULL : rbl_tasks_find(&it->tasks, thread->inner);
        rbl_proc_stat stat;
        thread->tid = task ? task->tid : it->target->core ? thread->inner : 0;
        thread->on_cpu = task && rbl_task_stat(&it->tasks, task, &stat) && stat.state == 'R';
        bool pausing = !it->nonblocking && thread->on_cpu && rbl_now() < it->deadline &&
                       (it->native || thread->holding == it->roster.glances || thread->sight.standing == RBL_HOLDING);
        if (!pausing || !look_paused(it, thread, attempt > 0)) rbl_look_unpaused(it->looker, thread);
        rbl_loss_reason loss = thread->sight.loss;
        if (thread->sight.unsure) continue;
        if (!loss || loss == RBL_LOSS_NO_FRAMES || it->target->core || rbl_now() > it->deadline) return;
        if (loss != RBL_LOSS_STALE && attempt >= UNPAUSED_ATTEMPTS) return;
        if (loss == RBL_LOSS_STALE) pause_briefly();
    }
}

static rbl_state state_of(const sitting *it, const rbl_member *thread) {
    if (thread->sight.standing == RBL_HOLDING) return thread->sight.gc ? RBL_STATE_GC : RBL_STATE_RUNNING;
    if (thread->sight.standing == RBL_WANTING || thread->queued == it->roster.glances) return RBL_STATE_WAITING;
    return thread->on_cpu ? RBL_STATE_NATIVE : RBL_STATE_IDLE;
}

static void add_thread(sitting *it, const rbl_member *member) {
    rbl_profile *profile = it->profile;
    rbl_thread thread = {.tid = (uint32_t)member->tid,
                         .id = member->id,
                         .ractor = member->ractor,
                         .name = member->name,
                         .main = member->main};
    rbl_sample sample = {.thread = (uint32_t)profile->threads.len,
                         .stack = member->sight.stack,
                         .fiber = member->sight.fiber,
                         .state = state_of(it, member)};
    it->failed |= !sample.stack || !RBL_VEC_PUSH(&profile->threads, thread) || !RBL_VEC_PUSH(&profile->samples, sample);
}

static void warn(const sitting *it, size_t incomplete) {
    const rbl_target *target = it->target;
    if (rbl_target_caution(target)) rbl_profile_warn(it->profile, "%s", rbl_target_caution(target));
    if (!incomplete) return;
    rbl_error why = {"The process was changing, or moving its objects; try again."};
    if (it->nonblocking) rbl_fail(&why, RBL_OK, "A running stack does not stand still under --nonblocking.");
    if (target->core && !rbl_core_explain(target->core, &why)) {
        rbl_fail(&why, RBL_OK, "The core was dumped as objects moved, or its memory is damaged.");
    }
    rbl_profile_warn(it->profile, "%zu of the stacks could not be read whole, and %s (lost). %s", incomplete,
                     incomplete == 1 ? "has" : "have", why.message);
}

/* On a thread of its own, whose end lets go of a target that has not stopped yet. */
static void *sit(void *argument) {
    sitting *it = argument;
    rbl_tables *tables = &it->profile->tables;
    it->deadline = rbl_now() + PATIENCE;
    while (!rbl_roster_count(&it->roster, it->target, tables) && !it->target->core && rbl_now() < it->deadline) {
        pause_briefly();
    }
    if (it->native) rbl_strangers_count(&it->roster, it->target, &it->tasks, tables);
    rbl_roster_prune(&it->roster);
    rbl_roster_glance(&it->roster, it->target);
    size_t incomplete = 0;
    for (size_t i = 0; i < it->roster.members.len; i++) {
        rbl_member *thread = &it->roster.members.items[i];
        look(it, thread);
        if (rbl_is_stranger(thread) && thread->owner != RBL_OWNER_LIBRARY) continue;
        incomplete += thread->sight.loss && thread->sight.loss != RBL_LOSS_NO_FRAMES;
        add_thread(it, thread);
    }
    warn(it, incomplete);
    return NULL;
}

static int sit_apart(sitting *it) {
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    (void)signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    rbl_stop_guard *guard = NULL;
    int failure = rbl_stop_guard_start(&guard);
    if (!failure) rbl_stop_guard_arm(guard);
    if (!failure) failure = pthread_create(&thread, NULL, sit, it);
    if (!failure) pthread_join(thread, NULL);
    rbl_stop_guard_free(guard);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static rbl_labels_id add_fact(rbl_tables *tables, rbl_labels_id facts, const char *key, rbl_text value) {
    return rbl_intern_label(tables, facts, rbl_intern_string(tables, rbl_text_of(key)),
                            rbl_intern_string(tables, value));
}

rbl_status rbl_still_take(rbl_target *target, bool nonblocking, rbl_native native, rbl_profile *profile,
                          rbl_error *error) {
    rbl_tables *tables = &profile->tables;
    rbl_process process = {.pid = (uint32_t)target->pid, .finished = true};
    process.facts = add_fact(tables, add_fact(tables, 0, "ruby", rbl_text_of(target->version)), "command",
                             rbl_buf_text(&target->title));
    sitting it = {.target = target, .nonblocking = nonblocking, .native = native, .profile = profile};
    it.looker = rbl_looker_new(target, tables, native);
    if (!target->core) rbl_tasks_open(&it.tasks, target);
    int failure = it.looker && RBL_VEC_PUSH(&profile->processes, process) ? sit_apart(&it) : ENOMEM;
    rbl_tasks_free(&it.tasks);
    rbl_roster_free(&it.roster);
    rbl_looker_free(it.looker);
    if (failure || it.failed || !rbl_profile_finish(profile)) return rbl_fail_memory(error);
    if (profile->threads.len > 0 && rbl_target_is_there(target)) return RBL_OK;
    return rbl_fail(error, RBL_IO,
                    "the threads of process %ld cannot be read: it has exited, or its memory is damaged.",
                    (long)target->pid);
}
