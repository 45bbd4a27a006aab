/* Asks Ruby to run our job at a thread's next safe point. */
#ifndef RBL_INPROC_POSTPONED_JOB_H
#define RBL_INPROC_POSTPONED_JOB_H

#include "inproc/thread_registry.h"

/* Call once, with the GVL. False when Ruby has no room for another job. */
bool rbl_job_install(void (*job)(void *));

/* Call once after rbl_job_install, if no layout fits. */
void rbl_job_prepare_without_layout(void);

/* For the calling thread, which holds the GVL. `thread` is its record, or NULL outside a signal handler.
 * Signal-safe. */
void rbl_job_request_here(const rbl_inproc_thread *thread);

/* For a thread that holds its GVL, from the worker, which holds the `drain` lock. Without a layout `thread` may be
 * NULL, and the job goes to whichever thread ran last. */
void rbl_job_request(const rbl_inproc_thread *thread);

/* Requests the job on the thread that holds the main Ractor's GVL, else on the main thread. Needs a layout. */
void rbl_job_request_in_main_ractor(void);

/* Whether the thread is running another postponed job, during which ours cannot run. Needs a
 * layout and the `drain` lock. */
bool rbl_job_is_masked(const rbl_inproc_thread *thread);

/* Keeps the job's interrupt from the calling thread, which holds the GVL, until rbl_job_unblock gets the result.
 * Without a layout only the main Ractor is interrupted, and then none of its threads is; one that is pending stays so.
 */
bool rbl_job_block(bool in_main_ractor);
void rbl_job_unblock(bool blocked);

/* Keep the worker out of the VM's work queue during a fork. */
void rbl_job_before_fork(void);
void rbl_job_after_fork(bool child);

/* Whether the thread will run the job that the worker asked for at its next safe point. Needs a layout; call it under
 * the guard or the `drain` lock. */
bool rbl_job_is_due(const rbl_inproc_thread *thread);

#endif
