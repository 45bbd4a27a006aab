/* The lengths of the large Arrays, Hashes and Strings at each scan of the heap, which say when their bytes were added.
 * A zeroed set is empty. Not signal-safe. */
#ifndef RBL_RECORD_CONTAINER_GROWTH_H
#define RBL_RECORD_CONTAINER_GROWTH_H

#include "base/vector.h"
#include "record/live_objects.h"

enum { RBL_KEPT_SCANS = 24, RBL_MAX_CONTAINERS = 1 << 16 };

typedef struct {
    int64_t bytes;
    uint32_t site;   /* that its growth is charged to, or 0 */
    uint32_t holder; /* as an rbl_live_object's */
    uint32_t first_scan, first_length;
    uint32_t lengths[RBL_KEPT_SCANS]; /* by scan, as a ring */
    bool unheld;                      /* a whole walk of the heap did not reach it, so it is garbage or rblens's own */
} rbl_container;

typedef struct {
    rbl_live_objects index; /* each `site` is an index + 1 into `items` */
    RBL_VEC(rbl_container) items;
    int64_t times[RBL_KEPT_SCANS]; /* by scan, as a ring */
    uint32_t scan;                 /* the latest, from 1 */
    bool complete;                 /* it has every container that was large at that scan and still lives */
} rbl_containers;

/* An empty set for the scan after that of `last`. */
rbl_containers rbl_containers_next(const rbl_containers *last, int64_t now);

/* Adds a container to `next`, with its history in `last`. For one that has none, `earlier` is a length that it did not
 * exceed at the last scan; if that is not known, give `length`. NULL if there is no room. */
rbl_container *rbl_containers_add(rbl_containers *next, const rbl_containers *last, uint64_t address, uint32_t length,
                                  uint32_t earlier);

/* NULL when there is none. */
rbl_container *rbl_containers_find(const rbl_containers *containers, uint64_t address);

typedef struct {
    int64_t time, bytes;
} rbl_growth;

/* Fills `steps` with the parts of the container's present bytes that were added between scans, and returns how many
 * there are. */
size_t rbl_container_growth(const rbl_containers *containers, const rbl_container *container,
                            rbl_growth steps[RBL_KEPT_SCANS]);

void rbl_containers_free(rbl_containers *containers);

#endif
