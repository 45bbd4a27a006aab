/* The first finding, for a list of profiles. */
#include "report/findings.h"
#include "report/report.h"
#include "report/text_format.h"

bool rbl_report_chief_finding(const rbl_profile *profile, rbl_out *out) {
    rbl_findings findings = {0};
    bool done = rbl_findings_of(profile, NULL, &findings);
    const rbl_finding *first = findings.items;
    if (findings.len > 0) rbl_out_printf(out, "%s\n", first->title);
    const rbl_frame *entry = findings.len && first->entry ? rbl_frame_at(&profile->tables, first->entry) : NULL;
    rbl_page page = rbl_page_of(profile, out, false);
    if (entry) rbl_page_mention(&page, entry->function, entry->line);
    if (!entry && findings.len && first->function) rbl_page_mention(&page, first->function, first->line);
    rbl_buf_free(&findings.words);
    return done;
}
