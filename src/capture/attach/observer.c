#include "capture/attach/observer.h"

#include "base/clock.h"
#include "capture/attach/ledger.h"
#include "capture/attach/look.h"
#include "capture/attach/strangers.h"
#include "native/unwind.h"

#include <sched.h>

/* A sleeper's counters take about 2.5 us to read, so a search for one that woke uses a twentieth of an interval. */
#define INTERVAL_PER_SLEEPER (50 * RBL_US)
enum { FEWEST_SLEEPERS = 32 };

/* Threads that no native thread's counters speak for, as parked M:N ones, take turns once they have been still. */
enum { TURNS_PER_TICK = 8, STIRRED_TICKS = 16 };

/* The last attempt keeps the thread paused until its frames are named. */
enum { PAUSE_ATTEMPTS = 3, TABLES_CAP = 8 << 20 };

/* A count finds the names that sleepers were given. With many threads it comes at only some of the flushes. */
enum { THREADS_PER_FLUSH = 64 };

struct rbl_observer {
    rbl_target *target;
    const rbl_vantage *vantage;
    rbl_tables tables;
    rbl_looker *looker;
    rbl_roster roster;
    rbl_tasks tasks;
    rbl_ledger ledger;
    int64_t tick, previous; /* the last two at which we came */
    size_t wanted;          /* threads to ask */
    uint64_t flushes;
    bool doubt; /* a thread may have died */
};

#define EACH_THREAD(observer, it)                                                                                      \
    for (rbl_member * (it) = (observer)->roster.members.items,                                                         \
                      *end = (it) ? (it) + (observer)->roster.members.len : NULL;                                      \
         (it) != end; (it)++)

static rbl_task *task_of(const rbl_observer *observer, const rbl_member *thread) {
    return rbl_tasks_known(&observer->tasks, thread->inner);
}

static void introduce(rbl_observer *observer, rbl_member *thread) {
    if (rbl_is_stranger(thread) && thread->owner != RBL_OWNER_LIBRARY) return;
    if (thread->accounted && !thread->changed && (thread->tid || !thread->inner)) return;
    const rbl_task *task = rbl_tasks_find(&observer->tasks, thread->inner);
    if (task) thread->tid = task->tid;
    thread->changed = false;
    if (thread->accounted) {
        rbl_ledger_rename(&observer->ledger, thread);
    } else {
        rbl_ledger_enrol(&observer->ledger, thread, observer->previous);
    }
}

static void recount(rbl_observer *observer, int64_t until) {
    observer->doubt = !rbl_roster_count(&observer->roster, observer->target, &observer->tables);
    if (observer->vantage->options.native)
        rbl_strangers_count(&observer->roster, observer->target, &observer->tasks, &observer->tables);
    EACH_THREAD(observer, it) {
        if (it->listed) introduce(observer, it);
        if (!it->listed) rbl_ledger_dismiss(&observer->ledger, it, task_of(observer, it), until);
    }
    rbl_roster_prune(&observer->roster);
}

rbl_observer *rbl_observer_new(rbl_target *target, const rbl_vantage *vantage) {
    rbl_observer *observer = calloc(1, sizeof *observer);
    if (!observer) return rbl_target_free(target), NULL;
    observer->target = target;
    observer->vantage = vantage;
    observer->looker = rbl_looker_new(target, &observer->tables, vantage->options.native);
    bool ready = observer->looker && rbl_tasks_open(&observer->tasks, target);
    observer->tick = observer->previous = rbl_now();
    observer->ledger = (rbl_ledger){.target = target, .vantage = vantage, .tables = &observer->tables};
    if (!ready || !rbl_ledger_begin(&observer->ledger, observer->tick)) return rbl_observer_free(observer), NULL;
    recount(observer, observer->tick);
    return observer;
}

void rbl_observer_free(rbl_observer *observer) {
    if (!observer) return;
    rbl_ledger_free(&observer->ledger);
    rbl_tasks_free(&observer->tasks);
    rbl_roster_free(&observer->roster);
    rbl_looker_free(observer->looker);
    rbl_tables_free(&observer->tables);
    rbl_target_free(observer->target);
    free(observer);
}

static bool is_due(rbl_observer *observer, const rbl_member *thread) {
    uint64_t glance = observer->roster.glances;
    const rbl_sight *sight = &thread->sight;
    if (thread->owner == RBL_OWNER_RUBY) return false;
    rbl_task *task = task_of(observer, thread);
    /* In this mode its clock is wanted either way. */
    if (task && observer->vantage->options.mode == RBL_MODE_CPU && rbl_task_has_moved(&observer->tasks, task))
        return true;
    if (thread->holding == glance || thread->on_cpu || sight->standing == RBL_HOLDING || sight->loss || !sight->stack ||
        (thread->queued == glance) != (sight->standing == RBL_WANTING)) {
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
    introduce(observer, thread);
    rbl_ledger_sample(&observer->ledger, thread, task_of(observer, thread), thread->due, observer->tick);
}

static void sample_unpaused(rbl_observer *observer, rbl_member *thread) {
    rbl_stack_id before = thread->sight.stack;
    rbl_look_unpaused(observer->looker, thread);
    record(observer, thread, before);
}

/* Returns the CPU that it last ran on. */
static int check_on_cpu(rbl_observer *observer, rbl_member *thread) {
    rbl_task *task = task_of(observer, thread);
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
        recount(observer, observer->previous);
        rbl_roster_glance(&observer->roster, observer->target);
    }
    EACH_THREAD(observer, it) {
        if (it->asked || !is_due(observer, it)) continue;
        if (!it->attempts) {
            rbl_ledger_extend(&observer->ledger, it, observer->previous);
            it->due = tick;
        }
        bool holder = it->holding == observer->roster.glances;
        if (!holder || options->nonblocking) check_on_cpu(observer, it);
        if ((holder || (options->native && it->on_cpu)) && !options->nonblocking) {
            observer->wanted += !it->attempts;
            it->attempts = 1;
        } else {
            sample_unpaused(observer, it);
        }
    }
    return true;
}

/* A thread that sleeps with the GVL is never paused, and nor is one that is stopped: they stand still as they are. */
bool rbl_observer_ask(rbl_observer *observer, rbl_berth *berth, bool *nearby) {
    if (!observer->wanted) return false;
    EACH_THREAD(observer, it) {
        if (!it->attempts || it->asked) continue;
        observer->wanted--;
        rbl_look_rehearse(observer->looker, it);
        introduce(observer, it);
        int cpu = check_on_cpu(observer, it);
        bool shared = it->on_cpu && cpu == sched_getcpu();
        *nearby = shared && !rbl_berth_avoid(berth, cpu, observer->tick);
        if (shared && !*nearby) check_on_cpu(observer, it);
        if (it->on_cpu && rbl_pause_ask(it->tid) == 0) return it->asked = it->tid, true;
        it->attempts = 0;
        sample_unpaused(observer, it);
    }
    observer->wanted = 0;
    return false;
}

bool rbl_observer_answer(rbl_observer *observer, rbl_stop *stop) {
    EACH_THREAD(observer, it) {
        if (it->asked != stop->tid) continue;
        it->asked = 0;
        if (stop->dead) return it->attempts = 0, false;
        rbl_stack_id before = it->sight.stack;
        rbl_look_paused(observer->looker, it, stop, it->attempts == PAUSE_ATTEMPTS);
        bool failed = it->sight.loss && it->sight.loss != RBL_LOSS_NO_FRAMES && !it->sight.gc;
        if ((failed || it->sight.unsure) && it->attempts++ < PAUSE_ATTEMPTS) {
            observer->wanted++;
            return true;
        }
        it->attempts = 0;
        record(observer, it, before);
        return true;
    }
    return false;
}

static void renew_tables(rbl_observer *observer) {
    rbl_tables old = observer->tables;
    rbl_tables *tables = &observer->tables;
    *tables = (rbl_tables){0};
    rbl_looker_forget(observer->looker);
    rbl_recorder_restart(observer->ledger.recorder);
    EACH_THREAD(observer, it) {
        it->sight.stack = rbl_tables_copy_stack(tables, &old, it->sight.stack);
        it->sight.bare = 0;
        it->name = rbl_intern_string(tables, rbl_string_at(&old, it->name));
        rbl_ledger_rename(&observer->ledger, it);
    }
    rbl_tables_free(&old);
}

void rbl_observer_flush(rbl_observer *observer, rbl_flush how, int64_t cost) {
    rbl_ledger *ledger = &observer->ledger;
    int64_t until = observer->tick;
    bool counting =
        how != RBL_FLUSH_GO_ON || observer->flushes++ % (observer->roster.members.len / THREADS_PER_FLUSH + 1) == 0;
    if (counting && rbl_target_is_there(observer->target)) recount(observer, until);
    EACH_THREAD(observer, it) {
        if (!it->attempts) rbl_ledger_extend(ledger, it, until);
        if (how == RBL_FLUSH_FINISH) rbl_ledger_dismiss(ledger, it, task_of(observer, it), it->accounted);
    }
    rbl_recorder_cut(ledger->recorder, until, cost, how != RBL_FLUSH_GO_ON);
    rbl_recorder_deliver(ledger->recorder);
    if (how == RBL_FLUSH_ROTATE && rbl_ledger_begin(ledger, until)) {
        EACH_THREAD(observer, it) {
            if (it->accounted) rbl_ledger_enrol(ledger, it, until);
        }
    }
    if (rbl_tables_size(&observer->tables) > TABLES_CAP || rbl_tables_failed(&observer->tables)) renew_tables(observer);
}
