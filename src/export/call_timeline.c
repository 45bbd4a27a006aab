#include "export/call_timeline.h"

bool rbl_timeline_build(rbl_timeline *timeline, const rbl_profile *profile, bool branches) {
    rbl_calltree *tree = &timeline->tree;
    if (!rbl_calltree_init(tree, profile, NULL)) return false;
    uint32_t base = 0;
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        int64_t weight = rbl_sample_weight(sample, profile->mode);
        if (weight <= 0) continue;
        rbl_step *last = timeline->steps.len ? &timeline->steps.items[timeline->steps.len - 1] : NULL;
        bool same_thread = last && last->thread == sample->thread;
        if (branches && !same_thread) base = rbl_calltree_branch(tree, sample->thread);
        uint32_t node = rbl_calltree_node(tree, base, sample->stack);
        tree->nodes.items[node].self += weight;
        if (same_thread && last->node == node) {
            last->weight += weight;
        } else if (!RBL_VEC_PUSH(&timeline->steps, ((rbl_step){sample->thread, node, weight}))) {
            return false;
        }
    }
    return rbl_calltree_finish(tree);
}

void rbl_timeline_free(rbl_timeline *timeline) {
    rbl_calltree_free(&timeline->tree);
    RBL_VEC_FREE(&timeline->steps);
}
