#include "record/container_growth.h"

#include <string.h>

rbl_containers rbl_containers_next(const rbl_containers *last, int64_t now) {
    rbl_containers next = {.scan = last->scan + 1, .complete = true};
    memcpy(next.times, last->times, sizeof next.times);
    next.times[next.scan % RBL_KEPT_SCANS] = now;
    return next;
}

rbl_container *rbl_containers_find(const rbl_containers *containers, uint64_t address) {
    const rbl_live_object *found = rbl_live_objects_find(&containers->index, address);
    return found ? &containers->items.items[found->site - 1] : NULL;
}

rbl_container *rbl_containers_add(rbl_containers *next, const rbl_containers *last, uint64_t address, uint32_t length,
                                  uint32_t earlier) {
    const rbl_container *known = rbl_containers_find(last, address);
    rbl_container container = {.first_scan = last->scan, .first_length = last->complete ? earlier : length};
    container.lengths[last->scan % RBL_KEPT_SCANS] = container.first_length;
    if (known) container = *known;
    container.lengths[next->scan % RBL_KEPT_SCANS] = length;
    bool added =
        next->items.len < RBL_MAX_CONTAINERS && RBL_VEC_PUSH(&next->items, container) &&
        rbl_live_objects_put(&next->index, (rbl_live_object){.address = address, .site = (uint32_t)next->items.len});
    next->complete &= added;
    return added ? &next->items.items[next->items.len - 1] : NULL;
}

/* What was added and later removed does not count, so each length is capped by those after it. The oldest step takes
 * all that came before the kept scans. */
size_t rbl_container_growth(const rbl_containers *containers, const rbl_container *container,
                            rbl_growth steps[RBL_KEPT_SCANS]) {
    int64_t whole = container->lengths[containers->scan % RBL_KEPT_SCANS];
    int64_t level = whole;
    size_t count = 0;
    for (uint32_t scan = containers->scan; scan > container->first_scan; scan--) {
        bool oldest = containers->scan - scan == RBL_KEPT_SCANS - 1;
        int64_t before = oldest ? container->first_length : container->lengths[(scan - 1) % RBL_KEPT_SCANS];
        int64_t end = containers->times[scan % RBL_KEPT_SCANS];
        int64_t start = oldest ? end : containers->times[(scan - 1) % RBL_KEPT_SCANS];
        int64_t bytes = before < level ? rbl_scale(container->bytes, level - before, whole) : 0;
        if (bytes > 0) steps[count++] = (rbl_growth){start + (end - start) / 2, bytes};
        level = rbl_min(level, before);
        if (oldest) break;
    }
    return count;
}

void rbl_containers_free(rbl_containers *containers) {
    rbl_live_objects_free(&containers->index);
    RBL_VEC_FREE(&containers->items);
    containers->complete = false;
}
