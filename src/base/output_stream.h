/* A buffered output stream, to a descriptor or to memory, gzipped on request. The first failure is kept and
 * reported by rbl_out_close, so writers do not check each call. Not signal-safe. */
#ifndef RBL_BASE_OUTPUT_STREAM_H
#define RBL_BASE_OUTPUT_STREAM_H

#include "base/byte_buffer.h"
#include "base/error.h"

typedef struct rbl_out rbl_out;

/* An output is written to a temporary file with the output's name, a dot, a unique part, and this ending. */
#define RBL_TEMP_ENDING ".part"

/* Opens `path`, or stdout for "-". A regular file is replaced only by a successful rbl_out_close. On a cancellable
 * thread, cancelling fails the stream, also while it waits for a FIFO. */
rbl_status rbl_out_open(const char *path, rbl_out **out, rbl_error *error);

/* Appends to `target`, which the caller owns. NULL when memory runs out. */
rbl_out *rbl_out_memory(rbl_buf *target);

/* Compresses everything; call it before the first write. */
void rbl_out_gzip(rbl_out *out);

void rbl_out_put(rbl_out *out, const void *bytes, size_t len);
void rbl_out_puts(rbl_out *out, const char *string);
void rbl_out_char(rbl_out *out, char letter);
void rbl_out_int(rbl_out *out, int64_t value);

/* value / 10^digits as a decimal without trailing zeros. Unlike %f, it ignores the host program's locale. */
void rbl_out_decimal(rbl_out *out, int64_t value, int digits);

void rbl_out_printf(rbl_out *out, const char *format, ...) RBL_PRINTF(2);

/* Passes on what is buffered, so that a memory stream's target is up to date. */
void rbl_out_flush(rbl_out *out);

/* Finishes and frees the stream. */
rbl_status rbl_out_close(rbl_out *out, rbl_error *error);

/* Frees the stream, and leaves what was at its path untouched. */
void rbl_out_abandon(rbl_out *out);

/* Closes the stream if `written`. Otherwise its writer ran out of memory: abandons the stream, and says so. */
rbl_status rbl_out_finish(rbl_out *out, bool written, rbl_error *error);

/* Appends `plain`, gzipped, to `packed`. False when memory runs out. */
bool rbl_gzip(rbl_text plain, rbl_buf *packed);

#endif
