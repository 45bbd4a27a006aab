#include "analysis/app_only.h"

#include "base/text.h"
#include "profile/code_origin.h"

typedef RBL_VEC(rbl_code_origin) origins;

/* `last` is the origin of the last frame that was kept. */
static bool continues_stretch(rbl_code_origin last, rbl_code_origin next) {
    if (last.kind == RBL_CODE_ORIGIN_APP || last.kind == RBL_CODE_ORIGIN_UNKNOWN) return false;
    if (next.kind == RBL_CODE_ORIGIN_GEM) return last.kind == RBL_CODE_ORIGIN_GEM && rbl_text_equal(last.gem, next.gem);
    return next.kind == RBL_CODE_ORIGIN_C || next.kind == RBL_CODE_ORIGIN_STDLIB;
}

/* Fills `shorter`, which maps each old stack to its shortened stack. */
static void shorten_stacks(rbl_tables *tables, const origins *by_function, rbl_ids *shorter) {
    for (rbl_stack_id id = 1; id < shorter->len && !tables->failed; id++) {
        rbl_stack stack = *rbl_stack_at(tables, id);
        rbl_stack_id parent = shorter->items[stack.parent];
        bool folded = parent && continues_stretch(by_function->items[rbl_stack_function(tables, parent)],
                                                  by_function->items[rbl_stack_function(tables, id)]);
        shorter->items[id] = folded ? parent : rbl_intern_stack(tables, parent, stack.frame);
    }
}

static void *copy_of(const void *items, size_t size) {
    void *copy = malloc(size + 1);
    return copy && size ? memcpy(copy, items, size) : copy;
}

static bool keep_whole_stacks(rbl_profile *profile) {
    profile->whole_samples = copy_of(profile->samples.items, profile->samples.len * sizeof(rbl_sample));
    profile->whole_raises = copy_of(profile->raises.items, profile->raises.len * sizeof(rbl_raise));
    return profile->whole_samples && profile->whole_raises;
}

static bool shorten_hold(void *shorter, rbl_sample *hold) {
    hold->stack = ((const uint32_t *)shorter)[hold->stack];
    return true;
}

static bool renumber(rbl_profile *profile, uint32_t *shorter) {
    for (size_t i = 0; i < profile->samples.len; i++) {
        rbl_sample *sample = &profile->samples.items[i];
        sample->stack = shorter[sample->whole_stack = sample->stack];
    }
    for (size_t i = 0; i < profile->raises.len; i++)
        profile->raises.items[i].stack = shorter[profile->raises.items[i].stack];
    return rbl_sample_log_edit(&profile->hidden_holds, shorten_hold, shorter);
}

bool rbl_profile_app_only(rbl_profile *profile) {
    rbl_tables *tables = &profile->tables;
    origins by_function = {0};
    rbl_ids shorter = {0};
    bool has_paths = false;
    bool done = keep_whole_stacks(profile) && RBL_VEC_EXTEND(&by_function, (size_t)tables->functions.last + 1) &&
                RBL_VEC_EXTEND(&shorter, (size_t)tables->stacks.last + 1);
    for (rbl_function_id id = 1; done && id < by_function.len; id++) {
        by_function.items[id] = rbl_code_origin_of(tables, id);
        has_paths |= rbl_function_at(tables, id)->file != 0;
    }
    if (done) shorten_stacks(tables, &by_function, &shorter);
    done = done && !tables->failed && renumber(profile, shorter.items);
    if (done && profile->samples.len > 0 && (!has_paths || profile->callee_weights.len > 0))
        rbl_profile_warn(profile, "--app-only needs stacks with their files' paths, and this profile lacks them.");
    RBL_VEC_FREE(&by_function);
    profile->short_stacks = shorter.items;
    return done && !tables->failed;
}
