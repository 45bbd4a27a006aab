/* The sampled objects that have not been freed, by address. A zeroed table is empty. Not signal-safe. */
#ifndef RBL_RECORD_LIVE_OBJECTS_H
#define RBL_RECORD_LIVE_OBJECTS_H

#include "base/common.h"

typedef struct {
    uint64_t address; /* 0 marks a free slot */
    uint32_t birth;   /* an id in an rbl_births */
    uint32_t born;    /* milliseconds into the recording */
    uint64_t bytes : 40;
    uint64_t gc : 24; /* the low bits of GC.count when it was made */
} rbl_life;

typedef struct {
    rbl_life *slots;
    size_t len, cap;
} rbl_living;

/* Adds or replaces. False when memory runs out. */
bool rbl_living_put(rbl_living *living, rbl_life life);

/* NULL when there is none. Valid until the table changes. */
rbl_life *rbl_living_find(const rbl_living *living, uint64_t address);

void rbl_living_remove(rbl_living *living, uint64_t address);

/* Gives each the address that `locate` returns; 0 drops it. When memory runs out all are dropped, and this is false. */
bool rbl_living_move(rbl_living *living, uint64_t (*locate)(uint64_t address));

void rbl_living_free(rbl_living *living);

#endif
