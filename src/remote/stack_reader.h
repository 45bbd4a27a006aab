/* Samples one thread from outside: copies its stack, and names the copied frames. Names are read after the thread has
 * resumed, and are valid only if no GC marking has ended meanwhile. */
#ifndef RBL_REMOTE_STACK_READER_H
#define RBL_REMOTE_STACK_READER_H

#include "remote/native_stack_reader.h"

typedef struct rbl_stack_reader rbl_stack_reader;

/* `target` and `tables` must outlive the reader. NULL when memory runs out. */
rbl_stack_reader *rbl_stack_reader_new(rbl_target *target, rbl_tables *tables, rbl_native native);
void rbl_stack_reader_free(rbl_stack_reader *reader);

/* Call when the tables' contents have been replaced. */
void rbl_stack_reader_forget(rbl_stack_reader *reader);

/* NULL without native frames. */
rbl_native_reader *rbl_stack_reader_native(const rbl_stack_reader *reader);

/* Call just before a pause. CPU caches are cold after a sleep, so this incurs the cache misses while the thread still
 * runs. */
void rbl_stack_read_prefetch(rbl_stack_reader *reader, rbl_remote_thread *thread);

/* The three rbl_stack_read functions for an unpaused, a paused and a copied stack all fill in `thread->sample`. */
void rbl_stack_read_unpaused(rbl_stack_reader *reader, rbl_remote_thread *thread);

/* Releases `stop` as soon as the stack is copied, or with `linger` once it is named. */
void rbl_stack_read_paused(rbl_stack_reader *reader, rbl_remote_thread *thread, rbl_stop *stop, bool linger);

void rbl_stack_read_from_copy(rbl_stack_reader *reader, rbl_remote_thread *thread, const rbl_stack_copy *stack_copy);

/* Whether a blocked thread should be read again though it has not run, since its unwind may now get further. */
bool rbl_stack_read_is_pending(const rbl_remote_thread *thread);

#endif
