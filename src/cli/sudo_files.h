/* Files that root writes for the caller of sudo, in directories where other users, or the program, can make links.
 *
 * A link is followed only if root or the caller made it, and it leads to what the caller owns. Links to directories
 * that only root can change, such as /var/run, are always followed. A new file belongs to the caller, and an old one
 * keeps its owner. Without sudo, paths resolve as usual. */
#ifndef RBL_CLI_SUDO_FILES_H
#define RBL_CLI_SUDO_FILES_H

#include "base/error.h"

/* `flags` are those of open(). */
rbl_status rbl_sudo_open(const char *path, int flags, int *fd, rbl_error *error);

/* Like rbl_output_check. */
rbl_status rbl_sudo_check(const char *path, rbl_error *error);

/* Has `writer` write `path`, which may be "-". Under sudo the writer is given another name for the same file. */
typedef rbl_status rbl_path_writer(const void *context, const char *path, rbl_error *error);
rbl_status rbl_sudo_write(const char *path, rbl_path_writer *writer, const void *context, rbl_error *error);

/* Under sudo, makes the directory `*path`, moves into it and sets `*path` to ".", so that it cannot be replaced later.
 */
rbl_status rbl_sudo_enter(const char **path, rbl_error *error);

#endif
