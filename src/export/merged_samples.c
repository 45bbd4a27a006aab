#include "export/merged_samples.h"

bool rbl_merge_samples(const rbl_profile *profile, rbl_sample_list *merged) {
    rbl_pool known = {0};
    bool done = true;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (!done) break;
        if (rbl_sample_weight(sample, profile->mode) <= 0 && sample->values[RBL_VALUE_BYTES] <= 0) continue;
        uint32_t key[] = {sample->thread,     sample->stack, sample->labels,
                          sample->class_name, sample->fiber, sample->state};
        uint32_t id = rbl_pool_intern(&known, key, sizeof key);
        if (!id || id > merged->len) {
            done = id && RBL_VEC_PUSH(merged, *sample);
            continue;
        }
        rbl_sample *sum = &merged->items[id - 1];
        sum->length += sample->length;
        for (size_t value = 0; value < RBL_VALUES; value++) sum->values[value] += sample->values[value];
    }
    rbl_pool_free(&known);
    return done;
}
