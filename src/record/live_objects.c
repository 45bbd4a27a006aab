#include "record/live_objects.h"

#include <stdlib.h>

enum { FIRST_CAP = 1024 };

static size_t home_of(const rbl_living *living, uint64_t address) {
    return (size_t)(address * UINT64_C(0x9E3779B97F4A7C15) >> 32) & (living->cap - 1);
}

/* The slot that has the address, or else the free one where it would go. */
static rbl_life *probe(const rbl_living *living, uint64_t address) {
    size_t at = home_of(living, address);
    while (living->slots[at].address && living->slots[at].address != address) at = (at + 1) & (living->cap - 1);
    return &living->slots[at];
}

static void place(rbl_living *living, rbl_life life) {
    rbl_life *slot = probe(living, life.address);
    living->len += !slot->address;
    *slot = life;
}

static bool rebuild(rbl_living *living, size_t cap, uint64_t (*locate)(uint64_t)) {
    rbl_living next = {.slots = calloc(cap, sizeof(rbl_life)), .cap = cap};
    if (!next.slots) return false;
    for (size_t i = 0; i < living->cap; i++) {
        rbl_life life = living->slots[i];
        if (life.address && locate) life.address = locate(life.address);
        /* An object that moved here proves that the one which was here is dead. */
        bool stayed = life.address == living->slots[i].address;
        if (life.address && !(locate && stayed && probe(&next, life.address)->address)) place(&next, life);
    }
    free(living->slots);
    *living = next;
    return true;
}

bool rbl_living_put(rbl_living *living, rbl_life life) {
    if (living->len >= living->cap / 2 && !rebuild(living, living->cap ? living->cap * 2 : FIRST_CAP, NULL))
        return false;
    place(living, life);
    return true;
}

rbl_life *rbl_living_find(const rbl_living *living, uint64_t address) {
    rbl_life *slot = living->len ? probe(living, address) : NULL;
    return slot && slot->address ? slot : NULL;
}

/* Later entries close the gap, so that a table through which millions pass never fills with markers. */
void rbl_living_remove(rbl_living *living, uint64_t address) {
    const rbl_life *found = rbl_living_find(living, address);
    if (!found) return;
    size_t mask = living->cap - 1;
    size_t gap = (size_t)(found - living->slots);
    for (size_t at = (gap + 1) & mask; living->slots[at].address; at = (at + 1) & mask) {
        if (((at - home_of(living, living->slots[at].address)) & mask) < ((at - gap) & mask)) continue;
        living->slots[gap] = living->slots[at];
        gap = at;
    }
    living->slots[gap].address = 0;
    living->len--;
}

bool rbl_living_move(rbl_living *living, uint64_t (*locate)(uint64_t address)) {
    if (living->len == 0 || rebuild(living, living->cap, locate)) return true;
    rbl_living_free(living);
    return false;
}

void rbl_living_free(rbl_living *living) {
    free(living->slots);
    *living = (rbl_living){0};
}
