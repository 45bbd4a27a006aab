/* Escapes names from a profiled program, so that GitHub's Markdown shows them unchanged. */
#ifndef RBL_REPORT_MARKDOWN_ESCAPE_H
#define RBL_REPORT_MARKDOWN_ESCAPE_H

#include "base/output_stream.h"

/* Within a paragraph or a table's cell. */
void rbl_markdown_text(rbl_out *out, rbl_text text);

/* The same, as code. Long text is truncated. */
void rbl_markdown_code(rbl_out *out, rbl_text text);

#endif
