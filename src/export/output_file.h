/* An output whose path chooses its format, as in `record -o` and Profile#save: a recording for .rbl, and otherwise the
 * export format with that extension. */
#ifndef RBL_EXPORT_OUTPUT_FILE_H
#define RBL_EXPORT_OUTPUT_FILE_H

#include "base/error.h"
#include "profile/profile.h"

bool rbl_output_is_recording(const char *path);

/* Fails if the extension is unknown or the file cannot be written. It leaves the file as it was. */
rbl_status rbl_output_check(const char *path, rbl_error *error);

/* Decodes a recording for an export or a report. The caller frees `profile`, also after a failure. */
rbl_status rbl_output_read(rbl_profile *profile, rbl_text recording, rbl_error *error);

rbl_status rbl_output_copy(rbl_text recording, const char *path, rbl_error *error);
/* Writes to `path` in the format that the extension of `name` chooses. */
rbl_status rbl_output_export(const rbl_profile *profile, const char *name, const char *path, rbl_error *error);

#endif
