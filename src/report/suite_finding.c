/* The finding for a test suite: where its time goes, its slowest example, and the one cause that costs most. */
#include "report/finding_text.h"
#include "report/suite_report.h"

enum { MAX_NAME = 100 };

/* In percent of the suite's time. */
enum { NAMED_PHASE = 1 };

typedef enum { BY_FACTORY, BY_WAIT, BY_SETUP, BY_EXAMPLE, CAUSES } cause_kind;

typedef struct {
    cause_kind kind;
    int64_t time;
    rbl_frame_id line;
    const rbl_factory *factory;
    const rbl_setup *setup;
} suite_cause;

static rbl_frame_id heaviest_line(rbl_rule_context *context, rbl_function_id setup) {
    rbl_weight_map lines = {0};
    for (size_t i = 0; i < context->profile->samples.len; i++) {
        const rbl_sample *sample = &context->profile->samples.items[i];
        if (context->analysis->suite.stacks.items[sample->stack].setup == setup)
            rbl_weight_map_add(&lines, context->breakdown.app_frames.stacks.items[sample->stack].app,
                               rbl_sample_weight(sample, context->profile->mode));
    }
    context->failed |= lines.failed;
    return (rbl_frame_id)rbl_weight_map_take_max(&lines).key;
}

/* A hook or an example that mostly waits is reported as the wait, which says more. Factories that have no spans count
 * for their hook. */
static suite_cause find_cause(rbl_rule_context *context) {
    const rbl_suite *suite = &context->analysis->suite;
    suite_cause cause = {.kind = CAUSES};
    for (size_t i = 0; i < suite->factories.len; i++) {
        const rbl_factory *factory = &suite->factories.items[i];
        if (factory->direct_time > cause.time)
            cause = (suite_cause){BY_FACTORY, factory->direct_time, factory->line, factory, NULL};
    }
    const rbl_wait_site *wait = suite->waits.sites.len ? suite->waits.sites.items : NULL;
    if (wait && wait->time > cause.time) cause = (suite_cause){BY_WAIT, wait->time, wait->line, NULL, NULL};
    int64_t least = cause.kind == BY_WAIT ? cause.time + cause.time / 2 : cause.time;
    for (size_t i = 0; i < suite->setups.len; i++) {
        const rbl_setup *setup = &suite->setups.items[i];
        int64_t time = suite->factories.len ? setup->own : setup->total;
        if (time > least) cause = (suite_cause){BY_SETUP, least = time, 0, NULL, setup};
    }
    if (suite->slowest_len && suite->slowest->phases[RBL_PHASE_EXAMPLES] > least)
        cause = (suite_cause){BY_EXAMPLE, suite->slowest->phases[RBL_PHASE_EXAMPLES], suite->slowest->line, NULL, NULL};
    if (cause.kind == BY_SETUP) cause.line = heaviest_line(context, cause.setup->function);
    return cause;
}

static const char *put_cause(const rbl_rule_context *context, suite_cause cause) {
    const rbl_page *page = &context->page;
    const rbl_wait_site *wait = context->analysis->suite.waits.sites.items;
    if (cause.kind == BY_FACTORY) {
        rbl_out_puts(page->out, ". The factory ");
        rbl_page_text(page, cause.factory->name, MAX_NAME);
        rbl_out_printf(page->out, " takes %s in %s call%s", rbl_format_time(cause.time).text,
                       rbl_format_count(cause.factory->direct).text, rbl_plural(cause.factory->direct));
        if (cause.line) rbl_out_puts(page->out, ", most from ");
        if (cause.line) rbl_page_file_line(page, cause.line);
        if (!rbl_page_cascade(page, cause.factory, ", and is a cascade: "))
            return "Use build or build_stubbed where no row is needed, or create the record once for a group.";
        return "Pass it records that exist, or take the associations that few examples need out of the factory.";
    }
    if (cause.kind == BY_EXAMPLE) return "Start with that example; --label example=NAME shows only its time.";
    if (cause.kind == CAUSES) return "--by file and --by example list the rest, if it was recorded in-process.";
    rbl_out_puts(page->out, ". ");
    if (cause.kind == BY_WAIT) rbl_page_wait(page, wait);
    if (cause.kind == BY_SETUP) rbl_out_puts(page->out, cause.setup->phase == RBL_PHASE_LET ? "A let" : "A hook");
    rbl_out_printf(page->out, " takes %s, at ", rbl_format_time(cause.time).text);
    rbl_page_file_line(page, cause.line);
    if (cause.kind == BY_SETUP) return "Do that once, or only for the examples that need it.";
    return wait->kind == RBL_WAIT_SITE_SLEEP ? "Stub the clock, or wait for the event and not for a fixed time."
                                             : "Stub that call, with WebMock or VCR.";
}

static void put_summary(const rbl_rule_context *context) {
    const rbl_suite *suite = &context->analysis->suite;
    rbl_out *out = context->page.out;
    int64_t left[RBL_PHASES];
    memcpy(left, suite->phases, sizeof left);
    rbl_out_puts(out, "The suite");
    if (suite->count)
        rbl_out_printf(out, " of %s example%s", rbl_format_count(suite->count).text, rbl_plural(suite->count));
    rbl_out_printf(out, " takes %s", rbl_format_time(suite->total).text);
    for (int i = 0; i < RBL_PHASES; i++) {
        rbl_phase phase = rbl_chief_phase(left);
        if (!rbl_is_at_least(left[phase], suite->total, NAMED_PHASE)) break;
        rbl_out_printf(out, "%s %s %s", i ? "," : ":", rbl_phase_name(phase),
                       rbl_format_percent(left[phase], suite->total).text);
        left[phase] = 0;
    }
    if (!suite->slowest_len) return;
    rbl_out_printf(out, ". The slowest takes %s: ", rbl_format_time(suite->slowest->span.length).text);
    rbl_page_example(&context->page, suite->slowest, MAX_NAME);
}

/* Factories, sleeps and network calls have their tables, so they are hidden from the later rules. */
void rbl_rule_suite(rbl_rule_context *context) {
    const rbl_suite *suite = &context->analysis->suite;
    int64_t testing = suite->total - suite->phases[RBL_PHASE_LOADING] - suite->phases[RBL_PHASE_OTHER];
    if (!rbl_rule_measures_time(context) || !suite->found || testing / context->tick < RBL_LEAST_SAMPLES) return;
    for (size_t i = 0; i < context->profile->samples.len; i++) {
        const rbl_sample *sample = &context->profile->samples.items[i];
        uint8_t phase = suite->stacks.items[sample->stack].phase;
        context->claimed.items[sample->stack] |=
            (phase == RBL_PHASE_FACTORIES && suite->factories.len > 0) ||
            (phase && sample->state == RBL_STATE_IDLE &&
             rbl_wait_site_kind_of(&suite->waits, sample->stack) != RBL_WAIT_SITE_OTHER);
    }
    suite_cause cause = find_cause(context);
    if (context->failed) return;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_SLOW_TESTS,
                                             .part = testing,
                                             .whole = suite->total,
                                             .saving = rbl_min(cause.time, suite->total)});
    put_summary(context);
    const char *step = put_cause(context, cause);
    rbl_spot spot = rbl_rule_spot_at(context, cause.line);
    rbl_finding_end(context, &spot, step);
}
