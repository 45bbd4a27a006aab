/* The costs of both sides of a comparison, as one tree of Ruby methods. C calls, GC and a method's own blocks are part
 * of its node. Node 0 is the root, and a parent's index is below its children's. */
#ifndef RBL_ANALYSIS_DIFF_TREE_H
#define RBL_ANALYSIS_DIFF_TREE_H

#include "analysis/diff_model.h"

/* Multiplied by the side's `scale`, as all costs are. */
typedef struct {
    double costs[RBL_SIDES], cpu[RBL_SIDES], doubts[RBL_SIDES];
    double sampling; /* the variance of the difference, if the samples were independent */
    double pauses;   /* the variance that pauses add */
} rbl_diff_sums;

typedef struct {
    uint32_t parent, depth;
    /* Twice the method's id, plus 1 for a block that another method called: the time of a block is not the time of the
     * method that it is in. */
    uint32_t key;
    bool outermost;  /* no node above it has its key */
    uint32_t change; /* index + 1 of the change that has its own cost, or 0 */
    rbl_diff_sums own;
    /* The variance of the difference of its total. Sampling error arises only where a thread enters or leaves the
     * subtree. */
    double entries;
} rbl_diff_node;

/* A node's place in the heavy path decomposition of the tree, by which common ancestors are found. */
typedef struct {
    uint32_t head, above;       /* the top of its path, and that one's parent */
    int64_t entries[RBL_SIDES]; /* summed over a subtree, how often a thread entered it */
} rbl_diff_step;

/* Zeroed at first; its holder frees it with rbl_diff_tree_free. */
typedef struct {
    RBL_VEC(rbl_diff_node) nodes;
    RBL_VEC(rbl_diff_step) steps; /* by node */
    rbl_ids node_of;              /* by stack of `merged` */
    rbl_ids order;                /* the nodes, depth first */
    size_t keys;                  /* every key is below this */
} rbl_diff_tree;

/* Makes the nodes, without costs. False when memory runs out. */
bool rbl_diff_tree_build(rbl_diff_tree *tree, const rbl_diff *diff);

enum { RBL_DIFF_STEPS = 64 };

/* Notes that a thread went on from the node `from`, or 0, through up to RBL_DIFF_STEPS stacks of `merged`. Returns the
 * last node. */
uint32_t rbl_diff_tree_enter(rbl_diff_tree *tree, rbl_side side, uint32_t from, const rbl_stack_id *stacks,
                             size_t count);

/* Call once both sides are counted. */
void rbl_diff_tree_add_costs(rbl_diff_tree *tree, const rbl_diff *diff);

void rbl_diff_tree_free(rbl_diff_tree *tree);

void rbl_diff_sums_add(rbl_diff_sums *to, const rbl_diff_sums *from);

/* The cost before, as it would have been on a machine that takes `machine` times as long. */
static inline double rbl_diff_expected(const rbl_diff_sums *sums, double machine) {
    return sums->costs[RBL_BEFORE] + (machine - 1) * sums->cpu[RBL_BEFORE];
}

/* The node of a stack of one side's profile. */
static inline rbl_diff_node *rbl_diff_node_of(const rbl_diff_tree *tree, const rbl_diff_side *side,
                                              rbl_stack_id stack) {
    return &tree->nodes.items[tree->node_of.items[side->stacks.items[stack]]];
}

#endif
