/* The kernel program. It runs on a thread of a chosen process: at a tick of its CPU clock, as it leaves a CPU, or at a
 * system call. docs/bpf.md tells how it works. */
#include "remote/bpf/kernel/copy_stacks.h"

/* The helpers that read a process's memory are only for programs whose licence goes with the GPL. */
const char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, rbl_u32);
    __type(value, rbl_bpf_control);
} control SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, RBL_BPF_TARGETS);
    __type(key, rbl_u32);
    __type(value, rbl_bpf_target);
} targets SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_THREADS);
    __type(key, rbl_u32);
    __type(value, memo);
} memos SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, RBL_BPF_TARGETS);
    __type(key, rbl_u32);
    __type(value, rbl_bpf_build_id_checks);
} witnesses SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, RBL_BPF_BUDGETS);
    __type(key, rbl_u32);
    __type(value, rbl_bpf_budget);
} budgets SEC(".maps");

static rbl_u64 last_waking, last_urging;

enum { URGING_GAP = 200000 };

static __always_inline const rbl_bpf_control *settings(void) {
    rbl_u32 first = 0;
    return bpf_map_lookup_elem(&control, &first);
}

/* Waking the reader costs the thread more than the copy does, so it is done only when the copy would not keep. */
static __always_inline bool must_wake(const rbl_bpf_control *with, const rbl_bpf_target *target,
                                      const rbl_bpf_event *event) {
    if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > RBL_BPF_RING / 4 && event->time - last_urging > URGING_GAP) {
        return last_urging = event->time, true;
    }
    if (event->fault || event->kind == RBL_BPF_RETURN) return false;
    if (event->kind == RBL_BPF_TICK)
        return with->eager || bits_at(target->objspace, (rbl_u32)target->gc_during_bit) & 1;
    if (!with->eager || event->time - last_waking < with->wake_gap) return false;
    return last_waking = event->time, true;
}

typedef struct {
    const rbl_bpf_build_id_checks *list;
    bool missing;
} roll_call;

static long call_witness(rbl_u64 index, roll_call *call) {
    if (index >= RBL_BPF_BUILD_ID_CHECKS || index >= call->list->count) return true;
    if (word_at(call->list->all[index].address, 0) == call->list->all[index].word) return false;
    call->missing = true;
    return true;
}

VERIFIED_ONCE rbl_u64 call_witnesses(rbl_u32 pid) {
    roll_call call = {bpf_map_lookup_elem(&witnesses, &pid), false};
    if (!call.list) return 0;
    bpf_loop(RBL_BPF_BUILD_ID_CHECKS, call_witness, &call, 0);
    return call.missing ? 0 : call.list->time;
}

static __always_inline void copy(const rbl_bpf_control *with, const rbl_bpf_target *target, rbl_bpf_event *event) {
    rbl_u64 base = event->thread ? send_vm_stack(event, target) : 0;
    rbl_u64 sp = event->kind != RBL_BPF_CALL || with->native ? send_registers(event, with->register_bytes) : 0;
    if (with->native) send_native_stack_stack(event, sp, base);
    if (with->native) event->witnessed = call_witnesses(event->pid);
    if (event->kind == RBL_BPF_TICK && event->gvl_state == RBL_BPF_HELD) send_queue(event, target);
}

static __always_inline memo *memo_for(rbl_u32 tid) {
    static const memo BLANK;
    memo *known = bpf_map_lookup_elem(&memos, &tid);
    if (known) return known;
    bpf_map_update_elem(&memos, &tid, &BLANK, BPF_NOEXIST);
    return bpf_map_lookup_elem(&memos, &tid);
}

static __always_inline rbl_u64 burst_of(rbl_u32 kind) {
    return kind == RBL_BPF_TICK     ? RBL_BPF_TICK_BURST
           : kind == RBL_BPF_SWITCH ? RBL_BPF_SWITCH_BURST
                                    : RBL_BPF_CALL_BURST;
}

static __always_inline rbl_bpf_budget *budget_for(rbl_u32 purpose) {
    return bpf_map_lookup_elem(&budgets, &purpose);
}

/* Whether to send an event, when the budget for those opens at `opens`. The interval bounds ticks, and calls their
 * returns.
 *
 * A thread's first switch over budget is sent, to say for how long the next will not be. That is charged too, so the
 * more threads there are, the longer each is muted. */
static __always_inline bool add_thread(rbl_bpf_target *target, memo *known, rbl_u32 kind, rbl_u64 now, rbl_u64 opens) {
    enum { SHORTEST_MUTE = 1000000 };
    if (kind == RBL_BPF_TICK || kind == RBL_BPF_RETURN) return true;
    if (kind == RBL_BPF_SWITCH) {
        if (now < known->muted_until) return false;
        if (now < opens) known->muted_until = opens + SHORTEST_MUTE;
        return true;
    }
    if (now >= opens) return true;
    known->in_call = false;
    if (!known->foreign) __sync_fetch_and_add(&target->skipped, 1);
    return false;
}

static __always_inline void describe(rbl_bpf_event *event, bool outermost, rbl_u32 namespace) {
    const struct task_struct *task = bpf_get_current_task_btf();
    event->tid = outermost ? (rbl_u32)bpf_get_current_pid_tgid()
                           : id_within((rbl_u64)BPF_CORE_READ(task, thread_pid), namespace);
    event->inner = innermost_id(task->thread_pid);
    event->runtime = task->se.sum_exec_runtime;
    event->sleeps = (rbl_u32)task->nvcsw;
    event->preempted = task->__state == 0;
}

/* Adds the Ruby thread, and if `afforded` its stacks. Returns whether the reader has a use for the event. It must hear
 * once that a Ruby thread has left its native thread. */
static __always_inline bool inspect(const rbl_bpf_control *with, const rbl_bpf_target *target, memo *known,
                                    rbl_bpf_event *event, bool afforded) {
    bool was_rubys = known->thread;
    if (event->kind != RBL_BPF_RETURN) find_thread(target, known, event, afforded);
    event->thread = known->thread;
    event->ractor_addr = known->ractor_addr;
    bool unidentified = !known->thread && !known->foreign;
    bool followed = known->thread || unidentified || with->native;
    known->in_call = followed && event->kind == RBL_BPF_CALL;
    if (event->kind != RBL_BPF_RETURN)
        event->gvl_state = (rbl_u8)gvl_state_of(target, event->thread, event->ractor_addr);
    if (unidentified && !was_rubys) {
        event->fault = RBL_BPF_UNIDENTIFIED;
    } else if (event->kind == RBL_BPF_RETURN || !(known->thread || with->native) ||
               (event->kind == RBL_BPF_SWITCH && !with->sleeps)) {
        event->fault = RBL_BPF_UNWANTED;
    } else if (!afforded) {
        event->fault = RBL_BPF_BACKING_OFF;
    }
    return followed || was_rubys || event->kind == RBL_BPF_TICK;
}

static __always_inline void send_event(const rbl_bpf_control *with, rbl_bpf_target *target, rbl_bpf_event *event) {
    rbl_u64 flags = must_wake(with, target, event) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    event->dropped = target->dropped;
    event->cost = (rbl_u32)(bpf_ktime_get_ns() - event->time);
    if (bpf_ringbuf_output(&ring, event, sizeof *event, flags) != 0 && event->kind != RBL_BPF_RETURN) {
        __sync_fetch_and_add(&target->dropped, 1);
    }
}

static __always_inline int report(const rbl_u32 kind, rbl_u32 call) {
    const rbl_bpf_control *with = settings();
    if (!with) return 0;
    const struct task_struct *task = bpf_get_current_task_btf();
    bool outermost = with->pid_namespace == FIRST_NAMESPACE;
    rbl_u64 ids = bpf_get_current_pid_tgid();
    rbl_u32 pid = outermost ? (rbl_u32)(ids >> 32)
                            : id_within((rbl_u64)BPF_CORE_READ(task, group_leader, thread_pid), with->pid_namespace);
    rbl_bpf_target *target = bpf_map_lookup_elem(&targets, &pid);
    if (!target) return 0;

    memo *known = memo_for((rbl_u32)ids);
    if (!known || (kind == RBL_BPF_RETURN && !known->in_call)) return 0;
    rbl_u64 now = bpf_ktime_get_ns();
    rbl_bpf_budget *events = budget_for(RBL_BPF_OTHER_EVENTS);
    if (!events || !add_thread(target, known, kind, now, rbl_bpf_budget_opens(*events, burst_of(kind)))) return 0;
    rbl_bpf_budget *copies = budget_for(kind == RBL_BPF_TICK ? RBL_BPF_TICK_COPIES : RBL_BPF_OTHER_COPIES);
    if (!copies) return 0;

    rbl_bpf_event event = {.kind = kind, .time = now, .muted_until = known->muted_until, .pid = pid, .call = call};
    bool muted = kind == RBL_BPF_SWITCH && now < known->muted_until;
    bool afforded = kind != RBL_BPF_RETURN && !muted && now >= rbl_bpf_budget_opens(*copies, burst_of(kind));
    describe(&event, outermost, with->pid_namespace);
    bool useful = inspect(with, target, known, &event, afforded);
    if (!event.fault) copy(with, target, &event);
    rbl_u64 copying = afforded ? bpf_ktime_get_ns() - now : 0;
    if (useful) send_event(with, target, &event);
    rbl_bpf_budget_spend(copies, now, copying);
    if (kind != RBL_BPF_TICK) rbl_bpf_budget_spend(events, now, bpf_ktime_get_ns() - now - copying);
    return 0;
}

SEC("perf_event")
int rblens_tick(void *context) {
    (void)context;
    return report(RBL_BPF_TICK, 0);
}

SEC("perf_event")
int rblens_switch(void *context) {
    (void)context;
    return report(RBL_BPF_SWITCH, 0);
}

SEC("raw_tp/sys_enter")
int rblens_call(struct bpf_raw_tracepoint_args *context) {
    const rbl_bpf_control *with = settings();
    rbl_u64 call = context->args[1];
    bool wanted = with && call < RBL_BPF_CALLS && with->calls[call / 64] >> call % 64 & 1;
    return wanted ? report(RBL_BPF_CALL, (rbl_u32)call) : 0;
}

SEC("raw_tp/sys_exit")
int rblens_return(void *context) {
    (void)context;
    return report(RBL_BPF_RETURN, 0);
}
