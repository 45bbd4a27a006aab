/* The exporters behind the table in export.c. They keep no state between calls, and none recurses on stack depth. */
#ifndef RBL_EXPORT_EXPORTERS_H
#define RBL_EXPORT_EXPORTERS_H

#include "analysis/diff.h"
#include "analysis/source_finder.h"
#include "base/output_stream.h"
#include "profile/profile.h"

typedef struct {
    bool all_threads;              /* graphical formats also show the threads that were idle throughout */
    bool anonymous;                /* pprof gets no thread or process labels */
    const rbl_source_map *sources; /* the viewer embeds source files only with this */
} rbl_export_options;

/* False when memory runs out. A failure to write is reported by the stream itself. */
typedef bool rbl_exporter(const rbl_profile *profile, const rbl_export_options *options, rbl_out *out);

rbl_exporter rbl_export_firefox;
rbl_exporter rbl_export_pprof;
rbl_exporter rbl_export_speedscope;
rbl_exporter rbl_export_collapsed;
rbl_exporter rbl_export_flamegraph;
rbl_exporter rbl_export_callgrind;
rbl_exporter rbl_export_cpuprofile;
rbl_exporter rbl_export_graphviz;
rbl_exporter rbl_export_stackprof;
rbl_exporter rbl_export_html;
rbl_exporter rbl_export_markdown;
rbl_exporter rbl_export_otlp;

/* The differential flame graph: the later profile, coloured by each stack's change of cost. False without memory. */
bool rbl_diff_flamegraph(const rbl_diff *diff, rbl_out *out);

/* A page with the verdict, the changes and both flame graphs. False without memory. */
bool rbl_diff_html(const rbl_diff *diff, rbl_out *out);

#endif
