/* Walks a thread's control frames, doing work only for those that changed since the last walk. All is signal-safe. */
#ifndef RBL_VM_STACK_WALKER_H
#define RBL_VM_STACK_WALKER_H

#include "vm/vm_memory.h"

/* Past this many control frames the middle is left out: half are kept at the root, and half at the leaf. */
enum { RBL_MAX_FRAMES = 1 << 14 };

/* A Ruby frame has an iseq, and a C method only a method. A frame with neither is not shown, unless its pc is
 * RBL_PC_TRUNCATED. */
typedef struct {
    rbl_addr iseq, method;
    rbl_addr pc; /* 0 when it cannot be trusted */
} rbl_vm_frame;

enum { RBL_PC_TRUNCATED = 1 };

/* Set in a leaf's pc that was read between safe points, where it may be a jump's target. See rbl_vm_may_have_jumped. */
enum { RBL_PC_RUNNING = 2 };

/* A control frame before it is classified: enough to tell that it has not changed. */
typedef struct {
    rbl_addr pc, iseq, method_slot, parent_slot;
} rbl_vm_raw_frame;

/* Where one fiber's control frames are. They grow down from `root`, which is a dummy, to `top`. */
typedef struct {
    rbl_addr ec, root, top;
    rbl_addr true_pc; /* unless 0, the top frame's pc, which the caller knows though that frame is compiled */
    bool running;     /* the top frame was not at a safe point */
} rbl_vm_stack;

/* The last walk, root first. The caller owns both arrays, of RBL_MAX_FRAMES each, and must set `depth` to 0 after
 * any GC, since addresses are reused. */
typedef struct {
    rbl_vm_raw_frame *raw;
    rbl_vm_frame *frames;
    uint32_t depth;
    uint32_t kept; /* how many frames at the root it shares with the walk before it */
} rbl_vm_walk;

/* False when the thread has no stack: it is starting, is exiting, or is between two fibers. */
bool rbl_vm_stack_of(const rbl_vm *vm, rbl_addr thread, rbl_vm_stack *out);
bool rbl_vm_stack_of_context(const rbl_vm *vm, rbl_addr ec, rbl_vm_stack *out);

/* The control frame below the innermost run of frames of `receiver`; 0 if it has none near the top. */
rbl_addr rbl_vm_caller_of_receiver(const rbl_vm *vm, const rbl_vm_stack *stack, rbl_addr receiver);

/* From Ruby 4.1, ZJIT leaves the pc and iseq of a control frame unwritten. They are in a JITFrame, which never changes,
 * and whose address is in a slot on the native stack, just below the frame's jit_return. */
static inline bool rbl_vm_has_jit_frames(const rbl_vm *vm) {
    return vm->layout->jit_frame_iseq >= 0 && rbl_vm_runs_zjit(vm);
}

/* The address of that slot; 0 if the control frame has none. */
rbl_addr rbl_vm_jit_frame_slot(const rbl_vm *vm, rbl_addr cfp);

/* The one way to read a frame's pc and iseq. */
rbl_vm_raw_frame rbl_vm_raw_frame_at(const rbl_vm *vm, rbl_addr cfp);

/* Whether it is a Ruby frame that a JIT may be running. Its pc is then right only while it is in a call. */
bool rbl_vm_frame_is_compiled(const rbl_vm *vm, rbl_addr cfp);

static inline rbl_addr rbl_vm_receiver(const rbl_vm *vm, rbl_addr cfp) {
    return rbl_vm_word(vm, cfp, vm->layout->cfp_ep - RBL_SELF_BEFORE_EP);
}

/* Brings `walk` up to date. `top_pc`, unless 0, is where the top frame was when it was sampled. False when a frame is
 * torn; then, and if a fault abandons the walk, `walk` is left empty. */
bool rbl_vm_walk_stack(const rbl_vm *vm, const rbl_vm_stack *stack, rbl_addr top_pc, rbl_vm_walk *walk);

/* What ties a control frame to the native stack. */
typedef struct {
    rbl_addr function; /* of a C method or a C block; else 0 */
    bool executes;     /* a call of rb_vm_exec was made to run it */
} rbl_vm_entry;

/* Fills in an entry for each frame of a walk of `stack`. The first `known` have their C methods' functions already. */
void rbl_vm_walk_entries(const rbl_vm *vm, const rbl_vm_stack *stack, const rbl_vm_walk *walk, uint32_t known,
                         rbl_vm_entry *entries);

/* A hash that changes when the stack does. It reads no object, so it may run while the heap is being compacted. */
uint64_t rbl_vm_stack_signature(const rbl_vm *vm, const rbl_vm_stack *stack);

#endif
