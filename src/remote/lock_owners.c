#include "remote/lock_owners.h"

#include "vm/ruby_locks.h"

/* A read takes several system calls, so with more waiters than this they are read in rotation. */
enum { WAITERS_PER_TICK = 16 };

static bool is_waiting(const rbl_remote_thread *thread) {
    return thread->sample.locking && thread->sample.gvl_state == RBL_GVL_RELEASED;
}

const rbl_remote_thread *rbl_lock_owner_of(const rbl_thread_table *table, rbl_target *target,
                                           const rbl_remote_thread *waiter) {
    if (!is_waiting(waiter)) return NULL;
    return rbl_thread_table_find(table, rbl_vm_lock_of(&target->vm, waiter->where.thread).holder);
}

void rbl_lock_owners_sample(rbl_slice_builder *builder, rbl_thread_table *table, int64_t previous, int64_t now) {
    size_t waiters = 0;
    for (size_t i = 0; i < table->threads.len; i++) waiters += is_waiting(&table->threads.items[i]);
    if (waiters) rbl_memory_renew(&builder->target->memory, NULL, 0);
    size_t turns = waiters / (WAITERS_PER_TICK + 1) + 1;
    table->lock_polls++;
    for (size_t i = 0; i < table->threads.len; i++) {
        rbl_remote_thread *thread = &table->threads.items[i];
        bool waiting = is_waiting(thread);
        if (!thread->accounted || (!waiting && !thread->lock_holder)) continue;
        if (!waiting || (table->lock_polls + i) % turns == 0) {
            const rbl_remote_thread *owner = rbl_lock_owner_of(table, builder->target, thread);
            uint32_t holder = owner ? owner->id : 0;
            if (holder != thread->lock_holder) {
                rbl_recorder_lock_holder(builder->recorder, thread->slot, 0, previous);
                thread->held_since = rbl_max(previous, now - builder->context->options.interval);
            }
            thread->lock_holder = holder;
        }
        rbl_recorder_lock_holder(builder->recorder, thread->slot, thread->lock_holder, thread->held_since);
    }
    if (waiters) rbl_memory_renew(&builder->target->memory, NULL, 0);
}
