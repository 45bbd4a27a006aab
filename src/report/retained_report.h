/* The parts of the text and JSON reports that only retained mode has: the holders and the peak. */
#ifndef RBL_REPORT_RETAINED_REPORT_H
#define RBL_REPORT_RETAINED_REPORT_H

#include "analysis/holder_totals.h"
#include "analysis/shared_analysis.h"
#include "report/json_writer.h"
#include "report/text_format.h"

/* "Audit::SEEN, an Array of 1,544". The middle of a long chain is left out. */
void rbl_page_holder(const rbl_page *page, rbl_string_id id);

/* The tables by holder and of the peak, and what the walk of the heap cost. False when memory runs out. */
bool rbl_page_retained(const rbl_page *page, rbl_analysis *analysis, size_t limit);

/* The keys that retained mode adds to a row of `sites`. */
void rbl_json_site_holder(rbl_json *to, const rbl_holders *holders, const rbl_object_row *site);

/* The JSON report's `holders`, `heap_walk` and `peak`. */
void rbl_json_retained(rbl_json *to, const rbl_holders *holders, const rbl_peak *peak);

/* What stopped a walk of the heap; NULL if nothing did. */
const char *rbl_walk_end_name(rbl_walk_end end);

#endif
