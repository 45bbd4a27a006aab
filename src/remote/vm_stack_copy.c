#include "remote/vm_stack_copy.h"

#include "vm/ruby_threads.h"

enum { OBJSPACE_POINTER, RACTOR, GC_COUNTERS, THREAD, CONTEXT, FRAMES, VALUES, RANGES, SLOTS = RANGES };
enum { MAX_TRIES = 4, SLACK = 1024, SHRINKING = 16, ENV_WORDS = 3 };

/* How many copies of an unpaused thread must agree. A thread without the GVL changes only by taking it, which a second
 * copy shows. Any given tear appears in about 1 in 20 copies of a running thread, so five copies are unlikely to share
 * one. */
enum { BLOCKED_COPIES = 2, RUNNING_COPIES = 5 };

/* A negative offset is of a field that this Ruby lacks. */
static rbl_window window_on(const int32_t *offsets, size_t count) {
    int64_t first = INT32_MAX;
    int64_t last = 0;
    for (size_t i = 0; i < count; i++) {
        if (offsets[i] >= 0) first = rbl_min(first, offsets[i]), last = rbl_max(last, offsets[i]);
    }
    first = rbl_min(first, last) / RBL_WORD * RBL_WORD;
    return (rbl_window){(uint32_t)first, (uint32_t)(last - first + RBL_WORD)};
}

#define WINDOW(...) window_on((const int32_t[]){__VA_ARGS__}, sizeof((const int32_t[]){__VA_ARGS__}) / sizeof(int32_t))

rbl_windows rbl_copy_windows(const rbl_layout *layout) {
    return (rbl_windows){.ractor = WINDOW(layout->ractor_holder, layout->ractor_held),
                         .gc_counters = WINDOW(layout->gc_count, layout->gc_minor_count, layout->gc_major_count,
                                               layout->gc_mode_bit / 8),
                         .thread = WINDOW(layout->th_ec, layout->th_vm, layout->th_name, layout->th_root_fiber,
                                          layout->th_blocking_region, layout->th_status_bit / 8,
                                          layout->th_native < 0 ? layout->native_pthread : layout->th_native),
                         .context = WINDOW(layout->ec_stack, layout->ec_stack_words, layout->ec_cfp, layout->ec_fiber)};
}

static rbl_range range_of(rbl_addr base, rbl_window window) {
    return (rbl_range){base + window.first, NULL, window.len};
}

static rbl_range objspace_pointer(rbl_target *target) {
    return (rbl_range){rbl_vm_objspace_pointer(&target->vm), &target->objspace, RBL_WORD};
}

static bool lay_out(rbl_copy *copy, rbl_target *target, const rbl_stack_address *where) {
    rbl_windows windows = rbl_copy_windows(&target->layout);
    rbl_range *ranges = copy->ranges;
    ranges[OBJSPACE_POINTER] = objspace_pointer(target);
    ranges[RACTOR] = range_of(where->ractor_addr, windows.ractor);
    ranges[GC_COUNTERS] = range_of(target->objspace, windows.gc_counters);
    ranges[THREAD] = range_of(where->thread, windows.thread);
    ranges[CONTEXT] = range_of(where->ec, windows.context);
    ranges[FRAMES] = (rbl_range){where->end - where->frames, NULL, where->frames};
    ranges[VALUES] = (rbl_range){where->base, NULL, where->values};
    copy->range_count = where->ec ? RANGES : CONTEXT;

    size_t total = 0;
    for (size_t i = RACTOR; i < copy->range_count; i++) total += ranges[i].len;
    uint8_t *room = total <= RBL_MAX_COPY ? rbl_buf_room(&copy->bytes, total) : NULL;
    for (size_t i = RACTOR; room && i < copy->range_count; room += ranges[i++].len) ranges[i].bytes = room;
    return room != NULL;
}

/* The bytes of the value stack to copy: up to the highest environment that is still on the stack. */
static size_t values_needed(const rbl_vm *vm, const rbl_vm_stack *stack, rbl_addr base) {
    for (rbl_addr cfp = stack->top, steps = 0; cfp <= stack->root && steps < RBL_MAX_FRAMES; steps++) {
        rbl_addr ep = rbl_vm_word(vm, cfp, vm->layout->cfp_ep);
        if (ep >= base && ep < stack->top) return (size_t)(ep - base) + RBL_WORD;
        cfp += (rbl_addr)vm->layout->cfp_size;
    }
    return 0;
}

/* A stack that was deep a moment ago is likely to be deep again. */
static size_t allowance(size_t needed, size_t before, size_t room) {
    return (size_t)rbl_min(rbl_max((int64_t)(needed + SLACK), (int64_t)(before - before / SHRINKING)), (int64_t)room);
}

/* Updates where the stack is and how much to copy. Returns whether the last copy held all of it. */
static bool update_address(rbl_stack_address *where, const rbl_vm *vm, const rbl_vm_stack *stack) {
    rbl_addr base = rbl_vm_word(vm, stack->ec, vm->layout->ec_stack);
    rbl_addr end = stack->root + (rbl_addr)vm->layout->cfp_size;
    if (where->ec != stack->ec || where->base != base || where->end != end) {
        *where = (rbl_stack_address){where->thread, where->ractor_addr, stack->ec, base, end, 0, 0};
    }
    size_t frames = (size_t)(end - stack->top);
    size_t values = values_needed(vm, stack, base);
    bool covered = frames <= where->frames && values <= where->values;
    where->frames = allowance(frames, where->frames, (size_t)(end - base));
    where->values = allowance(values, where->values, (size_t)(end - base));
    return covered;
}

/* The part of the native stack that holds the slots of the copied frames' JITFrames. It is empty without any. */
static rbl_range find_slots(const rbl_copy *copy, rbl_target *target) {
    const rbl_vm *vm = &target->vm;
    if (!copy->has_stack || vm->layout->jit_frame_iseq < 0) return (rbl_range){0};
    rbl_target_notice_zjit(target);
    if (!rbl_vm_has_jit_frames(vm)) return (rbl_range){0};
    rbl_addr low = UINT64_MAX;
    rbl_addr high = 0;
    for (rbl_addr cfp = copy->stack.top; cfp <= copy->stack.root; cfp += (rbl_addr)vm->layout->cfp_size) {
        rbl_addr slot = rbl_vm_jit_frame_slot(vm, cfp);
        if (slot && slot < low) low = slot;
        if (slot > high) high = slot;
    }
    return high ? (rbl_range){low, NULL, (size_t)(high - low) + RBL_WORD} : (rbl_range){0};
}

static void add_slots(rbl_copy *copy, rbl_target *target, rbl_range slots) {
    copy->ranges[SLOTS] = slots;
    if (slots.len) target->memory.overlay_count = copy->range_count = SLOTS + 1;
}

static bool take_slots(rbl_copy *copy, rbl_target *target) {
    rbl_range slots = find_slots(copy, target);
    if (slots.len) {
        slots.bytes = slots.len <= RBL_MAX_COPY ? rbl_buf_room(&copy->slot_bytes, slots.len) : NULL;
        if (!slots.bytes || !rbl_memory_gather(&target->memory, &slots, 1)) return false;
    }
    add_slots(copy, target, slots);
    return true;
}

static const uint8_t *bytes_at(const rbl_range *range, rbl_addr address, size_t len) {
    rbl_addr offset = address - range->address;
    return offset < range->len && len <= range->len - offset ? (const uint8_t *)range->bytes + offset : NULL;
}

static bool adopt_slots(rbl_copy *copy, rbl_target *target, const rbl_range *native_stack) {
    rbl_range slots = find_slots(copy, target);
    if (slots.len && !bytes_at(native_stack, slots.address, slots.len)) return false;
    add_slots(copy, target, slots.len ? *native_stack : slots);
    return true;
}

bool rbl_copy_take(rbl_copy *copy, rbl_target *target, rbl_stack_address *where) {
    const rbl_vm *vm = &target->vm;
    copy->partial = copy->settled = false;
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        bool read = lay_out(copy, target, where) &&
                    rbl_memory_gather(&target->memory, copy->ranges + RACTOR, copy->range_count - RACTOR);
        rbl_memory_renew(&target->memory, copy->ranges, read ? copy->range_count : 0);
        if (!read && where->ec) {
            where->ec = 0;
            continue;
        }
        if (!read || rbl_vm_word(vm, where->thread, vm->layout->th_vm) != vm->address) return false;
        copy->holder = rbl_vm_ractor_holder(vm, where->ractor_addr) == where->thread;
        copy->has_stack = rbl_vm_stack_of(vm, where->thread, &copy->stack);
        if (!copy->has_stack || update_address(where, vm, &copy->stack)) return take_slots(copy, target);
    }
    return false;
}

bool rbl_copy_adopt(rbl_copy *copy, rbl_target *target, rbl_stack_address *where, const rbl_stack_copy *stack_copy) {
    const rbl_vm *vm = &target->vm;
    const rbl_range ranges[RANGES] = {objspace_pointer(target), stack_copy->ractor,  stack_copy->gc_counters,
                                      stack_copy->thread,       stack_copy->context, stack_copy->frames,
                                      stack_copy->values};
    memcpy(copy->ranges, ranges, sizeof ranges);
    copy->range_count = RANGES;
    copy->partial = false;
    copy->settled = stack_copy->settled;
    rbl_memory_renew(&target->memory, copy->ranges, RANGES);
    copy->holder = rbl_vm_ractor_holder(vm, where->ractor_addr) == where->thread;
    copy->has_stack = rbl_vm_stack_of(vm, where->thread, &copy->stack);
    if (copy->has_stack) update_address(where, vm, &copy->stack);
    return !target->memory.touched && (!copy->has_stack || copy->stack.top == stack_copy->frames.address) &&
           adopt_slots(copy, target, &stack_copy->native_stack);
}

static bool same_word(const uint8_t *a, const uint8_t *b, int32_t offset) {
    return memcmp(a + offset, b + offset, RBL_WORD) == 0;
}

/* Compares two copies of a frame, except for the pc. An environment on the heap is in neither copy, and its method
 * never changes. */
static bool same_frame(const rbl_layout *layout, const rbl_copy *a, const rbl_copy *b, const uint8_t *frames[2]) {
    if (!same_word(frames[0], frames[1], layout->cfp_iseq) || !same_word(frames[0], frames[1], layout->cfp_ep)) {
        return false;
    }
    rbl_addr ep = 0;
    memcpy(&ep, frames[0] + layout->cfp_ep, sizeof ep);
    const size_t len = (size_t)ENV_WORDS * RBL_WORD;
    const uint8_t *first = bytes_at(&a->ranges[VALUES], ep + (rbl_addr)RBL_ENV_METHOD, len);
    const uint8_t *second = bytes_at(&b->ranges[VALUES], ep + (rbl_addr)RBL_ENV_METHOD, len);
    return first && second ? memcmp(first, second, len) == 0 : first == second;
}

/* The JITFrame of a copied control frame, or 0. */
static rbl_addr jit_frame_of(const rbl_vm *vm, const rbl_copy *copy, const uint8_t *frame) {
    rbl_addr address = 0;
    if (!rbl_vm_has_jit_frames(vm)) return 0;
    memcpy(&address, frame + vm->layout->cfp_jit_return, sizeof address);
    const uint8_t *slot = bytes_at(&copy->ranges[SLOTS], address - RBL_WORD, RBL_WORD);
    if (!slot) return 0;
    memcpy(&address, slot, sizeof address);
    return address;
}

/* Cuts `copy` down to the frames that `other` has too. A frame whose pc has moved is the last. */
static void keep_common(const rbl_vm *vm, rbl_copy *copy, const rbl_copy *other) {
    const rbl_layout *layout = vm->layout;
    size_t size = (size_t)layout->cfp_size;
    rbl_addr top = copy->stack.root;
    bool comparable = other->has_stack && other->stack.ec == copy->stack.ec && other->stack.root == top;
    for (bool moved = false; comparable && !moved && top > copy->stack.top && top > other->stack.top; top -= size) {
        const uint8_t *frames[2] = {bytes_at(&copy->ranges[FRAMES], top - size, size),
                                    bytes_at(&other->ranges[FRAMES], top - size, size)};
        if (!frames[0] || !frames[1] || !same_frame(layout, copy, other, frames)) break;
        rbl_addr ours = jit_frame_of(vm, copy, frames[0]);
        rbl_addr theirs = jit_frame_of(vm, other, frames[1]);
        if (ours != theirs &&
            rbl_vm_word(vm, ours, layout->jit_frame_iseq) != rbl_vm_word(vm, theirs, layout->jit_frame_iseq)) {
            break;
        }
        moved = ours != theirs || !same_word(frames[0], frames[1], layout->cfp_pc);
    }
    copy->partial |= !comparable || top != copy->stack.top || top != other->stack.top;
    copy->stack.top = top;
}

bool rbl_copy_take_unpaused(rbl_copy *copy, rbl_copy *scratch, rbl_target *target, rbl_stack_address *where) {
    if (!rbl_copy_take(copy, target, where)) return false;
    bool running = copy->holder;
    for (int taken = 1; copy->has_stack && !target->core && taken < (running ? RUNNING_COPIES : BLOCKED_COPIES);
         taken++) {
        if (!rbl_copy_take(scratch, target, where)) scratch->has_stack = false;
        keep_common(&target->vm, copy, scratch);
        running |= scratch->holder || copy->partial;
    }
    rbl_memory_renew(&target->memory, copy->ranges, copy->range_count);
    return true;
}

bool rbl_copy_refresh_gc(const rbl_copy *copy, const rbl_target *target) {
    return rbl_memory_gather(&target->memory, &copy->ranges[GC_COUNTERS], 1);
}

void rbl_copy_free(rbl_copy *copy) {
    rbl_buf_free(&copy->bytes);
    rbl_buf_free(&copy->slot_bytes);
}
