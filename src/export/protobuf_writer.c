#include "export/protobuf_writer.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_BITS = 3 };

void rbl_proto_int(rbl_buf *message, unsigned field, uint64_t value) {
    if (value == 0) return;
    rbl_buf_varint(message, field << WIRE_BITS | WIRE_VARINT);
    rbl_buf_varint(message, value);
}

void rbl_proto_text(rbl_buf *message, unsigned field, rbl_text text) {
    rbl_buf_varint(message, field << WIRE_BITS | WIRE_BYTES);
    rbl_buf_put_text(message, text);
}

void rbl_proto_nest(rbl_buf *message, unsigned field, rbl_buf *inner) {
    rbl_proto_text(message, field, rbl_buf_text(inner));
    message->failed |= inner->failed;
    inner->len = 0;
}
