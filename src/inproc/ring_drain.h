/* The ring buffer's consumer: names the frames that were sent, and passes slices to the recorders. It runs on the
 * worker, and also as each GC marks, so that no address in the ring buffer outlives its object. The caller holds the
 * `drain` lock. */
#ifndef RBL_INPROC_RING_DRAIN_H
#define RBL_INPROC_RING_DRAIN_H

#include "inproc/thread_registry.h"

/* Consumes every message in the ring buffer, and recycles the records of dead threads. */
void rbl_drain(void);

/* Offers a thread to the open recordings, once. */
void rbl_drain_announce(rbl_inproc_thread *thread);

rbl_thread rbl_drain_describe(const rbl_inproc_thread *thread);

/* Tells the recordings of a new name, or a new tid. An empty name changes nothing. */
void rbl_drain_rename(rbl_inproc_thread *thread, rbl_text name);

/* The thread's labels, as far as the ring has been drained. */
rbl_labels_id rbl_drain_labels(rbl_inproc_thread *thread);

/* Whether the tables are past their cap. rbl_drain_renew_tables then replaces them, right after every recorder was cut.
 */
bool rbl_drain_tables_are_full(void);
void rbl_drain_renew_tables(void);

/* NULL unless `activity` is a phase of the GC. */
const char *rbl_gc_phase_name(uint8_t activity);

/* Whether a frame is the profiler's own. */
bool rbl_is_own_frame(rbl_text name, rbl_text path);

/* The stack, or `(rblens)` if all of its frames are hidden. */
rbl_stack_id rbl_drain_visible_stack(rbl_resolved resolved);

/* Frees the tables when the sampler stops. A forked child passes `abandon`. */
void rbl_drain_reset(bool abandon);

#endif
