/* Who held the GVL while each thread waited for it: a thread's `waiting` samples against the `running` and `gc` samples
 * of the other threads of its process and Ractor. Where the engine counted each pair's time, samples only divide that
 * time among the holder's methods. */
#ifndef RBL_ANALYSIS_GVL_BLAME_H
#define RBL_ANALYSIS_GVL_BLAME_H

#include "profile/profile.h"

/* All waiters together get RBL_GVL_ROWS rows that name a function, and each gets at least RBL_GVL_WAITER_ROWS. The
 * remaining time goes, for each holder, into one row without a function. */
enum { RBL_GVL_ROWS = 20000, RBL_GVL_WAITER_ROWS = 32 };

#define RBL_NAME_OTHER "(other methods)"

typedef struct {
    const rbl_thread *waiter, *holder; /* the profile's; a filter may have hidden the holder */
    rbl_function_id function;          /* the holder's innermost Ruby method, else its leaf; 0 for RBL_NAME_OTHER */
    int64_t time;
} rbl_gvl_row;

typedef RBL_VEC(rbl_gvl_row) rbl_gvl_rows;

/* Fills `rows`, which is zeroed and which the caller frees, by falling time. `waiter` is a thread's index or
 * RBL_EVERY_THREAD. False when memory runs out. */
bool rbl_gvl_blame(const rbl_profile *profile, uint32_t waiter, rbl_gvl_rows *rows);

/* The labels under which `holder` kept `waiter` waiting longest: in a thread pool, they identify the job. */
rbl_labels_id rbl_gvl_holder_labels(const rbl_profile *profile, const rbl_thread *waiter, const rbl_thread *holder);

#endif
