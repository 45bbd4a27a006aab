/* The eBPF program. It runs on a thread of a chosen process: at a tick of the thread's CPU clock, as the thread leaves
 * a CPU, or at a system call. */
#include "remote/bpf/kernel/copy_stacks.h"

/* The helpers that read a process's memory are only for programs whose licence is GPL-compatible. */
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
    __type(value, thread_state);
} thread_states SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, RBL_BPF_TARGETS);
    __type(key, rbl_u32);
    __type(value, rbl_bpf_build_id_checks);
} build_ids SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, RBL_BPF_BUDGETS);
    __type(key, rbl_u32);
    __type(value, rbl_bpf_budget);
} budgets SEC(".maps");

static rbl_u64 last_wake, last_urgent_wake;

enum { URGENT_WAKE_GAP = 200000 };

static __always_inline const rbl_bpf_control *settings(void) {
    rbl_u32 first = 0;
    return bpf_map_lookup_elem(&control, &first);
}

/* Waking the reader costs the thread more than the copy, so it is done only if the copy may go stale or the ring
 * fill. */
static __always_inline bool must_wake(const rbl_bpf_control *config, const rbl_bpf_target *target,
                                      const rbl_bpf_event *event) {
    if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > RBL_BPF_RING / 4 &&
        event->time - last_urgent_wake > URGENT_WAKE_GAP) {
        return last_urgent_wake = event->time, true;
    }
    if (event->fault || event->kind == RBL_BPF_RETURN) return false;
    if (event->kind == RBL_BPF_TICK)
        return config->eager || bits_at(target->objspace, (rbl_u32)target->gc_during_bit) & 1;
    if (!config->eager || event->time - last_wake < config->wake_gap) return false;
    return last_wake = event->time, true;
}

typedef struct {
    const rbl_bpf_build_id_checks *list;
    bool missing;
} build_id_scan;

static long check_build_id(rbl_u64 index, build_id_scan *scan) {
    if (index >= RBL_BPF_BUILD_ID_CHECKS || index >= scan->list->count) return true;
    if (word_at(scan->list->all[index].address, 0) == scan->list->all[index].word) return false;
    scan->missing = true;
    return true;
}

VERIFIED_ONCE rbl_u64 check_build_ids(rbl_u32 pid) {
    build_id_scan scan = {bpf_map_lookup_elem(&build_ids, &pid), false};
    if (!scan.list) return 0;
    bpf_loop(RBL_BPF_BUILD_ID_CHECKS, check_build_id, &scan, 0);
    return scan.missing ? 0 : scan.list->time;
}

static __always_inline void copy(const rbl_bpf_control *config, const rbl_bpf_target *target, rbl_bpf_event *event) {
    rbl_u64 base = event->thread ? send_vm_stack(event, target) : 0;
    bool whole = config->native || (target->zjit_entry && word_at(target->zjit_entry, 0));
    rbl_u64 sp = event->kind != RBL_BPF_CALL || whole ? send_registers(event, config->register_bytes) : 0;
    if (whole) send_native_stack(event, sp, base);
    if (!whole && sp && event->gvl_state == RBL_BPF_HELD) send_stack_top(event, sp);
    if (config->native) event->checked_at = check_build_ids(event->pid);
    if (event->kind == RBL_BPF_TICK && event->gvl_state == RBL_BPF_HELD) send_queue(event, target);
}

static __always_inline thread_state *thread_state_for(rbl_u32 tid) {
    static const thread_state BLANK;
    thread_state *known = bpf_map_lookup_elem(&thread_states, &tid);
    if (known) return known;
    bpf_map_update_elem(&thread_states, &tid, &BLANK, BPF_NOEXIST);
    return bpf_map_lookup_elem(&thread_states, &tid);
}

static __always_inline rbl_u64 burst_of(rbl_u32 kind) {
    return kind == RBL_BPF_TICK     ? RBL_BPF_TICK_BURST
           : kind == RBL_BPF_SWITCH ? RBL_BPF_SWITCH_BURST
                                    : RBL_BPF_CALL_BURST;
}

static __always_inline rbl_bpf_budget *budget_for(rbl_u32 purpose) {
    return bpf_map_lookup_elem(&budgets, &purpose);
}

/* Whether to send an event, given that the event budget allows more from `opens`. Ticks and returns are always sent:
 * the interval bounds the ticks, and the calls bound the returns. A thread's first switch over budget is sent, to say
 * how long the thread is muted. That event is charged too, so the more threads there are, the longer each is muted. */
static __always_inline bool may_send_event(rbl_bpf_target *target, thread_state *known, rbl_u32 kind, rbl_u64 now,
                                           rbl_u64 opens) {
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

/* Fills in the event's Ruby thread, and `fault` if no stack is to be copied. Returns whether the reader needs the
 * event: it must get one event after a Ruby thread has left its OS thread. */
static __always_inline bool inspect(const rbl_bpf_control *config, const rbl_bpf_target *target, thread_state *known,
                                    rbl_bpf_event *event, bool in_budget) {
    bool was_rubys = known->thread;
    if (event->kind != RBL_BPF_RETURN) find_thread(target, known, event, in_budget);
    event->thread = known->thread;
    event->ractor_addr = known->ractor_addr;
    bool unidentified = !known->thread && !known->foreign;
    bool followed = known->thread || unidentified || config->native;
    known->in_call = followed && event->kind == RBL_BPF_CALL;
    if (event->kind != RBL_BPF_RETURN)
        event->gvl_state = (rbl_u8)gvl_state_of(target, event->thread, event->ractor_addr);
    if (unidentified && !was_rubys) {
        event->fault = RBL_BPF_UNIDENTIFIED;
    } else if (event->kind == RBL_BPF_RETURN || !(known->thread || config->native) ||
               (event->kind == RBL_BPF_SWITCH && !config->sleeps)) {
        event->fault = RBL_BPF_UNWANTED;
    } else if (!in_budget) {
        event->fault = RBL_BPF_BACKING_OFF;
    }
    return followed || was_rubys || event->kind == RBL_BPF_TICK;
}

static __always_inline void send_event(const rbl_bpf_control *config, rbl_bpf_target *target, rbl_bpf_event *event) {
    rbl_u64 flags = must_wake(config, target, event) ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
    event->dropped = target->dropped;
    event->cost = (rbl_u32)(bpf_ktime_get_ns() - event->time);
    if (bpf_ringbuf_output(&ring, event, sizeof *event, flags) != 0 && event->kind != RBL_BPF_RETURN) {
        __sync_fetch_and_add(&target->dropped, 1);
    }
}

static __always_inline int report(const rbl_u32 kind, rbl_u32 call) {
    const rbl_bpf_control *config = settings();
    if (!config) return 0;
    const struct task_struct *task = bpf_get_current_task_btf();
    bool outermost = config->pid_namespace == FIRST_NAMESPACE;
    rbl_u64 ids = bpf_get_current_pid_tgid();
    rbl_u32 pid = outermost ? (rbl_u32)(ids >> 32)
                            : id_within((rbl_u64)BPF_CORE_READ(task, group_leader, thread_pid), config->pid_namespace);
    rbl_bpf_target *target = bpf_map_lookup_elem(&targets, &pid);
    if (!target) return 0;

    thread_state *known = thread_state_for((rbl_u32)ids);
    if (!known || (kind == RBL_BPF_RETURN && !known->in_call)) return 0;
    rbl_u64 now = bpf_ktime_get_ns();
    rbl_bpf_budget *events = budget_for(RBL_BPF_OTHER_EVENTS);
    if (!events || !may_send_event(target, known, kind, now, rbl_bpf_budget_opens(*events, burst_of(kind)))) return 0;
    rbl_bpf_budget *copies = budget_for(kind == RBL_BPF_TICK ? RBL_BPF_TICK_COPIES : RBL_BPF_OTHER_COPIES);
    if (!copies) return 0;

    rbl_bpf_event event = {.kind = kind, .time = now, .muted_until = known->muted_until, .pid = pid, .call = call};
    bool muted = kind == RBL_BPF_SWITCH && now < known->muted_until;
    bool in_budget = kind != RBL_BPF_RETURN && !muted && now >= rbl_bpf_budget_opens(*copies, burst_of(kind));
    describe(&event, outermost, config->pid_namespace);
    bool useful = inspect(config, target, known, &event, in_budget);
    if (!event.fault) copy(config, target, &event);
    rbl_u64 copying = in_budget ? bpf_ktime_get_ns() - now : 0;
    if (useful) send_event(config, target, &event);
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
    const rbl_bpf_control *config = settings();
    rbl_u64 call = context->args[1];
    bool wanted = config && call < RBL_BPF_CALLS && config->calls[call / 64] >> call % 64 & 1;
    return wanted ? report(RBL_BPF_CALL, (rbl_u32)call) : 0;
}

SEC("raw_tp/sys_exit")
int rblens_return(void *context) {
    (void)context;
    return report(RBL_BPF_RETURN, 0);
}
