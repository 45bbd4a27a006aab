#include "inproc/native/native_stack_copy.h"

#include "base/fault_guard.h"
#include "inproc/native_frames.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>

/* A copy may take this part of the ring. With no room for that, the frames at the leaf still go. */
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

/* The loader's list is read without its lock. A library that comes in another's place is the last, so that has its name
 * counted too. */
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
} copying;

static bool find_vm_stack(void *argument) {
    copying *state = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    state->vm_stack = rbl_vm_word(vm, rbl_vm_word(vm, state->thread, vm->layout->th_ec), vm->layout->ec_stack);
    return true;
}

/* Ruby puts its own stack near the root of a thread's or a fiber's, and the C library its record of a thread just
 * beyond. Stacks do not overlap, so the nearest bound is the one that counts. */
static void measure(copying *state, rbl_addr top, pthread_t pthread) {
    if (state->thread) rbl_guarded(find_vm_stack, state);
    const rbl_addr bounds[] = {state->vm_stack, top, (rbl_addr)(uintptr_t)pthread, process.main_top};
    state->len = rbl_engine.ring.size / RING_SHARE;
    for (size_t i = 0; i < RBL_COUNT(bounds); i++) state->len = rbl_distance_up(state->sp, bounds[i], state->len);
}

#ifdef RBL_SANITIZE
/* A stack has the red zones of our own frames in it, so only the room is checked. */
__attribute__((no_sanitize("address"))) static void copy_stack(char *room, const volatile char *from, size_t len) {
    memset(room, 0, len);
    for (size_t i = 0; i < len; i++) room[i] = from[i];
}
#else
#define copy_stack memcpy
#endif

static bool copy_pages(void *argument) {
    copying *it = argument;
    for (size_t part = 0; it->done < it->len; it->done += part) {
        rbl_addr from = it->sp + it->done;
        part = rbl_distance_up(from, (from | (PAGE - 1)) + 1, it->len - it->done);
        copy_stack(it->room + it->done, rbl_pointer(from), part);
    }
    return true;
}

bool rbl_native_copy_send(rbl_native_stack_message *message, rbl_addr top) {
    const rbl_inproc_thread *thread = message->head.thread;
    copying state = {.thread = thread ? thread->address : 0, .sp = rbl_registers_sp(&message->registers)};
    measure(&state, top, pthread_self());
    message->loads = rbl_library_list_now();
    /* Half of the ring is kept for the Ruby stacks and their times. */
    rbl_ring *ring = &rbl_engine.ring;
    if (state.len > LEAF && rbl_ring_head(ring) - rbl_ring_tail(ring) + state.len > ring->size / 2) state.len = LEAF;
    rbl_native_stack_message *sent = rbl_message_reserve(sizeof *sent + state.len);
    if (!sent) return false;
    state.room = sent->bytes;
    rbl_guarded(copy_pages, &state);
    message->head.kind = RBL_MESSAGE_NATIVE_STACK;
    message->head.count = (uint32_t)state.done;
    message->rooted = state.sp + state.done == state.vm_stack;
    *sent = *message;
    rbl_ring_commit(sent, sizeof *sent + state.len);
    return true;
}

void rbl_native_copy_blocked(const rbl_inproc_thread *thread, rbl_native_stack *stack, rbl_buf *room) {
    copying state = {.thread = thread ? thread->address : 0, .sp = rbl_registers_sp(&stack->registers)};
    measure(&state, 0, (pthread_t)0);
    state.room = (char *)rbl_buf_room(room, state.len);
    if (state.room) rbl_guarded(copy_pages, &state);
    stack->bytes = (rbl_text){state.room, state.done};
    stack->rooted = state.sp + state.done == state.vm_stack;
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
