/* The alloc and retained modes. Ruby's NEWOBJ and FREEOBJ hooks are installed only while a recording needs them.
 * docs/memory.md has the rules. Call these functions with the GVL and no lock, unless a comment says otherwise. */
#ifndef RBL_INPROC_ALLOC_SAMPLER_H
#define RBL_INPROC_ALLOC_SAMPLER_H

#include "inproc/engine_state.h"

/* Begins to sample for a recording that is open. False when memory runs out. */
bool rbl_allocations_begin(rbl_recording *recording);

/* Gives the recorder the allocations so far, or the live objects. The caller holds the `drain` lock, and needs no GVL.
 */
void rbl_allocations_flush(rbl_recording *recording);

/* Runs a full GC, and perhaps finalizers, to find a retained recording's final survivors. */
void rbl_allocations_collect(rbl_recording *recording);

/* Finds every retained recording's survivors because the process may end. Sampling can continue afterwards. Outside the
 * main Ractor it does nothing. */
void rbl_allocations_collect_all(void);

/* Gives the recorder all remaining samples and frees the tracker. The caller holds the `drain` lock. */
void rbl_allocations_end(rbl_recording *recording);

/* Installs or removes the hooks, as the recordings need them. */
void rbl_allocations_update_hooks(void);

/* Updates the hooks after a fork or a deadline, and ends a pause whose cause has gone. Any Ractor may call this. */
void rbl_allocations_on_safe_point(void);

/* A Ractor can crash or bypass the hooks, so sampling pauses from before one is created until all have ended. Any
 * Ractor may call these. */
void rbl_allocations_before_ractor(void);
void rbl_allocations_after_ractor(void);

/* Whether sampling will resume as soon as no other Ractor is left, and how many others there are. */
bool rbl_allocations_await_ractor(void);
size_t rbl_allocations_other_ractors(void);

/* Without a layout, only this call lowers that number. It calls Ractor.count, so other threads may run, and it may
 * raise. rbl_allocations_before_ractor must be called for every Ractor that is made after it. */
void rbl_allocations_recount_ractors(void);

/* For the worker, which holds the `drain` lock: asks for a safe point if a pause may be over. Returns when to call
 * again. */
int64_t rbl_allocations_poll(int64_t now);

/* Called from the GC: while it marks, and after it has moved objects. */
void rbl_allocations_on_mark(void);
void rbl_allocations_on_compact(void);

/* When the sampler stops. A forked child passes `abandon`. */
void rbl_allocations_reset(bool abandon);

#endif
