/* Copies the caller's native stack into the ring, with a note of the libraries that were loaded. All but the first is
 * signal-safe. */
#ifndef RBL_INPROC_NATIVE_NATIVE_STACK_COPY_H
#define RBL_INPROC_NATIVE_NATIVE_STACK_COPY_H

#include "inproc/ring_messages.h"

/* Call once, with the GVL. */
void rbl_copy_prepare(void);

/* Sends `message` with the stack that its registers point to. `top` is where that last ended, or 0. */
bool rbl_copy_send(rbl_machine_message *message, rbl_addr top);

/* Copies as much as can be read of a stack of another thread, and fills in the rest of `stack`. */
void rbl_copy_sleeper(const rbl_inproc_thread *thread, rbl_machine_stack *stack, rbl_buf *room);

/* None if the list cannot be read. */
rbl_loads rbl_loads_now(void);

/* Whether all those libraries are still where they were. */
bool rbl_loads_last(rbl_loads loads);

#endif
