/* What the findings and the tables of one report all need, each found once and only when it is asked for. */
#ifndef RBL_ANALYSIS_SHARED_ANALYSIS_H
#define RBL_ANALYSIS_SHARED_ANALYSIS_H

#include "analysis/boot_costs.h"
#include "analysis/gvl_blame.h"
#include "analysis/holder_totals.h"
#include "analysis/peak_totals.h"
#include "analysis/report_scope.h"
#include "analysis/ruby_methods.h"
#include "analysis/suite_costs.h"

typedef enum {
    RBL_NEED_BREAKDOWN = 1, /* with its app frames */
    RBL_NEED_METHODS = 2,
    RBL_NEED_SCOPE = 4,     /* the profile must have a thread */
    RBL_NEED_BOOT = 8,      /* with its require tree, and the suite */
    RBL_NEED_RETAINED = 16, /* the holders and the peak */
} rbl_need;

/* Set `profile`, and zero the rest. It must not move, and its holder frees it with rbl_analysis_free. */
typedef struct {
    const rbl_profile *profile;
    rbl_time_breakdown breakdown;
    rbl_ruby_methods methods;
    rbl_scope scope;
    rbl_boot boot;
    rbl_suite suite;
    rbl_holders holders;
    rbl_peak peak;
    rbl_gvl_rows gvl;
    uint32_t gvl_waiter;
    bool has_gvl;
    unsigned found; /* rbl_need bits */
    bool failed;
} rbl_analysis;

/* Fills the fields that the rbl_need bits of `needs` name. False once memory has run out. */
bool rbl_analysis_need(rbl_analysis *analysis, unsigned needs);

/* The rows of rbl_gvl_blame, valid until the next call. They are empty, and `failed` is set, if memory runs out. */
const rbl_gvl_rows *rbl_analysis_gvl(rbl_analysis *analysis, uint32_t waiter);

void rbl_analysis_free(rbl_analysis *analysis);

#endif
