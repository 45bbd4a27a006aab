#include "base/stable_sort.h"
#include "support/check.h"

enum { MOST = 200 };

typedef struct {
    uint32_t key, position;
} item;

static int by_key(const void *left, const void *right) {
    return rbl_compare_signed(((const item *)left)->key, ((const item *)right)->key);
}

static void equal_items_keep_their_order(void) {
    uint64_t seed = 1;
    for (uint32_t count = 0; count < MOST; count++) {
        item items[MOST];
        uint32_t keys[MOST];
        for (uint32_t i = 0; i < count; i++) items[i] = (item){keys[i] = check_below(&seed, 7), i};
        rbl_stable_sort(items, count, sizeof(item), by_key);
        bool right = true;
        for (uint32_t i = 0; i < count; i++) {
            int order = i ? by_key(&items[i - 1], &items[i]) : -1;
            right &= items[i].key == keys[items[i].position] &&
                     (order < 0 || (order == 0 && items[i - 1].position < items[i].position));
        }
        CHECK(right);
    }
}

int main(void) {
    RUN(equal_items_keep_their_order);
    return check_summary();
}
