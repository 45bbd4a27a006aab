#include "remote/thread_table.h"

#include "remote/gc_epoch.h"
#include "vm/ruby_objects.h"

enum { COUNT_ATTEMPTS = 4, MAX_GROUPS = 1 << 12, AHEAD = 1024, LIST_HEAD = 2 * RBL_WORD };

rbl_addr rbl_member_native(const rbl_member *thread, const rbl_vm *vm) {
    const rbl_layout *layout = vm->layout;
    return rbl_vm_word(vm, thread->where.thread, layout->th_native < 0 ? layout->native_pthread : layout->th_native);
}

/* A name that cannot be read now, as while objects move, is tried again. One that was taken away stays. */
static void read_name(rbl_member *thread, const rbl_vm *vm, rbl_tables *tables, rbl_addr object) {
    rbl_buf text = {0};
    bool string = object >= RBL_LOWEST_ADDRESS;
    bool read = string && !rbl_vm_gc_state(vm).compacting && rbl_vm_string(vm, object, &text);
    if (read || !string) thread->name_object = object;
    rbl_string_id name = read && text.len ? rbl_intern_string(tables, rbl_buf_text(&text)) : thread->name;
    thread->changed |= name != thread->name;
    thread->name = name;
    rbl_buf_free(&text);
}

void rbl_member_identify(rbl_member *thread, const rbl_target *target, rbl_tables *tables, bool thorough) {
    const rbl_vm *vm = &target->vm;
    rbl_addr name = rbl_vm_word(vm, thread->where.thread, vm->layout->th_name);
    if (name != thread->name_object || thorough) read_name(thread, vm, tables, name);
    rbl_addr native = rbl_member_native(thread, vm);
    if (native == thread->native && (thread->inner || !native)) return;
    pid_t inner = rbl_target_tid(target, rbl_vm_thread_at(vm, thread->where.thread).pthread);
    thread->changed |= inner != thread->inner;
    thread->native = native;
    thread->inner = inner;
}

rbl_member *rbl_roster_find(const rbl_roster *roster, rbl_addr address) {
    uint32_t index = address ? rbl_map_get(&roster->by_address, address) : 0;
    return index ? &roster->members.items[index - 1] : NULL;
}

rbl_member *rbl_roster_admit(rbl_roster *roster, const rbl_vm *vm, rbl_addr address, rbl_addr group) {
    const rbl_layout *layout = vm->layout;
    rbl_member thread = {.where = {.thread = address, .group = group},
                         .id = roster->last_id + 1,
                         .ractor =
                             layout->th_ractor < 0 ? 1 : (uint32_t)rbl_max(rbl_vm_u32(vm, group, layout->ractor_id), 1),
                         .main = rbl_vm_word(vm, vm->address, layout->vm_main_thread) == address,
                         .listed = true,
                         .sight = {.standing = RBL_AWAY}};
    if (roster->members.len >= 2 * (size_t)RBL_MAX_MEMBERS ||
        !RBL_VEC_RESERVE(&roster->members, roster->members.len + 1) ||
        !rbl_map_put(&roster->by_address, address, (uint32_t)roster->members.len + 1)) {
        return NULL;
    }
    roster->last_id++;
    roster->members.items[roster->members.len++] = thread;
    return rbl_roster_find(roster, address);
}

static bool count_once(rbl_roster *roster, rbl_target *target, rbl_tables *tables) {
    const rbl_vm *vm = &target->vm;
    size_t count = 0;
    rbl_memory_renew(&target->memory, NULL, 0);
    for (size_t i = 0; i < roster->members.len; i++) roster->members.items[i].listed = false;
    roster->newest = 0;
    rbl_vm_list groups = rbl_vm_groups(vm);
    for (rbl_addr group = 0; groups.steps < MAX_GROUPS && (group = rbl_vm_list_next(vm, &groups));) {
        roster->newest += rbl_vm_word(vm, group, vm->layout->group_threads + RBL_WORD);
        rbl_vm_list threads = rbl_vm_group_threads(vm, group);
        for (rbl_addr address = 0; count++ < RBL_MAX_MEMBERS && (address = rbl_vm_list_next(vm, &threads));) {
            if (rbl_vm_word(vm, address, vm->layout->th_vm) != vm->address) return false;
            rbl_member *thread = rbl_roster_find(roster, address);
            if (!thread || thread->where.group != group) {
                bool belongs = rbl_vm_thread_at(vm, address).group == group;
                thread = belongs ? rbl_roster_admit(roster, vm, address, group) : NULL;
            }
            if (!thread) return false;
            thread->listed = true;
            rbl_member_identify(thread, target, tables, true);
        }
        if (threads.torn) return false;
    }
    return !groups.torn;
}

bool rbl_roster_count(rbl_roster *roster, rbl_target *target, rbl_tables *tables) {
    rbl_memory_renew(&target->memory, NULL, 0);
    for (int attempt = 0; attempt < COUNT_ATTEMPTS && !rbl_target_has_freed_vm(target); attempt++) {
        if (count_once(roster, target, tables)) return true;
    }
    for (size_t i = 0; i < roster->members.len; i++) roster->members.items[i].listed = true;
    roster->newest = 0;
    return false;
}

void rbl_roster_prune(rbl_roster *roster) {
    size_t kept = 0;
    for (size_t i = 0; i < roster->members.len; i++) {
        if (roster->members.items[i].listed) roster->members.items[kept++] = roster->members.items[i];
    }
    if (kept == roster->members.len) return;
    roster->members.len = kept;
    rbl_map_free(&roster->by_address);
    for (size_t i = 0; i < kept; i++) {
        rbl_map_put(&roster->by_address, roster->members.items[i].where.thread, (uint32_t)i + 1);
    }
}

/* With one Ractor, all that a glance needs is in two structs, which one system call can read. */
static void read_ahead(const rbl_roster *roster, rbl_target *target, rbl_range ranges[2], uint8_t room[2][AHEAD]) {
    const rbl_layout *it = &target->layout;
    int64_t first = rbl_min(it->group_threads, it->group_holder);
    int64_t last = rbl_max(it->group_threads, it->group_holder);
    const int32_t others[] = {it->group_held, it->group_waiters, it->ractor_node};
    for (size_t i = 0; i < RBL_COUNT(others); i++) {
        if (others[i] >= 0) first = rbl_min(first, others[i]), last = rbl_max(last, others[i]);
    }
    rbl_addr group = roster->members.len ? roster->members.items[0].where.group : 0;
    ranges[0] = (rbl_range){group + (rbl_addr)first, room[0], (size_t)rbl_min(last - first + LIST_HEAD, AHEAD)};
    ranges[1] = (rbl_range){target->vm.address + (rbl_addr)it->vm_ractors, room[1], LIST_HEAD};
    size_t count = it->vm_ractors < 0 ? 1 : 2;
    rbl_memory_renew(&target->memory, ranges, group && rbl_memory_gather(&target->memory, ranges, count) ? count : 0);
}

bool rbl_roster_glance(rbl_roster *roster, rbl_target *target) {
    const rbl_vm *vm = &target->vm;
    rbl_range ranges[2];
    uint8_t room[2][AHEAD];
    read_ahead(roster, target, ranges, room);
    roster->glances++;
    rbl_addr newest = 0;
    bool known = true;
    rbl_vm_list groups = rbl_vm_groups(vm);
    for (rbl_addr group = 0; groups.steps < MAX_GROUPS && (group = rbl_vm_list_next(vm, &groups));) {
        newest += rbl_vm_word(vm, group, vm->layout->group_threads + RBL_WORD);
        rbl_addr holder = rbl_vm_group_holder(vm, group);
        rbl_member *thread = rbl_roster_find(roster, holder);
        if (thread) thread->holding = roster->glances;
        known &= thread || !holder;
        rbl_vm_list waiters = rbl_vm_group_waiters(vm, group);
        while (waiters.steps <= roster->members.len &&
               (thread = rbl_roster_find(roster, rbl_vm_list_next(vm, &waiters)))) {
            thread->queued = roster->glances;
        }
    }
    rbl_memory_renew(&target->memory, NULL, 0);
    return known && newest == roster->newest;
}

void rbl_roster_free(rbl_roster *roster) {
    RBL_VEC_FREE(&roster->members);
    rbl_map_free(&roster->by_address);
}
