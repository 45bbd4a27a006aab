#include "report/finding_rules.h"
#include "analysis/totals.h"

static const struct {
    const char *name, *title;
    rbl_rule *rule;
} KINDS[RBL_FINDING_KINDS] = {
    [RBL_FINDING_FEW_SAMPLES] = {"few_samples", "Too few samples", rbl_rule_few_samples},
    [RBL_FINDING_CPU_THROTTLED] = {"cpu_throttled", "CPU limit", rbl_rule_throttling},
    [RBL_FINDING_GVL_CONTENTION] = {"gvl_contention", "GVL contention", rbl_rule_gvl},
    [RBL_FINDING_LOCK_WAIT] = {"lock_wait", "Waiting on a lock", rbl_rule_locks},
    [RBL_FINDING_IO_WAIT] = {"io_wait", "Waiting on I/O", rbl_rule_io},
    [RBL_FINDING_GC_PRESSURE] = {"gc_pressure", "GC pressure", rbl_rule_gc},
    [RBL_FINDING_CPU_BOUND] = {"cpu_bound", "CPU-bound", rbl_rule_cpu},
    [RBL_FINDING_MEMORY_GROWTH] = {"memory_growth", "Memory grows",
                                   rbl_rule_objects}, /* also for RETENTION and ALLOCATION */
    [RBL_FINDING_RETENTION] = {"retained_memory", "Memory is kept", NULL},
    [RBL_FINDING_ALLOCATION] = {"allocation_hotspot", "Many allocations", NULL},
    [RBL_FINDING_DOMINANT_METHOD] = {"dominant_method", "One method dominates", rbl_rule_dominant},
};

static size_t written(const rbl_rule_context *context) {
    rbl_out_flush(context->page.out);
    return context->findings->words.len;
}

static rbl_finding *latest(const rbl_rule_context *context) {
    return &context->findings->items[context->findings->len - 1];
}

void rbl_finding_begin(rbl_rule_context *context, rbl_finding finding) {
    finding.name = KINDS[finding.kind].name;
    finding.title = KINDS[finding.kind].title;
    finding.start = written(context);
    context->findings->items[context->findings->len++] = finding;
}

void rbl_finding_end(rbl_rule_context *context, const char *step) {
    rbl_out_puts(context->page.out, ". ");
    latest(context)->step = written(context);
    rbl_out_puts(context->page.out, step);
    latest(context)->end = written(context);
}

void rbl_finding_function(rbl_rule_context *context, rbl_function_id function, int32_t line) {
    rbl_finding *finding = latest(context);
    finding->function = function;
    finding->line = line ? line : rbl_function_at(&context->profile->tables, function)->line;
    rbl_page_mention(&context->page, function, line);
}

void rbl_finding_location(rbl_rule_context *context, rbl_app_location where) {
    const rbl_tables *tables = &context->profile->tables;
    if (where.app && where.app != where.method) {
        rbl_page_name(&context->page, rbl_function_at(tables, rbl_frame_at(tables, where.method)->function)->name);
        rbl_out_puts(context->page.out, ", called from ");
    }
    const rbl_frame *frame = rbl_frame_at(tables, where.app ? where.app : where.method);
    rbl_finding_function(context, frame->function, frame->line);
}

/* Chooses the thread that the findings are about: the focus thread, or if that mostly joins others, the one of them
 * that has most to do. */
static void choose_subject(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    uint32_t focus = context->subject = rbl_profile_focus(profile);
    context->chosen = profile->threads.items[focus].focus;
    context->times = rbl_thread_breakdown_of(&context->breakdown, focus);
    if (!rbl_is_at_least(context->times.weights[RBL_TIME_CATEGORY_JOIN], context->times.work, 50)) return;
    int64_t most = context->times.work / 4;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        rbl_thread_breakdown times = rbl_thread_breakdown_of(&context->breakdown, i);
        int64_t own = times.work - times.weights[RBL_TIME_CATEGORY_JOIN] - times.weights[RBL_TIME_CATEGORY_SIGNAL];
        /* Of those that lived as long, one that did something is the better guess. */
        own = own / 2 + rbl_thread_busy(&profile->threads.items[i]) / 2 + (times.in_app ? own / 2 : 0);
        if (i == focus || own <= most) continue;
        most = own;
        context->subject = i;
        context->times = times;
    }
}

bool rbl_run_rules(const rbl_profile *profile, rbl_findings *findings) {
    if (profile->threads.len == 0) return true;
    rbl_profile whole = rbl_profile_with_whole_stacks(profile);
    profile = &whole;
    rbl_rule_context context = {.profile = profile, .findings = findings, .breakdown.profile = profile};
    context.page = rbl_page_of(profile, rbl_out_memory(&findings->words), false);
    bool done = context.page.out && rbl_time_breakdown_find(&context.breakdown);
    if (done) {
        choose_subject(&context);
        context.samples = rbl_count_samples(profile);
        for (size_t kind = 0; kind < RBL_FINDING_KINDS; kind++) {
            if (KINDS[kind].rule) KINDS[kind].rule(&context);
        }
    }
    done = context.page.out && rbl_out_close(context.page.out, NULL) == RBL_OK && done;
    done = done && !context.failed && !context.breakdown.failed;
    if (!done) findings->len = 0;
    rbl_time_breakdown_free(&context.breakdown);
    return done;
}
