#include "format/file_reader.h"

#include "base/cancellation.h"
#include "base/clock.h"
#include "base/file_io.h"
#include "base/text.h"
#include "format/decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define MAX_FILE_SIZE ((size_t)2 << 30)
#define MAX_UNPACKED_SIZE ((size_t)4 << 30)

/* Each half-written chunk costs one wasted checksum, so reading stops after this many. */
enum { MAX_BAD_CHECKSUMS = 64 };

typedef struct {
    rbl_profile *profile;
    const char *name;
    rbl_error *error;
    rbl_decoder *decoder;
    uint8_t kind; /* of the chunks to read */
    rbl_buf body;
    size_t unpacked;
    size_t damaged_bytes, bad_checksums, unusable_chunks;
    bool cut;
    rbl_uncollected uncollected;
} file_reader;

static rbl_status too_large(const char *name, rbl_error *error) {
    return rbl_fail(error, RBL_BAD_INPUT,
                    "%s is past the reader's limits (2 GiB, %d samples, %d frames in a stack). Record for less time, "
                    "or with a longer interval.",
                    name, RBL_MAX_SAMPLES, RBL_MAX_DEPTH);
}

static bool is_header(rbl_text bytes) {
    return bytes.len >= RBL_HEADER_SIZE && rbl_text_starts(bytes, RBL_MAGIC);
}

static rbl_status check_header(rbl_text bytes, const char *name, rbl_error *error) {
    if (bytes.len == 0)
        return rbl_fail(error, RBL_BAD_INPUT, "%s is empty. Record it again with 'rblens record'.", name);
    if (is_header(bytes)) {
        uint32_t version = rbl_header_version((const uint8_t *)bytes.bytes);
        if (version == 0)
            return rbl_fail(error, RBL_BAD_INPUT, "%s has a corrupt header. Copy or record it again.", name);
        if (version <= RBL_FORMAT_VERSION) return RBL_OK;
        return rbl_fail(error, RBL_BAD_INPUT,
                        "%s has format version %u, and this rblens reads up to version %d. Upgrade rblens.", name,
                        (unsigned)version, RBL_FORMAT_VERSION);
    }
    if (memcmp(bytes.bytes, RBL_MAGIC, bytes.len < RBL_MAGIC_SIZE ? bytes.len : RBL_MAGIC_SIZE) == 0) {
        return rbl_fail(error, RBL_BAD_INPUT, "%s is cut short within its header. Copy or record it again.", name);
    }
    if (rbl_text_starts(bytes, "\x89RBL") || rbl_text_starts(bytes, "\xEF\xBB\xBF\x89RBL")) {
        return rbl_fail(error, RBL_BAD_INPUT,
                        "%s is a recording that was altered as if it were text. Copy it again in binary mode.", name);
    }
    return rbl_fail(error, RBL_BAD_INPUT, "%s is not an rblens recording. Give a .rbl file made by 'rblens record'.",
                    name);
}

static rbl_status check_result(file_reader *reader, rbl_decode_result result) {
    if (reader->body.failed || result == RBL_DECODE_NO_MEMORY) return rbl_fail_memory(reader->error);
    if (result == RBL_DECODE_TOO_LARGE) return too_large(reader->name, reader->error);
    if (result == RBL_DECODE_OTHER_MODE) {
        return rbl_fail(reader->error, RBL_UNSUPPORTED,
                        "cannot merge %s: it is not in %s mode like what came before it. Read each mode separately.",
                        reader->name, rbl_mode_name(reader->profile->mode));
    }
    if (result != RBL_DECODED) reader->unusable_chunks++;
    return RBL_OK;
}

static rbl_status read_chunk(file_reader *reader, const rbl_chunk *chunk) {
    if (rbl_cancelled()) return rbl_fail_memory(reader->error);
    if (chunk->kind != reader->kind) return RBL_OK;
    reader->unpacked += chunk->size;
    if (reader->unpacked > MAX_UNPACKED_SIZE) return too_large(reader->name, reader->error);

    rbl_decode_result result = RBL_DECODE_DAMAGED;
    if (rbl_chunk_unpack(chunk, &reader->body))
        result = rbl_decoder_chunk(reader->decoder, chunk, rbl_buf_text(&reader->body));
    return check_result(reader, result);
}

/* Another process may have appended whole chunks after a broken one, so reading goes on past damage. */
static rbl_status read_chunks(file_reader *reader, rbl_text rest) {
    rbl_status status = RBL_OK;
    while (status == RBL_OK && rest.len > 0) {
        rbl_chunk chunk;
        rbl_chunk_result result = rbl_chunk_parse(rest, &chunk);
        size_t step = RBL_HEADER_SIZE;
        if (is_header(rest)) {
            status = check_header(rest, reader->name, reader->error);
            rbl_decoder_next_recording(reader->decoder);
        } else if (result == RBL_CHUNK_FOUND) {
            status = read_chunk(reader, &chunk);
            step = RBL_CHUNK_HEADER_SIZE + chunk.packed.len;
            reader->cut = false;
        } else {
            if (chunk.packed.len > 0) reader->bad_checksums++;
            step = reader->bad_checksums > MAX_BAD_CHECKSUMS ? rest.len : rbl_chunk_skip(rest);
            reader->cut |= result == RBL_CHUNK_CUT;
            reader->damaged_bytes += step;
        }
        rest = (rbl_text){rest.bytes + step, rest.len - step};
    }
    return status;
}

static rbl_status warn_of_damage(const file_reader *reader, size_t first_process) {
    rbl_profile *profile = reader->profile;
    if (profile->processes.len == first_process) {
        return rbl_fail(reader->error, RBL_BAD_INPUT, "%s holds nothing that can be read: %s. Copy or record it again.",
                        reader->name,
                        reader->damaged_bytes && !reader->cut ? "it is corrupt"
                                                              : "it is cut short before its first data");
    }
    size_t unfinished = 0;
    for (size_t i = first_process; i < profile->processes.len; i++) unfinished += !profile->processes.items[i].finished;

    if (reader->cut) {
        rbl_profile_warn(profile, "%s is cut short; showing what came before the cut.", reader->name);
    } else if (reader->damaged_bytes || reader->unusable_chunks) {
        rbl_profile_warn(profile, "%s is corrupt: %zu bytes and %zu more chunks were skipped; showing the rest.",
                         reader->name, reader->damaged_bytes, reader->unusable_chunks);
    } else if (unfinished) {
        rbl_profile_warn(profile,
                         "%s is cut short: %zu of its processes were killed or are still running, so up to a second "
                         "of each may be missing.",
                         reader->name, unfinished);
    }
    if (reader->uncollected.processes) {
        rbl_profile_warn(
            profile,
            "%s has no last full GC, so it shows what was alive %.1f s before its end, and old garbage may "
            "be among that. Objects that no GC had seen count only where most from the same place had "
            "survived; the rest are lost as exited.",
            reader->name, rbl_seconds(reader->uncollected.age));
    }
    return RBL_OK;
}

rbl_status rbl_read_bytes(rbl_profile *profile, rbl_text bytes, const char *name, rbl_error *error) {
    rbl_status status = check_header(bytes, name, error);
    if (status != RBL_OK) return status;
    size_t first_process = profile->processes.len;
    file_reader reader = {.profile = profile, .name = name, .error = error, .decoder = rbl_decoder_new(profile)};
    reader.kind = profile->chosen_mode == RBL_MODE_ALLOC ? RBL_CHUNK_COMPANION : RBL_CHUNK_DATA;
    status = reader.decoder ? read_chunks(&reader, bytes) : rbl_fail_memory(error);
    if (status == RBL_OK && reader.kind == RBL_CHUNK_COMPANION && profile->processes.len == first_process) {
        reader.kind = RBL_CHUNK_DATA;
        reader.damaged_bytes = reader.bad_checksums = 0;
        status = read_chunks(&reader, bytes);
    }
    if (status == RBL_OK) status = check_result(&reader, rbl_decoder_finish(reader.decoder, &reader.uncollected));
    if (status == RBL_OK) status = warn_of_damage(&reader, first_process);
    rbl_decoder_free(reader.decoder);
    rbl_buf_free(&reader.body);
    return status;
}

rbl_status rbl_read_rest(rbl_profile *profile, int fd, rbl_buf *bytes, const char *name, rbl_error *error) {
    /* The header comes first, so that a huge or endless foreign file is refused at once. */
    int failure = rbl_file_read(fd, bytes, RBL_HEADER_SIZE);
    if (!failure && is_header(rbl_buf_text(bytes))) failure = rbl_file_read(fd, bytes, MAX_FILE_SIZE + 1);
    if (failure) return rbl_fail_io(error, "read", name, failure);
    if (bytes->len > MAX_FILE_SIZE) return too_large(name, error);
    return rbl_read_bytes(profile, rbl_buf_text(bytes), name, error);
}

rbl_status rbl_read_file(rbl_profile *profile, const char *path, rbl_error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return rbl_fail_io(error, "read", path, errno);
    rbl_buf bytes = {0};
    rbl_status status = rbl_read_rest(profile, fd, &bytes, path, error);
    close(fd);
    rbl_buf_free(&bytes);
    return status;
}
