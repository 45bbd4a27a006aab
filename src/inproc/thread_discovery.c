#include "inproc/thread_discovery.h"

#include "base/fault_guard.h"
#include "base/hash_map.h"
#include "inproc/cpu_time.h"
#include "inproc/stack_capture.h"
#include "inproc/time_accounting.h"
#include "inproc/timer_signals.h"
#include "vm/ruby_objects.h"

enum { LIST_ATTEMPTS = 8 };

static bool list_threads(void *argument) {
    rbl_addresses *out = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_list ractors = rbl_vm_ractors(vm);
    for (rbl_addr ractor_addr = 0; (ractor_addr = rbl_vm_list_next(vm, &ractors));) {
        rbl_vm_list threads = rbl_vm_ractor_threads(vm, ractor_addr);
        for (rbl_addr thread = 0; (thread = rbl_vm_list_next(vm, &threads));) {
            if (!RBL_VEC_PUSH(out, thread)) return false;
        }
        if (threads.torn) return false;
    }
    return !ractors.torn;
}

bool rbl_discover_addresses(rbl_addresses *out) {
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        out->len = 0;
        if (rbl_guarded(list_threads, out)) return true;
    }
    return false;
}

typedef struct {
    rbl_addr address;
    rbl_vm_thread found;
    rbl_gvl_state gvl_state;
} vm_thread_read;

static bool read_thread(void *argument) {
    vm_thread_read *read = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    read->found = rbl_vm_thread_at(vm, read->address);
    read->gvl_state = rbl_vm_thread_is_runnable(vm, read->address) ? RBL_GVL_WAITING : RBL_GVL_RELEASED;
    if (rbl_vm_ractor_holder(vm, read->found.ractor_addr) == read->address) read->gvl_state = RBL_GVL_HELD;
    return read->found.object && rbl_vm_word(vm, read->address, vm->layout->th_vm) == vm->address;
}

static pthread_t pthread_from(uint64_t word) {
    pthread_t pthread;
    memcpy(&pthread, &word, sizeof pthread < sizeof word ? sizeof pthread : sizeof word);
    return pthread;
}

rbl_inproc_thread *rbl_discover_thread(rbl_addr address, int64_t now) {
    vm_thread_read read = {.address = address};
    return rbl_guarded(read_thread, &read) ? rbl_threads_add((VALUE)read.found.object, address, read.gvl_state, now)
                                           : NULL;
}

static bool attach_cpu_time(void *argument) {
    rbl_inproc_thread *thread = argument;
    rbl_cpu_time_attach(thread, thread->target->pthread);
    return true;
}

static void attach(rbl_inproc_thread *thread, rbl_signal_target *target, pthread_t pthread) {
    if (!target) {
        target = &thread->own_target;
        target->pthread = pthread;
    }
    target->thread = thread;
    thread->target = target;
    rbl_guarded(attach_cpu_time, thread);
}

void rbl_discover_native_thread(rbl_inproc_thread *thread) {
    vm_thread_read read = {.address = thread->address};
    if (rbl_guarded(read_thread, &read) && read.found.pthread) attach(thread, NULL, pthread_from(read.found.pthread));
}

/* Only the GVL's holder needs a signal target now, for its timer. The others get theirs when they wake. */
static void attach_thread(rbl_inproc_thread *thread, bool self) {
    vm_thread_read read = {.address = thread ? thread->address : 0};
    if (!thread || (!self && !(read.address && rbl_guarded(read_thread, &read) && read.found.pthread))) return;
    pthread_t pthread = self ? pthread_self() : pthread_from(read.found.pthread);
    rbl_signal_target *target =
        rbl_engine.hooks && thread->gvl_state == RBL_GVL_HELD ? rbl_signals_target_of(pthread) : NULL;
    if (!rbl_thread_lock(thread)) return;
    if (!thread->target) attach(thread, target, pthread);
    rbl_thread_unlock(thread);
    if (target && self) rbl_signals_allow(target);
}

void rbl_discover_all(VALUE listed, int64_t now) {
    VALUE current = rb_thread_current();
    rbl_addresses addresses = {0};
    if (rbl_engine.vm.layout) rbl_discover_addresses(&addresses);
    for (size_t i = 0; i < addresses.len; i++) {
        rbl_inproc_thread *thread = rbl_discover_thread(addresses.items[i], now);
        attach_thread(thread, thread && thread->object == current);
    }
    RBL_VEC_FREE(&addresses);

    for (long i = 0; !rbl_engine.vm.layout && i < RARRAY_LEN(listed); i++) {
        VALUE object = rb_ary_entry(listed, i);
        rbl_inproc_thread *thread =
            rbl_threads_add(object, 0, object == current ? RBL_GVL_HELD : RBL_GVL_RELEASED, now);
        if (thread) thread->main = object == rb_thread_main();
        attach_thread(thread, object == current);
    }
}

void rbl_discover_ended(void) {
    VALUE listed = rb_funcall(rb_cThread, rb_intern("list"), 0);
    rbl_map alive = {0};
    bool whole = RB_TYPE_P(listed, T_ARRAY) && rbl_map_put(&alive, rb_thread_current(), 1);
    for (long i = 0; whole && i < RARRAY_LEN(listed); i++) whole = rbl_map_put(&alive, rb_ary_entry(listed, i), 1);
    for (rbl_inproc_thread *thread = rbl_threads_first(); whole && thread; thread = thread->next) {
        if (thread->live && !rbl_map_get(&alive, thread->object))
            rbl_thread_finish(thread, rbl_account_end(thread), false);
    }
    rbl_map_free(&alive);
}

/* A new thread is near the end of its list. */
static bool search_for_self(void *argument) {
    rbl_addr *found = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_list ractors = rbl_vm_ractors(vm);
    for (rbl_addr ractor_addr = 0; (ractor_addr = rbl_vm_list_next(vm, &ractors));) {
        rbl_vm_list threads = rbl_vm_ractor_threads(vm, ractor_addr);
        threads.backward = true;
        while ((*found = rbl_vm_list_next(vm, &threads))) {
            if (pthread_equal(pthread_from(rbl_vm_thread_at(vm, *found).pthread), pthread_self())) return true;
        }
        if (threads.torn) return false;
    }
    return !ractors.torn;
}

rbl_inproc_thread *rbl_discover_self(rbl_gvl_state gvl_state, int64_t now) {
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        vm_thread_read read = {0};
        if (!rbl_guarded(search_for_self, &read.address)) continue;
        return read.address && rbl_guarded(read_thread, &read)
                   ? rbl_threads_add((VALUE)read.found.object, read.address, gvl_state, now)
                   : NULL;
    }
    return NULL;
}

typedef struct {
    rbl_addr thread;
    rbl_buf *out;
} naming;

static bool read_name(void *argument) {
    const naming *read = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    return !rbl_heap_is_moving() && rbl_vm_string(vm, rbl_vm_word(vm, read->thread, vm->layout->th_name), read->out);
}

bool rbl_thread_read_name(const rbl_inproc_thread *thread, rbl_buf *out) {
    naming read = {thread->address, out};
    return thread->address && rbl_guarded(read_name, &read);
}

void rbl_thread_finish(rbl_inproc_thread *thread, int64_t now, bool intact) {
    rbl_buf name = {0};
    if (thread && intact) rbl_thread_read_name(thread, &name);
    if (!rbl_thread_lock(thread)) {
        rbl_buf_free(&name);
        return;
    }
    if (thread->gvl_state == RBL_GVL_HELD) {
        rbl_account_emit_tail(thread, now);
    } else {
        rbl_account_add(thread, (rbl_activity)thread->gvl_state, now);
        rbl_account_emit(thread, thread->stack_sent ? RBL_LOSS_NONE : RBL_LOSS_UNSEEN);
    }
    rbl_account_emit_unsampled_cpu(thread);
    thread->last_name = name;
    rbl_threads_remove(thread);
    rbl_thread_unlock(thread);
}
