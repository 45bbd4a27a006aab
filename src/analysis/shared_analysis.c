#include "analysis/shared_analysis.h"

bool rbl_analysis_need(rbl_analysis *analysis, unsigned needs) {
    const rbl_profile *profile = analysis->profile;
    if (needs & (RBL_NEED_SCOPE | RBL_NEED_BOOT)) needs |= RBL_NEED_BREAKDOWN;
    needs &= ~analysis->found;
    analysis->found |= needs;
    analysis->breakdown.profile = profile;
    bool done = !analysis->failed;
    if (done && needs & RBL_NEED_BREAKDOWN) done = rbl_time_breakdown_find(&analysis->breakdown);
    if (done && needs & RBL_NEED_METHODS) done = rbl_ruby_methods_find(&analysis->methods, &profile->tables);
    if (done && needs & RBL_NEED_SCOPE) done = rbl_scope_choose(&analysis->breakdown, &analysis->scope);
    if (done && needs & RBL_NEED_BOOT) {
        done = rbl_boot_find(&analysis->boot, profile, &analysis->breakdown.app_frames) &&
               rbl_suite_find(&analysis->suite, &analysis->boot.tree);
    }
    if (done && needs & RBL_NEED_RETAINED)
        done = rbl_total_holders(profile, &analysis->holders) && rbl_total_peak(profile, &analysis->peak);
    analysis->failed = !done;
    return done;
}

const rbl_gvl_rows *rbl_analysis_gvl(rbl_analysis *analysis, uint32_t waiter) {
    if (analysis->has_gvl && analysis->gvl_waiter == waiter) return &analysis->gvl;
    analysis->gvl.len = 0;
    analysis->failed |= !rbl_gvl_blame(analysis->profile, waiter, &analysis->gvl);
    if (analysis->failed) analysis->gvl.len = 0;
    analysis->has_gvl = true;
    analysis->gvl_waiter = waiter;
    return &analysis->gvl;
}

void rbl_analysis_free(rbl_analysis *analysis) {
    RBL_VEC_FREE(&analysis->gvl);
    RBL_VEC_FREE(&analysis->peak.lines);
    rbl_holders_free(&analysis->holders);
    rbl_suite_free(&analysis->suite);
    rbl_boot_free(&analysis->boot);
    rbl_scope_free(&analysis->scope);
    rbl_ruby_methods_free(&analysis->methods);
    rbl_time_breakdown_free(&analysis->breakdown);
}
