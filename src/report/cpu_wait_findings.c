/* The findings about time in which a program could have run, but had no CPU. */
#include "analysis/cpu_waits.h"
#include "base/text.h"
#include "report/finding_text.h"

/* In percent: of a cgroup's periods, and of the time at work. */
enum { THROTTLED_SHARE = 10, STARVED_SHARE = 25 };

/* Any short run can miss a timeslice or two. */
enum { STARVED_SAMPLES = 25 };

/* Processes may share a cgroup, so throttling is summed only over the records of one pid, from rotated files. */
void rbl_rule_throttling(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    const rbl_process *own = &profile->processes.items[rbl_rule_thread(context, context->subject)->process];
    rbl_throttling sum = {0};
    for (const rbl_process *process = profile->processes.items;
         process < profile->processes.items + profile->processes.len; process++) {
        if (process->pid != own->pid) continue;
        sum = (rbl_throttling){sum.periods + process->throttling.periods, sum.stopped + process->throttling.stopped,
                               sum.time + process->throttling.time};
    }
    if (!rbl_is_at_least(sum.stopped, sum.periods, THROTTLED_SHARE) ||
        !rbl_is_at_least(sum.time, profile->duration, THROTTLED_SHARE / 2)) {
        return;
    }
    rbl_out *out = context->page.out;
    rbl_text attribute =
        rbl_string_at(&profile->tables, rbl_labels_find(&profile->tables, own->attributes, "cpu_limit"));
    double limit = 0;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_CPU_THROTTLED,
                                             .part = sum.time,
                                             .saving = rbl_min(sum.time, profile->duration),
                                             .whole = rbl_max(sum.time, profile->duration)});
    rbl_out_printf(out, "The cgroup of process %u ran into its limit", (unsigned)own->pid);
    if (rbl_text_number(&attribute, &limit) && limit > 0 && limit < INT32_MAX) {
        rbl_out_puts(out, " of ");
        rbl_out_decimal(out, (int64_t)limit, 3);
        rbl_out_printf(out, " CPU%s", limit > 1000 ? "s" : "");
    }
    rbl_out_printf(out, " in %s of %s periods, and was stopped for %s; that time is spread over whatever was running",
                   rbl_format_count(sum.stopped).text, rbl_format_count(sum.periods).text,
                   rbl_format_time(sum.time).text);
    rbl_finding_end(context, NULL, "Raise the container's CPU limit, or run fewer processes in it.");
}

/* Adds no finding if a CPU limit was reported, since the limit explains the wait. */
void rbl_rule_starvation(rbl_rule_context *context) {
    if (!rbl_rule_knows_states(context)) return;
    int64_t wait = rbl_cpu_wait_of(context->profile, &context->methods, &context->scope);
    if (!rbl_rule_is_notable(context, wait, context->times.work, STARVED_SHARE) ||
        wait / context->tick < STARVED_SAMPLES)
        return;
    const int64_t *weights = context->times.weights;
    context->starved =
        (double)wait / (double)rbl_max(weights[RBL_TIME_CATEGORY_CPU] + weights[RBL_TIME_CATEGORY_GC], wait);
    if (context->findings->len > 0) return;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_CPU_STARVED,
                                             .thread = rbl_rule_subject(context),
                                             .part = wait,
                                             .whole = context->times.work,
                                             .saving = wait});
    rbl_finding_subject(context, rbl_rule_subject(context));
    rbl_out_printf(
        context->page.out,
        " had the GVL and work to do, but no CPU, for %s, %s of its time; that is spread over whatever was running",
        rbl_format_time(wait).text, rbl_format_percent(wait, context->times.work).text);
    rbl_finding_end(context, NULL, "Run less beside it, or give it more cores.");
}
