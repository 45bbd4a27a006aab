#include "base/clock.h"
#include "remote/bpf/bpf_backend.h"
#include "remote/foreign_thread_scan.h"
#include "unwind/unwinder.h"

enum { TABLES_CAP = 8 << 20 };

/* A count finds the names that sleepers were given. With many threads it comes at only some of the flushes. */
enum { THREADS_PER_FLUSH = 64 };

void rbl_observer_introduce(rbl_observer *observer, rbl_member *thread, int64_t since) {
    if (rbl_is_stranger(thread) && thread->owner != RBL_OWNER_LIBRARY) return;
    if (thread->accounted && !thread->changed && (thread->tid || !thread->inner)) return;
    const rbl_task *task = rbl_tasks_find(&observer->tasks, thread->inner);
    if (task) thread->tid = task->tid;
    thread->changed = false;
    if (thread->accounted) {
        rbl_ledger_rename(&observer->ledger, thread);
    } else {
        rbl_ledger_enrol(&observer->ledger, thread, since);
    }
}

void rbl_observer_count(rbl_observer *observer) {
    observer->doubt = !rbl_roster_count(&observer->roster, observer->target, &observer->tables);
    if (observer->vantage->options.native)
        rbl_strangers_count(&observer->roster, observer->target, &observer->tasks, &observer->tables);
}

void rbl_observer_recount(rbl_observer *observer, int64_t until) {
    rbl_observer_count(observer);
    RBL_EACH_THREAD(observer, it) {
        if (it->listed) rbl_observer_introduce(observer, it, observer->previous);
        if (!it->listed) rbl_ledger_dismiss(&observer->ledger, it, rbl_observer_task(observer, it), until);
    }
    rbl_roster_prune(&observer->roster);
}

static rbl_status begin(rbl_observer *observer, rbl_error *error) {
    rbl_target *target = observer->target;
    const rbl_vantage *vantage = observer->vantage;
    observer->looker = rbl_looker_new(target, &observer->tables, vantage->options.native);
    if (!observer->looker) return rbl_fail_memory(error);
    if (vantage->options.native) rbl_machine_offer(rbl_looker_machine(observer->looker), vantage->options.preload);
    rbl_status status = vantage->options.probe ? rbl_listener_new(observer, error) : RBL_OK;
    if (status != RBL_OK) return status;
    if (!rbl_tasks_open(&observer->tasks, target)) {
        return rbl_fail(error, RBL_IO, "process %ld has exited, or too many files are open.", (long)target->pid);
    }
    observer->tick = observer->previous = rbl_now();
    observer->ledger = (rbl_ledger){.target = target, .vantage = vantage, .tables = &observer->tables};
    if (!rbl_ledger_begin(&observer->ledger, observer->tick)) return rbl_fail_memory(error);
    if (observer->listener) {
        rbl_listener_start(observer);
    } else {
        rbl_observer_recount(observer, observer->tick);
    }
    return RBL_OK;
}

rbl_observer *rbl_observer_new(rbl_target *target, const rbl_vantage *vantage, rbl_error *error) {
    rbl_observer *observer = calloc(1, sizeof *observer);
    if (!observer) return rbl_target_free(target), rbl_fail_memory(error), NULL;
    observer->target = target;
    observer->vantage = vantage;
    return begin(observer, error) == RBL_OK ? observer : (rbl_observer_free(observer), NULL);
}

void rbl_observer_free(rbl_observer *observer) {
    if (!observer) return;
    rbl_listener_free(observer);
    rbl_ledger_free(&observer->ledger);
    rbl_tasks_free(&observer->tasks);
    rbl_roster_free(&observer->roster);
    rbl_looker_free(observer->looker);
    rbl_tables_free(&observer->tables);
    rbl_target_free(observer->target);
    free(observer);
}

static void renew_tables(rbl_observer *observer) {
    rbl_tables old = observer->tables;
    rbl_tables *tables = &observer->tables;
    *tables = (rbl_tables){0};
    rbl_looker_forget(observer->looker);
    rbl_recorder_restart(observer->ledger.recorder);
    RBL_EACH_THREAD(observer, it) {
        it->sight.stack = rbl_tables_copy_stack(tables, &old, it->sight.stack);
        it->sight.bare = 0;
        it->pace.busy.stack = rbl_tables_copy_stack(tables, &old, it->pace.busy.stack);
        it->name = rbl_intern_string(tables, rbl_string_at(&old, it->name));
        rbl_ledger_rename(&observer->ledger, it);
    }
    rbl_tables_free(&old);
}

static void settle(rbl_observer *observer, bool counting, bool finishing) {
    if (counting && rbl_target_is_there(observer->target)) rbl_observer_recount(observer, observer->tick);
    RBL_EACH_THREAD(observer, it) {
        if (!it->attempts) rbl_ledger_extend(&observer->ledger, it, observer->tick);
        if (finishing) rbl_ledger_dismiss(&observer->ledger, it, rbl_observer_task(observer, it), it->accounted);
    }
}

void rbl_observer_flush(rbl_observer *observer, rbl_flush how, int64_t cost) {
    rbl_ledger *ledger = &observer->ledger;
    int64_t until = observer->tick;
    bool counting =
        how != RBL_FLUSH_GO_ON || observer->flushes++ % (observer->roster.members.len / THREADS_PER_FLUSH + 1) == 0;
    if (observer->listener) {
        observer->doubt |= counting;
        cost += rbl_listener_settle(observer, how == RBL_FLUSH_FINISH);
    } else {
        settle(observer, counting, how == RBL_FLUSH_FINISH);
    }
    /* The kernel's news of a thread lags by up to an interval, and the next recorder must take that time. */
    int64_t earliest = until - 2 * observer->vantage->options.interval;
    RBL_EACH_THREAD(observer, it) {
        if (how == RBL_FLUSH_ROTATE && observer->listener && it->accounted)
            until = rbl_clamp(it->accounted, earliest, until);
    }
    rbl_recorder_cut(ledger->recorder, until, cost, how != RBL_FLUSH_GO_ON);
    rbl_recorder_deliver(ledger->recorder);
    if (how == RBL_FLUSH_ROTATE && rbl_ledger_begin(ledger, until)) {
        RBL_EACH_THREAD(observer, it) {
            if (it->accounted) rbl_ledger_enrol(ledger, it, rbl_max(it->accounted, until));
        }
    }
    if (rbl_tables_size(&observer->tables) > TABLES_CAP || observer->tables.failed) renew_tables(observer);
}
