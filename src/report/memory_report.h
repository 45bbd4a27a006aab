/* The parts of the text and JSON reports that only the memory modes have. */
#ifndef RBL_REPORT_MEMORY_REPORT_H
#define RBL_REPORT_MEMORY_REPORT_H

#include "analysis/object_totals.h"
#include "analysis/shared_analysis.h"
#include "report/json_writer.h"
#include "report/text_format.h"

/* The text report's tables by class and by line. */
bool rbl_page_objects(const rbl_page *page, size_t limit);

/* The JSON report's `classes` and `sites`. */
bool rbl_json_objects(rbl_json *to, rbl_analysis *analysis);

/* One function's `classes`, from `rows`, which has every function's, sorted by function. */
void rbl_json_function_classes(rbl_json *to, const rbl_object_rows *rows, rbl_function_id function);

#endif
