#include "profile/sample.h"

static const char *const MODES[RBL_MODES] = {"wall", "cpu", "alloc", "retained", "syscall"};
static const char *const STATES[RBL_STATES] = {"running", "native", "waiting", "idle", "gc"};

static int find(const char *const *names, int count, const char *name) {
    for (int i = 0; i < count; i++) {
        if (strcmp(names[i], name) == 0) return i;
    }
    return -1;
}

const char *rbl_mode_name(rbl_mode mode) {
    return MODES[mode];
}

const char *rbl_state_name(rbl_state state) {
    return STATES[state];
}

bool rbl_mode_parse(const char *name, rbl_mode *out) {
    int found = find(MODES, RBL_MODES, name);
    if (found >= 0) *out = (rbl_mode)found;
    return found >= 0;
}

bool rbl_state_parse(const char *name, rbl_state *out) {
    int found = find(STATES, RBL_STATES, name);
    if (found >= 0) *out = (rbl_state)found;
    return found >= 0;
}
