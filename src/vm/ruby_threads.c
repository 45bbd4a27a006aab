#include "vm/ruby_threads.h"

enum { NODE_NEXT = 0, NODE_PREVIOUS = RBL_WORD, STATUS_MASK = 3, GC_MODE_MASK = 3 };

static rbl_vm_list list_at(rbl_addr base, int32_t head_offset, int32_t node_offset) {
    rbl_addr head = base + (rbl_addr)head_offset;
    return (rbl_vm_list){.head = head, .node = head, .node_offset = node_offset};
}

/* Before 3.0 the VM stands in for the only Ractor: a list without a head yields its one node. */
rbl_vm_list rbl_vm_ractors(const rbl_vm *vm) {
    if (vm->layout->vm_ractors < 0) return (rbl_vm_list){.node = vm->address};
    return list_at(vm->address, vm->layout->vm_ractors, vm->layout->ractor_node);
}

rbl_vm_list rbl_vm_ractor_threads(const rbl_vm *vm, rbl_addr ractor_addr) {
    return list_at(ractor_addr, vm->layout->ractor_threads, vm->layout->th_node);
}

rbl_vm_list rbl_vm_ractor_waiters(const rbl_vm *vm, rbl_addr ractor_addr) {
    if (vm->layout->ractor_waiters < 0) return (rbl_vm_list){0};
    return list_at(ractor_addr, vm->layout->ractor_waiters, vm->layout->th_wait_node);
}

rbl_addr rbl_vm_list_next(const rbl_vm *vm, rbl_vm_list *list) {
    rbl_addr node = list->node;
    list->node = 0;
    if (!node || !list->head) return node;
    rbl_addr next = rbl_vm_word(vm, node, list->backward ? NODE_PREVIOUS : NODE_NEXT);
    list->torn =
        rbl_vm_word(vm, next, list->backward ? NODE_NEXT : NODE_PREVIOUS) != node || ++list->steps > RBL_MAX_LIST;
    if (list->torn || next == list->head) return 0;
    list->node = next;
    return next - (rbl_addr)list->node_offset;
}

bool rbl_vm_thread_is_listed(const rbl_vm *vm, rbl_addr thread) {
    rbl_addr node = thread + (rbl_addr)vm->layout->th_node;
    return rbl_vm_word(vm, rbl_vm_word(vm, node, NODE_NEXT), NODE_PREVIOUS) == node;
}

bool rbl_vm_thread_is_queued(const rbl_vm *vm, rbl_addr thread) {
    rbl_addr node = thread + (rbl_addr)vm->layout->th_wait_node;
    rbl_addr next = rbl_vm_word(vm, node, NODE_NEXT);
    return next != node && rbl_vm_word(vm, next, NODE_PREVIOUS) == node;
}

rbl_addr rbl_vm_ractor_holder(const rbl_vm *vm, rbl_addr ractor_addr) {
    const rbl_layout *layout = vm->layout;
    if (layout->ractor_held >= 0 && !rbl_vm_word(vm, ractor_addr, layout->ractor_held)) return 0;
    return rbl_vm_word(vm, ractor_addr, layout->ractor_holder);
}

rbl_vm_thread rbl_vm_thread_at(const rbl_vm *vm, rbl_addr thread) {
    const rbl_layout *layout = vm->layout;
    bool ractors = layout->th_ractor >= 0;
    rbl_addr native = layout->th_native < 0 ? thread : rbl_vm_word(vm, thread, layout->th_native);
    rbl_addr ractor_addr = ractors ? rbl_vm_word(vm, thread, layout->th_ractor) : vm->address;
    return (rbl_vm_thread){.object = rbl_vm_word(vm, thread, layout->th_self),
                           .ractor_addr = ractor_addr,
                           .pthread = rbl_vm_word(vm, native, layout->native_pthread),
                           .tid = layout->native_tid < 0 ? 0 : rbl_vm_u32(vm, native, layout->native_tid),
                           .ractor = ractors ? rbl_vm_u32(vm, ractor_addr, layout->ractor_id) : 1,
                           .main = rbl_vm_word(vm, vm->address, layout->vm_main_thread) == thread};
}

bool rbl_vm_thread_is_runnable(const rbl_vm *vm, rbl_addr thread) {
    return (rbl_vm_bits(vm, thread, vm->layout->th_status_bit) & STATUS_MASK) == RBL_THREAD_RUNNABLE &&
           !rbl_vm_word(vm, thread, vm->layout->th_blocking_region);
}

bool rbl_vm_is_root_fiber(const rbl_vm *vm, rbl_addr thread, rbl_addr ec) {
    rbl_addr root = rbl_vm_word(vm, thread, vm->layout->th_root_fiber);
    return !root || root == rbl_vm_word(vm, ec, vm->layout->ec_fiber);
}

/* False for a flag that this Ruby lacks. */
static bool gc_flag(uint32_t flags, int32_t first, int32_t bit) {
    uint32_t shift = (uint32_t)bit - (uint32_t)first;
    return shift < 32 && flags >> shift & 1;
}

rbl_vm_gc rbl_vm_gc_state(const rbl_vm *vm) {
    const rbl_layout *layout = vm->layout;
    /* The flags share a word, which is read once so that they agree. */
    int32_t first = layout->gc_mode_bit;
    uint32_t flags = rbl_vm_bits(vm, rbl_vm_objspace(vm), first);
    return (rbl_vm_gc){.running = gc_flag(flags, first, layout->gc_during_bit),
                       .marking = (flags & GC_MODE_MASK) == RBL_GC_MODE_MARKING,
                       .sweeping = (flags & GC_MODE_MASK) > RBL_GC_MODE_MARKING,
                       .minor = gc_flag(flags, first, layout->gc_minor_bit),
                       .compacting = gc_flag(flags, first, layout->gc_compacting_bit),
                       .global = gc_flag(flags, first, layout->gc_global_bit)};
}

bool rbl_vm_ractor_collects(const rbl_vm *vm, rbl_addr ractor_addr) {
    if (rbl_vm_has_local_gcs(vm) && !rbl_vm_gc_state(vm).global) return ractor_addr == vm->main_ractor;
    rbl_addr owner = vm->layout->vm_lock_owner < 0 ? 0 : rbl_vm_word(vm, vm->address, vm->layout->vm_lock_owner);
    return !owner || owner == ractor_addr;
}
