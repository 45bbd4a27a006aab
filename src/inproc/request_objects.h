/* Counts the objects that each request or job allocates. Ruby has only a count for the process, so it is read whenever
 * the GVL passes or a thread's request changes, and the difference goes to the request that was running. Before Ruby
 * 3.2 the GVL passes unseen, and Ractors run at once: a request then gets the whole process's count, marked as shared.
 *
 * The main Ractor's GVL guards all of it. Call these with a GVL; for a thread of another Ractor they count nothing. */
#ifndef RBL_INPROC_REQUEST_OBJECTS_H
#define RBL_INPROC_REQUEST_OBJECTS_H

#include "inproc/thread_registry.h"
#include "record/open_requests.h"

/* `thread` has just taken its GVL. It allocates nothing and takes no lock. */
void rbl_request_objects_on_resume(const rbl_inproc_thread *thread);

/* From now on `thread` works for the request with this number, or 0. `self` is the calling thread. */
void rbl_request_objects_assign(const rbl_inproc_thread *self, rbl_inproc_thread *thread, uint32_t request);

/* Leaves out what the calling thread allocates from now on, or counts it again. */
void rbl_request_objects_pause(rbl_inproc_thread *self, bool paused);

/* Begins to count for an open request, or puts the count in the notice of one that has ended. */
void rbl_request_objects_note(const rbl_inproc_thread *self, rbl_request_notice *notice);

/* Forgets every request. A forked child passes `abandon`. */
void rbl_request_objects_reset(bool abandon);

#endif
