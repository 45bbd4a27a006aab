/* Samples merged into a tree of calls. Node 0 is the root, and a parent's index is less than its children's. Running
 * out of memory sets `failed` and yields node 0, so a caller checks once, with rbl_calltree_finish. */
#ifndef RBL_EXPORT_CALLTREE_H
#define RBL_EXPORT_CALLTREE_H

#include "base/hash_map.h"
#include "profile/profile.h"

typedef struct {
    uint32_t parent;
    uint32_t key; /* see `aliases`; for a branch, the key given to rbl_calltree_branch */
    bool branch;
    int64_t self;
    /* Set by rbl_calltree_finish. Siblings are in insertion order. */
    int64_t total;
    uint32_t depth, first_child, next_sibling;
} rbl_node;

typedef struct {
    const rbl_profile *profile;
    const uint32_t *aliases; /* the key of each frame id; when NULL, a frame's key is its function */
    RBL_VEC(rbl_node) nodes;
    rbl_map by_stack, by_key;
    rbl_ids chain;
    bool failed;
} rbl_calltree;

/* The caller frees the tree even when this is false. */
bool rbl_calltree_init(rbl_calltree *tree, const rbl_profile *profile, const uint32_t *aliases);

/* Adds a child of the root that stands for no function, such as a thread. */
uint32_t rbl_calltree_branch(rbl_calltree *tree, uint32_t key);

/* The node of `stack` under `base`, which is the root or a branch. */
uint32_t rbl_calltree_node(rbl_calltree *tree, uint32_t base, rbl_stack_id stack);

/* Adds the samples that have a weight. */
void rbl_calltree_add(rbl_calltree *tree, uint32_t base, uint32_t thread);

bool rbl_calltree_finish(rbl_calltree *tree);

/* Initialises, adds every sample under the root, and finishes. */
bool rbl_calltree_build(rbl_calltree *tree, const rbl_profile *profile, const uint32_t *aliases);

/* Fills `path` with the keys from the root's child down to `index`. `path` needs room for the node's depth. */
void rbl_calltree_path(const rbl_calltree *tree, uint32_t index, uint32_t *path);

/* The node after `index` in preorder, or 0 after the last. */
uint32_t rbl_calltree_next(const rbl_calltree *tree, uint32_t index);

void rbl_calltree_free(rbl_calltree *tree);

#endif
