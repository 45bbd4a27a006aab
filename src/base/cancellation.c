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

void rbl_cancel_note_draft(const char *path) {
    if (!bound || bound->has_draft) return;
    bound->has_draft = snprintf(bound->draft, sizeof bound->draft, "%s", path) < (int)sizeof bound->draft;
}

void rbl_cancel_remove_draft(const rbl_cancel *cancel) {
    if (cancel->has_draft) (void)unlink(cancel->draft);
}
