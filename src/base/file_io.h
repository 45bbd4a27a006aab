/* Whole reads and writes on descriptors. Each returns 0 or an errno value. */
#ifndef RBL_BASE_FILE_IO_H
#define RBL_BASE_FILE_IO_H

#include "base/byte_buffer.h"

int rbl_file_write(int fd, const void *bytes, size_t len);

/* Whether a regular file may grow to `size`. Writing past the limit would kill the program with SIGXFSZ. */
bool rbl_file_may_reach(uint64_t size);

/* Appends to `buf` until it holds `limit` bytes or the file ends. */
int rbl_file_read(int fd, rbl_buf *buf, size_t limit);

/* Replaces `buf` with the regular file at `path`, followed by a NUL; EFBIG past `limit` bytes. It never blocks on a
 * pipe or a device, and is safe inside a program that may close any descriptor and reuse its number. */
int rbl_file_load(const char *path, size_t limit, rbl_buf *buf);

#endif
