#include "remote/bpf/blocked_threads.h"

#include "remote/bpf/sched_accounting.h"
#include "unwind/unwinder.h"

/* Nothing tells when a parked thread has run, so they take turns. */
enum { TURNS = 8 };

/* Its CPU time, or -1 unless it is off its CPU and has nothing to do. */
static int64_t runtime_asleep(rbl_observer *observer, rbl_task *task) {
    rbl_proc_stat stat;
    if (!task || !rbl_task_stat(&observer->tasks, task, &stat) || stat.state == 'R') return -1;
    rbl_task_refresh(&observer->tasks, task);
    return task->cpu;
}

/* Leaves the thread's sight as it was. False if it is not still. */
static bool look(rbl_observer *observer, rbl_member *thread, rbl_sight *out, int64_t *runtime) {
    if (!rbl_is_stranger(thread)) rbl_member_identify(thread, observer->target, &observer->tables, false);
    rbl_memory_renew(&observer->target->memory, NULL, 0);
    pid_t inner = thread->inner;
    rbl_task *task = rbl_tasks_find(&observer->tasks, inner);
    *runtime = inner ? runtime_asleep(observer, task) : 0;
    if (*runtime < 0) return false;
    if (task) thread->tid = task->tid;
    rbl_sight before = thread->sight;
    rbl_look_unpaused(observer->looker, thread);
    *out = thread->sight;
    thread->sight = before;
    if (out->standing == RBL_AWAY && thread->queued == observer->roster.glances) out->standing = RBL_WANTING;
    observer->doubt |= out->stackless;
    return thread->inner == inner && (!inner || runtime_asleep(observer, task) == *runtime);
}

static void read_sleeper(rbl_observer *observer, rbl_member *thread, int64_t now) {
    rbl_pace *pace = &thread->pace;
    rbl_sight sight;
    int64_t runtime = 0;
    bool muted = pace->blank && now < pace->heard;
    if (muted || !look(observer, thread, &sight, &runtime)) return;
    bool unmoved = pace->asleep && pace->tid == thread->tid && (pace->runtime == runtime || observer->tasks.blind);
    if (!thread->accounted) {
        rbl_observer_introduce(observer, thread, pace->known);
    } else if (pace->parked) {
        if (!pace->unread) rbl_pace_rest(&observer->ledger, thread, now);
    } else if (unmoved) {
        /* The first reading may have used the GVL's queue as it was before this thread had its turn. */
        if (!pace->unheard) sight.standing = thread->sight.standing;
    } else if (pace->blank) {
        rbl_pace_skip(&observer->ledger, thread, now, runtime - pace->runtime);
    } else if (pace->unheard && pace->unheard++ > 1) {
        rbl_pace_rest(&observer->ledger, thread, now);
    } else {
        return; /* Its events are on their way. */
    }
    thread->sight = sight;
    thread->on_cpu = pace->blank = pace->unread = false;
    pace->parked = !thread->inner;
    if (!unmoved)
        rbl_pace_sleep(thread, rbl_max(thread->accounted, pace->slept), pace->parked ? 0 : thread->tid, runtime);
    /* Among many newborn threads the kernel may not find this one in time to tell of its turn with the GVL. */
    if (!unmoved || pace->unheard) pace->unheard = sight.standing == RBL_WANTING && !pace->parked;
}

bool rbl_sleepers_read(rbl_observer *observer, int64_t now) {
    uint64_t turn = observer->roster.members.len / TURNS + 1;
    bool any_parked = false;
    RBL_EACH_THREAD(observer, it) {
        if (it->owner == RBL_OWNER_RUBY) continue;
        bool its_turn = it->pace.parked && (observer->roster.glances + it->id) % turn == 0;
        bool unread = it->pace.unread || rbl_look_is_owed(it);
        if (!it->accounted || unread || it->pace.unheard || its_turn) read_sleeper(observer, it, now);
        any_parked |= it->pace.parked;
    }
    return any_parked;
}
