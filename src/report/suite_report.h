/* The tables of a test suite, as text and as a key of the JSON report. A boot shares the table of waits. */
#ifndef RBL_REPORT_SUITE_REPORT_H
#define RBL_REPORT_SUITE_REPORT_H

#include "analysis/suite_costs.h"
#include "report/json_writer.h"
#include "report/text_format.h"

/* `limit` is 0 for the default numbers of rows. */
void rbl_page_suite(const rbl_page *page, const rbl_suite *suite, size_t limit);
void rbl_json_suite(rbl_json *to, const rbl_suite *suite);

/* "Cart is empty (spec/cart_spec.rb:4)", with at most `limit` bytes of the name. */
void rbl_page_example(const rbl_page *page, const rbl_example *example, size_t limit);

/* `before`, then "each call makes 3 more (2 user, 1 post)". False, with nothing written, unless it is a cascade. */
bool rbl_page_cascade(const rbl_page *page, const rbl_factory *factory, const char *before);

/* "Kernel#sleep", or "http: GET example.com (3 calls)". */
void rbl_page_wait(const rbl_page *page, const rbl_wait_site *site);

/* Only the sites that have `least` time or an HTTP call, and nothing if there is none. */
void rbl_page_waits(const rbl_page *page, const rbl_wait_sites *waits, const char *title, size_t limit, int64_t least);
void rbl_json_waits(rbl_json *to, const rbl_wait_sites *waits);

#endif
