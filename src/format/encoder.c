#include "format/encoder.h"

#include "base/text.h"

#include <stdio.h>

/* The ids that a stream has given to the entries of one table. */
typedef struct {
    rbl_ids ids;
    uint32_t last;
} numbering;

typedef enum { STRINGS, MAPPINGS, FUNCTIONS, FRAMES, STACKS, LABELS, NUMBERINGS } numbering_name;

struct rbl_encoder {
    const rbl_tables *tables;
    uint64_t id;
    uint8_t chunk_kind;
    rbl_buf process; /* the section that opens each stream */
    int64_t interval;
    uint32_t generation, sequence;
    numbering numberings[NUMBERINGS];
    rbl_buf sections[RBL_SECTIONS];
    rbl_ids chain;
    rbl_buf files;
    bool failed;

    /* Entries are written as differences from these, which start from zero in each chunk. */
    struct {
        rbl_sample sample;
        rbl_memory_reading memory;
        int64_t event_start, raise_start, request_start;
        uint32_t event_request, raise_request, request, counted_request;
        uint32_t unchanged; /* samples since the request last changed */
        uint32_t unheld;    /* samples since the last with a holder */
        bool other_runs;    /* a run of stacks was defined for something other than a sample */
        uint32_t function_name, highest_function, highest_frame, states_thread;
    } last;
};

static uint32_t known(const rbl_encoder *encoder, numbering_name name, uint32_t id) {
    const rbl_ids *ids = &encoder->numberings[name].ids;
    return id < ids->len ? ids->items[id] : 0;
}

static uint32_t assign(rbl_encoder *encoder, numbering_name name, uint32_t id) {
    numbering *table = &encoder->numberings[name];
    if (RBL_VEC_EXTEND(&table->ids, (size_t)id + 1)) {
        table->ids.items[id] = table->last + 1;
    } else {
        encoder->failed = true;
    }
    return ++table->last;
}

/* Entries mostly refer to what was defined just before them, so references count back from the newest. */
static void put_recent(rbl_encoder *encoder, rbl_buf *out, numbering_name name, uint32_t id) {
    rbl_buf_varint(out, encoder->numberings[name].last - id);
}

static uint32_t define_string(rbl_encoder *encoder, rbl_string_id id) {
    if (!id || known(encoder, STRINGS, id)) return known(encoder, STRINGS, id);
    rbl_buf_put_text(&encoder->sections[RBL_SECTION_STRINGS], rbl_string_at(encoder->tables, id));
    return assign(encoder, STRINGS, id);
}

static uint32_t define_mapping(rbl_encoder *encoder, rbl_mapping_id id) {
    if (!id || known(encoder, MAPPINGS, id)) return known(encoder, MAPPINGS, id);
    const rbl_mapping *mapping = rbl_mapping_at(encoder->tables, id);
    rbl_buf *out = &encoder->sections[RBL_SECTION_MAPPINGS];
    rbl_buf_varint(out, define_string(encoder, mapping->path));
    rbl_buf_varint(out, define_string(encoder, mapping->build_id));
    rbl_buf_varint(out, mapping->start);
    rbl_buf_varint(out, mapping->end);
    rbl_buf_varint(out, mapping->offset);
    return assign(encoder, MAPPINGS, id);
}

static uint32_t define_function(rbl_encoder *encoder, rbl_function_id id) {
    if (known(encoder, FUNCTIONS, id)) return known(encoder, FUNCTIONS, id);
    const rbl_function *function = rbl_function_at(encoder->tables, id);
    rbl_buf *out = &encoder->sections[RBL_SECTION_FUNCTIONS];
    uint32_t name = define_string(encoder, function->name);
    rbl_buf_signed(out, (int64_t)name - encoder->last.function_name);
    encoder->last.function_name = name;
    bool new_file = function->file && !known(encoder, STRINGS, function->file);
    rbl_buf_varint(out, define_string(encoder, function->file));
    if (new_file) {
        rbl_buf_varint(&encoder->files, known(encoder, STRINGS, function->file));
        rbl_buf_put_text(&encoder->files, rbl_string_at(encoder->tables, function->file));
    }
    rbl_buf_signed(out, function->line);
    rbl_buf_varint(out, function->kind);
    return assign(encoder, FUNCTIONS, id);
}

/* A reference is 0 for the entry after the highest that this chunk has referred to, which is the common case. */
static void put_next(rbl_buf *out, uint32_t id, uint32_t *highest) {
    rbl_buf_varint(out, id == *highest + 1 ? 0 : id);
    if (id > *highest) *highest = id;
}

static uint32_t define_frame(rbl_encoder *encoder, rbl_frame_id id) {
    if (known(encoder, FRAMES, id)) return known(encoder, FRAMES, id);
    const rbl_frame *frame = rbl_frame_at(encoder->tables, id);
    rbl_buf *out = &encoder->sections[RBL_SECTION_FRAMES];
    bool native = frame->mapping || frame->inlined || frame->address;
    put_next(out, define_function(encoder, frame->function), &encoder->last.highest_function);
    rbl_buf_signed(out, ((int64_t)frame->line - rbl_function_at(encoder->tables, frame->function)->line) * 2 + native);
    if (native) {
        rbl_buf_varint(out, define_mapping(encoder, frame->mapping));
        rbl_buf_varint(out, frame->inlined);
        rbl_buf_varint(out, frame->address);
    }
    return assign(encoder, FRAMES, id);
}

/* Writes the part of the stack that is new as one run. */
static uint32_t define_stack(rbl_encoder *encoder, rbl_stack_id id) {
    rbl_ids *chain = &encoder->chain;
    for (; id && !known(encoder, STACKS, id); id = rbl_stack_at(encoder->tables, id)->parent) {
        if (!RBL_VEC_PUSH(chain, id)) encoder->failed = true;
    }
    uint32_t defined = known(encoder, STACKS, id);
    if (chain->len == 0) return defined;

    rbl_buf *out = &encoder->sections[RBL_SECTION_STACKS];
    put_recent(encoder, out, STACKS, defined);
    rbl_buf_varint(out, chain->len);
    while (chain->len > 0) {
        id = chain->items[--chain->len];
        put_next(out, define_frame(encoder, rbl_stack_at(encoder->tables, id)->frame), &encoder->last.highest_frame);
        defined = assign(encoder, STACKS, id);
    }
    return defined;
}

static uint32_t define_labels(rbl_encoder *encoder, rbl_labels_id id) {
    rbl_ids *chain = &encoder->chain;
    for (; id && !known(encoder, LABELS, id); id = rbl_label_at(encoder->tables, id)->rest) {
        if (!RBL_VEC_PUSH(chain, id)) encoder->failed = true;
    }
    uint32_t defined = known(encoder, LABELS, id);
    rbl_buf *out = &encoder->sections[RBL_SECTION_LABELS];
    while (chain->len > 0) {
        id = chain->items[--chain->len];
        const rbl_label *label = rbl_label_at(encoder->tables, id);
        rbl_buf_varint(out, defined);
        rbl_buf_varint(out, define_string(encoder, label->key));
        rbl_buf_varint(out, define_string(encoder, label->value));
        defined = assign(encoder, LABELS, id);
    }
    return defined;
}

rbl_encoder *rbl_encoder_new(const rbl_tables *tables, const rbl_origin *origin) {
    rbl_encoder *encoder = calloc(1, sizeof *encoder);
    if (!encoder) return NULL;
    encoder->tables = tables;
    encoder->id = origin->id;
    encoder->chunk_kind = origin->companion ? RBL_CHUNK_COMPANION : RBL_CHUNK_DATA;
    encoder->interval = origin->interval;
    rbl_buf *out = &encoder->process;
    rbl_buf_varint(out, origin->id);
    rbl_buf_varint(out, (uint64_t)origin->epoch);
    rbl_buf_varint(out, (uint64_t)origin->interval);
    rbl_buf_varint(out, origin->mode);
    rbl_buf_varint(out, origin->pid);
    rbl_buf_varint(out, origin->parent_pid);
    rbl_buf_put_text(out, origin->attributes);
    rbl_buf_put_text(out, origin->metadata);
    if (out->failed) {
        rbl_encoder_free(encoder);
        return NULL;
    }
    rbl_encoder_restart(encoder);
    return encoder;
}

static void reset(rbl_encoder *encoder) {
    for (size_t i = 0; i < NUMBERINGS; i++) {
        RBL_VEC_FREE(&encoder->numberings[i].ids);
        encoder->numberings[i].last = 0;
    }
    for (size_t i = 0; i < RBL_SECTIONS; i++) rbl_buf_free(&encoder->sections[i]);
    rbl_buf_free(&encoder->files);
    memset(&encoder->last, 0, sizeof encoder->last);
}

void rbl_encoder_restart(rbl_encoder *encoder) {
    reset(encoder);
    encoder->generation++;
    encoder->sequence = 0;
    encoder->failed = false;
    rbl_buf_put(&encoder->sections[RBL_SECTION_PROCESS], encoder->process.items, encoder->process.len);
}

void rbl_encoder_free(rbl_encoder *encoder) {
    if (!encoder) return;
    reset(encoder);
    rbl_buf_free(&encoder->process);
    RBL_VEC_FREE(&encoder->chain);
    free(encoder);
}

void rbl_encoder_thread(rbl_encoder *encoder, const rbl_thread *thread) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_THREADS];
    rbl_buf_varint(out, thread->id);
    rbl_buf_varint(out, thread->tid);
    rbl_buf_varint(out, thread->ractor);
    rbl_buf_varint(out, (thread->main ? RBL_THREAD_MAIN : 0) | (thread->focus ? RBL_THREAD_FOCUS : 0) |
                            (thread->fiber_waits ? RBL_THREAD_FIBER_WAITS : 0));
    rbl_buf_varint(out, define_string(encoder, thread->name));
}

/* Most times are whole intervals, and then take one byte. */
static void put_time(const rbl_encoder *encoder, rbl_buf *out, int64_t time) {
    bool whole = encoder->interval > 0 && time % encoder->interval == 0;
    rbl_buf_signed(out, whole ? time / encoder->interval * 2 : time * 2 + 1);
}

static unsigned sample_flags(const rbl_sample *sample, const rbl_sample *last) {
    unsigned flags = sample->state;
    if (sample->thread != last->thread) flags |= RBL_SAMPLE_THREAD;
    if (sample->stack != last->stack) flags |= RBL_SAMPLE_STACK;
    if (sample->length != last->length) flags |= RBL_SAMPLE_LENGTH;
    if (sample->values[RBL_VALUE_CPU]) flags |= RBL_SAMPLE_CPU;
    if (sample->start != last->start + last->length) flags |= RBL_SAMPLE_GAP;
    if (sample->labels != last->labels) flags |= RBL_SAMPLE_LABELS;
    if (sample->fiber != last->fiber) flags |= RBL_SAMPLE_FIBER;
    if (sample->class_name != last->class_name) flags |= RBL_SAMPLE_CLASS;
    for (int value = RBL_VALUE_OBJECTS; value < RBL_VALUES; value++) {
        if (sample->values[value]) flags |= RBL_SAMPLE_COUNTS;
    }
    return flags;
}

void rbl_encoder_sample(rbl_encoder *encoder, const rbl_sample *sample) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_SAMPLES];
    const rbl_sample *last = &encoder->last.sample;
    unsigned flags = sample_flags(sample, last);
    rbl_buf_varint(out, flags);
    if (flags & RBL_SAMPLE_THREAD) rbl_buf_signed(out, (int64_t)sample->thread - last->thread);
    if (flags & RBL_SAMPLE_STACK) {
        /* A stack that this sample defines ends the next run, so its id need not be written. */
        uint32_t before = encoder->numberings[STACKS].last;
        uint32_t stack = define_stack(encoder, sample->stack);
        rbl_buf_varint(out, stack > before && !encoder->last.other_runs ? 0 : stack);
    }
    if (flags & RBL_SAMPLE_LENGTH) put_time(encoder, out, sample->length);
    if (flags & RBL_SAMPLE_CPU) rbl_buf_signed(out, sample->length - sample->values[RBL_VALUE_CPU]);
    if (flags & RBL_SAMPLE_GAP) put_time(encoder, out, sample->start - (last->start + last->length));
    if (flags & RBL_SAMPLE_LABELS) rbl_buf_varint(out, define_labels(encoder, sample->labels));
    if (flags & RBL_SAMPLE_FIBER) rbl_buf_varint(out, sample->fiber);
    if (flags & RBL_SAMPLE_CLASS) rbl_buf_varint(out, define_string(encoder, sample->class_name));
    for (int value = RBL_VALUE_OBJECTS; value < RBL_VALUES && (flags & RBL_SAMPLE_COUNTS); value++) {
        rbl_buf_varint(out, (uint64_t)sample->values[value]);
    }
    if (sample->request != last->request) {
        rbl_buf *requests = &encoder->sections[RBL_SECTION_SAMPLE_REQUESTS];
        rbl_buf_varint(requests, encoder->last.unchanged);
        rbl_buf_varint(requests, sample->request);
        encoder->last.unchanged = 0;
    }
    if (sample->holder) {
        rbl_buf_varint(&encoder->sections[RBL_SECTION_SAMPLE_HOLDERS], encoder->last.unheld);
        rbl_buf_varint(&encoder->sections[RBL_SECTION_SAMPLE_HOLDERS], define_string(encoder, sample->holder));
    }
    encoder->last.unheld = sample->holder ? 0 : encoder->last.unheld + 1;
    encoder->last.unchanged++;
    encoder->last.sample = *sample;
}

static uint32_t define_other_stack(rbl_encoder *encoder, rbl_stack_id id) {
    encoder->last.other_runs |= id && !known(encoder, STACKS, id);
    return define_stack(encoder, id);
}

static void put_delta(rbl_buf *out, uint32_t value, uint32_t *last) {
    rbl_buf_signed(out, (int64_t)value - *last);
    *last = value;
}

void rbl_encoder_event(rbl_encoder *encoder, const rbl_event *event) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_EVENTS];
    rbl_buf_varint(out, event->kind);
    rbl_buf_varint(out, event->thread);
    rbl_buf_signed(out, event->start - encoder->last.event_start);
    rbl_buf_varint(out, (uint64_t)event->length);
    rbl_buf_varint(out, define_string(encoder, event->name));
    rbl_buf_varint(out, define_labels(encoder, event->labels));
    rbl_buf_varint(out, 0); /* the subject, which a span does not have */
    encoder->last.event_start = event->start;
    rbl_buf *sites = &encoder->sections[RBL_SECTION_SPAN_SITES];
    rbl_buf_varint(sites, define_other_stack(encoder, event->stack));
    put_delta(sites, event->request, &encoder->last.event_request);
}

void rbl_encoder_raise(rbl_encoder *encoder, const rbl_raise *raised) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_RAISES];
    rbl_buf_varint(out, raised->thread);
    rbl_buf_signed(out, raised->start - encoder->last.raise_start);
    rbl_buf_varint(out, (uint64_t)(raised->end - raised->start));
    rbl_buf_varint(out, (uint64_t)raised->count);
    rbl_buf_varint(out, define_string(encoder, raised->class_name));
    rbl_buf_varint(out, define_other_stack(encoder, raised->stack));
    rbl_buf_varint(out, define_labels(encoder, raised->labels));
    encoder->last.raise_start = raised->start;
    put_delta(&encoder->sections[RBL_SECTION_RAISE_REQUESTS], raised->request, &encoder->last.raise_request);
}

void rbl_encoder_request(rbl_encoder *encoder, const rbl_request_record *request) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_REQUESTS];
    put_delta(out, request->number, &encoder->last.request);
    rbl_buf_varint(out, (request->kind == RBL_REQUEST_JOB ? RBL_REQUEST_IS_JOB : 0) |
                            (request->ended ? RBL_REQUEST_HAS_ENDED : 0));
    rbl_buf_varint(out, request->outer);
    rbl_buf_varint(out, request->thread);
    rbl_buf_signed(out, request->start - encoder->last.request_start);
    rbl_buf_varint(out, request->ended ? (uint64_t)request->length : 0);
    rbl_buf_varint(out, define_string(encoder, request->name));
    rbl_buf_varint(out, define_string(encoder, request->status));
    rbl_buf_varint(out, define_labels(encoder, request->labels));
    rbl_buf_put_text(out, request->id);
    encoder->last.request_start = request->start;
    if (!request->counted) return;
    out = &encoder->sections[RBL_SECTION_REQUEST_OBJECTS];
    put_delta(out, request->number, &encoder->last.counted_request);
    rbl_buf_varint(out, request->counted);
    rbl_buf_varint(out, (uint64_t)request->objects);
}

void rbl_encoder_memory(rbl_encoder *encoder, const rbl_memory_reading *reading) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_MEMORY];
    rbl_memory_reading *last = &encoder->last.memory;
    rbl_buf_signed(out, reading->time - last->time);
    last->time = reading->time;
    rbl_buf_varint(out, reading->known);
    for (rbl_memory_counter i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        if (!rbl_memory_knows(reading, i)) continue;
        rbl_buf_signed(out, reading->values[i] - last->values[i]);
        last->values[i] = reading->values[i];
    }
}

static void put_losses(rbl_buf *out, const char *const *reasons, const int64_t *lost, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (lost[i] == 0) continue;
        rbl_buf_put_text(out, rbl_text_of(reasons[i]));
        rbl_buf_varint(out, (uint64_t)lost[i]);
    }
}

void rbl_encoder_live(rbl_encoder *encoder, const rbl_live_summary *summary) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_LIVE];
    rbl_buf_varint(out, summary->kind);
    rbl_buf_varint(out, summary->anew);
    rbl_buf_varint(out, (uint64_t)summary->time);
    rbl_buf_varint(out, (uint64_t)summary->recorded);
    put_losses(out, summary->reasons, summary->lost, summary->reason_count);
    rbl_buf_put_text(out, rbl_text_of(""));
}

void rbl_encoder_live_row(rbl_encoder *encoder, uint32_t row, const rbl_sample *sample) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_LIVE];
    rbl_buf_varint(out, row);
    rbl_buf_varint(out, sample->thread);
    rbl_buf_varint(out, define_other_stack(encoder, sample->stack));
    rbl_buf_varint(out, define_labels(encoder, sample->labels));
    rbl_buf_varint(out, define_string(encoder, sample->class_name));
    rbl_buf_varint(out, sample->fiber);
    rbl_buf_varint(out, (uint64_t)sample->start);
    rbl_buf_varint(out, (uint64_t)sample->values[RBL_VALUE_OBJECTS]);
    rbl_buf_varint(out, (uint64_t)sample->values[RBL_VALUE_BYTES]);
    if (!sample->holder) return;
    rbl_buf_varint(&encoder->sections[RBL_SECTION_ROW_HOLDERS], row);
    rbl_buf_varint(&encoder->sections[RBL_SECTION_ROW_HOLDERS], define_string(encoder, sample->holder));
}

void rbl_encoder_peak(rbl_encoder *encoder, int64_t time, int64_t bytes, const rbl_peak_row *rows, size_t count) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_PEAK];
    rbl_buf_varint(out, (uint64_t)time);
    rbl_buf_varint(out, (uint64_t)bytes);
    for (size_t i = 0; i < count; i++) {
        rbl_buf_varint(out, rows[i].thread);
        rbl_buf_varint(out, define_other_stack(encoder, rows[i].stack));
        rbl_buf_varint(out, define_labels(encoder, rows[i].labels));
        rbl_buf_varint(out, define_string(encoder, rows[i].class_name));
        rbl_buf_varint(out, (uint64_t)rows[i].objects);
        rbl_buf_varint(out, (uint64_t)rows[i].bytes);
        rbl_buf_varint(out, (uint64_t)rows[i].garbage);
    }
}

void rbl_encoder_walk(rbl_encoder *encoder, const rbl_walk_summary *walk) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_WALK];
    rbl_buf_varint(out, walk->count);
    rbl_buf_varint(out, walk->end);
    rbl_buf_varint(out, (uint64_t)walk->pause);
    rbl_buf_varint(out, (uint64_t)walk->longest_pause);
    rbl_buf_varint(out, (uint64_t)walk->objects);
}

void rbl_encoder_states(rbl_encoder *encoder, uint32_t thread, const int64_t states[RBL_STATES]) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_STATES];
    rbl_buf_signed(out, (int64_t)thread - encoder->last.states_thread);
    for (size_t i = 0; i < RBL_STATES; i++) rbl_buf_varint(out, (uint64_t)states[i]);
    encoder->last.states_thread = thread;
}

void rbl_encoder_wait(rbl_encoder *encoder, uint32_t waiter, uint32_t holder, int64_t time) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_WAITS];
    rbl_buf_varint(out, waiter);
    rbl_buf_varint(out, holder);
    rbl_buf_varint(out, (uint64_t)time);
}

void rbl_encoder_lock_wait(rbl_encoder *encoder, const rbl_lock_wait *wait) {
    rbl_buf *out = &encoder->sections[RBL_SECTION_LOCK_WAITS];
    rbl_buf_varint(out, wait->waiter);
    rbl_buf_varint(out, wait->holder);
    rbl_buf_varint(out, (uint64_t)wait->start);
    rbl_buf_varint(out, (uint64_t)wait->length);
}

void rbl_encoder_take_files(rbl_encoder *encoder, rbl_buf *files) {
    if (!encoder->files.failed) rbl_buf_put(files, encoder->files.items, encoder->files.len);
    rbl_buf_free(&encoder->files);
}

/* Frees `section`. If memory runs out the body stays as it was, since these sections are optional. */
static void put_section(rbl_buf *body, rbl_section kind, rbl_buf *section) {
    if (section->len && !section->failed && RBL_VEC_RESERVE(body, body->len + section->len + 3 * RBL_VARINT_MAX)) {
        rbl_buf_varint(body, kind);
        rbl_buf_put_text(body, rbl_buf_text(section));
    }
    rbl_buf_free(section);
}

void rbl_put_throttling(rbl_buf *body, rbl_throttling throttling) {
    rbl_buf section = {0};
    rbl_buf_varint(&section, (uint64_t)throttling.periods);
    rbl_buf_varint(&section, (uint64_t)throttling.stopped);
    rbl_buf_varint(&section, (uint64_t)throttling.time);
    put_section(body, RBL_SECTION_THROTTLING, &section);
}

void rbl_put_fingerprints(rbl_buf *body, const rbl_fingerprint *fingerprints, size_t count) {
    rbl_buf section = {0};
    for (size_t i = 0; i < count; i++) {
        rbl_buf_varint(&section, fingerprints[i].file);
        rbl_buf_varint(&section, (uint64_t)fingerprints[i].size);
        rbl_buf_varint(&section, (uint64_t)fingerprints[i].digest);
    }
    put_section(body, RBL_SECTION_FINGERPRINTS, &section);
}

void rbl_put_interval(rbl_buf *body, int64_t interval) {
    rbl_buf section = {0};
    rbl_buf_varint(&section, (uint64_t)interval);
    put_section(body, RBL_SECTION_INTERVAL, &section);
}

size_t rbl_encoder_size(const rbl_encoder *encoder) {
    size_t size = 0;
    for (size_t i = 0; i < RBL_SECTIONS; i++) size += encoder->sections[i].len;
    return size;
}

static void put_progress(rbl_buf *out, const rbl_progress *progress) {
    rbl_buf_varint(out, (uint64_t)progress->until);
    rbl_buf_varint(out, progress->finished);
    rbl_buf_varint(out, (uint64_t)progress->cost);
    rbl_buf_varint(out, (uint64_t)progress->expected);
    rbl_buf_varint(out, (uint64_t)progress->recorded);
    put_losses(out, progress->reasons, progress->lost, progress->reason_count);
}

bool rbl_encoder_take(rbl_encoder *encoder, const rbl_progress *progress, rbl_chunk *chunk, rbl_buf *body) {
    put_progress(&encoder->sections[RBL_SECTION_PROGRESS], progress);
    body->len = 0;
    for (size_t i = 0; i < RBL_SECTIONS; i++) {
        rbl_buf *section = &encoder->sections[i];
        encoder->failed |= section->failed;
        if (section->len == 0) continue;
        rbl_buf_varint(body, i);
        rbl_buf_put_text(body, rbl_buf_text(section));
        section->len = 0;
    }
    memset(&encoder->last, 0, sizeof encoder->last);
    *chunk = (rbl_chunk){
        .kind = encoder->chunk_kind, .stream = encoder->id + encoder->generation, .sequence = encoder->sequence++};
    return !encoder->failed && !body->failed;
}

void rbl_put_attribute(rbl_buf *attributes, const char *key, const char *value) {
    rbl_buf_put_text(attributes, rbl_text_of(key));
    rbl_buf_put_text(attributes, rbl_text_of(value));
}

void rbl_put_number(rbl_buf *attributes, const char *key, uint64_t value) {
    char text[24];
    (void)snprintf(text, sizeof text, "%llu", (unsigned long long)value);
    rbl_put_attribute(attributes, key, text);
}
