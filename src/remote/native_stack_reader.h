/* Takes one thread's native stack from outside, and joins it to its Ruby stack. */
#ifndef RBL_REMOTE_NATIVE_STACK_READER_H
#define RBL_REMOTE_NATIVE_STACK_READER_H

#include "remote/ptrace/thread_pause.h"
#include "remote/thread_table.h"
#include "unwind/mixed_stack.h"

/* More of a native stack than this is not copied. */
enum { RBL_MAX_NATIVE_STACK = 8 << 20 };

typedef struct rbl_native_reader rbl_native_reader;

/* Fails, with the cure, if native stacks cannot be read here. */
rbl_status rbl_native_reader_support(rbl_error *error);

/* Both must outlive it. NULL when memory runs out. */
rbl_native_reader *rbl_native_reader_new(rbl_target *target, rbl_tables *tables, rbl_native native);
void rbl_native_reader_free(rbl_native_reader *reader);

/* Lets it take a library that was read ahead of time. */
void rbl_native_reader_set_preload(rbl_native_reader *reader, rbl_preload *preload);

/* Call when the tables' contents have been replaced. */
void rbl_native_reader_forget(rbl_native_reader *reader);

/* Whether the process unloads libraries, so that a thread must stay paused until it is unwound. */
bool rbl_native_reader_needs_long_pause(const rbl_native_reader *reader);

void rbl_native_reader_copy_paused(rbl_native_reader *reader, const rbl_remote_thread *thread, const rbl_stop *stop);

/* False if it met a new library, which a thread that has gone on may have put in the place of the one that it was in.
 */
bool rbl_native_reader_unwind(rbl_native_reader *reader, rbl_remote_thread *thread);

/* A thread that is off its CPU needs no pause. Call the first before its Ruby stack is copied and the second after, in
 * place of the two above. There is no native stack if it ran meanwhile. */
void rbl_native_reader_watch(rbl_native_reader *reader, const rbl_remote_thread *thread);
void rbl_native_reader_unwind_asleep(rbl_native_reader *reader, rbl_remote_thread *thread);

/* In place of all those, for a stack that the kernel copied. It then found the witnesses of the regions as they were
 * read at `checked_at`, or else that is 0. False unless the stack reached the root. */
bool rbl_native_reader_unwind_copy(rbl_native_reader *reader, const rbl_remote_thread *thread, const rbl_stop *stop,
                                   rbl_range bytes, int64_t checked_at);

/* With their witnesses. Call it once before any unwinding. */
const rbl_mappings *rbl_native_reader_mappings(rbl_native_reader *reader);

/* These are about the stack that was last unwound. `ruby` needs only what it says of the Ruby stack. */
rbl_stack_id rbl_native_reader_merge(rbl_native_reader *reader, rbl_mixed_stack_input ruby);
rbl_thread_owner rbl_native_reader_owner(const rbl_native_reader *reader);

/* If it stopped at code that is in no list yet, the time from which the list can be read again; else 0. */
int64_t rbl_native_reader_retry_time(const rbl_native_reader *reader);

#endif
