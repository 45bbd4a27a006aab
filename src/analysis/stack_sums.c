#include "analysis/stack_sums.h"

bool rbl_sum_stacks(const rbl_profile *profile, rbl_stack_sums *sums) {
    const rbl_tables *tables = &profile->tables;
    if (!RBL_VEC_EXTEND(sums, (size_t)tables->stacks.last + 1)) return false;
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        sums->items[sample->stack].self += rbl_sample_weight(sample, rbl_weight_mode(profile));
    }
    for (rbl_stack_id id = tables->stacks.last; id > 0; id--) {
        sums->items[id].total += sums->items[id].self;
        sums->items[rbl_stack_at(tables, id)->parent].total += sums->items[id].total;
    }
    return true;
}

/* Walks the tree depth first, using up `child` as its list of what is left to visit. */
bool rbl_clear_nested_keys(const rbl_tables *tables, uint32_t *keys, uint32_t last_key) {
    struct {
        rbl_stack_id child, sibling;
    } *links = calloc((size_t)tables->stacks.last + 1, sizeof *links);
    bool *on_path = calloc((size_t)last_key + 1, sizeof *on_path);
    bool done = links && on_path;
    for (rbl_stack_id id = tables->stacks.last; done && id > 0; id--) {
        rbl_stack_id parent = rbl_stack_at(tables, id)->parent;
        links[id].sibling = links[parent].child;
        links[parent].child = id;
    }
    for (rbl_stack_id at = 0; done && (at || links[0].child);) {
        rbl_stack_id child = links[at].child;
        if (child) {
            links[at].child = links[child].sibling;
            if (on_path[keys[child]]) keys[child] = 0;
            on_path[keys[child]] = true;
        } else {
            on_path[keys[at]] = false;
        }
        at = child ? child : rbl_stack_at(tables, at)->parent;
    }
    free(links);
    free(on_path);
    return done;
}
