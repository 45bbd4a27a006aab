/* The outer layer of a recording: its header, and checksummed, compressed chunks.
 * See docs/internals/recording-format.md. */
#ifndef RBL_FORMAT_CHUNK_H
#define RBL_FORMAT_CHUNK_H

#include "base/byte_buffer.h"

#define RBL_MAGIC "\x89RBL\r\n\x1A\n"

enum {
    RBL_FORMAT_VERSION = 1,
    RBL_MAGIC_SIZE = 8,
    RBL_HEADER_SIZE = 12,
    RBL_CHUNK_HEADER_SIZE = 33,
    RBL_CHUNK_MAX = 64 << 20, /* bytes, once unpacked */
};

/* A companion chunk is a data chunk of the allocations that were recorded beside time. summary_chunk.h has the
 * third kind. */
enum { RBL_CHUNK_DATA = 1, RBL_CHUNK_COMPANION, RBL_CHUNK_SUMMARY };

/* A data chunk is a run of sections in this order. */
typedef enum {
    RBL_SECTION_STRINGS = 1,
    RBL_SECTION_MAPPINGS,
    RBL_SECTION_FUNCTIONS,
    RBL_SECTION_FRAMES,
    RBL_SECTION_STACKS,
    RBL_SECTION_LABELS,
    RBL_SECTION_PROCESS,
    RBL_SECTION_THREADS,
    RBL_SECTION_SAMPLES,
    RBL_SECTION_EVENTS,
    RBL_SECTION_STATES,
    RBL_SECTION_PROGRESS,
    RBL_SECTION_WAITS,
    RBL_SECTION_THROTTLING,
    RBL_SECTION_FINGERPRINTS,
    RBL_SECTION_INTERVAL,
    RBL_SECTION_LIVE,
    RBL_SECTION_RAISES,
    RBL_SECTION_REQUESTS,
    RBL_SECTION_SAMPLE_REQUESTS,
    RBL_SECTION_SPAN_SITES,
    RBL_SECTION_RAISE_REQUESTS,
    RBL_SECTION_LOCK_WAITS,
    RBL_SECTION_SAMPLE_HOLDERS = 30,
    RBL_SECTION_ROW_HOLDERS,
    RBL_SECTION_PEAK,
    RBL_SECTION_WALK,
    RBL_SECTION_MEMORY = 35,
    RBL_SECTION_REQUEST_OBJECTS,
    RBL_SECTIONS,
} rbl_section;

/* A sample begins with its state and these flags, which say what follows. */
enum {
    RBL_SAMPLE_STATE = 7,
    RBL_SAMPLE_THREAD = 1 << 3,
    RBL_SAMPLE_STACK = 1 << 4,
    RBL_SAMPLE_LENGTH = 1 << 5,
    RBL_SAMPLE_CPU = 1 << 6,
    RBL_SAMPLE_GAP = 1 << 7,
    RBL_SAMPLE_LABELS = 1 << 8,
    RBL_SAMPLE_FIBER = 1 << 9,
    RBL_SAMPLE_CLASS = 1 << 10,
    RBL_SAMPLE_COUNTS = 1 << 11,
    RBL_SAMPLE_KNOWN = (1 << 12) - 1,
};

enum { RBL_REQUEST_IS_JOB = 1, RBL_REQUEST_HAS_ENDED = 2 };

enum { RBL_THREAD_MAIN = 1, RBL_THREAD_FOCUS = 2, RBL_THREAD_FIBER_WAITS = 4 };

typedef struct {
    uint8_t kind;
    uint64_t stream;   /* chunks of one stream share tables; processes append their streams to one file */
    uint32_t sequence; /* from 0 within the stream */
    uint32_t size;     /* of the body once unpacked */
    rbl_text packed;
} rbl_chunk;

void rbl_header_put(rbl_buf *out);

/* Whether `bytes` begins with a whole header. */
bool rbl_is_header(rbl_text bytes);

/* `bytes` holds RBL_HEADER_SIZE bytes that begin with the magic. */
uint32_t rbl_header_version(const uint8_t *bytes);

/* Keeps zlib's state between chunks. */
typedef struct rbl_deflater rbl_deflater;

rbl_deflater *rbl_deflater_new(void);
void rbl_deflater_free(rbl_deflater *deflater);

/* Appends a chunk with `body`; only the kind, stream and sequence of `chunk` are used. */
bool rbl_chunk_put(rbl_deflater *deflater, rbl_buf *out, const rbl_chunk *chunk, rbl_text body);

typedef enum { RBL_CHUNK_FOUND, RBL_CHUNK_CUT, RBL_CHUNK_DAMAGED } rbl_chunk_result;

/* Reads the RBL_CHUNK_HEADER_SIZE bytes at `head`. False if they are no chunk's header. */
bool rbl_chunk_parse_header(const uint8_t *head, rbl_chunk *chunk);

/* Looks for a whole chunk, with a right checksum, at the start of `bytes`. */
rbl_chunk_result rbl_chunk_parse(rbl_text bytes, rbl_chunk *chunk);

/* How far into `bytes`, past its first byte, the next chunk or header might begin. */
size_t rbl_chunk_skip(rbl_text bytes);

/* Replaces the contents of `body`. False when the chunk is damaged, or when `body->failed`. */
bool rbl_chunk_unpack(const rbl_chunk *chunk, rbl_buf *body);

/* The first such section of an unpacked body; empty if there is none. */
rbl_cursor rbl_chunk_section(rbl_text body, rbl_section wanted);

#endif
