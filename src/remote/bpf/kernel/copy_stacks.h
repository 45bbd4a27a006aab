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
    TINY_PIECE = 128,
    SMALL_PIECE = 512,
    MIDDLE_PIECE = 1536,
    PAGE = 4096,
    LARGE_PIECE = 16384,
    MAX_PIECES = RBL_BPF_MAX_STACK / LARGE_PIECE + 1
};

/* A machine stack has pages that were never touched. Where its end is not known, this many in a row are taken for it.
 */
enum { LONGEST_HOLE = 8, STRANGERS_STACK = 64 << 10 };

typedef struct {
    rbl_bpf_event *event;
    rbl_u64 at, end;
    rbl_u64 last_read; /* an address: with a count of holes, the verifier would go through every page */
    rbl_u32 range;
    bool bounded;
} sending;

static __always_inline bool is_out_of_time(rbl_bpf_event *event) {
    if (bpf_ktime_get_ns() - event->time < RBL_BPF_LONGEST_RUN) return false;
    event->fault = RBL_BPF_RESTING;
    return true;
}

/* The last of the ring is kept for events, which tell what was lost. */
static __always_inline rbl_bpf_part *reserve(sending *it, const rbl_u64 room, rbl_u64 len) {
    bool crowded = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) / 8 * 7;
    rbl_bpf_part *part = crowded ? NULL : bpf_ringbuf_reserve(&ring, sizeof *part + room, 0);
    if (!part) return it->event->fault = RBL_BPF_FULL, NULL;
    *part = (rbl_bpf_part){RBL_BPF_PART, it->event->tid, it->event->time, it->at, it->range, (rbl_u32)len};
    return part;
}

/* False when the memory is not there. */
static __always_inline bool send_within(sending *it, const rbl_u64 room, rbl_u64 len) {
    __asm__ volatile("" : "+r"(len));
    if (len > room) len = room;
    rbl_bpf_part *part = reserve(it, room, len);
    if (!part) return true;
    bool read = bpf_probe_read_user(part + 1, (rbl_u32)len, pointer(it->at)) == 0;
    if (read) {
        bpf_ringbuf_submit(part, BPF_RB_NO_WAKEUP);
    } else {
        bpf_ringbuf_discard(part, BPF_RB_NO_WAKEUP);
    }
    it->at += len;
    return read;
}

static long send_piece(rbl_u32 step, sending *it) {
    if (it->event->fault || it->at >= it->end || (step && is_out_of_time(it->event))) return true;
    rbl_u64 left = it->end - it->at;
    bool read = left <= TINY_PIECE     ? send_within(it, TINY_PIECE, left)
                : left <= SMALL_PIECE  ? send_within(it, SMALL_PIECE, left)
                : left <= MIDDLE_PIECE ? send_within(it, MIDDLE_PIECE, left)
                : left <= PAGE         ? send_within(it, PAGE, left)
                                       : send_within(it, LARGE_PIECE, left);
    if (!read) it->event->fault = RBL_BPF_UNREADABLE;
    return false;
}

VERIFIED_ONCE long send(rbl_bpf_event *event, rbl_u32 range, rbl_u64 address, rbl_u64 len) {
    sending it = {.event = event, .at = address, .end = address + len, .range = range};
    return event ? bpf_loop(MAX_PIECES, send_piece, &it, 0) : 0;
}

static long send_page(rbl_u32 step, sending *it) {
    (void)step;
    bool ended = !it->bounded && it->at - it->last_read > (rbl_u64)LONGEST_HOLE * PAGE;
    if (it->event->fault || it->at >= it->end || ended || is_out_of_time(it->event)) return true;
    rbl_u64 len = PAGE - it->at % PAGE;
    if (send_within(it, PAGE, len < it->end - it->at ? len : it->end - it->at)) it->last_read = it->at;
    return false;
}

/* Ruby puts its own stack, which begins at `base`, on the native one of a thread or a fiber, near the root. */
VERIFIED_ONCE long send_machine_stack(rbl_bpf_event *event, rbl_u64 sp, rbl_u64 base) {
    if (!event) return 0;
    bool bounded = base > sp && base - sp <= RBL_BPF_MAX_MACHINE;
    rbl_u64 end = bounded ? base : sp + (event->thread ? RBL_BPF_MAX_MACHINE : STRANGERS_STACK);
    sending it = {.event = event, .at = sp, .end = end, .last_read = sp, .range = RBL_BPF_MACHINE, .bounded = bounded};
    return bpf_loop(RBL_BPF_MAX_MACHINE / PAGE + 1, send_page, &it, 0);
}

/* Returns the stack pointer, which both x86-64 and arm64 keep near the end. */
VERIFIED_ONCE rbl_u64 send_registers(rbl_bpf_event *event, rbl_u64 len) {
    enum { X86_64_BYTES = 21 * RBL_WORD, X86_64_SP = 19, ARM64_SP = 31 };
    sending it = {.event = event, .range = RBL_BPF_REGISTERS};
    __asm__ volatile("" : "+r"(len));
    if (len > SMALL_PIECE) len = SMALL_PIECE;
    rbl_bpf_part *part = !event || event->fault ? NULL : reserve(&it, SMALL_PIECE, len);
    if (!part) return 0;
    rbl_u64 *words = (rbl_u64 *)(part + 1);
    bpf_probe_read_kernel(words, (rbl_u32)len, pointer((rbl_u64)bpf_task_pt_regs(bpf_get_current_task_btf())));
    rbl_u64 sp = words[len == X86_64_BYTES ? X86_64_SP : ARM64_SP];
    bpf_ringbuf_submit(part, BPF_RB_NO_WAKEUP);
    return sp;
}

/* From 3.3 a sleeper can be put in the queue without waking, so only the holder can tell that it waits. */
VERIFIED_ONCE int send_queue(rbl_bpf_event *event, const rbl_bpf_target *target) {
    if (!event || !target) return 0;
    rbl_u64 head = event->group + (rbl_u64)target->group_waiters;
    rbl_u64 node = target->group_waiters < 0 ? 0 : word_at(head, NODE_PREVIOUS);
    sending it = {.event = event, .range = RBL_BPF_QUEUE};
    rbl_bpf_part *part = node && node != head && !event->fault ? reserve(&it, SMALL_PIECE, 0) : NULL;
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
static long try_next_frame(rbl_u32 step, vm_stack *it) {
    if (it->cfp >= it->end || (step && is_out_of_time(it->event))) return true;
    rbl_u64 ep = word_at(it->cfp, it->target->cfp_ep);
    it->cfp += (rbl_u64)it->target->cfp_size;
    if (ep < it->base || ep >= it->top) return false;
    it->values = ep - it->base + RBL_WORD;
    return true;
}

/* The collector comes first, so that its counts are never newer than the frames. Returns where the VM stack begins. */
VERIFIED_ONCE rbl_u64 send_vm_stack(rbl_bpf_event *event, const rbl_bpf_target *target) {
    enum { MAX_HEAP_FRAMES = 1 << 14 };
    if (!event || !target) return 0;
    rbl_u64 ec = word_at(event->thread, target->th_ec);
    vm_stack it = {
        .target = target, .event = event, .base = word_at(ec, target->ec_stack), .top = word_at(ec, target->ec_cfp)};
    it.end = it.base + word_at(ec, target->ec_stack_words) * RBL_WORD;
    it.cfp = it.top;
    if (it.top < it.base || it.top > it.end) return event->fault = RBL_BPF_UNREADABLE, 0;
    bpf_loop(MAX_HEAP_FRAMES, try_next_frame, &it, 0);
    if (it.end - it.top + it.values > RBL_BPF_MAX_STACK) return event->fault = RBL_BPF_FULL, 0;
    send(event, RBL_BPF_COLLECTOR, target->objspace + target->collector.first, target->collector.len);
    send(event, RBL_BPF_GROUP, event->group + target->group.first, target->group.len);
    send(event, RBL_BPF_THREAD, event->thread + target->thread.first, target->thread.len);
    send(event, RBL_BPF_CONTEXT, ec + target->context.first, target->context.len);
    send(event, RBL_BPF_FRAMES, it.top, it.end - it.top);
    send(event, RBL_BPF_VALUES, it.base, it.values);
    return it.base;
}

#endif
