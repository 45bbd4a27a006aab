/* What a list of kept profiles shows of each, in a small first chunk, so that no more of the file need be read. A
 * summary is keys and values in turn, each as rbl_buf_put_text writes it. */
#ifndef RBL_FORMAT_SUMMARY_CHUNK_H
#define RBL_FORMAT_SUMMARY_CHUNK_H

#include "base/byte_buffer.h"

/* Appends `recording` to `out`, with `summary` after its header. False when memory runs out. */
bool rbl_summary_chunk_insert(rbl_text recording, rbl_text summary, rbl_buf *out);

/* Appends the summary of the recording that `fd` is open on; for one without, its "mode" and its metadata. It appends
 * nothing if the file is damaged or cannot be read. False when memory runs out. */
bool rbl_summary_chunk_read(int fd, rbl_buf *summary);

#endif
