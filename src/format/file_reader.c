#include "format/file_reader.h"

#include "base/cancellation.h"
#include "base/clock.h"
#include "base/file_io.h"
#include "base/text.h"
#include "format/chunk_batch.h"
#include "format/decoder.h"
#include "profile/folding.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* So that an endless input ends. */
#define MAX_DAMAGED_SIZE ((size_t)2 << 30)

/* A file is read in pieces of this size, and its chunks are unpacked in batches of that. */
enum { READ_SIZE = 1 << 20, BATCH_SIZE = 4 << 20, BATCH_CHUNKS = 4096 };

/* Each half-written chunk costs one wasted checksum, so reading stops after this many. */
enum { MAX_BAD_CHECKSUMS = 64 };

typedef struct {
    rbl_profile *profile;
    const char *name;
    rbl_error *error;
    rbl_decoder *decoder;
    uint8_t kind;  /* of the chunks to read */
    rbl_text rest; /* read, and not yet parsed */
    int fd;
    rbl_buf *buffer; /* holds `rest`; NULL if that is the whole recording */
    off_t origin;    /* of the recording in `fd`, or -1 for a pipe */
    bool ended;      /* nothing follows `rest` */
    RBL_VEC(rbl_chunk) batch;
    rbl_status status; /* of the batch */
    size_t first_process;
    uint64_t unpacked;
    size_t damaged_bytes, bad_checksums, unusable_chunks;
    bool cut;
    rbl_uncollected uncollected;
} file_reader;

static rbl_status too_large(const char *name, rbl_error *error) {
    return rbl_fail(error, RBL_BAD_INPUT,
                    "%s is past the reader's limits (%d samples, in a timeline or from a small file; %d frames in a "
                    "stack). Read fewer files, or record with a longer interval.",
                    name, RBL_MAX_SAMPLES, RBL_MAX_DEPTH);
}

static rbl_status check_header(rbl_text bytes, const char *name, rbl_error *error) {
    if (bytes.len == 0)
        return rbl_fail(error, RBL_BAD_INPUT, "%s is empty. Record it again with 'rblens record'.", name);
    if (rbl_is_header(bytes)) {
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
    if (result == RBL_DECODE_NO_MEMORY) return rbl_fail_memory(reader->error);
    if (result == RBL_DECODE_TOO_LARGE) return too_large(reader->name, reader->error);
    if (result == RBL_DECODE_OTHER_MODE) {
        return rbl_fail(reader->error, RBL_UNSUPPORTED,
                        "cannot merge %s: it is not in %s mode like what came before it. Read each mode separately.",
                        reader->name, rbl_mode_name(reader->profile->mode));
    }
    if (result != RBL_DECODED) reader->unusable_chunks++;
    return RBL_OK;
}

static bool is_wanted(const rbl_reading *reading, int64_t start, int64_t length) {
    return start <= reading->to && start + length >= reading->from;
}

/* A thread's place comes from its first sample that has a Ruby root, so that one is kept wherever it lies. */
static bool is_first_root(rbl_profile *profile, const rbl_sample *sample) {
    rbl_thread *thread = &profile->threads.items[sample->thread];
    bool dropped = profile->chosen_mode == RBL_MODE_CPU && !sample->values[RBL_VALUE_CPU];
    if (thread->has_root || sample->fiber || dropped) return false;
    for (rbl_stack_id at = sample->stack; at; at = rbl_stack_at(&profile->tables, at)->parent) {
        const rbl_function *function = rbl_function_at(&profile->tables, rbl_stack_function(&profile->tables, at));
        if (function->kind != RBL_KIND_NATIVE) thread->has_root = function->file;
    }
    return thread->has_root;
}

/* Removes the unwanted among the samples and spans from these indexes on. */
static void skip_unwanted(rbl_profile *profile, size_t samples, size_t spans) {
    for (size_t i = samples; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        if (is_first_root(profile, sample) || is_wanted(&profile->reading, sample->start, sample->length))
            profile->samples.items[samples++] = *sample;
    }
    profile->samples.len = samples;
    for (size_t i = spans; i < profile->events.len; i++) {
        const rbl_event *span = &profile->events.items[i];
        if (is_wanted(&profile->reading, span->start, span->length)) profile->events.items[spans++] = *span;
    }
    profile->events.len = spans;
}

static rbl_decode_result decode(file_reader *reader, const rbl_chunk *chunk, const rbl_buf *body) {
    rbl_profile *profile = reader->profile;
    rbl_reading *reading = &profile->reading;
    if (rbl_cancelled() || (body && body->failed)) return RBL_DECODE_NO_MEMORY;
    reader->unpacked += chunk->size;
    reading->bytes += RBL_CHUNK_HEADER_SIZE + chunk->packed.len;
    if (reader->unpacked > RBL_FREE_UNPACKED + RBL_MAX_EXPANSION * reading->bytes) return RBL_DECODE_TOO_LARGE;
    if (!body) return RBL_DECODE_DAMAGED;
    size_t before = profile->samples.len;
    size_t spans = profile->events.len;
    rbl_decode_result result = rbl_decoder_chunk(reader->decoder, chunk, rbl_buf_text(body));
    reading->samples += profile->samples.len - before;
    reading->spans += profile->events.len - spans;
    if (reading->skips) skip_unwanted(profile, before, spans);
    return result == RBL_DECODE_TOO_LARGE || rbl_profile_spill(profile) ? result : RBL_DECODE_NO_MEMORY;
}

static bool use_chunk(void *context, const rbl_chunk *chunk, const rbl_buf *body) {
    file_reader *reader = context;
    reader->status = check_result(reader, decode(reader, chunk, body));
    return reader->status == RBL_OK;
}

/* Reads `chunk`, which is at the start of `rest`, and the whole chunks that follow it. */
static rbl_status read_batch(file_reader *reader, rbl_chunk chunk) {
    const rbl_reading *reading = &reader->profile->reading;
    size_t size = 0;
    reader->batch.len = 0;
    reader->cut = false;
    do {
        reader->rest = rbl_text_after(reader->rest, RBL_CHUNK_HEADER_SIZE + chunk.packed.len);
        if (chunk.kind != reader->kind) continue;
        if (!RBL_VEC_PUSH(&reader->batch, chunk)) return rbl_fail_memory(reader->error);
        size += chunk.size;
    } while (size < BATCH_SIZE && reader->batch.len < BATCH_CHUNKS &&
             rbl_chunk_parse(reader->rest, &chunk) == RBL_CHUNK_FOUND);
    if (!rbl_chunks_unpack(reader->batch.items, reader->batch.len, reading->helpers, use_chunk, reader))
        return rbl_fail_memory(reader->error);
    if (reading->progress) reading->progress(reading->context, reading);
    return reader->status;
}

static bool found_no_companion(const file_reader *reader) {
    return reader->kind == RBL_CHUNK_COMPANION && reader->profile->processes.len == reader->first_process;
}

/* A pipe's bytes are kept for as long as they may have to be parsed again. */
static rbl_status read_more(file_reader *reader) {
    rbl_buf *buffer = reader->buffer;
    size_t parsed = buffer->len - reader->rest.len;
    if (parsed && (reader->origin >= 0 || !found_no_companion(reader))) {
        memmove(buffer->items, reader->rest.bytes, buffer->len = reader->rest.len);
        parsed = 0;
    }
    size_t wanted = buffer->len + READ_SIZE;
    int failure = rbl_file_read(reader->fd, buffer, wanted);
    if (failure) return rbl_fail_io(reader->error, "read", reader->name, failure);
    reader->ended = buffer->len < wanted;
    reader->rest = rbl_text_after(rbl_buf_text(buffer), parsed);
    return RBL_OK;
}

/* Another process may have appended whole chunks after a broken one, so reading goes on past damage. */
static rbl_status read_next(file_reader *reader) {
    rbl_text rest = reader->rest;
    rbl_chunk chunk;
    rbl_chunk_result result = RBL_CHUNK_DAMAGED;
    bool trusted = reader->bad_checksums <= MAX_BAD_CHECKSUMS;
    if (trusted) result = rbl_chunk_parse(rest, &chunk);
    if (!reader->ended && (rest.len < RBL_CHUNK_HEADER_SIZE || result == RBL_CHUNK_CUT)) return read_more(reader);
    if (result == RBL_CHUNK_FOUND) return read_batch(reader, chunk);
    if (trusted && rbl_is_header(rest)) {
        rbl_decoder_next_recording(reader->decoder);
        reader->rest = rbl_text_after(rest, RBL_HEADER_SIZE);
        return check_header(rest, reader->name, reader->error);
    }
    if (trusted && chunk.packed.len > 0) reader->bad_checksums++;
    size_t step = trusted ? rbl_chunk_skip(rest) : rest.len;
    reader->cut |= result == RBL_CHUNK_CUT;
    reader->damaged_bytes += step;
    reader->rest = rbl_text_after(rest, step);
    return reader->damaged_bytes > MAX_DAMAGED_SIZE ? too_large(reader->name, reader->error) : RBL_OK;
}

static rbl_status read_chunks(file_reader *reader) {
    rbl_status status = RBL_OK;
    while (status == RBL_OK && (reader->rest.len > 0 || !reader->ended)) status = read_next(reader);
    return status;
}

/* A recording without companion chunks may be in alloc mode itself. `start` is all of it, if there is no buffer. */
static rbl_status read_again(file_reader *reader, rbl_text start) {
    if (reader->buffer && reader->origin >= 0) {
        if (lseek(reader->fd, reader->origin, SEEK_SET) < 0)
            return rbl_fail_io(reader->error, "read", reader->name, errno);
        reader->buffer->len = 0;
        reader->ended = false;
    }
    reader->rest = reader->buffer ? rbl_buf_text(reader->buffer) : start;
    reader->kind = RBL_CHUNK_DATA;
    reader->damaged_bytes = reader->bad_checksums = 0;
    return read_chunks(reader);
}

static rbl_status warn_of_damage(const file_reader *reader) {
    rbl_profile *profile = reader->profile;
    size_t first_process = reader->first_process;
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

static rbl_status read_recording(file_reader *reader) {
    rbl_profile *profile = reader->profile;
    rbl_text start = reader->rest;
    rbl_status status = check_header(start, reader->name, reader->error);
    if (status != RBL_OK) return status;

    reader->first_process = profile->processes.len;
    reader->decoder = rbl_decoder_new(profile);
    reader->kind = profile->chosen_mode == RBL_MODE_ALLOC ? RBL_CHUNK_COMPANION : RBL_CHUNK_DATA;
    status = reader->decoder ? read_chunks(reader) : rbl_fail_memory(reader->error);
    if (status == RBL_OK && found_no_companion(reader)) status = read_again(reader, start);
    if (status == RBL_OK) status = check_result(reader, rbl_decoder_finish(reader->decoder, &reader->uncollected));
    if (status == RBL_OK) status = warn_of_damage(reader);
    rbl_decoder_free(reader->decoder);
    RBL_VEC_FREE(&reader->batch);
    return status;
}

rbl_status rbl_read_bytes(rbl_profile *profile, rbl_text bytes, const char *name, rbl_error *error) {
    return read_recording(
        &(file_reader){.profile = profile, .name = name, .error = error, .rest = bytes, .ended = true});
}

rbl_status rbl_read_rest(rbl_profile *profile, int fd, rbl_buf *bytes, const char *name, rbl_error *error) {
    /* The header comes first, so that a huge or endless foreign file is refused at once. */
    int failure = rbl_file_read(fd, bytes, RBL_HEADER_SIZE);
    if (failure) return rbl_fail_io(error, "read", name, failure);
    file_reader reader = {
        .profile = profile, .name = name, .error = error, .rest = rbl_buf_text(bytes), .fd = fd, .buffer = bytes};
    reader.origin = (off_t)rbl_max(lseek(fd, 0, SEEK_CUR) - (off_t)bytes->len, -1);
    return read_recording(&reader);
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
