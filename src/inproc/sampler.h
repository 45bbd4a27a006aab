/* The in-process engine, as the binding sees it. One sampler feeds every open recording, and runs only while there is
 * one. Call these with the GVL. Prepare, start and stop only in the main Ractor. */
#ifndef RBL_INPROC_SAMPLER_H
#define RBL_INPROC_SAMPLER_H

#include <ruby.h>

#include "inproc/recording.h"
#include "record/open_requests.h"

typedef struct {
    const char *caller;       /* the name of the C method that is calling; a Ruby method must have called that */
    const char *own_code;     /* frames of files whose path begins with this are left out */
    bool public_only;         /* use no layout table */
    void (*on_restart)(void); /* runs when a forked child has begun to sample */
} rbl_sampler_setup;

/* Examines the VM. Call it once, before the first start. */
rbl_status rbl_sampler_prepare(const rbl_sampler_setup *setup, rbl_error *error);

/* `listed` is Thread.list. `chosen` is an Array of the Threads to watch, or nil for all. */
rbl_status rbl_sampler_start(rbl_recording *recording, VALUE listed, VALUE chosen, rbl_error *error);

/* Extends a recording that keeps a history by its duration. False if it has ended. */
bool rbl_sampler_renew(rbl_recording *source);

/* Starts a recording of every thread, whose samples `source` keeps in its history: see recordings_from_history.h. Their
 * ways of sampling must be the same. False if it has to be started instead. */
bool rbl_sampler_defer(rbl_recording *recording, rbl_recording *source);

/* Like rbl_sampler_stop, but leaves the replay of a deferred recording to the worker. That one is open until then, or
 * until rbl_sampler_await_replay. */
void rbl_sampler_end(rbl_recording *recording);
void rbl_sampler_await_replay(void);

/* Finishes the recording. The caller then waits for its `io`, if it wants to, and releases that. */
void rbl_sampler_stop(rbl_recording *recording);

/* Cuts a final chunk of every recording, before an exec or an exit that runs no handlers. The caller then waits for the
 * I/O threads. */
void rbl_sampler_checkpoint(void);

/* The program is about to trap this signal. If it is ours, sampling goes on without it. */
void rbl_sampler_give_up_signal(int number);

bool rbl_sampler_is_active(void);

/* `pairs` are the labels that `thread` has from now on, and `request` is the number of the request that it works for,
 * or 0.
 */
void rbl_sampler_label(VALUE thread, rbl_text pairs, uint32_t request);

/* Describes a request that is open, or has just ended. The notice's `slot` and `thread` are found from `began_on`. */
void rbl_sampler_request(VALUE began_on, rbl_request_notice notice);

/* Whether the objects that the calling thread allocates count for its request. */
void rbl_sampler_count_objects(bool counted);

/* An open request must be described again whenever this has changed. 0 while nothing is recorded. */
uint32_t rbl_sampler_request_epoch(void);

typedef struct {
    rbl_text name;
    rbl_text labels; /* as pairs */
    int64_t start, end;
    uint32_t request;
    bool without_stack;
} rbl_span;

/* Puts a span on the calling thread's timeline, with that thread's stack as its call site. */
void rbl_sampler_mark(const rbl_span *span);

#endif
