#include "capture/inproc/thread.h"

#include "capture/guard.h"

#include <sched.h>

enum { RECENT_SLOTS = 1 << 11, SPINS = 200 };

static struct {
    _Atomic(rbl_inproc_thread *) first, dead;
    _Atomic(rbl_inproc_thread *) recent[RECENT_SLOTS]; /* a cache by Thread, read without a lock */
    rbl_inproc_thread *spare;                          /* under the registry's lock */
    _Atomic uint32_t slots, last_id;
} threads;

static bool take_lock(rbl_inproc_thread *thread, int64_t patience) {
    uintptr_t self = (uintptr_t)pthread_self();
    int64_t deadline = 0;
    for (unsigned tries = 0;; tries++) {
        uintptr_t owner = 0;
        if (atomic_compare_exchange_strong(&thread->lock, &owner, self)) return true;
        if (owner == self) return false;
        if (tries < SPINS) continue;
        if (!deadline) deadline = rbl_now() + patience;
        if (rbl_now() >= deadline) return false;
        sched_yield();
    }
}

bool rbl_thread_lock_within(rbl_inproc_thread *thread, int64_t patience) {
    if (!thread || !take_lock(thread, patience)) return false;
    if (thread->live) return true;
    rbl_thread_unlock(thread);
    return false;
}

uint32_t rbl_threads_new_slot(void) {
    return threads.slots++;
}

uint32_t rbl_threads_new_id(void) {
    return ++threads.last_id;
}

rbl_inproc_thread *rbl_threads_first(void) {
    return threads.first;
}

static _Atomic(rbl_inproc_thread *) *recent_slot(VALUE object) {
    return &threads.recent[rbl_mix(object) % RECENT_SLOTS];
}

static bool is_record_of(const rbl_inproc_thread *thread, VALUE object) {
    return thread && thread->live && thread->object == object;
}

/* A slot that was never filled proves that no thread with its hash was ever added. */
rbl_inproc_thread *rbl_threads_find(VALUE object) {
    rbl_inproc_thread *thread = atomic_load_explicit(recent_slot(object), memory_order_acquire);
    if (!thread || is_record_of(thread, object)) return thread;
    thread = threads.first;
    while (thread && !is_record_of(thread, object)) thread = thread->next;
    if (thread) *recent_slot(object) = thread;
    return thread;
}

static rbl_inproc_thread *spare_record(void) {
    rbl_inproc_thread *thread = threads.spare;
    if (thread) {
        threads.spare = thread->next_spare;
        return thread;
    }
    thread = calloc(1, sizeof *thread);
    if (!thread) return NULL;
    thread->slot = rbl_threads_new_slot();
    thread->next = threads.first;
    threads.first = thread;
    return thread;
}

static bool read_identity(void *argument) {
    rbl_inproc_thread *thread = argument;
    rbl_vm_thread found = rbl_vm_thread_at(&rbl_engine.vm, thread->address);
    thread->group = found.group;
    thread->ractor = found.ractor;
    thread->main = found.main;
    return true;
}

static void initialize(rbl_inproc_thread *thread, VALUE object, rbl_addr address, rbl_standing standing, int64_t now) {
    size_t kept = offsetof(rbl_inproc_thread, object);
    memset((char *)thread + kept, 0, sizeof *thread - kept);
    thread->object = object;
    thread->address = address;
    thread->id = rbl_threads_new_id();
    thread->ractor = 1;
    if (address) rbl_guarded(read_identity, thread);
    thread->standing = (uint8_t)standing;
    thread->last_doing = RBL_DOINGS;
    thread->since = thread->waits.charged = thread->accounted = thread->drained.until = now;
    thread->drained.stack_loss = RBL_LOSS_UNSEEN;
    thread->live = true;
    *recent_slot(object) = thread;
}

rbl_inproc_thread *rbl_threads_add(VALUE object, rbl_addr address, rbl_standing standing, int64_t now) {
    pthread_mutex_lock(&rbl_engine.registry);
    rbl_inproc_thread *thread = rbl_threads_find(object);
    if (!thread && rbl_engine.active) {
        thread = spare_record();
        if (thread) initialize(thread, object, address, standing, now);
    }
    pthread_mutex_unlock(&rbl_engine.registry);
    return thread;
}

rbl_addr rbl_thread_address(VALUE object) {
    return rbl_engine.vm.layout ? (rbl_addr)(uintptr_t)RTYPEDDATA_DATA(object) : 0;
}

rbl_inproc_thread *rbl_threads_current(void) {
    VALUE object = rb_thread_current();
    rbl_inproc_thread *thread = rbl_threads_find(object);
    return thread ? thread : rbl_threads_add(object, rbl_thread_address(object), RBL_HOLDING, rbl_now());
}

void rbl_threads_bury(rbl_inproc_thread *thread) {
    thread->live = false;
    rbl_inproc_thread *first = threads.dead;
    do {
        thread->next_spare = first;
    } while (!atomic_compare_exchange_weak(&threads.dead, &first, thread));
}

rbl_inproc_thread *rbl_threads_take_dead(void) {
    return threads.dead ? atomic_exchange(&threads.dead, NULL) : NULL;
}

void rbl_threads_recycle(rbl_inproc_thread *thread) {
    thread->drained.announced = false;
    rbl_buf_free(&thread->last_name);
    rbl_buf_free(&thread->drained.label_pairs);
    RBL_VEC_FREE(&thread->drained.trace.sites);
    pthread_mutex_lock(&rbl_engine.registry);
    thread->next_spare = threads.spare;
    threads.spare = thread;
    pthread_mutex_unlock(&rbl_engine.registry);
}

void rbl_threads_clear(void) {
    pthread_mutex_lock(&rbl_engine.registry);
    rbl_engine.active = false;
    threads.last_id = 0;
    pthread_mutex_unlock(&rbl_engine.registry);
    for (rbl_inproc_thread *thread = threads.first; thread; thread = thread->next) {
        bool locked = take_lock(thread, RBL_SECOND);
        if (thread->live) rbl_threads_bury(thread);
        if (locked) rbl_thread_unlock(thread);
    }
    for (rbl_inproc_thread *thread = rbl_threads_take_dead(), *next = NULL; thread; thread = next) {
        next = thread->next_spare;
        rbl_threads_recycle(thread);
    }
}

void rbl_threads_forget(void) {
    memset(&threads, 0, sizeof threads);
}
