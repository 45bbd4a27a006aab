/* Copies, in one system call, the parts of a thread that can change while we read: its control frames, its
 * environments, and the state of the GVL and the GC. Under ZJIT a second call copies the slots of its JITFrames. What
 * they point to on the heap is read afterwards. */
#ifndef RBL_REMOTE_VM_STACK_COPY_H
#define RBL_REMOTE_VM_STACK_COPY_H

#include "remote/ruby_process.h"
#include "vm/stack_walker.h"

/* The most that is copied of control frames and values together. A VM stack is 1 MiB by default. */
enum { RBL_MAX_COPY = 64 << 20 };

/* Where a thread's stack was last time, and how much of each end to take. Zero if nothing is known. */
typedef struct {
    rbl_addr thread, ractor_addr;
    rbl_addr ec, base, end;
    size_t frames, values;
} rbl_stack_address;

/* Zeroed at first; see rbl_copy_free. */
typedef struct {
    rbl_buf bytes, slot_bytes;
    rbl_range ranges[RBL_MAX_RANGES];
    size_t range_count;
    rbl_vm_stack stack;
    bool has_stack;
    bool holder;  /* the thread holds the GVL */
    bool partial; /* the top of the stack kept changing, and is left out */
    bool settled; /* the thread was not in the middle of pushing a frame */
} rbl_copy;

typedef struct {
    uint32_t first, len;
} rbl_window;

/* The part of each struct that a copy needs. */
typedef struct {
    rbl_window ractor, gc_counters, thread, context;
} rbl_windows;

rbl_windows rbl_copy_windows(const rbl_layout *layout);

/* A copy that the kernel made on the thread itself, some time ago. */
typedef struct {
    rbl_range ractor, gc_counters, thread, context, frames, values;
    rbl_range native_stack; /* from the stack pointer up */
    rbl_text registers;
    int64_t checked_at; /* see rbl_native_reader_unwind_copy */
    bool settled;
} rbl_stack_copy;

/* Like rbl_copy_take, but from the kernel's copy. `stack_copy` must last as long as `copy` is used. */
bool rbl_copy_adopt(rbl_copy *copy, rbl_target *target, rbl_stack_address *where, const rbl_stack_copy *stack_copy);

/* Copies a paused thread. Updates `where`, with further reads if need be, and makes the copy the overlay of the
 * target's memory. False when the thread cannot be read. */
bool rbl_copy_take(rbl_copy *copy, rbl_target *target, rbl_stack_address *where);

/* Like rbl_copy_take, for a thread that may be running. Keeps only the frames on which several copies agree. */
bool rbl_copy_take_unpaused(rbl_copy *copy, rbl_copy *scratch, rbl_target *target, rbl_stack_address *where);

/* Reads the GC's counters into the copy again. */
bool rbl_copy_refresh_gc(const rbl_copy *copy, const rbl_target *target);

void rbl_copy_free(rbl_copy *copy);

#endif
