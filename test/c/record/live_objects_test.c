/* The table of living objects, against a plain array. */
#include "record/live_objects.h"
#include "support/check.h"

enum { SLOTS = 5000, SLOT_SIZE = 40, STEPS = 300000 };

static uint64_t address_of(uint32_t slot) {
    return 4096 + (uint64_t)slot * SLOT_SIZE;
}

static void check_all(const rbl_live_objects *live, const uint32_t *sites) {
    size_t count = 0;
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        const rbl_live_object *entry = rbl_live_objects_find(live, address_of(slot));
        CHECK_INT(entry ? entry->site : 0, sites[slot]);
        count += sites[slot] != 0;
    }
    CHECK_INT(live->len, count);
}

static void sites_and_deaths_in_any_order(void) {
    static uint32_t sites[SLOTS];
    rbl_live_objects live = {0};
    uint64_t seed = 1;
    for (uint32_t step = 1; step <= STEPS; step++) {
        uint32_t slot = (uint32_t)(check_random(&seed) % SLOTS);
        sites[slot] = check_random(&seed) % 2 ? step : 0;
        if (sites[slot])
            CHECK(rbl_live_objects_put(&live, (rbl_live_object){.address = address_of(slot), .site = step}));
        if (!sites[slot]) rbl_live_objects_remove(&live, address_of(slot));
        if (step % 10000 == 0) check_all(&live, sites);
    }
    rbl_live_objects_free(&live);
}

/* Each takes the place of its neighbour, and the first is dropped. */
static uint64_t move_down(uint64_t address) {
    return address == address_of(0) ? 0 : address - SLOT_SIZE;
}

static void objects_may_move_to_where_others_were(void) {
    static uint32_t sites[SLOTS];
    rbl_live_objects live = {0};
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        CHECK(rbl_live_objects_put(&live, (rbl_live_object){.address = address_of(slot), .site = slot + 1}));
        if (slot > 0) sites[slot - 1] = slot + 1;
    }
    CHECK(rbl_live_objects_move(&live, move_down));
    check_all(&live, sites);
    rbl_live_objects_free(&live);
}

int main(void) {
    RUN(sites_and_deaths_in_any_order);
    RUN(objects_may_move_to_where_others_were);
    return check_summary();
}
