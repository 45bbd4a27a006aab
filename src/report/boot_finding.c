/* The finding for a slow boot: the dearest gems and initializers, and the line to look at first. */
#include "base/text.h"
#include "report/finding_text.h"

enum { NAMED_GEMS = 3, NAMED_INITIALIZERS = 3, NAMED_UNUSED = 3, MAX_NAME = 60 };

/* An initializer or a wait is named if it has this percentage of the loading. */
enum { NAMED_SHARE = 3 };

/* In percent of the dearest part, and of the run. A run that does little but load says little of which gems it needs.
 */
enum { SECOND_LINE_SHARE = 30, OTHER_WORK_SHARE = 20 };

/* The gem, or the initializer of the app, that costs most. */
typedef struct {
    const rbl_boot_row *row;
    bool initializer;
    int64_t total, idle, locales;
} chief_cost;

/* The app's initializers are taken out of its row, since each is a candidate itself. */
static chief_cost find_chief(const rbl_boot *boot) {
    chief_cost chief = {0};
    int64_t in_initializers = 0;
    for (size_t i = 0; i < boot->initializers.len; i++) {
        const rbl_boot_row *row = &boot->initializers.items[i];
        if (row->gem != boot->tree.app) continue;
        in_initializers += row->total;
        if (row->total > chief.total) chief = (chief_cost){.row = row, .initializer = true, .total = row->total};
    }
    for (size_t i = 0; i < boot->gems.len; i++) {
        const rbl_boot_row *row = &boot->gems.items[i];
        int64_t total = row->total - (row->gem == boot->tree.app ? in_initializers : 0);
        if (total > chief.total) chief = (chief_cost){.row = row, .total = total};
    }
    return chief;
}

static rbl_spot spot_of(rbl_rule_context *context, chief_cost *chief) {
    rbl_boot *boot = &context->analysis->boot;
    if (!rbl_spot_search_reset(&context->scratch)) return (rbl_spot){0};
    for (size_t i = 0; i < context->profile->samples.len; i++) {
        const rbl_sample *sample = &context->profile->samples.items[i];
        rbl_load_stack at = rbl_load_of_sample(&boot->tree, sample);
        bool of_app = at.step && boot->tree.gem_of.items[at.step] == boot->tree.app;
        bool within = chief->initializer ? rbl_boot_is_step(boot, chief->row, at.step)
                                         : at.gem == chief->row->gem && !(of_app && at.gem == boot->tree.app);
        if (!within || !rbl_is_loading(&boot->tree, at)) continue;
        int64_t weight = rbl_sample_weight(sample, context->profile->mode);
        context->scratch.weights.items[sample->stack] += weight;
        context->scratch.places.items[sample->stack] =
            at.line ? at.line : context->methods.stacks.items[sample->stack].owner;
        if (sample->state == RBL_STATE_IDLE) chief->idle += weight;
        if (boot->tree.loads.items[at.load].kind == RBL_LOAD_LOCALES) chief->locales += weight;
    }
    return rbl_spot_of(&context->scratch);
}

static void put_second_line(rbl_rule_context *context, rbl_spot first) {
    rbl_spot_drop_line(&context->scratch, first.frame);
    rbl_spot second = rbl_spot_of(&context->scratch);
    if (!rbl_is_at_least(second.line_weight, first.weight, SECOND_LINE_SHARE)) return;
    rbl_out_puts(context->page.out, " and the next at ");
    rbl_page_file_line(&context->page, second.frame);
}

static void put_row(const rbl_rule_context *context, const rbl_boot_row *row, const char *before) {
    rbl_out_puts(context->page.out, before);
    rbl_page_text(&context->page, rbl_boot_name(&context->analysis->boot, row->name), MAX_NAME);
    rbl_out_printf(context->page.out, " %s", rbl_format_time(row->total).text);
}

static void put_rows(const rbl_rule_context *context) {
    const rbl_boot *boot = &context->analysis->boot;
    for (size_t i = 0, count = 0; i < boot->gems.len && count < NAMED_GEMS; i++) {
        const rbl_boot_row *row = &boot->gems.items[i];
        if (row->gem == boot->tree.app) continue;
        put_row(context, row, count++ ? ", " : ". Dearest gems: ");
        if (rbl_is_at_least(row->locales, row->total, 50)) rbl_out_puts(context->page.out, " (mostly locale files)");
    }
    for (size_t i = 0, count = 0; i < boot->initializers.len && count < NAMED_INITIALIZERS; i++) {
        const rbl_boot_row *row = &boot->initializers.items[i];
        if (row->gem == boot->tree.app && rbl_is_at_least(row->total, boot->total, NAMED_SHARE))
            put_row(context, row, count++ ? ", " : ". The app's initializers: ");
    }
    int64_t waits = 0;
    for (size_t i = 0; i < boot->waits.sites.len; i++)
        waits += rbl_min(boot->waits.sites.items[i].time, boot->total - waits);
    if (rbl_is_at_least(waits, boot->total, NAMED_SHARE))
        rbl_out_printf(context->page.out, ". Sleep and I/O: %s", rbl_format_time(waits).text);
    for (size_t i = 0, count = 0; i < boot->gems.len && count < NAMED_UNUSED; i++) {
        if (!boot->gems.items[i].unused) continue;
        if (count == 0)
            rbl_out_printf(context->page.out, ". Loaded, and never seen to run in the %s of other work",
                           rbl_format_time(boot->whole - boot->total).text);
        put_row(context, &boot->gems.items[i], count++ ? ", " : ": ");
    }
}

static const char *cure_for(const rbl_boot *boot, chief_cost chief) {
    if (rbl_is_at_least(chief.locales, chief.total, 50))
        return "Read fewer locale files: shorten I18n.load_path, or load the gem that adds them only where it is used.";
    if (rbl_is_at_least(chief.idle, chief.total, 50)) return "Do that wait on first use, and not while booting.";
    if (chief.initializer) return "Do that work on first use, and not while booting.";
    if (chief.row->unused && rbl_is_at_least(boot->whole - boot->total, boot->whole, OTHER_WORK_SHARE))
        return "If this run does not need that gem, give it require: false, and require it where it is used.";
    if (chief.row->gem == boot->tree.app) return "Do less as files load, or defer them with autoload.";
    return "Require only what this run needs, once, or defer it with autoload.";
}

/* Its time is hidden from the later rules. */
void rbl_rule_boot(rbl_rule_context *context) {
    rbl_boot *boot = &context->analysis->boot;
    if (!rbl_rule_measures_time(context) || !rbl_boot_is_large(boot) || boot->total / context->tick < RBL_LEAST_SAMPLES)
        return;
    chief_cost chief = find_chief(boot);
    if (!chief.row) return;
    rbl_spot spot = spot_of(context, &chief);
    spot.stack = 0;
    for (size_t i = 0; i < context->profile->samples.len; i++) {
        const rbl_sample *sample = &context->profile->samples.items[i];
        context->claimed.items[sample->stack] |= rbl_is_loading(&boot->tree, rbl_load_of_sample(&boot->tree, sample));
    }
    rbl_finding_begin(
        context,
        (rbl_finding){.kind = RBL_FINDING_SLOW_BOOT, .part = boot->total, .whole = boot->whole, .saving = chief.total});
    rbl_out_printf(context->page.out, "Loading takes %s, %s of the run. The dearest part is ",
                   rbl_format_time(boot->total).text, rbl_format_percent(boot->total, boot->whole).text);
    bool app = !chief.initializer && chief.row->gem == boot->tree.app;
    rbl_page_text(&context->page, app ? rbl_text_of("the app's files") : rbl_boot_name(boot, chief.row->name),
                  MAX_NAME);
    rbl_out_printf(context->page.out, ", %s", rbl_format_time(chief.total).text);
    if (spot.frame) {
        rbl_out_puts(context->page.out, ", with its hottest line at ");
        rbl_finding_place(context, spot.frame);
    }
    if (spot.frame) put_second_line(context, spot);
    if (spot.entry && spot.entry != spot.frame) {
        rbl_out_puts(context->page.out, ", from ");
        rbl_page_file_line(&context->page, spot.entry);
    }
    put_rows(context);
    rbl_finding_end(context, &spot, cure_for(boot, chief));
}

/* This is removed even when it is too small to report, so that RubyGems is never called a hot spot. */
void rbl_rule_loading(rbl_rule_context *context) {
    if (rbl_mode_is_memory(context->profile->mode)) return;
    for (rbl_stack_id id = 1; id < context->cpu.weights.len; id++) {
        if (context->analysis->boot.tree.stacks.items[id].mechanical) context->cpu.weights.items[id] = 0;
    }
}
