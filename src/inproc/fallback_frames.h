/* Reads and names a stack through Ruby's public API, for a Ruby that has no layout table. Nothing here allocates an
 * object or calls a method, so it may run in the allocation hook. All of it needs the GVL. */
#ifndef RBL_INPROC_FALLBACK_FRAMES_H
#define RBL_INPROC_FALLBACK_FRAMES_H

#include "inproc/engine_state.h"
#include "inproc/ruby_compat.h"

/* Call it once, from a method of a named class or module. It does allocate. */
void rbl_fallback_frames_prepare(void);

/* Interns the stack of `thread`, which before Ruby 3.3 must be the calling one. The caller holds the `drain` lock. If
 * `ractors` may be running, that is released while a frame is named, since Ruby may then wait for their GC. */
rbl_loss_reason rbl_fallback_frames_read(VALUE thread, bool ractors, rbl_resolved *out);

/* Appends "Name#" for a module and "Name." for its singleton class, or nothing if it has no name. */
void rbl_fallback_owner_prefix(VALUE owner, rbl_buf *out);

/* When the sampler stops. A forked child passes `abandon`. */
void rbl_fallback_frames_reset(bool abandon);

#endif
