/* A hash map from 64-bit keys to non-zero 32-bit values. A zeroed map is empty. Not signal-safe. */
#ifndef RBL_BASE_HASH_MAP_H
#define RBL_BASE_HASH_MAP_H

#include "base/common.h"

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

/* Sets or replaces. False when memory runs out. */
bool rbl_map_put(rbl_map *map, uint64_t key, uint32_t value);

void rbl_map_free(rbl_map *map);

#endif
