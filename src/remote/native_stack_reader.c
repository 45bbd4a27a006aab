#include "remote/native_stack_reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

enum { TURNS_SIZE = 64 };

struct rbl_native_reader {
    rbl_target *target;
    rbl_native native;
    rbl_libdw lib;
    rbl_buf maps; /* a core's */
    rbl_pc_cache sites;
    rbl_native_stack stack;
    rbl_buf room;
    rbl_trace trace;
    char turns[TURNS_SIZE]; /* a sleeper's counters, before it was read */
};

rbl_status rbl_native_reader_support(rbl_error *error) {
    rbl_libdw lib;
    return rbl_native_support(&lib, error);
}

rbl_native_reader *rbl_native_reader_new(rbl_target *target, rbl_tables *tables, rbl_native native) {
    rbl_native_reader *native_stack = calloc(1, sizeof *native_stack);
    if (!native_stack || rbl_native_support(&native_stack->lib, NULL) != RBL_OK) return free(native_stack), NULL;
    native_stack->target = target;
    native_stack->native = native;
    native_stack->sites.tables = tables;
    rbl_process_view *process_view = &native_stack->sites.regions.process_view;
    *process_view = (rbl_process_view){.lib = &native_stack->lib,
                                       .memory = &target->vm,
                                       .directory = target->directory,
                                       .interpreter = target->interpreter,
                                       .system_lines = native == RBL_NATIVE_ALL};
    if (target->core) {
        process_view->root = rbl_core_maps(target->core, &native_stack->maps);
        process_view->maps = &native_stack->maps;
    }
    return native_stack;
}

void rbl_native_reader_free(rbl_native_reader *native_stack) {
    if (!native_stack) return;
    rbl_pc_cache_free(&native_stack->sites);
    rbl_buf_free(&native_stack->maps);
    rbl_buf_free(&native_stack->room);
    RBL_VEC_FREE(&native_stack->trace.sites);
    free(native_stack);
}

void rbl_native_reader_offer(rbl_native_reader *native_stack, rbl_preload *preload) {
    native_stack->sites.regions.process_view.preload = preload;
}

void rbl_native_reader_forget(rbl_native_reader *native_stack) {
    rbl_pc_cache_forget(&native_stack->sites);
}

bool rbl_native_reader_needs_stillness(const rbl_native_reader *native_stack) {
    return native_stack->sites.restless;
}

/* The read ends where the stack's mapping does. */
static size_t read_stack(const rbl_target *target, rbl_addr sp, uint8_t *room, size_t len) {
    if (target->core) return rbl_core_read_some(target->core, (rbl_range){sp, room, len});
    ssize_t read =
        process_vm_readv(target->pid, &(struct iovec){room, len}, 1, &(struct iovec){rbl_pointer(sp), len}, 1, 0);
    return (size_t)rbl_max(read < 0 ? pread(target->mem, room, len, (off_t)sp) : read, 0);
}

/* Ruby puts its own stack on the native one of a thread or a fiber, near the root. Either bound may be another stack's.
 */
static void copy_stack(rbl_native_reader *native_stack, const rbl_member *thread) {
    rbl_native_stack *stack = &native_stack->stack;
    rbl_addr sp = rbl_registers_sp(&stack->registers);
    size_t len = rbl_distance_up(sp, thread->native_top, rbl_distance_up(sp, thread->where.base, RBL_MAX_NATIVE_STACK));
    uint8_t *room = rbl_buf_room(&native_stack->room, len);
    stack->bytes = (rbl_text){(const char *)room, room ? read_stack(native_stack->target, sp, room, len) : 0};
    stack->rooted = sp + stack->bytes.len == thread->where.base;
}

void rbl_native_reader_copy_paused(rbl_native_reader *native_stack, const rbl_member *thread, const rbl_stop *stop) {
    native_stack->stack = (rbl_native_stack){.registers = stop->native_stack};
    if (stop->native_stack.pc) copy_stack(native_stack, thread);
}

bool rbl_native_reader_unwind(rbl_native_reader *native_stack, rbl_member *thread) {
    uint64_t openings = native_stack->sites.regions.openings;
    native_stack->trace.sites.len = 0;
    if (!native_stack->stack.bytes.len) return true;
    rbl_unwind(&native_stack->sites, &native_stack->stack, &native_stack->trace);
    if (native_stack->trace.whole && !native_stack->stack.rooted) thread->native_top = native_stack->trace.top;
    return native_stack->sites.regions.openings == openings;
}

static void read_turns(const rbl_target *target, pid_t tid, char text[TURNS_SIZE]) {
    (void)snprintf(text, TURNS_SIZE, "task/%ld/schedstat", (long)tid);
    int fd = target->core ? -1 : openat(target->directory, text, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, TURNS_SIZE - 1);
    if (fd >= 0) close(fd);
    text[rbl_max(len, 0)] = '\0';
}

void rbl_native_reader_watch(rbl_native_reader *native_stack, const rbl_member *thread) {
    read_turns(native_stack->target, thread->tid, native_stack->turns);
}

static bool locate(const rbl_target *target, pid_t tid, rbl_registers *out) {
    if (target->core) return rbl_registers_of_kernel(rbl_core_registers(target->core, tid), out);
    return tid && rbl_registers_of_sleeper(target->directory, tid, out);
}

/* A kernel without the counters can only tell that it sleeps in the same place. */
static bool has_slept_on(const rbl_native_reader *native_stack, pid_t tid) {
    char turns[TURNS_SIZE];
    read_turns(native_stack->target, tid, turns);
    if (*turns && strcmp(turns, "0 0 0\n") != 0) return strcmp(turns, native_stack->turns) == 0;
    rbl_registers now;
    const rbl_registers *then = &native_stack->stack.registers;
    return locate(native_stack->target, tid, &now) && now.pc == then->pc &&
           rbl_registers_sp(&now) == rbl_registers_sp(then);
}

void rbl_native_reader_unwind_asleep(rbl_native_reader *native_stack, rbl_member *thread) {
    native_stack->stack = (rbl_native_stack){0};
    if (locate(native_stack->target, thread->tid, &native_stack->stack.registers)) copy_stack(native_stack, thread);
    rbl_native_reader_unwind(native_stack, thread);
    if (native_stack->trace.sites.len && !has_slept_on(native_stack, thread->tid)) native_stack->trace.sites.len = 0;
}

bool rbl_native_reader_unwind_copy(rbl_native_reader *native_stack, const rbl_member *thread, const rbl_stop *stop,
                                   rbl_range bytes, int64_t witnessed) {
    rbl_pc_cache *sites = &native_stack->sites;
    native_stack->stack = (rbl_native_stack){
        stop->native_stack, {bytes.bytes, bytes.len}, bytes.address + bytes.len == thread->where.base};
    native_stack->trace.sites.len = 0;
    if (!stop->native_stack.pc || bytes.address != rbl_registers_sp(&stop->native_stack)) return false;
    sites->copied = witnessed ? witnessed : 1;
    sites->outdated |= !witnessed;
    rbl_unwind(sites, &native_stack->stack, &native_stack->trace);
    sites->copied = 0;
    return native_stack->trace.whole;
}

const rbl_mappings *rbl_native_reader_regions(rbl_native_reader *native_stack) {
    if (!native_stack->sites.regions.process_view.witnesses) {
        native_stack->sites.regions.process_view.witnesses = true;
        rbl_pc_cache_begin(&native_stack->sites);
        rbl_memory_renew(&native_stack->target->memory, NULL, 0);
    }
    return &native_stack->sites.regions;
}

rbl_stack_id rbl_native_reader_merge(rbl_native_reader *native_stack, rbl_mixed_stack_input ruby) {
    ruby.trace = &native_stack->trace;
    ruby.unfolded = native_stack->native == RBL_NATIVE_ALL;
    return rbl_merge(&native_stack->sites, &ruby);
}

rbl_thread_owner rbl_native_reader_owner(const rbl_native_reader *native_stack) {
    return rbl_trace_owner(&native_stack->sites, &native_stack->trace);
}

int64_t rbl_native_reader_clearer_from(const rbl_native_reader *native_stack) {
    bool stopped = native_stack->stack.bytes.len && !native_stack->trace.whole && native_stack->sites.outdated;
    return stopped ? native_stack->sites.regions.next_reading : 0;
}
