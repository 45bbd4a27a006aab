/* Sums of sampled objects, by where they were made. A zeroed one is empty. Not signal-safe. */
#ifndef RBL_RECORD_ALLOC_SITES_H
#define RBL_RECORD_ALLOC_SITES_H

#include "record/recorder.h"

typedef struct {
    uint32_t thread; /* its id */
    rbl_stack_id stack;
    rbl_labels_id labels;
    rbl_string_id class_name;
    uint32_t fiber;
    uint32_t loss; /* an rbl_loss_reason */
    uint32_t request;
    uint32_t slice; /* separates objects made at different times */
    rbl_string_id holder;
    uint32_t exact; /* 1 if its bytes were not sampled, and stand only for themselves */
} rbl_alloc_site;

typedef struct {
    int64_t time; /* of the first object */
    int64_t samples, bytes;
} rbl_alloc_sum;

typedef struct {
    rbl_pool places;
    RBL_VEC(rbl_alloc_sum) sums; /* by id, less one */
    uint32_t latest;
} rbl_alloc_sites;

/* Returns the site's id, or 0 when memory runs out. */
uint32_t rbl_alloc_sites_add(rbl_alloc_sites *sites, const rbl_alloc_site *site, rbl_alloc_sum sum);

static inline const rbl_alloc_site *rbl_alloc_site_at(const rbl_alloc_sites *sites, uint32_t id) {
    return rbl_pool_get(&sites->places, id, sizeof(rbl_alloc_site));
}

/* A site's sum as one sample, in which each sampled object stands for `every` objects. */
rbl_sample rbl_alloc_sites_sample(const rbl_alloc_sites *sites, uint32_t id, int64_t every);

/* Gives the recorder the sums, in which a sample stands for `every` objects, and empties them. */
void rbl_alloc_sites_record(rbl_alloc_sites *sites, rbl_recorder *recorder, int64_t every);

void rbl_alloc_sites_free(rbl_alloc_sites *sites);

#endif
