#include "io_thread_wait.h"

#include <ruby.h>
#include <ruby/thread.h>

#define BETWEEN_INTERRUPTS (20 * RBL_MS)

static bool wait_until(rbl_io *io, int64_t deadline) {
    return io ? rbl_io_wait(io, deadline) : rbl_io_wait_for_all(deadline);
}

static void *wait_a_while(void *io) {
    (void)wait_until(io, rbl_now() + BETWEEN_INTERRUPTS);
    return NULL;
}

/* Releasing the GVL can cost a time slice of each busy thread, so the first, brief wait keeps it. */
bool rbl_await_io(rbl_io *io, int64_t timeout) {
    int64_t started = rbl_now();
    if (wait_until(io, started + RBL_IO_BRIEF_WAIT)) return true;
    while (!wait_until(io, 0)) {
        if (rbl_now() - started >= timeout) return false;
        rb_thread_call_without_gvl(wait_a_while, io, NULL, NULL);
    }
    return true;
}
