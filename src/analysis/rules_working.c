/* The findings about time on a CPU, and about how far the samples can be trusted. */
#include "analysis/hot_methods.h"
#include "analysis/origin_totals.h"
#include "analysis/rule_context.h"
#include "base/text.h"

#include <math.h>

enum { ENOUGH_SAMPLES = 100, ENOUGH_TO_NAME = 20 };
/* In percent of the thread's time at work. */
enum { GC_SHARE = 15, CPU_SHARE = 70, DOMINANT_SHARE = 50, GEM_SHARE = 25 };

static const rbl_thread *subject_of(const rbl_inquiry *inquiry) {
    return &inquiry->profile->threads.items[inquiry->subject];
}

void rbl_rule_few_samples(rbl_inquiry *inquiry) {
    int64_t count = inquiry->samples;
    if (count >= ENOUGH_SAMPLES || inquiry->profile->mode == RBL_MODE_SYSCALL ||
        rbl_profile_every(inquiry->profile) == 1)
        return;
    rbl_inquiry_open(inquiry, (rbl_finding){.kind = RBL_FINDING_FEW_SAMPLES});
    rbl_out_printf(inquiry->page.out, "This profile has only %d sample%s", (int)count, rbl_plural(count));
    /* Two standard errors of a share of one half. */
    if (count > 1)
        rbl_out_printf(inquiry->page.out, ", so a share can be off by %d points", (int)ceil(100 / sqrt((double)count)));
    rbl_inquiry_advise(inquiry, rbl_mode_counts_objects(inquiry->profile->mode)
                                    ? "Record for longer, or with a smaller --every."
                                    : "Record for longer, or with a shorter --interval.");
}

void rbl_rule_gc(rbl_inquiry *inquiry) {
    const rbl_profile *profile = inquiry->profile;
    rbl_finding finding = {.kind = RBL_FINDING_GC_PRESSURE, .thread = subject_of(inquiry)};
    finding.part = inquiry->budget.weights[RBL_PURSUIT_GC];
    finding.whole = inquiry->budget.work;
    if (profile->mode == RBL_MODE_SYSCALL || profile->partial || inquiry->samples < ENOUGH_TO_NAME ||
        !rbl_is_at_least(finding.part, finding.whole, GC_SHARE)) {
        return;
    }
    rbl_inquiry_open(inquiry, finding);
    rbl_page_thread(&inquiry->page, finding.thread);
    rbl_out_printf(inquiry->page.out, " spent %s, %s of its %stime, collecting garbage",
                   rbl_word_time(finding.part).text, rbl_word_percent(finding.part, finding.whole).text,
                   profile->mode == RBL_MODE_CPU ? "CPU " : "");
    rbl_spot spot = rbl_hottest_spot(&inquiry->pursuits, inquiry->subject, 1U << RBL_PURSUIT_GC);
    bool asked = false;
    if (spot.weight) {
        rbl_function_id method = rbl_frame_at(&profile->tables, spot.where.method)->function;
        asked =
            rbl_text_starts(rbl_string_at(&profile->tables, rbl_function_at(&profile->tables, method)->name), "GC.");
        rbl_out_printf(inquiry->page.out, "; %s of that was set off in ",
                       rbl_word_percent(spot.weight, finding.part).text);
        rbl_inquiry_whereabouts(inquiry, spot.where);
    }
    rbl_inquiry_advise(inquiry, asked ? "The program asks for these collections itself: do so less often."
                                      : "Allocate fewer objects, or keep fewer alive.");
}

static void tell_of_code(rbl_inquiry *inquiry) {
    const rbl_profile *profile = inquiry->profile;
    rbl_groups groups = {0};
    inquiry->failed |= !rbl_group_samples(profile, &inquiry->pursuits.places,
                                          rbl_profile_samples_of(profile, inquiry->subject), RBL_CPU_STATES, &groups);
    const rbl_group *gem = NULL;
    for (const rbl_group *it = groups.items; it && it < groups.items + groups.len; it++) {
        if (it->party.kind == RBL_PARTY_GEM && (!gem || it->total > gem->total)) gem = it;
    }
    if (gem && rbl_is_at_least(gem->total, groups.weight, GEM_SHARE)) {
        rbl_out_printf(inquiry->page.out, "; %s of that was in ", rbl_word_percent(gem->total, groups.weight).text);
        rbl_page_party(&inquiry->page, gem->party);
        if (gem->entry) rbl_out_puts(inquiry->page.out, ", entered most from ");
        if (gem->entry) rbl_inquiry_whereabouts(inquiry, (rbl_whereabouts){gem->entry, gem->entry});
    } else {
        rbl_spot spot = rbl_hottest_spot(&inquiry->pursuits, inquiry->subject, 1U << RBL_PURSUIT_CPU);
        if (spot.weight)
            rbl_out_printf(inquiry->page.out, "; the hottest place, with %s of that, is ",
                           rbl_word_percent(spot.weight, groups.weight).text);
        if (spot.weight) rbl_inquiry_whereabouts(inquiry, spot.where);
    }
    RBL_VEC_FREE(&groups);
}

void rbl_rule_cpu(rbl_inquiry *inquiry) {
    rbl_finding finding = {.kind = RBL_FINDING_CPU_BOUND, .thread = subject_of(inquiry)};
    const int64_t *states = finding.thread->states;
    finding.part = rbl_thread_busy(finding.thread);
    finding.whole =
        rbl_thread_time(finding.thread) - rbl_min(inquiry->budget.weights[RBL_PURSUIT_SPARE], states[RBL_STATE_IDLE]);
    if (!rbl_inquiry_knows_states(inquiry) || !rbl_is_at_least(finding.part, finding.whole, CPU_SHARE)) return;
    rbl_inquiry_open(inquiry, finding);
    rbl_page_thread(&inquiry->page, finding.thread);
    rbl_out_printf(inquiry->page.out, " spent %s, %s of its time, computing", rbl_word_time(finding.part).text,
                   rbl_word_percent(finding.part, finding.whole).text);
    tell_of_code(inquiry);
    rbl_inquiry_advise(inquiry,
                       states[RBL_STATE_NATIVE] > finding.part / 2
                           ? "Most of it is C without the GVL: share it among threads, or look inside with --native."
                           : "More threads will not help: do less work in the hot methods.");
}

typedef enum { BY_FUNCTION, BY_LINE, BY_CALLER } poll;

/* Among the subject's samples on a CPU: the heaviest leaf, or for one leaf its heaviest frame or caller in the app. */
static rbl_vote heaviest(rbl_inquiry *inquiry, poll by, rbl_function_id only) {
    const rbl_tables *tables = &inquiry->profile->tables;
    const rbl_places *places = &inquiry->pursuits.places;
    rbl_samples samples = rbl_profile_samples_of(inquiry->profile, inquiry->subject);
    rbl_ballot ballot = {0};
    for (const rbl_sample *it = samples.items; it && it < samples.items + samples.len; it++) {
        const rbl_stack *stack = rbl_stack_at(tables, it->stack);
        rbl_function_id leaf = rbl_stack_function(tables, it->stack);
        if ((it->state != RBL_STATE_RUNNING && it->state != RBL_STATE_NATIVE) || (only && leaf != only)) continue;
        uint32_t key = by == BY_FUNCTION ? leaf
                       : by == BY_LINE   ? stack->frame
                                         : places->stacks.items[stack->parent].app;
        if (key) rbl_ballot_add(&ballot, key, rbl_sample_weight(it, inquiry->profile->mode));
    }
    rbl_vote best = rbl_ballot_close(&ballot);
    inquiry->failed |= ballot.failed;
    return best;
}

void rbl_rule_dominant(rbl_inquiry *inquiry) {
    const rbl_profile *profile = inquiry->profile;
    const rbl_tables *tables = &profile->tables;
    if (profile->mode == RBL_MODE_SYSCALL || inquiry->samples < ENOUGH_TO_NAME || rbl_profile_every(profile)) return;
    rbl_vote top = heaviest(inquiry, BY_FUNCTION, 0);
    rbl_function_id function = (rbl_function_id)top.key;
    if (!rbl_is_at_least(top.weight, inquiry->budget.work, DOMINANT_SHARE) ||
        rbl_text_starts(rbl_string_at(tables, rbl_function_at(tables, function)->name), "(")) {
        return;
    }
    rbl_vote line = heaviest(inquiry, BY_LINE, function);
    rbl_vote caller = heaviest(inquiry, BY_CALLER, function);
    rbl_out *out = inquiry->page.out;
    rbl_inquiry_open(inquiry, (rbl_finding){.kind = RBL_FINDING_DOMINANT_METHOD,
                                            .thread = subject_of(inquiry),
                                            .part = top.weight,
                                            .whole = inquiry->budget.work});
    rbl_inquiry_place(inquiry, function, line.key ? rbl_frame_at(tables, (rbl_frame_id)line.key)->line : 0);
    rbl_out_printf(out, " itself accounts for %s, %s of ", rbl_word_weight(profile->mode, top.weight).text,
                   rbl_word_percent(top.weight, inquiry->budget.work).text);
    rbl_page_thread(&inquiry->page, subject_of(inquiry));
    rbl_out_puts(out, rbl_mode_counts_objects(profile->mode) ? "'s objects"
                      : profile->mode == RBL_MODE_CPU        ? "'s CPU time"
                                                             : "'s time");
    if (caller.weight) {
        const rbl_frame *frame = rbl_frame_at(tables, (rbl_frame_id)caller.key);
        rbl_out_printf(out, "; %s of that comes from ", rbl_word_percent(caller.weight, top.weight).text);
        rbl_page_mention(&inquiry->page, frame->function, frame->line);
    }
    rbl_inquiry_advise(inquiry, inquiry->pursuits.places.parties.items[function].kind == RBL_PARTY_APP
                                    ? "Call it less, or make it cheaper: 'rblens annotate' shows its lines."
                                    : "Call it less often, give it less to do, or keep its result.");
}
