#include "report/finding_rules.h"

#include "analysis/totals.h"
#include "base/text.h"

#include <errno.h>

/* The rules that name a cause come before the hot spots, which get the time on a CPU that those leave. */
static rbl_rule *const RULES[] = {
    rbl_rule_throttling, rbl_rule_starvation, rbl_rule_exceptions, rbl_rule_logging, rbl_rule_loading,     rbl_rule_gvl,
    rbl_rule_hot_spots,  rbl_rule_locks,      rbl_rule_io,         rbl_rule_objects, rbl_rule_few_samples,
};

bool rbl_rule_weigh(rbl_rule_context *context, rbl_spot_search *search, uint32_t thread, unsigned wanted) {
    if (!rbl_spot_search_reset(search)) return false;
    rbl_samples samples = rbl_profile_samples_of(context->profile, thread);
    bool in_app = rbl_thread_breakdown_of(&context->breakdown, thread).in_app;
    for (const rbl_sample *sample = samples.items; sample && sample < samples.items + samples.len; sample++) {
        if (wanted >> rbl_time_category_of(&context->breakdown, sample, in_app) & 1)
            search->weights.items[sample->stack] += rbl_sample_weight(sample, context->profile->mode);
    }
    return true;
}

rbl_text rbl_rule_source_line(rbl_rule_context *context, rbl_frame_id frame) {
    const rbl_frame *about = rbl_frame_at(&context->profile->tables, frame);
    rbl_string_id file = rbl_function_at(&context->profile->tables, about->function)->file;
    rbl_text line = rbl_text_of("");
    if (about->line <= 0 || !rbl_source_has_fingerprint(context->profile, file)) return line;
    bool found = rbl_source_load(&context->source, context->profile, context->sources, file);
    context->failed |= !found && context->source.failure == ENOMEM;
    if (!found || context->source.differs) return line;
    int32_t number = 0;
    for (rbl_text rest = context->source.text; number < about->line && rest.len; number++) line = rbl_text_line(&rest);
    return number == about->line ? rbl_text_trim(line) : rbl_text_of("");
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

/* Under a limit on the cost, a sample stands for much more than the interval. */
static int64_t time_of_a_sample(const rbl_profile *profile) {
    int64_t time = profile->mode == RBL_MODE_WALL && rbl_profile_has_timeline(profile) ? profile->duration : 0;
    for (size_t i = 0, count = time ? 0 : profile->samples.len; i < count; i++)
        time += rbl_sample_weight(&profile->samples.items[i], profile->mode);
    int64_t interval = profile->processes.items[0].interval;
    int64_t mean = time / rbl_max(profile->recorded, 1);
    return rbl_max(profile->filtered && profile->mode == RBL_MODE_CPU && interval ? interval : rbl_max(mean, interval),
                   1);
}

static void sort_by_saving(rbl_findings *findings) {
    for (size_t i = 1; i < findings->len; i++) {
        rbl_finding finding = findings->items[i];
        size_t at = i;
        for (; at > 0 && findings->items[at - 1].saving < finding.saving; at--)
            findings->items[at] = findings->items[at - 1];
        findings->items[at] = finding;
    }
}

static bool run_rules(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    if (!rbl_time_breakdown_find(&context->breakdown) || !rbl_ruby_methods_find(&context->methods, &profile->tables))
        return false;
    choose_subject(context);
    context->samples = rbl_count_samples(profile);
    context->tick = time_of_a_sample(profile);
    context->cpu = context->scratch =
        (rbl_spot_search){.methods = &context->methods, .app_frames = &context->breakdown.app_frames};
    unsigned on_cpu = rbl_rule_measures_time(context) ? 1U << RBL_TIME_CATEGORY_CPU | 1U << RBL_TIME_CATEGORY_GC : 0;
    if (!rbl_rule_weigh(context, &context->cpu, context->subject, on_cpu)) return false;
    for (size_t i = 0; i < RBL_COUNT(RULES); i++) RULES[i](context);
    return !context->failed && !context->cpu.failed && !context->scratch.failed;
}

bool rbl_findings_of(const rbl_profile *profile, const rbl_source_map *sources, rbl_findings *findings) {
    if (profile->threads.len == 0) return true;
    rbl_profile whole = rbl_profile_with_whole_stacks(profile);
    profile = &whole;
    rbl_rule_context context = {
        .profile = profile, .sources = sources, .findings = findings, .breakdown.profile = profile};
    context.page = rbl_page_of(profile, rbl_out_memory(&findings->words), false);
    bool done = context.page.out && run_rules(&context);
    done = context.page.out && rbl_out_close(context.page.out, NULL) == RBL_OK && done;
    if (!done) findings->len = 0;
    sort_by_saving(findings);
    rbl_time_breakdown_free(&context.breakdown);
    rbl_ruby_methods_free(&context.methods);
    rbl_spot_search_free(&context.cpu);
    rbl_spot_search_free(&context.scratch);
    rbl_buf_free(&context.source.bytes);
    return done;
}
