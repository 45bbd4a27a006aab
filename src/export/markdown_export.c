/* The findings and the hot methods, short enough for a pull request. */
#include "analysis/hot_methods.h"
#include "base/text.h"
#include "export/display_names.h"
#include "export/exporters.h"
#include "export/units.h"
#include "report/findings.h"
#include "report/markdown_escape.h"
#include "report/report_header.h"

enum { METHODS = 15, OTHER_METHODS = 5, MAX_THREADS = 4 };

static bool put_findings(const rbl_profile *profile, rbl_out *out) {
    rbl_findings findings = {0};
    bool done = rbl_findings_of(profile, NULL, &findings);
    for (const rbl_finding *finding = findings.items; finding < findings.items + findings.len; finding++) {
        rbl_out_printf(out, "\n**%s.** ", finding->title);
        rbl_text step = rbl_finding_words(&findings, finding, RBL_FINDING_STEP, RBL_FINDING_STEP);
        rbl_markdown_text(out, rbl_finding_words(&findings, finding, RBL_FINDING_STATEMENT, RBL_FINDING_PATH));
        if (step.len) rbl_out_puts(out, " Next: ");
        rbl_markdown_text(out, step);
        rbl_out_char(out, '\n');
    }
    rbl_buf_free(&findings.words);
    return done;
}

static void put_cell(rbl_out *out, rbl_mode mode, int64_t weight, int64_t whole) {
    rbl_formatted share = rbl_format_percent(weight, whole);
    rbl_out_puts(out, "| ");
    rbl_markdown_text(out, rbl_text_of(share.text));
    rbl_out_printf(out, " (%s) ", rbl_format_weight(mode, weight).text);
}

static bool put_methods(const rbl_profile *profile, rbl_hot *hot, uint32_t thread, size_t limit, rbl_out *out) {
    const rbl_tables *tables = &profile->tables;
    rbl_buf title = {0};
    rbl_hot_add(hot, thread, RBL_ALL_STATES);
    rbl_hot_list list = rbl_hot_take(hot);
    if (list.len == 0) return true;
    rbl_out_puts(out, "\n#### Thread ");
    rbl_markdown_code(out, rbl_thread_title(profile, thread, rbl_has_several_pids(profile), &title));
    rbl_out_printf(out, ": %s %s%s\n\n| Self | Total | Method | Place |\n|--:|--:|:--|:--|\n",
                   rbl_format_weight(rbl_weight_mode(profile), list.weight).text,
                   profile->mode == RBL_MODE_SAMPLES ? "" : "of ", rbl_weight_name(profile->mode));
    for (const rbl_hot_function *hot_function = list.items;
         hot_function < list.items + list.len && hot_function < list.items + limit; hot_function++) {
        const rbl_function *function = rbl_function_at(tables, hot_function->function);
        put_cell(out, rbl_weight_mode(profile), hot_function->self, list.weight);
        put_cell(out, rbl_weight_mode(profile), hot_function->total, list.weight);
        rbl_out_puts(out, "| ");
        rbl_markdown_code(out, rbl_function_name(tables, hot_function->function));
        rbl_out_puts(out, " | ");
        if (function->file) rbl_markdown_code(out, rbl_short_path(profile, function->file));
        if (function->file && function->line) rbl_out_printf(out, ":%d", (int)function->line);
        rbl_out_puts(out, " |\n");
    }
    bool done = !title.failed;
    rbl_buf_free(&title);
    return done;
}

static bool put_threads(const rbl_profile *profile, bool all, rbl_out *out) {
    if (profile->threads.len == 0) return true;
    rbl_hot *hot = rbl_hot_new(profile, false);
    uint32_t focus = rbl_profile_focus(profile);
    bool done = hot && put_methods(profile, hot, focus, METHODS, out);
    size_t shown = 1;
    for (uint32_t i = 0; done && i < profile->threads.len; i++) {
        if (i == focus || (!all && (shown == MAX_THREADS || rbl_thread_was_idle(&profile->threads.items[i])))) continue;
        done = put_methods(profile, hot, i, OTHER_METHODS, out);
        shown++;
    }
    size_t left = profile->threads.len - shown;
    if (left)
        rbl_out_printf(out, "\n%zu more thread%s, which `--all-threads` lists.\n", left, rbl_plural((int64_t)left));
    rbl_hot_free(hot);
    return done;
}

bool rbl_export_markdown(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out) {
    rbl_profile view = rbl_profile_by_bytes(profile);
    profile = &view;
    rbl_out_puts(out, "### Profile of ");
    rbl_markdown_code(out, rbl_profile_title(profile));
    rbl_out_char(out, '\n');
    rbl_buf footer = {0};
    bool done = put_findings(profile, out) && put_threads(profile, options->all_threads, out) &&
                rbl_summary_notes(profile, &footer);
    rbl_out_puts(out, "\n<sub>");
    for (rbl_text rest = rbl_buf_text(&footer); rest.len > 0;) {
        rbl_markdown_text(out, rbl_text_line(&rest));
        rbl_out_puts(out, rest.len ? " " : "");
    }
    rbl_out_puts(out, "</sub>\n");
    rbl_buf_free(&footer);
    return done;
}
