#include "format/route_rename.h"

#include "format/chunk.h"

#include <string.h>

enum { PROCESS_NUMBERS = 6 }; /* the varints before the process section's attributes */

typedef struct {
    rbl_text from, to;
    bool labels;
    bool changed; /* in this chunk */
    rbl_buf list, section, body;
} renamer;

static void rename_texts(renamer *state, rbl_text texts, bool whole, rbl_buf *out) {
    rbl_text from = state->from;
    for (rbl_cursor in = rbl_cursor_of(texts); rbl_cursor_more(&in);) {
        rbl_text text = rbl_cursor_text(&in);
        bool found = (whole ? text.len == from.len : text.len >= from.len) &&
                     memcmp(text.bytes + text.len - from.len, from.bytes, from.len) == 0;
        size_t kept = found ? text.len - from.len : text.len;
        rbl_buf_varint(out, found ? kept + state->to.len : kept);
        rbl_buf_put(out, text.bytes, kept);
        if (found) rbl_buf_put(out, state->to.bytes, state->to.len);
        state->changed |= found;
    }
}

static void rename_process(renamer *state, rbl_text section) {
    rbl_cursor in = rbl_cursor_of(section);
    for (int i = 0; i < PROCESS_NUMBERS; i++) rbl_buf_varint(&state->section, rbl_cursor_varint(&in));
    for (int i = 0; i < 2; i++) { /* attributes, then metadata */
        state->list.len = 0;
        rename_texts(state, rbl_cursor_text(&in), false, &state->list);
        rbl_buf_put_text(&state->section, rbl_buf_text(&state->list));
    }
    rbl_buf_put(&state->section, in.at, (size_t)(in.end - in.at));
}

static bool rename_body(renamer *state, rbl_text body) {
    state->changed = false;
    state->body.len = 0;
    rbl_cursor in = rbl_cursor_of(body);
    while (rbl_cursor_more(&in)) {
        uint64_t kind = rbl_cursor_varint(&in);
        rbl_text section = rbl_cursor_text(&in);
        bool strings = kind == RBL_SECTION_STRINGS && state->labels;
        state->section.len = 0;
        if (strings) rename_texts(state, section, true, &state->section);
        if (kind == RBL_SECTION_PROCESS) rename_process(state, section);
        rbl_buf_varint(&state->body, kind);
        rbl_buf_put_text(&state->body,
                         strings || kind == RBL_SECTION_PROCESS ? rbl_buf_text(&state->section) : section);
    }
    return !in.failed && !state->list.failed && !state->section.failed && !state->body.failed;
}

bool rbl_rename_route(rbl_text recording, rbl_text from, rbl_text to, bool labels, rbl_buf *out) {
    renamer state = {.from = from, .to = to, .labels = labels};
    rbl_buf body = {0};
    rbl_deflater *deflater = rbl_deflater_new();
    bool done = deflater && recording.len >= RBL_HEADER_SIZE;
    if (done) rbl_buf_put(out, recording.bytes, RBL_HEADER_SIZE);
    for (size_t at = RBL_HEADER_SIZE; done && at < recording.len;) {
        rbl_chunk chunk;
        done = rbl_chunk_parse((rbl_text){recording.bytes + at, recording.len - at}, &chunk) == RBL_CHUNK_FOUND &&
               rbl_chunk_unpack(&chunk, &body) && rename_body(&state, rbl_buf_text(&body));
        if (!done) break;
        size_t size = RBL_CHUNK_HEADER_SIZE + chunk.packed.len;
        if (state.changed) done = rbl_chunk_put(deflater, out, &chunk, rbl_buf_text(&state.body));
        if (!state.changed) rbl_buf_put(out, recording.bytes + at, size);
        at += size;
    }
    rbl_deflater_free(deflater);
    rbl_buf_free(&body);
    rbl_buf_free(&state.list);
    rbl_buf_free(&state.section);
    rbl_buf_free(&state.body);
    return done && !out->failed;
}
