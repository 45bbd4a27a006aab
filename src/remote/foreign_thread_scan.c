#include "remote/foreign_thread_scan.h"

#include "unwind/unwinder.h"

#include <stdio.h>

void rbl_foreign_thread_read_name(rbl_remote_thread *thread, const rbl_target *target, rbl_tables *tables) {
    char path[64];
    rbl_buf text = {0};
    (void)snprintf(path, sizeof path, "task/%ld/comm", (long)thread->tid);
    if (!target->core && !thread->main && rbl_proc_read(target->directory, path, &text) == 0 && text.len > 1) {
        rbl_string_id name = rbl_intern_string(tables, (rbl_text){(const char *)text.items, text.len - 1});
        thread->changed |= name != thread->name;
        thread->name = name;
    }
    rbl_buf_free(&text);
}

/* `known` maps a namespace tid to its index + 1 in the table. Returns the thread's index + 1, or 0 on failure. */
static size_t find_or_add_thread(rbl_thread_table *table, const rbl_map *known, pid_t tid, pid_t inner) {
    uint32_t index = rbl_map_get(known, (uint64_t)inner);
    if (index) return index;
    rbl_remote_thread thread = {
        .id = table->last_id + 1, .ractor = 1, .inner = inner, .tid = tid, .sample = {.gvl_state = RBL_GVL_RELEASED}};
    if (table->threads.len >= RBL_MAX_REMOTE_THREADS || !RBL_VEC_PUSH(&table->threads, thread)) return 0;
    table->last_id++;
    return table->threads.len;
}

void rbl_foreign_threads_count(rbl_thread_table *table, const rbl_target *target, rbl_tasks *tasks,
                               rbl_tables *tables) {
    rbl_map known = {0};
    bool freed = rbl_target_has_freed_vm(target);
    for (size_t i = 0; i < table->threads.len; i++) {
        rbl_remote_thread *member = &table->threads.items[i];
        member->listed &= !freed;
        /* The main thread outlives its VM, to run the exit handlers. */
        if (member->main && !member->listed) {
            member->where = (rbl_stack_address){.ractor_addr = member->where.ractor_addr};
            member->native = 0;
            member->owner = RBL_OWNER_LIBRARY;
        }
        bool first = !rbl_map_get(&known, (uint64_t)member->inner);
        if (rbl_is_foreign_thread(member) ? first : member->listed)
            rbl_map_put(&known, (uint64_t)member->inner, (uint32_t)i + 1);
    }
    if (!target->core) rbl_tasks_relist(tasks);
    for (size_t i = 0; target->core ? rbl_core_tid(target->core, i) != 0 : i < tasks->all.len; i++) {
        pid_t tid = target->core ? rbl_core_tid(target->core, i) : tasks->all.items[i]->tid;
        size_t index = find_or_add_thread(table, &known, tid, target->core ? tid : tasks->all.items[i]->inner);
        if (!index || !rbl_is_foreign_thread(&table->threads.items[index - 1])) continue;
        rbl_remote_thread *thread = &table->threads.items[index - 1];
        thread->listed = true;
        rbl_foreign_thread_read_name(thread, target, tables);
    }
    rbl_map_free(&known);
}
