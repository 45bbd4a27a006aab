#include "export/flamegraph_layout.h"

#include "base/stable_sort.h"

static bool add_threads(rbl_flame_layout *layout, const rbl_profile *profile, uint32_t focus, bool all_threads) {
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        if (all_threads || i == focus || !rbl_thread_was_idle(&profile->threads.items[i])) {
            rbl_calltree_add(&layout->tree, rbl_calltree_branch(&layout->tree, i), i);
            continue;
        }
        if (!RBL_VEC_PUSH(&layout->folded, i)) return false;
        RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(profile, i)) {
            layout->folded_weight += rbl_sample_weight(sample, rbl_weight_mode(profile));
        }
    }
    return rbl_calltree_finish(&layout->tree);
}

/* A child is never heavier than its parent, so the boxes that are kept are a tree. */
static bool choose_boxes(rbl_flame_layout *layout, uint32_t focus) {
    const rbl_calltree *tree = &layout->tree;
    int64_t lightest = (tree->nodes.items[0].total + RBL_FLAME_RESOLUTION - 1) / RBL_FLAME_RESOLUTION;
    for (uint32_t i = 0; i < tree->nodes.len; i++) {
        const rbl_node *node = &tree->nodes.items[i];
        if (node->self > 0) layout->categories[rbl_category_of(&tree->profile->tables, node->key)] += node->self;
        if (node->total < lightest || node->total == 0) {
            layout->left_out += node->total > 0;
            continue;
        }
        bool leads = node->branch && (i == 0 || node->key == focus);
        rbl_flame_box box = {.node = i, .parent = node->parent, .rank = leads ? INT64_MAX : node->total};
        if (!RBL_VEC_PUSH(&layout->boxes, box)) return false;
        if (node->depth >= layout->rows) layout->rows = node->depth + 1;
    }
    return true;
}

static int compare_boxes(const void *left, const void *right) {
    const rbl_flame_box *a = left;
    const rbl_flame_box *b = right;
    if (a->parent != b->parent) return a->parent < b->parent ? -1 : 1;
    if (a->rank != b->rank) return a->rank > b->rank ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

/* Sorting by parent puts each box after its parent's box. */
static bool place_boxes(rbl_flame_layout *layout) {
    if (layout->boxes.len == 0) return true;
    int64_t *next_start = calloc(layout->tree.nodes.len, sizeof *next_start);
    if (!next_start) return false;
    rbl_stable_sort(layout->boxes.items, layout->boxes.len, sizeof(rbl_flame_box), compare_boxes);
    for (size_t i = 1; i < layout->boxes.len; i++) {
        rbl_flame_box *box = &layout->boxes.items[i];
        box->start = next_start[box->node] = next_start[box->parent];
        next_start[box->parent] += layout->tree.nodes.items[box->node].total;
    }
    free(next_start);
    return true;
}

bool rbl_flame_layout_build(rbl_flame_layout *layout, const rbl_profile *profile, bool all_threads) {
    uint32_t focus = profile->threads.len ? rbl_profile_focus(profile) : 0;
    return rbl_calltree_init(&layout->tree, profile, NULL) && add_threads(layout, profile, focus, all_threads) &&
           choose_boxes(layout, focus) && place_boxes(layout);
}

bool rbl_flame_layout_compare(rbl_flame_layout *layout, const rbl_profile *profile, uint32_t before, uint32_t after) {
    rbl_calltree *tree = &layout->tree;
    if (!rbl_calltree_init(tree, profile, NULL)) return false;
    rbl_calltree_add(tree, 0, after);
    rbl_samples samples = rbl_profile_samples_of(profile, before);
    for (size_t i = 0; i < samples.len; i++) {
        uint32_t node = rbl_calltree_node(tree, 0, samples.items[i].stack);
        if (!RBL_VEC_EXTEND(&layout->earlier, tree->nodes.len)) return false;
        layout->earlier.items[node].total += samples.items[i].length;
        layout->earlier.items[node].cpu += samples.items[i].values[RBL_VALUE_CPU];
    }
    if (!RBL_VEC_EXTEND(&layout->earlier, tree->nodes.len) || !rbl_calltree_finish(tree)) return false;
    for (size_t i = tree->nodes.len - 1; i > 0; i--) {
        layout->earlier.items[tree->nodes.items[i].parent].total += layout->earlier.items[i].total;
        layout->earlier.items[tree->nodes.items[i].parent].cpu += layout->earlier.items[i].cpu;
    }
    return choose_boxes(layout, 0) && place_boxes(layout);
}

void rbl_flame_layout_free(rbl_flame_layout *layout) {
    RBL_VEC_FREE(&layout->earlier);
    rbl_calltree_free(&layout->tree);
    RBL_VEC_FREE(&layout->boxes);
    RBL_VEC_FREE(&layout->folded);
}
