#include "inproc/stack_capture.h"

#include "base/fault_guard.h"
#include "inproc/cpu_time.h"
#include "inproc/known_stacks.h"
#include "inproc/native_frames.h"
#include "inproc/ruby_api.h"

/* A running thread's stack counts as still if its top does not move for this long, between two reads that agree. */
#define STILL_TIME (2 * RBL_US)

enum { RUNNING_READS = 6 };

typedef struct {
    rbl_inproc_thread *thread;
    rbl_stability_check *still;
    bool peeked;
    rbl_stack_cache *stack_cache;
    uint32_t moves;
    rbl_vm_fiber fiber;
    rbl_vm_stack stack;
    rbl_frame_anchors *ties;
    rbl_loss_reason loss;
} snapshot;

bool rbl_heap_is_moving(void) {
    rbl_vm_gc gc = rbl_vm_gc_state(&rbl_engine.vm);
    return gc.compacting && (gc.running || !gc.marking) && rbl_engine.compacting_gc == rb_gc_count() + 1;
}

static rbl_stack_cache *claim_stack_cache(const rbl_inproc_thread *thread) {
    for (uint32_t i = 0; i < RBL_SHARED_STACK_CACHES; i++) {
        rbl_stack_cache *stack_cache = &rbl_engine.stack_caches[(thread->slot + i) % RBL_SHARED_STACK_CACHES];
        if (!atomic_exchange_explicit(&stack_cache->busy, true, memory_order_acquire)) return stack_cache;
    }
    return NULL;
}

/* A frame's first match or read of a line wraps its method in a holder of special variables. */
static bool same_method(const rbl_vm *vm, rbl_addr slot, rbl_addr before) {
    return slot == before ||
           (rbl_vm_is_imemo(vm, slot, RBL_IMEMO_SVAR) && rbl_vm_word(vm, slot, RBL_SVAR_METHOD) == before);
}

/* A C method's frame is popped just before its safe point, and then still lies where it was. Compiled code has that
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

static bool fail(snapshot *shot, rbl_loss_reason loss) {
    shot->loss = loss;
    return false;
}

static bool walk(void *argument) {
    snapshot *shot = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_inproc_thread *thread = shot->thread;
    if (rbl_heap_is_moving()) return fail(shot, RBL_LOSS_STALE);
    if (shot->still && !shot->still(thread)) return false;
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(vm, thread->address, &stack)) return fail(shot, RBL_LOSS_NO_FRAMES);
    if (shot->peeked && !peek_holds(&thread->peek, &stack)) return false;

    rbl_addr top_pc = shot->peeked ? thread->peek.top.pc : 0;
    shot->stack = shot->peeked ? thread->peek.stack : stack;
    if (!rbl_vm_walk_stack(vm, &shot->stack, top_pc, &shot->stack_cache->walk)) return false;
    if (shot->peeked) restore_caller(&thread->peek, &shot->stack_cache->walk);
    shot->stack_cache->sent = (uint32_t)rbl_min(shot->stack_cache->sent, shot->stack_cache->walk.kept);
    shot->fiber = rbl_vm_fiber_of(vm, thread->address, &stack);
    if (!shot->still) return true;

    rbl_vm_stack after;
    rbl_vm_reread();
    return shot->still(thread) && rbl_vm_stack_of(vm, thread->address, &after) && after.top == stack.top;
}

/* What native stack there is for this Ruby stack. A thread that has sent none sends its own now. */
static rbl_native_stack_kind pair_with_native_stack(rbl_inproc_thread *thread) {
    if (!rbl_engine.native)
        return thread->native_stack == RBL_NATIVE_STACK_ON_CPU ? RBL_NATIVE_STACK_ON_CPU : RBL_NATIVE_STACK_NONE;
    if (thread->native_stack == RBL_NATIVE_STACK_UNSET && rbl_thread_is_caller(thread)) rbl_native_send(thread, NULL);
    return thread->native_stack == RBL_NATIVE_STACK_UNSET ? RBL_NATIVE_STACK_BLOCKED
                                                          : (rbl_native_stack_kind)thread->native_stack;
}

static bool find_ties(void *argument) {
    const snapshot *shot = argument;
    rbl_vm_walk_entries(&rbl_engine.vm, &shot->stack, &shot->stack_cache->walk, 0, shot->ties->entries);
    if (shot->ties->native_stack == RBL_NATIVE_STACK_BLOCKED)
        shot->ties->signature = rbl_vm_stack_signature(&rbl_engine.vm, &shot->stack) | 1;
    return true;
}

static void tie(snapshot *shot, rbl_stack_message *message, rbl_native_stack_kind native_stack) {
    rbl_inproc_thread *thread = shot->thread;
    bool busy = native_stack == RBL_NATIVE_STACK_ON_CPU;
    shot->ties = (void *)(message->frames + message->head.count);
    *shot->ties =
        (rbl_frame_anchors){.native_stack = (uint8_t)native_stack, .number = busy ? 0 : ++thread->stacks_sent};
    message->head.has_stack = true;
    if (busy) message->head.activity = thread->busy_activity;
    if (native_stack == RBL_NATIVE_STACK_INTERRUPTED && thread->pending_count)
        message->head.activity = thread->pending[thread->pending_count - 1].activity;
    if (!rbl_guarded(find_ties, shot) && !busy) shot->ties->native_stack = RBL_NATIVE_STACK_MISSED;
}

static bool send_walk(snapshot *shot) {
    rbl_native_stack_kind native_stack = pair_with_native_stack(shot->thread);
    const rbl_vm_walk *found = &shot->stack_cache->walk;
    uint32_t kept = shot->stack_cache->sent;
    uint32_t count = found->depth - kept;
    size_t len = sizeof(rbl_stack_message) + count * sizeof(rbl_vm_frame);
    if (native_stack != RBL_NATIVE_STACK_NONE) len += sizeof(rbl_frame_anchors) + found->depth * sizeof(rbl_vm_entry);
    rbl_stack_message *message = rbl_message_reserve(len);
    if (!message) return false;
    message->head = (rbl_message){.thread = shot->thread, .kind = RBL_MESSAGE_STACK, .count = count};
    message->fiber = shot->fiber;
    message->moves = shot->moves;
    message->stack_cache = (uint8_t)(shot->stack_cache - rbl_engine.stack_caches);
    message->kept = (uint16_t)kept;
    message->off_cpu = native_stack == RBL_NATIVE_STACK_BLOCKED;
    shot->stack_cache->sent = found->depth;
    memcpy(message->frames, found->frames + kept, count * sizeof(rbl_vm_frame));
    if (native_stack != RBL_NATIVE_STACK_NONE) tie(shot, message, native_stack);
    rbl_ring_commit(message, len);
    return true;
}

static void begin(snapshot *shot, rbl_stack_cache *stack_cache) {
    uint32_t gc_epoch = rbl_engine.gc_epoch;
    if (stack_cache->gc_epoch != gc_epoch || stack_cache->broken) {
        stack_cache->gc_epoch = gc_epoch;
        stack_cache->broken = false;
        stack_cache->walk.depth = 0;
    }
    shot->stack_cache = stack_cache;
    shot->moves = rbl_engine.moves;
    shot->loss = RBL_LOSS_TORN;
}

static rbl_loss_reason take(snapshot shot) {
    rbl_stack_cache *stack_cache = claim_stack_cache(shot.thread);
    if (!stack_cache) return shot.thread->native_stack = RBL_NATIVE_STACK_UNSET, RBL_LOSS_THROTTLED;
    begin(&shot, stack_cache);
    bool learns = shot.thread->native_stack != RBL_NATIVE_STACK_ON_CPU && shot.thread->peek.taken &&
                  shot.thread->peek.in_jit && !rbl_engine.signals;
    if (rbl_guarded(walk, &shot)) shot.loss = send_walk(&shot) ? RBL_LOSS_NONE : RBL_LOSS_RING_FULL;
    if (shot.loss) stack_cache->walk.depth = 0;
    if (!shot.loss && learns) rbl_known_stacks_add(rbl_stack_digest(&stack_cache->walk));
    shot.thread->native_stack = RBL_NATIVE_STACK_UNSET;
    atomic_store_explicit(&stack_cache->busy, false, memory_order_release);
    return shot.loss;
}

static bool top_stays(void *argument) {
    const snapshot *shot = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    for (int64_t until = rbl_now() + STILL_TIME; rbl_now() < until;) {
        rbl_vm_reread();
        if (rbl_vm_word(vm, shot->stack.ec, vm->layout->ec_cfp) != shot->stack.top) return false;
    }
    return true;
}

/* Where the VM publishes a frame before it fills it, a thread that is off its CPU may have stopped between the two. */
static bool stands_still(snapshot *shot, uint64_t digest) {
    if (!rbl_guarded(top_stays, shot) || !(RBL_FRAMES_ARE_FENCED || rbl_cpu_time_is_advancing(shot->thread)))
        return false;
    shot->stack_cache->walk.depth = 0;
    return rbl_guarded(walk, shot) && rbl_stack_digest(&shot->stack_cache->walk) == digest &&
           rbl_guarded(top_stays, shot);
}

/* With native frames a stack must first be seen from its own thread, which alone can give its callers in C. */
static bool read_running(snapshot *shot) {
    for (int reads = 0; reads < RUNNING_READS; reads++) {
        if (!rbl_guarded(walk, shot)) continue;
        uint64_t digest = rbl_stack_digest(&shot->stack_cache->walk);
        if (rbl_known_stacks_have(digest)) return true;
        if (!rbl_engine.native && stands_still(shot, digest)) return rbl_known_stacks_add(digest), true;
        if (rbl_known_stacks_should_learn(digest)) break;
    }
    return false;
}

bool rbl_capture_without_stopping(rbl_inproc_thread *thread) {
    snapshot shot = {.thread = thread};
    begin(&shot, &rbl_engine.stack_caches[RBL_SHARED_STACK_CACHES]);
    thread->native_stack = RBL_NATIVE_STACK_NONE;
    bool sent = read_running(&shot) && send_walk(&shot);
    thread->native_stack = RBL_NATIVE_STACK_UNSET;
    return sent;
}

rbl_loss_reason rbl_capture_stack(rbl_inproc_thread *thread, rbl_stability_check *still) {
    return take((snapshot){.thread = thread, .still = still});
}

rbl_loss_reason rbl_capture_peeked_stack(rbl_inproc_thread *thread, rbl_stability_check *still) {
    return take((snapshot){.thread = thread, .still = still, .peeked = true});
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
    thread->peek.in_jit =
        vm->zjit || (in_c ? thread->peek.compiled : jit_return >= 0 && rbl_vm_word(vm, stack.top, jit_return));
    thread->peek.stack = stack;
    return true;
}

void rbl_capture_top_frame(rbl_inproc_thread *thread) {
    thread->peek = (rbl_top_frame_note){.taken = true};
    rbl_guarded(peek, thread);
}

typedef struct {
    rbl_addr thread;
    uint64_t signature;
} signing;

static bool sign(void *argument) {
    signing *state = argument;
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(&rbl_engine.vm, state->thread, &stack)) return false;
    state->signature = rbl_vm_stack_signature(&rbl_engine.vm, &stack) | 1;
    return true;
}

uint64_t rbl_capture_signature(const rbl_inproc_thread *thread) {
    signing state = {.thread = thread->address};
    return rbl_guarded(sign, &state) ? state.signature : 0;
}
