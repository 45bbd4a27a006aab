#include "support/script.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>

/* A stretch of time in which a fiber works for a request. */
typedef struct {
    int64_t start, end;
    uint32_t thread, fiber, request;
    bool implied; /* by the line of the request itself */
} work;

enum { ANY_FIBER = INT32_MAX };

typedef struct {
    rbl_buf *file;
    rbl_tables tables;
    rbl_encoder *writer;
    rbl_buf attributes, metadata, scratch;
    uint32_t pid, processes;
    RBL_VEC(work) works; /* of the current process */
    uint32_t requests, scanned_requests;
    rbl_text line, script; /* what is left of them */
} player;

static void refuse(const char *why, rbl_text what) {
    (void)fprintf(stderr, "script: %s: %.*s\n", why, (int)what.len, what.bytes);
    abort();
}

static rbl_text split(rbl_text *rest, char separator) {
    const char *found = memchr(rest->bytes, separator, rest->len);
    rbl_text head = {rest->bytes, found ? (size_t)(found - rest->bytes) : rest->len};
    size_t used = head.len + (found != NULL);
    *rest = (rbl_text){rest->bytes + used, rest->len - used};
    return head;
}

static rbl_text field(player *play) {
    return split(&play->line, '|');
}

/* NUL-terminated, and valid until the next call. */
static rbl_text decode(player *play, rbl_text text) {
    play->scratch.len = 0;
    for (size_t at = 0; at < text.len; at++) {
        char byte = text.bytes[at];
        if (byte == '%' && at + 2 < text.len) {
            byte = (char)strtol((char[]){text.bytes[at + 1], text.bytes[at + 2], 0}, NULL, 16);
            at += 2;
        }
        rbl_buf_put(&play->scratch, &byte, 1);
    }
    rbl_buf_put(&play->scratch, "", 1);
    return (rbl_text){(const char *)play->scratch.items, play->scratch.len - 1};
}

static rbl_string_id string(player *play, rbl_text text) {
    return rbl_intern_string(&play->tables, decode(play, text));
}

static int64_t number(player *play, rbl_text text) {
    return strtoll(decode(play, text).bytes, NULL, 10);
}

static uint32_t next_id(player *play) {
    return (uint32_t)number(play, field(play));
}

static int64_t next_time(player *play) {
    return number(play, field(play)) * RBL_MS;
}

static rbl_state next_state(player *play) {
    rbl_state state = RBL_STATE_RUNNING;
    rbl_text name = decode(play, field(play));
    if (!rbl_state_parse(name.bytes, &state)) refuse("unknown state", name);
    return state;
}

static rbl_frame_id frame(player *play, rbl_text text) {
    rbl_text name = split(&text, '@');
    rbl_function function = {.name = string(play, name), .kind = RBL_KIND_CFUNC};
    if (text.len || rbl_text_starts(name, "(")) function.kind = RBL_KIND_RUBY;
    if (rbl_text_is(name, RBL_NAME_GC) || rbl_text_is(name, RBL_NAME_MARKING)) function.kind = RBL_KIND_GC;
    function.file = string(play, split(&text, ':'));
    function.line = (int32_t)number(play, split(&text, ':'));
    rbl_frame made = {.function = rbl_intern_function(&play->tables, function), .line = (int32_t)number(play, text)};
    return rbl_intern_frame(&play->tables, made);
}

static rbl_stack_id next_stack(player *play) {
    rbl_stack_id stack = 0;
    for (rbl_text rest = field(play); rest.len > 0;)
        stack = rbl_intern_stack(&play->tables, stack, frame(play, split(&rest, ';')));
    return stack;
}

static rbl_labels_id next_labels(player *play) {
    rbl_labels_id labels = 0;
    for (rbl_text rest = field(play); rest.len > 0;) {
        rbl_text pair = split(&rest, ',');
        rbl_string_id key = string(play, split(&pair, '='));
        labels = rbl_intern_label(&play->tables, labels, key, string(play, pair));
    }
    return labels;
}

static void add_pair(player *play, rbl_buf *pairs) {
    rbl_buf_put_text(pairs, decode(play, field(play)));
    rbl_buf_put_text(pairs, decode(play, field(play)));
}

static void play_attribute(player *play) {
    add_pair(play, &play->attributes);
}

static void play_meta(player *play) {
    add_pair(play, &play->metadata);
}

static uint32_t request_number(player *play, uint32_t *count) {
    uint32_t given = next_id(play);
    ++*count;
    return given ? given : *count;
}

static void scan_work(player *play, bool of_request) {
    work added = {.thread = next_id(play), .implied = of_request};
    added.start = next_time(play);
    added.end = added.start + next_time(play);
    if (of_request) {
        for (int skipped = 0; skipped < 5; skipped++) (void)field(play);
        added.request = request_number(play, &play->scanned_requests);
    } else {
        if (play->works.len == 0) refuse("work without a request", play->line);
        work *last = &play->works.items[play->works.len - 1];
        added.fiber = next_id(play);
        added.request = last->request;
        if (last->implied && last->thread == added.thread) play->works.len--;
    }
    if (!RBL_VEC_PUSH(&play->works, added)) abort();
}

/* Reads ahead to the end of the process. */
static void scan_works(player *play) {
    play->works.len = 0;
    for (rbl_text rest = play->script; rest.len > 0 && !rbl_text_starts(rest, "process|");) {
        play->line = split(&rest, '\n');
        rbl_text name = field(play);
        if (rbl_text_is(name, "request") || rbl_text_is(name, "work")) scan_work(play, rbl_text_is(name, "request"));
    }
}

/* The request, with a number under `below`, that a fiber works for at `time`. `until` is lowered to the next edge. */
static uint32_t find_request(const player *play, work at, uint32_t below, int64_t *until) {
    work found = {.start = INT64_MIN};
    for (size_t i = 0; i < play->works.len; i++) {
        work other = play->works.items[i];
        if (other.thread != at.thread || (at.fiber != ANY_FIBER && other.fiber != at.fiber) || other.request >= below ||
            other.end <= at.start)
            continue;
        *until = rbl_min(*until, other.start > at.start ? other.start : other.end);
        if (other.start <= at.start && other.start >= found.start) found = other;
    }
    return found.request;
}

static uint32_t request_at(const player *play, uint32_t thread, int64_t time) {
    return find_request(play, (work){.start = time, .thread = thread, .fiber = ANY_FIBER}, UINT32_MAX, &(int64_t){0});
}

static void play_process(player *play) {
    rbl_origin origin = {.interval = RBL_MS, .pid = next_id(play), .parent_pid = 1};
    rbl_text mode = decode(play, field(play));
    if (mode.len && !rbl_mode_parse(mode.bytes, &origin.mode)) refuse("unknown mode", mode);
    origin.epoch = SCRIPT_EPOCH + next_time(play);
    origin.id = rbl_mix(rbl_mix((uint64_t)origin.epoch + origin.pid) + ++play->processes);
    origin.attributes = rbl_buf_text(&play->attributes);
    origin.metadata = rbl_buf_text(&play->metadata);
    rbl_encoder_free(play->writer);
    play->writer = rbl_encoder_new(&play->tables, &origin);
    play->pid = origin.pid;
    play->attributes.len = play->metadata.len = 0;
    scan_works(play);
}

static void play_thread(player *play) {
    rbl_thread thread = {.id = next_id(play)};
    thread.tid = play->pid + thread.id - 1;
    thread.name = string(play, field(play));
    rbl_text flags = field(play);
    thread.main = rbl_text_starts(flags, "main");
    thread.focus = rbl_text_ends(flags, "focus");
    thread.ractor = (uint32_t)rbl_max(next_id(play), 1);
    rbl_encoder_thread(play->writer, &thread);
}

static void add_state(player *play, uint32_t thread, uint32_t state, int64_t length) {
    int64_t states[RBL_STATES] = {0};
    states[state] = length;
    rbl_encoder_states(play->writer, thread, states);
}

static void play_sample(player *play) {
    rbl_sample sample = {.thread = next_id(play)};
    sample.start = next_time(play);
    sample.length = next_time(play);
    sample.state = next_state(play);
    sample.stack = next_stack(play);
    sample.labels = next_labels(play);
    sample.fiber = next_id(play);
    sample.values[RBL_VALUE_CPU] = next_time(play);
    add_state(play, sample.thread, sample.state, sample.length);
    do {
        rbl_sample part = sample;
        int64_t until = sample.start + sample.length;
        work at = {.start = sample.start, .thread = sample.thread, .fiber = sample.fiber};
        part.request = find_request(play, at, UINT32_MAX, &until);
        part.length = until - sample.start;
        if (part.length < sample.length)
            part.values[RBL_VALUE_CPU] = rbl_scale(sample.values[RBL_VALUE_CPU], part.length, sample.length);
        rbl_encoder_sample(play->writer, &part);
        sample.start = until;
        sample.length -= part.length;
        sample.values[RBL_VALUE_CPU] -= part.values[RBL_VALUE_CPU];
    } while (sample.length > 0);
}

static void play_request(player *play) {
    rbl_request_record request = {.thread = next_id(play)};
    request.start = next_time(play);
    request.length = next_time(play);
    request.kind = rbl_text_is(field(play), "job") ? RBL_REQUEST_JOB : RBL_REQUEST_HTTP;
    request.name = string(play, field(play));
    request.status = string(play, field(play));
    request.labels = next_labels(play);
    request.ended = !rbl_text_is(field(play), "open");
    request.number = request_number(play, &play->requests);
    request.objects = next_id(play);
    request.counted = rbl_text_is(field(play), "shared") ? RBL_OBJECTS_SHARED
                      : request.objects                  ? RBL_OBJECTS_OWN
                                                         : RBL_OBJECTS_UNCOUNTED;
    work at = {.start = request.start, .thread = request.thread};
    request.outer = find_request(play, at, request.number, &(int64_t){0});
    char id[16];
    (void)snprintf(id, sizeof id, "r%u", (unsigned)request.number);
    request.id = rbl_text_of(id);
    rbl_encoder_request(play->writer, &request);
}

static void play_span(player *play) {
    rbl_event event = {.kind = RBL_EVENT_SPAN, .thread = next_id(play)};
    event.start = next_time(play);
    event.length = next_time(play);
    event.name = string(play, field(play));
    event.labels = next_labels(play);
    event.stack = next_stack(play);
    event.request = request_at(play, event.thread, event.start);
    rbl_encoder_event(play->writer, &event);
}

static void play_raise(player *play) {
    rbl_raise raised = {.thread = next_id(play)};
    raised.start = next_time(play);
    raised.end = next_time(play);
    raised.count = next_id(play);
    raised.class_name = string(play, field(play));
    raised.stack = next_stack(play);
    raised.labels = next_labels(play);
    raised.request = request_at(play, raised.thread, raised.start);
    rbl_encoder_raise(play->writer, &raised);
}

static void play_lock(player *play) {
    rbl_lock_wait wait = {.waiter = next_id(play)};
    wait.holder = next_id(play);
    wait.start = next_time(play);
    wait.length = next_time(play);
    rbl_encoder_lock_wait(play->writer, &wait);
}

static void play_memory(player *play) {
    rbl_memory_reading reading = {.time = next_time(play)};
    for (rbl_memory_counter i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        rbl_text value = field(play);
        if (value.len) rbl_memory_set(&reading, i, (int64_t)rbl_text_count(value, RBL_MAX_MEMORY_COUNTER));
    }
    rbl_encoder_memory(play->writer, &reading);
}

static void play_state(player *play) {
    uint32_t thread = next_id(play);
    rbl_state state = next_state(play);
    add_state(play, thread, state, next_time(play));
}

static void flush(player *play, bool finished) {
    rbl_progress progress = {.until = next_time(play), .finished = finished, .reason_count = 1};
    progress.cost = next_time(play);
    progress.expected = next_id(play);
    progress.recorded = next_id(play);
    rbl_text reason = field(play);
    int64_t lost = next_id(play);
    const char *name = decode(play, reason).bytes;
    progress.reasons = &name;
    progress.lost = &lost;
    sink_flush(play->file, play->writer, &progress);
}

static void play_flush(player *play) {
    flush(play, false);
}

static void play_end(player *play) {
    flush(play, true);
}

static void play_line(player *play) {
    static const struct {
        const char *name;
        void (*run)(player *);
    } commands[] = {{"fact", play_attribute}, {"meta", play_meta},   {"process", play_process}, {"thread", play_thread},
                    {"sample", play_sample},  {"span", play_span},   {"state", play_state},     {"flush", play_flush},
                    {"end", play_end},        {"raise", play_raise}, {"request", play_request}, {"memory", play_memory},
                    {"lock", play_lock}};
    rbl_text name = field(play);
    if (rbl_text_is(name, "work")) return;
    size_t at = 0;
    while (at < RBL_COUNT(commands) && !rbl_text_is(name, commands[at].name)) at++;
    if (at == RBL_COUNT(commands)) refuse("unknown command", name);
    commands[at].run(play);
}

void script_record(const char *script, rbl_buf *file) {
    player play = {.file = file};
    rbl_header_put(file);
    for (play.script = rbl_text_of(script); play.script.len > 0;) {
        play.line = split(&play.script, '\n');
        if (play.line.len > 0) play_line(&play);
    }
    rbl_encoder_free(play.writer);
    rbl_tables_free(&play.tables);
    rbl_buf_free(&play.attributes);
    rbl_buf_free(&play.metadata);
    rbl_buf_free(&play.scratch);
    RBL_VEC_FREE(&play.works);
}

rbl_profile script_profile(const char *script) {
    rbl_buf file = {0};
    rbl_profile profile = {0};
    rbl_error error;
    script_record(script, &file);
    if (sink_read(&profile, rbl_buf_text(&file), &error) != RBL_OK) refuse("unreadable", rbl_text_of(error.message));
    rbl_buf_free(&file);
    return profile;
}
