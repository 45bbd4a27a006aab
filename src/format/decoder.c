#include "format/decoder.h"

#include "format/decoder_state.h"

static rbl_labels_id read_pairs(rbl_decoder *decoder) {
    rbl_tables *tables = &decoder->profile->tables;
    rbl_cursor pairs = rbl_cursor_of(rbl_cursor_text(&decoder->in));
    rbl_labels_id labels = 0;
    while (rbl_cursor_more(&pairs) && !decoder->in.failed) {
        rbl_string_id key = rbl_intern_string(tables, rbl_cursor_text(&pairs));
        labels = add_label(decoder, labels, key, rbl_intern_string(tables, rbl_cursor_text(&pairs)));
    }
    require(decoder, !pairs.failed);
    return labels;
}

static void read_process(rbl_decoder *decoder) {
    rbl_profile *profile = decoder->profile;
    uint64_t id = rbl_cursor_varint(&decoder->in);
    rbl_process process = {.start = read_unsigned(decoder, RBL_MAX_EPOCH)};
    process.end = process.start;
    process.interval = read_unsigned(decoder, RBL_MAX_SUM);
    rbl_mode mode = (rbl_mode)read_unsigned(decoder, RBL_MODES - 1);
    process.pid = read_u32(decoder);
    process.parent_pid = read_u32(decoder);
    process.attributes = read_pairs(decoder);
    process.metadata = read_pairs(decoder);
    if (profile->processes.len > 0 && mode != profile->mode && !decoder->in.failed)
        stop(decoder, RBL_DECODE_OTHER_MODE);
    if (!within(decoder, ++decoder->entries, RBL_MAX_ENTRIES)) return;

    profile->mode = mode;
    if (!rbl_map_get(&decoder->process_by_id, id)) {
        allocated(decoder, RBL_VEC_EXTEND(&decoder->progress, profile->processes.len + 1) &&
                               RBL_VEC_PUSH(&profile->processes, process) &&
                               rbl_map_put(&decoder->process_by_id, id, (uint32_t)profile->processes.len));
    }
    decoder->stream->process = rbl_map_get(&decoder->process_by_id, id);
}

/* The main thread lives through an exec, so it stays one thread. */
static uint32_t add_thread(rbl_decoder *decoder, const rbl_thread *thread) {
    rbl_profile *profile = decoder->profile;
    uint32_t pid = process_of(decoder)->pid;
    uint32_t found = thread->main ? rbl_map_get(&decoder->main_thread_by_pid, pid) : 0;
    if (!found) {
        if (!allocated(decoder, RBL_VEC_PUSH(&profile->threads, *thread))) return 0;
        found = (uint32_t)profile->threads.len;
    }
    uint32_t first_process = profile->threads.items[found - 1].process;
    if (first_process != thread->process) process_of(decoder)->execs_from = first_process + 1;
    if (thread->main) allocated(decoder, rbl_map_put(&decoder->main_thread_by_pid, pid, found));
    allocated(decoder, rbl_map_put(&decoder->thread_by_id, thread_key(decoder, thread->id), found));
    return found;
}

static void read_threads(rbl_decoder *decoder) {
    while (rbl_cursor_more(&decoder->in)) {
        rbl_thread thread = {.start = INT64_MAX, .process = decoder->stream->process - 1, .id = read_u32(decoder)};
        thread.tid = read_u32(decoder);
        thread.ractor = read_u32(decoder);
        uint32_t flags = read_u32(decoder);
        thread.main = flags & RBL_THREAD_MAIN;
        thread.focus = flags & RBL_THREAD_FOCUS;
        thread.fiber_waits = flags & RBL_THREAD_FIBER_WAITS;
        thread.name = read_id(decoder, STRINGS);
        if (!within(decoder, ++decoder->entries, RBL_MAX_ENTRIES)) return;

        uint32_t found = rbl_map_get(&decoder->thread_by_id, thread_key(decoder, thread.id));
        if (!found) found = add_thread(decoder, &thread);
        if (!found) return;
        rbl_thread *known = &decoder->profile->threads.items[found - 1];
        if (thread.name) known->name = thread.name;
        if (thread.tid) known->tid = thread.tid;
        if (thread.ractor) known->ractor = thread.ractor;
        known->focus |= thread.focus;
    }
}

static int64_t read_time(rbl_decoder *decoder, int64_t interval) {
    int64_t packed = read_signed(decoder);
    if (packed % 2 != 0) return (packed - 1) / 2;
    int64_t time = 0;
    require(decoder, !__builtin_mul_overflow(packed / 2, interval, &time));
    return bounded(decoder, time, -RBL_MAX_SUM, RBL_MAX_SUM);
}

static rbl_stack_id read_sample_stack(rbl_decoder *decoder, size_t *next_run) {
    uint32_t id = read_u32(decoder);
    if (id) return look_up(decoder, STACKS, id);
    return require(decoder, *next_run < decoder->run_ends.len) ? decoder->run_ends.items[(*next_run)++] : 0;
}

/* Each sample is built in its place, since copying one whose fields were just written is slow. */
static void read_samples(rbl_decoder *decoder) {
    rbl_sample_list *samples = &decoder->profile->samples;
    int64_t interval = process_of(decoder)->interval;
    int64_t thread_id = 0;
    int64_t length = 0;
    int64_t end = 0;
    size_t next_run = 0;
    uint32_t thread = 0;
    uint32_t fiber = 0;
    rbl_stack_id stack = 0;
    rbl_labels_id labels = 0;
    rbl_string_id class_name = 0;
    for (bool first = true; rbl_cursor_more(&decoder->in); first = false) {
        if (!allocated(decoder, RBL_VEC_RESERVE(samples, samples->len + 1))) return;
        unsigned flags = (unsigned)read_unsigned(decoder, RBL_SAMPLE_KNOWN);
        uint32_t state = (uint32_t)bounded(decoder, flags & RBL_SAMPLE_STATE, 0, RBL_STATES - 1);
        if (flags & RBL_SAMPLE_THREAD) thread_id += read_signed(decoder);
        if (first || (flags & RBL_SAMPLE_THREAD)) thread = find_thread(decoder, thread_id);
        if (flags & RBL_SAMPLE_STACK) stack = read_sample_stack(decoder, &next_run);
        if (flags & RBL_SAMPLE_LENGTH) length = read_time(decoder, interval);
        length = summed(decoder, RBL_SUM_LENGTHS, length);
        int64_t cpu = flags & RBL_SAMPLE_CPU ? summed(decoder, RBL_VALUE_CPU, length - read_signed(decoder)) : 0;
        int64_t start = end + (flags & RBL_SAMPLE_GAP ? read_time(decoder, interval) : 0);
        if (flags & RBL_SAMPLE_LABELS) labels = read_id(decoder, LABELS);
        if (flags & RBL_SAMPLE_FIBER) fiber = read_u32(decoder);
        if (flags & RBL_SAMPLE_CLASS) class_name = read_id(decoder, STRINGS);
        rbl_sample *sample = &samples->items[samples->len];
        *sample = (rbl_sample){.length = length,
                               .values[RBL_VALUE_CPU] = cpu,
                               .thread = thread,
                               .stack = stack,
                               .labels = labels,
                               .class_name = class_name,
                               .fiber = fiber,
                               .state = state};
        for (size_t i = RBL_VALUE_OBJECTS; flags & RBL_SAMPLE_COUNTS && i < RBL_VALUES; i++)
            sample->values[i] = summed(decoder, i, read_unsigned(decoder, RBL_MAX_SUM));
        if (!require(decoder, stack != 0)) return;
        sample->start = add_time_range(decoder, thread, start, length);
        if (decoder->in.failed) return;
        end = start + length;
        samples->len++;
    }
}

static void read_events(rbl_decoder *decoder) {
    for (int64_t start = 0; rbl_cursor_more(&decoder->in);) {
        rbl_event event = {.kind = read_u32(decoder)};
        event.thread = find_thread(decoder, read_u32(decoder));
        start = bounded(decoder, start + read_signed(decoder), 0, RBL_MAX_SUM);
        event.length = read_counter(decoder);
        event.name = read_id(decoder, STRINGS);
        event.labels = read_id(decoder, LABELS);
        (void)read_u32(decoder); /* the subject, which a span does not have */
        uint32_t span = event.kind == RBL_EVENT_SPAN ? (uint32_t)decoder->profile->events.len + 1 : 0;
        if (decoder->in.failed || !allocated(decoder, RBL_VEC_PUSH(&decoder->spans, span)) || !span) continue;
        event.start = add_time_range(decoder, event.thread, start, event.length);
        if (!decoder->in.failed) allocated(decoder, RBL_VEC_PUSH(&decoder->profile->events, event));
    }
}

static void read_raises(rbl_decoder *decoder) {
    for (int64_t start = 0; rbl_cursor_more(&decoder->in);) {
        rbl_raise raised = {.thread = find_thread(decoder, read_u32(decoder))};
        start = bounded(decoder, start + read_signed(decoder), 0, RBL_MAX_SUM);
        int64_t length = read_unsigned(decoder, RBL_MAX_SUM);
        raised.count = read_counter(decoder);
        raised.class_name = read_id(decoder, STRINGS);
        raised.stack = read_id(decoder, STACKS);
        raised.labels = read_id(decoder, LABELS);
        if (!require(decoder, raised.stack != 0 && raised.count > 0)) return;
        raised.start = add_time_range(decoder, raised.thread, start, length);
        raised.end = raised.start + length;
        if (!decoder->in.failed) allocated(decoder, RBL_VEC_PUSH(&decoder->profile->raises, raised));
    }
}

static void read_states(rbl_decoder *decoder) {
    for (int64_t thread_id = 0; rbl_cursor_more(&decoder->in);) {
        thread_id += read_signed(decoder);
        uint32_t thread = find_thread(decoder, thread_id);
        for (size_t i = 0; i < RBL_STATES && !decoder->in.failed; i++) {
            decoder->profile->threads.items[thread].states[i] += read_counter(decoder);
        }
    }
}

static void add_tally(rbl_decoder *decoder, const rbl_tally *tally) {
    rbl_profile *profile = decoder->profile;
    if (!within(decoder, ++decoder->entries, RBL_MAX_ENTRIES)) return;
    if (!allocated(decoder, RBL_VEC_PUSH(&profile->tallies, *tally) && rbl_profile_count(profile, tally))) return;
    within(decoder, profile->lost.len, RBL_MAX_REASONS);
}

static void read_progress(rbl_decoder *decoder) {
    rbl_process *process = process_of(decoder);
    int64_t *reached = &decoder->progress.items[decoder->stream->process - 1];
    int64_t until = rbl_max(*reached, read_unsigned(decoder, RBL_MAX_SUM));
    bool finished = read_unsigned(decoder, 1);
    rbl_tally range = {
        .start = process->start + *reached, .end = process->start + until, .process = decoder->stream->process - 1};
    rbl_tally tally = range;
    tally.cost = read_counter(decoder);
    tally.expected = read_counter(decoder);
    tally.recorded = read_counter(decoder);
    if (decoder->in.failed) return;
    *reached = until;
    process->end = rbl_max(process->end, range.end);
    process->finished = finished;
    add_tally(decoder, &tally);
    while (rbl_cursor_more(&decoder->in)) {
        range.loss.reason = rbl_intern_string(&decoder->profile->tables, rbl_cursor_text(&decoder->in));
        range.loss.ticks = read_counter(decoder);
        add_tally(decoder, &range);
    }
}

/* A holder that this recorder did not watch has no name, and is skipped. */
static void read_waits(rbl_decoder *decoder) {
    rbl_profile *profile = decoder->profile;
    while (rbl_cursor_more(&decoder->in)) {
        rbl_wait wait = {.waiter = find_thread(decoder, read_u32(decoder))};
        uint32_t holder = read_u32(decoder);
        uint32_t found = rbl_map_get(&decoder->thread_by_id, thread_key(decoder, holder));
        int64_t time = read_counter(decoder);
        if (decoder->in.failed || (holder && !found)) continue;
        wait.holder = holder ? found - 1 : RBL_OTHER_HOLDERS;
        uint64_t pair = rbl_pair(wait.waiter, wait.holder);
        if (!rbl_map_get(&decoder->wait_by_pair, pair) &&
            !(within(decoder, ++decoder->entries, RBL_MAX_ENTRIES) &&
              allocated(decoder, RBL_VEC_PUSH(&profile->waits, wait) &&
                                     rbl_map_put(&decoder->wait_by_pair, pair, (uint32_t)profile->waits.len)))) {
            return;
        }
        profile->waits.items[rbl_map_get(&decoder->wait_by_pair, pair) - 1].time += time;
    }
}

/* As with waits for the GVL, a holder that was not watched is skipped. */
static void read_lock_waits(rbl_decoder *decoder) {
    while (rbl_cursor_more(&decoder->in)) {
        rbl_lock_wait wait = {.waiter = find_thread(decoder, read_u32(decoder))};
        uint32_t found = rbl_map_get(&decoder->thread_by_id, thread_key(decoder, read_u32(decoder)));
        int64_t start = read_unsigned(decoder, RBL_MAX_SUM);
        wait.start = process_of(decoder)->start + start;
        wait.length = summed(decoder, RBL_SUM_COUNTERS, read_unsigned(decoder, RBL_MAX_SUM - start));
        if (!found || !within(decoder, ++decoder->entries, RBL_MAX_ENTRIES)) continue;
        wait.holder = found - 1;
        allocated(decoder, RBL_VEC_PUSH(&decoder->profile->locks.waits, wait));
    }
}

/* The throttling covers the same range of time as the progress section before it. */
static void read_throttling(rbl_decoder *decoder) {
    const rbl_profile *profile = decoder->profile;
    if (!require(decoder, profile->tallies.len > 0)) return;
    rbl_tally last = profile->tallies.items[profile->tallies.len - 1];
    rbl_tally tally = {.start = last.start, .end = last.end, .process = last.process};
    tally.throttling.periods = read_counter(decoder);
    tally.throttling.stopped = read_counter(decoder);
    tally.throttling.time = read_counter(decoder);
    add_tally(decoder, &tally);
}

static void read_fingerprints(rbl_decoder *decoder) {
    while (rbl_cursor_more(&decoder->in)) {
        rbl_fingerprint fingerprint = {.file = read_id(decoder, STRINGS)};
        fingerprint.size = read_unsigned(decoder, RBL_MAX_SUM);
        fingerprint.digest = read_unsigned(decoder, RBL_MAX_SUM);
        if (!within(decoder, ++decoder->entries, RBL_MAX_ENTRIES)) return;
        allocated(decoder, RBL_VEC_PUSH(&decoder->profile->fingerprints, fingerprint));
    }
}

static void read_interval(rbl_decoder *decoder) {
    rbl_process *process = process_of(decoder);
    process->longest_interval = rbl_max(process->longest_interval, read_unsigned(decoder, RBL_MAX_SUM));
}

static void read_live_row(rbl_decoder *decoder, live_objects *live) {
    size_t row = (size_t)bounded(decoder, read_u32(decoder), 1, (int64_t)live->rows.len + 1);
    rbl_sample sample = {.thread = find_thread(decoder, read_u32(decoder)), .state = RBL_STATE_RUNNING};
    sample.stack = read_id(decoder, STACKS);
    sample.labels = read_id(decoder, LABELS);
    sample.class_name = read_id(decoder, STRINGS);
    sample.fiber = read_u32(decoder);
    sample.start = read_unsigned(decoder, RBL_MAX_SUM);
    sample.values[RBL_VALUE_OBJECTS] = read_unsigned(decoder, RBL_MAX_SUM);
    sample.values[RBL_VALUE_BYTES] = read_unsigned(decoder, RBL_MAX_SUM);
    if (!require(decoder, sample.stack != 0)) return;
    if (row > live->rows.cap && !within(decoder, decoder->entries += row, RBL_MAX_ENTRIES)) return;
    if (allocated(decoder, RBL_VEC_EXTEND(&live->rows, row))) live->rows.items[row - 1] = sample;
}

static void read_live(rbl_decoder *decoder) {
    live_objects *live = live_of(decoder);
    if (!live) return;
    live->kind = (rbl_live_kind)read_unsigned(decoder, RBL_LIVE_KINDS - 1);
    if (read_unsigned(decoder, 1)) live->rows.len = 0;
    live->time = read_unsigned(decoder, RBL_MAX_SUM);
    live->recorded = read_unsigned(decoder, RBL_MAX_SUM);
    live->lost.len = 0;
    for (rbl_text reason; (reason = rbl_cursor_text(&decoder->in)).len > 0;) {
        rbl_loss loss = {.reason = rbl_intern_string(&decoder->profile->tables, reason)};
        loss.ticks = read_unsigned(decoder, RBL_MAX_SUM);
        if (!within(decoder, live->lost.len + 1, RBL_MAX_REASONS) ||
            !allocated(decoder, RBL_VEC_PUSH(&live->lost, loss)))
            return;
    }
    while (rbl_cursor_more(&decoder->in)) read_live_row(decoder, live);
}

static void add_live_objects(rbl_decoder *decoder, const live_objects *live) {
    const rbl_process *process = process_of(decoder);
    for (size_t i = 0; i < live->rows.len && !decoder->in.failed; i++) {
        rbl_sample sample = live->rows.items[i];
        if (!sample.values[RBL_VALUE_OBJECTS] && !sample.values[RBL_VALUE_BYTES]) continue;
        for (size_t value = 0; value < RBL_VALUES; value++)
            sample.values[value] = summed(decoder, value, sample.values[value]);
        sample.start = add_time_range(decoder, sample.thread, sample.start, 0);
        if (!decoder->in.failed) allocated(decoder, RBL_VEC_PUSH(&decoder->profile->samples, sample));
    }
    rbl_tally range = {.start = process->start, .end = process->end, .process = decoder->stream->process - 1};
    for (size_t i = 0; i <= live->lost.len && !decoder->in.failed; i++) {
        rbl_tally tally = range;
        int64_t *count = i < live->lost.len ? &tally.loss.ticks : &tally.recorded;
        if (i < live->lost.len) tally.loss.reason = live->lost.items[i].reason;
        *count = summed(decoder, RBL_SUM_COUNTERS, i < live->lost.len ? live->lost.items[i].ticks : live->recorded);
        tally.expected = summed(decoder, RBL_SUM_COUNTERS, *count);
        add_tally(decoder, &tally);
    }
}

rbl_decode_result rbl_decoder_finish(rbl_decoder *decoder, rbl_uncollected *uncollected) {
    stream last = {0};
    decoder->stream = &last;
    decoder->max_held = RBL_MAX_SAMPLES;
    decoder->result = RBL_DECODED;
    decoder->in.failed = false;
    for (size_t i = 0; i < decoder->live.len && decoder->result == RBL_DECODED; i++) {
        const live_objects *live = &decoder->live.items[i];
        for (size_t row = 0; row < live->peak.len; row++)
            allocated(decoder, RBL_VEC_PUSH(&decoder->profile->peak_rows, live->peak.items[row]));
        if (live->kind == RBL_LIVE_WITHDRAWN) continue;
        last.process = (uint32_t)i + 1;
        add_live_objects(decoder, live);
        if (live->kind != RBL_LIVE_RUNNING) continue;
        uncollected->processes++;
        uncollected->age =
            rbl_max(uncollected->age, process_of(decoder)->end - process_of(decoder)->start - live->time);
    }
    decoder->stream = NULL;
    return decoder->result;
}

static void (*const READERS[RBL_SECTIONS])(rbl_decoder *) = {
    [RBL_SECTION_STRINGS] = rbl_decode_strings,
    [RBL_SECTION_MAPPINGS] = rbl_decode_mappings,
    [RBL_SECTION_FUNCTIONS] = rbl_decode_functions,
    [RBL_SECTION_FRAMES] = rbl_decode_frames,
    [RBL_SECTION_STACKS] = rbl_decode_stacks,
    [RBL_SECTION_LABELS] = rbl_decode_labels,
    [RBL_SECTION_PROCESS] = read_process,
    [RBL_SECTION_THREADS] = read_threads,
    [RBL_SECTION_SAMPLES] = read_samples,
    [RBL_SECTION_EVENTS] = read_events,
    [RBL_SECTION_STATES] = read_states,
    [RBL_SECTION_PROGRESS] = read_progress,
    [RBL_SECTION_WAITS] = read_waits,
    [RBL_SECTION_THROTTLING] = read_throttling,
    [RBL_SECTION_FINGERPRINTS] = read_fingerprints,
    [RBL_SECTION_INTERVAL] = read_interval,
    [RBL_SECTION_LIVE] = read_live,
    [RBL_SECTION_RAISES] = read_raises,
    [RBL_SECTION_REQUESTS] = rbl_decode_requests,
    [RBL_SECTION_SAMPLE_REQUESTS] = rbl_decode_sample_requests,
    [RBL_SECTION_SPAN_SITES] = rbl_decode_span_sites,
    [RBL_SECTION_RAISE_REQUESTS] = rbl_decode_raise_requests,
    [RBL_SECTION_LOCK_WAITS] = read_lock_waits,
    [RBL_SECTION_SAMPLE_HOLDERS] = rbl_decode_sample_holders,
    [RBL_SECTION_ROW_HOLDERS] = rbl_decode_row_holders,
    [RBL_SECTION_PEAK] = rbl_decode_peak,
    [RBL_SECTION_WALK] = rbl_decode_walk,
    [RBL_SECTION_MEMORY] = rbl_decode_memory,
    [RBL_SECTION_REQUEST_OBJECTS] = rbl_decode_request_objects,
};

static stream *find_stream(rbl_decoder *decoder, uint64_t id) {
    uint32_t found = rbl_map_get(&decoder->stream_by_id, id);
    if (found) return &decoder->streams.items[found - 1];
    if (!RBL_VEC_EXTEND(&decoder->streams, decoder->streams.len + 1)) return NULL;
    stream *added = &decoder->streams.items[decoder->streams.len - 1];
    for (size_t i = 0; i < TABLES; i++) {
        if (!RBL_VEC_EXTEND(&added->ids[i], 1)) return NULL;
    }
    return rbl_map_put(&decoder->stream_by_id, id, (uint32_t)decoder->streams.len) ? added : NULL;
}

static size_t max_held_of(const rbl_profile *profile) {
    const rbl_reading *read = &profile->reading;
    int64_t room = (int64_t)(RBL_MAX_SAMPLES + RBL_MAX_EXPANSION * read->bytes - read->samples - read->spans);
    return (size_t)rbl_clamp((int64_t)count_held(profile) + room, 0, RBL_MAX_SAMPLES);
}

rbl_decode_result rbl_decoder_chunk(rbl_decoder *decoder, const rbl_chunk *chunk, rbl_text body) {
    stream *current = decoder->stream = find_stream(decoder, chunk->stream);
    if (!current) return RBL_DECODE_NO_MEMORY;
    if (current->broken || chunk->sequence != current->next_sequence) return RBL_DECODE_ORPHAN;
    current->next_sequence++;
    decoder->max_held = max_held_of(decoder->profile);
    decoder->result = RBL_DECODED;
    decoder->run_ends.len = decoder->spans.len = 0;
    decoder->chunk_sample = decoder->first_sample = decoder->profile->samples.len;
    decoder->first_raise = decoder->profile->raises.len;

    rbl_cursor sections = rbl_cursor_of(body);
    while (rbl_cursor_more(&sections) && decoder->result == RBL_DECODED) {
        uint64_t kind = rbl_cursor_varint(&sections);
        decoder->in = rbl_cursor_of(rbl_cursor_text(&sections));
        decoder->in.failed = sections.failed;
        bool known = kind < RBL_SECTIONS && READERS[kind];
        if (known && require(decoder, kind <= RBL_SECTION_PROCESS || current->process)) READERS[kind](decoder);
        require(decoder, !decoder->in.failed);
    }
    current->broken = decoder->result != RBL_DECODED;
    return decoder->result;
}

void rbl_decoder_next_recording(rbl_decoder *decoder) {
    rbl_map_free(&decoder->main_thread_by_pid);
}

rbl_decoder *rbl_decoder_new(rbl_profile *profile) {
    rbl_decoder *decoder = calloc(1, sizeof *decoder);
    if (decoder) decoder->profile = profile;
    return decoder;
}

void rbl_decoder_free(rbl_decoder *decoder) {
    if (!decoder) return;
    for (size_t i = 0; i < decoder->streams.len; i++) {
        for (size_t table = 0; table < TABLES; table++) RBL_VEC_FREE(&decoder->streams.items[i].ids[table]);
    }
    RBL_VEC_FREE(&decoder->streams);
    for (size_t i = 0; i < decoder->live.len; i++) {
        RBL_VEC_FREE(&decoder->live.items[i].lost);
        RBL_VEC_FREE(&decoder->live.items[i].rows);
        RBL_VEC_FREE(&decoder->live.items[i].peak);
    }
    RBL_VEC_FREE(&decoder->live);
    rbl_map_free(&decoder->stream_by_id);
    rbl_map_free(&decoder->process_by_id);
    rbl_map_free(&decoder->thread_by_id);
    rbl_map_free(&decoder->main_thread_by_pid);
    rbl_map_free(&decoder->wait_by_pair);
    RBL_VEC_FREE(&decoder->stack_depths);
    RBL_VEC_FREE(&decoder->progress);
    RBL_VEC_FREE(&decoder->run_ends);
    RBL_VEC_FREE(&decoder->spans);
    rbl_map_free(&decoder->request_by_number);
    free(decoder);
}
