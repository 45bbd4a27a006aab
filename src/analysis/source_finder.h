/* Finds the source files that a profile names, on this machine. */
#ifndef RBL_ANALYSIS_SOURCE_FINDER_H
#define RBL_ANALYSIS_SOURCE_FINDER_H

#include "base/error.h"
#include "profile/profile.h"

#include <limits.h>

/* Each is "FROM=TO". Zeroed at first; its holder frees it. */
typedef RBL_VEC(const char *) rbl_source_map;

/* The setter of --source-map. `map` is an rbl_source_map, which `rule` must outlive. A bad rule is RBL_USAGE. */
rbl_status rbl_source_map_add(void *map, const char *rule, rbl_error *error);

/* Zeroed at first, and may be loaded again; its holder frees `bytes`. */
typedef struct {
    rbl_buf bytes;
    rbl_text text; /* without a BOM */
    char path[PATH_MAX];
    int failure;  /* an errno value */
    bool differs; /* from the file that was profiled */
} rbl_source;

/* Without a fingerprint, a change to the file since it was profiled cannot be detected. */
bool rbl_source_has_fingerprint(const rbl_profile *profile, rbl_string_id file);

/* False if the file cannot be read. */
bool rbl_source_load(rbl_source *source, const rbl_profile *profile, const rbl_source_map *map, rbl_string_id file);

#endif
