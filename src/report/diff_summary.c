#include "report/diff_summary.h"

#include "analysis/diff_counts.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>

enum { MAX_NAME = 200 };

/* A correction for CPU wait or machine speed is mentioned only above this fraction. */
#define NOTABLE 0.05

const char *rbl_verdict_name(rbl_verdict verdict) {
    static const char *const NAMES[] = {"same", "slower", "faster", "unsure"};
    return NAMES[verdict];
}

static int64_t rounded(double value) {
    return llround(fmin(value, (double)RBL_MAX_SUM));
}

rbl_formatted rbl_format_cost(rbl_mode mode, double cost) {
    int64_t hundredths = rounded(100 * cost);
    if (!rbl_mode_counts_objects(mode) || mode == RBL_MODE_BYTES || cost >= 100 || hundredths % 100 == 0)
        return rbl_format_weight(mode, rounded(cost));
    rbl_formatted word;
    (void)snprintf(word.text, sizeof word.text, "%d.%02d", (int)(hundredths / 100), (int)(hundredths % 100));
    return word;
}

rbl_formatted rbl_format_difference(rbl_mode mode, double rise) {
    rbl_formatted word;
    (void)snprintf(word.text, sizeof word.text, "%c%.38s", rise < 0 ? '-' : '+',
                   rbl_format_cost(mode, fabs(rise)).text);
    return word;
}

const char *rbl_change_presence(const rbl_change *change) {
    return !change->absent ? NULL : change->rise > 0 ? "new" : "gone";
}

rbl_diff_place rbl_diff_place_of(const rbl_diff *diff, rbl_side index, rbl_frame_id id) {
    if (!id) return (rbl_diff_place){{"", 0}, {"", 0}, {"", 0}, 0};
    const rbl_diff_side *side = &diff->sides[index];
    const rbl_tables *tables = &side->profile->tables;
    const rbl_frame *frame = rbl_frame_at(tables, id);
    const rbl_function *function = rbl_function_at(tables, frame->function);
    return (rbl_diff_place){rbl_name_of(&diff->merged.tables, side->methods.items[frame->function]),
                            rbl_string_at(tables, function->file), rbl_short_path(side->profile, function->file),
                            frame->line ? frame->line : function->line};
}

static rbl_formatted percent(double fraction) {
    return rbl_format_percent(rounded(fabs(fraction) * 1e6), 1000000);
}

static void put_name(const rbl_diff *diff, const rbl_page *page, rbl_string_id name) {
    rbl_page_text(page, rbl_string_at(&diff->merged.tables, name), MAX_NAME);
}

/* "from 300 to 500 for each request, 66.7% more" */
static void put_move(const rbl_diff *diff, const rbl_page *page, rbl_mode mode, double before, double after) {
    rbl_out_printf(page->out, "from %s to %s", rbl_format_cost(mode, before).text, rbl_format_cost(mode, after).text);
    if (diff->per) rbl_out_puts(page->out, " for each ");
    put_name(diff, page, diff->per);
    if (before > 0 && fabs(after - before) > before / 1000)
        rbl_out_printf(page->out, ", %s %s", percent(after / before - 1).text, after > before ? "more" : "less");
    rbl_out_char(page->out, '.');
}

static void put_count(const rbl_diff *diff, const rbl_page *page) {
    const rbl_count_change *count = &diff->count;
    rbl_out_puts(page->out, count->kind == RBL_COUNT_RAISE ? " Raises went " : " Spans of the kind '");
    put_name(diff, page, count->name);
    if (count->kind == RBL_COUNT_SPAN) rbl_out_puts(page->out, "' went ");
    put_move(diff, page, RBL_MODE_ALLOC, count->counts[RBL_BEFORE], count->counts[RBL_AFTER]);
}

static void put_memory(const rbl_diff *diff, const rbl_page *page) {
    rbl_memory_cost before = diff->sides[RBL_BEFORE].memory;
    rbl_memory_cost after = diff->sides[RBL_AFTER].memory;
    if (before.bytes > 0 && after.bytes > 0) {
        rbl_out_puts(page->out, " Memory went ");
        put_move(diff, page, RBL_MODE_BYTES, before.bytes, after.bytes);
    }
    rbl_out_puts(page->out, " Objects went ");
    put_move(diff, page, RBL_MODE_ALLOC, before.objects, after.objects);
}

static void put_verdict(const rbl_diff *diff, const rbl_page *page) {
    static const char *const VERDICTS[] = {"Same.", "Slower.", "Faster.", "Unsure."};
    rbl_out_puts(page->out, VERDICTS[diff->verdict]);
    if (diff->reason == RBL_REASON_COUNT) put_count(diff, page);
    if (rbl_mode_is_memory(diff->mode)) {
        put_memory(diff, page);
    } else {
        rbl_out_puts(page->out, diff->mode == RBL_MODE_SAMPLES ? " Samples went " : " The cost went ");
        put_move(diff, page, diff->mode, diff->sides[RBL_BEFORE].cost, diff->sides[RBL_AFTER].cost);
    }
    if (diff->reason != RBL_REASON_COUNT && rbl_count_rise(&diff->count) != 0) put_count(diff, page);
    rbl_out_char(page->out, '\n');
}

static void put_cure(const rbl_diff *diff, rbl_out *out) {
    if (diff->reason == RBL_REASON_MACHINE) {
        rbl_out_puts(out, "The machine's speed alone could explain this. Record each side five times, in turn on one "
                          "machine, and compare the two directories.\n");
    } else if (diff->reason == RBL_REASON_SPREAD) {
        bool requests = diff->per && diff->sides[RBL_BEFORE].runs + diff->sides[RBL_AFTER].runs == 2;
        rbl_out_printf(out, "The %s of one side differ too much to tell. Record more of them%s.\n",
                       requests ? "requests" : "runs", requests ? "" : ", the two sides in turn");
    } else if (diff->reason == RBL_REASON_SAMPLES) {
        rbl_out_printf(out, "There are too few samples to tell. Record more work, or with a smaller %s.\n",
                       rbl_mode_is_memory(diff->mode) ? "--every" : "--interval");
    }
}

static void put_side(const rbl_diff *diff, const rbl_page *page, rbl_side index) {
    const rbl_diff_side *side = &diff->sides[index];
    rbl_out_puts(page->out, index == RBL_BEFORE ? "Before: " : " After: ");
    if (side->name) rbl_page_text(page, rbl_text_of(side->name), MAX_NAME);
    rbl_out_printf(page->out, "%s%s sample%s", side->name ? ", " : "", rbl_format_count(side->samples).text,
                   rbl_plural(side->samples));
    if (side->runs > 1) rbl_out_printf(page->out, ", %s runs", rbl_format_count((int64_t)side->runs).text);
    if (diff->per) rbl_out_printf(page->out, ", %s × ", rbl_format_count((int64_t)side->requests.len).text);
    put_name(diff, page, diff->per);
    rbl_out_puts(page->out, index == RBL_BEFORE ? "." : ".\n");
}

static void put_allowances(const rbl_diff *diff, rbl_out *out) {
    const rbl_diff_side *before = &diff->sides[RBL_BEFORE];
    const rbl_diff_side *after = &diff->sides[RBL_AFTER];
    if (before->cpu_wait > NOTABLE * before->cost || after->cpu_wait > NOTABLE * after->cost) {
        rbl_out_printf(out, "Waiting for a CPU is left out: %s before, and %s after.\n",
                       rbl_format_cost(diff->mode, before->cpu_wait).text,
                       rbl_format_cost(diff->mode, after->cpu_wait).text);
    }
    if (fabs(diff->machine - 1) > NOTABLE) {
        rbl_out_printf(out, "Most code took %s %s time, which is put down to the machine.",
                       percent(diff->machine - 1).text, diff->machine > 1 ? "more" : "less");
        if (diff->rise != 0 && isfinite(diff->rise))
            rbl_out_printf(out, " Beyond that, the cost is %s %s.", percent(diff->rise).text,
                           diff->rise > 0 ? "more" : "less");
        rbl_out_char(out, '\n');
    }
    if (!diff->per && diff->uncounted_requests) {
        rbl_out_puts(out, "Totals are compared. If the numbers of requests differ, wrap each in "
                          "RbLens.span(\"request\").\n");
    } else if (!diff->per && diff->verdict == RBL_VERDICT_SAME && diff->changes.len > 1) {
        rbl_out_puts(out, "If each side ran for a fixed time, record a fixed amount of work instead.\n");
    }
}

bool rbl_diff_summary(const rbl_diff *diff, rbl_buf *lines) {
    rbl_out *out = rbl_out_memory(lines);
    if (!out) return false;
    rbl_page page = {.profile = &diff->merged, .out = out};
    put_verdict(diff, &page);
    put_cure(diff, out);
    for (rbl_side side = 0; side < RBL_SIDES; side++) put_side(diff, &page, side);
    put_allowances(diff, out);
    return rbl_out_close(out, NULL) == RBL_OK;
}
