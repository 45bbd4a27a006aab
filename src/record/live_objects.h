/* The sampled objects that have not been freed, by address. A zeroed table is empty. Not signal-safe. */
#ifndef RBL_RECORD_LIVE_OBJECTS_H
#define RBL_RECORD_LIVE_OBJECTS_H

#include "base/common.h"

enum { RBL_LIVE_GC_MASK = (1 << 16) - 1, RBL_MAX_HOLDER = (1 << 24) - 1 };

typedef struct {
    uint64_t address : 48; /* 0 marks a free slot */
    uint64_t gc : 16;      /* the low bits of GC.count when it was made */
    uint32_t site;         /* an id in an rbl_alloc_sites */
    uint32_t born;         /* milliseconds into the recording */
    uint64_t bytes : 40;
    uint64_t holder : 24; /* a string, as an rbl_sample's */
} rbl_live_object;

typedef struct {
    rbl_live_object *slots;
    size_t len, cap;
} rbl_live_objects;

/* Adds or replaces. False when memory runs out. */
bool rbl_live_objects_put(rbl_live_objects *live, rbl_live_object entry);

/* NULL when there is none. Valid until the table changes. */
rbl_live_object *rbl_live_objects_find(const rbl_live_objects *live, uint64_t address);

void rbl_live_objects_remove(rbl_live_objects *live, uint64_t address);

/* Gives each object the address that `locate` returns; 0 drops it. When memory runs out all are dropped, and this is
 * false. */
bool rbl_live_objects_move(rbl_live_objects *live, uint64_t (*locate)(uint64_t address));

void rbl_live_objects_free(rbl_live_objects *live);

#endif
