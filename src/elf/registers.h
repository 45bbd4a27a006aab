/* A thread's registers and a copy of its stack: the unwinder's input. */
#ifndef RBL_ELF_REGISTERS_H
#define RBL_ELF_REGISTERS_H

#include "base/common.h"

#include <sys/types.h>

typedef enum { RBL_X86_64, RBL_ARM64, RBL_ARCHES } rbl_arch;

/* RBL_HOST_ARCH is RBL_ARCHES on an unsupported architecture. */
#if defined(__x86_64__)
#define RBL_HOST_ARCH RBL_X86_64
#elif defined(__aarch64__)
#define RBL_HOST_ARCH RBL_ARM64
#else
#define RBL_HOST_ARCH RBL_ARCHES
#endif

enum { RBL_REG_COUNT = 32, RBL_MAX_SAVED = 7 };

/* Registers have DWARF's numbers. */
typedef struct {
    uint8_t sp, fp;
    uint8_t saved_count, saved[RBL_MAX_SAVED]; /* callee-saved registers; last, the return address */
} rbl_abi;

static const rbl_abi RBL_ABIS[RBL_ARCHES] = {{7, 6, 7, {3, 6, 12, 13, 14, 15, 16}}, {31, 29, 2, {29, 30}}};

typedef struct {
    uint64_t pc, values[RBL_REG_COUNT];
    uint32_t known; /* a bit for each known value; the stack pointer is always known */
    uint32_t arch;  /* an rbl_arch */
} rbl_registers;

typedef struct {
    rbl_registers registers;
    rbl_text bytes; /* from the stack pointer up */
    bool rooted;    /* `bytes` ends at the VM stack; only a thread's start frames lie beyond */
} rbl_native_stack;

static inline uint64_t rbl_registers_sp(const rbl_registers *registers) {
    return registers->values[RBL_ABIS[registers->arch].sp];
}

/* The bytes from `sp` up to `end`, at most `most`; also `most` if `end` is not above `sp`. */
static inline size_t rbl_distance_up(uint64_t sp, uint64_t end, size_t most) {
    return end > sp && end - sp < most ? (size_t)(end - sp) : most;
}

/* Registers of which only the pc and the stack pointer are known. Signal-safe. */
rbl_registers rbl_registers_at(uint64_t pc, uint64_t sp);

/* From the third argument of a signal handler. Signal-safe. */
void rbl_registers_of_context(const void *context, rbl_registers *out);

/* From the general registers as ptrace and core files give them. False if there are too few. */
bool rbl_registers_of_kernel(rbl_text set, rbl_registers *out);

/* Reads the pc and stack pointer of a thread that is off CPU. `directory` is its process's /proc/PID. */
bool rbl_registers_of_sleeper(int directory, pid_t tid, rbl_registers *out);

#endif
