#include "record/recorder.h"

#include "base/text.h"
#include "record/chunk_queue.h"
#include "record/process_env.h"
#include "record/tick_counts.h"

#include <stdio.h>

enum { FULL_SIZE = 1 << 20 };

/* What the recorder knows of one thread. */
typedef struct {
    bool watched;
    rbl_thread thread;
    int64_t accounted; /* its samples reach here; 0 before its first span */
    rbl_span last;     /* for the time after `accounted`, should the thread end */
    rbl_sample open;   /* grows until something changes; its stack is 0 when there is none */
    int64_t counted[RBL_STANDINGS];
    int64_t gc, native; /* sampled, and not yet taken out of `counted` */
    int64_t away_cpu;   /* not yet a whole interval of the native state */
} track;

struct rbl_recorder {
    rbl_recorder_options options;
    const rbl_tables *tables;
    rbl_writer *writer;
    rbl_sink *sink;
    RBL_VEC(track) tracks;
    rbl_chunk_queue queue;
    rbl_surroundings *surroundings;
    uint32_t streams; /* how many it has begun since the first */
    bool retimed;     /* the interval has changed since the start */
    rbl_ticks ticks;
};

static int64_t tick_at(const rbl_recorder *recorder, int64_t time) {
    return (time - recorder->options.grid) / recorder->options.origin.interval;
}

void rbl_put_fact(rbl_buf *facts, const char *key, const char *value) {
    rbl_buf_put_text(facts, rbl_text_of(key));
    rbl_buf_put_text(facts, rbl_text_of(value));
}

void rbl_put_number(rbl_buf *facts, const char *key, uint64_t value) {
    char text[24];
    (void)snprintf(text, sizeof text, "%llu", (unsigned long long)value);
    rbl_put_fact(facts, key, text);
}

rbl_recorder *rbl_recorder_new(const rbl_tables *tables, rbl_sink *sink, const rbl_recorder_options *options) {
    rbl_recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) return NULL;
    rbl_chunk_queue_init(&recorder->queue);
    recorder->options = *options;
    recorder->tables = tables;
    recorder->sink = sink;
    if (options->origin.interval) recorder->ticks.settled = tick_at(recorder, options->start);
    rbl_origin origin = options->origin;
    rbl_buf facts = {0};
    rbl_buf_put(&facts, origin.facts.bytes, origin.facts.len);
    if (options->surveys) recorder->surroundings = rbl_surroundings_new(origin.pid, options->group, &facts);
    origin.facts = rbl_buf_text(&facts);
    if (!facts.failed) recorder->writer = rbl_writer_new(tables, &origin);
    rbl_buf_free(&facts);
    if (recorder->writer) return recorder;
    rbl_recorder_free(recorder);
    return NULL;
}

void rbl_recorder_free(rbl_recorder *recorder) {
    if (!recorder) return;
    rbl_writer_free(recorder->writer);
    RBL_VEC_FREE(&recorder->tracks);
    rbl_chunk_queue_free(&recorder->queue);
    rbl_surroundings_free(recorder->surroundings);
    free(recorder);
}

static track *find_track(const rbl_recorder *recorder, uint32_t slot) {
    return slot < recorder->tracks.len && recorder->tracks.items[slot].watched ? &recorder->tracks.items[slot] : NULL;
}

void rbl_recorder_watch(rbl_recorder *recorder, uint32_t slot, const rbl_thread *thread) {
    if (!RBL_VEC_EXTEND(&recorder->tracks, (size_t)slot + 1)) return;
    recorder->tracks.items[slot] = (track){.watched = true, .thread = *thread};
    rbl_writer_thread(recorder->writer, thread);
}

void rbl_recorder_rename(rbl_recorder *recorder, uint32_t slot, rbl_string_id name, uint32_t tid) {
    track *it = find_track(recorder, slot);
    if (!it) return;
    it->thread.name = name;
    it->thread.tid = tid;
    rbl_writer_thread(recorder->writer, &it->thread);
}

static void close_sample(rbl_recorder *recorder, track *it) {
    if (it->open.stack) rbl_writer_sample(recorder->writer, &it->open);
    it->open.stack = 0;
}

static void add_sample(rbl_recorder *recorder, track *it, rbl_state state, int64_t length, int64_t cpu) {
    const rbl_span *span = &it->last;
    rbl_sample *open = &it->open;
    int64_t start = it->accounted - recorder->options.start;
    it->accounted += length;
    if (state == RBL_STATE_GC) it->gc += length;
    if (state == RBL_STATE_NATIVE) it->native += length;
    if (recorder->options.origin.mode == RBL_MODE_WALL) cpu = 0;
    if ((recorder->options.origin.mode == RBL_MODE_WALL ? length : cpu) == 0) return;

    rbl_stack_id stack = state == RBL_STATE_NATIVE && span->busy_stack ? span->busy_stack : span->stack;
    if (open->stack != stack || open->state != state || open->labels != span->labels || open->fiber != span->fiber ||
        open->start + open->length != start) {
        close_sample(recorder, it);
        *open = (rbl_sample){.start = start, .thread = it->thread.id, .state = state};
        open->stack = stack;
        open->labels = span->labels;
        open->fiber = span->fiber;
    }
    open->length += length;
    open->values[RBL_VALUE_CPU] += cpu;
}

/* Gives the thread's last span the time up to `until`. */
static void account(rbl_recorder *recorder, track *it, int64_t until) {
    const rbl_span *span = &it->last;
    int64_t length = until - it->accounted;
    int64_t cpu = span->end > span->start ? rbl_scale(span->cpu, length, span->end - span->start) : span->cpu;
    if (span->standing != RBL_AWAY) {
        rbl_state state = span->gc ? RBL_STATE_GC : RBL_STATE_RUNNING;
        add_sample(recorder, it, span->standing == RBL_WANTING ? RBL_STATE_WAITING : state, length, cpu);
    } else if (recorder->options.origin.mode == RBL_MODE_CPU) {
        add_sample(recorder, it, RBL_STATE_NATIVE, rbl_min(cpu, length), cpu);
        it->accounted = until;
    } else {
        int64_t interval = recorder->options.origin.interval;
        it->away_cpu += cpu;
        int64_t native = rbl_min(it->away_cpu / interval * interval, length);
        it->away_cpu -= native;
        add_sample(recorder, it, RBL_STATE_NATIVE, native, 0);
        add_sample(recorder, it, RBL_STATE_IDLE, length - native, 0);
    }
}

void rbl_recorder_span(rbl_recorder *recorder, uint32_t slot, const rbl_span *span) {
    const rbl_recorder_options *options = &recorder->options;
    track *it = find_track(recorder, slot);
    if (!it || span->end < options->start || rbl_mode_counts_objects(options->origin.mode)) return;
    if (!it->accounted) it->accounted = rbl_max(span->start, options->start);
    for (size_t i = 0; i < RBL_STANDINGS; i++) it->counted[i] += span->counted[i];
    if (options->origin.mode == RBL_MODE_CPU) rbl_ticks_add_cpu(&recorder->ticks, span);

    /* A span without length carries CPU time that no tick caught. */
    if (span->end == span->start) {
        rbl_span before = it->last;
        it->last = *span;
        account(recorder, it, it->accounted);
        it->last = before;
        return;
    }
    /* The stack at one of our ticks stands for all the time since the one before, so a span between two is skipped. */
    it->last = *span;
    int64_t tick = tick_at(recorder, span->end);
    int64_t until = options->grid + tick * options->origin.interval;
    if (until <= it->accounted) return;
    if (options->origin.mode == RBL_MODE_WALL) {
        rbl_ticks_cover(&recorder->ticks, tick_at(recorder, it->accounted), tick, span->loss);
    }
    account(recorder, it, until);
}

void rbl_recorder_calls(rbl_recorder *recorder, uint32_t slot, const rbl_span *span, int64_t calls) {
    static const rbl_state STATES[RBL_STANDINGS] = {RBL_STATE_RUNNING, RBL_STATE_WAITING, RBL_STATE_IDLE};
    track *it = find_track(recorder, slot);
    if (!it) return;
    int64_t start = rbl_max(span->start, rbl_max(it->accounted, recorder->options.start));
    rbl_sample sample = {.start = start - recorder->options.start,
                         .length = rbl_max(span->end - start, 0),
                         .values[RBL_VALUE_CALLS] = calls,
                         .thread = it->thread.id,
                         .stack = span->stack,
                         .fiber = span->fiber,
                         .state = span->gc ? RBL_STATE_GC : STATES[span->standing]};
    if (span->standing == RBL_AWAY && span->cpu) sample.state = RBL_STATE_NATIVE;
    it->accounted = start + sample.length;
    it->counted[span->standing] += sample.length;
    it->gc += sample.state == RBL_STATE_GC ? sample.length : 0;
    it->native += sample.state == RBL_STATE_NATIVE ? sample.length : 0;
    rbl_recorder_count(recorder, (rbl_loss_reason)span->loss, calls);
    rbl_writer_sample(recorder->writer, &sample);
}

uint32_t rbl_recorder_thread_id(const rbl_recorder *recorder, uint32_t slot) {
    const track *it = find_track(recorder, slot);
    return it ? it->thread.id : 0;
}

void rbl_recorder_objects(rbl_recorder *recorder, rbl_sample sample) {
    sample.start = rbl_max(sample.start - recorder->options.start, 0);
    rbl_writer_sample(recorder->writer, &sample);
}

void rbl_recorder_live(rbl_recorder *recorder, rbl_live_summary summary) {
    summary.time = rbl_max(summary.time - recorder->options.start, 0);
    summary.reasons = rbl_loss_names;
    summary.reason_count = summary.lost ? RBL_LOSSES : 0;
    rbl_writer_live(recorder->writer, &summary);
}

void rbl_recorder_live_row(rbl_recorder *recorder, uint32_t row, rbl_sample sample) {
    sample.start = rbl_max(sample.start - recorder->options.start, 0);
    rbl_writer_live_row(recorder->writer, row, &sample);
}

void rbl_recorder_count(rbl_recorder *recorder, rbl_loss_reason loss, int64_t count) {
    rbl_tick_counts *counts = &recorder->ticks.counts;
    counts->expected += count;
    *(loss ? &counts->lost[loss] : &counts->recorded) += count;
}

void rbl_recorder_clock(rbl_recorder *recorder, int64_t cpu) {
    rbl_ticks_add_cpu(&recorder->ticks, &(rbl_span){.clock_cpu = cpu});
}

void rbl_recorder_event(rbl_recorder *recorder, uint32_t slot, const rbl_event *event) {
    const track *it = find_track(recorder, slot);
    int64_t start = rbl_max(event->start, recorder->options.start);
    if (!it || event->start + event->length < start) return;
    rbl_event clipped = *event;
    clipped.thread = it->thread.id;
    clipped.start = start - recorder->options.start;
    clipped.length = event->start + event->length - start;
    rbl_writer_event(recorder->writer, &clipped);
}

void rbl_recorder_wait(rbl_recorder *recorder, uint32_t slot, uint32_t holder, int64_t time) {
    const track *it = find_track(recorder, slot);
    if (it && !rbl_mode_counts_objects(recorder->options.origin.mode))
        rbl_writer_wait(recorder->writer, it->thread.id, holder, time);
}

/* The counters know only who had the GVL. The samples say how much of that was GC, and of the rest native. */
static void write_states(rbl_recorder *recorder, track *it) {
    int64_t states[RBL_STATES] = {0};
    states[RBL_STATE_GC] = rbl_min(it->gc, it->counted[RBL_HOLDING]);
    states[RBL_STATE_RUNNING] = it->counted[RBL_HOLDING] - states[RBL_STATE_GC];
    states[RBL_STATE_NATIVE] = rbl_min(it->native, it->counted[RBL_AWAY]);
    states[RBL_STATE_IDLE] = it->counted[RBL_AWAY] - states[RBL_STATE_NATIVE];
    states[RBL_STATE_WAITING] = it->counted[RBL_WANTING];
    it->gc -= states[RBL_STATE_GC];
    it->native -= states[RBL_STATE_NATIVE];
    if (it->counted[RBL_HOLDING] || it->counted[RBL_WANTING] || it->counted[RBL_AWAY]) {
        rbl_writer_states(recorder->writer, it->thread.id, states);
    }
    memset(it->counted, 0, sizeof it->counted);
}

static void flush_track(rbl_recorder *recorder, track *it, bool ending) {
    if (ending && it->last.stack && it->last.end > it->accounted) account(recorder, it, it->last.end);
    close_sample(recorder, it);
    write_states(recorder, it);
}

void rbl_recorder_unwatch(rbl_recorder *recorder, uint32_t slot) {
    track *it = find_track(recorder, slot);
    if (!it) return;
    flush_track(recorder, it, true);
    it->watched = false;
}

static void settle_ticks(rbl_recorder *recorder, int64_t until, bool finished) {
    const rbl_recorder_options *options = &recorder->options;
    if (options->origin.mode == RBL_MODE_CPU) {
        rbl_ticks_settle_cpu(&recorder->ticks, options->origin.interval, finished);
    } else if (options->origin.mode == RBL_MODE_WALL) {
        rbl_ticks_settle(&recorder->ticks, tick_at(recorder, finished ? until : until - options->patience));
    }
}

void rbl_recorder_change_interval(rbl_recorder *recorder, int64_t until, int64_t interval) {
    if (recorder->options.origin.mode == RBL_MODE_WALL) rbl_ticks_settle(&recorder->ticks, tick_at(recorder, until));
    recorder->options.origin.interval = interval;
    recorder->retimed = true;
    memset(recorder->ticks.covered, 0, sizeof recorder->ticks.covered);
    memset(recorder->ticks.spoiled, 0, sizeof recorder->ticks.spoiled);
    recorder->ticks.settled = tick_at(recorder, until);
}

static void restart_stream(rbl_recorder *recorder) {
    rbl_writer_restart(recorder->writer);
    recorder->streams++;
    for (size_t i = 0; i < recorder->tracks.len; i++) {
        if (recorder->tracks.items[i].watched) rbl_writer_thread(recorder->writer, &recorder->tracks.items[i].thread);
    }
}

/* Drops what was written since the last cut, which builds on a dropped chunk or on tables that lack something. */
static void recover(rbl_recorder *recorder, rbl_loss_reason reason) {
    rbl_tick_counts *counts = &recorder->ticks.counts;
    *counts = (rbl_tick_counts){.expected = counts->expected};
    counts->lost[reason] = counts->expected;
    restart_stream(recorder);
}

void rbl_recorder_cut(rbl_recorder *recorder, int64_t until, int64_t cost, bool finished) {
    for (size_t i = 0; i < recorder->tracks.len; i++) {
        if (recorder->tracks.items[i].watched) flush_track(recorder, &recorder->tracks.items[i], finished);
    }
    settle_ticks(recorder, until, finished);
    bool broken = false;
    int64_t dropped = rbl_chunk_queue_take_losses(&recorder->queue, &broken);
    if (broken || recorder->tables->failed) recover(recorder, broken ? RBL_LOSS_WRITE_FAILED : RBL_LOSS_NO_MEMORY);
    rbl_recorder_count(recorder, RBL_LOSS_WRITE_FAILED, dropped);

    rbl_tick_counts *counts = &recorder->ticks.counts;
    rbl_progress progress = {.until = rbl_max(until - recorder->options.start, 0),
                             .expected = counts->expected,
                             .recorded = counts->recorded,
                             .cost = cost,
                             .reasons = rbl_loss_names,
                             .lost = counts->lost,
                             .reason_count = RBL_LOSSES,
                             .finished = finished};
    rbl_queued_chunk cut = {.ticks = counts->expected};
    cut.interval = recorder->retimed ? recorder->options.origin.interval : 0;
    bool whole = rbl_writer_take(recorder->writer, &progress, &cut.chunk, &cut.body);
    rbl_writer_take_files(recorder->writer, &cut.files);
    rbl_chunk_queue_push(&recorder->queue, &cut, whole, finished);
    *counts = (rbl_tick_counts){0};
}

void rbl_recorder_deliver_to(rbl_recorder *recorder, rbl_sink *sink) {
    for (rbl_queued_chunk cut; rbl_chunk_queue_pop(&recorder->queue, &cut);) {
        rbl_surroundings_put(recorder->surroundings, rbl_buf_text(&cut.files), &cut.body);
        if (cut.interval) rbl_put_interval(&cut.body, cut.interval);
        if (sink && rbl_sink_put(sink, &cut.chunk, rbl_buf_text(&cut.body))) {
            rbl_queued_chunk_free(&cut);
        } else {
            rbl_chunk_queue_drop(&recorder->queue, &cut);
        }
    }
}

void rbl_recorder_deliver(rbl_recorder *recorder) {
    rbl_recorder_deliver_to(recorder, recorder->sink);
}

uint32_t rbl_recorder_stream(const rbl_recorder *recorder) {
    return recorder->streams;
}

void rbl_recorder_restart(rbl_recorder *recorder) {
    for (size_t i = 0; i < recorder->tracks.len; i++) {
        recorder->tracks.items[i].last.stack = 0;
        recorder->tracks.items[i].thread.name = 0;
    }
    restart_stream(recorder);
}

bool rbl_recorder_is_full(const rbl_recorder *recorder) {
    return rbl_writer_size(recorder->writer) > FULL_SIZE;
}
