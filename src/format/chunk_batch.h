/* Consecutive chunks, which helper threads unpack while the caller decodes them in order. */
#ifndef RBL_FORMAT_CHUNK_BATCH_H
#define RBL_FORMAT_CHUNK_BATCH_H

#include "format/chunk.h"

/* `body` is NULL if the chunk is damaged, and has `failed` if memory ran out. Returns whether to go on. */
typedef bool rbl_chunk_user(void *context, const rbl_chunk *chunk, const rbl_buf *body);

/* Calls `use` for each chunk in turn, on the calling thread. At most `helpers` threads are started, and none for little
 * work. False when memory runs out. */
bool rbl_chunks_unpack(const rbl_chunk *chunks, size_t count, size_t helpers, rbl_chunk_user *use, void *context);

#endif
