#include "format/protobuf_reader.h"

enum { WIRE_VARINT, WIRE_64, WIRE_TEXT, WIRE_32 = 5 };

bool rbl_proto_next(rbl_cursor *message, rbl_field *field) {
    if (!rbl_cursor_more(message)) return false;
    uint64_t tag = rbl_cursor_varint(message);
    uint64_t wire = tag & 7;
    *field = (rbl_field){.number = tag >> 3, .is_text = wire == WIRE_TEXT, .text = {"", 0}};
    if (wire == WIRE_VARINT) {
        field->value = rbl_cursor_varint(message);
    } else if (wire == WIRE_TEXT) {
        field->text = rbl_cursor_text(message);
    } else {
        ptrdiff_t width = wire == WIRE_64 ? 8 : 4;
        message->failed |= (wire != WIRE_64 && wire != WIRE_32) || message->end - message->at < width;
        if (!message->failed) message->at += width;
    }
    message->failed |= field->number == 0;
    return !message->failed;
}

bool rbl_proto_values(rbl_text message, uint64_t *values, size_t count) {
    rbl_cursor cursor = rbl_cursor_of(message);
    for (rbl_field field; rbl_proto_next(&cursor, &field);) {
        if (field.number < count) values[field.number] = field.value;
    }
    return !cursor.failed;
}
