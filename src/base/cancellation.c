#include "base/cancellation.h"

#include <stdio.h>
#include <unistd.h>

static _Thread_local rbl_cancel *bound;

void rbl_cancel_bind(rbl_cancel *cancel) {
    bound = cancel;
}

bool rbl_cancellable(void) {
    return bound != NULL;
}

bool rbl_cancelled(void) {
    return bound && bound->requested;
}

void rbl_cancel_set_temp_file(const char *path) {
    if (!bound || bound->has_temp_file) return;
    bound->has_temp_file =
        snprintf(bound->temp_path, sizeof bound->temp_path, "%s", path) < (int)sizeof bound->temp_path;
}

void rbl_cancel_remove_temp_file(const rbl_cancel *cancel) {
    if (cancel->has_temp_file) (void)unlink(cancel->temp_path);
}
