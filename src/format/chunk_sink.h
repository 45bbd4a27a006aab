/* Writes a recording's chunks to memory, or to a file that other processes may be appending to. It runs inside the
 * profiled program, so it copes with a closed descriptor and a full disk. Not signal-safe. */
#ifndef RBL_FORMAT_CHUNK_SINK_H
#define RBL_FORMAT_CHUNK_SINK_H

#include "base/error.h"
#include "format/chunk.h"

/* Chunks that a file refuses wait in memory, up to this many bytes, and are tried again with the next. */
enum { RBL_SINK_BACKLOG = 2 << 20 };

typedef struct rbl_sink rbl_sink;

/* `path` is absolute, or NULL for memory. Without `append` the file is emptied. A full disk is no error here. */
rbl_status rbl_sink_open(const char *path, bool append, rbl_sink **out, rbl_error *error);

/* False when the chunk had to be dropped. */
bool rbl_sink_put(rbl_sink *sink, const rbl_chunk *chunk, rbl_text body);

/* Fails, with the reason, if part of the recording is not in its file. */
rbl_status rbl_sink_status(const rbl_sink *sink, rbl_error *error);

/* Appends the whole recording to `out`, including what the file refused. */
void rbl_sink_contents(rbl_sink *sink, rbl_buf *out);

/* Moves what a sink in memory holds to the end of `out`. */
void rbl_sink_take(rbl_sink *sink, rbl_buf *out);

/* Closes the descriptor and touches nothing else, as a forked child must. */
void rbl_sink_disown(rbl_sink *sink);

void rbl_sink_free(rbl_sink *sink);

#endif
