/* The three to six lines with which a recording ends. */
#include "analysis/hot_methods.h"
#include "analysis/totals.h"
#include "base/text.h"
#include "report/findings.h"
#include "report/report.h"
#include "report/report_header.h"

enum { METHODS = 3 };

/* Whether the focus thread mostly waits while other threads work, so that its own methods explain little. */
static bool others_did_the_work(const rbl_profile *profile, uint32_t focus) {
    int64_t all = 0;
    for (size_t i = 0; i < profile->threads.len; i++) all += rbl_thread_busy(&profile->threads.items[i]);
    int64_t own = rbl_thread_busy(&profile->threads.items[focus]);
    return all - own > own && all - own > rbl_thread_time(&profile->threads.items[focus]) / 10;
}

/* `lead` gets the thread whose methods these are, or NULL for all threads' time on a CPU. */
static rbl_hot_list find_methods(const rbl_profile *profile, rbl_hot *hot, const rbl_thread **lead) {
    *lead = NULL;
    uint32_t focus = profile->threads.len ? rbl_profile_focus(profile) : 0;
    if (profile->threads.len && !rbl_mode_counts_objects(profile->mode) && !others_did_the_work(profile, focus)) {
        rbl_hot_add(hot, focus, RBL_ALL_STATES);
        rbl_hot_list list = rbl_hot_take(hot);
        if (list.len > 0) {
            *lead = &profile->threads.items[focus];
            return list;
        }
    }
    for (uint32_t i = 0; i < profile->threads.len; i++) rbl_hot_add(hot, i, RBL_CPU_STATES);
    return rbl_hot_take(hot);
}

/* Returns what the last line must warn of, or an empty text. */
static rbl_text find_caution(const rbl_profile *profile) {
    rbl_text note = rbl_profile_attribute(profile, "note");
    if (note.len == 0 && rbl_text_is(rbl_profile_attribute(profile, "walker"), "public")) {
        return rbl_text_of("Stacks came from Ruby's public API, which is less exact; 'rblens report' says how.");
    }
    if (note.len == 0 && rbl_profile_attribute(profile, "also").len)
        return rbl_text_of("Allocations were sampled too, and 'rblens report --mode alloc' shows them.");
    return note;
}

/* In a suite, or a run that is mostly loading, the hottest methods are Ruby's own, so these findings take their place.
 * Returns how many it wrote, or -1 when memory runs out. */
static int put_boot_and_suite(const rbl_page *page) {
    rbl_findings findings = {0};
    int count = rbl_boot_and_suite_findings_of(page->profile, &findings) ? 0 : -1;
    for (const rbl_finding *finding = findings.items; finding < findings.items + findings.len; finding++) {
        if (findings.len == 1 && finding->kind == RBL_FINDING_SLOW_BOOT && finding->part < finding->whole / 2) break;
        rbl_out_printf(page->out, "%s: ", finding->title);
        rbl_page_text(page, rbl_finding_words(&findings, finding, RBL_FINDING_STATEMENT, RBL_FINDING_STATEMENT),
                      SIZE_MAX);
        rbl_out_char(page->out, '\n');
        count++;
    }
    rbl_buf_free(&findings.words);
    return count;
}

bool rbl_report_brief(const rbl_profile *profile, rbl_out *out) {
    rbl_profile view = rbl_profile_by_bytes(profile);
    profile = &view;
    rbl_hot *hot = rbl_hot_new(profile, false);
    if (!hot) return false;
    rbl_page page = rbl_page_of(profile, out, false);
    rbl_summary_recording(&page);
    rbl_summary_ticks(&page);
    rbl_out_printf(out, " The profiler's own cost: %s.\n",
                   rbl_format_percent(rbl_total_cost(profile), profile->duration).text);

    const rbl_thread *lead = NULL;
    rbl_hot_list list = find_methods(profile, hot, &lead);
    int findings = put_boot_and_suite(&page);
    if (list.len == 0) {
        rbl_out_puts(out, profile->mode == RBL_MODE_SYSCALL ? "No such system call was made.\n"
                          : rbl_mode_counts_objects(profile->mode)
                              ? "No object was found.\n"
                              : "No method was sampled. Record for longer, or with a shorter --interval.\n");
    }
    for (size_t i = 0; findings == 0 && i < list.len && i < METHODS && list.items[i].self > 0; i++) {
        rbl_out_printf(out, "  %6s of ", rbl_format_percent(list.items[i].self, list.weight).text);
        if (lead) {
            rbl_page_thread(&page, lead);
        } else {
            rbl_out_puts(out, view.by_bytes                            ? "the bytes"
                              : rbl_mode_counts_objects(profile->mode) ? "the objects"
                                                                       : "CPU time");
        }
        rbl_out_puts(out, " in ");
        rbl_page_function(&page, list.items[i].function);
        rbl_out_char(out, '\n');
    }
    rbl_text caution = find_caution(profile);
    rbl_page_text(&page, caution, SIZE_MAX);
    if (caution.len) rbl_out_char(out, '\n');
    rbl_hot_free(hot);
    return findings >= 0;
}
