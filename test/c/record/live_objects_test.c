/* The table of living objects, against a plain array. */
#include "record/live_objects.h"
#include "support/check.h"

enum { SLOTS = 5000, SLOT_SIZE = 40, STEPS = 300000 };

static uint64_t address_of(uint32_t slot) {
    return 4096 + (uint64_t)slot * SLOT_SIZE;
}

static void check_all(const rbl_living *living, const uint32_t *births) {
    size_t count = 0;
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        const rbl_life *life = rbl_living_find(living, address_of(slot));
        CHECK_INT(life ? life->birth : 0, births[slot]);
        count += births[slot] != 0;
    }
    CHECK_INT(living->len, count);
}

static void births_and_deaths_in_any_order(void) {
    static uint32_t births[SLOTS];
    rbl_living living = {0};
    uint64_t seed = 1;
    for (uint32_t step = 1; step <= STEPS; step++) {
        uint32_t slot = (uint32_t)(check_random(&seed) % SLOTS);
        births[slot] = check_random(&seed) % 2 ? step : 0;
        if (births[slot]) CHECK(rbl_living_put(&living, (rbl_life){.address = address_of(slot), .birth = step}));
        if (!births[slot]) rbl_living_remove(&living, address_of(slot));
        if (step % 10000 == 0) check_all(&living, births);
    }
    rbl_living_free(&living);
}

/* Each takes the place of its neighbour, and the first is dropped. */
static uint64_t move_down(uint64_t address) {
    return address == address_of(0) ? 0 : address - SLOT_SIZE;
}

static void objects_may_move_to_where_others_were(void) {
    static uint32_t births[SLOTS];
    rbl_living living = {0};
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        CHECK(rbl_living_put(&living, (rbl_life){.address = address_of(slot), .birth = slot + 1}));
        if (slot > 0) births[slot - 1] = slot + 1;
    }
    CHECK(rbl_living_move(&living, move_down));
    check_all(&living, births);
    rbl_living_free(&living);
}

int main(void) {
    RUN(births_and_deaths_in_any_order);
    RUN(objects_may_move_to_where_others_were);
    return check_summary();
}
