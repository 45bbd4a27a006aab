#include "inproc/layout_check.h"

#include "base/fault_guard.h"
#include "base/text.h"
#include "inproc/postponed_job.h"
#include "inproc/ruby_compat.h"
#include "vm/frame_names.h"
#include "vm/ruby_objects.h"

#include <sched.h>

#define MUTEX_TIMEOUT (200 * RBL_MS)

enum { FEWEST_SYMBOLS = 300, MOST_SYMBOLS = 1 << 28 };

/* Set once ZJIT is on. Ruby exports it, and has no header for it. */
extern void *rb_zjit_entry __attribute__((weak));

typedef struct {
    rbl_vm *vm;
    const char *caller;
    rbl_addr thread;
    /* The expected values, from the public API. */
    VALUE object, path, label;
    int line, first_line;
    size_t malloc_limit;
    /* Scratch. */
    rbl_vm_walk walk;
    rbl_vm_function function;
} check_state;

static bool is_symbol_table(void *vm) {
    return rbl_vm_is_symbol_table(vm, ((rbl_vm *)vm)->symbols);
}

/* Ruby does not export its symbol table, so it is found by its shape in the data segment: a count and two pointers. */
static bool scan_for_symbols(void *context, rbl_addr start, rbl_addr end) {
    rbl_vm *vm = context;
    for (rbl_addr at = start; at + RBL_SYMBOLS_IDS < end; at += RBL_WORD) {
        uint64_t count = rbl_vm_word(vm, at, 0);
        rbl_addr ids = rbl_vm_word(vm, at, RBL_SYMBOLS_IDS);
        if (count < FEWEST_SYMBOLS || count > MOST_SYMBOLS || ids < MOST_SYMBOLS / 64 || ids % RBL_WORD) continue;
        vm->symbols = at;
        if (rbl_guarded(is_symbol_table, vm)) return true;
    }
    vm->symbols = 0;
    return false;
}

static bool list_has(const rbl_vm *vm, rbl_vm_list list, rbl_addr wanted) {
    rbl_addr item = 0;
    do {
        item = rbl_vm_list_next(vm, &list);
    } while (item && item != wanted);
    return item == wanted;
}

static bool check_threads(void *argument) {
    const check_state *check = argument;
    rbl_vm *vm = check->vm;
    const rbl_layout *layout = vm->layout;
    vm->address = rbl_vm_word(vm, check->thread, layout->th_vm);
    rbl_vm_thread thread = rbl_vm_thread_at(vm, check->thread);
    rbl_addr main = rbl_vm_word(vm, vm->address, layout->vm_main_thread);
    rbl_addr name = rbl_vm_word(vm, check->thread, layout->th_name);
    vm->main_ractor = thread.ractor_addr;
    rbl_vm_list jobs = {.head = vm->address + (rbl_addr)layout->vm_workqueue};
    rbl_vm_list waiters = layout->ractor_waiters < 0 ? jobs : rbl_vm_ractor_waiters(vm, thread.ractor_addr);
    for (rbl_vm_list *list = &jobs; list; list = list == &jobs ? &waiters : NULL) {
        list->node = list->head;
        if (!rbl_vm_list_next(vm, list) && list->torn) return false;
    }
    return thread.object == check->object && thread.pthread == (uint64_t)(uintptr_t)pthread_self() &&
           thread.ractor == 1 && rbl_vm_word(vm, main, layout->th_self) == rb_thread_main() &&
           (name == Qnil || rbl_vm_is(vm, name, RBL_TYPE_STRING)) && rbl_vm_thread_is_runnable(vm, check->thread) &&
           rbl_vm_ractor_holder(vm, thread.ractor_addr) == check->thread &&
           list_has(vm, rbl_vm_ractors(vm), thread.ractor_addr) &&
           list_has(vm, rbl_vm_ractor_threads(vm, thread.ractor_addr), check->thread);
}

/* The default GC's struct has its limit on malloc'd bytes before its flags. A modular GC has no such limit there. */
static bool check_gc(void *argument) {
    const check_state *check = argument;
    rbl_addr objspace = rbl_vm_objspace(check->vm);
    for (int64_t at = 0; at + RBL_WORD <= check->vm->layout->gc_mode_bit / 8; at += RBL_WORD) {
        if (rbl_vm_word(check->vm, objspace, at) == check->malloc_limit) return !rbl_vm_gc_state(check->vm).running;
    }
    return false;
}

/* Darwin's mutex keeps counts of its uses, so there only the signature that it begins with is compared. glibc's counts
 * the threads that wait on a condition with it, as those that wait for the GVL do. */
static bool is_unlocked_mutex(const rbl_vm *vm, rbl_addr address) {
    pthread_mutex_t own;
    pthread_mutex_t found;
    uint8_t unlocked[RBL_OWN_LIBC == RBL_LIBSYSTEM ? sizeof(long) : sizeof own];
    if (pthread_mutex_init(&own, NULL) != 0) return false;
    memcpy(unlocked, (const uint8_t *)&own, sizeof unlocked);
    pthread_mutex_destroy(&own);
    /* Another thread may hold the mutex for a moment. */
    for (int64_t deadline = rbl_now() + MUTEX_TIMEOUT; rbl_now() < deadline; sched_yield()) {
        rbl_vm_reread();
        if (!rbl_vm_read(vm, address, &found, sizeof unlocked)) continue;
#ifdef __GLIBC__
        found.__data.__nusers = 0;
#endif
        if (memcmp((const uint8_t *)&found, unlocked, sizeof unlocked) == 0) return true;
    }
    return false;
}

/* Checks the fields that the sampler writes to: the VM's work queue, the GVL's mutex and the interrupt flags. The flags
 * are recognised by the bit that requesting a postponed job sets. */
static bool check_written_fields(void *argument) {
    const check_state *check = argument;
    const rbl_vm *vm = check->vm;
    const rbl_layout *layout = vm->layout;
    rbl_addr ractor_addr = rbl_vm_thread_at(vm, check->thread).ractor_addr;
    rbl_addr context = rbl_vm_word(vm, check->thread, layout->th_ec);
    if (layout->vm_workqueue_lock != layout->vm_workqueue + 2 * RBL_WORD ||
        !is_unlocked_mutex(vm, vm->address + (rbl_addr)layout->vm_workqueue_lock) ||
        (layout->ractor_lock >= 0 && !is_unlocked_mutex(vm, ractor_addr + (rbl_addr)layout->ractor_lock))) {
        return false;
    }
    rbl_job_request_here(NULL);
    rbl_vm_reread();
    uint32_t flags = rbl_vm_u32(vm, context, layout->ec_interrupt_flag);
    return flags & RBL_INTERRUPT_JOB && flags <= UINT8_MAX &&
           rbl_vm_u32(vm, context, layout->ec_interrupt_mask) <= UINT8_MAX;
}

static bool is_string(const rbl_buf *buf, VALUE string, bool whole) {
    size_t len = (size_t)RSTRING_LEN(string);
    return (whole ? buf->len == len : buf->len >= len) &&
           memcmp(buf->items + buf->len - len, RSTRING_PTR(string), len) == 0;
}

static bool check_frames(void *argument) {
    check_state *check = argument;
    const rbl_vm *vm = check->vm;
    rbl_vm_stack stack;
    if (!rbl_vm_stack_of(vm, check->thread, &stack)) return false;
    stack.root = (rbl_addr)rbl_min((int64_t)stack.root, (int64_t)stack.top + 2 * (int64_t)vm->layout->cfp_size);
    check->walk.depth = 0;
    if (!rbl_vm_walk_stack(vm, &stack, 0, &check->walk) || check->walk.depth != 2) return false;

    rbl_vm_function *function = &check->function;
    if (!rbl_vm_describe(vm, &check->walk.frames[1], function) ||
        !rbl_text_is(rbl_buf_text(&function->name), check->caller)) {
        return false;
    }
    return rbl_vm_describe(vm, &check->walk.frames[0], function) && is_string(&function->path, check->path, true) &&
           is_string(&function->name, check->label, false) && function->first_line == check->first_line &&
           rbl_vm_line(vm, &check->walk.frames[0]) == check->line;
}

/* From Ruby 3.0, rb_profile_frames also lists the C method. */
static bool read_expected(check_state *check) {
    VALUE frames[2];
    int lines[2];
    int count = rb_profile_frames(0, 2, frames, lines);
    int caller = count > 0 && NIL_P(rb_profile_frame_path(frames[0])) ? 1 : 0;
    if (caller >= count) return false;
    check->path = rb_profile_frame_path(frames[caller]);
    check->label = rb_profile_frame_base_label(frames[caller]);
    check->first_line = NUM2INT(rb_profile_frame_first_lineno(frames[caller]));
    check->line = lines[caller];
    check->malloc_limit = rb_gc_stat(ID2SYM(rb_intern("malloc_increase_bytes_limit")));
    return RB_TYPE_P(check->path, T_STRING) && RB_TYPE_P(check->label, T_STRING);
}

static bool fits(check_state *check) {
    return rbl_guarded(check_threads, check) && rbl_guarded(check_gc, check) &&
           rbl_os_search_data((uintptr_t)rb_intern2, false, scan_for_symbols, check->vm) &&
           rbl_guarded(check_frames, check) && rbl_guarded(check_written_fields, check);
}

void rbl_layout_check(rbl_vm *vm, const char *caller) {
    rbl_vm_raw_frame raw[2];
    rbl_vm_frame frames[2];
    check_state check = {.vm = vm, .caller = caller, .object = rb_thread_current(), .walk = {raw, frames, 0, 0}};
    check.thread = (rbl_addr)(uintptr_t)RTYPEDDATA_DATA(check.object);
    if (sizeof(VALUE) != RBL_WORD || !read_expected(&check)) return;
    vm->zjit_entry = (const void *)&rb_zjit_entry;
    if (!vm->zjit_entry && rb_const_defined_at(rb_path2class("RubyVM"), rb_intern("ZJIT"))) return;

    rbl_guard_install();
    size_t rank = 0;
    do {
        vm->layout = rbl_layout_for(ruby_version, RBL_OWN_LIBC, rank++);
    } while (vm->layout && !fits(&check));
    rbl_guard_remove();
    rbl_buf_free(&check.function.name);
    rbl_buf_free(&check.function.path);
}
