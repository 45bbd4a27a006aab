/* Encodes the viewer's stacks, samples, spans and requests: varints, gzipped, in base64. Only what those use is kept,
 * so that a page holds nothing that a filter removed. A zeroed rbl_html_ids is empty. */
#ifndef RBL_EXPORT_HTML_SAMPLES_H
#define RBL_EXPORT_HTML_SAMPLES_H

#include "analysis/app_frames.h"
#include "base/output_stream.h"
#include "profile/profile.h"

/* For each id in the profile, its number in the page, from 1; or 0. */
typedef struct {
    rbl_ids functions, stacks, labels, strings;
    rbl_ids attributions; /* of each sample, and then of each span; or empty */
    uint32_t stack_count;
    rbl_app_frames app_frames;
} rbl_html_ids;

/* Sets to 1 each id that the page needs. The caller may mark more functions before rbl_html_ids_number. False when
 * memory runs out. */
bool rbl_html_ids_mark(rbl_html_ids *page, const rbl_profile *profile);
void rbl_html_ids_number(rbl_html_ids *page);

/* Numbers the marked ids from 1, and returns how many there are. */
uint32_t rbl_html_number_marked(rbl_ids *ids);

/* A function's index in the page, or -1. */
static inline int64_t rbl_html_function(const rbl_html_ids *page, rbl_function_id function) {
    return (int64_t)page->functions.items[function] - 1;
}

/* False when memory runs out. */
bool rbl_html_put_samples(const rbl_html_ids *page, const rbl_profile *profile, rbl_out *out);

void rbl_html_ids_free(rbl_html_ids *page);

#endif
