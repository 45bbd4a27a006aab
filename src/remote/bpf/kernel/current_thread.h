/* Finds the Ruby thread that runs on the current OS thread, and its GVL state. */
#ifndef RBL_REMOTE_BPF_KERNEL_CURRENT_THREAD_H
#define RBL_REMOTE_BPF_KERNEL_CURRENT_THREAD_H

#include "remote/bpf/kernel/kernel_types.h"
#include "vm/vm_flags.h"

enum { NODE_NEXT = 0, NODE_PREVIOUS = RBL_WORD, STATUS_MASK = 3, MAX_THREADS = 1 << 14 };

/* A search has at most this many steps among the Ractors' holders, and as many among the threads. */
enum { SEARCH_STEPS = 256 };

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_THREADS);
    __type(key, rbl_bpf_hint_key);
    __type(value, rbl_bpf_hint);
} hints SEC(".maps");

/* After a search that failed, as it does on a library's thread, the next search waits this many times the failed one's
 * duration. */
enum { SEARCH_BACKOFF = 200 };

/* What is remembered of a native thread. */
typedef struct {
    rbl_u64 thread, ractor_addr;
    rbl_u64 next_search, muted_until;
    bool foreign; /* a whole search found no Ruby thread on it */
    bool in_call;
} thread_state;

typedef struct {
    const rbl_bpf_target *target;
    rbl_u64 ractor_link, thread_node;
    rbl_u64 ractor_addr, found;
    rbl_u32 inner;
} search;

VERIFIED_ONCE int runs_here(const rbl_bpf_target *target, rbl_u64 thread, rbl_u32 inner) {
    if (!target) return false;
    rbl_u64 native = target->th_native < 0 ? thread : word_at(thread, target->th_native);
    rbl_u32 tid = bits_at(word_at(native, target->native_pthread), (rbl_u32)target->pthread_tid * 8);
    return tid == inner && word_at(thread, target->th_vm) == target->vm &&
           word_at(word_at(thread, target->th_ec), target->ec_stack);
}

VERIFIED_ONCE rbl_u64 holder_of(const rbl_bpf_target *target, rbl_u64 ractor_addr) {
    return !target || (target->ractor_held >= 0 && !word_at(ractor_addr, target->ractor_held))
               ? 0
               : word_at(ractor_addr, target->ractor_holder);
}

/* Before 3.0 the VM stands in for the only Ractor. */
static __noinline bool enter_next_ractor(search *at) {
    const rbl_bpf_target *target = at->target;
    rbl_u64 head = target->vm + (rbl_u64)target->vm_ractors;
    if (target->vm_ractors < 0 && at->ractor_link) return false;
    at->ractor_link =
        target->vm_ractors < 0 ? target->vm : word_at(at->ractor_link ? at->ractor_link : head, NODE_NEXT);
    at->ractor_addr = target->vm_ractors < 0 ? target->vm : at->ractor_link - (rbl_u64)target->ractor_node;
    at->thread_node = at->ractor_addr + (rbl_u64)target->ractor_threads;
    return at->ractor_link && at->ractor_link != head;
}

static long try_next_holder(rbl_u32 step, search *at) {
    (void)step;
    if (!enter_next_ractor(at)) return true;
    rbl_u64 thread = holder_of(at->target, at->ractor_addr);
    if (runs_here(at->target, thread, at->inner)) at->found = thread;
    return at->found ? true : false;
}

/* Searches from the newest thread to the oldest. */
static long try_next_thread(rbl_u32 step, search *at) {
    (void)step;
    at->thread_node = word_at(at->thread_node, NODE_PREVIOUS);
    if (!at->thread_node || at->thread_node == at->ractor_addr + (rbl_u64)at->target->ractor_threads) {
        return enter_next_ractor(at) ? false : true;
    }
    rbl_u64 thread = at->thread_node - (rbl_u64)at->target->th_node;
    if (!runs_here(at->target, thread, at->inner)) return false;
    at->found = thread;
    return true;
}

/* True if the hint says that the native thread is a library's. */
static __always_inline bool try_hint(search *at, rbl_u32 pid) {
    const rbl_bpf_hint *hint = bpf_map_lookup_elem(&hints, &(rbl_bpf_hint_key){pid, at->inner});
    if (hint && runs_here(at->target, hint->thread, at->inner))
        at->found = hint->thread, at->ractor_addr = hint->ractor_addr;
    return hint && !hint->thread;
}

/* Unless `thorough`, only the hint and the first Ractor's holder are tried. */
VERIFIED_ONCE int find_thread(const rbl_bpf_target *target, thread_state *known, const rbl_bpf_event *event,
                              int thorough) {
    if (!target || !known || !event || runs_here(target, known->thread, event->inner)) return 0;
    search at = {.target = target, .inner = event->inner};
    bool library = try_hint(&at, event->pid);
    if (!at.found) bpf_loop(thorough ? SEARCH_STEPS : 1, try_next_holder, &at, 0);
    if (!at.found && thorough && event->time >= known->next_search) {
        at.ractor_link = at.thread_node = 0;
        known->foreign = bpf_loop(SEARCH_STEPS, try_next_thread, &at, 0) < SEARCH_STEPS || library;
        if (!at.found) known->next_search = event->time + SEARCH_BACKOFF * (bpf_ktime_get_ns() - event->time);
    }
    if (at.found) known->foreign = false;
    known->thread = at.found;
    known->ractor_addr = at.found ? at.ractor_addr : 0;
    return 0;
}

/* A node that was taken out of its list still points into it, but nothing there points back. */
static __always_inline bool is_queued(const rbl_bpf_target *target, rbl_u64 thread) {
    if (target->ractor_waiters < 0) return false;
    rbl_u64 node = thread + (rbl_u64)target->th_wait_node;
    rbl_u64 next = word_at(node, NODE_NEXT);
    return next != node && word_at(next, NODE_PREVIOUS) == node;
}

VERIFIED_ONCE int gvl_state_of(const rbl_bpf_target *target, rbl_u64 thread, rbl_u64 ractor_addr) {
    if (!target || !thread) return RBL_BPF_RELEASED;
    if (holder_of(target, ractor_addr) == thread) return RBL_BPF_HELD;
    bool runnable = (bits_at(thread, (rbl_u32)target->th_status_bit) & STATUS_MASK) == RBL_THREAD_RUNNABLE &&
                    !word_at(thread, target->th_blocking_region);
    return runnable || is_queued(target, thread) ? RBL_BPF_WAITING : RBL_BPF_RELEASED;
}

#endif
