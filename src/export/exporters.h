/* The exporters behind the table in export.c. They keep no state between calls, and none recurses on stack depth. */
#ifndef RBL_EXPORT_EXPORTERS_H
#define RBL_EXPORT_EXPORTERS_H

#include "export/export.h"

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

#endif
