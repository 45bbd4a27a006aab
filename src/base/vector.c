#include "base/vector.h"

#include <string.h>

bool rbl_vec_grow(void *items_address, size_t *cap, size_t count, size_t item_size) {
    size_t wanted = *cap < 8 ? 16 : *cap * 2;
    if (wanted < count) wanted = count;
    if (wanted > SIZE_MAX / 2 / item_size) return false;

    void *items = NULL;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, wanted * item_size);
    if (!items) return false;
    memcpy(items_address, &items, sizeof items);
    *cap = wanted;
    return true;
}

bool rbl_vec_zero(void *items, size_t *len, size_t count, size_t item_size) {
    memset((char *)items + *len * item_size, 0, (count - *len) * item_size);
    *len = count;
    return true;
}
