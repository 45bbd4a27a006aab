/* Looks at one thread from outside: copies its stack, and names the copy. Names are read after the thread has gone
 * on, and count only if no collection has ended meanwhile. */
#ifndef RBL_REMOTE_STACK_READER_H
#define RBL_REMOTE_STACK_READER_H

#include "remote/native_stack_reader.h"

typedef struct rbl_stack_reader rbl_stack_reader;

/* Both must outlive it. NULL when memory runs out. */
rbl_stack_reader *rbl_stack_reader_new(rbl_target *target, rbl_tables *tables, rbl_native native);
void rbl_stack_reader_free(rbl_stack_reader *reader);

/* Call when the tables' contents have been replaced. */
void rbl_stack_reader_forget(rbl_stack_reader *reader);

/* NULL without native frames. */
rbl_native_reader *rbl_stack_reader_native(const rbl_stack_reader *reader);

/* Call just before a pause. Caches are cold after a sleep, and this takes their misses while the thread still runs. */
void rbl_stack_read_prefetch(rbl_stack_reader *reader, rbl_remote_thread *thread);

/* Each of these fills in `thread->sight`. */
void rbl_stack_read_unpaused(rbl_stack_reader *reader, rbl_remote_thread *thread);

/* Releases `stop` as soon as the stack is copied, or with `linger` once it is named. */
void rbl_stack_read_paused(rbl_stack_reader *reader, rbl_remote_thread *thread, rbl_stop *stop, bool linger);

void rbl_stack_read_from_copy(rbl_stack_reader *reader, rbl_remote_thread *thread, const rbl_stack_copy *stack_copy);

/* Whether a sleeper should be looked at once more, though it has not moved. */
bool rbl_stack_read_is_pending(const rbl_remote_thread *thread);

#endif
