/* Opens a file within another process's root directory, such as a container's. Linux only. */
#ifndef RBL_BASE_CONTAINER_FILE_H
#define RBL_BASE_CONTAINER_FILE_H

#include "base/common.h"

/* An O_PATH descriptor of the regular file that `path` names in a process whose root is `root`, or -1. No link leads
 * out of that root. */
int rbl_find_within(const char *root, const char *path);

/* Opens `path` for reading as a process whose root is `root` ("" for ours) would. -1 on failure. */
int rbl_open_within(const char *root, const char *path);

#endif
