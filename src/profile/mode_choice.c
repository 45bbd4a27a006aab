#include "profile/mode_choice.h"

#include "profile/folding.h"

rbl_status rbl_profile_choose_mode(rbl_profile *profile, const char *name, rbl_error *error) {
    profile->has_chosen_mode = rbl_mode_parse(name, &profile->chosen_mode);
    if (profile->has_chosen_mode) return RBL_OK;
    return rbl_fail(error, RBL_USAGE,
                    "cannot read the mode '%.100s'. Choose one of wall, cpu, alloc, retained, syscall.", name);
}

typedef struct {
    bool ran, has_cpu;
} cpu_evidence;

static bool used_cpu(void *context, rbl_sample *sample) {
    cpu_evidence *seen = context;
    seen->ran |= sample->state == RBL_STATE_RUNNING && sample->length > 0;
    seen->has_cpu |= sample->values[RBL_VALUE_CPU] > 0;
    return sample->values[RBL_VALUE_CPU] > 0;
}

static rbl_status keep_cpu_time(rbl_profile *profile, rbl_error *error) {
    cpu_evidence seen = {0};
    if (!rbl_profile_spill(profile) || !rbl_profile_edit_samples(profile, used_cpu, &seen))
        return rbl_fail_memory(error);
    profile->locks.waits.len = 0;
    profile->mode = RBL_MODE_CPU;
    if (seen.has_cpu || !seen.ran) return RBL_OK;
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
