#include "remote/native_stack_reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SCHEDSTAT_SIZE = 64 };

struct rbl_native_reader {
    rbl_target *target;
    rbl_native native;
    rbl_libdw lib;
    rbl_buf maps; /* a core's mappings, in the form of /proc/PID/maps */
    rbl_pc_cache cache;
    rbl_native_stack stack;
    rbl_buf room;
    rbl_trace trace;
    char schedstat[SCHEDSTAT_SIZE]; /* a blocked thread's, before its stacks were read */
};

rbl_status rbl_native_reader_support(rbl_error *error) {
    return rbl_native_support(&(rbl_libdw){0}, error);
}

rbl_native_reader *rbl_native_reader_new(rbl_target *target, rbl_tables *tables, rbl_native native) {
    rbl_native_reader *reader = calloc(1, sizeof *reader);
    if (!reader || rbl_native_support(&reader->lib, NULL) != RBL_OK) return free(reader), NULL;
    reader->target = target;
    reader->native = native;
    reader->cache.tables = tables;
    rbl_process_view *process_view = &reader->cache.mappings.process_view;
    *process_view = (rbl_process_view){.lib = &reader->lib,
                                       .memory = &target->vm,
                                       .directory = target->directory,
                                       .interpreter = target->interpreter,
                                       .system_lines = native == RBL_NATIVE_ALL,
                                       .check_build_ids = !target->core};
    if (target->core) {
        process_view->root = rbl_core_maps(target->core, &reader->maps);
        process_view->maps = &reader->maps;
    }
    return reader;
}

void rbl_native_reader_free(rbl_native_reader *reader) {
    if (!reader) return;
    rbl_pc_cache_free(&reader->cache);
    rbl_buf_free(&reader->maps);
    rbl_buf_free(&reader->room);
    RBL_VEC_FREE(&reader->trace.pcs);
    free(reader);
}

void rbl_native_reader_set_preload(rbl_native_reader *reader, rbl_preload *preload) {
    reader->cache.mappings.process_view.preload = preload;
}

void rbl_native_reader_forget(rbl_native_reader *reader) {
    rbl_pc_cache_forget(&reader->cache);
}

/* A library that has not been opened is not checked, since opening one makes the unwind uncertain anyway. */
static bool opened_libraries_are_loaded(const rbl_native_reader *reader) {
    const rbl_mappings *mappings = &reader->cache.mappings;
    for (size_t next = 0; next < mappings->all.len;) {
        rbl_range ranges[RBL_MAX_RANGES];
        uint64_t expected[RBL_MAX_RANGES];
        uint64_t found[RBL_MAX_RANGES];
        size_t count = 0;
        for (; next < mappings->all.len && count < RBL_MAX_RANGES; next++) {
            const rbl_mapped_region *region = mappings->all.items[next];
            if (!region->opened || region->code != RBL_CODE_OTHER) continue;
            expected[count] = region->build_id_check.word;
            ranges[count] = (rbl_range){region->build_id_check.address, &found[count], sizeof *found};
            count++;
        }
        if (count && (!rbl_memory_gather(&reader->target->memory, ranges, count) ||
                      memcmp(found, expected, count * sizeof *found) != 0)) {
            return false;
        }
    }
    return true;
}

bool rbl_native_reader_needs_long_pause(rbl_native_reader *reader) {
    rbl_pc_cache *cache = &reader->cache;
    if (!cache->has_unloaded) cache->has_unloaded = !opened_libraries_are_loaded(reader);
    return cache->has_unloaded;
}

/* The read ends where the stack's mapping does. */
static size_t read_stack(const rbl_target *target, rbl_addr sp, uint8_t *room, size_t len) {
    if (target->core) return rbl_core_read_some(target->core, (rbl_range){sp, room, len});
    ssize_t read =
        process_vm_readv(target->pid, &(struct iovec){room, len}, 1, &(struct iovec){rbl_pointer(sp), len}, 1, 0);
    return (size_t)rbl_max(read < 0 ? pread(target->mem, room, len, (off_t)sp) : read, 0);
}

/* Ruby puts the VM stack on the native stack of a thread or a fiber, near the root, so the copy can end there. Either
 * `native_top` or the VM stack's base may belong to another fiber's stack, so it ends at the nearer one above sp. */
static void copy_stack(rbl_native_reader *reader, const rbl_remote_thread *thread) {
    rbl_native_stack *stack = &reader->stack;
    rbl_addr sp = rbl_registers_sp(&stack->registers);
    size_t len = rbl_distance_up(sp, thread->native_top, rbl_distance_up(sp, thread->where.base, RBL_MAX_NATIVE_STACK));
    uint8_t *room = rbl_buf_room(&reader->room, len);
    stack->bytes = (rbl_text){(const char *)room, room ? read_stack(reader->target, sp, room, len) : 0};
    stack->rooted = sp + stack->bytes.len == thread->where.base;
}

void rbl_native_reader_copy_paused(rbl_native_reader *reader, const rbl_remote_thread *thread, const rbl_stop *stop) {
    reader->stack = (rbl_native_stack){.registers = stop->native_stack};
    if (stop->native_stack.pc) copy_stack(reader, thread);
}

bool rbl_native_reader_unwind(rbl_native_reader *reader, rbl_remote_thread *thread) {
    uint64_t openings = reader->cache.mappings.openings;
    reader->trace.pcs.len = 0;
    if (!reader->stack.bytes.len) return true;
    rbl_unwind(&reader->cache, &reader->stack, &reader->trace);
    if (reader->trace.whole && !reader->stack.rooted) thread->native_top = reader->trace.top;
    return reader->cache.mappings.openings == openings;
}

static void read_schedstat(const rbl_target *target, pid_t tid, char text[SCHEDSTAT_SIZE]) {
    (void)snprintf(text, SCHEDSTAT_SIZE, "task/%ld/schedstat", (long)tid);
    int fd = target->core ? -1 : openat(target->directory, text, O_RDONLY | O_CLOEXEC);
    ssize_t len = fd < 0 ? 0 : read(fd, text, SCHEDSTAT_SIZE - 1);
    if (fd >= 0) close(fd);
    text[rbl_max(len, 0)] = '\0';
}

void rbl_native_reader_watch(rbl_native_reader *reader, const rbl_remote_thread *thread) {
    read_schedstat(reader->target, thread->tid, reader->schedstat);
}

static bool locate(const rbl_target *target, pid_t tid, rbl_registers *out) {
    if (target->core) return rbl_registers_of_kernel(rbl_core_registers(target->core, tid), out);
    return tid && rbl_registers_of_sleeper(target->directory, tid, out);
}

/* Whether the thread has not run since rbl_native_reader_watch. Without schedstat, only its pc and sp are compared. */
static bool has_stayed_blocked(const rbl_native_reader *reader, pid_t tid) {
    char schedstat[SCHEDSTAT_SIZE];
    read_schedstat(reader->target, tid, schedstat);
    if (*schedstat && strcmp(schedstat, "0 0 0\n") != 0) return strcmp(schedstat, reader->schedstat) == 0;
    rbl_registers now;
    const rbl_registers *then = &reader->stack.registers;
    return locate(reader->target, tid, &now) && now.pc == then->pc && rbl_registers_sp(&now) == rbl_registers_sp(then);
}

void rbl_native_reader_unwind_asleep(rbl_native_reader *reader, rbl_remote_thread *thread) {
    reader->stack = (rbl_native_stack){0};
    if (locate(reader->target, thread->tid, &reader->stack.registers)) copy_stack(reader, thread);
    rbl_native_reader_unwind(reader, thread);
    if (reader->trace.pcs.len && !has_stayed_blocked(reader, thread->tid)) reader->trace.pcs.len = 0;
}

bool rbl_native_reader_unwind_copy(rbl_native_reader *reader, const rbl_remote_thread *thread, const rbl_stop *stop,
                                   rbl_range bytes, int64_t checked_at) {
    rbl_pc_cache *cache = &reader->cache;
    reader->stack = (rbl_native_stack){
        stop->native_stack, {bytes.bytes, bytes.len}, bytes.address + bytes.len == thread->where.base};
    reader->trace.pcs.len = 0;
    if (!stop->native_stack.pc || bytes.address != rbl_registers_sp(&stop->native_stack)) return false;
    cache->copied = checked_at ? checked_at : 1;
    cache->outdated |= !checked_at;
    rbl_unwind(cache, &reader->stack, &reader->trace);
    cache->copied = 0;
    return reader->trace.whole;
}

const rbl_mappings *rbl_native_reader_mappings(rbl_native_reader *reader) {
    if (!reader->cache.mappings.all.len) {
        rbl_pc_cache_begin(&reader->cache);
        rbl_memory_renew(&reader->target->memory, NULL, 0);
    }
    return &reader->cache.mappings;
}

rbl_stack_id rbl_native_reader_merge(rbl_native_reader *reader, rbl_mixed_stack_input ruby) {
    ruby.trace = &reader->trace;
    ruby.unfolded = reader->native == RBL_NATIVE_ALL;
    return rbl_mixed_stack_build(&reader->cache, &ruby);
}

rbl_thread_owner rbl_native_reader_owner(const rbl_native_reader *reader) {
    return rbl_trace_owner(&reader->cache, &reader->trace);
}

int64_t rbl_native_reader_retry_time(const rbl_native_reader *reader) {
    bool stopped = reader->stack.bytes.len && !reader->trace.whole && reader->cache.outdated;
    return stopped ? reader->cache.mappings.next_reading : 0;
}
