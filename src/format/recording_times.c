#include "format/recording_times.h"

#include "base/hash_map.h"
#include "format/chunk.h"
#include "profile/limits.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    off_t offset;
    size_t size;
} file_range;

typedef struct {
    file_range first, last;
} stream_ends;

typedef struct {
    int fd;
    RBL_VEC(stream_ends) streams;
    rbl_map by_id; /* to index + 1 */
    rbl_buf packed, body;
} finder;

static bool note_chunk(finder *state, uint64_t stream, file_range chunk) {
    uint32_t found = state->streams.len ? rbl_map_get(&state->by_id, stream) : 0;
    if (found) state->streams.items[found - 1].last = chunk;
    return found || (RBL_VEC_PUSH(&state->streams, ((stream_ends){chunk, chunk})) &&
                     rbl_map_put(&state->by_id, stream, (uint32_t)state->streams.len));
}

/* A chunk that the end of the file cuts is left out, as the reader leaves it out. */
static bool find_streams(finder *state, off_t size) {
    char head[RBL_CHUNK_HEADER_SIZE];
    for (off_t at = 0; size - at >= (off_t)sizeof head;) {
        if (pread(state->fd, head, sizeof head, at) != (ssize_t)sizeof head) return false;
        if (rbl_is_header((rbl_text){head, sizeof head})) {
            at += RBL_HEADER_SIZE;
            continue;
        }
        rbl_chunk chunk;
        if (at == 0 || !rbl_chunk_parse_header((const uint8_t *)head, &chunk)) return false;
        file_range range = {at, sizeof head + chunk.packed.len};
        at += (off_t)range.size;
        bool has_data = at <= size && (chunk.kind == RBL_CHUNK_DATA || chunk.kind == RBL_CHUNK_COMPANION);
        if (has_data && !note_chunk(state, chunk.stream, range)) return false;
    }
    return state->streams.len > 0;
}

static bool unpack(finder *state, file_range range) {
    rbl_chunk chunk;
    uint8_t *bytes = range.size <= (size_t)2 * RBL_CHUNK_MAX ? rbl_buf_room(&state->packed, range.size) : NULL;
    return bytes && pread(state->fd, bytes, range.size, range.offset) == (ssize_t)range.size &&
           rbl_chunk_parse((rbl_text){(const char *)bytes, range.size}, &chunk) == RBL_CHUNK_FOUND &&
           rbl_chunk_unpack(&chunk, &state->body);
}

/* The number that follows `skipped` others in a section of the unpacked chunk; -1 if it is missing or over `most`. */
static int64_t read_field(const finder *state, rbl_section section, int skipped, int64_t most) {
    rbl_cursor in = rbl_chunk_section(rbl_buf_text(&state->body), section);
    while (skipped-- > 0) (void)rbl_cursor_varint(&in);
    uint64_t value = rbl_cursor_varint(&in);
    return in.failed || value > (uint64_t)most ? -1 : (int64_t)value;
}

static bool add_stream(finder *state, stream_ends stream, int64_t *start, int64_t *end) {
    int64_t epoch = unpack(state, stream.first) ? read_field(state, RBL_SECTION_PROCESS, 1, RBL_MAX_EPOCH) : -1;
    if (epoch < 0 || (stream.last.offset != stream.first.offset && !unpack(state, stream.last))) return false;
    int64_t until = read_field(state, RBL_SECTION_PROGRESS, 0, RBL_MAX_SUM);
    *start = rbl_min(*start, epoch);
    *end = rbl_max(*end, epoch + until);
    return until >= 0;
}

bool rbl_recording_times(int fd, int64_t *start, int64_t *end) {
    finder state = {.fd = fd};
    struct stat about;
    *start = INT64_MAX;
    *end = INT64_MIN;
    bool known = fstat(fd, &about) == 0 && find_streams(&state, about.st_size);
    for (size_t i = 0; known && i < state.streams.len; i++)
        known = add_stream(&state, state.streams.items[i], start, end);
    RBL_VEC_FREE(&state.streams);
    rbl_map_free(&state.by_id);
    rbl_buf_free(&state.packed);
    rbl_buf_free(&state.body);
    return known;
}
