/* Names a frame as Ruby 3.4's backtraces do, and finds its current line. Unlike there, a block that define_method made
 * into a method has that method's name. */
#ifndef RBL_VM_FRAME_NAMES_H
#define RBL_VM_FRAME_NAMES_H

#include "base/byte_buffer.h"
#include "vm/stack_walker.h"

/* Its owner frees the two buffers, and may reuse them for one frame after another. */
typedef struct {
    rbl_buf name, path;
    int32_t first_line;
    bool handler; /* a rescue or ensure clause, shown in place of its method's frame */
} rbl_vm_function;

/* False when the frame's objects are not what they should be. It may allocate. */
bool rbl_vm_describe(const rbl_vm *vm, const rbl_vm_frame *frame, rbl_vm_function *out);

/* Whether the code is a rescue or ensure clause. */
bool rbl_vm_is_clause(const rbl_vm *vm, rbl_addr iseq);

/* 0 for a C method, and when the frame's pc is unknown or outside its code. Signal-safe. */
int32_t rbl_vm_line(const rbl_vm *vm, const rbl_vm_frame *frame);

/* Whether a jump from another line can lead to the frame's pc. Just after one, the pc is the same as during the
 * instruction before the target, which is on `line`, and which may never have run. */
bool rbl_vm_may_have_jumped(const rbl_vm *vm, const rbl_vm_frame *frame, int32_t line);

enum { RBL_PREFETCH_STEPS = 5 };

/* Prefetches step `step` of the pointer chain that rbl_vm_line reads, and with `name` that of rbl_vm_describe too. */
void rbl_vm_prefetch(const rbl_vm *vm, const rbl_vm_frame *frame, int step, bool name);

/* Whether only a major GC can free or move the frame's objects. */
bool rbl_vm_frame_is_old(const rbl_vm *vm, const rbl_vm_frame *frame);

#endif
