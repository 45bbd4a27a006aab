/* The table of output formats. A format is one file that defines an rbl_exporter, and one row in export.c. */
#ifndef RBL_EXPORT_EXPORT_H
#define RBL_EXPORT_EXPORT_H

#include "export/exporters.h"

typedef struct {
    const char *name;
    const char *extension; /* with its dot */
    bool gzip;
    rbl_exporter *write;
    bool binary;   /* even before any compression */
    bool timeline; /* it needs a profile without `fold_above` */
} rbl_format;

/* The format at `index`, or NULL past the last. */
const rbl_format *rbl_format_at(size_t index);

/* NULL, with an error that lists the choices, when there is none. */
const rbl_format *rbl_format_named(const char *name, rbl_error *error);
const rbl_format *rbl_format_for_path(const char *path, rbl_error *error);

/* Writes to `path`, or to stdout for "-". */
rbl_status rbl_export(const rbl_profile *profile, const rbl_format *format, const rbl_export_options *options,
                      const char *path, rbl_error *error);

#endif
