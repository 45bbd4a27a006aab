#include "remote/thread_table.h"

#include "remote/gc_epoch.h"
#include "vm/ruby_objects.h"

#include <unistd.h>

enum { COUNT_ATTEMPTS = 4, MAX_RACTORS = 1 << 12, AHEAD = 1024, LIST_HEAD = 2 * RBL_WORD };

rbl_addr rbl_remote_thread_native(const rbl_remote_thread *thread, const rbl_vm *vm) {
    const rbl_layout *layout = vm->layout;
    return rbl_vm_word(vm, thread->where.thread, layout->th_native < 0 ? layout->native_pthread : layout->th_native);
}

/* A name that cannot be read now, as during a compaction, is read again later. Setting it to nil keeps the old name. */
static void read_name(rbl_remote_thread *thread, const rbl_vm *vm, rbl_tables *tables, rbl_addr object) {
    rbl_buf text = {0};
    bool string = object >= RBL_LOWEST_ADDRESS;
    bool read = string && !rbl_vm_gc_state(vm).compacting && rbl_vm_string(vm, object, &text);
    if (read || !string) thread->name_object = object;
    rbl_string_id name = read && text.len ? rbl_intern_string(tables, rbl_buf_text(&text)) : thread->name;
    thread->changed |= name != thread->name;
    thread->name = name;
    rbl_buf_free(&text);
}

void rbl_remote_thread_identify(rbl_remote_thread *thread, const rbl_target *target, rbl_tables *tables,
                                bool thorough) {
    const rbl_vm *vm = &target->vm;
    rbl_addr name = rbl_vm_word(vm, thread->where.thread, vm->layout->th_name);
    if (name != thread->name_object || thorough) read_name(thread, vm, tables, name);
    rbl_addr native = rbl_remote_thread_native(thread, vm);
    if (native == thread->native && (thread->inner || !native)) return;
    thread->native = native;
    /* The main thread never moves to another OS thread. It seems to at exit, when its struct has been freed. */
    if (thread->main && thread->inner) return;
    pid_t inner = rbl_target_tid(target, rbl_vm_thread_at(vm, thread->where.thread).pthread);
    thread->changed |= inner != thread->inner;
    thread->inner = inner;
}

rbl_remote_thread *rbl_thread_table_find(const rbl_thread_table *table, rbl_addr address) {
    uint32_t index = address ? rbl_map_get(&table->by_address, address) : 0;
    return index ? &table->threads.items[index - 1] : NULL;
}

rbl_remote_thread *rbl_thread_table_add(rbl_thread_table *table, const rbl_vm *vm, rbl_addr address,
                                        rbl_addr ractor_addr) {
    const rbl_layout *layout = vm->layout;
    rbl_remote_thread thread = {
        .where = {.thread = address, .ractor_addr = ractor_addr},
        .id = table->last_id + 1,
        .ractor = layout->th_ractor < 0 ? 1 : (uint32_t)rbl_max(rbl_vm_u32(vm, ractor_addr, layout->ractor_id), 1),
        .main = rbl_vm_word(vm, vm->address, layout->vm_main_thread) == address,
        .listed = true,
        .sample = {.gvl_state = RBL_GVL_RELEASED}};
    if (table->threads.len >= 2 * (size_t)RBL_MAX_REMOTE_THREADS ||
        !RBL_VEC_RESERVE(&table->threads, table->threads.len + 1) ||
        !rbl_map_put(&table->by_address, address, (uint32_t)table->threads.len + 1)) {
        return NULL;
    }
    table->last_id++;
    table->threads.items[table->threads.len++] = thread;
    return rbl_thread_table_find(table, address);
}

static bool count_once(rbl_thread_table *table, rbl_target *target, rbl_tables *tables) {
    const rbl_vm *vm = &target->vm;
    size_t count = 0;
    rbl_memory_renew(&target->memory, NULL, 0);
    for (size_t i = 0; i < table->threads.len; i++) table->threads.items[i].listed = false;
    table->newest = 0;
    rbl_vm_list ractors = rbl_vm_ractors(vm);
    for (rbl_addr ractor_addr = 0; ractors.steps < MAX_RACTORS && (ractor_addr = rbl_vm_list_next(vm, &ractors));) {
        table->newest += rbl_vm_word(vm, ractor_addr, vm->layout->ractor_threads + RBL_WORD);
        rbl_vm_list threads = rbl_vm_ractor_threads(vm, ractor_addr);
        for (rbl_addr address = 0; count++ < RBL_MAX_REMOTE_THREADS && (address = rbl_vm_list_next(vm, &threads));) {
            if (rbl_vm_word(vm, address, vm->layout->th_vm) != vm->address) return false;
            rbl_remote_thread *thread = rbl_thread_table_find(table, address);
            if (!thread || thread->where.ractor_addr != ractor_addr) {
                bool belongs = rbl_vm_thread_at(vm, address).ractor_addr == ractor_addr;
                thread = belongs ? rbl_thread_table_add(table, vm, address, ractor_addr) : NULL;
            }
            if (!thread) return false;
            thread->listed = true;
            rbl_remote_thread_identify(thread, target, tables, true);
        }
        if (threads.torn) return false;
    }
    return !ractors.torn;
}

bool rbl_thread_table_count(rbl_thread_table *table, rbl_target *target, rbl_tables *tables) {
    rbl_memory_renew(&target->memory, NULL, 0);
    for (int attempt = 0; attempt < COUNT_ATTEMPTS && !rbl_target_has_freed_vm(target); attempt++) {
        if (count_once(table, target, tables)) return true;
    }
    for (size_t i = 0; i < table->threads.len; i++) table->threads.items[i].listed = true;
    table->newest = 0;
    return false;
}

void rbl_thread_table_prune(rbl_thread_table *table) {
    size_t kept = 0;
    for (size_t i = 0; i < table->threads.len; i++) {
        if (table->threads.items[i].listed) table->threads.items[kept++] = table->threads.items[i];
    }
    if (kept == table->threads.len) return;
    table->threads.len = kept;
    rbl_map_free(&table->by_address);
    for (size_t i = 0; i < kept; i++) {
        rbl_map_put(&table->by_address, table->threads.items[i].where.thread, (uint32_t)i + 1);
    }
}

/* With one Ractor, all that a poll needs is in two structs, which one system call can read. */
static void read_ahead(const rbl_thread_table *table, rbl_target *target, rbl_range ranges[2], uint8_t room[2][AHEAD]) {
    const rbl_layout *layout = &target->layout;
    int64_t first = rbl_min(layout->ractor_threads, layout->ractor_holder);
    int64_t last = rbl_max(layout->ractor_threads, layout->ractor_holder);
    const int32_t others[] = {layout->ractor_held, layout->ractor_waiters, layout->ractor_node};
    for (size_t i = 0; i < RBL_COUNT(others); i++) {
        if (others[i] >= 0) first = rbl_min(first, others[i]), last = rbl_max(last, others[i]);
    }
    rbl_addr ractor_addr = table->threads.len ? table->threads.items[0].where.ractor_addr : 0;
    ranges[0] = (rbl_range){ractor_addr + (rbl_addr)first, room[0], (size_t)rbl_min(last - first + LIST_HEAD, AHEAD)};
    ranges[1] = (rbl_range){target->vm.address + (rbl_addr)layout->vm_ractors, room[1], LIST_HEAD};
    size_t count = layout->vm_ractors < 0 ? 1 : 2;
    rbl_memory_renew(&target->memory, ranges,
                     ractor_addr && rbl_memory_gather(&target->memory, ranges, count) ? count : 0);
}

bool rbl_thread_table_read_states(rbl_thread_table *table, rbl_target *target) {
    const rbl_vm *vm = &target->vm;
    rbl_range ranges[2];
    uint8_t room[2][AHEAD];
    read_ahead(table, target, ranges, room);
    table->polls++;
    rbl_addr newest = 0;
    bool known = true;
    rbl_vm_list ractors = rbl_vm_ractors(vm);
    for (rbl_addr ractor_addr = 0; ractors.steps < MAX_RACTORS && (ractor_addr = rbl_vm_list_next(vm, &ractors));) {
        newest += rbl_vm_word(vm, ractor_addr, vm->layout->ractor_threads + RBL_WORD);
        rbl_addr holder = rbl_vm_ractor_holder(vm, ractor_addr);
        rbl_remote_thread *thread = rbl_thread_table_find(table, holder);
        if (thread) thread->holding = table->polls;
        known &= thread || !holder;
        rbl_vm_list waiters = rbl_vm_ractor_waiters(vm, ractor_addr);
        while (waiters.steps <= table->threads.len &&
               (thread = rbl_thread_table_find(table, rbl_vm_list_next(vm, &waiters)))) {
            thread->queued = table->polls;
        }
    }
    rbl_memory_renew(&target->memory, NULL, 0);
    return known && newest == table->newest;
}

/* For a few bytes, /proc/PID/mem is a third cheaper than process_vm_readv. */
bool rbl_thread_table_gvl_is_free(const rbl_thread_table *table, rbl_target *target) {
    const rbl_layout *layout = &target->layout;
    rbl_addr ractor_addr = table->threads.items[0].where.ractor_addr;
    rbl_addr flag = 0;
    rbl_addr address = ractor_addr + (rbl_addr)(layout->ractor_held < 0 ? layout->ractor_holder : layout->ractor_held);
    return pread(target->mem, &flag, sizeof flag, (off_t)address) == sizeof flag && !flag;
}

void rbl_thread_table_free(rbl_thread_table *table) {
    RBL_VEC_FREE(&table->threads);
    rbl_map_free(&table->by_address);
}
