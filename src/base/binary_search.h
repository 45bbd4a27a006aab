/* Finds an address or a number among items that are sorted by their first field, a uint64_t. */
#ifndef RBL_BASE_BINARY_SEARCH_H
#define RBL_BASE_BINARY_SEARCH_H

#include "base/common.h"

/* For qsort. */
static inline int rbl_compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* The number of items whose first field is at most `address`. */
static inline size_t rbl_count_before(const void *items, size_t count, size_t size, uint64_t address) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (*(const uint64_t *)(const void *)((const char *)items + middle * size) <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

#endif
