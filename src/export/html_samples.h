/* Encodes the viewer's stacks and samples: varints, gzipped, in base64. Only what the samples use is kept, so that a
 * page holds nothing that a filter removed. A zeroed rbl_html_ids is empty. */
#ifndef RBL_EXPORT_HTML_SAMPLES_H
#define RBL_EXPORT_HTML_SAMPLES_H

#include "base/output_stream.h"
#include "profile/profile.h"

/* For each id in the profile, its number in the page, from 1; or 0. */
typedef struct {
    rbl_ids functions, stacks, labels;
    uint32_t stack_count;
} rbl_html_ids;

/* Both are false when memory runs out. */
bool rbl_html_ids_assign(rbl_html_ids *page, const rbl_profile *profile);
bool rbl_html_put_samples(const rbl_html_ids *page, const rbl_profile *profile, rbl_out *out);

void rbl_html_ids_free(rbl_html_ids *page);

#endif
