/* The costs and colour of a box in the differential flame graph. */
#ifndef RBL_EXPORT_FLAMEGRAPH_DIFF_H
#define RBL_EXPORT_FLAMEGRAPH_DIFF_H

#include "analysis/diff.h"
#include "export/flamegraph_layout.h"

enum { RBL_FLAME_COLOURS = 5 };

typedef struct {
    const char *fill, *meaning;
} rbl_flame_colour;

extern const rbl_flame_colour rbl_flame_colours[RBL_FLAME_COLOURS];

typedef struct {
    double costs[RBL_SIDES];
    bool significant;
    size_t change; /* index + 1 of the change that names its method, or 0 */
    const char *fill;
} rbl_flame_shift;

rbl_flame_shift rbl_flame_shift_of(const rbl_diff *diff, const rbl_flame_layout *layout, const rbl_node *node);

const char *rbl_flame_change_fill(const rbl_change *change);

#endif
