#include "profile/sample.h"
#include "base/text.h"

static const char *const MODES[RBL_MODES] = {"wall", "cpu", "alloc", "retained", "syscall"};
static const char *const STATES[RBL_STATES] = {"running", "native", "waiting", "idle", "gc"};

const char *rbl_mode_name(rbl_mode mode) {
    return mode == RBL_MODE_SAMPLES ? "samples" : MODES[mode];
}

const char *rbl_state_name(rbl_state state) {
    return STATES[state];
}

bool rbl_mode_parse(const char *name, rbl_mode *out) {
    size_t found = rbl_text_index(rbl_text_of(name), MODES, RBL_MODES);
    if (found < RBL_MODES) *out = (rbl_mode)found;
    return found < RBL_MODES;
}

bool rbl_state_parse(const char *name, rbl_state *out) {
    size_t found = rbl_text_index(rbl_text_of(name), STATES, RBL_STATES);
    if (found < RBL_STATES) *out = (rbl_state)found;
    return found < RBL_STATES;
}
