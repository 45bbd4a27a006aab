/* Names the paths of a heap walk, as rbl_sample's `holder` has them. The names are those of variables and classes,
 * never a Hash's keys or a String's contents. */
#ifndef RBL_INPROC_HOLDER_NAMES_H
#define RBL_INPROC_HOLDER_NAMES_H

#include "inproc/heap_walk.h"

/* Sets the `name` of each node that holds bytes to a string of the engine's tables, or leaves it 0. A node that holds
 * very little gets its parent's name. Call it like the walk, with no lock, while the NEWOBJ hook samples nothing. */
void rbl_holder_names_find(rbl_heap_walk *walk);

#endif
