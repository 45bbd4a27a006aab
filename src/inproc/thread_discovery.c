#include "inproc/thread_discovery.h"

#include "base/fault_guard.h"
#include "inproc/cpu_time.h"
#include "inproc/gvl_hooks.h"
#include "inproc/stack_capture.h"
#include "inproc/time_accounting.h"
#include "inproc/timer_signals.h"
#include "vm/ruby_objects.h"

enum { LIST_ATTEMPTS = 8 };

static bool list_threads(void *argument) {
    rbl_addresses *out = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_list groups = rbl_vm_groups(vm);
    for (rbl_addr group = 0; (group = rbl_vm_list_next(vm, &groups));) {
        rbl_vm_list threads = rbl_vm_group_threads(vm, group);
        for (rbl_addr thread = 0; (thread = rbl_vm_list_next(vm, &threads));) {
            if (!RBL_VEC_PUSH(out, thread)) return false;
        }
        if (threads.torn) return false;
    }
    return !groups.torn;
}

bool rbl_census_list(rbl_addresses *out) {
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        out->len = 0;
        if (rbl_guarded(list_threads, out)) return true;
    }
    return false;
}

typedef struct {
    rbl_addr address;
    rbl_vm_thread found;
    rbl_standing standing;
} sighting;

static bool look(void *argument) {
    sighting *it = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    it->found = rbl_vm_thread_at(vm, it->address);
    it->standing = rbl_vm_thread_is_runnable(vm, it->address) ? RBL_WANTING : RBL_AWAY;
    if (rbl_vm_group_holder(vm, it->found.group) == it->address) it->standing = RBL_HOLDING;
    return it->found.object && rbl_vm_word(vm, it->address, vm->layout->th_vm) == vm->address;
}

static pthread_t pthread_from(uint64_t word) {
    pthread_t pthread;
    memcpy(&pthread, &word, sizeof pthread < sizeof word ? sizeof pthread : sizeof word);
    return pthread;
}

rbl_inproc_thread *rbl_census_admit(rbl_addr address, int64_t now) {
    sighting it = {.address = address};
    return rbl_guarded(look, &it) ? rbl_threads_add((VALUE)it.found.object, address, it.standing, now) : NULL;
}

static bool attach_meter(void *argument) {
    rbl_inproc_thread *thread = argument;
    rbl_meter_attach(thread, thread->target->pthread);
    return true;
}

static void attach(rbl_inproc_thread *thread, rbl_target *target, pthread_t pthread) {
    if (!target) {
        target = &thread->own_target;
        target->pthread = pthread;
    }
    target->thread = thread;
    thread->target = target;
    rbl_guarded(attach_meter, thread);
}

void rbl_census_locate(rbl_inproc_thread *thread) {
    sighting it = {.address = thread->address};
    if (rbl_guarded(look, &it) && it.found.pthread) attach(thread, NULL, pthread_from(it.found.pthread));
}

/* Only a running thread needs a native target, for its timer, now. The others get theirs as they wake. */
static void take_in(rbl_inproc_thread *thread, bool self) {
    sighting it = {.address = thread ? thread->address : 0};
    if (!thread || (!self && !(it.address && rbl_guarded(look, &it) && it.found.pthread))) return;
    pthread_t pthread = self ? pthread_self() : pthread_from(it.found.pthread);
    rbl_target *target = rbl_engine.hooks && thread->standing == RBL_HOLDING ? rbl_signals_target_of(pthread) : NULL;
    if (!rbl_thread_lock(thread)) return;
    if (!thread->target) attach(thread, target, pthread);
    rbl_thread_unlock(thread);
    if (target) rbl_hooks_note_holder(thread);
    if (target && self) rbl_signals_allow(target);
}

void rbl_census_take(VALUE listed, int64_t now) {
    VALUE current = rb_thread_current();
    rbl_addresses addresses = {0};
    if (rbl_engine.vm.layout) rbl_census_list(&addresses);
    for (size_t i = 0; i < addresses.len; i++) {
        rbl_inproc_thread *thread = rbl_census_admit(addresses.items[i], now);
        take_in(thread, thread && thread->object == current);
    }
    RBL_VEC_FREE(&addresses);

    for (long i = 0; !rbl_engine.vm.layout && i < RARRAY_LEN(listed); i++) {
        VALUE object = rb_ary_entry(listed, i);
        rbl_inproc_thread *thread = rbl_threads_add(object, 0, object == current ? RBL_HOLDING : RBL_AWAY, now);
        if (thread) thread->main = object == rb_thread_main();
        take_in(thread, object == current);
    }
}

/* A new thread is near the end of its list. */
static bool search_for_self(void *argument) {
    rbl_addr *found = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_vm_list groups = rbl_vm_groups(vm);
    for (rbl_addr group = 0; (group = rbl_vm_list_next(vm, &groups));) {
        rbl_vm_list threads = rbl_vm_group_threads(vm, group);
        threads.backward = true;
        while ((*found = rbl_vm_list_next(vm, &threads))) {
            if (pthread_equal(pthread_from(rbl_vm_thread_at(vm, *found).pthread), pthread_self())) return true;
        }
        if (threads.torn) return false;
    }
    return !groups.torn;
}

rbl_inproc_thread *rbl_census_find_self(rbl_standing standing, int64_t now) {
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        sighting it = {0};
        if (!rbl_guarded(search_for_self, &it.address)) continue;
        return it.address && rbl_guarded(look, &it) ? rbl_threads_add((VALUE)it.found.object, it.address, standing, now)
                                                    : NULL;
    }
    return NULL;
}

typedef struct {
    rbl_addr thread;
    rbl_buf *out;
} naming;

static bool read_name(void *argument) {
    const naming *it = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    return !rbl_heap_is_moving() && rbl_vm_string(vm, rbl_vm_word(vm, it->thread, vm->layout->th_name), it->out);
}

bool rbl_census_read_name(const rbl_inproc_thread *thread, rbl_buf *out) {
    naming it = {thread->address, out};
    return thread->address && rbl_guarded(read_name, &it);
}

void rbl_census_bury(rbl_inproc_thread *thread, int64_t now, bool intact) {
    rbl_buf name = {0};
    if (thread && intact) rbl_census_read_name(thread, &name);
    if (!rbl_thread_lock(thread)) {
        rbl_buf_free(&name);
        return;
    }
    if (thread->standing == RBL_HOLDING) {
        rbl_timeline_pay_tail(thread, now);
    } else {
        rbl_timeline_owe(thread, (rbl_doing)thread->standing, now);
        rbl_timeline_pay(thread, thread->stack_sent ? RBL_LOSS_NONE : RBL_LOSS_UNSEEN);
    }
    rbl_timeline_pay_debt(thread);
    thread->last_name = name;
    rbl_threads_bury(thread);
    rbl_thread_unlock(thread);
}
