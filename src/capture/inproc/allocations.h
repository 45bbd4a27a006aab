/* The memory modes. Ruby calls a hook for each new object, and for retained mode one for each that it frees; they are
 * installed only while a recording wants them. docs/memory.md has the rules. Call these with the GVL and no lock,
 * unless they say otherwise. */
#ifndef RBL_CAPTURE_INPROC_ALLOCATIONS_H
#define RBL_CAPTURE_INPROC_ALLOCATIONS_H

#include "capture/inproc/engine.h"

/* Begins to sample for a recording that is open. False when memory runs out. */
bool rbl_allocations_begin(rbl_recording *recording);

/* Gives the recorder what is due. The caller holds the drain's lock, and needs no GVL. */
void rbl_allocations_flush(rbl_recording *recording);

/* Finds a retained recording's survivors, which runs the GC and so perhaps finalizers. It can then go on. */
void rbl_allocations_take_stock(rbl_recording *recording);

/* The same for each, before the process may end. Any Ractor may call this. */
void rbl_allocations_take_all_stock(void);

/* Gives the recorder the rest. The caller holds the drain's lock. */
void rbl_allocations_end(rbl_recording *recording);

/* Installs or removes the hooks, as the recordings need them. */
void rbl_allocations_retune(void);

/* The same at a safe point, after a fork or a deadline. Any Ractor may call this. */
void rbl_allocations_tidy(void);

/* A Ractor can crash these hooks or escape them, so sampling ends before one is made. Any Ractor may call this. */
void rbl_allocations_give_way(void);

/* Whether ids from the tables must stay good. The caller holds the drain's lock. */
bool rbl_allocations_hold_tables(void);

/* As the GC marks, and after it has moved objects. */
void rbl_allocations_on_mark(void);
void rbl_allocations_on_compact(void);

/* When the sampler stops. In a forked child that abandons the recordings' parts. */
void rbl_allocations_reset(void);

#endif
