#include "inproc/thread_registry.h"

#include "base/fault_guard.h"
#include "inproc/ruby_compat.h"

#include <sched.h>

enum { BUCKETS = 1 << 13, UNLOCKED_STEPS = 16, SPINS = 200 };

static struct {
    _Atomic(rbl_inproc_thread *) first, dead, run_list;
    _Atomic(rbl_inproc_thread *)
        buckets[BUCKETS];     /* a hash table by Thread object; changed under the `registry` lock */
    rbl_inproc_thread *spare; /* under the `registry` lock */
    _Atomic uint32_t slots, last_id;
} threads;

static bool take_lock(rbl_inproc_thread *thread, int64_t timeout) {
    uintptr_t self = (uintptr_t)pthread_self();
    int64_t deadline = 0;
    for (unsigned tries = 0;; tries++) {
        uintptr_t owner = 0;
        if (atomic_compare_exchange_strong(&thread->lock, &owner, self)) return true;
        if (owner == self) return false;
        if (tries < SPINS) continue;
        if (!deadline) deadline = rbl_now() + timeout;
        if (rbl_now() >= deadline) return false;
        sched_yield();
    }
}

bool rbl_thread_lock_within(rbl_inproc_thread *thread, int64_t timeout) {
    if (!thread || !take_lock(thread, timeout)) return false;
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

static _Atomic(rbl_inproc_thread *) *bucket_of(VALUE object) {
    return &threads.buckets[rbl_mix(object) % BUCKETS];
}

static rbl_inproc_thread *search(VALUE object, size_t steps) {
    for (rbl_inproc_thread *thread = *bucket_of(object); thread && steps-- > 0; thread = thread->next_in_bucket) {
        if (thread->live && thread->object == object) return thread;
    }
    return NULL;
}

/* A recycled record can lead a lock-free search into another bucket, so a miss is confirmed under the lock. */
rbl_inproc_thread *rbl_threads_find(VALUE object) {
    rbl_inproc_thread *thread = search(object, UNLOCKED_STEPS);
    if (thread || !*bucket_of(object)) return thread;
    pthread_mutex_lock(&rbl_engine.registry);
    thread = search(object, SIZE_MAX);
    pthread_mutex_unlock(&rbl_engine.registry);
    return thread;
}

static bool may_run(const rbl_inproc_thread *thread) {
    return thread->live && (thread->gvl_state == RBL_GVL_HELD || thread->gvl_uncertain);
}

void rbl_threads_note_running(rbl_inproc_thread *thread) {
    if (atomic_exchange(&thread->in_run_list, true)) return;
    rbl_inproc_thread *first = threads.run_list;
    do {
        thread->next_to_run = first;
    } while (!atomic_compare_exchange_weak(&threads.run_list, &first, thread));
    rbl_engine_unpark();
}

bool rbl_threads_each_running(void (*visit)(rbl_inproc_thread *thread, void *context), void *context) {
    rbl_inproc_thread *first = atomic_exchange(&threads.run_list, NULL);
    for (rbl_inproc_thread *thread = first, *next = NULL; thread; thread = next) {
        next = thread->next_to_run;
        thread->in_run_list = false;
        if (may_run(thread) && rbl_thread_lock(thread)) {
            visit(thread, context);
            rbl_thread_unlock(thread);
        }
        if (may_run(thread)) rbl_threads_note_running(thread);
    }
    return first != NULL;
}

bool rbl_threads_are_idle(void) {
    return !threads.run_list;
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
    thread->ractor_addr = found.ractor_addr;
    thread->ractor = found.ractor;
    thread->main = found.main;
    return true;
}

static void initialize(rbl_inproc_thread *thread, VALUE object, rbl_addr address, rbl_gvl_state gvl_state,
                       int64_t now) {
    size_t kept = offsetof(rbl_inproc_thread, object);
    memset((char *)thread + kept, 0, sizeof *thread - kept);
    thread->object = object;
    thread->address = address;
    thread->id = rbl_threads_new_id();
    thread->ractor = 1;
    if (address) rbl_guarded(read_identity, thread);
    thread->gvl_state = (uint8_t)gvl_state;
    thread->last_activity = RBL_ACTIVITIES;
    thread->since = thread->waits.charged = thread->accounted = thread->drained.until = now;
    thread->drained.stack_loss = RBL_LOSS_UNSEEN;
    thread->live = true;
    thread->next_in_bucket = *bucket_of(object);
    *bucket_of(object) = thread;
    if (gvl_state == RBL_GVL_HELD) rbl_threads_note_running(thread);
}

rbl_inproc_thread *rbl_threads_add(VALUE object, rbl_addr address, rbl_gvl_state gvl_state, int64_t now) {
    pthread_mutex_lock(&rbl_engine.registry);
    rbl_inproc_thread *thread = search(object, SIZE_MAX);
    if (!thread && rbl_engine.active) {
        thread = spare_record();
        if (thread) initialize(thread, object, address, gvl_state, now);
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
    /* Before Ruby 3.2 this can be the record of a collected thread whose object slot the caller has reused. */
    if (thread && !rbl_engine.hooks) thread->address = rbl_thread_address(object);
    return thread ? thread : rbl_threads_add(object, rbl_thread_address(object), RBL_GVL_HELD, rbl_now());
}

void rbl_threads_remove(rbl_inproc_thread *thread) {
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
    rbl_waiting_fibers_free(&thread->drained.waiting_fibers);
    RBL_VEC_FREE(&thread->drained.trace.pcs);
    pthread_mutex_lock(&rbl_engine.registry);
    _Atomic(rbl_inproc_thread *) *link = bucket_of(thread->object);
    while (*link != thread) link = &(*link)->next_in_bucket;
    *link = thread->next_in_bucket;
    thread->next_spare = threads.spare;
    threads.spare = thread;
    pthread_mutex_unlock(&rbl_engine.registry);
}

bool rbl_threads_clear(void) {
    pthread_mutex_lock(&rbl_engine.registry);
    rbl_engine.active = false;
    threads.last_id = 0;
    pthread_mutex_unlock(&rbl_engine.registry);
    bool quiet = true;
    for (rbl_inproc_thread *thread = threads.first; thread; thread = thread->next) {
        if (thread->abandoned || (thread->live && !take_lock(thread, RBL_SECOND))) {
            thread->abandoned = true;
            thread->live = false;
            quiet = thread->drained.announced = false;
        } else if (thread->lock == (uintptr_t)pthread_self()) {
            if (thread->live) rbl_threads_remove(thread);
            rbl_thread_unlock(thread);
        }
    }
    for (rbl_inproc_thread *thread = rbl_threads_take_dead(), *next = NULL; thread; thread = next) {
        next = thread->next_spare;
        if (!thread->abandoned) rbl_threads_recycle(thread);
    }
    return quiet;
}

void rbl_threads_forget(void) {
    memset(&threads, 0, sizeof threads);
}
