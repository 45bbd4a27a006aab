/* Samples merged by function, with the calls between functions. A zeroed graph is empty. */
#ifndef RBL_EXPORT_CALLGRAPH_H
#define RBL_EXPORT_CALLGRAPH_H

#include "profile/profile.h"

typedef struct {
    int64_t self;
    int64_t total; /* counts a recursive function once per sample */
} rbl_cost;

typedef struct {
    rbl_function_id caller; /* 0 where the callee begins a stack */
    int32_t line;           /* the caller's, when lines were asked for */
    rbl_function_id callee;
    uint32_t indirect; /* through functions that were left out */
} rbl_call_site;

typedef struct {
    rbl_call_site call;
    int64_t weight;   /* of the samples that hold this call, once each */
    int64_t entering; /* of the samples in which it is the callee's outermost call; these sum to the callee's total */
} rbl_edge;

typedef struct {
    int64_t total;
    RBL_VEC(rbl_cost) functions; /* by function id */
    RBL_VEC(rbl_cost) frames;    /* by frame id; here a total is not zero when the frame is in any sample */
    RBL_VEC(rbl_edge) edges;
} rbl_callgraph;

typedef struct {
    bool lines;       /* calls from different lines are different edges */
    const bool *kept; /* by function id, or NULL for all: edges pass through the other functions */
} rbl_callgraph_options;

/* False when memory runs out. The caller frees the graph either way. */
bool rbl_callgraph_build(rbl_callgraph *graph, const rbl_profile *profile, rbl_callgraph_options options);

void rbl_callgraph_free(rbl_callgraph *graph);

#endif
