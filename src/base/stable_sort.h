/* qsort, but equal items keep their order. glibc's does that and musl's and macOS's do not, and a report must be the
 * same on all of them. Not signal-safe. */
#ifndef RBL_BASE_STABLE_SORT_H
#define RBL_BASE_STABLE_SORT_H

#include "base/common.h"

/* Without memory it still sorts, but equal items may change places. */
void rbl_stable_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

#endif
