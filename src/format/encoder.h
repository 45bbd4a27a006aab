/* Encodes one process's samples as chunk bodies. It writes each table entry once, when a sample first needs it, so
 * several encoders can share an engine's tables. It does no I/O and no compression, and is not signal-safe.
 *
 * Times are nanoseconds since the process's start. Threads are named by their `id`, and must be described before the
 * chunk that uses them is taken. Requests are named by their `number`. */
#ifndef RBL_FORMAT_ENCODER_H
#define RBL_FORMAT_ENCODER_H

#include "format/chunk.h"
#include "profile/profile.h"

typedef struct rbl_encoder rbl_encoder;

/* What a recording says about its process. The encoder copies it. */
typedef struct {
    uint64_t id;   /* random: it distinguishes this recorder's streams from all others */
    int64_t epoch; /* UTC nanoseconds of time 0 */
    int64_t interval;
    rbl_mode mode;
    bool companion; /* its chunks are RBL_CHUNK_COMPANION */
    uint32_t pid, parent_pid;
    /* Keys and values in turn, each as rbl_buf_put_text writes it. */
    rbl_text attributes, metadata;
} rbl_origin;

/* Adds a key and its value to the attributes of an origin. */
void rbl_put_attribute(rbl_buf *attributes, const char *key, const char *value);

/* The same for a number. */
void rbl_put_number(rbl_buf *attributes, const char *key, uint64_t value);

/* What happened since the last chunk. */
typedef struct {
    int64_t until; /* the recording is complete up to here */
    int64_t expected, recorded, cost;
    const char *const *reasons;
    const int64_t *lost; /* ticks, for each of the reasons */
    size_t reason_count;
    bool finished;
} rbl_progress;

/* Describes the objects that were alive at one moment. It replaces the previous summary. */
typedef struct {
    rbl_live_kind kind;
    bool anew; /* the earlier rows are dropped */
    int64_t time, recorded;
    const char *const *reasons;
    const int64_t *lost; /* samples, for each of the reasons */
    size_t reason_count;
} rbl_live_summary;

/* A request or a job as it stands. A later record with the same number replaces it. */
typedef struct {
    int64_t start;   /* negative if it began before the process was watched */
    int64_t length;  /* once it has ended */
    int64_t objects; /* the same, if `counted` */
    uint32_t number, outer, thread;
    uint32_t kind; /* an rbl_request_kind */
    rbl_string_id name, status;
    rbl_labels_id labels; /* with the name that it began with */
    rbl_text id;          /* not interned, since no two are alike */
    bool ended;
    uint8_t counted; /* an rbl_object_count */
} rbl_request_record;

/* `tables` must outlive the encoder. NULL when memory runs out. */
rbl_encoder *rbl_encoder_new(const rbl_tables *tables, const rbl_origin *origin);
void rbl_encoder_free(rbl_encoder *encoder);

/* Describes a thread, or describes it again with a new name. Its `process`, times and states are not used. */
void rbl_encoder_thread(rbl_encoder *encoder, const rbl_thread *thread);

void rbl_encoder_sample(rbl_encoder *encoder, const rbl_sample *sample);
void rbl_encoder_event(rbl_encoder *encoder, const rbl_event *event);
void rbl_encoder_raise(rbl_encoder *encoder, const rbl_raise *raised);
void rbl_encoder_request(rbl_encoder *encoder, const rbl_request_record *request);
void rbl_encoder_memory(rbl_encoder *encoder, const rbl_memory_reading *reading);

/* Write the summary at most once in a chunk, and then the rows that have changed. Rows are numbered from 1, in the
 * order of first use. */
void rbl_encoder_live(rbl_encoder *encoder, const rbl_live_summary *summary);
void rbl_encoder_live_row(rbl_encoder *encoder, uint32_t row, const rbl_sample *sample);

/* Each of these replaces the earlier one, and is written at most once in a chunk. The rows' own times are not used. */
void rbl_encoder_peak(rbl_encoder *encoder, int64_t time, int64_t bytes, const rbl_peak_row *rows, size_t count);
void rbl_encoder_walk(rbl_encoder *encoder, const rbl_walk_summary *walk);

/* Adds to a thread's time in each state. */
void rbl_encoder_states(rbl_encoder *encoder, uint32_t thread, const int64_t states[RBL_STATES]);

/* `holder` is 0 for the holders that were not counted separately. */
void rbl_encoder_wait(rbl_encoder *encoder, uint32_t waiter, uint32_t holder, int64_t time);
void rbl_encoder_lock_wait(rbl_encoder *encoder, const rbl_lock_wait *wait);

/* Appends to `files` the source files first named by a function since the last call: each a varint, its id in the
 * stream, and a text. */
void rbl_encoder_take_files(rbl_encoder *encoder, rbl_buf *files);

/* These add the last sections, in this order, to a body that was taken. They need no tables. */
void rbl_put_throttling(rbl_buf *body, rbl_throttling throttling);
void rbl_put_fingerprints(rbl_buf *body, const rbl_fingerprint *fingerprints, size_t count);
void rbl_put_interval(rbl_buf *body, int64_t interval);

/* The bytes that wait to be taken. */
size_t rbl_encoder_size(const rbl_encoder *encoder);

/* Moves all that was written into `body`, and describes the chunk for rbl_chunk_put. If memory ran out since the
 * last chunk this is false, and the caller must restart the encoder. */
bool rbl_encoder_take(rbl_encoder *encoder, const rbl_progress *progress, rbl_chunk *chunk, rbl_buf *body);

/* Begins a stream that depends on no earlier chunk: after the tables were replaced, or a chunk was dropped.
 * Threads must be described again. */
void rbl_encoder_restart(rbl_encoder *encoder);

#endif
