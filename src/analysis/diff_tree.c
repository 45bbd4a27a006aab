#include "analysis/diff_tree.h"

#include "analysis/app_frames.h"

static uint32_t child_for(rbl_diff_tree *tree, rbl_map *children, uint32_t parent, uint32_t key) {
    rbl_diff_node node = {parent, tree->nodes.items[parent].depth + 1, .key = key};
    const rbl_diff_node *child = RBL_VEC_FIND_OR_ADD(&tree->nodes, children, rbl_pair(parent, key), node);
    return child ? (uint32_t)(child - tree->nodes.items) : 0;
}

static bool add_steps(rbl_diff_tree *tree) {
    const rbl_diff_node *nodes = tree->nodes.items;
    struct {
        uint32_t size, heavy;
    } *subtrees = calloc(tree->nodes.len, sizeof *subtrees);
    bool done = subtrees && RBL_VEC_EXTEND(&tree->steps, tree->nodes.len);
    for (uint32_t i = (uint32_t)tree->nodes.len - 1; done && i > 0; i--) {
        uint32_t *heavy = &subtrees[nodes[i].parent].heavy;
        subtrees[nodes[i].parent].size += ++subtrees[i].size;
        if (!*heavy || subtrees[i].size > subtrees[*heavy].size) *heavy = i;
    }
    for (uint32_t i = 1; done && i < tree->nodes.len; i++) {
        uint32_t parent = nodes[i].parent;
        tree->steps.items[i] =
            subtrees[parent].heavy == i ? tree->steps.items[parent] : (rbl_diff_step){i, parent, {0}};
    }
    free(subtrees);
    return done;
}

/* A stack with no Ruby method goes under its root frame, so that every stack has a node. */
static bool add_nodes(rbl_diff_tree *tree, const rbl_diff *diff) {
    const rbl_tables *tables = &diff->merged.tables;
    rbl_map children = {0};
    bool done = RBL_VEC_EXTEND(&tree->nodes, 1) && RBL_VEC_EXTEND(&tree->node_of, (size_t)tables->stacks.last + 1);
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++) {
        uint32_t node = tree->node_of.items[rbl_stack_at(tables, id)->parent];
        rbl_function_id function = rbl_stack_function(tables, id);
        rbl_function_id method = diff->method_of.items[function];
        if (!node || (rbl_is_ruby_method(tables, function) && tree->nodes.items[node].key / 2 != method))
            node = child_for(tree, &children, node, 2 * method + (function != method));
        tree->node_of.items[id] = node;
        done = node != 0;
    }
    rbl_map_free(&children);
    return done;
}

typedef struct {
    uint32_t child, sibling;
} node_links;

static bool order_nodes(rbl_diff_tree *tree) {
    rbl_diff_node *nodes = tree->nodes.items;
    node_links *links = calloc(tree->nodes.len, sizeof *links);
    uint32_t *open = calloc(tree->keys, sizeof *open); /* by key: how often it is on the path */
    bool done = links && open;
    for (uint32_t i = (uint32_t)tree->nodes.len - 1; done && i > 0; i--) {
        links[i].sibling = links[nodes[i].parent].child;
        links[nodes[i].parent].child = i;
    }
    for (uint32_t at = 0; done && (at || links[0].child);) {
        uint32_t child = links[at].child;
        if (child) {
            links[at].child = links[child].sibling;
            nodes[child].outermost = open[nodes[child].key]++ == 0;
            done = RBL_VEC_PUSH(&tree->order, child);
        } else {
            open[nodes[at].key]--;
        }
        at = child ? child : nodes[at].parent;
    }
    free(links);
    free(open);
    return done;
}

/* Climbs from each pair of nodes towards their common ancestor, all in step, so that the cache misses overlap. An
 * ancestor's index is the lower, so the path with the higher head cannot hold it. */
uint32_t rbl_diff_tree_enter(rbl_diff_tree *tree, rbl_side side, uint32_t from, const rbl_stack_id *stacks,
                             size_t count) {
    rbl_diff_step *steps = tree->steps.items;
    uint32_t pairs[RBL_DIFF_STEPS][2];
    for (size_t i = 0; i < count; i++) {
        pairs[i][0] = from;
        pairs[i][1] = from = tree->node_of.items[stacks[i]];
        steps[from].entries[side]++;
    }
    for (size_t left = 0; count > 0; count = left, left = 0) {
        for (size_t i = 0; i < count; i++) {
            uint32_t a = pairs[i][0];
            uint32_t b = pairs[i][1];
            if (steps[a].head == steps[b].head) {
                steps[a < b ? a : b].entries[side]--;
                continue;
            }
            bool first = steps[a].head > steps[b].head;
            pairs[left][0] = first ? b : a;
            __builtin_prefetch(&steps[pairs[left++][1] = steps[first ? a : b].above]);
        }
    }
    return from;
}

static void add_costs(rbl_diff_tree *tree, const rbl_diff_side *side, rbl_side index) {
    double squared = side->scale * side->scale;
    /* Without times, each tick may have entered the subtree anew. */
    bool in_order = !rbl_mode_counts_objects(side->profile->mode) && rbl_profile_has_timeline(side->profile);
    for (size_t i = 0; in_order && i < tree->nodes.len; i++)
        tree->nodes.items[i].entries +=
            (double)tree->steps.items[i].entries[index] * side->interval * side->interval * squared;
    for (size_t i = 0; i < side->counted.len; i++) {
        const rbl_diff_sample *counted = &side->counted.items[i];
        rbl_diff_node *node = rbl_diff_node_of(tree, side, counted->sample.stack);
        node->own.costs[index] += counted->cost * side->scale;
        node->own.cpu[index] += counted->cpu * side->scale;
        node->own.doubts[index] += counted->doubt * side->scale;
        node->own.sampling += counted->cost * side->interval * squared;
        node->own.pauses += counted->pauses * squared;

        if (!in_order) node->entries += counted->cost * side->interval * squared;
    }
}

bool rbl_diff_tree_build(rbl_diff_tree *tree, const rbl_diff *diff) {
    tree->keys = 2 * ((size_t)diff->merged.tables.functions.last + 1);
    return add_nodes(tree, diff) && order_nodes(tree) && add_steps(tree);
}

void rbl_diff_tree_add_costs(rbl_diff_tree *tree, const rbl_diff *diff) {
    for (rbl_side side = 0; side < RBL_SIDES; side++) add_costs(tree, &diff->sides[side], side);
    rbl_diff_node *nodes = tree->nodes.items;
    for (size_t i = tree->nodes.len - 1; i > 0; i--) nodes[nodes[i].parent].entries += nodes[i].entries;
}

void rbl_diff_tree_free(rbl_diff_tree *tree) {
    RBL_VEC_FREE(&tree->nodes);
    RBL_VEC_FREE(&tree->steps);
    RBL_VEC_FREE(&tree->node_of);
    RBL_VEC_FREE(&tree->order);
}

void rbl_diff_sums_add(rbl_diff_sums *to, const rbl_diff_sums *from) {
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        to->costs[side] += from->costs[side];
        to->cpu[side] += from->cpu[side];
        to->doubts[side] += from->doubts[side];
    }
    to->sampling += from->sampling;
    to->pauses += from->pauses;
}
