/* When Strings or Arrays come to share a buffer, a new frozen one, their root, takes it over. This keeps a root from
 * being charged for a buffer that is older than the recording. Call these with the GVL, while the FREEOBJ hook is on.
 */
#ifndef RBL_INPROC_SHARED_BUFFERS_H
#define RBL_INPROC_SHARED_BUFFERS_H

#include "inproc/ruby_compat.h"
#include "record/retained_summary.h"

/* Finds anew the roots that older containers share. */
void rbl_shared_buffers_update(rbl_retained *retained);

/* Call it as `object` is freed, while it is still among the containers. */
void rbl_shared_buffers_on_free(rbl_retained *retained, VALUE object);

/* The bytes of a sampled object, without an older buffer that it took over. */
int64_t rbl_shared_buffers_size(const rbl_retained *retained, VALUE object);

#endif
