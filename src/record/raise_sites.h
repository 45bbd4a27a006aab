/* Sums of raises, by thread, class, stack and labels. A zeroed one is empty. Not signal-safe. */
#ifndef RBL_RECORD_RAISE_SITES_H
#define RBL_RECORD_RAISE_SITES_H

#include "profile/sample.h"

typedef struct {
    rbl_pool keys;
    RBL_VEC(rbl_raise) rows; /* by the id of their key, less one */
} rbl_raise_sites;

/* `raised` is no earlier than what was added before. It is dropped if memory runs out. */
void rbl_raise_sites_add(rbl_raise_sites *sites, const rbl_raise *raised);

void rbl_raise_sites_free(rbl_raise_sites *sites);

#endif
