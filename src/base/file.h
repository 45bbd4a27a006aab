/* Whole reads and writes on descriptors. Each returns 0 or an errno value. */
#ifndef RBL_BASE_FILE_H
#define RBL_BASE_FILE_H

#include "base/buf.h"

int rbl_file_write(int fd, const void *bytes, size_t len);

/* Appends to `buf` until it holds `limit` bytes or the file ends. */
int rbl_file_read(int fd, rbl_buf *buf, size_t limit);

#endif
