/* Tells the viewer which load, gem, initializer, test phase and wait each sample and span belongs to, so that it can
 * sum those for any selection. src/viewer/attributions.js reads them. */
#ifndef RBL_EXPORT_HTML_ATTRIBUTIONS_H
#define RBL_EXPORT_HTML_ATTRIBUTIONS_H

#include "analysis/shared_analysis.h"
#include "export/html_page.h"

/* Set `analysis`, and zero the rest. */
typedef struct {
    rbl_analysis *analysis;
    rbl_pool records;
    rbl_ids loads; /* for each load, its number in the page; or 0 */
} rbl_html_attributions;

/* Fills `ids->attributions`, and marks the functions that they name. False when memory runs out. */
bool rbl_html_attribute(rbl_html_attributions *all, rbl_html_ids *ids);

void rbl_html_put_attributions(const rbl_html_attributions *all, rbl_html_page *page);

void rbl_html_attributions_free(rbl_html_attributions *all);

#endif
