/* Decodes the sections that add to a stream's tables. */
#include "format/decoder_state.h"

static uint32_t read_next(rbl_decoder *decoder, table_name table, uint32_t *highest) {
    uint32_t id = read_u32(decoder);
    if (id == 0) id = *highest + 1;
    if (id > *highest) *highest = id;
    return look_up(decoder, table, id);
}

static void define(rbl_decoder *decoder, table_name table, uint32_t id) {
    if (!within(decoder, ++decoder->entries, RBL_MAX_ENTRIES)) return;
    allocated(decoder, !decoder->profile->tables.failed && RBL_VEC_PUSH(&decoder->stream->ids[table], id));
}

void rbl_decode_strings(rbl_decoder *decoder) {
    while (rbl_cursor_more(&decoder->in)) {
        define(decoder, STRINGS, rbl_intern_string(&decoder->profile->tables, rbl_cursor_text(&decoder->in)));
    }
}

void rbl_decode_mappings(rbl_decoder *decoder) {
    while (rbl_cursor_more(&decoder->in)) {
        rbl_mapping mapping = {.path = read_id(decoder, STRINGS)};
        mapping.build_id = read_id(decoder, STRINGS);
        mapping.start = rbl_cursor_varint(&decoder->in);
        mapping.end = rbl_cursor_varint(&decoder->in);
        mapping.offset = rbl_cursor_varint(&decoder->in);
        if (!decoder->in.failed) define(decoder, MAPPINGS, rbl_intern_mapping(&decoder->profile->tables, mapping));
    }
}

void rbl_decode_functions(rbl_decoder *decoder) {
    for (int64_t name = 0; rbl_cursor_more(&decoder->in);) {
        name += read_signed(decoder);
        rbl_function function = {.name = look_up(decoder, STRINGS, name)};
        function.file = read_id(decoder, STRINGS);
        function.line = (int32_t)bounded(decoder, read_signed(decoder), INT32_MIN, INT32_MAX);
        function.kind = (uint32_t)read_unsigned(decoder, RBL_KINDS - 1);
        if (!decoder->in.failed) define(decoder, FUNCTIONS, rbl_intern_function(&decoder->profile->tables, function));
    }
}

void rbl_decode_frames(rbl_decoder *decoder) {
    rbl_tables *tables = &decoder->profile->tables;
    for (uint32_t highest = 0; rbl_cursor_more(&decoder->in);) {
        rbl_frame frame = {.function = read_next(decoder, FUNCTIONS, &highest)};
        int64_t packed = read_signed(decoder);
        if (decoder->in.failed) return;
        int64_t native = packed % 2 != 0;
        int64_t line = (packed - native) / 2 + rbl_function_at(tables, frame.function)->line;
        frame.line = (int32_t)bounded(decoder, line, INT32_MIN, INT32_MAX);
        if (native) {
            frame.mapping = read_id(decoder, MAPPINGS);
            frame.inlined = (uint32_t)read_unsigned(decoder, 1);
            frame.address = rbl_cursor_varint(&decoder->in);
        }
        if (!decoder->in.failed) define(decoder, FRAMES, rbl_intern_frame(tables, frame));
    }
}

/* Depths are kept for the stacks that this recording reaches; a parent is always reached before its child. */
static rbl_stack_id extend_stack(rbl_decoder *decoder, rbl_stack_id parent, rbl_frame_id frame) {
    rbl_ids *depths = &decoder->stack_depths;
    uint32_t depth = parent ? depths->items[parent] + 1 : 1;
    if (!within(decoder, depth, RBL_MAX_DEPTH)) return 0;
    rbl_stack_id stack = rbl_intern_stack(&decoder->profile->tables, parent, frame);
    if (allocated(decoder, RBL_VEC_EXTEND(depths, (size_t)stack + 1))) depths->items[stack] = depth;
    define(decoder, STACKS, stack);
    return stack;
}

void rbl_decode_stacks(rbl_decoder *decoder) {
    for (uint32_t highest = 0; rbl_cursor_more(&decoder->in);) {
        int64_t newest = (int64_t)decoder->stream->ids[STACKS].len - 1;
        rbl_stack_id stack = look_up(decoder, STACKS, newest - read_u32(decoder));
        int64_t count = bounded(decoder, read_u32(decoder), 1, UINT32_MAX);
        for (; count > 0 && !decoder->in.failed; count--) {
            stack = extend_stack(decoder, stack, read_next(decoder, FRAMES, &highest));
        }
        if (!decoder->in.failed) allocated(decoder, RBL_VEC_PUSH(&decoder->run_ends, stack));
    }
}

void rbl_decode_labels(rbl_decoder *decoder) {
    while (rbl_cursor_more(&decoder->in)) {
        rbl_labels_id rest = read_id(decoder, LABELS);
        rbl_string_id key = read_id(decoder, STRINGS);
        define(decoder, LABELS, add_label(decoder, rest, key, read_id(decoder, STRINGS)));
    }
}
