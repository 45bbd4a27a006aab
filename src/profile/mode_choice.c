#include "profile/mode_choice.h"

rbl_status rbl_profile_choose_mode(rbl_profile *profile, const char *name, rbl_error *error) {
    profile->has_chosen_mode = rbl_mode_parse(name, &profile->chosen_mode);
    if (profile->has_chosen_mode) return RBL_OK;
    return rbl_fail(error, RBL_USAGE,
                    "cannot read the mode '%.100s'. Choose one of wall, cpu, alloc, retained, syscall.", name);
}

static rbl_status keep_cpu_time(rbl_profile *profile, rbl_error *error) {
    size_t count = 0;
    int64_t running = 0;
    for (size_t i = 0; i < profile->samples.len; i++) {
        rbl_sample sample = profile->samples.items[i];
        if (sample.state == RBL_STATE_RUNNING) running += sample.length;
        if (sample.values[RBL_VALUE_CPU] > 0) profile->samples.items[count++] = sample;
    }
    profile->samples.len = count;
    profile->locks.waits.len = 0;
    profile->mode = RBL_MODE_CPU;
    if (count > 0 || running == 0) return RBL_OK;
    return rbl_fail(error, RBL_UNSUPPORTED, "this profile keeps no CPU time. Read it with --state running,native,gc.");
}

rbl_status rbl_profile_apply_mode(rbl_profile *profile, rbl_error *error) {
    rbl_mode chosen = profile->chosen_mode;
    if (!profile->has_chosen_mode || chosen == profile->mode) return RBL_OK;
    if (chosen == RBL_MODE_CPU && profile->mode == RBL_MODE_WALL) return keep_cpu_time(profile, error);
    bool both = chosen == RBL_MODE_ALLOC || (chosen == RBL_MODE_WALL && profile->mode == RBL_MODE_ALLOC);
    return rbl_fail(error, RBL_UNSUPPORTED, "this profile is in %s mode, and has no %s mode. Record with --mode %s.",
                    rbl_mode_name(profile->mode), rbl_mode_name(chosen), both ? "wall,alloc" : rbl_mode_name(chosen));
}
