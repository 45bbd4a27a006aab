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

static bool is_due(rbl_observer *observer, const rbl_member *thread) {
    uint64_t glance = observer->roster.glances;
    const rbl_sight *sight = &thread->sight;
    if (thread->owner == RBL_OWNER_RUBY) return false;
    rbl_task *task = rbl_observer_task(observer, thread);
    /* In this mode its clock is wanted either way. */
    if (task && observer->vantage->options.mode == RBL_MODE_CPU && rbl_task_has_moved(&observer->tasks, task))
        return true;
    if (thread->holding == glance || thread->on_cpu || sight->standing == RBL_HOLDING || sight->loss || !sight->stack ||
        (thread->queued == glance) != (sight->standing == RBL_WANTING) || rbl_look_is_owed(thread)) {
        return true;
    }
    if (task && rbl_task_has_moved(&observer->tasks, task)) return true;
    if (task && !observer->tasks.blind) return false;
    uint64_t turn = observer->roster.members.len / TURNS_PER_TICK + 1;
    return glance - thread->stirred < STIRRED_TICKS || (glance + thread->id) % turn == 0;
}

static void record(rbl_observer *observer, rbl_member *thread, rbl_stack_id before) {
    rbl_sight *sight = &thread->sight;
    if (sight->standing == RBL_AWAY && thread->queued == observer->roster.glances) sight->standing = RBL_WANTING;
    if (sight->standing == RBL_WANTING) thread->on_cpu = false;
    if (sight->stack != before) thread->stirred = observer->roster.glances;
    observer->doubt |= sight->stackless;
    if (thread->owner == RBL_OWNER_LIBRARY) rbl_stranger_read_name(thread, observer->target, &observer->tables);
    rbl_observer_introduce(observer, thread, observer->previous);
    rbl_ledger_sample(&observer->ledger, thread, rbl_observer_task(observer, thread), thread->due, observer->tick);
}

static void sample_unpaused(rbl_observer *observer, rbl_member *thread) {
    rbl_stack_id before = thread->sight.stack;
    rbl_look_unpaused(observer->looker, thread);
    record(observer, thread, before);
}

/* Returns the CPU that it last ran on. */
static int check_on_cpu(rbl_observer *observer, rbl_member *thread) {
    rbl_task *task = rbl_observer_task(observer, thread);
    rbl_proc_stat stat = {0};
    thread->on_cpu = task && rbl_task_stat(&observer->tasks, task, &stat) && stat.state == 'R';
    return stat.processor;
}

bool rbl_observer_tick(rbl_observer *observer, int64_t tick) {
    if (!rbl_target_is_there(observer->target)) return false;
    if (tick <= observer->tick) return true;
    observer->previous = observer->tick;
    observer->tick = tick;
    const rbl_attach_options *options = &observer->vantage->options;
    rbl_tasks_poll(&observer->tasks, (size_t)rbl_max(options->interval / INTERVAL_PER_SLEEPER, FEWEST_SLEEPERS));
    if (options->native && rbl_tasks_have_changed(&observer->tasks)) observer->doubt = true;
    if (!rbl_roster_glance(&observer->roster, observer->target) || observer->doubt) {
        rbl_observer_recount(observer, observer->previous);
        rbl_roster_glance(&observer->roster, observer->target);
    }
    RBL_EACH_THREAD(observer, it) {
        if (it->asked || !is_due(observer, it)) continue;
        if (!it->attempts) {
            rbl_ledger_extend(&observer->ledger, it, observer->previous);
            it->due = tick;
        }
        bool holder = it->holding == observer->roster.glances;
        bool pausable = !options->nonblocking && !it->transfers;
        if (!holder || !pausable) check_on_cpu(observer, it);
        if ((holder || (options->native && it->on_cpu)) && pausable) {
            observer->wanted += !it->attempts;
            it->attempts = 1;
        } else {
            sample_unpaused(observer, it);
        }
    }
    return true;
}

bool rbl_observer_wants_pause(const rbl_observer *observer) {
    return observer->wanted > 0;
}

/* A thread that sleeps with the GVL is never paused, and nor is one that is stopped: they stand still as they are. */
bool rbl_observer_ask(rbl_observer *observer, rbl_berth *berth, bool *nearby) {
    if (!observer->wanted) return false;
    RBL_EACH_THREAD(observer, it) {
        if (!it->attempts || it->asked) continue;
        observer->wanted--;
        rbl_look_rehearse(observer->looker, it);
        rbl_observer_introduce(observer, it, observer->previous);
        int cpu = check_on_cpu(observer, it);
        bool shared = it->on_cpu && cpu == sched_getcpu();
        *nearby = shared && !rbl_berth_avoid(berth, cpu, observer->tick);
        if (shared && !*nearby) check_on_cpu(observer, it);
        if (it->on_cpu && rbl_pause_ask(it->tid) == 0) return it->asked = it->tid, true;
        it->attempts = 0;
        bool holder = it->holding == observer->roster.glances;
        it->transfers |= holder && rbl_transfer_is_blocked(observer->target->directory, it->tid);
        sample_unpaused(observer, it);
    }
    observer->wanted = 0;
    return false;
}

bool rbl_observer_answer(rbl_observer *observer, rbl_stop *stop) {
    RBL_EACH_THREAD(observer, it) {
        if (it->asked != stop->tid) continue;
        it->asked = 0;
        if (stop->dead) return it->attempts = 0, false;
        rbl_stack_id before = it->sight.stack;
        rbl_look_paused(observer->looker, it, stop, it->attempts == PAUSE_ATTEMPTS);
        bool failed = it->sight.loss && it->sight.loss != RBL_LOSS_NO_FRAMES && !it->sight.gc;
        it->transfers |= it->sight.standing == RBL_HOLDING && rbl_transfer_was_cut(observer->target->directory, stop);
        if ((failed || it->sight.unsure) && !it->transfers && it->attempts++ < PAUSE_ATTEMPTS) {
            observer->wanted++;
            return true;
        }
        it->attempts = 0;
        record(observer, it, before);
        return true;
    }
    return false;
}
