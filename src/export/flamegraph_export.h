/* The differential flame graph: the later profile, coloured by how each stack's share has changed. */
#ifndef RBL_EXPORT_FLAMEGRAPH_EXPORT_H
#define RBL_EXPORT_FLAMEGRAPH_EXPORT_H

#include "analysis/diff.h"
#include "base/output_stream.h"

/* False when memory runs out. */
bool rbl_diff_flamegraph(const rbl_diff *diff, rbl_out *out);

#endif
