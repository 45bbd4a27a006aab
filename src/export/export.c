#include "export/export.h"

#include "base/text.h"

#include <stdio.h>

static const rbl_format FORMATS[] = {
    {"firefox", ".json.gz", true, rbl_export_firefox, false, true},
    {"pprof", ".pb.gz", true, rbl_export_pprof, true, false},
    {"speedscope", ".speedscope.json", false, rbl_export_speedscope, false, true},
    {"collapsed", ".collapsed", false, rbl_export_collapsed, false, false},
    {"flamegraph", ".svg", false, rbl_export_flamegraph, false, false},
    {"callgrind", ".callgrind", false, rbl_export_callgrind, false, false},
    {"cpuprofile", ".cpuprofile", false, rbl_export_cpuprofile, false, true},
    {"graphviz", ".dot", false, rbl_export_graphviz, false, false},
    {"stackprof", ".dump", false, rbl_export_stackprof, true, true},
    {"html", ".html", false, rbl_export_html, false, true},
    {"markdown", ".md", false, rbl_export_markdown, false, false},
    {"otlp", ".otlp", false, rbl_export_otlp, true, false},
};

const rbl_format *rbl_format_at(size_t index) {
    return index < RBL_COUNT(FORMATS) ? &FORMATS[index] : NULL;
}

/* Ends the error's message with every format's name, or extension. */
static const rbl_format *list_choices(rbl_error *error, bool extensions) {
    for (size_t i = 0; error && i < RBL_COUNT(FORMATS); i++) {
        size_t used = strlen(error->message);
        (void)snprintf(error->message + used, sizeof error->message - used, " %s%c",
                       extensions ? FORMATS[i].extension : FORMATS[i].name, i + 1 < RBL_COUNT(FORMATS) ? ',' : '.');
    }
    return NULL;
}

const rbl_format *rbl_format_named(const char *name, rbl_error *error) {
    for (size_t i = 0; i < RBL_COUNT(FORMATS); i++) {
        if (strcmp(FORMATS[i].name, name) == 0) return &FORMATS[i];
    }
    rbl_fail(error, RBL_USAGE, "unknown format '%.200s'. Choose one of:", name);
    return list_choices(error, false);
}

const rbl_format *rbl_format_for_path(const char *path, rbl_error *error) {
    for (size_t i = 0; i < RBL_COUNT(FORMATS); i++) {
        if (rbl_text_ends(rbl_text_of(path), FORMATS[i].extension)) return &FORMATS[i];
    }
    rbl_fail(error, RBL_USAGE,
             "cannot tell a format from the name %.600s. A recording ends in .rbl, an export in:", path);
    return list_choices(error, true);
}

rbl_status rbl_export(const rbl_profile *profile, const rbl_format *format, const rbl_export_options *options,
                      const char *path, rbl_error *error) {
    rbl_out *out = NULL;
    rbl_status status = rbl_out_open(path, &out, error);
    if (status != RBL_OK) return status;
    if (format->gzip) rbl_out_gzip(out);
    return rbl_out_finish(out, format->write(profile, options, out) && !rbl_profile_failed(profile), error);
}
