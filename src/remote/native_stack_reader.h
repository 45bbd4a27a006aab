/* Takes one thread's native stack from outside, and joins it to its Ruby stack. */
#ifndef RBL_REMOTE_NATIVE_STACK_READER_H
#define RBL_REMOTE_NATIVE_STACK_READER_H

#include "remote/ptrace/thread_pause.h"
#include "remote/thread_table.h"
#include "unwind/mixed_stack.h"

/* More of a native stack than this is not copied. */
enum { RBL_MAX_MACHINE_STACK = 8 << 20 };

typedef struct rbl_machine rbl_machine;

/* Fails, with the cure, if native stacks cannot be read here. */
rbl_status rbl_machine_support(rbl_error *error);

/* Both must outlive it. NULL when memory runs out. */
rbl_machine *rbl_machine_new(rbl_target *target, rbl_tables *tables, rbl_native native);
void rbl_machine_free(rbl_machine *machine);

/* Lets it take a library that was read ahead of time. */
void rbl_machine_offer(rbl_machine *machine, rbl_preload *preload);

/* Call when the tables' contents have been replaced. */
void rbl_machine_forget(rbl_machine *machine);

/* Whether the process unloads libraries, so that a thread must stay paused until it is unwound. */
bool rbl_machine_needs_stillness(const rbl_machine *machine);

void rbl_machine_copy_paused(rbl_machine *machine, const rbl_member *thread, const rbl_stop *stop);

/* False if it met a new library, which a thread that has gone on may have put in the place of the one that it was in.
 */
bool rbl_machine_unwind(rbl_machine *machine, rbl_member *thread);

/* A thread that is off its CPU needs no pause. Call the first before its Ruby stack is copied and the second after, in
 * place of the two above. There is no native stack if it ran meanwhile. */
void rbl_machine_watch(rbl_machine *machine, const rbl_member *thread);
void rbl_machine_unwind_asleep(rbl_machine *machine, rbl_member *thread);

/* In place of all those, for a stack that the kernel copied. It then found the witnesses of the regions as they were
 * read at `witnessed`, or else that is 0. False unless the stack reached the root. */
bool rbl_machine_unwind_copy(rbl_machine *machine, const rbl_member *thread, const rbl_stop *stop, rbl_range bytes,
                             int64_t witnessed);

/* With their witnesses. Call it once before any unwinding. */
const rbl_regions *rbl_machine_regions(rbl_machine *machine);

/* These are about the stack that was last unwound. `ruby` needs only what it says of the Ruby stack. */
rbl_stack_id rbl_machine_merge(rbl_machine *machine, rbl_merging ruby);
rbl_whose rbl_machine_owner(const rbl_machine *machine);

/* If it stopped at code that is in no list yet, the time from which the list can be read again; else 0. */
int64_t rbl_machine_clearer_from(const rbl_machine *machine);

#endif
