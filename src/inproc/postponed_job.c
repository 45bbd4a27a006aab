#include "inproc/postponed_job.h"

#include "base/fault_guard.h"
#include "inproc/ruby_compat.h"

/* An entry of the VM's work queue. The public API can queue a job only from the GVL's holder before Ruby 3.3, and only
 * for the main Ractor after. The work queue has neither limit, but its function is not exported. */
typedef struct queued_job {
    struct queued_job *next, *previous;
    void (*function)(void *);
    void *data;
} queued_job;

static struct {
    void (*function)(void *);
    _Atomic bool queued;
    _Atomic bool asked; /* the worker requested the job, and it has not started since */
    _Atomic bool running;
    _Atomic int blockers; /* without a layout: see rbl_job_block */
#if RBL_RUBY >= 303
    rb_postponed_job_handle_t handle;
#endif
} job;

static pthread_mutex_t enqueuing = PTHREAD_MUTEX_INITIALIZER;

void rbl_job_before_fork(void) {
    pthread_mutex_lock(&enqueuing);
}

/* Ruby empties its work queue in a forked child. */
void rbl_job_after_fork(bool child) {
    if (child) {
        job.queued = false;
        job.asked = false;
        job.blockers = 0;
    }
    pthread_mutex_unlock(&enqueuing);
}

static void run(void *data) {
    job.asked = false;
    job.running = true;
    job.function(data);
    job.running = false;
}

static rbl_addr context_of(const rbl_inproc_thread *thread) {
    return rbl_vm_word(&rbl_engine.vm, thread->address, rbl_engine.vm.layout->th_ec);
}

static bool has_job_bit(const rbl_inproc_thread *thread, int32_t offset) {
    return rbl_vm_u32(&rbl_engine.vm, context_of(thread), offset) & RBL_INTERRUPT_JOB;
}

bool rbl_job_is_due(const rbl_inproc_thread *thread) {
    const rbl_layout *layout = rbl_engine.vm.layout;
    return job.asked && has_job_bit(thread, layout->ec_interrupt_flag) &&
           !has_job_bit(thread, layout->ec_interrupt_mask);
}

/* The VM masks traps too while it runs its jobs, which rbl_job_block does not. */
bool rbl_job_is_masked(const rbl_inproc_thread *thread) {
    uint32_t both = RBL_INTERRUPT_JOB | RBL_INTERRUPT_TRAP;
    return !job.running &&
           (rbl_vm_u32(&rbl_engine.vm, context_of(thread), rbl_engine.vm.layout->ec_interrupt_mask) & both) == both;
}

static uint32_t *own_mask(void) {
    rbl_inproc_thread self = {.address = rbl_thread_address(rb_thread_current())};
    return rbl_pointer(context_of(&self) + (rbl_addr)rbl_engine.vm.layout->ec_interrupt_mask);
}

bool rbl_job_block(bool in_main_ractor) {
    if (!rbl_engine.vm.layout) {
        if (in_main_ractor) job.blockers++;
        return in_main_ractor;
    }
    bool blocked = !(*own_mask() & RBL_INTERRUPT_JOB);
    *own_mask() |= RBL_INTERRUPT_JOB;
    return blocked;
}

void rbl_job_unblock(bool blocked) {
    if (blocked && rbl_engine.vm.layout) *own_mask() &= ~(uint32_t)RBL_INTERRUPT_JOB;
    if (blocked && job.blockers > 0) job.blockers--;
}

#if RBL_RUBY >= 303

bool rbl_job_install(void (*function)(void *)) {
    job.function = function;
    job.handle = rb_postponed_job_preregister(0, run, NULL);
    return job.handle != POSTPONED_JOB_HANDLE_INVALID;
}

void rbl_job_prepare_without_layout(void) {}

void rbl_job_request_here(const rbl_inproc_thread *thread) {
    (void)thread;
    rb_postponed_job_trigger(job.handle);
}

#else

bool rbl_job_install(void (*function)(void *)) {
    job.function = function;
    return true;
}

static void do_nothing(void *data) {
    (void)data;
}

/* Without a layout the worker has no safe way to queue, and the VM may run a slot before it is filled. So the first
 * slots are filled now, with a job that is harmless to run again. */
void rbl_job_prepare_without_layout(void) {
    for (int i = 0; i < 4; i++) rb_postponed_job_register(0, do_nothing, NULL);
}

/* Registering a job while the VM is running its jobs can overwrite another one. */
void rbl_job_request_here(const rbl_inproc_thread *thread) {
    if (thread && thread->address && has_job_bit(thread, rbl_engine.vm.layout->ec_interrupt_mask)) return;
    rb_postponed_job_register_one(0, run, NULL);
}

#endif

static void run_queued(void *data) {
    job.queued = false;
    run(data);
}

/* The VM frees the entry. Its mutex is only tried, since its holder may be waiting for one of our locks. */
static void enqueue(void) {
    const rbl_vm *vm = &rbl_engine.vm;
    queued_job *head = rbl_pointer(vm->address + (rbl_addr)vm->layout->vm_workqueue);
    pthread_mutex_t *mutex = rbl_pointer(vm->address + (rbl_addr)vm->layout->vm_workqueue_lock);
    queued_job *entry = job.queued ? NULL : malloc(sizeof *entry);
    if (!entry || pthread_mutex_trylock(mutex) != 0) {
        free(entry);
        return;
    }
    job.queued = true;
    *entry = (queued_job){head, head->previous, run_queued, NULL};
    entry->previous->next = entry;
    head->previous = entry;
    pthread_mutex_unlock(mutex);
}

/* The `drain` lock keeps the GC from freeing the execution context if its fiber ends meanwhile. */
static bool interrupt(void *thread) {
    rbl_addr context = context_of(thread);
    _Atomic uint32_t *flags = rbl_pointer(context + (rbl_addr)rbl_engine.vm.layout->ec_interrupt_flag);
    if (context) atomic_fetch_or(flags, RBL_INTERRUPT_JOB);
    return true;
}

/* The VM interrupts the thread that it believes is running, and a starting thread can be recorded as running without
 * the GVL. So we also set the interrupt flag of the right thread. */
void rbl_job_request(const rbl_inproc_thread *thread) {
    if (job.blockers > 0) return;
    job.asked = true;
    if (!rbl_engine.vm.layout || (RBL_RUBY >= 303 && thread->ractor == 1)) {
        rbl_job_request_here(NULL);
    } else if (pthread_mutex_trylock(&enqueuing) == 0) {
        enqueue();
        pthread_mutex_unlock(&enqueuing);
    }
    if (rbl_engine.vm.layout) rbl_guarded(interrupt, (void *)thread);
}

/* While no thread runs, the main thread is asked. That does not wake it: it runs the job when its wait ends. */
static bool find_main_holder(void *out) {
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_addr main = rbl_vm_word(vm, vm->address, vm->layout->vm_main_thread);
    rbl_addr holder = rbl_vm_ractor_holder(vm, rbl_vm_thread_at(vm, main).ractor_addr);
    *(rbl_addr *)out = holder ? holder : main;
    return true;
}

void rbl_job_request_in_main_ractor(void) {
    rbl_inproc_thread holder = {.ractor = 1};
    if (!rbl_engine.vm.layout || (rbl_guarded(find_main_holder, &holder.address) && holder.address))
        rbl_job_request(&holder);
}
