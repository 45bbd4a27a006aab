#include "export/callgraph.h"

#include "base/cancellation.h"
#include "export/calltree.h"

/* One frame on the walk's current path. */
typedef struct {
    rbl_function_id function;
    uint32_t edge;      /* by which it was reached, from 1; or 0 when the function is left out */
    rbl_call_site next; /* a call from this frame, with the callee not yet set */
} path_entry;

typedef struct {
    rbl_callgraph *graph;
    rbl_callgraph_options options;
    rbl_pool calls;
    RBL_VEC(path_entry) path;
    rbl_ids open_functions, open_edges; /* how often each is on the path */
} graph_walk;

static void leave(graph_walk *walk) {
    const path_entry *last = &walk->path.items[--walk->path.len];
    walk->open_functions.items[last->function]--;
    if (last->edge) walk->open_edges.items[last->edge - 1]--;
}

static uint32_t follow(graph_walk *walk, rbl_call_site call, int64_t weight, bool outermost) {
    uint32_t id = rbl_pool_intern(&walk->calls, &call, sizeof call);
    if (!id || !RBL_VEC_EXTEND(&walk->graph->edges, id) || !RBL_VEC_EXTEND(&walk->open_edges, id)) return 0;
    rbl_edge *edge = &walk->graph->edges.items[id - 1];
    edge->call = call;
    if (walk->open_edges.items[id - 1]++ == 0) edge->weight += weight;
    if (outermost) edge->entering += weight;
    return id;
}

static bool enter(graph_walk *walk, const rbl_node *node, const rbl_frame *frame) {
    rbl_callgraph *graph = walk->graph;
    bool outermost = walk->open_functions.items[frame->function]++ == 0;
    graph->functions.items[frame->function].self += node->self;
    if (outermost) graph->functions.items[frame->function].total += node->total;
    graph->frames.items[node->key].self += node->self;
    graph->frames.items[node->key].total = node->total;

    rbl_call_site call = walk->path.len ? walk->path.items[walk->path.len - 1].next : (rbl_call_site){0};
    path_entry entered = {.function = frame->function,
                          .next = {.caller = call.caller, .line = call.line, .indirect = 1}};
    if (!walk->options.kept || walk->options.kept[frame->function]) {
        call.callee = frame->function;
        entered.edge = follow(walk, call, node->total, outermost);
        entered.next = (rbl_call_site){.caller = frame->function, .line = walk->options.lines ? frame->line : 0};
        if (!entered.edge) return false;
    }
    return RBL_VEC_PUSH(&walk->path, entered);
}

static bool walk_tree(graph_walk *walk, const rbl_calltree *tree) {
    for (uint32_t at = rbl_calltree_next(tree, 0); at; at = rbl_calltree_next(tree, at)) {
        const rbl_node *node = &tree->nodes.items[at];
        while (walk->path.len >= node->depth) leave(walk);
        if (rbl_cancelled() || !enter(walk, node, rbl_frame_at(&tree->profile->tables, node->key))) return false;
    }
    walk->graph->total = tree->nodes.items[0].total;
    return true;
}

bool rbl_callgraph_build(rbl_callgraph *graph, const rbl_profile *profile, rbl_callgraph_options options) {
    size_t functions = (size_t)profile->tables.functions.last + 1;
    size_t frames = (size_t)profile->tables.frames.last + 1;
    graph_walk walk = {.graph = graph, .options = options};
    rbl_calltree tree = {0};
    rbl_ids itself = {0};
    bool done = RBL_VEC_EXTEND(&graph->functions, functions) && RBL_VEC_EXTEND(&graph->frames, frames) &&
                RBL_VEC_EXTEND(&walk.open_functions, functions) && RBL_VEC_EXTEND(&itself, frames);
    for (uint32_t frame = 0; frame < itself.len; frame++) itself.items[frame] = frame;
    done = done && rbl_calltree_build(&tree, profile, itself.items) && walk_tree(&walk, &tree);

    rbl_calltree_free(&tree);
    rbl_pool_free(&walk.calls);
    RBL_VEC_FREE(&itself);
    RBL_VEC_FREE(&walk.path);
    RBL_VEC_FREE(&walk.open_functions);
    RBL_VEC_FREE(&walk.open_edges);
    return done;
}

void rbl_callgraph_free(rbl_callgraph *graph) {
    RBL_VEC_FREE(&graph->functions);
    RBL_VEC_FREE(&graph->frames);
    RBL_VEC_FREE(&graph->edges);
}
