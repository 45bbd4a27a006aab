/* Sums a retained profile's survivors by what holds them. Each result is zeroed before, and freed after, by the caller;
 * a function that fills one is false when memory runs out. */
#ifndef RBL_ANALYSIS_HOLDER_TOTALS_H
#define RBL_ANALYSIS_HOLDER_TOTALS_H

#include "analysis/object_totals.h"

/* `steps` has each step followed by RBL_HOLDER_SEPARATOR. `length` is the last one's, or 0. */
typedef struct {
    rbl_text steps;
    int64_t length;
} rbl_holder;

rbl_holder rbl_holder_of(const rbl_tables *tables, rbl_string_id id);

/* Chains with the same steps are one. `holder` is the one among them with the greatest length. */
typedef struct {
    rbl_string_id holder;
    uint32_t site; /* an index into `sites` */
    int64_t objects, bytes;
} rbl_holding;

typedef struct {
    rbl_holding largest; /* zeroed if no holder is known */
    int64_t grown;       /* bytes that were added to its objects after they were made */
    /* From the first request or job on, if that was after a boot: as an rbl_object_row's. */
    int64_t serving_bytes;
    uint8_t serving_periods;
} rbl_site_holders;

typedef struct {
    RBL_VEC(rbl_holding) chains; /* by falling bytes */
    RBL_VEC(rbl_site_holders) sites;
    rbl_map site_index;
    int64_t serving_bytes;
} rbl_holders;

bool rbl_total_holders(const rbl_profile *profile, rbl_holders *holders);

/* For a row of rbl_total_sites. */
rbl_site_holders rbl_holders_of_site(const rbl_holders *holders, const rbl_object_row *site);

void rbl_holders_free(rbl_holders *holders);

/* The walk that a report describes: one that did not finish if there is one, and the longest pauses of all. */
rbl_walk_summary rbl_total_walks(const rbl_profile *profile);

#endif
