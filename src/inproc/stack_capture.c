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
    rbl_stillness *still;
    bool peeked;
    rbl_lane *lane;
    uint32_t moves;
    rbl_vm_fiber fiber;
    rbl_vm_stack stack;
    rbl_stack_ties *ties;
    rbl_loss_reason loss;
} snapshot;

bool rbl_heap_is_moving(void) {
    rbl_vm_gc gc = rbl_vm_gc_state(&rbl_engine.vm);
    return gc.compacting && (gc.running || !gc.marking) && rbl_engine.compacting_gc == rb_gc_count() + 1;
}

static rbl_lane *claim_lane(const rbl_inproc_thread *thread) {
    for (uint32_t i = 0; i < RBL_SHARED_LANES; i++) {
        rbl_lane *lane = &rbl_engine.lanes[(thread->slot + i) % RBL_SHARED_LANES];
        if (!atomic_exchange_explicit(&lane->busy, true, memory_order_acquire)) return lane;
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
static bool peek_holds(const rbl_peek *peek, const rbl_vm_stack *now) {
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

static void restore_caller(const rbl_peek *peek, rbl_vm_walk *walk) {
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
    if (!rbl_vm_walk_stack(vm, &shot->stack, top_pc, &shot->lane->walk)) return false;
    if (shot->peeked) restore_caller(&thread->peek, &shot->lane->walk);
    shot->lane->sent = (uint32_t)rbl_min(shot->lane->sent, shot->lane->walk.kept);
    shot->fiber = rbl_vm_fiber_of(vm, thread->address, &stack);
    if (!shot->still) return true;

    rbl_vm_stack after;
    rbl_vm_reread();
    return shot->still(thread) && rbl_vm_stack_of(vm, thread->address, &after) && after.top == stack.top;
}

/* What native stack there is for this Ruby stack. A thread that has sent none sends its own now. */
static rbl_machine_kind pair_with_machine(rbl_inproc_thread *thread) {
    if (!rbl_engine.native) return thread->machine == RBL_MACHINE_BUSY ? RBL_MACHINE_BUSY : RBL_MACHINE_NONE;
    if (thread->machine == RBL_MACHINE_OPEN && rbl_thread_is_caller(thread)) rbl_native_send(thread, NULL);
    return thread->machine == RBL_MACHINE_OPEN ? RBL_MACHINE_ASLEEP : (rbl_machine_kind)thread->machine;
}

static bool find_ties(void *argument) {
    const snapshot *shot = argument;
    rbl_vm_walk_entries(&rbl_engine.vm, &shot->stack, &shot->lane->walk, 0, shot->ties->entries);
    if (shot->ties->machine == RBL_MACHINE_ASLEEP)
        shot->ties->signature = rbl_vm_stack_signature(&rbl_engine.vm, &shot->stack) | 1;
    return true;
}

static void tie(snapshot *shot, rbl_stack_message *message, rbl_machine_kind machine) {
    rbl_inproc_thread *thread = shot->thread;
    bool busy = machine == RBL_MACHINE_BUSY;
    shot->ties = (void *)(message->frames + message->head.count);
    *shot->ties = (rbl_stack_ties){.machine = (uint8_t)machine, .number = busy ? 0 : ++thread->stacks_sent};
    message->head.has_stack = true;
    if (busy) message->head.doing = thread->busy_doing;
    if (machine == RBL_MACHINE_INTERRUPTED && thread->owed_count)
        message->head.doing = thread->owed[thread->owed_count - 1].doing;
    if (!rbl_guarded(find_ties, shot) && !busy) shot->ties->machine = RBL_MACHINE_MISSED;
}

static bool send_walk(snapshot *shot) {
    rbl_machine_kind machine = pair_with_machine(shot->thread);
    const rbl_vm_walk *found = &shot->lane->walk;
    uint32_t kept = shot->lane->sent;
    uint32_t count = found->depth - kept;
    size_t len = sizeof(rbl_stack_message) + count * sizeof(rbl_vm_frame);
    if (machine != RBL_MACHINE_NONE) len += sizeof(rbl_stack_ties) + found->depth * sizeof(rbl_vm_entry);
    rbl_stack_message *message = rbl_message_reserve(len);
    if (!message) return false;
    message->head = (rbl_message){.thread = shot->thread, .kind = RBL_MESSAGE_STACK, .count = count};
    message->fiber = shot->fiber;
    message->moves = shot->moves;
    message->lane = (uint8_t)(shot->lane - rbl_engine.lanes);
    message->kept = (uint16_t)kept;
    message->off_cpu = machine == RBL_MACHINE_ASLEEP;
    shot->lane->sent = found->depth;
    memcpy(message->frames, found->frames + kept, count * sizeof(rbl_vm_frame));
    if (machine != RBL_MACHINE_NONE) tie(shot, message, machine);
    rbl_ring_commit(message, len);
    return true;
}

static void begin(snapshot *shot, rbl_lane *lane) {
    uint32_t gc_epoch = rbl_engine.gc_epoch;
    if (lane->gc_epoch != gc_epoch || lane->broken) {
        lane->gc_epoch = gc_epoch;
        lane->broken = false;
        lane->walk.depth = 0;
    }
    shot->lane = lane;
    shot->moves = rbl_engine.moves;
    shot->loss = RBL_LOSS_TORN;
}

static rbl_loss_reason take(snapshot shot) {
    rbl_lane *lane = claim_lane(shot.thread);
    if (!lane) return shot.thread->machine = RBL_MACHINE_OPEN, RBL_LOSS_THROTTLED;
    begin(&shot, lane);
    bool learns = shot.thread->machine != RBL_MACHINE_BUSY && shot.thread->peek.taken && shot.thread->peek.in_jit &&
                  !rbl_engine.signals;
    if (rbl_guarded(walk, &shot)) shot.loss = send_walk(&shot) ? RBL_LOSS_NONE : RBL_LOSS_RING_FULL;
    if (shot.loss) lane->walk.depth = 0;
    if (!shot.loss && learns) rbl_known_stacks_add(rbl_stack_digest(&lane->walk));
    shot.thread->machine = RBL_MACHINE_OPEN;
    atomic_store_explicit(&lane->busy, false, memory_order_release);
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
    if (!rbl_guarded(top_stays, shot) || !(RBL_FRAMES_ARE_FENCED || rbl_meter_is_turning(shot->thread))) return false;
    shot->lane->walk.depth = 0;
    return rbl_guarded(walk, shot) && rbl_stack_digest(&shot->lane->walk) == digest && rbl_guarded(top_stays, shot);
}

/* With native frames a stack must first be seen from its own thread, which alone can give its callers in C. */
static bool read_running(snapshot *shot) {
    for (int reads = 0; reads < RUNNING_READS; reads++) {
        if (!rbl_guarded(walk, shot)) continue;
        uint64_t digest = rbl_stack_digest(&shot->lane->walk);
        if (rbl_known_stacks_have(digest)) return true;
        if (!rbl_engine.native && stands_still(shot, digest)) return rbl_known_stacks_add(digest), true;
        if (rbl_known_stacks_should_learn(digest)) break;
    }
    return false;
}

bool rbl_snapshot_send_running(rbl_inproc_thread *thread) {
    snapshot shot = {.thread = thread};
    begin(&shot, &rbl_engine.lanes[RBL_SHARED_LANES]);
    thread->machine = RBL_MACHINE_NONE;
    bool sent = read_running(&shot) && send_walk(&shot);
    thread->machine = RBL_MACHINE_OPEN;
    return sent;
}

rbl_loss_reason rbl_snapshot_send(rbl_inproc_thread *thread, rbl_stillness *still) {
    return take((snapshot){.thread = thread, .still = still});
}

rbl_loss_reason rbl_snapshot_send_peeked(rbl_inproc_thread *thread, rbl_stillness *still) {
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

void rbl_snapshot_peek(rbl_inproc_thread *thread) {
    thread->peek = (rbl_peek){.taken = true};
    rbl_guarded(peek, thread);
}

typedef struct {
    rbl_addr thread;
    uint64_t signature;
} signing;

static bool sign(void *argument) {
    signing *it = argument;
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(&rbl_engine.vm, it->thread, &stack)) return false;
    it->signature = rbl_vm_stack_signature(&rbl_engine.vm, &stack) | 1;
    return true;
}

uint64_t rbl_snapshot_signature(const rbl_inproc_thread *thread) {
    signing it = {.thread = thread->address};
    return rbl_guarded(sign, &it) ? it.signature : 0;
}
