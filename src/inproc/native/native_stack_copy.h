/* Copies the caller's native stack into the ring buffer, with a digest of the loaded libraries. Signal-safe, except for
 * rbl_native_copy_prepare. */
#ifndef RBL_INPROC_NATIVE_NATIVE_STACK_COPY_H
#define RBL_INPROC_NATIVE_NATIVE_STACK_COPY_H

#include "inproc/ring_messages.h"

/* Call once, with the GVL. */
void rbl_native_copy_prepare(void);

/* Sends `message` with the stack that its registers point to. `top` is where that stack last ended, or 0. */
bool rbl_native_copy_send(rbl_native_stack_message *message, rbl_addr top);

/* Copies as much as can be read of a stack of another thread, and fills in the rest of `stack`. */
void rbl_native_copy_blocked(const rbl_inproc_thread *thread, rbl_native_stack *stack, rbl_buf *room);

/* The libraries that are loaded now; empty if the list cannot be read. */
rbl_library_list rbl_library_list_now(void);

/* Whether all the libraries of `loads` are still at the same addresses. */
bool rbl_library_list_is_current(rbl_library_list loads);

#endif
