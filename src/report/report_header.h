/* The sentences with which the text report opens and ends. */
#ifndef RBL_REPORT_REPORT_HEADER_H
#define RBL_REPORT_REPORT_HEADER_H

#include "analysis/shared_analysis.h"
#include "report/text_format.h"

/* The title and the findings; the focus thread's states; and the GC, the ticks and the cost. Each is false when memory
 * runs out. */
bool rbl_summary_findings(const rbl_page *page, rbl_analysis *analysis);
bool rbl_summary_states(const rbl_page *page, rbl_analysis *analysis);
bool rbl_summary_footer(const rbl_page *page);

/* Appends to `lines` what was recorded, the ticks, the overhead, and the caveats of the recording method. */
bool rbl_summary_notes(const rbl_profile *profile, rbl_buf *lines);

/* Two lines of the summary, which other reports share: what was recorded, and the ticks. */
void rbl_summary_recording(const rbl_page *page);
void rbl_summary_ticks(const rbl_page *page);

#endif
