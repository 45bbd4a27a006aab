/* Chooses the samples that a report is about: one thread's, a pool's, or those of the requests and jobs. */
#ifndef RBL_ANALYSIS_REPORT_SCOPE_H
#define RBL_ANALYSIS_REPORT_SCOPE_H

#include "analysis/time_breakdown.h"

typedef enum { RBL_SCOPE_THREAD, RBL_SCOPE_POOL, RBL_SCOPE_REQUESTS } rbl_scope_kind;

/* Zeroed at first; its holder frees it with rbl_scope_free. */
typedef struct {
    rbl_scope_kind kind;
    uint32_t thread;       /* the thread, or the busiest of several */
    bool chosen;           /* the user chose it, by starting the profile there */
    bool in_app;           /* idle time outside the app is a wait for work */
    RBL_VEC(bool) members; /* by thread; for a pool */
    rbl_string_id name;    /* if not 0, only the requests of this name */
    uint32_t request;      /* if not 0, only this request */
    rbl_sample_list sums;  /* of its samples, if the profile has a log */
    bool borrows_sums;     /* they are the profile's */
} rbl_scope;

/* The profile must have a thread. False when memory runs out. */
bool rbl_scope_choose(const rbl_time_breakdown *breakdown, rbl_scope *scope);

void rbl_scope_free(rbl_scope *scope);

/* Whether what happened on `thread`, for `request`, is in the scope. */
bool rbl_scope_has(const rbl_profile *profile, const rbl_scope *scope, uint32_t thread, uint32_t request);

/* A library may start a thread of its own during a request, as Timeout does. Its waits are not the request's. */
bool rbl_is_background_wait(const rbl_profile *profile, const rbl_app_frames *app_frames, const rbl_sample *sample);

/* A superset of the scope's samples, in order. */
rbl_sample_cursor rbl_scope_timeline(const rbl_profile *profile, const rbl_scope *scope);

/* The same, or their sums, for code that only adds up the weights of those in the scope. */
rbl_sample_cursor rbl_scope_cursor(const rbl_profile *profile, const rbl_scope *scope);

/* RBL_TIME_CATEGORY_SPARE for a sample that is not in the scope, or is a wait for work. */
rbl_time_category rbl_scope_category(const rbl_time_breakdown *breakdown, const rbl_scope *scope,
                                     const rbl_sample *sample);

rbl_thread_breakdown rbl_scope_times(const rbl_time_breakdown *breakdown, const rbl_scope *scope);

#endif
