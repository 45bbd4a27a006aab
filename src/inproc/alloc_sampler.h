/* The memory modes. Ruby calls a hook for each new object, and for retained mode one for each that it frees; they are
 * installed only while a recording wants them. docs/memory.md has the rules. Call these with the GVL and no lock,
 * unless they say otherwise. */
#ifndef RBL_INPROC_ALLOC_SAMPLER_H
#define RBL_INPROC_ALLOC_SAMPLER_H

#include "inproc/engine_state.h"

/* Begins to sample for a recording that is open. False when memory runs out. */
bool rbl_allocations_begin(rbl_recording *recording);

/* Gives the recorder what is due. The caller holds the drain's lock, and needs no GVL. */
void rbl_allocations_flush(rbl_recording *recording);

/* Finds a retained recording's last survivors, which runs the GC and so perhaps finalizers. */
void rbl_allocations_collect(rbl_recording *recording);

/* The same for each, before the process may end. They can then go on. In another Ractor it does nothing. */
void rbl_allocations_collect_all(void);

/* Gives the recorder the rest. The caller holds the drain's lock. */
void rbl_allocations_end(rbl_recording *recording);

/* Installs or removes the hooks, as the recordings need them. */
void rbl_allocations_update_hooks(void);

/* The same at a safe point, after a fork or a deadline; it also ends a pause that is over. Any Ractor may call this,
 * and the next four. */
void rbl_allocations_on_safe_point(void);

/* A Ractor can crash these hooks or escape them, so sampling pauses from before one is made until all have ended. */
void rbl_allocations_before_ractor(void);
void rbl_allocations_after_ractor(void);

/* Whether sampling will go on as soon as no other Ractor is left; and then how many there are. */
bool rbl_allocations_await_ractor(void);
size_t rbl_allocations_other_ractors(void);

/* For the worker, which holds the drain's lock: asks for a safe point if a pause may be over. Returns when to call
 * again. */
int64_t rbl_allocations_poll(int64_t now);

/* Whether ids from the tables must stay good. The caller holds the drain's lock. */
bool rbl_allocations_hold_tables(void);

/* As the GC marks, and after it has moved objects. */
void rbl_allocations_on_mark(void);
void rbl_allocations_on_compact(void);

/* When the sampler stops. A forked child passes `abandon`. */
void rbl_allocations_reset(bool abandon);

#endif
