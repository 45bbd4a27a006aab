/* Copies a thread's stacks to the ring, as they lie in memory. It follows no pointer into the heap. */
#ifndef RBL_REMOTE_BPF_KERNEL_COPY_STACKS_H
#define RBL_REMOTE_BPF_KERNEL_COPY_STACKS_H

#include "remote/bpf/cpu_budget.h"
#include "remote/bpf/kernel/current_thread.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RBL_BPF_RING);
} ring SEC(".maps");

/* Room in the ring is reserved in sizes that the verifier can see. */
enum {
    TINY_SEGMENT = 128,
    SMALL_SEGMENT = 512,
    MIDDLE_SEGMENT = 1536,
    PAGE = 4096,
    LARGE_SEGMENT = 16384,
    MAX_SEGMENTS = RBL_BPF_MAX_STACK / LARGE_SEGMENT + 1
};

/* A native stack has pages that were never touched. If its end is unknown, LONGEST_HOLE such pages in a row end it. */
enum { LONGEST_HOLE = 8, FOREIGN_THREAD_STACK = 64 << 10 };

typedef struct {
    rbl_bpf_event *event;
    rbl_u64 at, end;
    rbl_u64 last_read; /* an address, since a count of holes would make the verifier explore every page */
    rbl_u32 range;
    bool bounded;
} transfer;

static __always_inline bool is_out_of_time(rbl_bpf_event *event) {
    if (bpf_ktime_get_ns() - event->time < RBL_BPF_LONGEST_RUN) return false;
    event->fault = RBL_BPF_BACKING_OFF;
    return true;
}

/* The last eighth of the ring buffer is kept for events, which report what was lost. */
static __always_inline rbl_bpf_part *reserve(transfer *state, const rbl_u64 room, rbl_u64 len) {
    bool crowded = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) / 8 * 7;
    rbl_bpf_part *part = crowded ? NULL : bpf_ringbuf_reserve(&ring, sizeof *part + room, 0);
    if (!part) return state->event->fault = RBL_BPF_FULL, NULL;
    *part = (rbl_bpf_part){RBL_BPF_PART, state->event->tid, state->event->time, state->at, state->range, (rbl_u32)len};
    return part;
}

/* False when the memory is not there. */
static __always_inline bool send_within(transfer *state, const rbl_u64 room, rbl_u64 len) {
    __asm__ volatile("" : "+r"(len));
    if (len > room) len = room;
    rbl_bpf_part *part = reserve(state, room, len);
    if (!part) return true;
    bool read = bpf_probe_read_user(part + 1, (rbl_u32)len, pointer(state->at)) == 0;
    if (read) {
        bpf_ringbuf_submit(part, BPF_RB_NO_WAKEUP);
    } else {
        bpf_ringbuf_discard(part, BPF_RB_NO_WAKEUP);
    }
    state->at += len;
    return read;
}

static long send_segment(rbl_u32 step, transfer *state) {
    if (state->event->fault || state->at >= state->end || (step && is_out_of_time(state->event))) return true;
    rbl_u64 left = state->end - state->at;
    bool read = left <= TINY_SEGMENT     ? send_within(state, TINY_SEGMENT, left)
                : left <= SMALL_SEGMENT  ? send_within(state, SMALL_SEGMENT, left)
                : left <= MIDDLE_SEGMENT ? send_within(state, MIDDLE_SEGMENT, left)
                : left <= PAGE           ? send_within(state, PAGE, left)
                                         : send_within(state, LARGE_SEGMENT, left);
    if (!read) state->event->fault = RBL_BPF_UNREADABLE;
    return false;
}

VERIFIED_ONCE long send(rbl_bpf_event *event, rbl_u32 range, rbl_u64 address, rbl_u64 len) {
    transfer state = {.event = event, .at = address, .end = address + len, .range = range};
    return event ? bpf_loop(MAX_SEGMENTS, send_segment, &state, 0) : 0;
}

static long send_page(rbl_u32 step, transfer *state) {
    (void)step;
    bool ended = !state->bounded && state->at - state->last_read > (rbl_u64)LONGEST_HOLE * PAGE;
    if (state->event->fault || state->at >= state->end || ended || is_out_of_time(state->event)) return true;
    rbl_u64 len = PAGE - state->at % PAGE;
    if (send_within(state, PAGE, len < state->end - state->at ? len : state->end - state->at))
        state->last_read = state->at;
    return false;
}

/* Ruby puts the VM stack, which begins at `base`, on the native stack of a thread or a fiber, near the root. */
VERIFIED_ONCE long send_native_stack(rbl_bpf_event *event, rbl_u64 sp, rbl_u64 base) {
    if (!event) return 0;
    bool bounded = base > sp && base - sp <= RBL_BPF_MAX_NATIVE_STACK;
    rbl_u64 end = bounded ? base : sp + (event->thread ? RBL_BPF_MAX_NATIVE_STACK : FOREIGN_THREAD_STACK);
    transfer state = {
        .event = event, .at = sp, .end = end, .last_read = sp, .range = RBL_BPF_NATIVE_STACK, .bounded = bounded};
    return bpf_loop(RBL_BPF_MAX_NATIVE_STACK / PAGE + 1, send_page, &state, 0);
}

/* As much of the native stack as vm/jit_pc.h reads, if it is all there. */
VERIFIED_ONCE int send_stack_top(rbl_bpf_event *event, rbl_u64 sp) {
    transfer state = {.event = event, .at = sp, .range = RBL_BPF_NATIVE_STACK};
    return event && !event->fault && send_within(&state, SMALL_SEGMENT, SMALL_SEGMENT);
}

/* Sends the user registers, and returns the stack pointer. */
VERIFIED_ONCE rbl_u64 send_registers(rbl_bpf_event *event, rbl_u64 len) {
    enum { X86_64_BYTES = 21 * RBL_WORD, X86_64_SP = 19, ARM64_SP = 31 };
    transfer state = {.event = event, .range = RBL_BPF_REGISTERS};
    __asm__ volatile("" : "+r"(len));
    if (len > SMALL_SEGMENT) len = SMALL_SEGMENT;
    rbl_bpf_part *part = !event || event->fault ? NULL : reserve(&state, SMALL_SEGMENT, len);
    if (!part) return 0;
    rbl_u64 *words = (rbl_u64 *)(part + 1);
    bpf_probe_read_kernel(words, (rbl_u32)len, pointer((rbl_u64)bpf_task_pt_regs(bpf_get_current_task_btf())));
    rbl_u64 sp = words[len == X86_64_BYTES ? X86_64_SP : ARM64_SP];
    bpf_ringbuf_submit(part, BPF_RB_NO_WAKEUP);
    return sp;
}

/* From 3.3 a sleeping thread can join the GVL's queue without waking, so the queue is sent with the holder's tick. */
VERIFIED_ONCE int send_queue(rbl_bpf_event *event, const rbl_bpf_target *target) {
    if (!event || !target) return 0;
    rbl_u64 head = event->ractor_addr + (rbl_u64)target->ractor_waiters;
    rbl_u64 node = target->ractor_waiters < 0 ? 0 : word_at(head, NODE_PREVIOUS);
    transfer state = {.event = event, .range = RBL_BPF_QUEUE};
    rbl_bpf_part *part = node && node != head && !event->fault ? reserve(&state, SMALL_SEGMENT, 0) : NULL;
    if (!part) return 0;
    for (rbl_u32 i = 0; i < RBL_BPF_WAITERS && node && node != head; i++) {
        ((rbl_u64 *)(part + 1))[i] = node - (rbl_u64)target->th_wait_node;
        part->len += RBL_WORD;
        node = word_at(node, NODE_PREVIOUS);
    }
    bpf_ringbuf_submit(part, BPF_RB_NO_WAKEUP);
    return 0;
}

typedef struct {
    const rbl_bpf_target *target;
    rbl_bpf_event *event;
    rbl_u64 base, top, end, cfp;
    rbl_u64 values;
} vm_stack;

/* Values are needed up to the highest environment that is still on the stack. */
static long try_next_frame(rbl_u32 step, vm_stack *stack) {
    if (stack->cfp >= stack->end || (step && is_out_of_time(stack->event))) return true;
    rbl_u64 ep = word_at(stack->cfp, stack->target->cfp_ep);
    stack->cfp += (rbl_u64)stack->target->cfp_size;
    if (ep < stack->base || ep >= stack->top) return false;
    stack->values = ep - stack->base + RBL_WORD;
    return true;
}

/* The GC's counters are sent first, so that they are never newer than the frames. Returns where the VM stack begins. */
VERIFIED_ONCE rbl_u64 send_vm_stack(rbl_bpf_event *event, const rbl_bpf_target *target) {
    enum { MAX_HEAP_FRAMES = 1 << 14 };
    if (!event || !target) return 0;
    rbl_u64 ec = word_at(event->thread, target->th_ec);
    vm_stack stack = {
        .target = target, .event = event, .base = word_at(ec, target->ec_stack), .top = word_at(ec, target->ec_cfp)};
    stack.end = stack.base + word_at(ec, target->ec_stack_words) * RBL_WORD;
    stack.cfp = stack.top;
    if (stack.top < stack.base || stack.top > stack.end) return event->fault = RBL_BPF_UNREADABLE, 0;
    bpf_loop(MAX_HEAP_FRAMES, try_next_frame, &stack, 0);
    if (stack.end - stack.top + stack.values > RBL_BPF_MAX_STACK) return event->fault = RBL_BPF_FULL, 0;
    send(event, RBL_BPF_GC, target->objspace + target->gc_counters.first, target->gc_counters.len);
    send(event, RBL_BPF_RACTOR, event->ractor_addr + target->ractor.first, target->ractor.len);
    send(event, RBL_BPF_THREAD, event->thread + target->thread.first, target->thread.len);
    send(event, RBL_BPF_CONTEXT, ec + target->context.first, target->context.len);
    send(event, RBL_BPF_FRAMES, stack.top, stack.end - stack.top);
    send(event, RBL_BPF_VALUES, stack.base, stack.values);
    return stack.base;
}

#endif
