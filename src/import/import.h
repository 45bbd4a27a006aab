/* Reads a profile in any format that rblens knows, detected by content. See docs/formats.md. Several may go into
 * one profile; call rbl_profile_finish after the last. After a failure the profile may only be freed. */
#ifndef RBL_IMPORT_IMPORT_H
#define RBL_IMPORT_IMPORT_H

#include "base/error.h"
#include "profile/profile.h"

/* `name` is for messages. */
rbl_status rbl_import_bytes(rbl_profile *profile, rbl_text bytes, const char *name, rbl_error *error);

/* Reads a file, or stdin for "-". */
rbl_status rbl_import_file(rbl_profile *profile, const char *path, rbl_error *error);

#endif
