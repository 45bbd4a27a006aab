#include "remote/native_stack_reader.h"

#include "remote/core_dump.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

enum { TURNS_SIZE = 64 };

struct rbl_machine {
    rbl_target *target;
    rbl_native native;
    rbl_libdw lib;
    rbl_buf maps; /* a core's */
    rbl_sites sites;
    rbl_machine_stack stack;
    rbl_buf room;
    rbl_trace trace;
    char turns[TURNS_SIZE]; /* a sleeper's counters, before it was read */
};

rbl_status rbl_machine_support(rbl_error *error) {
    rbl_libdw lib;
    return rbl_native_support(&lib, error);
}

rbl_machine *rbl_machine_new(rbl_target *target, rbl_tables *tables, rbl_native native) {
    rbl_machine *machine = calloc(1, sizeof *machine);
    if (!machine || rbl_native_support(&machine->lib, NULL) != RBL_OK) return free(machine), NULL;
    machine->target = target;
    machine->native = native;
    machine->sites.tables = tables;
    rbl_habitat *habitat = &machine->sites.regions.habitat;
    *habitat = (rbl_habitat){.lib = &machine->lib,
                             .memory = &target->vm,
                             .directory = target->directory,
                             .interpreter = target->interpreter,
                             .system_lines = native == RBL_NATIVE_ALL};
    if (target->core) {
        habitat->root = rbl_core_maps(target->core, &machine->maps);
        habitat->maps = &machine->maps;
    }
    return machine;
}

void rbl_machine_free(rbl_machine *machine) {
    if (!machine) return;
    rbl_sites_free(&machine->sites);
    rbl_buf_free(&machine->maps);
    rbl_buf_free(&machine->room);
    RBL_VEC_FREE(&machine->trace.sites);
    free(machine);
}

void rbl_machine_offer(rbl_machine *machine, rbl_preload *preload) {
    machine->sites.regions.habitat.preload = preload;
}

void rbl_machine_forget(rbl_machine *machine) {
    rbl_sites_forget(&machine->sites);
}

bool rbl_machine_needs_stillness(const rbl_machine *machine) {
    return machine->sites.restless;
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
static void copy_stack(rbl_machine *machine, const rbl_member *thread) {
    rbl_machine_stack *stack = &machine->stack;
    rbl_addr sp = rbl_registers_sp(&stack->registers);
    size_t len =
        rbl_distance_up(sp, thread->native_top, rbl_distance_up(sp, thread->where.base, RBL_MAX_MACHINE_STACK));
    uint8_t *room = rbl_buf_room(&machine->room, len);
    stack->bytes = (rbl_text){(const char *)room, room ? read_stack(machine->target, sp, room, len) : 0};
    stack->rooted = sp + stack->bytes.len == thread->where.base;
}

void rbl_machine_copy_paused(rbl_machine *machine, const rbl_member *thread, const rbl_stop *stop) {
    machine->stack = (rbl_machine_stack){.registers = stop->machine};
    if (stop->machine.pc) copy_stack(machine, thread);
}

bool rbl_machine_unwind(rbl_machine *machine, rbl_member *thread) {
    uint64_t openings = machine->sites.regions.openings;
    machine->trace.sites.len = 0;
    if (!machine->stack.bytes.len) return true;
    rbl_unwind(&machine->sites, &machine->stack, &machine->trace);
    if (machine->trace.whole && !machine->stack.rooted) thread->native_top = machine->trace.top;
    return machine->sites.regions.openings == openings;
}

static void read_turns(const rbl_target *target, pid_t tid, char text[TURNS_SIZE]) {
    (void)snprintf(text, TURNS_SIZE, "task/%ld/schedstat", (long)tid);
    int fd = target->core ? -1 : openat(target->directory, text, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, TURNS_SIZE - 1);
    if (fd >= 0) close(fd);
    text[rbl_max(len, 0)] = '\0';
}

void rbl_machine_watch(rbl_machine *machine, const rbl_member *thread) {
    read_turns(machine->target, thread->tid, machine->turns);
}

static bool locate(const rbl_target *target, pid_t tid, rbl_registers *out) {
    if (target->core) return rbl_registers_of_kernel(rbl_core_registers(target->core, tid), out);
    return tid && rbl_registers_of_sleeper(target->directory, tid, out);
}

/* A kernel without the counters can only tell that it sleeps in the same place. */
static bool has_slept_on(const rbl_machine *machine, pid_t tid) {
    char turns[TURNS_SIZE];
    read_turns(machine->target, tid, turns);
    if (*turns && strcmp(turns, "0 0 0\n") != 0) return strcmp(turns, machine->turns) == 0;
    rbl_registers now;
    const rbl_registers *then = &machine->stack.registers;
    return locate(machine->target, tid, &now) && now.pc == then->pc && rbl_registers_sp(&now) == rbl_registers_sp(then);
}

void rbl_machine_unwind_asleep(rbl_machine *machine, rbl_member *thread) {
    machine->stack = (rbl_machine_stack){0};
    if (locate(machine->target, thread->tid, &machine->stack.registers)) copy_stack(machine, thread);
    rbl_machine_unwind(machine, thread);
    if (machine->trace.sites.len && !has_slept_on(machine, thread->tid)) machine->trace.sites.len = 0;
}

bool rbl_machine_unwind_copy(rbl_machine *machine, const rbl_member *thread, const rbl_stop *stop, rbl_range bytes,
                             int64_t witnessed) {
    rbl_sites *sites = &machine->sites;
    machine->stack =
        (rbl_machine_stack){stop->machine, {bytes.bytes, bytes.len}, bytes.address + bytes.len == thread->where.base};
    machine->trace.sites.len = 0;
    if (!stop->machine.pc || bytes.address != rbl_registers_sp(&stop->machine)) return false;
    sites->copied = witnessed ? witnessed : 1;
    sites->outdated |= !witnessed;
    rbl_unwind(sites, &machine->stack, &machine->trace);
    sites->copied = 0;
    return machine->trace.whole;
}

const rbl_regions *rbl_machine_regions(rbl_machine *machine) {
    if (!machine->sites.regions.habitat.witnesses) {
        machine->sites.regions.habitat.witnesses = true;
        rbl_sites_begin(&machine->sites);
        rbl_memory_renew(&machine->target->memory, NULL, 0);
    }
    return &machine->sites.regions;
}

rbl_stack_id rbl_machine_merge(rbl_machine *machine, rbl_merging ruby) {
    ruby.trace = &machine->trace;
    ruby.unfolded = machine->native == RBL_NATIVE_ALL;
    return rbl_merge(&machine->sites, &ruby);
}

rbl_whose rbl_machine_owner(const rbl_machine *machine) {
    return rbl_trace_owner(&machine->sites, &machine->trace);
}

int64_t rbl_machine_clearer_from(const rbl_machine *machine) {
    bool stopped = machine->stack.bytes.len && !machine->trace.whole && machine->sites.outdated;
    return stopped ? machine->sites.regions.next_reading : 0;
}
