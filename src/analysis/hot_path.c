#include "analysis/hot_path.h"

/* A node of the call tree by method. Node 0 is the root. */
typedef struct {
    uint32_t parent, heaviest;
    rbl_function_id method;
    int64_t weight;
} call_node;

typedef RBL_VEC(call_node) call_tree;

/* A recursive call stays in its caller's node, so the calls that every level makes are summed where they can be. */
static bool build(const rbl_ruby_methods *methods, const rbl_stack_weights *weights, call_tree *tree) {
    rbl_ids node_of = {0};
    rbl_map children = {0};
    bool done = RBL_VEC_EXTEND(&node_of, weights->len) && RBL_VEC_PUSH(tree, (call_node){0});
    for (rbl_stack_id id = 1; done && id < weights->len; id++) {
        uint32_t at = node_of.items[rbl_stack_at(methods->tables, id)->parent];
        if (methods->stacks.items[id].outermost) {
            call_node fresh = {.parent = at, .method = rbl_method_at(methods, id)};
            const call_node *node = RBL_VEC_FIND_OR_ADD(tree, &children, rbl_pair(at, fresh.method), fresh);
            done = node;
            if (!node) break;
            at = (uint32_t)(node - tree->items);
        }
        node_of.items[id] = at;
        tree->items[at].weight += weights->items[id];
    }
    RBL_VEC_FREE(&node_of);
    rbl_map_free(&children);
    return done;
}

bool rbl_hot_path_of(const rbl_ruby_methods *methods, const rbl_stack_weights *weights, int64_t least,
                     rbl_hot_path *path) {
    call_tree tree = {0};
    bool done = build(methods, weights, &tree);
    for (size_t id = done ? tree.len - 1 : 0; id > 0; id--) {
        call_node *parent = &tree.items[tree.items[id].parent];
        parent->weight += tree.items[id].weight;
        if (!parent->heaviest || tree.items[id].weight >= tree.items[parent->heaviest].weight)
            parent->heaviest = (uint32_t)id;
    }
    for (uint32_t at = done ? tree.items[0].heaviest : 0; done && at; at = tree.items[at].heaviest) {
        if (tree.items[at].weight < rbl_max(least, 1)) break;
        done = RBL_VEC_PUSH(path, ((rbl_hot_path_step){tree.items[at].method, tree.items[at].weight}));
    }
    RBL_VEC_FREE(&tree);
    return done;
}
