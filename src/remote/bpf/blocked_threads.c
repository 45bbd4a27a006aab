#include "remote/bpf/blocked_threads.h"

#include "remote/bpf/sched_accounting.h"
#include "unwind/unwinder.h"

/* Nothing tells when a parked thread has run, so they take turns. */
enum { TURNS = 8 };

/* Its CPU time, or -1 unless it is off its CPU and has nothing to do. */
static int64_t runtime_asleep(rbl_process_sampler *process_sampler, rbl_task *task) {
    rbl_proc_stat stat;
    if (!task || !rbl_task_stat(&process_sampler->tasks, task, &stat) || stat.state == 'R') return -1;
    rbl_task_refresh(&process_sampler->tasks, task);
    return task->cpu;
}

/* Leaves the thread's sight as it was. False if it is not still. */
static bool look(rbl_process_sampler *process_sampler, rbl_member *thread, rbl_thread_sample *out, int64_t *runtime) {
    if (!rbl_is_foreign_thread(thread))
        rbl_member_identify(thread, process_sampler->target, &process_sampler->tables, false);
    rbl_memory_renew(&process_sampler->target->memory, NULL, 0);
    pid_t inner = thread->inner;
    rbl_task *task = rbl_tasks_find(&process_sampler->tasks, inner);
    *runtime = inner ? runtime_asleep(process_sampler, task) : 0;
    if (*runtime < 0) return false;
    if (task) thread->tid = task->tid;
    rbl_thread_sample before = thread->thread_sample;
    rbl_stack_read_unpaused(process_sampler->reader, thread);
    *out = thread->thread_sample;
    thread->thread_sample = before;
    if (out->gvl_state == RBL_GVL_RELEASED && thread->queued == process_sampler->table.glances)
        out->gvl_state = RBL_GVL_WAITING;
    process_sampler->doubt |= out->stackless;
    return thread->inner == inner && (!inner || runtime_asleep(process_sampler, task) == *runtime);
}

static void read_sleeper(rbl_process_sampler *process_sampler, rbl_member *thread, int64_t now) {
    rbl_sched *pace = &thread->pace;
    rbl_thread_sample thread_sample;
    int64_t runtime = 0;
    bool muted = pace->blank && now < pace->heard;
    if (muted || !look(process_sampler, thread, &thread_sample, &runtime)) return;
    bool unmoved =
        pace->asleep && pace->tid == thread->tid && (pace->runtime == runtime || process_sampler->tasks.blind);
    if (!thread->accounted) {
        rbl_process_sampler_introduce(process_sampler, thread, pace->known);
    } else if (pace->parked) {
        if (!pace->unread) rbl_sched_backoff(&process_sampler->builder, thread, now);
    } else if (unmoved) {
        /* The first reading may have used the GVL's queue as it was before this thread had its turn. */
        if (!pace->unheard) thread_sample.gvl_state = thread->thread_sample.gvl_state;
    } else if (pace->blank) {
        rbl_sched_skip(&process_sampler->builder, thread, now, runtime - pace->runtime);
    } else if (pace->unheard && pace->unheard++ > 1) {
        rbl_sched_backoff(&process_sampler->builder, thread, now);
    } else {
        return; /* Its events are on their way. */
    }
    thread->thread_sample = thread_sample;
    thread->on_cpu = pace->blank = pace->unread = false;
    pace->parked = !thread->inner;
    if (!unmoved)
        rbl_sched_sleep(thread, rbl_max(thread->accounted, pace->slept), pace->parked ? 0 : thread->tid, runtime);
    /* Among many newborn threads the kernel may not find this one in time to tell of its turn with the GVL. */
    if (!unmoved || pace->unheard) pace->unheard = thread_sample.gvl_state == RBL_GVL_WAITING && !pace->parked;
}

bool rbl_blocked_threads_read(rbl_process_sampler *process_sampler, int64_t now) {
    uint64_t turn = process_sampler->table.members.len / TURNS + 1;
    bool any_parked = false;
    RBL_EACH_THREAD(process_sampler, it) {
        if (it->owner == RBL_OWNER_RUBY) continue;
        bool its_turn = it->pace.parked && (process_sampler->table.glances + it->id) % turn == 0;
        bool unread = it->pace.unread || rbl_stack_read_is_pending(it);
        if (!it->accounted || unread || it->pace.unheard || its_turn) read_sleeper(process_sampler, it, now);
        any_parked |= it->pace.parked;
    }
    return any_parked;
}
