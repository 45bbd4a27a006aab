/* Writes fields of the Protocol Buffers wire format. A message is built in a buffer of its own, and then moved into
 * its parent. */
#ifndef RBL_EXPORT_PROTOBUF_WRITER_H
#define RBL_EXPORT_PROTOBUF_WRITER_H

#include "base/byte_buffer.h"

/* Any integer or bool. Zero is the default, and is left out. */
void rbl_proto_int(rbl_buf *message, unsigned field, uint64_t value);

void rbl_proto_text(rbl_buf *message, unsigned field, rbl_text text);

/* Adds `inner`, a message or packed varints, and empties it for its next use. A failure passes on to `message`. */
void rbl_proto_nest(rbl_buf *message, unsigned field, rbl_buf *inner);

#endif
