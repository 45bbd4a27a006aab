/* Finds what each site had in the heap when the sampled objects took the most bytes. Only a GC frees objects, so the
 * peak is at the start of one. An object's size is known best when it is freed, so a GC is judged once the next has
 * begun. A zeroed one is empty. Not signal-safe. */
#ifndef RBL_RECORD_HEAP_PEAK_H
#define RBL_RECORD_HEAP_PEAK_H

#include "base/vector.h"
#include "record/live_objects.h"

typedef struct {
    int64_t samples, bytes;
    int64_t garbage; /* the bytes that were freed by the first GC after they were made */
} rbl_peak_sum;

typedef struct {
    rbl_peak_sum now, at_gc;
    uint64_t gc; /* `at_gc` is of this GC; for a later one it equals `now` */
} rbl_peak_site;

typedef struct {
    uint32_t site;
    rbl_peak_sum sum;
} rbl_peak_entry;

typedef struct {
    RBL_VEC(rbl_peak_site) sites; /* by id, less one */
    int64_t bytes, latest;        /* of all sites now, and when the last object was made */
    uint64_t gc;                  /* GC.count, plus one */
    int64_t gc_bytes, gc_time;    /* `bytes` and `latest` as that GC began */

    /* The peak so far, without the sites that had under 1/RBL_PEAK_SITES of it. */
    RBL_VEC(rbl_peak_entry) entries;
    int64_t highest, time;
} rbl_heap_peak;

enum { RBL_PEAK_SITES = 4096 };

/* Adds an object whose `bytes` are 0. `gc` is GC.count. False when memory runs out. */
bool rbl_peak_add(rbl_heap_peak *peak, const rbl_live_object *object, uint64_t gc, int64_t now);

/* Sets the object's `bytes`. Unlike the other functions, it leaves `entries` alone. */
void rbl_peak_resize(rbl_heap_peak *peak, rbl_live_object *object, int64_t bytes);

/* The object is being freed, and has `bytes`. */
void rbl_peak_remove(rbl_heap_peak *peak, const rbl_live_object *object, uint64_t gc, int64_t bytes);

/* Call after a finished GC, when objects were dropped or measured by other means: judges that GC, and sums again. */
void rbl_peak_recount(rbl_heap_peak *peak, const rbl_live_objects *live);

void rbl_peak_free(rbl_heap_peak *peak);

#endif
