#include "inproc/jit_code.h"

#if RBL_LINUX && defined(__x86_64__)

#include "base/file_io.h"
#include "elf/proc_maps.h"
#include "inproc/ruby_compat.h"
#include "vm/jit_pc.h"

#include <signal.h>

enum { MAX_MAPS = 64 << 20 };

static struct {
    _Atomic bool missed; /* a signal has found compiled code outside the known range */
    rbl_retry retry;
} code;

/* Exempt from ASan, since the copy includes the red zones between the interrupted code's variables. */
__attribute__((no_sanitize("address"))) static void copy_stack(rbl_addr sp, rbl_vm_cpu *cpu) {
    const volatile uint64_t *words = rbl_pointer(sp);
    for (cpu->words = 0; cpu->words < RBL_JIT_STACK_WORDS; cpu->words++) cpu->stack[cpu->words] = words[cpu->words];
}

rbl_addr rbl_jit_code_pc(rbl_addr cfp, const void *context) {
    const rbl_vm *vm = &rbl_engine.vm;
    bool known = rbl_vm_knows_jit_code(vm, cfp);
    if (!known && !atomic_exchange(&code.missed, true)) rbl_wakeup_notify_from_handler(&rbl_engine.wakeup);
    if (!known) return 0;
    const greg_t *registers = ((const ucontext_t *)context)->uc_mcontext.gregs;
    rbl_vm_cpu cpu = {
        .ip = (rbl_addr)registers[REG_RIP], .r13 = (rbl_addr)registers[REG_R13], .half_pushed = !RBL_FRAMES_ARE_FENCED};
    copy_stack((rbl_addr)registers[REG_RSP], &cpu);
    return rbl_vm_jit_pc(vm, cfp, &cpu);
}

static void read_maps(void) {
    rbl_buf text = {0};
    uint64_t start = 0;
    uint64_t end = 0;
    if (rbl_file_load("/proc/self/maps", MAX_MAPS, &text) == 0 && rbl_maps_find_jit((char *)text.items, &start, &end)) {
        /* A signal handler may be reading these. */
        rbl_engine.vm.jit_end = 0;
        atomic_thread_fence(memory_order_release);
        rbl_engine.vm.jit_start = start;
        atomic_thread_fence(memory_order_release);
        rbl_engine.vm.jit_end = end;
    }
    rbl_buf_free(&text);
}

int64_t rbl_jit_code_poll(void) {
    if (!code.missed) return INT64_MAX;
    if (!rbl_retry_is_due(&code.retry)) return code.retry.due;
    read_maps();
    rbl_retry_later(&code.retry);
    code.missed = false;
    return INT64_MAX;
}

bool rbl_jit_code_find(void) {
    if (rbl_engine.vm.jit_end) return true;
    code.missed = true;
    (void)rbl_jit_code_poll();
    return rbl_engine.vm.jit_end != 0;
}

#else

rbl_addr rbl_jit_code_pc(rbl_addr cfp, const void *context) {
    (void)cfp;
    (void)context;
    return 0;
}

int64_t rbl_jit_code_poll(void) {
    return INT64_MAX;
}

bool rbl_jit_code_find(void) {
    return false;
}

#endif
