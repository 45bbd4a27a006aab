/* The tables of a boot, and the tree of --by require, as text and as keys of the JSON report. */
#ifndef RBL_REPORT_BOOT_REPORT_H
#define RBL_REPORT_BOOT_REPORT_H

#include "analysis/boot_costs.h"
#include "analysis/shared_analysis.h"
#include "report/json_writer.h"
#include "report/text_format.h"

/* The tables of a test suite and of a boot, if the profile has them. `limit` is 0 for the default numbers of rows. Each
 * function is false when memory runs out. */
bool rbl_page_boot_and_suite(const rbl_page *page, rbl_analysis *analysis, size_t limit);

/* The keys "boot" and "tests", likewise. */
bool rbl_json_boot_and_suite(rbl_json *to, rbl_analysis *analysis);

/* `order` is from rbl_require_tree_order. The text has the `limit` heaviest loads, and the JSON has all. */
void rbl_page_require_tree(const rbl_page *page, const rbl_require_tree *tree, const rbl_ids *order, size_t limit);
void rbl_json_require_tree(rbl_json *to, const rbl_require_tree *tree, const rbl_ids *order);

#endif
