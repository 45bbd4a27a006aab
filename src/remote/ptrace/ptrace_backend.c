#include "remote/ptrace/ptrace_backend.h"

#include "remote/foreign_thread_scan.h"
#include "remote/lock_owners.h"
#include "remote/process_set.h"
#include "remote/ptrace/cpu_affinity.h"
#include "remote/ptrace/partial_io_syscalls.h"

#include <errno.h>

/* A thread on another CPU stops sooner than we could sleep and wake, so we spin. A thread that waits for a CPU is left
 * to stop when it gets one: its stack cannot change before that. */
#define SPIN (60 * RBL_US)
#define STOP_TIMEOUT (300 * RBL_US)

/* A sleeping thread's counters take about 2.5 us to read, so the search for one that woke uses 1/20 of an interval. */
#define INTERVAL_PER_SLEEPER (50 * RBL_US)
enum { FEWEST_SLEEPERS = 32 };

/* A thread without scheduler counters, such as a parked M:N thread, is read at every tick for RECENT_TICKS after its
 * stack changed. After that, such threads are read in rotation. */
enum { TURNS_PER_TICK = 8, CPU_WAIT_TICKS = 8, RECENT_TICKS = 16 };

/* The last attempt keeps the thread paused until its frames are named. */
enum { PAUSE_ATTEMPTS = 3 };

typedef struct {
    rbl_backend base;
    rbl_cpu_affinity affinity;
    int64_t last_tick;
} ptrace_backend;

/* Lists the threads again: adds the new ones to the recording, and ends those that are gone at `until`. */
static void recount(rbl_process_sampler *sampler, int64_t until) {
    rbl_process_sampler_count(sampler);
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->listed) rbl_process_sampler_publish(sampler, thread, sampler->previous);
        if (!thread->listed)
            rbl_slice_builder_remove_thread(&sampler->builder, thread, rbl_process_sampler_task(sampler, thread),
                                            until);
    }
    rbl_thread_table_prune(&sampler->table);
}

static bool is_due(rbl_process_sampler *sampler, const rbl_remote_thread *thread) {
    uint64_t poll = sampler->table.polls;
    const rbl_thread_sample *sample = &thread->sample;
    if (thread->owner == RBL_OWNER_RUBY) return false;
    rbl_task *task = rbl_process_sampler_task(sampler, thread);
    /* Cpu mode needs the CPU time at every tick. Wall mode needs only the holder's recent waits for a CPU. */
    bool metered =
        sampler->context->options.mode == RBL_MODE_CPU || (thread->holding == poll && poll % CPU_WAIT_TICKS == 1);
    if (task && metered && rbl_task_has_moved(&sampler->tasks, task)) return true;
    if (thread->holding == poll || thread->on_cpu || sample->gvl_state == RBL_GVL_HELD || sample->loss ||
        !sample->stack || (thread->queued == poll) != (sample->gvl_state == RBL_GVL_WAITING) ||
        rbl_stack_read_is_pending(thread)) {
        return true;
    }
    if (task && rbl_task_has_moved(&sampler->tasks, task)) return true;
    if (task && !sampler->tasks.no_schedstat) return false;
    uint64_t turn = sampler->table.threads.len / TURNS_PER_TICK + 1;
    return poll - thread->last_change < RECENT_TICKS || (poll + thread->id) % turn == 0;
}

static void record(rbl_process_sampler *sampler, rbl_remote_thread *thread, rbl_stack_id before) {
    rbl_thread_sample *sample = &thread->sample;
    if (sample->gvl_state == RBL_GVL_RELEASED && thread->queued == sampler->table.polls)
        sample->gvl_state = RBL_GVL_WAITING;
    if (sample->gvl_state == RBL_GVL_WAITING) thread->on_cpu = false;
    if (sample->stack != before) thread->last_change = sampler->table.polls;
    sampler->needs_recount |= sample->stackless;
    if (thread->owner == RBL_OWNER_LIBRARY) rbl_foreign_thread_read_name(thread, sampler->target, &sampler->tables);
    rbl_process_sampler_publish(sampler, thread, sampler->previous);
    rbl_slice_builder_sample(&sampler->builder, thread, rbl_process_sampler_task(sampler, thread), thread->due,
                             sampler->tick);
}

static void sample_unpaused(rbl_process_sampler *sampler, rbl_remote_thread *thread) {
    rbl_stack_id before = thread->sample.stack;
    rbl_stack_read_unpaused(sampler->reader, thread);
    record(sampler, thread, before);
}

/* Sets `on_cpu`, and returns the CPU that the thread last ran on. */
static int check_on_cpu(rbl_process_sampler *sampler, rbl_remote_thread *thread) {
    rbl_task *task = rbl_process_sampler_task(sampler, thread);
    rbl_proc_stat stat = {0};
    thread->on_cpu = task && rbl_task_stat(&sampler->tasks, task, &stat) && stat.state == 'R';
    return stat.processor;
}

/* Whether the thread's sample can change only if its OS thread runs. */
static bool is_idle(const rbl_process_sampler *sampler, const rbl_remote_thread *thread) {
    const rbl_thread_sample *sample = &thread->sample;
    if (thread->owner == RBL_OWNER_RUBY) return true;
    return !thread->attempts && !thread->on_cpu && sample->gvl_state == RBL_GVL_RELEASED && sample->stack &&
           !sample->loss && !sample->again && !sample->locking && !thread->lock_holder &&
           (thread->ractor == 1 || rbl_is_foreign_thread(thread)) && rbl_process_sampler_task(sampler, thread);
}

/* With native frames, an exiting process may be left with only Ruby's own threads, whose running is not watched. */
static bool has_watched_thread(const rbl_process_sampler *sampler) {
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->owner != RBL_OWNER_RUBY) return true;
    }
    return false;
}

/* Among many threads, one that has just woken is known only by its taking the GVL: see rbl_tasks_poll. */
static bool is_still_idle(rbl_process_sampler *sampler) {
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->owner == RBL_OWNER_RUBY) continue;
        rbl_task *task = rbl_process_sampler_task(sampler, thread);
        if (!task || rbl_task_has_moved(&sampler->tasks, task)) return false;
    }
    return !sampler->tasks.skipped || rbl_thread_table_gvl_is_free(&sampler->table, sampler->target);
}

/* Samples every thread but those that must be paused. False when the program has exited or exec'd. */
static bool tick_process(rbl_process_sampler *sampler, int64_t tick) {
    if (tick <= sampler->tick) return rbl_target_is_there(sampler->target);
    const rbl_remote_options *options = &sampler->context->options;
    bool idle = sampler->idle && !sampler->needs_recount;
    if (!idle || !rbl_tasks_are_logged_idle(&sampler->tasks)) {
        rbl_tasks_poll(&sampler->tasks, (size_t)rbl_max(options->interval / INTERVAL_PER_SLEEPER, FEWEST_SLEEPERS));
        idle = idle && is_still_idle(sampler);
    }
    if (!idle && !rbl_target_is_there(sampler->target)) return false;
    sampler->previous = sampler->tick;
    sampler->tick = tick;
    if (idle) return true;
    sampler->has_run = true;
    if (options->native && rbl_tasks_have_changed(&sampler->tasks)) sampler->needs_recount = true;
    if (!rbl_thread_table_read_states(&sampler->table, sampler->target) || sampler->needs_recount) {
        recount(sampler, sampler->previous);
        rbl_thread_table_read_states(&sampler->table, sampler->target);
    }
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->asked || !is_due(sampler, thread)) continue;
        if (!thread->attempts) {
            rbl_slice_builder_extend(&sampler->builder, thread, sampler->previous);
            thread->due = tick;
        }
        bool holder = thread->holding == sampler->table.polls;
        bool pausable = !options->nonblocking && !thread->transfers;
        if (!holder || !pausable) check_on_cpu(sampler, thread);
        if ((holder || (options->native && thread->on_cpu)) && pausable) {
            sampler->wanted += !thread->attempts;
            thread->attempts = 1;
        } else {
            sample_unpaused(sampler, thread);
        }
    }
    rbl_lock_owners_sample(&sampler->builder, &sampler->table, sampler->previous, tick);
    sampler->idle = has_watched_thread(sampler) && !sampler->tasks.no_schedstat;
    RBL_EACH_THREAD(sampler, thread) sampler->idle = sampler->idle && is_idle(sampler, thread);
    /* A process that exited during this tick will not run again, and its zombie would seem idle for ever. */
    sampler->idle = sampler->idle && rbl_target_is_there(sampler->target);
    return true;
}

/* Asks the next wanted thread to stop; false when there is none. `nearby` says that the thread shares our CPU, and
 * needs it to stop. A thread that sleeps with the GVL, or is already stopped, is read without a pause, since its stack
 * is not changing. */
static bool request_stop(rbl_process_sampler *sampler, rbl_cpu_affinity *affinity, bool *nearby) {
    if (!sampler->wanted) return false;
    RBL_EACH_THREAD(sampler, thread) {
        if (!thread->attempts || thread->asked) continue;
        sampler->wanted--;
        rbl_stack_read_prefetch(sampler->reader, thread);
        rbl_process_sampler_publish(sampler, thread, sampler->previous);
        int cpu = check_on_cpu(sampler, thread);
        bool shared = thread->on_cpu && cpu == sched_getcpu();
        *nearby = shared && !rbl_cpu_affinity_avoid(affinity, cpu, sampler->tick);
        if (shared && !*nearby) check_on_cpu(sampler, thread);
        if (thread->on_cpu && rbl_pause_ask(thread->tid) == 0) return thread->asked = thread->tid, true;
        thread->attempts = 0;
        bool holder = thread->holding == sampler->table.polls;
        thread->transfers |= holder && rbl_transfer_is_blocked(sampler->target->directory, thread->tid);
        sample_unpaused(sampler, thread);
    }
    sampler->wanted = 0;
    return false;
}

/* If the stopped thread belongs to this process, samples and releases it, and returns true. */
static bool handle_stop(rbl_process_sampler *sampler, rbl_stop *stop) {
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->asked != stop->tid) continue;
        thread->asked = 0;
        if (stop->dead) return thread->attempts = 0, false;
        rbl_stack_id before = thread->sample.stack;
        rbl_stack_read_paused(sampler->reader, thread, stop, thread->attempts == PAUSE_ATTEMPTS);
        bool failed = thread->sample.loss && thread->sample.loss != RBL_LOSS_NO_FRAMES && !thread->sample.gc;
        thread->transfers |=
            thread->sample.gvl_state == RBL_GVL_HELD && rbl_transfer_was_cut(sampler->target->directory, &stop->call);
        if ((failed || thread->sample.native_uncertain) && !thread->transfers && thread->attempts++ < PAUSE_ATTEMPTS) {
            sampler->wanted++;
            return true;
        }
        thread->attempts = 0;
        record(sampler, thread, before);
        return true;
    }
    return false;
}

/* Waits for one ptrace stop, and samples and releases that thread. False when none came in time. */
static bool collect(rbl_backend *backend, int64_t spin, int64_t until) {
    rbl_stop stop;
    if (!rbl_pause_await(spin, until, &stop)) {
        if (errno == ECHILD) backend->pending_stops = 0;
        return false;
    }
    if (backend->pending_stops) backend->pending_stops--;
    RBL_EACH_SAMPLED(backend->processes, tracked) {
        if (handle_stop(tracked->sampler, &stop)) return true;
    }
    bool own_child = stop.tid == backend->processes->child;
    rbl_pause_release(&stop, own_child);
    if (own_child && stop.dead) backend->quit = true;
    return !backend->quit;
}

static void pause_wanted(rbl_backend *backend, rbl_process_sampler *sampler) {
    rbl_cpu_affinity *affinity = &((ptrace_backend *)backend)->affinity;
    if (sampler->wanted) rbl_stop_guard_arm(backend->guard);
    for (bool nearby = false; !backend->quit && request_stop(sampler, affinity, &nearby);) {
        size_t before = backend->pending_stops++;
        int64_t until = rbl_now() + STOP_TIMEOUT;
        while (backend->pending_stops > before && collect(backend, nearby ? 0 : SPIN, until)) continue;
    }
    if (!backend->pending_stops) rbl_stop_guard_disarm(backend->guard);
}

static rbl_status check(rbl_backend *backend, pid_t pid, rbl_error *error) {
    return backend->processes->context->options.nonblocking ? RBL_OK : rbl_pause_check(pid, error);
}

/* The last tick is aligned again at each call, since the overhead controller may have changed the interval. */
static int64_t poll_processes(rbl_backend *backend, int64_t deadline) {
    const rbl_sample_context *context = backend->processes->context;
    int64_t *last_tick = &((ptrace_backend *)backend)->last_tick;
    int64_t now = rbl_now();
    int64_t due = rbl_sample_context_tick(context, rbl_min(now, deadline));
    *last_tick = rbl_sample_context_tick(context, *last_tick ? *last_tick : now);
    if (due > *last_tick && !rbl_stop_guard_is_waiting(backend->guard)) {
        *last_tick = due;
        RBL_EACH_SAMPLED(backend->processes, tracked) {
            tracked->sampler->gone = !tick_process(tracked->sampler, due);
            if (!tracked->sampler->gone) pause_wanted(backend, tracked->sampler);
        }
    }
    return *last_tick + context->options.interval;
}

static void drain(rbl_backend *backend, int64_t deadline, int64_t timeout) {
    (void)deadline;
    for (int64_t until = rbl_now() + timeout; backend->pending_stops && collect(backend, 0, until);) continue;
}

static void wait_until(rbl_backend *backend, int64_t until) {
    if (backend->pending_stops) {
        rbl_stop_guard_arm(backend->guard);
        bool stopped = collect(backend, 0, rbl_min(until, rbl_now() + RBL_STOP_GUARD_PERIOD));
        if (!stopped || rbl_stop_guard_is_waiting(backend->guard)) return;
        RBL_EACH_SAMPLED(backend->processes, tracked) pause_wanted(backend, tracked->sampler);
        return;
    }
    rbl_stop_guard_disarm(backend->guard);
    sigset_t signals = rbl_wake_signals();
    struct timespec wait = rbl_timespec(rbl_max(until - rbl_now(), 0));
    (void)sigtimedwait(&signals, NULL, &wait);
}

/* With many processes, asking the kernel about each idle thread is most of the cost. */
static void start(rbl_process_sampler *sampler) {
    enum { LOGS_PER_PROCESS = 32 };
    if (sampler->context->options.continuous) sampler->tasks.most_logs = LOGS_PER_PROCESS;
    recount(sampler, sampler->tick);
}

static int64_t flush(rbl_process_sampler *sampler, rbl_flush how, bool counting) {
    if (!sampler->gone) drain(sampler->context->options.backend, 0, 0);
    if (counting && rbl_target_is_there(sampler->target)) recount(sampler, sampler->tick);
    RBL_EACH_THREAD(sampler, thread) {
        if (!thread->attempts) rbl_slice_builder_extend(&sampler->builder, thread, sampler->tick);
        if (how != RBL_FLUSH_FINISH) continue;
        rbl_slice_builder_remove_thread(&sampler->builder, thread, rbl_process_sampler_task(sampler, thread),
                                        thread->accounted);
    }
    return sampler->tick;
}

static void destroy(rbl_backend *backend) {
    free(backend);
}

static const rbl_backend_ops OPS = {.engine = "attach",
                                    .states = "sampled",
                                    .check = check,
                                    .poll = poll_processes,
                                    .drain = drain,
                                    .wait = wait_until,
                                    .destroy = destroy,
                                    .start = start,
                                    .flush = flush};

rbl_backend *rbl_ptrace_backend_new(void) {
    ptrace_backend *backend = calloc(1, sizeof *backend);
    if (backend) backend->base.ops = &OPS;
    return (rbl_backend *)backend;
}
