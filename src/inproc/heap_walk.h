/* Walks Ruby's references breadth first from the roots, and keeps the tree of shortest paths to the objects that the
 * caller wants. It calls no method and allocates no object. docs/internals/retained.md gives the order of the roots and
 * the bounds.
 *
 * The caller has the GVL in the only Ractor, and keeps the GC disabled from before the walk until it has done with the
 * nodes. */
#ifndef RBL_INPROC_HEAP_WALK_H
#define RBL_INPROC_HEAP_WALK_H

#include "base/vector.h"
#include "inproc/ruby_compat.h"
#include "profile/heap_summary.h"

typedef enum {
    RBL_VIA_REFERENCE, /* its parent refers to it */
    RBL_VIA_GAP,       /* its parent leads to it, through objects that have no node */
    RBL_VIA_STACK,     /* its parent is a Thread or a Fiber, which has it on its stack */
    /* The roots, which have no parent. */
    RBL_VIA_MODULE, /* its name leads to it, or it is the singleton class of such a module; these nodes come first */
    RBL_VIA_THREAD,
    RBL_VIA_GLOBAL,
    RBL_VIA_AT_EXIT,
    RBL_VIA_FINALIZER,
    RBL_VIA_VM,
} rbl_via;

/* A parent's id is below its children's. Id 0 is no node. */
typedef struct {
    VALUE object;
    uint64_t bytes : 48; /* of the wanted objects that it holds directly */
    uint64_t depth : 8;
    uint64_t via : 8; /* an rbl_via */
    uint32_t parent;
    uint32_t name; /* for the caller */
} rbl_heap_node;

typedef struct {
    /* Returns the bytes of an object that is wanted, else 0. */
    int64_t (*wants)(VALUE object, void *context);
    /* Called once for a wanted object, right after `wants`, with the node of what holds it. */
    void (*found)(uint32_t node, void *context);
    void *context;
    int64_t wanted; /* the walk ends when it has found this many */
    int64_t budget; /* of CPU time */

    RBL_VEC(rbl_heap_node) nodes; /* by id; the caller frees them */
    int64_t objects;
    rbl_walk_end end;
} rbl_heap_walk;

void rbl_heap_walk_run(rbl_heap_walk *walk);

#endif
