/* A comparison as text, as Markdown and as JSON. `limit` is the most rows of a table. False when memory runs out. */
#ifndef RBL_REPORT_DIFF_REPORT_H
#define RBL_REPORT_DIFF_REPORT_H

#include "analysis/diff.h"
#include "base/output_stream.h"

bool rbl_diff_text(const rbl_diff *diff, size_t limit, bool colour, rbl_out *out);
bool rbl_diff_markdown(const rbl_diff *diff, size_t limit, rbl_out *out);
bool rbl_diff_json(const rbl_diff *diff, rbl_out *out);

#endif
