/* Each thread's samples in order of time, as nodes of one call tree. Consecutive samples with the same node are one
 * step, and samples without weight are left out. A zeroed timeline is empty. */
#ifndef RBL_EXPORT_CALL_TIMELINE_H
#define RBL_EXPORT_CALL_TIMELINE_H

#include "export/calltree.h"

typedef struct {
    uint32_t thread, node;
    int64_t weight;
} rbl_step;

typedef struct {
    rbl_calltree tree;       /* finished, and keyed by function */
    RBL_VEC(rbl_step) steps; /* by thread */
} rbl_timeline;

/* With `branches`, each thread that has a step gets a branch, whose key is the thread's index. False when memory runs
 * out; the caller frees the timeline either way. */
bool rbl_timeline_build(rbl_timeline *timeline, const rbl_profile *profile, bool branches);

void rbl_timeline_free(rbl_timeline *timeline);

#endif
