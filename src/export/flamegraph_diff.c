#include "export/flamegraph_diff.h"

#include "analysis/diff_noise.h"

enum { RISEN_METHOD, RISE, STEADY, FALL, FALLEN_METHOD };

/* Red and blue, which most colour-blind people can tell apart. */
const rbl_flame_colour rbl_flame_colours[RBL_FLAME_COLOURS] = {
    {"#f4593b", "A method that costs more"}, {"#fddbc7", "More"}, {"#e4e6e9", "Within noise"}, {"#d1e5f0", "Less"},
    {"#4a9fd8", "A method that costs less"},
};

const char *rbl_flame_change_fill(const rbl_change *change) {
    return rbl_flame_colours[change->rise > 0 ? RISEN_METHOD : FALLEN_METHOD].fill;
}

static size_t change_of(const rbl_diff *diff, rbl_function_id function) {
    for (size_t i = 0; i < diff->changes.len; i++) {
        if (diff->changes.items[i].method == diff->method_of.items[function]) return i + 1;
    }
    return 0;
}

/* A method that is called from many places has boxes that are each too small to judge, so they take the method's
 * colour unless their cost changed in the opposite direction. */
rbl_flame_shift rbl_flame_shift_of(const rbl_diff *diff, const rbl_flame_layout *layout, const rbl_node *node) {
    const rbl_diff_side *sides = diff->sides;
    const rbl_flame_earlier *earlier = &layout->earlier.items[node - layout->tree.nodes.items];
    rbl_flame_shift shift = {
        .costs = {(double)earlier->total * sides[RBL_BEFORE].scale, (double)node->total * sides[RBL_AFTER].scale}};
    double cpu = (double)earlier->cpu * sides[RBL_BEFORE].scale;
    double rise = shift.costs[RBL_AFTER] - shift.costs[RBL_BEFORE] - (diff->machine - 1) * cpu;
    shift.significant = rbl_diff_costs_differ(diff, shift.costs, cpu);
    shift.fill = rbl_flame_colours[!shift.significant ? STEADY : rise > 0 ? RISE : FALL].fill;

    size_t index = node->branch ? 0 : change_of(diff, node->key);
    if (!index || rise * diff->changes.items[index - 1].rise <= 0) return shift;
    shift.change = index;
    shift.significant = true;
    shift.fill = rbl_flame_change_fill(&diff->changes.items[index - 1]);
    return shift;
}
