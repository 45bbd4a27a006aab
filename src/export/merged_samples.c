#include "export/merged_samples.h"

bool rbl_merge_samples(const rbl_profile *profile, rbl_sample_list *merged) {
    rbl_pool known = {0};
    bool done = true;
    for (size_t i = 0; done && i < profile->samples.len; i++) {
        const rbl_sample *it = &profile->samples.items[i];
        if (rbl_sample_weight(it, profile->mode) <= 0 && it->values[RBL_VALUE_BYTES] <= 0) continue;
        uint32_t key[] = {it->thread, it->stack, it->labels, it->class_name, it->fiber, it->state};
        uint32_t id = rbl_pool_intern(&known, key, sizeof key);
        if (!id || id > merged->len) {
            done = id && RBL_VEC_PUSH(merged, *it);
            continue;
        }
        rbl_sample *sum = &merged->items[id - 1];
        sum->length += it->length;
        for (size_t value = 0; value < RBL_VALUES; value++) sum->values[value] += it->values[value];
    }
    rbl_pool_free(&known);
    return done;
}
