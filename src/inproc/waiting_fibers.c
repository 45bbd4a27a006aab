#include "inproc/waiting_fibers.h"

#include "inproc/fiber_ids.h"
#include "profile/limits.h"

enum { MAX_FIBERS = 1 << 16, SPARE_KEYS = 1024, REMOVED = 1 };

static bool index_fiber(rbl_waiting_fibers *fibers, size_t list, size_t index) {
    return rbl_map_put(&fibers->by_context, fibers->lists[list].items[index].fiber.ec,
                       (uint32_t)(2 * (index + 1) + list));
}

/* Rebuilds the map, which keeps the keys of removed fibers. If that fails all fibers are dropped, since one that is not
 * in the map could never be removed. */
static void reindex(rbl_waiting_fibers *fibers) {
    rbl_map_free(&fibers->by_context);
    fibers->removed = 0;
    bool done = true;
    for (size_t list = 0; list < RBL_COUNT(fibers->lists); list++) {
        for (size_t i = 0; i < fibers->lists[list].len; i++) done = done && index_fiber(fibers, list, i);
    }
    if (!done) rbl_waiting_fibers_free(fibers);
}

uint32_t rbl_waiting_fibers_remove(rbl_waiting_fibers *fibers, rbl_addr ec) {
    uint32_t found = rbl_map_get(&fibers->by_context, ec);
    if (found <= REMOVED) return 0;
    size_t list = found % 2;
    size_t index = found / 2 - 1;
    rbl_waiting_fiber *items = fibers->lists[list].items;
    uint32_t request = items[index].request;
    items[index] = items[--fibers->lists[list].len];
    bool done = index_fiber(fibers, list, index) && rbl_map_put(&fibers->by_context, ec, REMOVED);
    if (!done || ++fibers->removed > fibers->lists[0].len + fibers->lists[1].len + SPARE_KEYS) reindex(fibers);
    return request;
}

void rbl_waiting_fibers_add(rbl_waiting_fibers *fibers, rbl_waiting_fiber fiber) {
    rbl_waiting_fibers_remove(fibers, fiber.fiber.ec);
    size_t list = fiber.labels || fiber.request;
    if (fibers->lists[list].len == MAX_FIBERS || !RBL_VEC_PUSH(&fibers->lists[list], fiber)) return;
    if (!index_fiber(fibers, list, fibers->lists[list].len - 1)) fibers->lists[list].len--;
}

size_t rbl_waiting_fibers_count(const rbl_waiting_fibers *fibers) {
    return fibers->lists[1].len ? fibers->lists[1].len : fibers->lists[0].len;
}

/* A fiber may have been collected as it waited, or have outlived the request that it was made in. Both cases are
 * detected when the fiber's turn comes. */
const rbl_waiting_fiber *rbl_waiting_fibers_next(rbl_waiting_fibers *fibers, bool (*is_open)(uint32_t request)) {
    for (size_t count = 0; (count = rbl_waiting_fibers_count(fibers)) > 0;) {
        const rbl_waiting_fiber *next = &fibers->lists[fibers->lists[1].len > 0].items[fibers->turn++ % count];
        if (rbl_fiber_ids_find(next->fiber) != next->id) {
            rbl_waiting_fibers_remove(fibers, next->fiber.ec);
        } else if (next->request && !is_open(next->request)) {
            rbl_waiting_fibers_add(fibers,
                                   (rbl_waiting_fiber){.fiber = next->fiber, .id = next->id, .stack = next->stack});
        } else {
            return next;
        }
    }
    return NULL;
}

static rbl_labels_id copy_labels(rbl_tables *tables, const rbl_tables *old, rbl_labels_id labels) {
    rbl_labels_id chain[RBL_MAX_LABELS];
    size_t count = 0;
    for (; labels && count < RBL_MAX_LABELS; labels = rbl_label_at(old, labels)->rest) chain[count++] = labels;
    rbl_labels_id copy = 0;
    while (count-- > 0) {
        const rbl_label *label = rbl_label_at(old, chain[count]);
        rbl_string_id key = rbl_intern_string(tables, rbl_string_at(old, label->key));
        copy = rbl_intern_label(tables, copy, key, rbl_intern_string(tables, rbl_string_at(old, label->value)));
    }
    return copy;
}

void rbl_waiting_fibers_carry_over(rbl_waiting_fibers *fibers, rbl_tables *tables, const rbl_tables *old) {
    for (size_t list = 0; list < RBL_COUNT(fibers->lists); list++) {
        for (size_t i = 0; i < fibers->lists[list].len; i++) {
            rbl_waiting_fiber *fiber = &fibers->lists[list].items[i];
            fiber->stack = rbl_tables_copy_stack(tables, old, fiber->stack);
            fiber->labels = copy_labels(tables, old, fiber->labels);
        }
    }
    if (tables->failed) rbl_waiting_fibers_free(fibers);
}

void rbl_waiting_fibers_free(rbl_waiting_fibers *fibers) {
    for (size_t list = 0; list < RBL_COUNT(fibers->lists); list++) RBL_VEC_FREE(&fibers->lists[list]);
    rbl_map_free(&fibers->by_context);
    fibers->removed = 0;
}
