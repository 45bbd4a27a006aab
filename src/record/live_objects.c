#include "record/live_objects.h"

#include <stdlib.h>

enum { FIRST_CAP = 1024 };

static size_t home_of(const rbl_live_objects *live, uint64_t address) {
    return (size_t)(address * UINT64_C(0x9E3779B97F4A7C15) >> 32) & (live->cap - 1);
}

/* The slot that has the address, or else the free one where it would go. */
static rbl_live_object *probe(const rbl_live_objects *live, uint64_t address) {
    size_t at = home_of(live, address);
    while (live->slots[at].address && live->slots[at].address != address) at = (at + 1) & (live->cap - 1);
    return &live->slots[at];
}

static void place(rbl_live_objects *live, rbl_live_object entry) {
    rbl_live_object *slot = probe(live, entry.address);
    live->len += !slot->address;
    *slot = entry;
}

static bool rebuild(rbl_live_objects *live, size_t cap, uint64_t (*locate)(uint64_t)) {
    rbl_live_objects next = {.slots = calloc(cap, sizeof(rbl_live_object)), .cap = cap};
    if (!next.slots) return false;
    for (size_t i = 0; i < live->cap; i++) {
        rbl_live_object entry = live->slots[i];
        if (entry.address && locate) entry.address = locate(entry.address);
        /* An object that moved here proves that the one which was here is dead. */
        bool stayed = entry.address == live->slots[i].address;
        if (entry.address && !(locate && stayed && probe(&next, entry.address)->address)) place(&next, entry);
    }
    free(live->slots);
    *live = next;
    return true;
}

bool rbl_live_objects_put(rbl_live_objects *live, rbl_live_object entry) {
    if (live->len >= live->cap / 2 && !rebuild(live, live->cap ? live->cap * 2 : FIRST_CAP, NULL)) return false;
    place(live, entry);
    return true;
}

rbl_live_object *rbl_live_objects_find(const rbl_live_objects *live, uint64_t address) {
    rbl_live_object *slot = live->len ? probe(live, address) : NULL;
    return slot && slot->address ? slot : NULL;
}

/* Backward-shift deletion, so that a table through which millions of objects pass never fills with tombstones. */
void rbl_live_objects_remove(rbl_live_objects *live, uint64_t address) {
    const rbl_live_object *found = rbl_live_objects_find(live, address);
    if (!found) return;
    size_t mask = live->cap - 1;
    size_t gap = (size_t)(found - live->slots);
    for (size_t at = (gap + 1) & mask; live->slots[at].address; at = (at + 1) & mask) {
        if (((at - home_of(live, live->slots[at].address)) & mask) < ((at - gap) & mask)) continue;
        live->slots[gap] = live->slots[at];
        gap = at;
    }
    live->slots[gap].address = 0;
    live->len--;
}

bool rbl_live_objects_move(rbl_live_objects *live, uint64_t (*locate)(uint64_t address)) {
    if (live->len == 0 || rebuild(live, live->cap, locate)) return true;
    rbl_live_objects_free(live);
    return false;
}

void rbl_live_objects_free(rbl_live_objects *live) {
    free(live->slots);
    *live = (rbl_live_objects){0};
}
