/* Finds the threads that no GVL hook has reported, and finishes the records of dead ones. */
#ifndef RBL_INPROC_THREAD_DISCOVERY_H
#define RBL_INPROC_THREAD_DISCOVERY_H

#include "inproc/ruby_compat.h"
#include "inproc/thread_registry.h"

typedef RBL_VEC(rbl_addr) rbl_addresses;

/* Replaces `out` with the VM's threads. False when its lists kept changing. Needs a layout. */
bool rbl_discover_addresses(rbl_addresses *out);

/* The record of the thread at `address`, which is added if it is new. The caller keeps the GC from freeing it. */
rbl_inproc_thread *rbl_discover_thread(rbl_addr address, int64_t now);

/* Attaches a locked thread to its native thread, if the VM has one for it. For use without GVL hooks. */
void rbl_discover_native_thread(rbl_inproc_thread *thread);

/* Adds every thread that exists as the sampler starts. `listed` is Thread.list, which is used without a layout. */
void rbl_discover_all(VALUE listed, int64_t now);

/* Finishes the threads that Thread.list no longer has. Call it only while there is one Ractor. Other threads may run
 * meanwhile, and it may raise. */
void rbl_discover_ended(void);

/* The record of the Ruby thread that belongs to the calling native thread, or NULL. Needs a layout. */
rbl_inproc_thread *rbl_discover_self(rbl_gvl_state gvl_state, int64_t now);

/* Appends a thread's name to `out`. Needs a layout. */
bool rbl_thread_read_name(const rbl_inproc_thread *thread, rbl_buf *out);

/* Emits the thread's remaining time and marks its record dead. `intact` says that its struct in the VM can still be
 * read. */
void rbl_thread_finish(rbl_inproc_thread *thread, int64_t now, bool intact);

#endif
