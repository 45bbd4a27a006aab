/* The lengths of the large Arrays, Hashes and Strings at each scan of the heap, which say when their bytes were added.
 * A zeroed set is empty. Not signal-safe. */
#ifndef RBL_RECORD_CONTAINER_GROWTH_H
#define RBL_RECORD_CONTAINER_GROWTH_H

#include "base/vector.h"
#include "record/live_objects.h"

enum { RBL_KEPT_SCANS = 40, RBL_MAX_CONTAINERS = 1 << 16 };

typedef struct {
    uint32_t length;
    int64_t bytes;
} rbl_extent;

typedef struct {
    int64_t bytes, first_bytes;
    uint32_t site;                    /* that its growth is charged to, or 0 */
    uint32_t holder;                  /* as an rbl_live_object's */
    uint32_t lengths[RBL_KEPT_SCANS]; /* at the set's `times` */
    bool older;                       /* it was large when the recording began */
    bool unheld;                      /* a whole walk of the heap did not reach it, so it is garbage or rblens's own */
} rbl_container;

typedef struct {
    rbl_live_objects index; /* each `site` is an index + 1 into `items` */
    RBL_VEC(rbl_container) items;
    int64_t times[RBL_KEPT_SCANS]; /* of the kept scans, in order; the first and the latest are always kept */
    uint32_t scans;
    uint32_t dropped; /* the index of the scan that made room for the latest, or 0 */
    bool closed;      /* the latest scan has the time of the one before, and replaces it */
    bool complete;    /* it has every container that was large at that scan and still lives */
} rbl_containers;

/* An empty set for the scan after that of `last`. If `now` is no later than that one, containers can only shrink. */
rbl_containers rbl_containers_next(const rbl_containers *last, int64_t now);

/* Adds a container to `next`, with its history in `last`. For one that has none, `earlier` is what it did not exceed at
 * the last scan; if that is not known, give `now`. NULL if there is no room. */
rbl_container *rbl_containers_add(rbl_containers *next, const rbl_containers *last, uint64_t address, rbl_extent now,
                                  rbl_extent earlier);

/* NULL when there is none. */
rbl_container *rbl_containers_find(const rbl_containers *containers, uint64_t address);

typedef struct {
    int64_t time, bytes;
} rbl_growth;

/* Fills `steps` with the parts of the container's present bytes that were added between scans, and returns how many
 * there are. Their sum is at most what its bytes have changed by. */
size_t rbl_container_growth(const rbl_containers *containers, const rbl_container *container,
                            rbl_growth steps[RBL_KEPT_SCANS]);

void rbl_containers_free(rbl_containers *containers);

#endif
