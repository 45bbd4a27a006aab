#include "cli/read_progress.h"

#include "base/clock.h"
#include "cli/cli.h"
#include "report/text_format.h"

#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static void show(void *context, const rbl_reading *reading) {
    rbl_read_progress *progress = context;
    int64_t now = rbl_now();
    if (now < progress->next) return;
    (void)fprintf(stderr, ERASE_LINE "rblens: read %s, %s samples", rbl_format_bytes((int64_t)reading->bytes).text,
                  rbl_format_count((int64_t)reading->samples).text);
    *progress = (rbl_read_progress){now + 200 * RBL_MS, true};
}

void rbl_read_progress_begin(rbl_read_progress *progress, rbl_profile *profile) {
    *progress =
        (rbl_read_progress){.next = rbl_is_capable_terminal(STDERR_FILENO) ? rbl_now() + RBL_SECOND : INT64_MAX};
    profile->reading.progress = show;
    profile->reading.context = progress;
}

void rbl_read_progress_end(rbl_read_progress *progress, rbl_profile *profile) {
    if (progress->shown) (void)fputs(ERASE_LINE, stderr);
    profile->reading.progress = NULL;
    profile->reading.context = NULL;
}
