/* Which boxes a flame graph has, and where. Threads stand side by side with the focus thread first; among other
 * siblings the heaviest is first. A zeroed layout is empty. */
#ifndef RBL_EXPORT_FLAMEGRAPH_LAYOUT_H
#define RBL_EXPORT_FLAMEGRAPH_LAYOUT_H

#include "export/calltree.h"
#include "export/frame_category.h"

/* A box is left out when its weight is less than the total divided by this. */
enum { RBL_FLAME_RESOLUTION = 10000 };

typedef struct {
    uint32_t node, parent;
    int64_t rank;  /* higher is further left */
    int64_t start; /* the weight to its left */
} rbl_flame_box;

/* A node's total in the earlier profile, and how much of that was on a CPU. */
typedef struct {
    int64_t total, cpu;
} rbl_flame_earlier;

typedef struct {
    rbl_calltree tree;            /* a branch for each thread, whose key is the thread's index */
    RBL_VEC(rbl_flame_box) boxes; /* parents first; none if there is no weight */
    uint32_t rows;
    size_t left_out;
    int64_t categories[RBL_CATEGORIES]; /* self weight, with that of the boxes that were left out */
    rbl_ids folded;                     /* the threads that were idle throughout */
    int64_t folded_weight;
    RBL_VEC(rbl_flame_earlier) earlier; /* in a comparison, by node */
} rbl_flame_layout;

/* False when memory runs out. The caller frees the layout either way. */
bool rbl_flame_layout_build(rbl_flame_layout *layout, const rbl_profile *profile, bool all_threads);

/* Lays out the thread `after`, without a branch, and finds the weight that each node has in the thread `before`. */
bool rbl_flame_layout_compare(rbl_flame_layout *layout, const rbl_profile *profile, uint32_t before, uint32_t after);

void rbl_flame_layout_free(rbl_flame_layout *layout);

#endif
