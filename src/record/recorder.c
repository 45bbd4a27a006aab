#include "record/recorder.h"

#include "base/text.h"
#include "record/chunk_queue.h"
#include "record/process_env.h"
#include "record/raise_sites.h"
#include "record/tick_counts.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { FULL_SIZE = 1 << 20 };

/* What the recorder knows of one thread. */
typedef struct {
    bool watched;
    rbl_thread thread;
    int64_t accounted; /* the end of its samples so far; 0 before its first slice */
    rbl_slice last;    /* covers the time after `accounted` if the thread ends */
    rbl_sample open;   /* grows until something changes; its stack is 0 when there is none */
    int64_t counted[RBL_GVL_STATES];
    int64_t gc, native;   /* sampled, and not yet taken out of `counted` */
    int64_t released_cpu; /* not yet a whole interval of the native state */
    int64_t held_off_cpu; /* with the GVL but without a CPU, and not yet a whole interval */
    uint32_t lock_holder; /* the id of the thread whose lock it waits for, or 0 */
    int64_t held_since;   /* that wait is written up to here */
} track;

struct rbl_recorder {
    rbl_recorder_options options;
    const rbl_tables *tables;
    rbl_encoder *encoder;
    rbl_sink *sink;
    RBL_VEC(track) tracks;
    rbl_chunk_queue queue;
    rbl_process_env *process_env;
    uint32_t streams; /* how many it has begun since the first */
    bool failed;      /* see rbl_recorder_fail */
    bool retimed;     /* the interval has changed since the start */
    uint64_t request_changes;
    rbl_ticks ticks;
    rbl_raise_sites raises; /* since the last cut */
    rbl_history history;
};

/* False if the recorder keeps no history. */
static bool log_entry(rbl_recorder *recorder, rbl_history_entry entry) {
    if (recorder->options.keeps_history) rbl_history_add(&recorder->history, &entry);
    return recorder->options.keeps_history;
}

#define LOG(recorder, kind, slot, data) log_entry(recorder, (rbl_history_entry){kind, slot, data, sizeof *(data), {0}})

static int64_t tick_at(const rbl_recorder *recorder, int64_t time) {
    return (time - recorder->options.grid) / recorder->options.origin.interval;
}

uint64_t rbl_recorder_new_id(int64_t epoch) {
    static _Atomic uint32_t made;
    return rbl_mix(rbl_mix((uint64_t)epoch) + ((uint64_t)getpid() << 32) + made++);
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
    rbl_buf attributes = {0};
    rbl_buf_put(&attributes, origin.attributes.bytes, origin.attributes.len);
    if (options->with_env) recorder->process_env = rbl_process_env_new(origin.pid, options->group, &attributes);
    origin.attributes = rbl_buf_text(&attributes);
    if (!attributes.failed) recorder->encoder = rbl_encoder_new(tables, &origin);
    rbl_buf_free(&attributes);
    if (recorder->encoder) return recorder;
    rbl_recorder_free(recorder);
    return NULL;
}

void rbl_recorder_free(rbl_recorder *recorder) {
    if (!recorder) return;
    rbl_encoder_free(recorder->encoder);
    RBL_VEC_FREE(&recorder->tracks);
    rbl_history_free(&recorder->history);
    rbl_raise_sites_free(&recorder->raises);
    rbl_chunk_queue_free(&recorder->queue);
    rbl_process_env_free(recorder->process_env);
    free(recorder);
}

static track *find_track(const rbl_recorder *recorder, uint32_t slot) {
    return slot < recorder->tracks.len && recorder->tracks.items[slot].watched ? &recorder->tracks.items[slot] : NULL;
}

void rbl_recorder_watch(rbl_recorder *recorder, uint32_t slot, const rbl_thread *thread) {
    if (!RBL_VEC_EXTEND(&recorder->tracks, (size_t)slot + 1)) return;
    recorder->tracks.items[slot] = (track){.watched = true, .thread = *thread};
    if (!LOG(recorder, RBL_HISTORY_WATCH, slot, thread)) rbl_encoder_thread(recorder->encoder, thread);
}

void rbl_recorder_rename(rbl_recorder *recorder, uint32_t slot, rbl_string_id name, uint32_t tid) {
    track *tracked = find_track(recorder, slot);
    if (!tracked) return;
    tracked->thread.name = name;
    tracked->thread.tid = tid;
    if (!LOG(recorder, RBL_HISTORY_RENAME, slot, &tracked->thread))
        rbl_encoder_thread(recorder->encoder, &tracked->thread);
}

static void close_sample(rbl_recorder *recorder, track *tracked) {
    if (tracked->open.stack) rbl_encoder_sample(recorder->encoder, &tracked->open);
    tracked->open.stack = 0;
}

static void add_sample(rbl_recorder *recorder, track *tracked, rbl_state state, int64_t length, int64_t cpu) {
    const rbl_slice *slice = &tracked->last;
    rbl_sample *open = &tracked->open;
    int64_t start = tracked->accounted - recorder->options.start;
    tracked->accounted += length;
    if (state == RBL_STATE_GC) tracked->gc += length;
    if (state == RBL_STATE_NATIVE) tracked->native += length;
    if ((recorder->options.origin.mode == RBL_MODE_WALL ? length : cpu) == 0) return;

    rbl_stack_id stack = state == RBL_STATE_NATIVE && slice->busy_stack ? slice->busy_stack : slice->stack;
    if (open->stack != stack || open->state != state || open->labels != slice->labels || open->fiber != slice->fiber ||
        open->request != slice->request || open->start + open->length != start) {
        close_sample(recorder, tracked);
        *open = (rbl_sample){.start = start, .thread = tracked->thread.id, .state = state};
        open->stack = stack;
        open->labels = slice->labels;
        open->fiber = slice->fiber;
        open->request = slice->request;
    }
    open->length += length;
    open->values[RBL_VALUE_CPU] += cpu;
}

/* In wall mode, time without a CPU is taken out in whole intervals, which compress far better than nanoseconds. */
static int64_t round_cpu(const rbl_recorder *recorder, track *tracked, int64_t length, int64_t cpu) {
    int64_t interval = recorder->options.origin.interval;
    if (recorder->options.origin.mode != RBL_MODE_WALL) return cpu;
    tracked->held_off_cpu = rbl_max(tracked->held_off_cpu + length - cpu, -interval);
    int64_t off = rbl_clamp(tracked->held_off_cpu / interval * interval, 0, length);
    tracked->held_off_cpu -= off;
    return length - off;
}

/* Gives the thread's last slice the time up to `until`. */
static void account(rbl_recorder *recorder, track *tracked, int64_t until) {
    const rbl_slice *slice = &tracked->last;
    int64_t length = until - tracked->accounted;
    int64_t cpu = slice->end > slice->start ? rbl_scale(slice->cpu, length, slice->end - slice->start) : slice->cpu;
    if (slice->gvl_state == RBL_GVL_WAITING) {
        add_sample(recorder, tracked, RBL_STATE_WAITING, length,
                   recorder->options.origin.mode == RBL_MODE_CPU ? cpu : 0);
    } else if (slice->gvl_state == RBL_GVL_HELD) {
        add_sample(recorder, tracked, slice->gc ? RBL_STATE_GC : RBL_STATE_RUNNING, length,
                   round_cpu(recorder, tracked, length, cpu));
    } else if (recorder->options.origin.mode == RBL_MODE_CPU) {
        add_sample(recorder, tracked, RBL_STATE_NATIVE, rbl_min(cpu, length), cpu);
        tracked->accounted = until;
    } else {
        int64_t interval = recorder->options.origin.interval;
        tracked->released_cpu += cpu;
        int64_t native = rbl_min(tracked->released_cpu / interval * interval, length);
        tracked->released_cpu -= native;
        add_sample(recorder, tracked, RBL_STATE_NATIVE, native, native);
        add_sample(recorder, tracked, RBL_STATE_IDLE, length - native, 0);
    }
}

/* Leaves out the share of the counters' time that came before the start. */
static void add_counted(const rbl_recorder *recorder, track *tracked, const rbl_slice *slice) {
    int64_t total = slice->counted[RBL_GVL_HELD] + slice->counted[RBL_GVL_WAITING] + slice->counted[RBL_GVL_RELEASED];
    int64_t within = slice->counted_until ? rbl_max(slice->counted_until - recorder->options.start, 0) : total;
    for (size_t i = 0; i < RBL_GVL_STATES; i++)
        tracked->counted[i] += within < total ? rbl_scale(slice->counted[i], within, total) : slice->counted[i];
}

void rbl_recorder_slice(rbl_recorder *recorder, uint32_t slot, const rbl_slice *slice) {
    const rbl_recorder_options *options = &recorder->options;
    track *tracked = find_track(recorder, slot);
    if (!tracked || rbl_mode_counts_objects(options->origin.mode) || LOG(recorder, RBL_HISTORY_SLICE, slot, slice))
        return;
    if (rbl_max(slice->end, slice->counted_until) >= options->start) add_counted(recorder, tracked, slice);
    if (slice->end < options->start) return;
    if (!tracked->accounted) tracked->accounted = rbl_max(slice->start, options->start);
    if (options->origin.mode == RBL_MODE_CPU) rbl_ticks_add_cpu(&recorder->ticks, slice);

    /* A slice without length carries CPU time that no tick caught. */
    if (slice->end == slice->start) {
        rbl_slice before = tracked->last;
        tracked->last = *slice;
        account(recorder, tracked, tracked->accounted);
        tracked->last = before;
        return;
    }
    /* The stack at one of our ticks stands for all the time since the tick before, so a slice that includes no tick is
     * skipped. */
    tracked->last = *slice;
    int64_t tick = tick_at(recorder, slice->end);
    int64_t until = options->grid + tick * options->origin.interval;
    if (until <= tracked->accounted) return;
    if (options->origin.mode == RBL_MODE_WALL) {
        rbl_ticks_cover(&recorder->ticks, tick_at(recorder, tracked->accounted), tick, slice->loss);
    }
    account(recorder, tracked, until);
}

void rbl_recorder_exact_slice(rbl_recorder *recorder, uint32_t slot, const rbl_slice *slice, int64_t calls) {
    static const rbl_state STATES[RBL_GVL_STATES] = {RBL_STATE_RUNNING, RBL_STATE_WAITING, RBL_STATE_IDLE};
    track *tracked = find_track(recorder, slot);
    if (!tracked || LOG(recorder, RBL_HISTORY_EXACT_SLICE, slot, slice)) return;
    int64_t start = rbl_max(slice->start, rbl_max(tracked->accounted, recorder->options.start));
    if (!calls && slice->end <= start && recorder->options.origin.mode == RBL_MODE_WALL) return;
    rbl_sample sample = {.start = start - recorder->options.start,
                         .length = rbl_max(slice->end - start, 0),
                         .values[RBL_VALUE_CALLS] = calls,
                         .thread = tracked->thread.id,
                         .stack = slice->stack,
                         .labels = slice->labels,
                         .request = slice->request,
                         .fiber = slice->fiber,
                         .state = slice->gc ? RBL_STATE_GC : STATES[slice->gvl_state]};
    if (slice->gvl_state == RBL_GVL_RELEASED && slice->cpu) sample.state = RBL_STATE_NATIVE;
    tracked->accounted = start + sample.length;
    tracked->counted[slice->gvl_state] += sample.length;
    tracked->gc += sample.state == RBL_STATE_GC ? sample.length : 0;
    tracked->native += sample.state == RBL_STATE_NATIVE ? sample.length : 0;
    rbl_recorder_count(recorder, (rbl_loss_reason)slice->loss, calls);
    rbl_encoder_sample(recorder->encoder, &sample);
}

uint32_t rbl_recorder_thread_id(const rbl_recorder *recorder, uint32_t slot) {
    const track *tracked = find_track(recorder, slot);
    return tracked ? tracked->thread.id : 0;
}

void rbl_recorder_objects(rbl_recorder *recorder, rbl_sample sample) {
    sample.start = rbl_max(sample.start - recorder->options.start, 0);
    rbl_encoder_sample(recorder->encoder, &sample);
}

void rbl_recorder_live(rbl_recorder *recorder, rbl_live_summary summary) {
    summary.time = rbl_max(summary.time - recorder->options.start, 0);
    summary.reasons = rbl_loss_names;
    summary.reason_count = summary.lost ? RBL_LOSSES : 0;
    rbl_encoder_live(recorder->encoder, &summary);
}

void rbl_recorder_live_row(rbl_recorder *recorder, uint32_t row, rbl_sample sample) {
    sample.start = rbl_max(sample.start - recorder->options.start, 0);
    rbl_encoder_live_row(recorder->encoder, row, &sample);
}

void rbl_recorder_peak(rbl_recorder *recorder, int64_t time, int64_t bytes, const rbl_peak_row *rows, size_t count) {
    rbl_encoder_peak(recorder->encoder, rbl_max(time - recorder->options.start, 0), bytes, rows, count);
}

void rbl_recorder_walk(rbl_recorder *recorder, const rbl_walk_summary *walk) {
    rbl_encoder_walk(recorder->encoder, walk);
}

void rbl_recorder_count(rbl_recorder *recorder, rbl_loss_reason loss, int64_t count) {
    rbl_tick_counts *counts = &recorder->ticks.counts;
    counts->expected += count;
    *(loss ? &counts->lost[loss] : &counts->recorded) += count;
}

void rbl_recorder_fail(rbl_recorder *recorder) {
    recorder->failed = true;
}

void rbl_recorder_clock(rbl_recorder *recorder, int64_t cpu) {
    rbl_ticks_add_cpu(&recorder->ticks, &(rbl_slice){.clock_cpu = cpu});
}

void rbl_recorder_event(rbl_recorder *recorder, uint32_t slot, const rbl_event *event) {
    const track *tracked = find_track(recorder, slot);
    int64_t start = rbl_max(event->start, recorder->options.start);
    if (!tracked || event->start + event->length < start || LOG(recorder, RBL_HISTORY_EVENT, slot, event)) return;
    rbl_event clipped = *event;
    clipped.thread = tracked->thread.id;
    clipped.start = start - recorder->options.start;
    clipped.length = event->start + event->length - start;
    rbl_encoder_event(recorder->encoder, &clipped);
}

void rbl_recorder_request(rbl_recorder *recorder, rbl_request_record request) {
    if (log_entry(recorder, (rbl_history_entry){RBL_HISTORY_REQUEST, 0, &request, sizeof request, request.id})) return;
    request.start -= recorder->options.start;
    if (!request.ended || request.start + request.length >= 0) rbl_encoder_request(recorder->encoder, &request);
}

/* Whole milliseconds compress far better. */
void rbl_recorder_memory(rbl_recorder *recorder, rbl_memory_reading reading) {
    if (LOG(recorder, RBL_HISTORY_MEMORY, 0, &reading)) {
        const rbl_throttling *totals = rbl_process_env_read_throttling(recorder->process_env);
        if (totals) LOG(recorder, RBL_HISTORY_THROTTLING, 0, totals);
        return;
    }
    reading.time = rbl_max(reading.time - recorder->options.start, 0) / RBL_MS * RBL_MS;
    if (reading.known) rbl_encoder_memory(recorder->encoder, &reading);
}

void rbl_recorder_count_throttling_from(rbl_recorder *recorder, rbl_throttling totals) {
    rbl_process_env_set_throttling(recorder->process_env, totals);
}

uint64_t rbl_recorder_swap_request_changes(rbl_recorder *recorder, uint64_t changes) {
    uint64_t before = recorder->request_changes;
    recorder->request_changes = changes;
    return before;
}

void rbl_recorder_raise(rbl_recorder *recorder, uint32_t slot, rbl_raise raised) {
    const track *tracked = find_track(recorder, slot);
    if (!tracked || !raised.stack || raised.start < recorder->options.start) return;
    LOG(recorder, RBL_HISTORY_RAISE, slot, &raised); /* the rows are summed too, since their number limits the detail */
    raised.thread = tracked->thread.id;
    raised.start -= recorder->options.start;
    raised.end -= recorder->options.start;
    rbl_raise_sites_add(&recorder->raises, &raised);
}

size_t rbl_recorder_raise_rows(const rbl_recorder *recorder) {
    return recorder->raises.rows.len;
}

static void write_raises(rbl_recorder *recorder) {
    for (size_t i = 0; i < recorder->raises.rows.len; i++)
        rbl_encoder_raise(recorder->encoder, &recorder->raises.rows.items[i]);
    rbl_raise_sites_free(&recorder->raises);
}

void rbl_recorder_wait(rbl_recorder *recorder, uint32_t slot, rbl_gvl_wait wait) {
    const track *tracked = find_track(recorder, slot);
    int64_t start = recorder->options.start;
    if (!tracked || wait.end <= start || rbl_mode_counts_objects(recorder->options.origin.mode)) return;
    if (LOG(recorder, RBL_HISTORY_GVL_WAIT, slot, &wait)) return;
    if (wait.start < start) wait.time = rbl_scale(wait.time, wait.end - start, wait.end - wait.start);
    rbl_encoder_wait(recorder->encoder, tracked->thread.id, wait.holder, wait.time);
}

static void write_lock_wait(rbl_recorder *recorder, track *tracked, int64_t until) {
    if (!tracked->lock_holder || until <= tracked->held_since) return;
    rbl_lock_wait wait = {tracked->held_since - recorder->options.start, until - tracked->held_since,
                          tracked->thread.id, tracked->lock_holder};
    rbl_encoder_lock_wait(recorder->encoder, &wait);
    tracked->held_since = until;
}

void rbl_recorder_lock_holder(rbl_recorder *recorder, uint32_t slot, uint32_t holder, int64_t since) {
    track *tracked = find_track(recorder, slot);
    if (!tracked || recorder->options.origin.mode != RBL_MODE_WALL) return;
    rbl_lock_wait wait = {.start = since, .holder = holder};
    if (LOG(recorder, RBL_HISTORY_LOCK_HOLDER, slot, &wait) || tracked->lock_holder == holder) return;
    write_lock_wait(recorder, tracked, since);
    tracked->lock_holder = holder;
    tracked->held_since = rbl_max(since, rbl_max(tracked->held_since, recorder->options.start));
}

/* The counters have only the time in each GVL state. The samples give the GC's part of the time with the GVL, and the
 * native part of the time without it. */
static void write_states(rbl_recorder *recorder, track *tracked) {
    int64_t states[RBL_STATES] = {0};
    states[RBL_STATE_GC] = rbl_min(tracked->gc, tracked->counted[RBL_GVL_HELD]);
    states[RBL_STATE_RUNNING] = tracked->counted[RBL_GVL_HELD] - states[RBL_STATE_GC];
    states[RBL_STATE_NATIVE] = rbl_min(tracked->native, tracked->counted[RBL_GVL_RELEASED]);
    states[RBL_STATE_IDLE] = tracked->counted[RBL_GVL_RELEASED] - states[RBL_STATE_NATIVE];
    states[RBL_STATE_WAITING] = tracked->counted[RBL_GVL_WAITING];
    tracked->gc -= states[RBL_STATE_GC];
    tracked->native -= states[RBL_STATE_NATIVE];
    if (tracked->counted[RBL_GVL_HELD] || tracked->counted[RBL_GVL_WAITING] || tracked->counted[RBL_GVL_RELEASED]) {
        rbl_encoder_states(recorder->encoder, tracked->thread.id, states);
    }
    memset(tracked->counted, 0, sizeof tracked->counted);
}

static void flush_track(rbl_recorder *recorder, track *tracked, bool ending) {
    if (ending && tracked->last.stack && tracked->last.end > tracked->accounted)
        account(recorder, tracked, tracked->last.end);
    close_sample(recorder, tracked);
    write_lock_wait(recorder, tracked, tracked->accounted);
    write_states(recorder, tracked);
}

void rbl_recorder_unwatch(rbl_recorder *recorder, uint32_t slot) {
    track *tracked = find_track(recorder, slot);
    if (!tracked) return;
    if (!log_entry(recorder, (rbl_history_entry){.kind = RBL_HISTORY_UNWATCH, .slot = slot}))
        flush_track(recorder, tracked, true);
    tracked->watched = false;
}

static void close_ticks(rbl_recorder *recorder, int64_t until, bool finished) {
    const rbl_recorder_options *options = &recorder->options;
    if (options->origin.mode == RBL_MODE_CPU) {
        rbl_ticks_close_cpu(&recorder->ticks, options->origin.interval, finished);
    } else if (options->origin.mode == RBL_MODE_WALL) {
        rbl_ticks_close(&recorder->ticks, tick_at(recorder, finished ? until : until - options->timeout));
    }
}

void rbl_recorder_change_interval(rbl_recorder *recorder, int64_t until, int64_t interval) {
    rbl_interval_change change = {until, interval};
    if (LOG(recorder, RBL_HISTORY_INTERVAL, 0, &change)) return;
    if (recorder->options.origin.mode == RBL_MODE_WALL) rbl_ticks_close(&recorder->ticks, tick_at(recorder, until));
    recorder->options.origin.interval = interval;
    recorder->retimed = true;
    memset(recorder->ticks.covered, 0, sizeof recorder->ticks.covered);
    memset(recorder->ticks.loss_reasons, 0, sizeof recorder->ticks.loss_reasons);
    recorder->ticks.settled = tick_at(recorder, until);
}

static void restart_stream(rbl_recorder *recorder) {
    rbl_encoder_restart(recorder->encoder);
    recorder->streams++;
    recorder->request_changes = 0;
    for (size_t i = 0; i < recorder->tracks.len; i++) {
        if (recorder->tracks.items[i].watched) rbl_encoder_thread(recorder->encoder, &recorder->tracks.items[i].thread);
    }
}

/* Drops what was written since the last cut, which builds on a dropped chunk or on tables that ran out of memory. */
static void recover(rbl_recorder *recorder, rbl_loss_reason reason) {
    rbl_tick_counts *counts = &recorder->ticks.counts;
    *counts = (rbl_tick_counts){.expected = counts->expected};
    counts->lost[reason] = counts->expected;
    restart_stream(recorder);
}

void rbl_recorder_cut(rbl_recorder *recorder, int64_t until, int64_t cost, bool finished) {
    if (recorder->options.keeps_history) return rbl_raise_sites_free(&recorder->raises);
    for (size_t i = 0; i < recorder->tracks.len; i++) {
        if (recorder->tracks.items[i].watched) flush_track(recorder, &recorder->tracks.items[i], finished);
    }
    write_raises(recorder);
    close_ticks(recorder, until, finished);
    bool broken = false;
    int64_t dropped = rbl_chunk_queue_take_losses(&recorder->queue, &broken);
    if (broken || recorder->failed || recorder->tables->failed)
        recover(recorder, broken ? RBL_LOSS_WRITE_FAILED : RBL_LOSS_NO_MEMORY);
    recorder->failed = false;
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
    bool whole = rbl_encoder_take(recorder->encoder, &progress, &cut.chunk, &cut.body);
    rbl_encoder_take_files(recorder->encoder, &cut.files);
    rbl_chunk_queue_push(&recorder->queue, &cut, whole, finished);
    *counts = (rbl_tick_counts){0};
}

void rbl_recorder_deliver_to(rbl_recorder *recorder, rbl_sink *sink) {
    for (rbl_queued_chunk cut; rbl_chunk_queue_pop(&recorder->queue, &cut);) {
        rbl_process_env_put(recorder->process_env, rbl_buf_text(&cut.files), &cut.body);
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
    if (recorder->options.keeps_history) return rbl_history_restart(&recorder->history);
    restart_stream(recorder);
}

rbl_history *rbl_recorder_history(rbl_recorder *recorder) {
    return &recorder->history;
}

bool rbl_recorder_is_full(const rbl_recorder *recorder) {
    return rbl_encoder_size(recorder->encoder) > FULL_SIZE || recorder->history.log.len > RBL_HISTORY_SIZE;
}
