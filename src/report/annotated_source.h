/* The source of a method or a file, with what each line cost. */
#ifndef RBL_REPORT_ANNOTATED_SOURCE_H
#define RBL_REPORT_ANNOTATED_SOURCE_H

#include "analysis/source_finder.h"
#include "report/text_format.h"

/* `wanted` is as for rbl_method_find, or else as for rbl_file_find. A source file that is unreadable or has changed
 * adds a warning to the profile. */
rbl_status rbl_annotate(rbl_profile *profile, const char *wanted, const rbl_source_map *map, bool colour, rbl_out *out,
                        rbl_error *error);

#endif
