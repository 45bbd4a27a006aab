/* Writes a page that holds its own script, style and data: what the viewer and a comparison have in common. */
#ifndef RBL_EXPORT_HTML_PAGE_H
#define RBL_EXPORT_HTML_PAGE_H

#include "analysis/source_finder.h"
#include "export/html_samples.h"
#include "report/json_writer.h"

typedef enum { RBL_HTML_VIEWER, RBL_HTML_DIFF } rbl_html_kind;

/* The caller sets `to`, `kind` and `sources`, which may be NULL, and fills and frees `ids`. */
typedef struct {
    rbl_json to;
    rbl_html_kind kind;
    const rbl_source_map *sources;
    rbl_html_ids ids;
} rbl_html_page;

/* Between these two, the caller writes its own keys of the page's data. The second is false when memory runs out. */
void rbl_html_begin(rbl_html_page *page, rbl_text title);
bool rbl_html_end(rbl_html_page *page);

/* Begins a list, on a line of its own. */
void rbl_html_begin_tuple(rbl_json *to);

/* Writes a key whose value is a Place of src/viewer/model.js. */
void rbl_html_put_place(rbl_html_page *page, const char *key, rbl_frame frame);

#endif
