/* Sorts and searches the intervals in which one GVL was held. */
#ifndef RBL_ANALYSIS_GVL_HOLDS_H
#define RBL_ANALYSIS_GVL_HOLDS_H

#include "base/vector.h"

typedef struct {
    int64_t start, end;
    uint32_t method; /* an index among the GVL's pairs of holder and method */
} rbl_hold;

typedef RBL_VEC(rbl_hold) rbl_holds;

/* Sorts by start. False when memory runs out. */
bool rbl_holds_sort(rbl_holds *holds);

/* The first hold, from `low` on, that ends after `time`. The holds must not overlap. */
size_t rbl_holds_first_ending_after(const rbl_holds *holds, size_t low, int64_t time);

#endif
