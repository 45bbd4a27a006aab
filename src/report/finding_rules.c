#include "report/finding_rules.h"

#include "analysis/cpu_waits.h"
#include "analysis/totals.h"
#include "base/stable_sort.h"
#include "base/text.h"

#include <errno.h>

/* Of a profile with several routes or jobs, the heaviest get findings, and each only a few. */
enum { MAX_GROUPS = 16, GROUP_FINDINGS = 2, LEAST_GROUP_SHARE = 1 };

/* The time that these rules explain is hidden from every later rule. */
static rbl_rule *const SPAN_RULES[] = {rbl_rule_tail, rbl_rule_spans};

/* The rules that name a cause come before the hot spots, which get the remaining CPU time. */
static rbl_rule *const STACK_RULES[] = {rbl_rule_exceptions, rbl_rule_logging, rbl_rule_loading, rbl_rule_gvl,
                                        rbl_rule_hot_spots,  rbl_rule_locks,   rbl_rule_io};

/* A request that is preempted while it computes waits for the GVL in proportion to its work, so that wait counts as CPU
 * time. */
static rbl_time_category category_of(const rbl_rule_context *context, const rbl_sample *sample) {
    if (context->explained.items[sample->stack]) return RBL_TIME_CATEGORY_SPARE;
    rbl_time_category category = rbl_scope_category(&context->breakdown, &context->scope, sample);
    bool preempted = category == RBL_TIME_CATEGORY_GVL && context->scope.kind == RBL_SCOPE_REQUESTS &&
                     rbl_rule_spans_threads(context) && rbl_stack_cannot_block(&context->methods, sample->stack);
    return preempted ? RBL_TIME_CATEGORY_CPU : category;
}

bool rbl_rule_weigh(rbl_rule_context *context, rbl_spot_search *search, uint32_t thread, unsigned wanted) {
    if (!rbl_spot_search_reset(search)) return false;
    bool own = thread == context->subject;
    rbl_sample_cursor samples =
        own ? rbl_scope_cursor(context->profile, &context->scope) : rbl_sum_cursor(context->profile, thread);
    bool in_app = !own && rbl_thread_breakdown_of(&context->breakdown, thread).in_app;
    RBL_FOR_EACH_SAMPLE (sample, samples) {
        if (wanted >> (own ? category_of(context, sample) : rbl_time_category_of(&context->breakdown, sample, in_app)) &
            1)
            search->weights.items[sample->stack] += rbl_sample_weight(sample, context->profile->mode);
    }
    return true;
}

rbl_text rbl_rule_source_line(rbl_rule_context *context, rbl_frame_id frame) {
    const rbl_frame *about = rbl_frame_at(&context->profile->tables, frame);
    rbl_string_id file = rbl_function_at(&context->profile->tables, about->function)->file;
    rbl_text line = rbl_text_of("");
    if (about->line <= 0) return line;
    if (file != context->source_file) {
        context->source_file = file;
        context->source.failure = 0;
        context->has_source = rbl_source_has_fingerprint(context->profile, file) &&
                              rbl_source_load(&context->source, context->profile, context->sources, file);
        context->failed |= !context->has_source && context->source.failure == ENOMEM;
    }
    if (!context->has_source || context->source.differs) return line;
    int32_t number = 0;
    for (rbl_text rest = context->source.text; number < about->line && rest.len; number++) line = rbl_text_line(&rest);
    return number == about->line ? rbl_text_trim(line) : rbl_text_of("");
}

/* Under --max-overhead, a sample can represent much more than the interval. */
static int64_t time_of_a_sample(const rbl_profile *profile) {
    int64_t time = profile->mode == RBL_MODE_WALL && rbl_profile_has_timeline(profile) ? profile->duration : 0;
    for (size_t i = 0, count = time ? 0 : profile->samples.len; i < count; i++)
        time += rbl_sample_weight(&profile->samples.items[i], profile->mode);
    int64_t interval = profile->processes.items[0].interval;
    int64_t mean = time / rbl_max(profile->recorded, 1);
    return rbl_max(profile->filtered && profile->mode == RBL_MODE_CPU && interval ? interval : rbl_max(mean, interval),
                   1);
}

static void sort_by_saving(rbl_findings *findings, size_t first) {
    for (size_t i = first + 1; i < findings->len; i++) {
        rbl_finding finding = findings->items[i];
        size_t at = i;
        for (; at > first && findings->items[at - 1].saving < finding.saving; at--)
            findings->items[at] = findings->items[at - 1];
        findings->items[at] = finding;
    }
}

static bool has_failed(const rbl_rule_context *context) {
    return context->failed || context->analysis->failed || context->cpu.failed || context->scratch.failed;
}

static void leave_out_explained(rbl_rule_context *context) {
    int64_t spare = context->times.weights[RBL_TIME_CATEGORY_SPARE];
    memset(context->times.weights, 0, sizeof context->times.weights);
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_cursor(context->profile, &context->scope))
        context->times.weights[category_of(context, sample)] += rbl_sample_weight(sample, context->profile->mode);
    context->times.weights[RBL_TIME_CATEGORY_SPARE] = spare;
}

static void enter_scope(rbl_rule_context *context, rbl_string_id name) {
    context->scope.name = name;
    context->times = rbl_scope_times(&context->breakdown, &context->scope);
    for (size_t id = 0; id < context->explained.len; id++) context->explained.items[id] = context->claimed.items[id];
}

static void examine(rbl_rule_context *context, rbl_string_id name) {
    enter_scope(context, name);
    for (size_t i = 0; i < RBL_COUNT(SPAN_RULES) && !has_failed(context); i++) SPAN_RULES[i](context);
    leave_out_explained(context);
    context->gvl_wait += context->times.weights[RBL_TIME_CATEGORY_GVL];
    bool runs = rbl_rule_measures_time(context) || context->profile->mode == RBL_MODE_SAMPLES;
    unsigned on_cpu = runs ? 1U << RBL_TIME_CATEGORY_CPU | 1U << RBL_TIME_CATEGORY_GC : 0;
    if (!rbl_rule_weigh(context, &context->cpu, context->subject, on_cpu)) return;
    for (size_t i = 0; i < RBL_COUNT(STACK_RULES) && !has_failed(context); i++) STACK_RULES[i](context);
}

static int compare_weights(const void *left, const void *right) {
    const rbl_keyed_weight *a = left;
    const rbl_keyed_weight *b = right;
    return a->weight != b->weight ? rbl_compare_signed(b->weight, a->weight) : (a->key > b->key) - (a->key < b->key);
}

/* Examines each route and job by itself. Returns the name of the only one, or 0 if there are several. */
static rbl_string_id examine_groups(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    int64_t work = context->times.work;
    rbl_weight_map names = {0};
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_cursor(profile, &context->scope)) {
        if (rbl_scope_has(profile, &context->scope, sample->thread, sample->request))
            rbl_weight_map_add(&names, profile->requests.items[sample->request - 1].name,
                               rbl_sample_weight(sample, profile->mode));
    }
    context->failed |= names.failed;
    context->several_groups = names.sums.len > 1;
    rbl_stable_sort(names.sums.items, names.sums.len, sizeof *names.sums.items, compare_weights);
    for (size_t i = 0; i < names.sums.len && i < MAX_GROUPS && !has_failed(context); i++) {
        size_t first = context->findings->len;
        if (i > 0 && !rbl_is_at_least(names.sums.items[i].weight, work, LEAST_GROUP_SHARE)) break;
        if (names.sums.items[i].key || !context->several_groups)
            examine(context, (rbl_string_id)names.sums.items[i].key);
        sort_by_saving(context->findings, first);
        if (context->several_groups && context->findings->len > first + GROUP_FINDINGS)
            context->findings->len = first + GROUP_FINDINGS;
    }
    rbl_string_id only = names.sums.len == 1 ? (rbl_string_id)names.sums.items[0].key : 0;
    rbl_weight_map_take_max(&names);
    return only;
}

static bool run_rules(rbl_rule_context *context, bool all) {
    const rbl_profile *profile = context->profile;
    rbl_analysis *analysis = context->analysis;
    unsigned needs = RBL_NEED_METHODS | RBL_NEED_SCOPE | (rbl_mode_is_memory(profile->mode) ? 0 : RBL_NEED_BOOT);
    if (!rbl_analysis_need(analysis, needs) || !RBL_VEC_EXTEND(&context->explained, analysis->methods.stacks.len) ||
        !RBL_VEC_EXTEND(&context->claimed, analysis->methods.stacks.len)) {
        return false;
    }
    context->breakdown = analysis->breakdown;
    context->methods = analysis->methods;
    context->scope = analysis->scope;
    context->subject = context->scope.thread;
    context->chosen = context->scope.chosen;
    context->samples = rbl_count_samples(profile);
    context->tick = time_of_a_sample(profile);
    context->cpu = context->scratch =
        (rbl_spot_search){.methods = &context->methods, .app_frames = &context->breakdown.app_frames};
    enter_scope(context, 0);
    if (all) rbl_rule_throttling(context);
    if (all) rbl_rule_starvation(context);
    rbl_rule_boot(context);
    rbl_rule_suite(context);
    if (!all) return !has_failed(context);
    if (context->scope.kind == RBL_SCOPE_REQUESTS) {
        enter_scope(context, examine_groups(context));
    } else {
        examine(context, 0);
    }
    if (has_failed(context)) return false;
    rbl_rule_shared_gvl(context);
    rbl_rule_objects(context);
    rbl_rule_retained(context);
    rbl_rule_rss_growth(context);
    rbl_rule_few_samples(context);
    return !has_failed(context);
}

static bool find(rbl_analysis *analysis, const rbl_source_map *sources, bool all, rbl_findings *findings) {
    if (analysis->profile->threads.len == 0) return true;
    rbl_profile whole = rbl_profile_with_whole_stacks(analysis->profile);
    const rbl_profile *profile = &whole;
    whole.by_bytes = false; /* findings are the same in every report */
    rbl_analysis own = {.profile = profile};
    rbl_rule_context context = {.profile = profile, .sources = sources, .findings = findings};
    context.analysis = profile->whole_samples ? &own : analysis;
    context.page = rbl_page_of(profile, rbl_out_memory(&findings->words), false);
    bool done = context.page.out && run_rules(&context, all);
    done = context.page.out && rbl_out_close(context.page.out, NULL) == RBL_OK && done;
    if (!done) findings->len = 0;
    sort_by_saving(findings, 0);
    RBL_VEC_FREE(&context.explained);
    RBL_VEC_FREE(&context.claimed);
    RBL_VEC_FREE(&context.span_sites);
    rbl_analysis_free(&own);
    rbl_spot_search_free(&context.cpu);
    rbl_spot_search_free(&context.scratch);
    rbl_buf_free(&context.source.bytes);
    return done;
}

bool rbl_findings_in(rbl_analysis *analysis, const rbl_source_map *sources, rbl_findings *findings) {
    return find(analysis, sources, true, findings);
}

static bool find_alone(const rbl_profile *profile, const rbl_source_map *sources, bool all, rbl_findings *findings) {
    rbl_analysis analysis = {.profile = profile};
    bool done = find(&analysis, sources, all, findings);
    rbl_analysis_free(&analysis);
    return done;
}

bool rbl_findings_of(const rbl_profile *profile, const rbl_source_map *sources, rbl_findings *findings) {
    return find_alone(profile, sources, true, findings);
}

bool rbl_boot_and_suite_findings_of(const rbl_profile *profile, rbl_findings *findings) {
    return rbl_mode_counts_objects(profile->mode) || find_alone(profile, NULL, false, findings);
}
