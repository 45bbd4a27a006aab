#include "export/calltree.h"

#include "base/cancellation.h"

static uint32_t add_node(rbl_calltree *tree, rbl_node node) {
    if (tree->nodes.len < UINT32_MAX && RBL_VEC_PUSH(&tree->nodes, node)) return (uint32_t)tree->nodes.len - 1;
    tree->failed = true;
    return 0;
}

static void remember(rbl_calltree *tree, rbl_map *map, uint64_t key, uint32_t node) {
    if (!node || !rbl_map_put(map, key, node)) tree->failed = true;
}

bool rbl_calltree_init(rbl_calltree *tree, const rbl_profile *profile, const uint32_t *aliases) {
    *tree = (rbl_calltree){.profile = profile, .aliases = aliases};
    add_node(tree, (rbl_node){.branch = true});
    return !tree->failed;
}

uint32_t rbl_calltree_branch(rbl_calltree *tree, uint32_t key) {
    return add_node(tree, (rbl_node){.key = key, .branch = true});
}

static uint32_t child_for(rbl_calltree *tree, uint32_t parent, rbl_frame_id frame) {
    uint32_t key = tree->aliases ? tree->aliases[frame] : rbl_frame_at(&tree->profile->tables, frame)->function;
    uint32_t child = rbl_map_get(&tree->by_key, rbl_pair(parent, key));
    if (child) return child;
    child = add_node(tree, (rbl_node){.parent = parent, .key = key});
    remember(tree, &tree->by_key, rbl_pair(parent, key), child);
    return child;
}

/* Climbs only as far as the first stack that has a node, so each stack is visited once for each base. */
uint32_t rbl_calltree_node(rbl_calltree *tree, uint32_t base, rbl_stack_id stack) {
    const rbl_tables *tables = &tree->profile->tables;
    uint32_t node = 0;
    tree->failed |= rbl_cancelled();
    for (; stack && !tree->failed; stack = rbl_stack_at(tables, stack)->parent) {
        node = rbl_map_get(&tree->by_stack, rbl_pair(base, stack));
        if (node) break;
        if (!RBL_VEC_PUSH(&tree->chain, stack)) tree->failed = true;
    }
    if (!node) node = base;
    while (tree->chain.len > 0 && !tree->failed) {
        stack = tree->chain.items[--tree->chain.len];
        node = child_for(tree, node, rbl_stack_at(tables, stack)->frame);
        remember(tree, &tree->by_stack, rbl_pair(base, stack), node);
    }
    return tree->failed ? 0 : node;
}

void rbl_calltree_add(rbl_calltree *tree, uint32_t base, uint32_t thread) {
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(tree->profile, thread)) {
        int64_t weight = rbl_sample_weight(sample, rbl_weight_mode(tree->profile));
        if (weight <= 0) continue;
        uint32_t node = rbl_calltree_node(tree, base, sample->stack);
        tree->nodes.items[node].self += weight;
    }
}

bool rbl_calltree_finish(rbl_calltree *tree) {
    if (tree->failed) return false;
    rbl_node *nodes = tree->nodes.items;
    for (uint32_t i = (uint32_t)tree->nodes.len - 1; i > 0; i--) {
        rbl_node *parent = &nodes[nodes[i].parent];
        nodes[i].total += nodes[i].self;
        parent->total += nodes[i].total;
        nodes[i].next_sibling = parent->first_child;
        parent->first_child = i;
    }
    for (size_t i = 1; i < tree->nodes.len; i++) nodes[i].depth = nodes[nodes[i].parent].depth + 1;
    return true;
}

bool rbl_calltree_build(rbl_calltree *tree, const rbl_profile *profile, const uint32_t *aliases) {
    if (!rbl_calltree_init(tree, profile, aliases)) return false;
    rbl_calltree_add(tree, 0, RBL_EVERY_THREAD);
    return rbl_calltree_finish(tree);
}

void rbl_calltree_path(const rbl_calltree *tree, uint32_t index, uint32_t *path) {
    const rbl_node *nodes = tree->nodes.items;
    for (; index; index = nodes[index].parent) path[nodes[index].depth - 1] = nodes[index].key;
}

uint32_t rbl_calltree_next(const rbl_calltree *tree, uint32_t index) {
    const rbl_node *nodes = tree->nodes.items;
    if (nodes[index].first_child) return nodes[index].first_child;
    while (index && !nodes[index].next_sibling) index = nodes[index].parent;
    return nodes[index].next_sibling;
}

void rbl_calltree_free(rbl_calltree *tree) {
    RBL_VEC_FREE(&tree->nodes);
    RBL_VEC_FREE(&tree->chain);
    rbl_map_free(&tree->by_stack);
    rbl_map_free(&tree->by_key);
}
