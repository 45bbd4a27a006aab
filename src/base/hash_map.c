#include "base/hash_map.h"

#include <stdlib.h>

static size_t home_of(const rbl_map *map, uint64_t key) {
    return rbl_mix(rbl_mix(key)) & (map->cap - 1);
}

static rbl_map_slot *slot_for(const rbl_map *map, uint64_t key) {
    size_t mask = map->cap - 1;
    size_t at = home_of(map, key);
    while (map->slots[at].value && map->slots[at].key != key) at = (at + 1) & mask;
    return &map->slots[at];
}

static bool grow(rbl_map *map) {
    rbl_map larger = {.len = map->len, .cap = map->cap ? map->cap * 2 : 32};
    larger.slots = calloc(larger.cap, sizeof *larger.slots);
    if (!larger.slots) return false;
    for (size_t i = 0; i < map->cap; i++) {
        if (map->slots[i].value) *slot_for(&larger, map->slots[i].key) = map->slots[i];
    }
    free(map->slots);
    *map = larger;
    return true;
}

uint32_t rbl_map_get(const rbl_map *map, uint64_t key) {
    return map->cap ? slot_for(map, key)->value : 0;
}

void rbl_map_prefetch(const rbl_map *map, uint64_t key) {
    if (map->cap) __builtin_prefetch(&map->slots[home_of(map, key)]);
}

bool rbl_map_put(rbl_map *map, uint64_t key, uint32_t value) {
    if (map->len * 2 >= map->cap && !grow(map)) return false;
    rbl_map_slot *slot = slot_for(map, key);
    if (!slot->value) map->len++;
    *slot = (rbl_map_slot){key, value};
    return true;
}

void rbl_map_free(rbl_map *map) {
    free(map->slots);
    *map = (rbl_map){0};
}
