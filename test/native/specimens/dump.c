/* Traps in a leaf function, and writes its registers and then its stack to stdout. It is built for each architecture.
 */
#include "elf/registers.h"

#include <alloca.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static volatile size_t sink = 100;

static void on_trap(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    rbl_registers registers;
    rbl_registers_of_context(context, &registers);
    uint64_t sp = rbl_registers_sp(&registers);
    const void *stack = (const void *)(uintptr_t)sp; // NOLINT(performance-no-int-to-ptr)
    _exit(write(STDOUT_FILENO, &registers, sizeof registers) < 0 ||
          write(STDOUT_FILENO, stack, getauxval(AT_RANDOM) - sp) < 0);
}

__attribute__((noinline)) static void dump_leaf(void) {
    if (sink++) __builtin_trap();
}

static inline __attribute__((always_inline)) void dump_inlined(void) {
    dump_leaf();
    sink++;
}

/* Its frame can be found only through the frame pointer. */
__attribute__((noinline)) static void dump_growing(void) {
    volatile char *room = alloca(sink);
    room[sink - 1] = 1;
    dump_inlined();
    sink += (size_t)room[0];
}

__attribute__((noinline)) static void dump_recursive(int depth) {
    if (depth > 1) dump_recursive(depth - 1);
    if (depth == 1) dump_growing();
    sink++;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO};
    sigaction(SIGILL, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    dump_recursive((int)sink / 33);
    return 1;
}
