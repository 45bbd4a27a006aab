/* Accounts for the threads that Ruby does not know, such as a library's pool. The caller holds the `drain` lock. */
#ifndef RBL_INPROC_NATIVE_FOREIGN_THREADS_H
#define RBL_INPROC_NATIVE_FOREIGN_THREADS_H

#include "inproc/native/cpu_timers.h"
#include "inproc/ring_messages.h"

/* These run on the unwinder thread. rbl_foreign_threads_catch_up also removes the threads that have exited. */
void rbl_foreign_threads_sample(const rbl_native_stack_message *message);
void rbl_foreign_threads_catch_up(int64_t until);

void rbl_foreign_threads_carry_over(const rbl_tables *old);

#endif
