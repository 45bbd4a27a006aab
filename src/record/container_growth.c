#include "record/container_growth.h"

#include "base/clock.h"

#include <string.h>

/* A gap between kept scans is judged against the time of its start, plus EARLIEST, so that a boot keeps its date. From
 * 1/EVEN_FROM of the recording on, the gaps are kept even. The LATEST_KEPT scans are never dropped. */
enum { EVEN_FROM = 8, LATEST_KEPT = 12 };
#define EARLIEST RBL_SECOND

static uint32_t least_needed_scan(const int64_t times[RBL_KEPT_SCANS], int64_t now) {
    uint32_t found = 0;
    double least = 0;
    for (uint32_t i = 1; i < RBL_KEPT_SCANS - LATEST_KEPT; i++) {
        int64_t age = rbl_min(times[i - 1] - times[0], (now - times[0]) / EVEN_FROM);
        double gap = (double)(times[i + 1] - times[i - 1]) / (double)(age + EARLIEST);
        if (found && gap >= least) continue;
        found = i;
        least = gap;
    }
    return found;
}

static void drop_scan(void *values, size_t size, uint32_t scan) {
    char *at = (char *)values + scan * size;
    if (scan) memmove(at, at + size, (RBL_KEPT_SCANS - 1 - scan) * size);
}

rbl_containers rbl_containers_next(const rbl_containers *last, int64_t now) {
    rbl_containers next = {.scans = last->scans, .complete = true};
    memcpy(next.times, last->times, sizeof next.times);
    next.closed = last->scans && now <= last->times[last->scans - 1];
    if (next.closed) return next;
    if (next.scans == RBL_KEPT_SCANS) next.dropped = least_needed_scan(next.times, now);
    drop_scan(next.times, sizeof *next.times, next.dropped);
    next.scans += !next.dropped;
    next.times[next.scans - 1] = now;
    return next;
}

rbl_container *rbl_containers_find(const rbl_containers *containers, uint64_t address) {
    const rbl_live_object *found = rbl_live_objects_find(&containers->index, address);
    return found ? &containers->items.items[found->site - 1] : NULL;
}

rbl_container *rbl_containers_add(rbl_containers *next, const rbl_containers *last, uint64_t address, rbl_extent now,
                                  rbl_extent earlier) {
    const rbl_container *known = rbl_containers_find(last, address);
    rbl_extent first = last->complete && !next->closed ? earlier : now;
    rbl_container container = known ? *known : (rbl_container){.bytes = first.bytes, .first_bytes = first.bytes};
    for (uint32_t i = 0; !known && i < RBL_KEPT_SCANS; i++) container.lengths[i] = first.length;
    drop_scan(container.lengths, sizeof *container.lengths, next->dropped);
    uint32_t *length = &container.lengths[next->scans - 1];
    *length = next->closed ? (uint32_t)rbl_min(*length, now.length) : now.length;
    container.bytes = next->closed ? rbl_min(container.bytes, now.bytes) : now.bytes;
    bool added =
        next->items.len < RBL_MAX_CONTAINERS && RBL_VEC_PUSH(&next->items, container) &&
        rbl_live_objects_put(&next->index, (rbl_live_object){.address = address, .site = (uint32_t)next->items.len});
    next->complete &= added;
    return added ? &next->items.items[next->items.len - 1] : NULL;
}

/* What was added and later removed does not count, so each length is capped by those after it. Bytes measure capacity,
 * so items that went into room which the container already had add none. */
size_t rbl_container_growth(const rbl_containers *containers, const rbl_container *container,
                            rbl_growth steps[RBL_KEPT_SCANS]) {
    int64_t whole = container->lengths[containers->scans - 1];
    int64_t lowest = whole;
    for (uint32_t scan = 0; scan < containers->scans; scan++) lowest = rbl_min(lowest, container->lengths[scan]);
    if (lowest == whole) return 0;
    int64_t total =
        rbl_min(rbl_scale(container->bytes, whole - lowest, whole), container->bytes - container->first_bytes);
    int64_t level = whole;
    size_t count = 0;
    for (uint32_t scan = containers->scans - 1; scan > 0 && total > 0; scan--) {
        int64_t before = rbl_min(level, container->lengths[scan - 1]);
        int64_t start = containers->times[scan - 1];
        int64_t bytes =
            rbl_scale(total, level - lowest, whole - lowest) - rbl_scale(total, before - lowest, whole - lowest);
        if (bytes > 0) steps[count++] = (rbl_growth){start + (containers->times[scan] - start) / 2, bytes};
        level = before;
    }
    return count;
}

void rbl_containers_free(rbl_containers *containers) {
    rbl_live_objects_free(&containers->index);
    RBL_VEC_FREE(&containers->items);
    containers->complete = false;
}
