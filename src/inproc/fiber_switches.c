#include "inproc/fiber_switches.h"

#include "inproc/ruby_compat.h"

#if RBL_RUBY >= 301

#include "inproc/flush.h"
#include "inproc/ring_drain.h"
#include "inproc/ring_messages.h"
#include "inproc/stack_capture.h"
#include "inproc/stack_overflow_check.h"

#include <errno.h>
#include <ruby/fiber/scheduler.h>

enum { TIMED_ONE_IN = 17, ATTEMPTS = 3 };

bool rbl_thread_has_scheduler(void) {
    return !NIL_P(rb_fiber_scheduler_get());
}

static bool send_resumption(rbl_inproc_thread *thread, rbl_addr ec) {
    rbl_resumption_message *message = rbl_message_reserve(sizeof *message);
    if (!message) return false;
    *message = (rbl_resumption_message){.head = {.thread = thread, .kind = RBL_MESSAGE_RESUMPTION}, .ec = ec};
    rbl_ring_commit(message, sizeof *message);
    return true;
}

/* False if the ring buffer is full; then it may be called again. The pending time is emitted first, since it belongs to
 * the fibers that were waiting until now. */
static bool try_switch(rbl_inproc_thread *thread, rbl_scheduled_fiber next) {
    if (!rbl_thread_lock(thread)) return true;
    rbl_scheduled_fiber last = thread->scheduled;
    bool anew = last.scheduler != next.scheduler;
    rbl_flush_before_labels(thread);
    bool sent = anew ? send_resumption(thread, 0) : next.blocking || send_resumption(thread, next.ec);
    if (sent && !anew && !last.blocking && last.ec != next.ec)
        sent = rbl_capture_waiting_fiber(thread, last.ec) != RBL_LOSS_RING_FULL;
    if (sent) thread->scheduled = next;
    rbl_thread_unlock(thread);
    return sent;
}

static void make_room(void) {
    pthread_mutex_lock(&rbl_engine.drain);
    if (rbl_engine.active) rbl_drain();
    pthread_mutex_unlock(&rbl_engine.drain);
}

/* If a switch cannot be sent, the drain's list of waiting fibers is stale. Clearing `scheduler` makes the next switch
 * reset that list. */
static void follow(rbl_inproc_thread *thread, VALUE scheduler) {
    rbl_scheduled_fiber next = {.scheduler = scheduler,
                                .ec = rbl_vm_word(&rbl_engine.vm, thread->address, rbl_engine.vm.layout->th_ec),
                                .blocking = NIL_P(rb_fiber_scheduler_current())};
    for (int attempt = 0; attempt < ATTEMPTS && rbl_engine.wants_wall && rbl_stack_has_room(); attempt++) {
        if (try_switch(thread, next)) return;
        make_room();
    }
    thread->scheduled.scheduler = 0;
}

void rbl_fiber_switched(void) {
    VALUE scheduler = rb_fiber_scheduler_get();
    if (NIL_P(scheduler) || !rbl_engine.active || rbl_engine.paused || !rbl_engine.vm.layout) return;
    int saved_errno = errno;
    rbl_inproc_thread *thread = rbl_threads_current();
    if (thread && thread->address) {
        int64_t started = ++thread->switches % TIMED_ONE_IN == 0 ? rbl_now() : 0;
        follow(thread, scheduler);
        if (started) rbl_add_cost((rbl_now() - started) * TIMED_ONE_IN);
    }
    errno = saved_errno;
}

#else

bool rbl_thread_has_scheduler(void) {
    return false;
}

void rbl_fiber_switched(void) {}

#endif
