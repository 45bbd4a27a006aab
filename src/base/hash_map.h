/* A hash map from 64-bit keys to non-zero 32-bit values. A zeroed map is empty. Not signal-safe. */
#ifndef RBL_BASE_HASH_MAP_H
#define RBL_BASE_HASH_MAP_H

#include "base/vector.h"

typedef struct {
    uint64_t key;
    uint32_t value; /* 0 marks a free slot */
} rbl_map_slot;

typedef struct {
    rbl_map_slot *slots;
    size_t len, cap;
} rbl_map;

/* Returns 0 when `key` is absent. */
uint32_t rbl_map_get(const rbl_map *map, uint64_t key);

/* Starts to load the slot of a key that will be looked up soon. */
void rbl_map_prefetch(const rbl_map *map, uint64_t key);

/* Sets or replaces. False when memory runs out. */
bool rbl_map_put(rbl_map *map, uint64_t key, uint32_t value);

void rbl_map_free(rbl_map *map);

/* The item of the vector `vec` that `map` gives for `key`; `item` is appended first if the key is new. NULL when
 * memory runs out. `map` holds indexes + 1. The arguments are evaluated more than once. */
#define RBL_VEC_FIND_OR_ADD(vec, map, key, item)                                                                       \
    (rbl_map_get(map, key) || (RBL_VEC_PUSH(vec, item) && rbl_map_put(map, key, (uint32_t)(vec)->len))                 \
         ? &(vec)->items[rbl_map_get(map, key) - 1]                                                                    \
         : NULL)

#endif
