#include "format/route_rename.h"

#include "base/hash_map.h"
#include "base/text.h"
#include "format/chunk.h"

#include <string.h>

enum { PROCESS_NUMBERS = 6 }; /* the varints before the process section's attributes */

/* A request's record is this many varints, and then its id. */
enum { REQUEST_NUMBERS = 9, REQUEST_NAME = 6 };

/* Other things may use the string of the old name, and a new string would change the ids after it. So the requests are
 * described again in one more chunk, after a last string. */
typedef struct {
    rbl_chunk next;
    uint64_t strings;
    rbl_map old_names; /* the strings that equal `from` */
    rbl_buf sections;  /* those about requests */
} stream;

typedef struct {
    rbl_text from, to;
    bool changed; /* in this chunk */
    rbl_buf list, section, body;
    RBL_VEC(stream) streams;
    rbl_map stream_by_id;
} renamer;

static void rename_texts(renamer *state, rbl_text texts, rbl_buf *out) {
    rbl_text from = state->from;
    for (rbl_cursor in = rbl_cursor_of(texts); rbl_cursor_more(&in);) {
        rbl_text text = rbl_cursor_text(&in);
        bool found = text.len >= from.len && memcmp(text.bytes + text.len - from.len, from.bytes, from.len) == 0;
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
        rename_texts(state, rbl_cursor_text(&in), &state->list);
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
        state->section.len = 0;
        if (kind == RBL_SECTION_PROCESS) rename_process(state, section);
        rbl_buf_varint(&state->body, kind);
        rbl_buf_put_text(&state->body, kind == RBL_SECTION_PROCESS ? rbl_buf_text(&state->section) : section);
    }
    return !in.failed && !state->list.failed && !state->section.failed && !state->body.failed;
}

static bool note_requests(renamer *state, const rbl_chunk *chunk, rbl_text body) {
    if (chunk->kind == RBL_CHUNK_SUMMARY) return true;
    stream *own = RBL_VEC_FIND_OR_ADD(&state->streams, &state->stream_by_id, chunk->stream, (stream){0});
    if (!own) return false;
    own->next = (rbl_chunk){.kind = chunk->kind, .stream = chunk->stream, .sequence = chunk->sequence + 1};
    for (rbl_cursor in = rbl_cursor_of(body); rbl_cursor_more(&in);) {
        uint64_t kind = rbl_cursor_varint(&in);
        rbl_text section = rbl_cursor_text(&in);
        for (rbl_cursor texts = rbl_cursor_of(section); kind == RBL_SECTION_STRINGS && rbl_cursor_more(&texts);) {
            own->strings++;
            if (rbl_text_equal(rbl_cursor_text(&texts), state->from) && !rbl_map_put(&own->old_names, own->strings, 1))
                return false;
        }
        if (kind != RBL_SECTION_REQUESTS && kind != RBL_SECTION_REQUEST_OBJECTS) continue;
        rbl_buf_varint(&own->sections, kind);
        rbl_buf_put_text(&own->sections, section);
    }
    return !own->sections.failed;
}

static void rename_requests(const stream *own, rbl_text section, rbl_buf *out) {
    for (rbl_cursor in = rbl_cursor_of(section); rbl_cursor_more(&in);) {
        for (int i = 0; i < REQUEST_NUMBERS; i++) {
            uint64_t value = rbl_cursor_varint(&in);
            rbl_buf_varint(out, i == REQUEST_NAME && rbl_map_get(&own->old_names, value) ? own->strings + 1 : value);
        }
        rbl_buf_put_text(out, rbl_cursor_text(&in));
    }
}

static bool describe_again(renamer *state, const stream *own) {
    state->body.len = state->section.len = 0;
    rbl_buf_put_text(&state->section, state->to);
    rbl_buf_varint(&state->body, RBL_SECTION_STRINGS);
    rbl_buf_put_text(&state->body, rbl_buf_text(&state->section));
    for (rbl_cursor in = rbl_cursor_of(rbl_buf_text(&own->sections)); rbl_cursor_more(&in);) {
        uint64_t kind = rbl_cursor_varint(&in);
        rbl_text section = rbl_cursor_text(&in);
        state->section.len = 0;
        if (kind == RBL_SECTION_REQUESTS) rename_requests(own, section, &state->section);
        rbl_buf_varint(&state->body, kind);
        rbl_buf_put_text(&state->body, kind == RBL_SECTION_REQUESTS ? rbl_buf_text(&state->section) : section);
    }
    return !state->section.failed && !state->body.failed;
}

bool rbl_rename_route(rbl_text recording, rbl_text from, rbl_text to, bool requests, rbl_buf *out) {
    renamer state = {.from = from, .to = to};
    rbl_buf body = {0};
    rbl_deflater *deflater = rbl_deflater_new();
    bool done = deflater && recording.len >= RBL_HEADER_SIZE;
    if (done) rbl_buf_put(out, recording.bytes, RBL_HEADER_SIZE);
    for (size_t at = RBL_HEADER_SIZE; done && at < recording.len;) {
        rbl_chunk chunk;
        done = rbl_chunk_parse((rbl_text){recording.bytes + at, recording.len - at}, &chunk) == RBL_CHUNK_FOUND &&
               rbl_chunk_unpack(&chunk, &body) && rename_body(&state, rbl_buf_text(&body)) &&
               (!requests || note_requests(&state, &chunk, rbl_buf_text(&body)));
        if (!done) break;
        size_t size = RBL_CHUNK_HEADER_SIZE + chunk.packed.len;
        if (state.changed) done = rbl_chunk_put(deflater, out, &chunk, rbl_buf_text(&state.body));
        if (!state.changed) rbl_buf_put(out, recording.bytes + at, size);
        at += size;
    }
    for (size_t i = 0; i < state.streams.len; i++) {
        stream *own = &state.streams.items[i];
        if (done && own->sections.len)
            done = describe_again(&state, own) && rbl_chunk_put(deflater, out, &own->next, rbl_buf_text(&state.body));
        rbl_map_free(&own->old_names);
        rbl_buf_free(&own->sections);
    }
    RBL_VEC_FREE(&state.streams);
    rbl_map_free(&state.stream_by_id);
    rbl_deflater_free(deflater);
    rbl_buf_free(&body);
    rbl_buf_free(&state.list);
    rbl_buf_free(&state.section);
    rbl_buf_free(&state.body);
    return done && !out->failed;
}
