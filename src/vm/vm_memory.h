/* One Ruby VM, and the one way to read its memory. All that is read is untrusted: no function in src/vm loops without
 * a bound, and each checks an object's type before it uses it. */
#ifndef RBL_VM_VM_MEMORY_H
#define RBL_VM_VM_MEMORY_H

#include "base/common.h"
#include "vm/layout.h"
#include "vm/vm_flags.h"

#include <stdatomic.h>
#include <string.h>

typedef uint64_t rbl_addr;

enum { RBL_LOWEST_ADDRESS = 4096 };

typedef struct {
    /* Copies memory, or fails. NULL reads our own memory directly: then a bad address faults, and the caller must be
     * ready for that. No function in src/vm holds a resource across a read, so each can be abandoned at one. */
    bool (*read)(void *context, rbl_addr address, void *out, size_t len);
    void *context;
    const rbl_layout *layout;
    rbl_addr address;            /* of the rb_vm_t */
    rbl_addr main_ractor;        /* or before 3.0 the VM */
    rbl_addr symbols;            /* of the global symbol table */
    const void *zjit_entry;      /* Ruby's rb_zjit_entry, or our copy of it; NULL in a Ruby without ZJIT */
    rbl_addr jit_start, jit_end; /* hold all of the JIT's code and no C code; 0 until they are known */
} rbl_vm;

static inline void *rbl_pointer(rbl_addr address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* A program can turn ZJIT on at any time, but not off. */
static inline bool rbl_vm_runs_zjit(const rbl_vm *vm) {
    return vm->zjit_entry && *(const volatile uint64_t *)vm->zjit_entry;
}

static inline bool rbl_vm_read(const rbl_vm *vm, rbl_addr address, void *out, size_t len) {
    if (address < RBL_LOWEST_ADDRESS) return false;
    if (vm->read) return vm->read(vm->context, address, out, len);
    memcpy(out, rbl_pointer(address), len);
    return true;
}

/* A fence between a read and the second read that checks it, which the compiler would otherwise leave out. */
static inline void rbl_vm_reread(void) {
    atomic_thread_fence(memory_order_acquire);
}

/* rbl_vm_word and rbl_vm_u32 yield 0 for what cannot be read. */
static inline uint64_t rbl_vm_word(const rbl_vm *vm, rbl_addr base, int64_t offset) {
    uint64_t word = 0;
    return base && rbl_vm_read(vm, base + (uint64_t)offset, &word, sizeof word) ? word : 0;
}

static inline uint32_t rbl_vm_u32(const rbl_vm *vm, rbl_addr base, int64_t offset) {
    uint32_t word = 0;
    return base && rbl_vm_read(vm, base + (uint64_t)offset, &word, sizeof word) ? word : 0;
}

/* The bits from `bit` up, for the caller to mask. */
static inline uint32_t rbl_vm_bits(const rbl_vm *vm, rbl_addr base, int32_t bit) {
    return rbl_vm_u32(vm, base, (int64_t)(bit / 32) * 4) >> (bit % 32);
}

/* An object's flags; 0 for nil, a number or any other value that is not on the heap. */
static inline uint64_t rbl_vm_flags(const rbl_vm *vm, rbl_addr value) {
    return value % RBL_WORD == 0 ? rbl_vm_word(vm, value, 0) : 0;
}

static inline bool rbl_vm_is(const rbl_vm *vm, rbl_addr value, unsigned type) {
    return (rbl_vm_flags(vm, value) & RBL_TYPE_MASK) == type;
}

static inline bool rbl_vm_is_imemo(const rbl_vm *vm, rbl_addr value, unsigned kind) {
    uint64_t flags = rbl_vm_flags(vm, value);
    return (flags & RBL_TYPE_MASK) == RBL_TYPE_IMEMO && (flags >> RBL_IMEMO_SHIFT & RBL_IMEMO_MASK) == kind;
}

#endif
