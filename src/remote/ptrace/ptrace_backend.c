#include "remote/ptrace/ptrace_backend.h"

#include "remote/foreign_thread_scan.h"
#include "remote/process_set.h"
#include "remote/ptrace/cpu_affinity.h"
#include "remote/ptrace/partial_io_syscalls.h"

#include <errno.h>

/* A thread on another CPU stops sooner than we could sleep and wake. One that waits for a CPU is left to stop when it
 * gets one: its stack cannot change before that. */
#define SPIN (60 * RBL_US)
#define ANSWER_TIMEOUT (300 * RBL_US)

/* A sleeper's counters take about 2.5 us to read, so a search for one that woke uses a twentieth of an interval. */
#define INTERVAL_PER_SLEEPER (50 * RBL_US)
enum { FEWEST_SLEEPERS = 32 };

/* Threads that no native thread's counters speak for, as parked M:N ones, take turns once they have been still. */
enum { TURNS_PER_TICK = 8, STIRRED_TICKS = 16 };

/* The last attempt keeps the thread paused until its frames are named. */
enum { PAUSE_ATTEMPTS = 3 };

typedef struct {
    rbl_backend base;
    rbl_cpu_affinity affinity;
    int64_t last_tick;
} ptrace_backend;

/* Lists the threads again: adds the new ones to the recording, and ends those that are gone at `until`. */
static void recount(rbl_process_sampler *process_sampler, int64_t until) {
    rbl_process_sampler_count(process_sampler);
    RBL_EACH_THREAD(process_sampler, it) {
        if (it->listed) rbl_process_sampler_introduce(process_sampler, it, process_sampler->previous);
        if (!it->listed)
            rbl_slice_builder_remove_thread(&process_sampler->builder, it,
                                            rbl_process_sampler_task(process_sampler, it), until);
    }
    rbl_thread_table_prune(&process_sampler->table);
}

static bool is_due(rbl_process_sampler *process_sampler, const rbl_member *thread) {
    uint64_t glance = process_sampler->table.glances;
    const rbl_thread_sample *thread_sample = &thread->thread_sample;
    if (thread->owner == RBL_OWNER_RUBY) return false;
    rbl_task *task = rbl_process_sampler_task(process_sampler, thread);
    /* In this mode its clock is wanted either way. */
    if (task && process_sampler->vantage->options.mode == RBL_MODE_CPU &&
        rbl_task_has_moved(&process_sampler->tasks, task))
        return true;
    if (thread->holding == glance || thread->on_cpu || thread_sample->gvl_state == RBL_GVL_HELD ||
        thread_sample->loss || !thread_sample->stack ||
        (thread->queued == glance) != (thread_sample->gvl_state == RBL_GVL_WAITING) ||
        rbl_stack_read_is_pending(thread)) {
        return true;
    }
    if (task && rbl_task_has_moved(&process_sampler->tasks, task)) return true;
    if (task && !process_sampler->tasks.blind) return false;
    uint64_t turn = process_sampler->table.members.len / TURNS_PER_TICK + 1;
    return glance - thread->stirred < STIRRED_TICKS || (glance + thread->id) % turn == 0;
}

static void record(rbl_process_sampler *process_sampler, rbl_member *thread, rbl_stack_id before) {
    rbl_thread_sample *thread_sample = &thread->thread_sample;
    if (thread_sample->gvl_state == RBL_GVL_RELEASED && thread->queued == process_sampler->table.glances)
        thread_sample->gvl_state = RBL_GVL_WAITING;
    if (thread_sample->gvl_state == RBL_GVL_WAITING) thread->on_cpu = false;
    if (thread_sample->stack != before) thread->stirred = process_sampler->table.glances;
    process_sampler->doubt |= thread_sample->stackless;
    if (thread->owner == RBL_OWNER_LIBRARY)
        rbl_foreign_thread_read_name(thread, process_sampler->target, &process_sampler->tables);
    rbl_process_sampler_introduce(process_sampler, thread, process_sampler->previous);
    rbl_slice_builder_sample(&process_sampler->builder, thread, rbl_process_sampler_task(process_sampler, thread),
                             thread->due, process_sampler->tick);
}

static void sample_unpaused(rbl_process_sampler *process_sampler, rbl_member *thread) {
    rbl_stack_id before = thread->thread_sample.stack;
    rbl_stack_read_unpaused(process_sampler->reader, thread);
    record(process_sampler, thread, before);
}

/* Returns the CPU that it last ran on. */
static int check_on_cpu(rbl_process_sampler *process_sampler, rbl_member *thread) {
    rbl_task *task = rbl_process_sampler_task(process_sampler, thread);
    rbl_proc_stat stat = {0};
    thread->on_cpu = task && rbl_task_stat(&process_sampler->tasks, task, &stat) && stat.state == 'R';
    return stat.processor;
}

/* Samples every thread but those that must be paused. False when the program has exited or exec'd. */
static bool tick_process(rbl_process_sampler *process_sampler, int64_t tick) {
    if (!rbl_target_is_there(process_sampler->target)) return false;
    if (tick <= process_sampler->tick) return true;
    process_sampler->previous = process_sampler->tick;
    process_sampler->tick = tick;
    const rbl_remote_sampler_options *options = &process_sampler->vantage->options;
    rbl_tasks_poll(&process_sampler->tasks, (size_t)rbl_max(options->interval / INTERVAL_PER_SLEEPER, FEWEST_SLEEPERS));
    if (options->native && rbl_tasks_have_changed(&process_sampler->tasks)) process_sampler->doubt = true;
    if (!rbl_thread_table_read_states(&process_sampler->table, process_sampler->target) || process_sampler->doubt) {
        recount(process_sampler, process_sampler->previous);
        rbl_thread_table_read_states(&process_sampler->table, process_sampler->target);
    }
    RBL_EACH_THREAD(process_sampler, it) {
        if (it->asked || !is_due(process_sampler, it)) continue;
        if (!it->attempts) {
            rbl_slice_builder_extend(&process_sampler->builder, it, process_sampler->previous);
            it->due = tick;
        }
        bool holder = it->holding == process_sampler->table.glances;
        bool pausable = !options->nonblocking && !it->transfers;
        if (!holder || !pausable) check_on_cpu(process_sampler, it);
        if ((holder || (options->native && it->on_cpu)) && pausable) {
            process_sampler->wanted += !it->attempts;
            it->attempts = 1;
        } else {
            sample_unpaused(process_sampler, it);
        }
    }
    return true;
}

/* A thread that sleeps with the GVL is never paused, and nor is one that is stopped: they stand still as they are. */
static bool request_stop(rbl_process_sampler *process_sampler, rbl_cpu_affinity *affinity, bool *nearby) {
    if (!process_sampler->wanted) return false;
    RBL_EACH_THREAD(process_sampler, it) {
        if (!it->attempts || it->asked) continue;
        process_sampler->wanted--;
        rbl_stack_read_prefetch(process_sampler->reader, it);
        rbl_process_sampler_introduce(process_sampler, it, process_sampler->previous);
        int cpu = check_on_cpu(process_sampler, it);
        bool shared = it->on_cpu && cpu == sched_getcpu();
        *nearby = shared && !rbl_cpu_affinity_avoid(affinity, cpu, process_sampler->tick);
        if (shared && !*nearby) check_on_cpu(process_sampler, it);
        if (it->on_cpu && rbl_pause_ask(it->tid) == 0) return it->asked = it->tid, true;
        it->attempts = 0;
        bool holder = it->holding == process_sampler->table.glances;
        it->transfers |= holder && rbl_transfer_is_blocked(process_sampler->target->directory, it->tid);
        sample_unpaused(process_sampler, it);
    }
    process_sampler->wanted = 0;
    return false;
}

/* If the stopped thread belongs to this process, samples and releases it, and returns true. */
static bool handle_stop(rbl_process_sampler *process_sampler, rbl_stop *stop) {
    RBL_EACH_THREAD(process_sampler, it) {
        if (it->asked != stop->tid) continue;
        it->asked = 0;
        if (stop->dead) return it->attempts = 0, false;
        rbl_stack_id before = it->thread_sample.stack;
        rbl_stack_read_paused(process_sampler->reader, it, stop, it->attempts == PAUSE_ATTEMPTS);
        bool failed = it->thread_sample.loss && it->thread_sample.loss != RBL_LOSS_NO_FRAMES && !it->thread_sample.gc;
        it->transfers |= it->thread_sample.gvl_state == RBL_GVL_HELD &&
                         rbl_transfer_was_cut(process_sampler->target->directory, stop);
        if ((failed || it->thread_sample.gvl_uncertain) && !it->transfers && it->attempts++ < PAUSE_ATTEMPTS) {
            process_sampler->wanted++;
            return true;
        }
        it->attempts = 0;
        record(process_sampler, it, before);
        return true;
    }
    return false;
}

/* Hands a stopped thread to its observer. False when none came in time. */
static bool collect(rbl_backend *backend, int64_t spin, int64_t until) {
    rbl_stop stop;
    if (!rbl_pause_await(spin, until, &stop)) {
        if (errno == ECHILD) backend->pending_stops = 0;
        return false;
    }
    if (backend->pending_stops) backend->pending_stops--;
    RBL_EACH_OBSERVED(backend->processes, it) {
        if (handle_stop(it->process_sampler, &stop)) return true;
    }
    bool own_child = stop.tid == backend->processes->child;
    rbl_pause_release(&stop, own_child);
    if (own_child && stop.dead) backend->quit = true;
    return !backend->quit;
}

static void pause_wanted(rbl_backend *backend, rbl_process_sampler *process_sampler) {
    rbl_cpu_affinity *affinity = &((ptrace_backend *)backend)->affinity;
    if (process_sampler->wanted) rbl_stop_guard_arm(backend->guard);
    for (bool nearby = false; !backend->quit && request_stop(process_sampler, affinity, &nearby);) {
        size_t before = backend->pending_stops++;
        int64_t until = rbl_now() + ANSWER_TIMEOUT;
        while (backend->pending_stops > before && collect(backend, nearby ? 0 : SPIN, until)) continue;
    }
    if (!backend->pending_stops) rbl_stop_guard_disarm(backend->guard);
}

static rbl_status check(rbl_backend *backend, pid_t pid, rbl_error *error) {
    return backend->processes->vantage->options.nonblocking ? RBL_OK : rbl_pause_check(pid, error);
}

/* The last tick is aligned again at each call, since the overhead controller may have changed the interval. */
static int64_t poll_processes(rbl_backend *backend, int64_t deadline) {
    const rbl_sample_context *vantage = backend->processes->vantage;
    int64_t *last_tick = &((ptrace_backend *)backend)->last_tick;
    int64_t now = rbl_now();
    int64_t due = rbl_sample_context_tick(vantage, rbl_min(now, deadline));
    *last_tick = rbl_sample_context_tick(vantage, *last_tick ? *last_tick : now);
    if (due > *last_tick && !rbl_stop_guard_is_waiting(backend->guard)) {
        *last_tick = due;
        RBL_EACH_OBSERVED(backend->processes, it) {
            it->process_sampler->gone = !tick_process(it->process_sampler, due);
            if (!it->process_sampler->gone) pause_wanted(backend, it->process_sampler);
        }
    }
    return *last_tick + vantage->options.interval;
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
        RBL_EACH_OBSERVED(backend->processes, it) pause_wanted(backend, it->process_sampler);
        return;
    }
    rbl_stop_guard_disarm(backend->guard);
    sigset_t signals = rbl_wake_signals();
    struct timespec wait = rbl_timespec(rbl_max(until - rbl_now(), 0));
    (void)sigtimedwait(&signals, NULL, &wait);
}

static void start(rbl_process_sampler *process_sampler) {
    recount(process_sampler, process_sampler->tick);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static int64_t flush(rbl_process_sampler *process_sampler, rbl_flush how, bool counting, int64_t *cost) {
    (void)cost;
    if (!process_sampler->gone) drain(process_sampler->vantage->options.backend, 0, 0);
    if (counting && rbl_target_is_there(process_sampler->target)) recount(process_sampler, process_sampler->tick);
    RBL_EACH_THREAD(process_sampler, it) {
        if (!it->attempts) rbl_slice_builder_extend(&process_sampler->builder, it, process_sampler->tick);
        if (how != RBL_FLUSH_FINISH) continue;
        rbl_slice_builder_remove_thread(&process_sampler->builder, it, rbl_process_sampler_task(process_sampler, it),
                                        it->accounted);
    }
    return process_sampler->tick;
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
    rbl_backend *backend = calloc(1, sizeof(ptrace_backend));
    if (backend) backend->ops = &OPS;
    return backend;
}
