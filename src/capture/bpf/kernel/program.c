/* The kernel program. It runs on a thread of a chosen process: at a tick of its CPU clock, as it leaves a CPU, or at a
 * system call. docs/bpf.md tells how it works. */
#include "capture/bpf/kernel/copy.h"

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
    __type(value, rbl_bpf_witnesses);
} witnesses SEC(".maps");

static rbl_u64 last_waking, last_urging;

/* After a copy that took this long, a thread is left alone for some times as long. The next tick makes up for
 * one that is left out, but nothing does for a switch, so those may run up a debt. Calls are never left out. */
enum { COSTLY = 20000, REST_FACTOR = 3, SWITCH_CREDIT = 2000000, URGING_GAP = 200000 };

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
    const rbl_bpf_witnesses *list;
    bool missing;
} roll_call;

static long call_witness(rbl_u64 index, roll_call *it) {
    if (index >= RBL_BPF_WITNESSES || index >= it->list->count) return true;
    if (word_at(it->list->all[index].address, 0) == it->list->all[index].word) return false;
    it->missing = true;
    return true;
}

static __always_inline rbl_u64 call_witnesses(rbl_u32 pid) {
    roll_call it = {bpf_map_lookup_elem(&witnesses, &pid), false};
    if (!it.list) return 0;
    bpf_loop(RBL_BPF_WITNESSES, call_witness, &it, 0);
    return it.missing ? 0 : it.list->time;
}

static __always_inline void copy(const rbl_bpf_control *with, const rbl_bpf_target *target, rbl_bpf_event *event) {
    rbl_u64 base = event->thread ? send_vm_stack(event, target) : 0;
    rbl_u64 sp = event->kind != RBL_BPF_CALL || with->native ? send_registers(event, with->register_bytes) : 0;
    if (with->native) send_machine_stack(event, sp, base);
    if (with->native) event->witnessed = call_witnesses(event->pid);
    if (event->kind == RBL_BPF_TICK && event->standing == RBL_BPF_HOLDING) send_queue(event, target);
}

static __always_inline memo *memo_for(rbl_u32 tid) {
    static const memo BLANK;
    memo *known = bpf_map_lookup_elem(&memos, &tid);
    if (known) return known;
    bpf_map_update_elem(&memos, &tid, &BLANK, BPF_NOEXIST);
    return bpf_map_lookup_elem(&memos, &tid);
}

/* Whether the reader has a use for the event. It must hear once that a Ruby thread has left its native thread. */
static __always_inline bool describe(const rbl_bpf_control *with, const rbl_bpf_target *target, memo *known,
                                     rbl_bpf_event *event) {
    const struct task_struct *task = bpf_get_current_task_btf();
    bool was_rubys = known->thread;
    event->inner = innermost_id(task->thread_pid);
    event->runtime = task->se.sum_exec_runtime;
    event->sleeps = (rbl_u32)task->nvcsw;
    event->preempted = task->__state == 0;
    if (event->kind != RBL_BPF_RETURN) find_thread(target, known, event->inner, event->time);
    event->thread = known->thread;
    event->group = known->group;
    bool followed = known->thread || with->native;
    known->in_call = followed && event->kind == RBL_BPF_CALL;
    if (event->kind == RBL_BPF_RETURN) return event->fault = RBL_BPF_UNWANTED, true;
    event->standing = standing_of(target, event->thread, event->group);
    if (!followed || (event->kind == RBL_BPF_SWITCH && !with->sleeps)) {
        event->fault = RBL_BPF_UNWANTED;
    } else if (event->kind != RBL_BPF_CALL &&
               event->time + (event->kind == RBL_BPF_SWITCH ? SWITCH_CREDIT : 0) < known->next_copy) {
        event->fault = RBL_BPF_RESTING;
    }
    return followed || was_rubys || event->kind == RBL_BPF_TICK;
}

static __always_inline int report(const rbl_u32 kind, rbl_u32 call) {
    const rbl_bpf_control *with = settings();
    if (!with) return 0;
    const struct task_struct *task = bpf_get_current_task_btf();
    bool outermost = with->pid_namespace == FIRST_NAMESPACE;
    rbl_u64 ids = bpf_get_current_pid_tgid();
    rbl_u32 pid = outermost ? (rbl_u32)(ids >> 32) : id_within(task->group_leader->thread_pid, with->pid_namespace);
    rbl_bpf_target *target = bpf_map_lookup_elem(&targets, &pid);
    if (!target) return 0;

    memo *known = memo_for((rbl_u32)ids);
    if (!known || (kind == RBL_BPF_RETURN && !known->in_call)) return 0;
    rbl_bpf_event event = {.kind = kind, .time = bpf_ktime_get_ns(), .pid = pid, .call = call};
    event.tid = outermost ? (rbl_u32)ids : id_within(task->thread_pid, with->pid_namespace);
    if (!describe(with, target, known, &event)) return 0;
    if (!event.fault) copy(with, target, &event);
    rbl_u64 flags = must_wake(with, target, &event) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    event.dropped = target->dropped;
    event.cost = (rbl_u32)(bpf_ktime_get_ns() - event.time);
    if (known->next_copy < event.time) known->next_copy = event.time;
    if (event.cost > COSTLY) known->next_copy += (REST_FACTOR + 1) * (rbl_u64)event.cost;
    if (bpf_ringbuf_output(&ring, &event, sizeof event, flags) != 0 && kind != RBL_BPF_RETURN) {
        __sync_fetch_and_add(&target->dropped, 1);
    }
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
