/* A method's callers and callees, by the line that makes the call. */
#ifndef RBL_ANALYSIS_CALL_SITES_H
#define RBL_ANALYSIS_CALL_SITES_H

#include "analysis/name_lookup.h"

typedef enum { RBL_CALLERS, RBL_CALLEES, RBL_CALL_DIRECTIONS } rbl_call_direction;

typedef struct {
    /* Where the call is. Among callers it is the nearest frame with a source file, or 0 if there is none. */
    rbl_function_id function;
    int32_t line;
    /* Among callees, the called method. Among callers, a method without source that makes the call, or 0. */
    rbl_function_id other;
    int64_t total; /* a sample counts once, however often its stack passes through this call */
} rbl_call_site;

/* Zeroed at first; its holder frees it with RBL_VEC_FREE. */
typedef struct {
    rbl_call_site *items; /* by falling total */
    size_t len, cap;
    rbl_method method;
    rbl_call_direction direction;
    int64_t self, total; /* of the method and its blocks */
    int64_t weight;      /* of the profile */
} rbl_call_sites;

/* `wanted` is as for rbl_method_find. The callees include those of the method's blocks. */
rbl_status rbl_call_sites_find(const rbl_profile *profile, const char *wanted, rbl_call_direction direction,
                               rbl_call_sites *sites, rbl_error *error);

#endif
