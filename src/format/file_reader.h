/* Reads recordings into a profile. Several may go into one; call rbl_profile_finish after the last.
 * Damage that leaves something to show becomes one of the profile's warnings; anything worse is an error. */
#ifndef RBL_FORMAT_FILE_READER_H
#define RBL_FORMAT_FILE_READER_H

#include "base/error.h"
#include "profile/profile.h"

/* `name` is for messages. A mode other than the profile's is RBL_UNSUPPORTED. */
rbl_status rbl_read_bytes(rbl_profile *profile, rbl_text bytes, const char *name, rbl_error *error);

/* Reads the rest of a file, of which `bytes` may hold the start. It holds only a part at a time. */
rbl_status rbl_read_rest(rbl_profile *profile, int fd, rbl_buf *bytes, const char *name, rbl_error *error);

rbl_status rbl_read_file(rbl_profile *profile, const char *path, rbl_error *error);

#endif
