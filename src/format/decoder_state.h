/* What the decoder's files share: its state, and reads that check their value. After a fault, each read gives a
 * harmless value, and `in.failed` is set. */
#ifndef RBL_FORMAT_DECODER_STATE_H
#define RBL_FORMAT_DECODER_STATE_H

#include "base/hash_map.h"
#include "format/chunk.h"
#include "format/decode_result.h"
#include "profile/profile.h"

typedef struct rbl_decoder rbl_decoder;

typedef enum { STRINGS, MAPPINGS, FUNCTIONS, FRAMES, STACKS, LABELS, TABLES } table_name;

typedef struct {
    rbl_ids ids[TABLES]; /* the profile's id for each of the stream's, from 0 */
    uint32_t next_sequence;
    uint32_t process; /* index + 1, once known */
    bool broken;
} stream;

/* A process's latest summary of its live objects. They are added to the profile once the whole recording is read. */
typedef struct {
    rbl_live_kind kind;
    int64_t time, recorded;
    RBL_VEC(rbl_loss) lost;
    RBL_VEC(rbl_sample) rows; /* their starts count from the process's */
    RBL_VEC(rbl_peak_row) peak;
} live_objects;

struct rbl_decoder {
    rbl_profile *profile;
    RBL_VEC(stream) streams;
    rbl_map stream_by_id, process_by_id, thread_by_id, main_thread_by_pid, wait_by_pair; /* each to index + 1 */
    rbl_map request_by_number;
    rbl_ids stack_depths;
    RBL_VEC(int64_t) progress;  /* for each process, the time up to which its counters are read */
    RBL_VEC(live_objects) live; /* by process */
    size_t entries;

    /* For the current chunk. */
    stream *stream;
    rbl_cursor in;
    rbl_ids run_ends;
    size_t max_held; /* samples, events and raises in memory */
    size_t first_sample, first_raise;
    size_t chunk_sample; /* as `first_sample`, which the section of requests moves on */
    rbl_ids spans;       /* for each of its events, the span's index + 1, or 0 for another kind */
    rbl_decode_result result;
};

static inline void stop(rbl_decoder *decoder, rbl_decode_result why) {
    if (decoder->result == RBL_DECODED) decoder->result = why;
    decoder->in.failed = true;
}

static inline bool require(rbl_decoder *decoder, bool condition) {
    if (!condition) stop(decoder, RBL_DECODE_DAMAGED);
    return !decoder->in.failed;
}

static inline bool allocated(rbl_decoder *decoder, bool success) {
    if (!success) stop(decoder, RBL_DECODE_NO_MEMORY);
    return success;
}

static inline bool within(rbl_decoder *decoder, size_t count, size_t limit) {
    if (count > limit) stop(decoder, RBL_DECODE_TOO_LARGE);
    return !decoder->in.failed;
}

static inline int64_t bounded(rbl_decoder *decoder, int64_t value, int64_t low, int64_t high) {
    return require(decoder, value >= low && value <= high) ? value : rbl_max(low, 0);
}

static inline int64_t read_unsigned(rbl_decoder *decoder, int64_t high) {
    return bounded(decoder, (int64_t)rbl_cursor_varint(&decoder->in), 0, high);
}

static inline uint32_t read_u32(rbl_decoder *decoder) {
    return (uint32_t)read_unsigned(decoder, UINT32_MAX);
}

static inline int64_t read_signed(rbl_decoder *decoder) {
    return bounded(decoder, rbl_cursor_signed(&decoder->in), -RBL_MAX_SUM, RBL_MAX_SUM);
}

static inline int64_t summed(rbl_decoder *decoder, size_t sum, int64_t value) {
    value = bounded(decoder, value, 0, RBL_MAX_SUM - decoder->profile->sums[sum]);
    decoder->profile->sums[sum] += value;
    return value;
}

static inline int64_t read_counter(rbl_decoder *decoder) {
    return summed(decoder, RBL_SUM_COUNTERS, read_unsigned(decoder, RBL_MAX_SUM));
}

static inline uint32_t look_up(rbl_decoder *decoder, table_name table, int64_t id) {
    const rbl_ids *ids = &decoder->stream->ids[table];
    return require(decoder, id >= 0 && (uint64_t)id < ids->len) ? ids->items[id] : 0;
}

static inline uint32_t read_id(rbl_decoder *decoder, table_name table) {
    return look_up(decoder, table, read_u32(decoder));
}

static inline rbl_process *process_of(const rbl_decoder *decoder) {
    return &decoder->profile->processes.items[decoder->stream->process - 1];
}

static inline uint64_t thread_key(const rbl_decoder *decoder, int64_t id) {
    return (uint64_t)decoder->stream->process << 32 | (uint32_t)id;
}

static inline uint32_t find_thread(rbl_decoder *decoder, int64_t id) {
    uint32_t found = rbl_map_get(&decoder->thread_by_id, thread_key(decoder, id));
    return require(decoder, found != 0 && id >= 0 && id <= UINT32_MAX) ? found - 1 : 0;
}

static inline size_t count_held(const rbl_profile *profile) {
    return profile->samples.len + profile->events.len + profile->raises.len;
}

/* Checks a range of a thread's time, widens the thread and its process to hold it, and returns its UTC start. */
static inline int64_t add_time_range(rbl_decoder *decoder, uint32_t index, int64_t start, int64_t length) {
    rbl_profile *profile = decoder->profile;
    require(decoder, start >= 0 && start <= RBL_MAX_SUM - length);
    if (!within(decoder, count_held(profile) + 1, decoder->max_held)) return 0;
    rbl_process *process = process_of(decoder);
    rbl_thread *thread = &profile->threads.items[index];
    start += process->start;
    thread->start = rbl_min(thread->start, start);
    thread->end = rbl_max(thread->end, start + length);
    process->end = rbl_max(process->end, start + length);
    return start;
}

static inline rbl_labels_id add_label(rbl_decoder *decoder, rbl_labels_id rest, rbl_string_id key,
                                      rbl_string_id value) {
    rbl_tables *tables = &decoder->profile->tables;
    size_t count = 1;
    for (rbl_labels_id at = rest; at; at = rbl_label_at(tables, at)->rest, count++) {
        require(decoder, rbl_label_at(tables, at)->key != key);
    }
    return within(decoder, count, RBL_MAX_LABELS) ? rbl_intern_label(tables, rest, key, value) : 0;
}

static inline live_objects *live_of(rbl_decoder *decoder) {
    bool found = require(decoder, decoder->profile->mode == RBL_MODE_RETAINED) &&
                 allocated(decoder, RBL_VEC_EXTEND(&decoder->live, decoder->stream->process));
    return found ? &decoder->live.items[decoder->stream->process - 1] : NULL;
}

/* The sections in table_sections.c. */
void rbl_decode_strings(rbl_decoder *decoder);
void rbl_decode_mappings(rbl_decoder *decoder);
void rbl_decode_functions(rbl_decoder *decoder);
void rbl_decode_frames(rbl_decoder *decoder);
void rbl_decode_stacks(rbl_decoder *decoder);
void rbl_decode_labels(rbl_decoder *decoder);

/* The sections in retained_sections.c. */
void rbl_decode_sample_holders(rbl_decoder *decoder);
void rbl_decode_row_holders(rbl_decoder *decoder);
void rbl_decode_peak(rbl_decoder *decoder);
void rbl_decode_walk(rbl_decoder *decoder);

/* The sections in request_sections.c. */
void rbl_decode_requests(rbl_decoder *decoder);
void rbl_decode_sample_requests(rbl_decoder *decoder);
void rbl_decode_span_sites(rbl_decoder *decoder);
void rbl_decode_raise_requests(rbl_decoder *decoder);
void rbl_decode_request_objects(rbl_decoder *decoder);

/* The section in memory_sections.c. */
void rbl_decode_memory(rbl_decoder *decoder);

#endif
