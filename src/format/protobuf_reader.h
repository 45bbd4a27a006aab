/* Reads fields of the Protocol Buffers wire format. Malformed input sets the cursor's `failed`. */
#ifndef RBL_FORMAT_PROTOBUF_READER_H
#define RBL_FORMAT_PROTOBUF_READER_H

#include "base/byte_buffer.h"

typedef struct {
    uint64_t number; /* of the field */
    bool is_text;    /* a string, a message or packed varints */
    uint64_t value;
    rbl_text text;
} rbl_field;

/* False at the end. Fields of a fixed width have neither value nor text. */
bool rbl_proto_next(rbl_cursor *message, rbl_field *field);

/* Fills `values`, by field number, for the fields below `count`. False if it is malformed. */
bool rbl_proto_values(rbl_text message, uint64_t *values, size_t count);

#endif
