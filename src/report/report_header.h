/* The sentences with which the text report opens. */
#ifndef RBL_REPORT_REPORT_HEADER_H
#define RBL_REPORT_REPORT_HEADER_H

#include "report/text_format.h"

/* False when memory runs out. */
bool rbl_summary(const rbl_page *page);

/* Appends its lines on what was recorded, the ticks, the cost, and what the way of recording means for the numbers. */
bool rbl_summary_notes(const rbl_profile *profile, rbl_buf *lines);

/* Two lines of the summary, which other reports share: what was recorded, and the ticks. */
void rbl_summary_recording(const rbl_page *page);
void rbl_summary_ticks(const rbl_page *page);

#endif
