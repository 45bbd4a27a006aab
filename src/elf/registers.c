#include "elf/registers.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The index of each DWARF register, and last of the pc, in a signal context and in the kernel's register set. */
#if defined(__x86_64__)
static const uint8_t IN_CONTEXT[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16};
static const uint8_t IN_SET[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16};
enum { SET_WORDS = 27, FIRST_IN_CONTEXT = 0 };
#else
static const uint8_t IN_SET[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                                 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};
#define IN_CONTEXT IN_SET
enum { SET_WORDS = 34, FIRST_IN_CONTEXT = 1 };
#endif

enum { COUNT = sizeof IN_SET - 1, ARCH = RBL_HOST_ARCH % RBL_ARCHES };

rbl_registers rbl_registers_at(uint64_t pc, uint64_t sp) {
    rbl_registers registers = {.pc = pc, .known = 1U << RBL_ABIS[ARCH].sp, .arch = ARCH};
    registers.values[RBL_ABIS[ARCH].sp] = sp;
    return registers;
}

static void gather(const char *words, const uint8_t *places, rbl_registers *out) {
    *out = (rbl_registers){.known = UINT32_MAX >> (RBL_REG_COUNT - COUNT), .arch = ARCH};
    for (size_t i = 0; i <= COUNT; i++) {
        memcpy(i < COUNT ? &out->values[i] : &out->pc, words + places[i] * sizeof out->pc, sizeof out->pc);
    }
}

void rbl_registers_of_context(const void *context, rbl_registers *out) {
    gather((const char *)&((const ucontext_t *)context)->uc_mcontext + FIRST_IN_CONTEXT * sizeof out->pc, IN_CONTEXT,
           out);
}

bool rbl_registers_of_kernel(rbl_text set, rbl_registers *out) {
    if (set.len < SET_WORDS * sizeof out->pc) return false;
    gather(set.bytes, IN_SET, out);
    return true;
}

/* /proc/PID/task/TID/syscall says "running", or ends with the stack pointer and the pc. */
bool rbl_registers_of_sleeper(int directory, pid_t tid, rbl_registers *out) {
    char text[256];
    (void)snprintf(text, sizeof text, "task/%ld/syscall", (long)tid);
    int fd = openat(directory, text, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    if (fd >= 0) close(fd);
    text[rbl_max(len, 0)] = '\0';
    const char *pc = strrchr(text, ' ');
    const char *sp = pc ? memrchr(text, ' ', (size_t)(pc - text)) : NULL;
    if (sp) *out = rbl_registers_at(strtoull(pc, NULL, 16), strtoull(sp, NULL, 16));
    return sp && out->pc;
}
