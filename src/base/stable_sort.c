#include "base/stable_sort.h"

#include <stdlib.h>
#include <string.h>

/* Each has the function, since qsort_r differs between C libraries. */
typedef struct {
    char *item;
    int (*compare)(const void *, const void *);
} reference;

static int compare_references(const void *left, const void *right) {
    const reference *a = left;
    const reference *b = right;
    int order = a->compare(a->item, b->item);
    return order ? order : (a->item > b->item) - (a->item < b->item);
}

/* Follows each cycle of the permutation, and marks an item as placed by making it refer to itself. */
static void move_items(char *items, size_t count, size_t size, reference *sorted, char *spare) {
    for (size_t first = 0; first < count; first++) {
        char *start = items + first * size;
        if (sorted[first].item == start) continue;
        memcpy(spare, start, size);
        for (char *to = start, *from = NULL; from != start; to = from) {
            reference *place = &sorted[(size_t)(to - items) / size];
            from = place->item;
            memcpy(to, from == start ? spare : from, size);
            place->item = to;
        }
    }
}

void rbl_stable_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count < 2) return;
    reference *sorted = malloc(count * sizeof *sorted + size);
    if (!sorted) return qsort(items, count, size, compare);
    for (size_t i = 0; i < count; i++) sorted[i] = (reference){(char *)items + i * size, compare};
    qsort(sorted, count, sizeof *sorted, compare_references);
    move_items(items, count, size, sorted, (char *)(sorted + count));
    free(sorted);
}
