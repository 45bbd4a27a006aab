/* The attach engine's way to sample a process: at each tick, with a pause for the thread that runs. */
#include "base/clock.h"
#include "remote/foreign_thread_scan.h"
#include "remote/process_state.h"
#include "remote/ptrace/partial_io_syscalls.h"
#include "unwind/unwinder.h"

#include <sched.h>

/* A sleeper's counters take about 2.5 us to read, so a search for one that woke uses a twentieth of an interval. */
#define INTERVAL_PER_SLEEPER (50 * RBL_US)
enum { FEWEST_SLEEPERS = 32 };

/* Threads that no native thread's counters speak for, as parked M:N ones, take turns once they have been still. */
enum { TURNS_PER_TICK = 8, STIRRED_TICKS = 16 };

/* The last attempt keeps the thread paused until its frames are named. */
enum { PAUSE_ATTEMPTS = 3 };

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

bool rbl_process_sampler_tick(rbl_process_sampler *process_sampler, int64_t tick) {
    if (!rbl_target_is_there(process_sampler->target)) return false;
    if (tick <= process_sampler->tick) return true;
    process_sampler->previous = process_sampler->tick;
    process_sampler->tick = tick;
    const rbl_remote_sampler_options *options = &process_sampler->vantage->options;
    rbl_tasks_poll(&process_sampler->tasks, (size_t)rbl_max(options->interval / INTERVAL_PER_SLEEPER, FEWEST_SLEEPERS));
    if (options->native && rbl_tasks_have_changed(&process_sampler->tasks)) process_sampler->doubt = true;
    if (!rbl_thread_table_read_states(&process_sampler->table, process_sampler->target) || process_sampler->doubt) {
        rbl_process_sampler_recount(process_sampler, process_sampler->previous);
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

bool rbl_process_sampler_wants_pause(const rbl_process_sampler *process_sampler) {
    return process_sampler->wanted > 0;
}

/* A thread that sleeps with the GVL is never paused, and nor is one that is stopped: they stand still as they are. */
bool rbl_process_sampler_ask(rbl_process_sampler *process_sampler, rbl_cpu_affinity *affinity, bool *nearby) {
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

bool rbl_process_sampler_answer(rbl_process_sampler *process_sampler, rbl_stop *stop) {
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
