/* The findings about time on a CPU, and about how far the samples can be trusted. */
#include "analysis/code_origin_totals.h"
#include "analysis/hot_methods.h"
#include "base/text.h"
#include "report/finding_rules.h"

#include <math.h>

enum { ENOUGH_SAMPLES = 100, ENOUGH_TO_NAME = 20 };
/* In percent of the thread's time at work. */
enum { GC_SHARE = 15, CPU_SHARE = 70, DOMINANT_SHARE = 50, GEM_SHARE = 25 };

static const rbl_thread *subject_of(const rbl_rule_context *context) {
    return &context->profile->threads.items[context->subject];
}

void rbl_rule_few_samples(rbl_rule_context *context) {
    int64_t count = context->samples;
    if (count >= ENOUGH_SAMPLES || context->profile->mode == RBL_MODE_SYSCALL ||
        rbl_profile_every(context->profile) == 1)
        return;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_FEW_SAMPLES});
    rbl_out_printf(context->page.out, "This profile has only %d sample%s", (int)count, rbl_plural(count));
    /* Two standard errors of a share of one half. */
    if (count > 1)
        rbl_out_printf(context->page.out, ", so a share can be off by %d points", (int)ceil(100 / sqrt((double)count)));
    rbl_finding_end(context, rbl_mode_counts_objects(context->profile->mode)
                                 ? "Record for longer, or with a smaller --every."
                                 : "Record for longer, or with a shorter --interval.");
}

void rbl_rule_gc(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    rbl_finding finding = {.kind = RBL_FINDING_GC_PRESSURE, .thread = subject_of(context)};
    finding.part = context->times.weights[RBL_TIME_CATEGORY_GC];
    finding.whole = context->times.work;
    if (profile->mode == RBL_MODE_SYSCALL || profile->partial || context->samples < ENOUGH_TO_NAME ||
        !rbl_is_at_least(finding.part, finding.whole, GC_SHARE)) {
        return;
    }
    rbl_finding_begin(context, finding);
    rbl_page_thread(&context->page, finding.thread);
    rbl_out_printf(context->page.out, " spent %s, %s of its %stime, collecting garbage",
                   rbl_format_time(finding.part).text, rbl_format_percent(finding.part, finding.whole).text,
                   profile->mode == RBL_MODE_CPU ? "CPU " : "");
    rbl_line_weight spot = rbl_hottest_line(&context->breakdown, context->subject, 1U << RBL_TIME_CATEGORY_GC);
    bool asked = false;
    if (spot.weight) {
        rbl_function_id method = rbl_frame_at(&profile->tables, spot.where.method)->function;
        asked = rbl_text_starts(rbl_name_of(&profile->tables, method), "GC.");
        rbl_out_printf(context->page.out, "; %s of that was set off in ",
                       rbl_format_percent(spot.weight, finding.part).text);
        rbl_finding_location(context, spot.where);
    }
    rbl_finding_end(context, asked ? "The program asks for these collections itself: do so less often."
                                   : "Allocate fewer objects, or keep fewer alive.");
}

static void put_code_origin(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    rbl_origin_totals groups = {0};
    context->failed |= !rbl_total_by_origin(profile, &context->breakdown.app_frames,
                                            rbl_profile_samples_of(profile, context->subject), RBL_CPU_STATES, &groups);
    const rbl_origin_total *gem = NULL;
    for (const rbl_origin_total *total = groups.items; total && total < groups.items + groups.len; total++) {
        if (total->origin.kind == RBL_CODE_ORIGIN_GEM && (!gem || total->total > gem->total)) gem = total;
    }
    if (gem && rbl_is_at_least(gem->total, groups.weight, GEM_SHARE)) {
        rbl_out_printf(context->page.out, "; %s of that was in ", rbl_format_percent(gem->total, groups.weight).text);
        rbl_page_code_origin(&context->page, gem->origin);
        if (gem->entry) rbl_out_puts(context->page.out, ", entered most from ");
        if (gem->entry) rbl_finding_location(context, (rbl_app_location){gem->entry, gem->entry});
    } else {
        rbl_line_weight spot = rbl_hottest_line(&context->breakdown, context->subject, 1U << RBL_TIME_CATEGORY_CPU);
        if (spot.weight)
            rbl_out_printf(context->page.out, "; the hottest place, with %s of that, is ",
                           rbl_format_percent(spot.weight, groups.weight).text);
        if (spot.weight) rbl_finding_location(context, spot.where);
    }
    RBL_VEC_FREE(&groups);
}

void rbl_rule_cpu(rbl_rule_context *context) {
    rbl_finding finding = {.kind = RBL_FINDING_CPU_BOUND, .thread = subject_of(context)};
    const int64_t *states = finding.thread->states;
    finding.part = rbl_thread_busy(finding.thread);
    finding.whole = rbl_thread_time(finding.thread) -
                    rbl_min(context->times.weights[RBL_TIME_CATEGORY_SPARE], states[RBL_STATE_IDLE]);
    if (!rbl_rule_knows_states(context) || !rbl_is_at_least(finding.part, finding.whole, CPU_SHARE)) return;
    rbl_finding_begin(context, finding);
    rbl_page_thread(&context->page, finding.thread);
    rbl_out_printf(context->page.out, " spent %s, %s of its time, computing", rbl_format_time(finding.part).text,
                   rbl_format_percent(finding.part, finding.whole).text);
    put_code_origin(context);
    rbl_finding_end(context,
                    states[RBL_STATE_NATIVE] > finding.part / 2
                        ? "Most of it is C without the GVL: share it among threads, or look inside with --native."
                        : "More threads will not help: do less work in the hot methods.");
}

typedef enum { BY_FUNCTION, BY_LINE, BY_CALLER } sum_key;

/* Among the subject's samples on a CPU: the heaviest leaf, or for one leaf its heaviest frame or caller in the app. */
static rbl_keyed_weight heaviest(rbl_rule_context *context, sum_key by, rbl_function_id only) {
    const rbl_tables *tables = &context->profile->tables;
    const rbl_app_frames *app_frames = &context->breakdown.app_frames;
    rbl_samples samples = rbl_profile_samples_of(context->profile, context->subject);
    rbl_weight_map map = {0};
    for (const rbl_sample *sample = samples.items; sample && sample < samples.items + samples.len; sample++) {
        const rbl_stack *stack = rbl_stack_at(tables, sample->stack);
        rbl_function_id leaf = rbl_stack_function(tables, sample->stack);
        if ((sample->state != RBL_STATE_RUNNING && sample->state != RBL_STATE_NATIVE) || (only && leaf != only))
            continue;
        uint32_t key = by == BY_FUNCTION ? leaf
                       : by == BY_LINE   ? stack->frame
                                         : app_frames->stacks.items[stack->parent].app;
        if (key) rbl_weight_map_add(&map, key, rbl_sample_weight(sample, context->profile->mode));
    }
    rbl_keyed_weight best = rbl_weight_map_take_max(&map);
    context->failed |= map.failed;
    return best;
}

void rbl_rule_dominant(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    const rbl_tables *tables = &profile->tables;
    if (profile->mode == RBL_MODE_SYSCALL || context->samples < ENOUGH_TO_NAME || rbl_profile_every(profile)) return;
    rbl_keyed_weight top = heaviest(context, BY_FUNCTION, 0);
    rbl_function_id function = (rbl_function_id)top.key;
    if (!rbl_is_at_least(top.weight, context->times.work, DOMINANT_SHARE) ||
        rbl_text_starts(rbl_name_of(tables, function), "(")) {
        return;
    }
    rbl_keyed_weight line = heaviest(context, BY_LINE, function);
    rbl_keyed_weight caller = heaviest(context, BY_CALLER, function);
    rbl_out *out = context->page.out;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_DOMINANT_METHOD,
                                             .thread = subject_of(context),
                                             .part = top.weight,
                                             .whole = context->times.work});
    rbl_finding_function(context, function, line.key ? rbl_frame_at(tables, (rbl_frame_id)line.key)->line : 0);
    rbl_out_printf(out, " itself accounts for %s, %s of ", rbl_format_weight(profile->mode, top.weight).text,
                   rbl_format_percent(top.weight, context->times.work).text);
    rbl_page_thread(&context->page, subject_of(context));
    rbl_out_puts(out, rbl_mode_counts_objects(profile->mode) ? "'s objects"
                      : profile->mode == RBL_MODE_CPU        ? "'s CPU time"
                                                             : "'s time");
    if (caller.weight) {
        const rbl_frame *frame = rbl_frame_at(tables, (rbl_frame_id)caller.key);
        rbl_out_printf(out, "; %s of that comes from ", rbl_format_percent(caller.weight, top.weight).text);
        rbl_page_mention(&context->page, frame->function, frame->line);
    }
    rbl_finding_end(context, context->breakdown.app_frames.origins.items[function].kind == RBL_CODE_ORIGIN_APP
                                 ? "Call it less, or make it cheaper: 'rblens annotate' shows its lines."
                                 : "Call it less often, give it less to do, or keep its result.");
}
