/* What a thread's time went to, in the terms of the findings: finer than its states, since the stack of an idle thread
 * tells what it waits for. */
#ifndef RBL_ANALYSIS_TIME_BREAKDOWN_H
#define RBL_ANALYSIS_TIME_BREAKDOWN_H

#include "analysis/app_frames.h"
#include "profile/profile.h"

typedef enum {
    RBL_PURSUIT_IO, /* or sleep */
    RBL_PURSUIT_MUTEX,
    RBL_PURSUIT_SIGNAL, /* a queue or a condition variable */
    RBL_PURSUIT_JOIN,
    RBL_PURSUIT_SPARE, /* a server's thread, idle outside the app */
    RBL_PURSUIT_CPU,
    RBL_PURSUIT_GC,
    RBL_PURSUIT_GVL,
    RBL_PURSUITS,
} rbl_pursuit;

typedef struct {
    int64_t weights[RBL_PURSUITS];
    int64_t work; /* all but the spare */
    bool in_app;  /* some sample has a frame of the app */
} rbl_budget;

/* Set `profile`, and zero the rest. */
typedef struct {
    const rbl_profile *profile;
    rbl_places places;
    RBL_VEC(uint8_t) waits; /* by function: what a thread that is idle in it pursues */
    bool failed;
} rbl_pursuits;

bool rbl_pursuits_find(rbl_pursuits *pursuits);
void rbl_pursuits_free(rbl_pursuits *pursuits);

rbl_budget rbl_budget_of(const rbl_pursuits *pursuits, uint32_t thread);

typedef struct {
    rbl_whereabouts where;
    int64_t weight;
} rbl_spot;

/* The method, and the app's line, at which a thread spent most on the pursuits that have their bit in `wanted`. */
rbl_spot rbl_hottest_spot(rbl_pursuits *pursuits, uint32_t thread, unsigned wanted);

#endif
