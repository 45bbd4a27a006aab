/* The intervals in which one GVL was held, in order of time, a window at a time. */
#ifndef RBL_ANALYSIS_GVL_HOLDS_H
#define RBL_ANALYSIS_GVL_HOLDS_H

#include "profile/profile.h"

typedef struct {
    int64_t start, end;
    uint32_t thread;
    uint32_t method; /* an index among the GVL's `methods` */
} rbl_hold;

typedef RBL_VEC(rbl_hold) rbl_holds;

/* A thread that held the GVL, and the method that it was in. */
typedef struct {
    uint32_t thread;
    rbl_function_id function;
    int64_t held; /* in all windows so far */
} rbl_holder_method;

/* A thread's holds among the profile's samples, or among those that filters hid. */
typedef struct {
    rbl_sample_cursor cursor;
    rbl_hold next; /* its `method` is still a stack */
} rbl_hold_source;

/* Set `blamed`, and zero the rest. Its holder frees it with rbl_gvl_holds_free. */
typedef struct {
    const rbl_function_id *blamed; /* by stack */
    rbl_holds window;              /* they do not overlap, nor those of earlier windows */
    RBL_VEC(rbl_holder_method) methods;
    RBL_VEC(rbl_hold_source) sources;
    rbl_ids heap;    /* of the sources that have a hold left, the earliest on top */
    rbl_map page_of; /* from a thread and a run of functions to its index + 1 in `pages` */
    rbl_ids pages;   /* for each function of a run, its method's index + 1 */
    int64_t end;     /* of the last hold */
} rbl_gvl_holds;

/* Call for each thread, shown or hidden, that shares the GVL. False when memory runs out. */
bool rbl_gvl_holds_add_thread(rbl_gvl_holds *gvl, const rbl_profile *profile, uint32_t thread);

/* Replaces `window` with the next holds, up to `count`. False when memory runs out. */
bool rbl_gvl_holds_advance(rbl_gvl_holds *gvl, size_t count);

static inline bool rbl_gvl_holds_ended(const rbl_gvl_holds *gvl) {
    return gvl->heap.len == 0;
}

void rbl_gvl_holds_free(rbl_gvl_holds *gvl);

/* The first hold, from `low` on, that ends after `time`. */
size_t rbl_holds_first_ending_after(const rbl_holds *holds, size_t low, int64_t time);

#endif
