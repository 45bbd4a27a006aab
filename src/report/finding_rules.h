/* The rules behind the findings. A rule examines the profile, and if it has a finding calls rbl_finding_begin, writes
 * its statement to the page, and calls rbl_finding_end with the next step. */
#ifndef RBL_REPORT_FINDING_RULES_H
#define RBL_REPORT_FINDING_RULES_H

#include "analysis/time_breakdown.h"
#include "report/findings.h"
#include "report/text_format.h"

/* Runs every rule. False when memory runs out. */
bool rbl_run_rules(const rbl_profile *profile, rbl_findings *findings);

typedef struct {
    const rbl_profile *profile;
    rbl_page page;
    rbl_findings *findings;
    rbl_time_breakdown breakdown;
    uint32_t subject;           /* the thread that the findings are about: the focus, or the one that it waits for */
    bool chosen;                /* the user chose the focus, so only that thread gets findings */
    rbl_thread_breakdown times; /* the subject's */
    int64_t samples;
    bool failed;
} rbl_rule_context;

typedef void rbl_rule(rbl_rule_context *context);

rbl_rule rbl_rule_few_samples, rbl_rule_throttling, rbl_rule_gvl, rbl_rule_locks, rbl_rule_io, rbl_rule_gc,
    rbl_rule_cpu, rbl_rule_objects, rbl_rule_dominant;

void rbl_finding_begin(rbl_rule_context *context, rbl_finding finding);
void rbl_finding_end(rbl_rule_context *context, const char *step);

/* These write "Job#run (job.rb:4)" and "Kernel#sleep, called from Job#run (job.rb:4)", and make that line the finding's
 * location. */
void rbl_finding_function(rbl_rule_context *context, rbl_function_id function, int32_t line);
void rbl_finding_location(rbl_rule_context *context, rbl_app_location where);

static inline bool rbl_is_at_least(int64_t part, int64_t whole, int percent) {
    return part > 0 && (double)part * 100 >= (double)whole * percent;
}

/* Whether the threads' states were recorded, and are whole. */
static inline bool rbl_rule_knows_states(const rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    return (profile->mode == RBL_MODE_WALL || profile->mode == RBL_MODE_CPU) && !profile->partial &&
           !rbl_profile_has_attribute(profile, "states", "unknown");
}

#endif
