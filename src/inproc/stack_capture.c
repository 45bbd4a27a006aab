#include "inproc/stack_capture.h"

#include "base/fault_guard.h"
#include "inproc/cpu_time.h"
#include "inproc/jit_code.h"
#include "inproc/known_stacks.h"
#include "inproc/native_frames.h"
#include "inproc/ruby_compat.h"

/* A running thread's stack counts as still if its top does not move for this long, between two reads that agree. */
#define STILL_TIME (2 * RBL_US)

enum { RUNNING_READS = 6 };

typedef struct {
    rbl_inproc_thread *thread;
    rbl_stability_check *still;
    bool peeked, running, line_sample;
    bool as_noted; /* a running stack is read up to the top that `peek` noted */
    bool in_event_loop;
    rbl_addr waiting; /* the context of a waiting fiber, to read in place of the thread's own */
    rbl_stack_cache *cache;
    uint32_t moves;
    uint64_t digest;
    rbl_vm_fiber fiber;
    rbl_vm_stack stack;
    rbl_frame_anchors *anchors;
    rbl_loss_reason loss;
} capture_state;

bool rbl_heap_is_moving(void) {
    rbl_vm_gc gc = rbl_vm_gc_state(&rbl_engine.vm);
    return gc.compacting && (gc.running || !gc.marking) &&
           rbl_engine.compacting_gc == rbl_vm_gc_count(&rbl_engine.vm) + 1;
}

static rbl_stack_cache *claim_stack_cache(const rbl_inproc_thread *thread) {
    for (uint32_t i = 0; i < RBL_SHARED_STACK_CACHES; i++) {
        rbl_stack_cache *cache = &rbl_engine.caches[(thread->slot + i) % RBL_SHARED_STACK_CACHES];
        if (!atomic_exchange_explicit(&cache->busy, true, memory_order_acquire)) return cache;
    }
    return NULL;
}

/* When a frame first sets $~ or $_, the VM replaces its method entry with an svar that points to it. */
static bool same_method(const rbl_vm *vm, rbl_addr slot, rbl_addr before) {
    return slot == before ||
           (rbl_vm_is_imemo(vm, slot, RBL_IMEMO_SVAR) && rbl_vm_word(vm, slot, RBL_SVAR_METHOD) == before);
}

/* A C method's frame is popped just before its safe point, but its memory is still intact there. Compiled code has that
 * safe point at a later instruction, though before any other call. */
static bool peek_holds(const rbl_top_frame_note *peek, const rbl_vm_stack *now) {
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_addr caller = peek->stack.top + (rbl_addr)vm->layout->cfp_size;
    if (now->ec != peek->stack.ec || now->root != peek->stack.root || caller > now->root) return false;
    if (now->top > (peek->top.iseq ? peek->stack.top : caller)) return false;
    rbl_vm_raw_frame top = rbl_vm_raw_frame_at(vm, peek->stack.top);
    rbl_vm_raw_frame below = rbl_vm_raw_frame_at(vm, caller);
    bool returned = now->top == caller && peek->compiled;
    return top.iseq == peek->top.iseq && same_method(vm, top.method_slot, peek->top.method_slot) &&
           (below.pc == peek->caller.pc || returned) && below.iseq == peek->caller.iseq &&
           (below.iseq || below.method_slot == peek->caller.method_slot);
}

static void restore_caller(const rbl_top_frame_note *peek, rbl_vm_walk *walk) {
    uint32_t caller = walk->depth - 2;
    if (walk->depth < 2 || !walk->frames[caller].iseq || walk->raw[caller].pc == peek->caller.pc) return;
    walk->frames[caller].pc = walk->raw[caller].pc = peek->caller.pc;
    if (walk->kept > caller) walk->kept = caller;
}

static bool fail(capture_state *capture, rbl_loss_reason loss) {
    capture->loss = loss;
    return false;
}

/* A JIT saves the pc before a call that may allocate or release the GVL. Otherwise only a signal's context gives the
 * pc. */
static rbl_addr true_pc(const rbl_inproc_thread *thread, rbl_addr cfp) {
    const rbl_vm *vm = &rbl_engine.vm;
    if (!rbl_vm_frame_is_compiled(vm, cfp)) return 0;
    bool released = thread->gvl_state != RBL_GVL_HELD && !thread->gvl_uncertain;
    if (released || (rbl_vm_gc_state(vm).running && rbl_vm_ractor_collects(vm, thread->ractor_addr)))
        return rbl_vm_raw_frame_at(vm, cfp).pc;
    return thread->interrupted ? rbl_jit_code_pc(cfp, thread->interrupted) : 0;
}

/* The VM has no barriers between its frames and the flags that say where a thread is. x86-64 shows another CPU's stores
 * in their order. arm64 does not, so there the stores that came before one that was just read are given time to arrive.
 */
static void await_earlier_stores(void) {
    rbl_vm_reread();
#ifndef __x86_64__
    for (int64_t until = rbl_now() + STILL_TIME; rbl_now() < until;) continue;
    rbl_vm_reread();
#endif
}

/* Before 3.3 an instruction that allocates may advance the pc only afterwards, so a GC counts too. */
static bool is_between_safe_points(const capture_state *capture) {
    const rbl_inproc_thread *thread = capture->thread;
    bool by_another_thread = capture->running || (capture->still && thread->gvl_state == RBL_GVL_HELD);
    bool in_handler = thread->interrupted || thread->native_stack == RBL_NATIVE_STACK_ON_CPU;
    return by_another_thread || in_handler || capture->peeked || rbl_vm_gc_state(&rbl_engine.vm).running;
}

static bool walk(void *argument) {
    capture_state *capture = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_inproc_thread *thread = capture->thread;
    if (rbl_heap_is_moving()) return fail(capture, RBL_LOSS_STALE);
    if (capture->still && !capture->still(thread)) return false;
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(vm, thread->address, &stack)) return fail(capture, RBL_LOSS_NO_FRAMES);
    if (capture->still) await_earlier_stores();
    if (capture->peeked && !peek_holds(&thread->peek, &stack)) return false;

    if (capture->as_noted && stack.root == thread->peek.stack.root) stack.top = thread->peek.stack.top;
    if (!capture->peeked && !capture->running) stack.true_pc = true_pc(thread, stack.top);
    if (capture->line_sample && !stack.true_pc && !RBL_FRAMES_ARE_FENCED) return false;

    rbl_addr top_pc = capture->peeked ? thread->peek.top.pc : 0;
    capture->stack = capture->peeked ? thread->peek.stack : stack;
    capture->stack.running = is_between_safe_points(capture);
    if (!rbl_vm_walk_stack(vm, &capture->stack, top_pc, &capture->cache->walk)) return false;
    if (capture->peeked) restore_caller(&thread->peek, &capture->cache->walk);
    capture->cache->sent = (uint32_t)rbl_min(capture->cache->sent, capture->cache->walk.kept);
    capture->fiber = rbl_vm_fiber_of(vm, thread->address, &stack);
    capture->in_event_loop = thread->scheduled.blocking && thread->scheduled.scheduler &&
                             stack.ec == thread->scheduled.ec &&
                             rbl_vm_caller_of_receiver(vm, &stack, thread->scheduled.scheduler);
    if (!capture->still) return true;

    rbl_vm_stack after;
    await_earlier_stores();
    return capture->still(thread) && rbl_vm_stack_of(vm, thread->address, &after) && after.top == stack.top;
}

/* A fiber that left by Fiber.yield, outside the scheduler, does not wait. The scheduler's frames are left out, so that
 * the leaf is the call that waits, as it is without a scheduler. */
static bool walk_waiting(void *argument) {
    capture_state *capture = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_stack *stack = &capture->stack;
    if (rbl_heap_is_moving() || !rbl_vm_stack_of_context(vm, capture->waiting, stack)) return false;
    rbl_addr caller = rbl_vm_caller_of_receiver(vm, stack, capture->thread->scheduled.scheduler);
    if (!caller) return false;
    if (caller < stack->root) stack->top = caller;
    stack->true_pc = rbl_vm_raw_frame_at(vm, stack->top).pc; /* a JIT saves it before a call */
    if (!rbl_vm_walk_stack(vm, stack, 0, &capture->cache->walk)) return false;
    capture->cache->sent = (uint32_t)rbl_min(capture->cache->sent, capture->cache->walk.kept);
    capture->fiber = (rbl_vm_fiber){stack->ec, stack->root};
    return true;
}

/* Chooses the kind of native stack for this Ruby stack. A thread that has sent none copies its own now. */
static rbl_native_stack_kind choose_native_stack(rbl_inproc_thread *thread) {
    if (!rbl_engine.native)
        return thread->native_stack == RBL_NATIVE_STACK_ON_CPU ? RBL_NATIVE_STACK_ON_CPU : RBL_NATIVE_STACK_NONE;
    if (thread->native_stack == RBL_NATIVE_STACK_UNSET && rbl_thread_is_caller(thread)) rbl_native_send(thread, NULL);
    return thread->native_stack == RBL_NATIVE_STACK_UNSET ? RBL_NATIVE_STACK_BLOCKED
                                                          : (rbl_native_stack_kind)thread->native_stack;
}

static bool find_anchors(void *argument) {
    const capture_state *capture = argument;
    rbl_vm_walk_entries(&rbl_engine.vm, &capture->stack, &capture->cache->walk, 0, capture->anchors->entries);
    if (capture->anchors->native_stack == RBL_NATIVE_STACK_BLOCKED)
        capture->anchors->signature = rbl_vm_stack_signature(&rbl_engine.vm, &capture->stack) | 1;
    return true;
}

static void add_anchors(capture_state *capture, rbl_stack_message *message, rbl_native_stack_kind native_stack) {
    rbl_inproc_thread *thread = capture->thread;
    bool busy = native_stack == RBL_NATIVE_STACK_ON_CPU;
    capture->anchors = (void *)(message->frames + message->head.count);
    *capture->anchors =
        (rbl_frame_anchors){.native_stack = (uint8_t)native_stack, .number = busy ? 0 : ++thread->stacks_sent};
    message->head.has_stack = true;
    if (busy) message->head.activity = thread->busy_activity;
    if (native_stack == RBL_NATIVE_STACK_INTERRUPTED && thread->pending_count)
        message->head.activity = thread->pending[thread->pending_count - 1].activity;
    if (!rbl_guarded(find_anchors, capture) && !busy) capture->anchors->native_stack = RBL_NATIVE_STACK_MISSED;
}

static bool send_walk(capture_state *capture) {
    rbl_native_stack_kind native_stack =
        capture->waiting ? RBL_NATIVE_STACK_NONE : choose_native_stack(capture->thread);
    const rbl_vm_walk *found = &capture->cache->walk;
    uint32_t kept = capture->cache->sent;
    uint32_t count = found->depth - kept;
    size_t len = sizeof(rbl_stack_message) + count * sizeof(rbl_vm_frame);
    if (native_stack != RBL_NATIVE_STACK_NONE) len += sizeof(rbl_frame_anchors) + found->depth * sizeof(rbl_vm_entry);
    rbl_stack_message *message = rbl_message_reserve(len);
    if (!message) return false;
    message->head = (rbl_message){.thread = capture->thread, .kind = RBL_MESSAGE_STACK, .count = count};
    message->fiber = capture->fiber;
    message->moves = capture->moves;
    message->cache = (uint8_t)(capture->cache - rbl_engine.caches);
    message->kept = (uint16_t)kept;
    message->line_sample = capture->line_sample;
    message->waiting = capture->waiting;
    message->in_event_loop = capture->in_event_loop;
    message->off_cpu = native_stack == RBL_NATIVE_STACK_BLOCKED;
    capture->cache->sent = found->depth;
    memcpy(message->frames, found->frames + kept, count * sizeof(rbl_vm_frame));
    if (native_stack != RBL_NATIVE_STACK_NONE) add_anchors(capture, message, native_stack);
    rbl_ring_commit(message, len);
    return true;
}

static bool find_digest(void *argument) {
    capture_state *capture = argument;
    capture->digest = rbl_stack_digest(&rbl_engine.vm, &capture->cache->walk);
    return true;
}

static bool walk_with_digest(void *argument) {
    return walk(argument) && find_digest(argument);
}

static void begin(capture_state *capture, rbl_stack_cache *cache) {
    uint32_t gc_epoch = rbl_engine.gc_epoch;
    if (cache->gc_epoch != gc_epoch || cache->broken) {
        cache->gc_epoch = gc_epoch;
        cache->broken = false;
        cache->walk.depth = 0;
    }
    capture->cache = cache;
    capture->moves = rbl_engine.moves;
    capture->loss = RBL_LOSS_TORN;
}

static rbl_loss_reason take(capture_state capture) {
    rbl_stack_cache *cache = claim_stack_cache(capture.thread);
    if (!cache) return capture.thread->native_stack = RBL_NATIVE_STACK_UNSET, RBL_LOSS_THROTTLED;
    begin(&capture, cache);
    bool learns = capture.thread->native_stack != RBL_NATIVE_STACK_ON_CPU && capture.thread->peek.taken &&
                  capture.thread->peek.in_jit && !rbl_engine.signals;
    if (capture.line_sample) learns = !rbl_engine.native;
    if (rbl_guarded(walk, &capture)) capture.loss = send_walk(&capture) ? RBL_LOSS_NONE : RBL_LOSS_RING_FULL;
    if (capture.loss) cache->walk.depth = 0;
    if (!capture.loss && learns && rbl_guarded(find_digest, &capture)) rbl_known_stacks_add(capture.digest);
    capture.thread->native_stack = RBL_NATIVE_STACK_UNSET;
    atomic_store_explicit(&cache->busy, false, memory_order_release);
    return capture.loss;
}

rbl_loss_reason rbl_capture_waiting_fiber(rbl_inproc_thread *thread, rbl_addr ec) {
    capture_state capture = {.thread = thread, .waiting = ec};
    rbl_stack_cache *cache = claim_stack_cache(thread);
    if (!cache) return RBL_LOSS_THROTTLED;
    begin(&capture, cache);
    if (rbl_guarded(walk_waiting, &capture)) capture.loss = send_walk(&capture) ? RBL_LOSS_NONE : RBL_LOSS_RING_FULL;
    if (capture.loss) cache->walk.depth = 0;
    atomic_store_explicit(&cache->busy, false, memory_order_release);
    return capture.loss;
}

static bool top_stays(void *argument) {
    const capture_state *capture = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    for (int64_t until = rbl_now() + STILL_TIME; rbl_now() < until;) {
        rbl_vm_reread();
        if (rbl_vm_word(vm, capture->stack.ec, vm->layout->ec_cfp) != capture->stack.top) return false;
    }
    rbl_vm_reread();
    return true;
}

/* Where the VM publishes a frame before filling it, a thread may be stopped between the two, even with its CPU clock
 * advancing: in an interrupt or a signal handler. Compiled code is there so often that only the thread itself can vouch
 * for its stack. */
static bool stands_still(capture_state *capture, uint64_t digest) {
    if (!RBL_FRAMES_ARE_FENCED && capture->thread->peek.in_jit) return false;
    if (!rbl_guarded(top_stays, capture) || !(RBL_FRAMES_ARE_FENCED || rbl_cpu_time_is_advancing(capture->thread)))
        return false;
    capture->cache->walk.depth = 0;
    return rbl_guarded(walk_with_digest, capture) && capture->digest == digest && rbl_guarded(top_stays, capture);
}

/* Reading a frame from another CPU delays the thread's next push, so only the first read of the stack's top is unbiased
 * for brief calls. With native frames a stack must first be sampled by its own thread, since only that thread can copy
 * its callers in C. */
static bool read_running(capture_state *capture) {
    for (int reads = 0; reads < RUNNING_READS; reads++) {
        capture->as_noted = reads == 0;
        bool walked = rbl_guarded(walk_with_digest, capture);
        capture->as_noted = false;
        if (!walked) continue;
        uint64_t digest = capture->digest;
        if (rbl_known_stacks_have(digest)) return true;
        if (!rbl_engine.native && stands_still(capture, digest)) return rbl_known_stacks_add(digest), true;
        if (rbl_known_stacks_should_learn(digest)) break;
    }
    return false;
}

bool rbl_capture_without_stopping(rbl_inproc_thread *thread) {
    capture_state capture = {.thread = thread, .running = true};
    begin(&capture, &rbl_engine.caches[RBL_SHARED_STACK_CACHES]);
    thread->native_stack = RBL_NATIVE_STACK_NONE;
    bool sent = read_running(&capture) && send_walk(&capture);
    thread->native_stack = RBL_NATIVE_STACK_UNSET;
    return sent;
}

rbl_loss_reason rbl_capture_stack(rbl_inproc_thread *thread, rbl_stability_check *still) {
    return take((capture_state){.thread = thread, .still = still});
}

/* The leaf is compiled, or is a C method that compiled code called. */
static bool is_in_jit(void *argument) {
    const rbl_inproc_thread *thread = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(vm, thread->address, &stack) || stack.top == stack.root) return false;
    bool in_c = !rbl_vm_raw_frame_at(vm, stack.top).iseq;
    return rbl_vm_frame_is_compiled(vm, stack.top + (in_c ? (rbl_addr)vm->layout->cfp_size : 0));
}

void rbl_capture_line_sample(rbl_inproc_thread *thread) {
    if (!rbl_guarded(is_in_jit, thread)) return;
    uint8_t native_stack = thread->native_stack;
    thread->native_stack = RBL_NATIVE_STACK_NONE;
    (void)take((capture_state){.thread = thread, .line_sample = true});
    thread->native_stack = native_stack;
}

rbl_loss_reason rbl_capture_peeked_stack(rbl_inproc_thread *thread, rbl_stability_check *still) {
    return take((capture_state){.thread = thread, .still = still, .peeked = true});
}

static bool peek(void *argument) {
    rbl_inproc_thread *thread = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(vm, thread->address, &stack) || stack.top == stack.root) return false;
    thread->peek.top = rbl_vm_raw_frame_at(vm, stack.top);
    thread->peek.caller = rbl_vm_raw_frame_at(vm, stack.top + (rbl_addr)vm->layout->cfp_size);
    int32_t jit_return = vm->layout->cfp_jit_return;
    thread->peek.compiled = jit_return >= 0 && rbl_vm_word(vm, stack.top, vm->layout->cfp_size + jit_return);
    bool in_c = !thread->peek.top.iseq;
    thread->peek.in_jit = rbl_vm_runs_zjit(vm) ||
                          (in_c ? thread->peek.compiled : jit_return >= 0 && rbl_vm_word(vm, stack.top, jit_return));
    stack.true_pc = true_pc(thread, stack.top);
    thread->peek.stack = stack;
    return true;
}

void rbl_capture_top_frame(rbl_inproc_thread *thread) {
    thread->peek = (rbl_top_frame_note){.taken = true};
    rbl_guarded(peek, thread);
}

static bool top_is_c(void *argument) {
    const rbl_inproc_thread *thread = argument;
    rbl_vm_stack stack;
    return rbl_vm_stack_of(&rbl_engine.vm, thread->address, &stack) && stack.top != stack.root &&
           !rbl_vm_raw_frame_at(&rbl_engine.vm, stack.top).iseq;
}

bool rbl_capture_top_is_c(const rbl_inproc_thread *thread) {
    return rbl_guarded(top_is_c, (void *)thread);
}

typedef struct {
    rbl_addr thread;
    uint64_t signature;
} signature_read;

static bool read_signature(void *argument) {
    signature_read *state = argument;
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(&rbl_engine.vm, state->thread, &stack)) return false;
    state->signature = rbl_vm_stack_signature(&rbl_engine.vm, &stack) | 1;
    return true;
}

uint64_t rbl_capture_signature(const rbl_inproc_thread *thread) {
    signature_read state = {.thread = thread->address};
    return rbl_guarded(read_signature, &state) ? state.signature : 0;
}
