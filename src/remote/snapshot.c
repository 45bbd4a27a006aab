#include "remote/snapshot.h"

#include "base/clock.h"
#include "base/text.h"
#include "remote/foreign_thread_scan.h"
#include "remote/lock_owners.h"
#include "remote/ptrace/sigstop_guard.h"
#include "remote/stack_reader.h"
#include "unwind/unwinder.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* The time that all threads together get to stop, to finish a compaction, or to be read without tearing. */
#define TIMEOUT (500 * RBL_MS)
#define SPIN (60 * RBL_US)
static const struct timespec RETRY_PAUSE = {.tv_nsec = 200 * RBL_US};
enum { UNPAUSED_ATTEMPTS = 50 };

typedef struct {
    rbl_target *target;
    bool nonblocking;
    rbl_native native;
    rbl_profile *profile;
    rbl_stack_reader *reader;
    rbl_thread_table table;
    rbl_tasks tasks;
    int64_t deadline;
    bool failed;
} snapshot_state;

static bool read_paused(snapshot_state *state, rbl_remote_thread *thread, bool linger) {
    if (rbl_pause_ask(thread->tid) != 0) return false;
    rbl_stop stop;
    while (rbl_pause_await(SPIN, state->deadline, &stop)) {
        if (stop.tid == thread->tid && !stop.dead)
            return rbl_stack_read_paused(state->reader, thread, &stop, linger), true;
        rbl_pause_release(&stop, false);
    }
    return false;
}

static void read_thread(snapshot_state *state, rbl_remote_thread *thread) {
    for (int attempt = 0;; attempt++) {
        rbl_task *task = state->target->core ? NULL : rbl_tasks_find(&state->tasks, thread->inner);
        rbl_proc_stat stat;
        thread->tid = task ? task->tid : state->target->core ? thread->inner : 0;
        thread->on_cpu = task && rbl_task_stat(&state->tasks, task, &stat) && stat.state == 'R';
        bool pausing =
            !state->nonblocking && thread->on_cpu && rbl_now() < state->deadline &&
            (state->native || thread->holding == state->table.polls || thread->sample.gvl_state == RBL_GVL_HELD);
        if (!pausing || !read_paused(state, thread, attempt > 0)) rbl_stack_read_unpaused(state->reader, thread);
        rbl_loss_reason loss = thread->sample.loss;
        if (thread->sample.native_uncertain) continue;
        if (!loss || loss == RBL_LOSS_NO_FRAMES || state->target->core || rbl_now() > state->deadline) return;
        if (loss != RBL_LOSS_STALE && attempt >= UNPAUSED_ATTEMPTS) return;
        if (loss == RBL_LOSS_STALE) nanosleep(&RETRY_PAUSE, NULL);
    }
}

static rbl_state state_of(const snapshot_state *state, const rbl_remote_thread *thread) {
    if (thread->sample.gvl_state == RBL_GVL_HELD) return thread->sample.gc ? RBL_STATE_GC : RBL_STATE_RUNNING;
    if (thread->sample.gvl_state == RBL_GVL_WAITING || thread->queued == state->table.polls) return RBL_STATE_WAITING;
    return thread->on_cpu ? RBL_STATE_NATIVE : RBL_STATE_IDLE;
}

static void add_thread(snapshot_state *state, const rbl_remote_thread *member) {
    rbl_profile *profile = state->profile;
    rbl_thread thread = {.tid = (uint32_t)member->tid,
                         .id = member->id,
                         .ractor = member->ractor,
                         .name = member->name,
                         .main = member->main};
    rbl_sample sample = {.thread = (uint32_t)profile->threads.len,
                         .stack = member->sample.stack,
                         .fiber = member->sample.fiber,
                         .state = state_of(state, member)};
    state->failed |=
        !sample.stack || !RBL_VEC_PUSH(&profile->threads, thread) || !RBL_VEC_PUSH(&profile->samples, sample);
}

/* Foreign threads come after Ruby's, so each Ruby thread has the same index in the profile as in the table. */
static void add_lock_waits(snapshot_state *state) {
    const rbl_remote_thread *threads = state->table.threads.items;
    rbl_memory_renew(&state->target->memory, NULL, 0);
    for (uint32_t i = 0; i < state->profile->threads.len && !state->failed; i++) {
        const rbl_remote_thread *owner = rbl_lock_owner_of(&state->table, state->target, &threads[i]);
        if (!owner || state->profile->samples.items[i].state != RBL_STATE_IDLE) continue;
        rbl_lock_wait wait = {.waiter = i, .holder = (uint32_t)(owner - threads)};
        if (wait.holder < state->profile->threads.len)
            state->failed = !RBL_VEC_PUSH(&state->profile->locks.waits, wait);
    }
}

static void warn(const snapshot_state *state, size_t incomplete) {
    const rbl_target *target = state->target;
    if (rbl_process_warning(target)) rbl_profile_warn(state->profile, "%s", rbl_process_warning(target));
    if (!incomplete) return;
    rbl_error why = {"The process was changing, or moving its objects; try again."};
    if (state->nonblocking) rbl_fail(&why, RBL_OK, "A running stack does not stand still under --nonblocking.");
    if (target->core && !rbl_core_explain(target->core, &why)) {
        rbl_fail(&why, RBL_OK, "The core was dumped as objects moved, or its memory is damaged.");
    }
    rbl_profile_warn(state->profile, "%zu of the stacks could not be read whole, and %s (lost). %s", incomplete,
                     incomplete == 1 ? "has" : "have", why.message);
}

/* Runs on its own thread, since that thread's exit detaches from any tracee that has not stopped yet. */
static void *read_threads(void *argument) {
    snapshot_state *state = argument;
    rbl_tables *tables = &state->profile->tables;
    state->deadline = rbl_now() + TIMEOUT;
    while (!rbl_thread_table_count(&state->table, state->target, tables) && !state->target->core &&
           rbl_now() < state->deadline) {
        nanosleep(&RETRY_PAUSE, NULL);
    }
    if (state->native) rbl_foreign_threads_count(&state->table, state->target, &state->tasks, tables);
    rbl_thread_table_prune(&state->table);
    rbl_thread_table_read_states(&state->table, state->target);
    size_t incomplete = 0;
    for (size_t i = 0; i < state->table.threads.len; i++) {
        rbl_remote_thread *thread = &state->table.threads.items[i];
        read_thread(state, thread);
        if (rbl_is_foreign_thread(thread) && thread->owner != RBL_OWNER_LIBRARY) continue;
        incomplete += thread->sample.loss && thread->sample.loss != RBL_LOSS_NO_FRAMES;
        add_thread(state, thread);
    }
    add_lock_waits(state);
    warn(state, incomplete);
    return NULL;
}

static int read_on_own_thread(snapshot_state *state) {
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    (void)signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    rbl_stop_guard *guard = NULL;
    int failure = rbl_stop_guard_start(&guard);
    if (!failure) rbl_stop_guard_arm(guard);
    if (!failure) failure = pthread_create(&thread, NULL, read_threads, state);
    if (!failure) pthread_join(thread, NULL);
    rbl_stop_guard_free(guard);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static rbl_labels_id add_attribute(rbl_tables *tables, rbl_labels_id attributes, const char *key, rbl_text value) {
    return rbl_intern_label(tables, attributes, rbl_intern_string(tables, rbl_text_of(key)),
                            rbl_intern_string(tables, value));
}

rbl_status rbl_snapshot_take(rbl_target *target, bool nonblocking, rbl_native native, rbl_profile *profile,
                             rbl_error *error) {
    rbl_tables *tables = &profile->tables;
    rbl_process process = {.pid = (uint32_t)target->pid, .finished = true};
    process.attributes = add_attribute(tables, add_attribute(tables, 0, "ruby", rbl_text_of(target->version)),
                                       "command", rbl_buf_text(&target->title));
    process.attributes = add_attribute(tables, process.attributes, "walker", rbl_text_of("layout"));
    snapshot_state state = {.target = target, .nonblocking = nonblocking, .native = native, .profile = profile};
    state.reader = rbl_stack_reader_new(target, tables, native);
    if (!target->core) rbl_tasks_open(&state.tasks, target);
    int failure = state.reader && RBL_VEC_PUSH(&profile->processes, process) ? read_on_own_thread(&state) : ENOMEM;
    rbl_tasks_free(&state.tasks);
    rbl_thread_table_free(&state.table);
    rbl_stack_reader_free(state.reader);
    if (failure || state.failed || !rbl_profile_finish(profile)) return rbl_fail_memory(error);
    if (profile->threads.len > 0 && rbl_target_is_there(target)) return RBL_OK;
    return rbl_fail(error, RBL_IO,
                    "the threads of process %ld cannot be read: it has exited, or its memory is damaged.",
                    (long)target->pid);
}
