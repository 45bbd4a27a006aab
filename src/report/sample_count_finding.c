/* The finding about how far the samples can be trusted. Its saving is 0, so it sorts last. */
#include "report/finding_text.h"

#include <math.h>

enum { ENOUGH_SAMPLES = 100 };

void rbl_rule_few_samples(rbl_rule_context *context) {
    int64_t count = context->samples;
    if (count >= ENOUGH_SAMPLES || context->profile->mode == RBL_MODE_SYSCALL ||
        rbl_profile_every(context->profile) == 1)
        return;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_FEW_SAMPLES});
    rbl_out_printf(context->page.out, "This profile has only %d sample%s", (int)count, rbl_plural(count));
    /* Two standard errors of a share of one half. */
    if (count > 1)
        rbl_out_printf(context->page.out, ", so a share can be off by %d points", (int)ceil(100 / sqrt((double)count)));
    rbl_finding_end(context, NULL,
                    rbl_mode_is_memory(context->profile->mode) ? "Record for longer, or with a smaller --every."
                                                               : "Record for longer, or with a shorter --interval.");
}
