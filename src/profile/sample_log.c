#include "profile/sample_log.h"

#include "base/binary_search.h"
#include "base/cancellation.h"
#include "base/spill_file.h"
#include "base/stable_sort.h"
#include "profile/limits.h"

enum {
    BLOCK_SIZE = 16 << 10,
    MAX_RECORD = 128,      /* bytes of one sample */
    MAX_PENDING = 8 << 20, /* bytes in the open blocks of all threads */
    CACHE_SLOTS = 512,
};

/* A record is a byte with the state and these flags, four bytes of stack, and then the fields that the flags name. */
enum { STATE = 7, LENGTH = 8, GAP = 16, CPU = 32, CONTEXT = 64, OBJECTS = 128 };

/* Consecutive samples of one thread. */
typedef struct {
    int64_t first, last; /* the least and the greatest start, without the log's shift */
    uint64_t offset;
    size_t sequence;
    uint32_t size, thread;
    bool unordered;
} block;

typedef RBL_VEC(block) block_list;

typedef struct {
    rbl_buf bytes;
    block about;
    int64_t end, length; /* of its last sample, as are the rest */
    uint32_t labels, fiber, request;
} open_block;

typedef struct {
    size_t block; /* index + 1 */
    uint8_t *bytes;
} cache_slot;

struct rbl_sample_log {
    rbl_spill_file store;
    block_list blocks;
    RBL_VEC(open_block) open;
    rbl_ids open_of; /* by thread: an index + 1 */
    size_t pending, len;
    rbl_ties ties;
    int64_t shift;
    cache_slot cache[CACHE_SLOTS]; /* by thread, since a merge reads many threads in turn */
    bool failed;
};

rbl_sample_log *rbl_sample_log_new(size_t memory, rbl_ties ties) {
    rbl_sample_log *log = calloc(1, sizeof *log);
    if (!log) return NULL;
    log->store.memory = memory;
    log->ties = ties;
    return log;
}

void rbl_sample_log_free(rbl_sample_log *log) {
    if (!log) return;
    for (size_t i = 0; i < log->open.len; i++) rbl_buf_free(&log->open.items[i].bytes);
    for (size_t i = 0; i < CACHE_SLOTS; i++) free(log->cache[i].bytes);
    rbl_spill_file_free(&log->store);
    RBL_VEC_FREE(&log->blocks);
    RBL_VEC_FREE(&log->open);
    RBL_VEC_FREE(&log->open_of);
    free(log);
}

bool rbl_sample_log_failed(const rbl_sample_log *log) {
    return log && log->failed;
}

size_t rbl_sample_log_len(const rbl_sample_log *log) {
    return log ? log->len : 0;
}

static void store_block(rbl_sample_log *log, open_block *open) {
    block about = open->about;
    about.size = (uint32_t)open->bytes.len;
    about.sequence = log->blocks.len;
    log->failed |= open->bytes.failed;
    if (about.size == 0 || log->failed) return;
    log->failed = rbl_cancelled() || !rbl_spill_file_append(&log->store, rbl_buf_text(&open->bytes), &about.offset) ||
                  !RBL_VEC_PUSH(&log->blocks, about);
    log->pending -= about.size;
    open->bytes.len = 0;
    *open = (open_block){.bytes = open->bytes, .about.thread = about.thread};
}

static void store_all(rbl_sample_log *log) {
    for (size_t i = 0; i < log->open.len; i++) {
        store_block(log, &log->open.items[i]);
        log->open_of.items[log->open.items[i].about.thread] = 0;
        rbl_buf_free(&log->open.items[i].bytes);
    }
    log->open.len = 0;
}

static open_block *open_block_of(rbl_sample_log *log, uint32_t thread) {
    if (thread >= log->open_of.len || !log->open_of.items[thread]) {
        if (!RBL_VEC_EXTEND(&log->open_of, (size_t)thread + 1) ||
            !RBL_VEC_PUSH(&log->open, (open_block){.about.thread = thread}))
            return NULL;
        log->open_of.items[thread] = (uint32_t)log->open.len;
    }
    return &log->open.items[log->open_of.items[thread] - 1];
}

static void encode(open_block *open, const rbl_sample *sample, int64_t start) {
    rbl_buf *out = &open->bytes;
    const int64_t *values = sample->values;
    bool context = sample->labels != open->labels || sample->fiber != open->fiber || sample->request != open->request;
    bool objects = sample->class_name || sample->holder ||
                   (values[RBL_VALUE_OBJECTS] | values[RBL_VALUE_BYTES] | values[RBL_VALUE_CALLS]);
    unsigned flags = sample->state | (sample->length != open->length ? LENGTH : 0) | (start != open->end ? GAP : 0) |
                     (values[RBL_VALUE_CPU] ? CPU : 0) | (context ? CONTEXT : 0) | (objects ? OBJECTS : 0);
    uint8_t *head = rbl_buf_room(out, 1 + sizeof sample->stack);
    if (!head) return;
    *head = (uint8_t)flags;
    memcpy(head + 1, &sample->stack, sizeof sample->stack);
    out->len += 1 + sizeof sample->stack;
    if (flags & LENGTH) rbl_buf_varint(out, (uint64_t)sample->length);
    if (flags & GAP) rbl_buf_signed(out, start - open->end);
    if (flags & CPU) rbl_buf_signed(out, sample->length - values[RBL_VALUE_CPU]);
    if (context) {
        rbl_buf_varint(out, open->labels = sample->labels);
        rbl_buf_varint(out, open->fiber = sample->fiber);
        rbl_buf_varint(out, open->request = sample->request);
    }
    if (objects) {
        rbl_buf_varint(out, sample->class_name);
        rbl_buf_varint(out, sample->holder);
        for (size_t i = RBL_VALUE_OBJECTS; i < RBL_VALUES; i++) rbl_buf_varint(out, (uint64_t)values[i]);
    }
    open->length = sample->length;
    open->end = start + sample->length;
}

void rbl_sample_log_append(rbl_sample_log *log, const rbl_sample *sample) {
    open_block *open = log->failed ? NULL : open_block_of(log, sample->thread);
    log->failed = !open;
    if (!open) return;
    int64_t start = sample->start - log->shift;
    size_t before = open->bytes.len;
    if (before == 0) open->about.first = open->about.last = start;
    open->about.unordered |= start < open->about.last || (log->ties == RBL_TIES_LONGEST_FIRST && before &&
                                                          start == open->about.last && sample->length > open->length);
    log->len++;
    open->about.first = rbl_min(open->about.first, start);
    open->about.last = rbl_max(open->about.last, start);
    encode(open, sample, start);
    log->pending += open->bytes.len - before;
    if (open->bytes.len > BLOCK_SIZE - MAX_RECORD) store_block(log, open);
    if (log->pending > MAX_PENDING) store_all(log);
}

/* Makes the block before the cursor's `next_block` readable. NULL on failure. */
static const uint8_t *load(rbl_sample_cursor *cursor) {
    rbl_sample_log *log = cursor->log;
    const block *about = &log->blocks.items[cursor->next_block - 1];
    const uint8_t *bytes = rbl_spill_file_in_memory(&log->store, about->offset);
    cursor->cached = NULL;
    if (bytes) return bytes;
    cache_slot *slot = &log->cache[about->thread % CACHE_SLOTS];
    if (slot->block != cursor->next_block) {
        if (!slot->bytes) slot->bytes = malloc(BLOCK_SIZE);
        bool read = slot->bytes && rbl_spill_file_read(&log->store, about->offset, slot->bytes, about->size);
        slot->block = read ? cursor->next_block : 0;
        log->failed |= !read;
    }
    cursor->cached = &slot->block;
    return slot->block ? slot->bytes : NULL;
}

static bool enter_next_block(rbl_sample_cursor *cursor) {
    if (cursor->next_block == cursor->end_block) return false;
    const block *about = &cursor->log->blocks.items[cursor->next_block++];
    const uint8_t *bytes = load(cursor);
    if (!bytes) return false;
    cursor->bytes = (rbl_cursor){bytes, bytes + about->size, false};
    cursor->sample = (rbl_sample){.start = cursor->log->shift, .thread = about->thread};
    return true;
}

const rbl_sample *rbl_sample_log_next(rbl_sample_cursor *cursor) {
    if (cursor->bytes.at == cursor->bytes.end) {
        if (!enter_next_block(cursor)) return NULL;
    } else if (cursor->cached && *cursor->cached != cursor->next_block && !load(cursor)) {
        return NULL;
    }
    rbl_cursor in = cursor->bytes;
    rbl_sample *sample = &cursor->sample;
    unsigned flags = *in.at;
    memcpy(&sample->stack, in.at + 1, sizeof sample->stack);
    in.at += 1 + sizeof sample->stack;
    sample->state = flags & STATE;
    sample->start += sample->length;
    if (flags & LENGTH) sample->length = (int64_t)rbl_cursor_varint(&in);
    if (flags & GAP) sample->start += rbl_cursor_signed(&in);
    memset(sample->values, 0, sizeof sample->values);
    sample->class_name = sample->holder = 0;
    if (flags & CPU) sample->values[RBL_VALUE_CPU] = sample->length - rbl_cursor_signed(&in);
    if (flags & CONTEXT) {
        sample->labels = (uint32_t)rbl_cursor_varint(&in);
        sample->fiber = (uint32_t)rbl_cursor_varint(&in);
        sample->request = (uint32_t)rbl_cursor_varint(&in);
    }
    if (flags & OBJECTS) {
        sample->class_name = (uint32_t)rbl_cursor_varint(&in);
        sample->holder = (uint32_t)rbl_cursor_varint(&in);
        for (size_t i = RBL_VALUE_OBJECTS; i < RBL_VALUES; i++) sample->values[i] = (int64_t)rbl_cursor_varint(&in);
    }
    cursor->bytes.at = in.at;
    if (cursor->short_stacks) sample->stack = cursor->short_stacks[sample->whole_stack = sample->stack];
    return sample;
}

static size_t first_block_from(const rbl_sample_log *log, uint32_t thread) {
    size_t low = 0;
    for (size_t high = log->blocks.len; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (log->blocks.items[middle].thread < thread) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

rbl_sample_cursor rbl_sample_log_cursor(rbl_sample_log *log, uint32_t thread) {
    if (!log) return (rbl_sample_cursor){0};
    if (thread == RBL_EVERY_THREAD) return (rbl_sample_cursor){.log = log, .end_block = log->blocks.len};
    return (rbl_sample_cursor){
        .log = log, .next_block = first_block_from(log, thread), .end_block = first_block_from(log, thread + 1)};
}

static int by_thread_and_start(const void *left, const void *right) {
    const block *a = left;
    const block *b = right;
    if (a->thread != b->thread) return rbl_compare(a->thread, b->thread);
    return a->first != b->first ? rbl_compare_signed(a->first, b->first) : rbl_compare(a->sequence, b->sequence);
}

static void clear_cache(rbl_sample_log *log) {
    for (size_t i = 0; i < CACHE_SLOTS; i++) log->cache[i].block = 0;
}

/* A sample that is being sorted. Ties go by `rank`, and then by the order in which they were appended. */
typedef struct {
    rbl_sample sample;
    int64_t rank;
    uint64_t arrival;
} sorted_sample;

static int by_start(const void *left, const void *right) {
    const sorted_sample *a = left;
    const sorted_sample *b = right;
    if (a->sample.start != b->sample.start) return rbl_compare_signed(a->sample.start, b->sample.start);
    return a->rank != b->rank ? rbl_compare_signed(a->rank, b->rank) : rbl_compare(a->arrival, b->arrival);
}

/* Appends the samples of some blocks again, in order. It holds only those that a later block may come before. */
static void append_sorted(rbl_sample_log *log, size_t first, size_t end) {
    RBL_VEC(sorted_sample) held = {0};
    for (size_t at = first, left = 0; at < end && !log->failed; at++) {
        uint64_t arrival = (uint64_t)log->blocks.items[at].sequence * BLOCK_SIZE;
        RBL_FOR_EACH_SAMPLE (sample, ((rbl_sample_cursor){.log = log, .next_block = at, .end_block = at + 1})) {
            sorted_sample item = {*sample, log->ties == RBL_TIES_LONGEST_FIRST ? -sample->length : 0, arrival++};
            log->failed |= held.len == RBL_MAX_SAMPLES || !RBL_VEC_PUSH(&held, item);
        }
        if (held.len == 0 || (held.len < 2 * left && at + 1 < end)) continue;
        rbl_stable_sort(held.items, held.len, sizeof *held.items, by_start);
        int64_t until = at + 1 < end ? log->blocks.items[at + 1].first + log->shift : INT64_MAX;
        size_t count = 0;
        for (; count < held.len && held.items[count].sample.start < until; count++)
            rbl_sample_log_append(log, &held.items[count].sample);
        log->len -= count;
        left = held.len -= count;
        memmove(held.items, held.items + count, left * sizeof *held.items);
    }
    store_all(log);
    RBL_VEC_FREE(&held);
}

/* The end of the run of blocks, from `first`, whose samples have to be sorted together. */
static size_t end_of_overlap(const rbl_sample_log *log, size_t first, size_t count) {
    block run = log->blocks.items[first];
    size_t end = first + 1;
    for (; end < count; end++) {
        const block *next = &log->blocks.items[end];
        if (next->thread != run.thread || next->first > run.last ||
            (next->first == run.last && next->sequence > run.sequence && log->ties == RBL_TIES_AS_APPENDED))
            break;
        run.last = rbl_max(run.last, next->last);
        if (next->sequence > run.sequence) run.sequence = next->sequence;
    }
    return end;
}

/* Samples nearly always arrive in order, so only the few blocks that overlap are read. */
bool rbl_sample_log_close(rbl_sample_log *log, const uint32_t *moved) {
    store_all(log);
    size_t count = log->blocks.len;
    for (size_t i = 0; moved && i < count; i++) log->blocks.items[i].thread = moved[log->blocks.items[i].thread];
    rbl_stable_sort(log->blocks.items, count, sizeof(block), by_thread_and_start);
    clear_cache(log);
    block_list ordered = {0};
    for (size_t first = 0, end = 0; first < count && !log->failed; first = end) {
        end = end_of_overlap(log, first, count);
        bool sorts = end > first + 1 || log->blocks.items[first].unordered;
        if (sorts) append_sorted(log, first, end);
        for (size_t i = sorts ? count : first; i < (sorts ? log->blocks.len : end); i++) {
            log->blocks.items[i].sequence = ordered.len;
            log->failed |= !RBL_VEC_PUSH(&ordered, log->blocks.items[i]);
        }
        log->blocks.len = count;
    }
    RBL_VEC_FREE(&log->blocks);
    log->blocks = ordered;
    log->ties = RBL_TIES_AS_APPENDED;
    clear_cache(log);
    return !log->failed;
}

void rbl_sample_log_shift(rbl_sample_log *log, int64_t time) {
    log->shift += time;
}

bool rbl_sample_log_edit(rbl_sample_log **log, rbl_sample_edit *edit, void *context) {
    if (!*log) return true;
    rbl_sample_log *edited =
        rbl_sample_log_close(*log, NULL) ? rbl_sample_log_new((*log)->store.memory, RBL_TIES_AS_APPENDED) : NULL;
    (*log)->failed = !edited;
    if (!edited) return false;
    rbl_sample_cursor cursor = rbl_sample_log_cursor(*log, RBL_EVERY_THREAD);
    for (const rbl_sample *next; !edited->failed && (next = rbl_next_sample(&cursor));) {
        rbl_sample sample = *next;
        if (edit(context, &sample)) rbl_sample_log_append(edited, &sample);
    }
    edited->failed |= (*log)->failed;
    rbl_sample_log_free(*log);
    *log = edited;
    return rbl_sample_log_close(edited, NULL);
}
