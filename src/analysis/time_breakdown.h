/* Splits a thread's time into the categories that the findings use. They are finer than its states, since the stack of
 * an idle thread shows what it waits for. */
#ifndef RBL_ANALYSIS_TIME_BREAKDOWN_H
#define RBL_ANALYSIS_TIME_BREAKDOWN_H

#include "analysis/app_frames.h"
#include "profile/profile.h"

typedef enum {
    RBL_TIME_CATEGORY_IO, /* or sleep */
    RBL_TIME_CATEGORY_MUTEX,
    RBL_TIME_CATEGORY_SIGNAL, /* a queue or a condition variable */
    RBL_TIME_CATEGORY_JOIN,
    RBL_TIME_CATEGORY_SPARE, /* a server's thread, idle outside the app */
    RBL_TIME_CATEGORY_CPU,
    RBL_TIME_CATEGORY_GC,
    RBL_TIME_CATEGORY_GVL,
    RBL_TIME_CATEGORIES,
} rbl_time_category;

typedef struct {
    int64_t weights[RBL_TIME_CATEGORIES];
    int64_t work; /* all but RBL_TIME_CATEGORY_SPARE */
    bool in_app;  /* some sample has a frame of the app */
} rbl_thread_breakdown;

/* Set `profile`, and zero the rest. */
typedef struct {
    const rbl_profile *profile;
    rbl_app_frames app_frames;
    RBL_VEC(uint8_t) waits; /* by function: the category of a thread that is idle in it */
} rbl_time_breakdown;

bool rbl_time_breakdown_find(rbl_time_breakdown *breakdown);
void rbl_time_breakdown_free(rbl_time_breakdown *breakdown);

rbl_thread_breakdown rbl_thread_breakdown_of(const rbl_time_breakdown *breakdown, uint32_t thread);

/* `in_app` comes from the rbl_thread_breakdown of the sample's thread. */
rbl_time_category rbl_time_category_of(const rbl_time_breakdown *breakdown, const rbl_sample *sample, bool in_app);

#endif
