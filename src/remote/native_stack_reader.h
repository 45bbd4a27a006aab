/* Takes one thread's native stack from outside, and joins it to its Ruby stack. */
#ifndef RBL_REMOTE_NATIVE_STACK_READER_H
#define RBL_REMOTE_NATIVE_STACK_READER_H

#include "remote/ptrace/thread_pause.h"
#include "remote/thread_table.h"
#include "unwind/mixed_stack.h"

/* More of a native stack than this is not copied. */
enum { RBL_MAX_NATIVE_STACK = 8 << 20 };

typedef struct rbl_native_reader rbl_native_reader;

/* Fails, with a hint, if native stacks cannot be read on this machine. */
rbl_status rbl_native_reader_support(rbl_error *error);

/* `target` and `tables` must outlive the reader. NULL when memory runs out. */
rbl_native_reader *rbl_native_reader_new(rbl_target *target, rbl_tables *tables, rbl_native native);
void rbl_native_reader_free(rbl_native_reader *reader);

/* Lets the reader use the preloaded libc if the target has the same build. */
void rbl_native_reader_set_preload(rbl_native_reader *reader, rbl_preload *preload);

/* Call when the tables' contents have been replaced. */
void rbl_native_reader_forget(rbl_native_reader *reader);

/* Whether the process unloads libraries, so that a thread must stay paused until it is unwound. Call it during the
 * pause: afterwards the thread may load again a library that was gone. */
bool rbl_native_reader_needs_long_pause(rbl_native_reader *reader);

void rbl_native_reader_copy_paused(rbl_native_reader *reader, const rbl_remote_thread *thread, const rbl_stop *stop);

/* Unwinds the copied stack. False if that opened a new library: a thread that has resumed may have loaded it over the
 * library that was there at the copy. */
bool rbl_native_reader_unwind(rbl_native_reader *reader, rbl_remote_thread *thread);

/* For a thread that is off CPU, and so needs no pause: call rbl_native_reader_watch before its Ruby stack is copied,
 * and rbl_native_reader_unwind_asleep after. There is no native stack if it ran in between. */
void rbl_native_reader_watch(rbl_native_reader *reader, const rbl_remote_thread *thread);
void rbl_native_reader_unwind_asleep(rbl_native_reader *reader, rbl_remote_thread *thread);

/* Unwinds a stack that the eBPF program copied. `checked_at` is the read time of the mappings if that program found
 * their build ids unchanged, else 0. False unless the unwind reached the root. */
bool rbl_native_reader_unwind_copy(rbl_native_reader *reader, const rbl_remote_thread *thread, const rbl_stop *stop,
                                   rbl_range bytes, int64_t checked_at);

/* The process's mappings, with their build id checks. */
const rbl_mappings *rbl_native_reader_mappings(rbl_native_reader *reader);

/* Merges the last unwound stack with a Ruby stack. `ruby` needs only the fields that describe the Ruby stack. */
rbl_stack_id rbl_native_reader_merge(rbl_native_reader *reader, rbl_mixed_stack_input ruby);
rbl_thread_owner rbl_native_reader_owner(const rbl_native_reader *reader);

/* If the last unwind stopped at code in no known mapping, the time when the mappings may be read again; else 0. */
int64_t rbl_native_reader_retry_time(const rbl_native_reader *reader);

#endif
