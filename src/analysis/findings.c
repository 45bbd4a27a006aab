#include "analysis/rule_context.h"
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
    [RBL_FINDING_MEMORY_GROWTH] = {"memory_growth", "Memory grows", rbl_rule_objects}, /* it finds the next two too */
    [RBL_FINDING_RETENTION] = {"retained_memory", "Memory is kept", NULL},
    [RBL_FINDING_ALLOCATION] = {"allocation_hotspot", "Many allocations", NULL},
    [RBL_FINDING_DOMINANT_METHOD] = {"dominant_method", "One method dominates", rbl_rule_dominant},
};

const char *rbl_finding_name(rbl_finding_kind kind) {
    return KINDS[kind].name;
}

const char *rbl_finding_title(rbl_finding_kind kind) {
    return KINDS[kind].title;
}

static size_t written(const rbl_inquiry *inquiry) {
    rbl_out_flush(inquiry->page.out);
    return inquiry->findings->words.len;
}

static rbl_finding *latest(const rbl_inquiry *inquiry) {
    return &inquiry->findings->items[inquiry->findings->len - 1];
}

void rbl_inquiry_open(rbl_inquiry *inquiry, rbl_finding finding) {
    finding.start = written(inquiry);
    inquiry->findings->items[inquiry->findings->len++] = finding;
}

void rbl_inquiry_advise(rbl_inquiry *inquiry, const char *step) {
    rbl_out_puts(inquiry->page.out, ". ");
    latest(inquiry)->step = written(inquiry);
    rbl_out_puts(inquiry->page.out, step);
    latest(inquiry)->end = written(inquiry);
}

void rbl_inquiry_place(rbl_inquiry *inquiry, rbl_function_id function, int32_t line) {
    rbl_finding *finding = latest(inquiry);
    finding->function = function;
    finding->line = line ? line : rbl_function_at(&inquiry->profile->tables, function)->line;
    rbl_page_mention(&inquiry->page, function, line);
}

void rbl_inquiry_whereabouts(rbl_inquiry *inquiry, rbl_whereabouts where) {
    const rbl_tables *tables = &inquiry->profile->tables;
    if (where.app && where.app != where.method) {
        rbl_page_name(&inquiry->page, rbl_function_at(tables, rbl_frame_at(tables, where.method)->function)->name);
        rbl_out_puts(inquiry->page.out, ", called from ");
    }
    const rbl_frame *frame = rbl_frame_at(tables, where.app ? where.app : where.method);
    rbl_inquiry_place(inquiry, frame->function, frame->line);
}

/* A thread that mostly waits for others to end is as slow as the one of them that has most to do. */
static void choose_subject(rbl_inquiry *inquiry) {
    const rbl_profile *profile = inquiry->profile;
    uint32_t focus = inquiry->subject = rbl_profile_focus(profile);
    inquiry->chosen = profile->threads.items[focus].focus;
    inquiry->budget = rbl_budget_of(&inquiry->pursuits, focus);
    if (!rbl_is_at_least(inquiry->budget.weights[RBL_PURSUIT_JOIN], inquiry->budget.work, 50)) return;
    int64_t most = inquiry->budget.work / 4;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        rbl_budget budget = rbl_budget_of(&inquiry->pursuits, i);
        int64_t own = budget.work - budget.weights[RBL_PURSUIT_JOIN] - budget.weights[RBL_PURSUIT_SIGNAL];
        /* Of those that lived as long, one that did something is the better guess. */
        own = own / 2 + rbl_thread_busy(&profile->threads.items[i]) / 2 + (budget.in_app ? own / 2 : 0);
        if (i == focus || own <= most) continue;
        most = own;
        inquiry->subject = i;
        inquiry->budget = budget;
    }
}

bool rbl_find(const rbl_profile *profile, rbl_findings *findings) {
    if (profile->threads.len == 0) return true;
    rbl_inquiry inquiry = {.profile = profile, .findings = findings, .pursuits.profile = profile};
    inquiry.page = rbl_page_of(profile, rbl_out_memory(&findings->words), false);
    bool done = inquiry.page.out && rbl_pursuits_find(&inquiry.pursuits);
    if (done) {
        choose_subject(&inquiry);
        inquiry.samples = rbl_count_samples(profile);
        for (size_t kind = 0; kind < RBL_FINDING_KINDS; kind++) {
            if (KINDS[kind].rule) KINDS[kind].rule(&inquiry);
        }
    }
    done = inquiry.page.out && rbl_out_close(inquiry.page.out, NULL) == RBL_OK && done;
    done = done && !inquiry.failed && !inquiry.pursuits.failed;
    if (!done) findings->len = 0;
    rbl_pursuits_free(&inquiry.pursuits);
    return done;
}
