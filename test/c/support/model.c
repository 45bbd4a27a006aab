#include "support/model.h"

#include "base/clock.h"
#include "support/check.h"

#include <stdio.h>

static uint32_t below(model *truth, uint64_t limit) {
    return check_below(&truth->seed, limit);
}

/* A new entry now and then; otherwise one that is there, or 0. */
static bool reuse(model *truth, uint32_t last, uint32_t *id) {
    *id = below(truth, last + 1);
    return below(truth, 3) > 0;
}

static rbl_string_id any_string(model *truth) {
    static const char *const segments[] = {"a", "Cart#", "(",  "\"", "\\",       "\n",   "\033[31m",     "</script>",
                                           ";", " ",     "%s", "&",  "\xC3\xA9", "\xFF", "\xE2\x80\xAE", "="};
    rbl_string_id id = 0;
    if (reuse(truth, rbl_strings_last(&truth->tables.strings), &id)) return id;
    rbl_buf text = {0};
    for (uint32_t count = 1 + below(truth, 4); count > 0; count--) {
        rbl_buf_puts(&text, segments[below(truth, RBL_COUNT(segments))]);
        if (below(truth, 16) == 0) rbl_buf_put(&text, "", 1);
    }
    id = rbl_intern_string(&truth->tables, rbl_buf_text(&text));
    rbl_buf_free(&text);
    return id;
}

static int32_t any_line(model *truth) {
    static const int32_t odd[] = {0, -1, INT32_MIN, INT32_MAX};
    return below(truth, 4) ? (int32_t)below(truth, 50) : odd[below(truth, RBL_COUNT(odd))];
}

static rbl_mapping_id any_mapping(model *truth) {
    rbl_mapping_id id = 0;
    if (reuse(truth, truth->tables.mappings.last, &id)) return id;
    rbl_mapping mapping = {.path = any_string(truth)};
    mapping.build_id = any_string(truth);
    mapping.start = check_random(&truth->seed);
    mapping.end = check_random(&truth->seed);
    mapping.offset = below(truth, 1 << 20);
    return rbl_intern_mapping(&truth->tables, mapping);
}

static rbl_function_id any_function(model *truth) {
    rbl_function_id id = 0;
    if (reuse(truth, truth->tables.functions.last, &id) && id) return id;
    rbl_function function = {.name = any_string(truth)};
    function.file = below(truth, 3) ? any_string(truth) : 0;
    function.line = any_line(truth);
    function.kind = below(truth, 2) ? RBL_KIND_RUBY : below(truth, RBL_KINDS);
    return rbl_intern_function(&truth->tables, function);
}

static rbl_frame_id any_frame(model *truth) {
    rbl_frame_id id = 0;
    if (reuse(truth, truth->tables.frames.last, &id) && id) return id;
    rbl_frame frame = {.function = any_function(truth)};
    frame.line = any_line(truth);
    if (below(truth, 4) == 0) {
        frame.mapping = any_mapping(truth);
        frame.inlined = below(truth, 2);
        frame.address = check_random(&truth->seed);
    }
    return rbl_intern_frame(&truth->tables, frame);
}

static rbl_stack_id any_stack(model *truth) {
    rbl_stack_id id = 0;
    if (reuse(truth, truth->tables.stacks.last, &id) && id) return id;
    for (uint32_t count = 1 + below(truth, 4); count > 0; count--) {
        id = rbl_intern_stack(&truth->tables, id, any_frame(truth));
    }
    return id;
}

static rbl_labels_id any_labels(model *truth) {
    static const char *const keys[] = {"job", "\xFF\"", ""};
    rbl_labels_id id = 0;
    for (size_t i = 0; i < RBL_COUNT(keys); i++) {
        if (below(truth, 4) > 0) continue;
        rbl_string_id key = rbl_intern_string(&truth->tables, rbl_text_of(keys[i]));
        id = rbl_intern_label(&truth->tables, id, key, any_string(truth));
    }
    return id;
}

/* Whole intervals are written differently from other times. */
static int64_t any_time(model *truth, const model_process *process) {
    return below(truth, 2) ? below(truth, 4) * process->origin.interval : below(truth, 5 * RBL_MS);
}

static void add_sample(model *truth, model_process *process, uint32_t index) {
    rbl_sample sample = {.thread = index + 1, .start = process->clocks[index], .state = below(truth, RBL_STATES)};
    sample.length = any_time(truth, process);
    for (size_t i = 0; i < RBL_VALUES; i++) sample.values[i] = below(truth, 3) ? 0 : below(truth, 6 * RBL_MS);
    sample.stack = any_stack(truth);
    sample.labels = any_labels(truth);
    sample.class_name = below(truth, 4) ? 0 : any_string(truth);
    sample.fiber = below(truth, 4) ? 0 : below(truth, 3) * (UINT32_MAX / 2);
    sample.request = below(truth, 3) ? process->request : 0;
    rbl_encoder_sample(process->writer, &sample);

    int64_t states[RBL_STATES] = {0};
    states[sample.state] = sample.length;
    rbl_encoder_states(process->writer, index + 1, states);
    process->threads[index].states[sample.state] += sample.length;
    process->clocks[index] += rbl_max(sample.length, 1) + (below(truth, 4) ? 0 : any_time(truth, process));
    process->until = rbl_max(process->until, process->clocks[index]);
    sample.thread = (uint32_t)(process - truth->processes) * MODEL_THREADS + index;
    if (!RBL_VEC_PUSH(&truth->samples, sample)) abort();
}

/* Its length is unique, so that events have one order. The reader must skip the reserved kinds. */
static void add_event(model *truth, model_process *process, uint32_t index) {
    rbl_event event = {.thread = index + 1, .kind = below(truth, 4), .length = (int64_t)truth->events.len};
    event.start = below(truth, (uint64_t)process->until + 1);
    event.name = any_string(truth);
    event.labels = any_labels(truth);
    if (below(truth, 2)) event.kind = RBL_EVENT_SPAN;
    event.stack = below(truth, 2) ? any_stack(truth) : 0;
    event.request = below(truth, 3) ? process->request : 0;
    rbl_encoder_event(process->writer, &event);
    if (event.kind != RBL_EVENT_SPAN) return;
    process->until = rbl_max(process->until, event.start + event.length);
    event.thread = (uint32_t)(process - truth->processes) * MODEL_THREADS + index;
    if (!RBL_VEC_PUSH(&truth->events, event)) abort();
}

/* Its count is its index + 1. */
static void add_raise(model *truth, model_process *process, uint32_t index) {
    rbl_raise raised = {.thread = index + 1, .count = (int64_t)truth->raises.len + 1};
    raised.end = below(truth, (uint64_t)process->until + 1);
    raised.start = below(truth, (uint64_t)raised.end + 1);
    raised.class_name = any_string(truth);
    raised.stack = any_stack(truth);
    raised.labels = any_labels(truth);
    raised.request = below(truth, 3) ? process->request : 0;
    rbl_encoder_raise(process->writer, &raised);
    raised.thread = (uint32_t)(process - truth->processes) * MODEL_THREADS + index;
    if (!RBL_VEC_PUSH(&truth->raises, raised)) abort();
}

/* A name would become a label of its samples, so only one that gets no samples has a name. */
static void add_request(model *truth, model_process *process, uint32_t index) {
    rbl_request_record request = {.thread = index + 1, .number = (uint32_t)truth->requests.len + 1};
    request.kind = below(truth, RBL_REQUEST_KINDS);
    request.start = below(truth, (uint64_t)process->until + 1);
    request.length = below(truth, (uint64_t)(process->until - request.start) + 1);
    if (below(truth, 8) == 0) request.start -= 2 * RBL_MS;
    request.ended = below(truth, 8) > 0;
    request.outer = below(truth, 4) ? 0 : process->request;
    request.name = below(truth, 2) ? any_string(truth) : 0;
    request.status = any_string(truth);
    request.labels = any_labels(truth);
    request.counted = (uint8_t)below(truth, RBL_OBJECT_COUNTS);
    request.objects = request.counted ? below(truth, 1000000) : 0;
    char id[16];
    (void)snprintf(id, sizeof id, "%u", (unsigned)request.number);
    request.id = rbl_text_of(id);
    rbl_encoder_request(process->writer, &request);
    if (!request.name) process->request = request.number;
    request.id = (rbl_text){0};
    request.thread = (uint32_t)(process - truth->processes) * MODEL_THREADS + index;
    if (!RBL_VEC_PUSH(&truth->requests, request)) abort();
}

static void add_reading(model *truth, const model_process *process) {
    rbl_memory_reading reading = {.time = below(truth, (uint64_t)process->until + 1)};
    for (rbl_memory_counter i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        if (below(truth, 8)) rbl_memory_set(&reading, i, below(truth, 1U << 30));
        truth->counters += reading.values[i];
    }
    truth->readings++;
    rbl_encoder_memory(process->writer, &reading);
}

static void rename_thread(model *truth, model_process *process, uint32_t index) {
    rbl_string_id name = any_string(truth);
    if (name) process->threads[index].name = name;
    rbl_encoder_thread(process->writer, &process->threads[index]);
}

static void describe_threads(model_process *process) {
    for (size_t i = 0; i < MODEL_THREADS; i++) rbl_encoder_thread(process->writer, &process->threads[i]);
}

static void flush(model *truth, model_process *process, bool finished) {
    static const char *const reasons[] = {"late", "ring_full"};
    int64_t lost[RBL_COUNT(reasons)];
    for (size_t i = 0; i < RBL_COUNT(lost); i++) lost[i] = below(truth, 3);
    rbl_progress progress = {
        .until = process->until, .reasons = reasons, .lost = lost, .reason_count = RBL_COUNT(lost)};
    progress.cost = below(truth, 9999);
    progress.recorded = below(truth, 1000);
    progress.expected = progress.recorded + lost[0] + lost[1];
    progress.finished = finished;
    process->cost += progress.cost;
    truth->expected += progress.expected;
    truth->recorded += progress.recorded;
    truth->late += lost[0];
    truth->ring_full += lost[1];

    rbl_chunk chunk;
    rbl_buf body = {0};
    if (!rbl_encoder_take(process->writer, &progress, &chunk, &body)) abort();
    if (below(truth, 3) == 0) {
        rbl_buf_varint(&body, RBL_SECTIONS + below(truth, 1000));
        rbl_buf_put_text(&body, rbl_text_of("a section from the future"));
    }
    sink_chunk(&truth->file, &chunk, rbl_buf_text(&body));
    if (!finished && below(truth, 3) == 0) {
        chunk.kind = (uint8_t)(RBL_CHUNK_SUMMARY + 1 + below(truth, 200));
        sink_chunk(&truth->file, &chunk, rbl_text_of("a chunk from the future"));
    }
    rbl_buf_free(&body);
}

static void open_process(model *truth, uint32_t index, rbl_mode mode) {
    static const int64_t intervals[] = {RBL_MS, 100 * RBL_US, 0, 1};
    model_process *process = &truth->processes[index];
    process->origin =
        (rbl_origin){.id = check_random(&truth->seed),
                     .mode = mode,
                     .pid = MODEL_FIRST_PID + index,
                     .parent_pid = MODEL_FIRST_PID + index - 1,
                     .attributes = rbl_text_of("\006engine\006inproc\006raises\007counted\004note\002\xFF\n"),
                     .metadata = rbl_text_of("\001k\001v")};
    process->origin.epoch = 1700000000 * RBL_SECOND + below(truth, 20 * RBL_MS);
    process->origin.interval = intervals[below(truth, RBL_COUNT(intervals))];
    process->writer = rbl_encoder_new(&truth->tables, &process->origin);
    for (uint32_t i = 0; i < MODEL_THREADS; i++) {
        process->threads[i] = (rbl_thread){.id = i + 1,
                                           .tid = 1000 + index * MODEL_THREADS + i,
                                           .ractor = 1 + i / 3,
                                           .main = i == 0,
                                           .focus = i == index};
    }
    describe_threads(process);
}

static void step(model *truth) {
    model_process *process = &truth->processes[below(truth, MODEL_PROCESSES)];
    uint32_t thread = below(truth, MODEL_THREADS);
    uint32_t choice = below(truth, 50);
    if (choice < 4) {
        add_request(truth, process, thread);
    } else if (choice < 8) {
        add_reading(truth, process);
    } else if (choice < 34) {
        add_sample(truth, process, thread);
    } else if (choice < 38) {
        add_raise(truth, process, thread);
    } else if (choice < 44) {
        add_event(truth, process, thread);
    } else if (choice < 46) {
        rename_thread(truth, process, thread);
    } else {
        flush(truth, process, false);
    }
    if (choice == 49) {
        rbl_encoder_restart(process->writer);
        describe_threads(process);
    }
}

void model_make(model *truth, uint64_t seed, size_t steps) {
    *truth = (model){.seed = seed};
    rbl_header_put(&truth->file);
    rbl_mode mode = below(truth, 2) ? RBL_MODE_WALL : (rbl_mode)below(truth, RBL_MODES);
    for (uint32_t i = 0; i < MODEL_PROCESSES; i++) open_process(truth, i, mode);
    for (size_t i = 0; i < steps; i++) step(truth);
    for (size_t i = 0; i < MODEL_PROCESSES; i++) {
        flush(truth, &truth->processes[i], true);
        rbl_encoder_free(truth->processes[i].writer);
    }
}

void model_free(model *truth) {
    rbl_tables_free(&truth->tables);
    RBL_VEC_FREE(&truth->samples);
    RBL_VEC_FREE(&truth->events);
    RBL_VEC_FREE(&truth->raises);
    RBL_VEC_FREE(&truth->requests);
    rbl_buf_free(&truth->file);
}

static rbl_string_id copy_string(rbl_tables *to, const rbl_tables *from, rbl_string_id id) {
    return rbl_intern_string(to, rbl_string_at(from, id));
}

rbl_labels_id model_copy_labels(rbl_tables *to, const rbl_tables *from, rbl_labels_id id) {
    rbl_ids chain = {0};
    for (; id; id = rbl_label_at(from, id)->rest) {
        if (!RBL_VEC_PUSH(&chain, id)) to->failed = true;
    }
    while (chain.len > 0) {
        const rbl_label *label = rbl_label_at(from, chain.items[--chain.len]);
        id = rbl_intern_label(to, id, copy_string(to, from, label->key), copy_string(to, from, label->value));
    }
    RBL_VEC_FREE(&chain);
    return id;
}
