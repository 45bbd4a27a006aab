#include "inproc/native/native_stack_copy.h"

#include "base/fault_guard.h"
#include "inproc/native_frames.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

/* One copy may use 1/RING_SHARE of the ring buffer. If there is no room for that, only LEAF bytes are sent. */
enum { RING_SHARE = 4, LEAF = 4096, PAGE = 4096, MAX_LOADS = 1 << 14, MAX_PATH = 4096 };

static struct {
    const struct link_map *first;
    rbl_addr main_top;
} process;

void rbl_native_copy_prepare(void) {
    void *program = dlopen(NULL, RTLD_LAZY);
    if (program) (void)dlinfo(program, RTLD_DI_LINKMAP, (void *)&process.first);
    process.main_top = getauxval(AT_RANDOM);
}

/* Reads the dynamic loader's list without its lock. A library loaded at an unloaded one's address comes last, so the
 * last name is hashed too. */
static bool read_loads(void *argument) {
    rbl_library_list *loads = argument;
    uint32_t most = loads->count;
    const char *name = "";
    *loads = (rbl_library_list){0};
    for (const struct link_map *map = process.first; map && loads->count < most; map = map->l_next, loads->count++) {
        loads->digest = rbl_mix(loads->digest + map->l_addr + (uintptr_t)map->l_ld);
        name = map->l_name;
    }
    for (size_t i = 0; name && i < MAX_PATH && name[i]; i++) loads->digest = loads->digest * 31 + (uint8_t)name[i];
    return true;
}

rbl_library_list rbl_library_list_now(void) {
    rbl_library_list now = {.count = MAX_LOADS};
    return rbl_guarded(read_loads, &now) ? now : (rbl_library_list){0};
}

bool rbl_library_list_is_current(rbl_library_list loads) {
    rbl_library_list now = loads;
    return loads.count && rbl_guarded(read_loads, &now) && now.count == loads.count && now.digest == loads.digest;
}

typedef struct {
    rbl_addr thread, sp, vm_stack;
    char *room;
    size_t len;
    volatile size_t done;
} stack_copy;

static bool find_vm_stack(void *argument) {
    stack_copy *copy = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    copy->vm_stack = rbl_vm_word(vm, rbl_vm_word(vm, copy->thread, vm->layout->th_ec), vm->layout->ec_stack);
    return true;
}

/* Finds where the native stack ends. Ruby's VM stack lies near the root of a thread's or fiber's stack, and the pthread
 * struct just beyond it. Stacks do not overlap, so the nearest bound is the right one. */
static void measure(stack_copy *copy, rbl_addr top, pthread_t pthread) {
    if (copy->thread) rbl_guarded(find_vm_stack, copy);
    const rbl_addr bounds[] = {copy->vm_stack, top, (rbl_addr)(uintptr_t)pthread, process.main_top};
    copy->len = rbl_engine.ring.size / RING_SHARE;
    for (size_t i = 0; i < RBL_COUNT(bounds); i++) copy->len = rbl_distance_up(copy->sp, bounds[i], copy->len);
}

#ifdef RBL_SANITIZE
/* The stack contains ASan's red zones for our own frames, so only the destination is checked. */
__attribute__((no_sanitize("address"))) static void copy_stack(char *room, const volatile char *from, size_t len) {
    memset(room, 0, len);
    for (size_t i = 0; i < len; i++) room[i] = from[i];
}
#else
#define copy_stack memcpy
#endif

static bool copy_pages(void *argument) {
    stack_copy *copy = argument;
    for (size_t part = 0; copy->done < copy->len; copy->done += part) {
        rbl_addr from = copy->sp + copy->done;
        part = rbl_distance_up(from, (from | (PAGE - 1)) + 1, copy->len - copy->done);
        copy_stack(copy->room + copy->done, rbl_pointer(from), part);
    }
    return true;
}

bool rbl_native_copy_send(rbl_native_stack_message *message, rbl_addr top) {
    const rbl_inproc_thread *thread = message->head.thread;
    stack_copy copy = {.thread = thread ? thread->address : 0, .sp = rbl_registers_sp(&message->registers)};
    measure(&copy, top, pthread_self());
    message->loads = rbl_library_list_now();
    /* Half of the ring buffer is reserved for Ruby stacks and slices. */
    rbl_ring *ring = &rbl_engine.ring;
    if (copy.len > LEAF && rbl_ring_head(ring) - rbl_ring_tail(ring) + copy.len > ring->size / 2) copy.len = LEAF;
    rbl_native_stack_message *sent = rbl_message_reserve(sizeof *sent + copy.len);
    if (!sent) return false;
    copy.room = sent->bytes;
    rbl_guarded(copy_pages, &copy);
    message->head.kind = RBL_MESSAGE_NATIVE_STACK;
    message->head.count = (uint32_t)copy.done;
    message->rooted = copy.sp + copy.done == copy.vm_stack;
    *sent = *message;
    rbl_ring_commit(sent, sizeof *sent + copy.len);
    return true;
}

void rbl_native_copy_blocked(const rbl_inproc_thread *thread, rbl_native_stack *stack, rbl_buf *room) {
    stack_copy copy = {.thread = thread ? thread->address : 0, .sp = rbl_registers_sp(&stack->registers)};
    measure(&copy, 0, (pthread_t)0);
    copy.room = (char *)rbl_buf_room(room, copy.len);
    if (copy.room) rbl_guarded(copy_pages, &copy);
    stack->bytes = (rbl_text){copy.room, copy.done};
    stack->rooted = copy.sp + copy.done == copy.vm_stack;
}

/* The frame that this is inlined in must last until the stack is copied. */
static inline __attribute__((always_inline)) rbl_registers own_registers(void) {
    uint64_t pc = 0;
    uint64_t sp = 0;
    uint64_t fp = 0;
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0" : "=a"(pc), "=c"(sp), "=d"(fp));
#elif defined(__aarch64__)
    __asm__ volatile("mov %2, x29; mov %1, sp; adr %0, ." : "=r"(pc), "=r"(sp), "=r"(fp) : : "x30");
#endif
    rbl_registers registers = rbl_registers_at(pc, sp);
    registers.values[RBL_ABIS[registers.arch].fp] = fp;
    registers.known |= 1U << RBL_ABIS[registers.arch].fp;
    return registers;
}

void rbl_native_send(rbl_inproc_thread *thread, const void *context) {
    rbl_native_stack_message message = {.head.thread = thread};
    if (context) {
        rbl_registers_of_context(context, &message.registers);
    } else {
        message.registers = own_registers();
    }
    bool sent = rbl_native_copy_send(&message, thread->native_top);
    thread->native_stack = !sent     ? RBL_NATIVE_STACK_MISSED
                           : context ? RBL_NATIVE_STACK_INTERRUPTED
                                     : RBL_NATIVE_STACK_CALLERS;
}
