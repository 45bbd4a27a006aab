/* Looks at one thread from outside: copies its stack, and names the copy. Names are read after the thread has gone
 * on, and count only if no collection has ended meanwhile. */
#ifndef RBL_REMOTE_STACK_READER_H
#define RBL_REMOTE_STACK_READER_H

#include "remote/native_stack_reader.h"

typedef struct rbl_looker rbl_looker;

/* Both must outlive it. NULL when memory runs out. */
rbl_looker *rbl_looker_new(rbl_target *target, rbl_tables *tables, rbl_native native);
void rbl_looker_free(rbl_looker *looker);

/* Call when the tables' contents have been replaced. */
void rbl_looker_forget(rbl_looker *looker);

/* NULL without native frames. */
rbl_machine *rbl_looker_machine(const rbl_looker *looker);

/* Call just before a pause. Caches are cold after a sleep, and this takes their misses while the thread still runs. */
void rbl_look_rehearse(rbl_looker *looker, rbl_member *thread);

/* Each of these fills in `thread->sight`. */
void rbl_look_unpaused(rbl_looker *looker, rbl_member *thread);

/* Releases `stop` as soon as the stack is copied, or with `linger` once it is named. */
void rbl_look_paused(rbl_looker *looker, rbl_member *thread, rbl_stop *stop, bool linger);

void rbl_look_at_likeness(rbl_looker *looker, rbl_member *thread, const rbl_likeness *likeness);

/* Whether a sleeper should be looked at once more, though it has not moved. */
bool rbl_look_is_owed(const rbl_member *thread);

#endif
