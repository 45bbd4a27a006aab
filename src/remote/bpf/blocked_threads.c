#include "remote/bpf/blocked_threads.h"

#include "remote/bpf/sched_accounting.h"
#include "unwind/unwinder.h"

/* No event shows that a parked M:N thread has run, so about this many are read at each poll, in rotation. */
enum { TURNS = 8 };

/* The thread's CPU time, or -1 if it is running or runnable. */
static int64_t runtime_asleep(rbl_process_sampler *sampler, rbl_task *task) {
    rbl_proc_stat stat;
    if (!task || !rbl_task_stat(&sampler->tasks, task, &stat) || stat.state == 'R') return -1;
    rbl_task_refresh(&sampler->tasks, task);
    return task->cpu;
}

/* Reads a blocked thread's stack into `out`, leaving `thread->sample` as it was. False if the thread ran meanwhile. */
static bool read_if_blocked(rbl_process_sampler *sampler, rbl_remote_thread *thread, rbl_thread_sample *out,
                            int64_t *runtime) {
    if (!rbl_is_foreign_thread(thread)) rbl_remote_thread_identify(thread, sampler->target, &sampler->tables, false);
    rbl_memory_renew(&sampler->target->memory, NULL, 0);
    pid_t inner = thread->inner;
    rbl_task *task = rbl_tasks_find(&sampler->tasks, inner);
    *runtime = inner ? runtime_asleep(sampler, task) : 0;
    if (*runtime < 0) return false;
    if (task) thread->tid = task->tid;
    rbl_thread_sample before = thread->sample;
    rbl_stack_read_unpaused(sampler->reader, thread);
    *out = thread->sample;
    thread->sample = before;
    if (out->gvl_state == RBL_GVL_RELEASED && thread->queued == sampler->table.polls) out->gvl_state = RBL_GVL_WAITING;
    sampler->needs_recount |= out->stackless;
    return thread->inner == inner && (!inner || runtime_asleep(sampler, task) == *runtime);
}

static void update_blocked_thread(rbl_process_sampler *sampler, rbl_remote_thread *thread, int64_t now) {
    rbl_sched *sched = &thread->sched;
    rbl_thread_sample sample;
    int64_t runtime = 0;
    bool muted = sched->blank && now < sched->last_event;
    if (muted || !read_if_blocked(sampler, thread, &sample, &runtime)) return;
    bool unmoved =
        sched->asleep && sched->tid == thread->tid && (sched->runtime == runtime || sampler->tasks.no_schedstat);
    if (!thread->accounted) {
        rbl_process_sampler_publish(sampler, thread, sched->known);
    } else if (sched->parked) {
        if (!sched->unread) rbl_sched_extend_sleep(&sampler->builder, thread, now);
    } else if (unmoved) {
        /* The first reading may have used the GVL's queue as it was before this thread took the GVL. */
        if (!sched->unconfirmed) sample.gvl_state = thread->sample.gvl_state;
    } else if (sched->blank) {
        rbl_sched_skip(&sampler->builder, thread, now, runtime - sched->runtime);
    } else if (sched->unconfirmed && sched->unconfirmed++ > 1) {
        rbl_sched_extend_sleep(&sampler->builder, thread, now);
    } else {
        return; /* The thread's events are still in the ring buffer. */
    }
    thread->sample = sample;
    thread->on_cpu = sched->blank = sched->unread = false;
    sched->parked = !thread->inner;
    if (!unmoved)
        rbl_sched_sleep(thread, rbl_max(thread->accounted, sched->slept), sched->parked ? 0 : thread->tid, runtime);
    /* Among many new threads, the eBPF program may not identify this one in time to report that it took the GVL. */
    if (!unmoved || sched->unconfirmed) sched->unconfirmed = sample.gvl_state == RBL_GVL_WAITING && !sched->parked;
}

bool rbl_blocked_threads_read(rbl_process_sampler *sampler, int64_t now) {
    uint64_t turn = sampler->table.threads.len / TURNS + 1;
    bool any_parked = false;
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->owner == RBL_OWNER_RUBY) continue;
        bool its_turn = thread->sched.parked && (sampler->table.polls + thread->id) % turn == 0;
        bool unread = thread->sched.unread || rbl_stack_read_is_pending(thread);
        if (!thread->accounted || unread || thread->sched.unconfirmed || its_turn)
            update_blocked_thread(sampler, thread, now);
        any_parked |= thread->sched.parked;
    }
    return any_parked;
}
