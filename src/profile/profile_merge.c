#include "profile/profile_merge.h"

#include "profile/folding.h"

typedef struct {
    rbl_profile *into, *from;
    rbl_ids strings, mappings, functions, frames, stacks, labels; /* from an id in `from` to that in `into` */
    uint32_t processes, threads, requests;                        /* how many `into` had */
} merger;

static bool fits(size_t first, size_t second, size_t limit) {
    return first + second <= limit;
}

static size_t count_unfolded(const rbl_profile *profile) {
    return profile->fold_above ? 0 : profile->samples.len + profile->events.len;
}

bool rbl_profile_can_merge(const rbl_profile *into, const rbl_profile *from) {
    for (size_t i = 0; i < RBL_SUMS; i++) {
        if (into->sums[i] > RBL_MAX_SUM - from->sums[i]) return false;
    }
    return (into->mode == from->mode || !into->processes.len || !from->processes.len) &&
           fits(count_unfolded(into) + into->raises.len, count_unfolded(from) + from->raises.len, RBL_MAX_SAMPLES) &&
           fits(into->request_parts.len, from->request_parts.len, RBL_MAX_REQUESTS) &&
           fits(into->memory.len, from->memory.len, RBL_MAX_READINGS) &&
           fits(into->lost.len, from->lost.len, RBL_MAX_REASONS);
}

/* Each table is taken in the order of its ids, which is the order in which the recordings first used its entries. */
static bool merge_tables(merger *state) {
    rbl_tables *to = &state->into->tables;
    const rbl_tables *from = &state->from->tables;
    if (!RBL_VEC_EXTEND(&state->strings, (size_t)rbl_strings_last(&from->strings) + 1) ||
        !RBL_VEC_EXTEND(&state->mappings, (size_t)from->mappings.last + 1) ||
        !RBL_VEC_EXTEND(&state->functions, (size_t)from->functions.last + 1) ||
        !RBL_VEC_EXTEND(&state->frames, (size_t)from->frames.last + 1) ||
        !RBL_VEC_EXTEND(&state->stacks, (size_t)from->stacks.last + 1) ||
        !RBL_VEC_EXTEND(&state->labels, (size_t)from->labels.last + 1)) {
        return false;
    }
    uint32_t *strings = state->strings.items;
    for (uint32_t id = 1; id < state->strings.len; id++) strings[id] = rbl_intern_string(to, rbl_string_at(from, id));
    for (uint32_t id = 1; id < state->mappings.len; id++) {
        rbl_mapping mapping = *rbl_mapping_at(from, id);
        mapping.path = strings[mapping.path];
        mapping.build_id = strings[mapping.build_id];
        state->mappings.items[id] = rbl_intern_mapping(to, mapping);
    }
    for (uint32_t id = 1; id < state->functions.len; id++) {
        rbl_function function = *rbl_function_at(from, id);
        function.name = strings[function.name];
        function.file = strings[function.file];
        state->functions.items[id] = rbl_intern_function(to, function);
    }
    for (uint32_t id = 1; id < state->frames.len; id++) {
        rbl_frame frame = *rbl_frame_at(from, id);
        frame.function = state->functions.items[frame.function];
        frame.mapping = state->mappings.items[frame.mapping];
        state->frames.items[id] = rbl_intern_frame(to, frame);
    }
    for (uint32_t id = 1; id < state->stacks.len; id++) {
        const rbl_stack *stack = rbl_stack_at(from, id);
        state->stacks.items[id] =
            rbl_intern_stack(to, state->stacks.items[stack->parent], state->frames.items[stack->frame]);
    }
    for (uint32_t id = 1; id < state->labels.len; id++) {
        const rbl_label *label = rbl_label_at(from, id);
        state->labels.items[id] =
            rbl_intern_label(to, state->labels.items[label->rest], strings[label->key], strings[label->value]);
    }
    return !to->failed;
}

/* Translates the fields that samples, spans, raises and peak rows share. */
static void move_site(const merger *state, uint32_t *thread, rbl_stack_id *stack, rbl_labels_id *labels,
                      rbl_string_id *name) {
    *thread += state->threads;
    *stack = state->stacks.items[*stack];
    *labels = state->labels.items[*labels];
    *name = state->strings.items[*name];
}

static uint32_t move_request(const merger *state, uint32_t request) {
    return request ? request + state->requests : 0;
}

/* Appends a vector of `from`, whose ids have been translated, to the same vector of `into`. */
#define APPEND(state, vector) RBL_VEC_APPEND(&(state)->into->vector, &(state)->from->vector)

static bool merge_processes(const merger *state) {
    rbl_profile *from = state->from;
    for (size_t i = 0; i < from->processes.len; i++) {
        rbl_process *process = &from->processes.items[i];
        if (process->execs_from) process->execs_from += state->processes;
        process->attributes = state->labels.items[process->attributes];
        process->metadata = state->labels.items[process->metadata];
        process->cost = 0; /* its tallies add these again */
        process->throttling = (rbl_throttling){0};
    }
    if (!APPEND(state, processes)) return false;
    for (size_t i = 0; i < from->tallies.len; i++) {
        rbl_tally *tally = &from->tallies.items[i];
        tally->process += state->processes;
        tally->loss.reason = state->strings.items[tally->loss.reason];
        if (!rbl_profile_count(state->into, tally)) return false;
    }
    for (size_t i = 0; i < from->memory.len; i++) from->memory.items[i].process += state->processes;
    for (size_t i = 0; i < from->fingerprints.len; i++)
        from->fingerprints.items[i].file = state->strings.items[from->fingerprints.items[i].file];
    for (size_t i = 0; i < from->warnings.len; i++)
        from->warnings.items[i] = state->strings.items[from->warnings.items[i]];
    return APPEND(state, tallies) && APPEND(state, memory) && APPEND(state, fingerprints) && APPEND(state, warnings);
}

static bool merge_threads(const merger *state) {
    rbl_profile *from = state->from;
    for (size_t i = 0; i < from->threads.len; i++) {
        rbl_thread *thread = &from->threads.items[i];
        thread->process += state->processes;
        thread->name = state->strings.items[thread->name];
    }
    for (size_t i = 0; i < from->waits.len; i++) {
        rbl_wait *wait = &from->waits.items[i];
        wait->waiter += state->threads;
        if (wait->holder != RBL_OTHER_HOLDERS) wait->holder += state->threads;
    }
    for (size_t i = 0; i < from->locks.waits.len; i++) {
        from->locks.waits.items[i].waiter += state->threads;
        from->locks.waits.items[i].holder += state->threads;
    }
    for (size_t i = 0; i < from->raises.len; i++) {
        rbl_raise *raised = &from->raises.items[i];
        move_site(state, &raised->thread, &raised->stack, &raised->labels, &raised->class_name);
        raised->request = move_request(state, raised->request);
    }
    for (size_t i = 0; i < from->peak_rows.len; i++) {
        rbl_peak_row *row = &from->peak_rows.items[i];
        move_site(state, &row->thread, &row->stack, &row->labels, &row->class_name);
    }
    return APPEND(state, threads) && APPEND(state, waits) && APPEND(state, locks.waits) && APPEND(state, raises) &&
           APPEND(state, peak_rows);
}

static bool move_logged_id(const merger *state, rbl_request *request, rbl_buf *id) {
    id->len = 0;
    if (!rbl_text_log_get(&state->from->request_ids, request->id, id)) return false;
    request->logged_id = (request->id = rbl_text_log_append(&state->into->request_ids, rbl_buf_text(id)));
    if (!request->logged_id) request->id = rbl_intern_string(&state->into->tables, rbl_buf_text(id));
    return true;
}

static bool merge_requests(const merger *state) {
    rbl_buf id = {0};
    bool done = true;
    for (size_t i = 0; done && i < state->from->request_parts.len; i++) {
        rbl_request_part *part = &state->from->request_parts.items[i];
        rbl_request *request = &part->request;
        part->process += state->processes;
        request->thread += state->threads;
        request->name = state->strings.items[request->name];
        request->status = state->strings.items[request->status];
        request->labels = state->labels.items[request->labels];
        if (request->logged_id) {
            done = move_logged_id(state, request, &id);
        } else {
            request->id = state->strings.items[request->id];
        }
    }
    done = done && APPEND(state, request_parts);
    RBL_VEC_FREE(&state->from->request_parts);
    rbl_buf_free(&id);
    return done;
}

static bool merge_samples(const merger *state) {
    rbl_profile *into = state->into;
    rbl_profile *from = state->from;
    if (!rbl_profile_spill(from) || (from->log && !rbl_sample_log_close(from->log, NULL))) return false;
    RBL_FOR_EACH_SAMPLE (next, rbl_timeline_cursor(from, RBL_EVERY_THREAD)) {
        rbl_sample sample = *next;
        move_site(state, &sample.thread, &sample.stack, &sample.labels, &sample.class_name);
        sample.holder = state->strings.items[sample.holder];
        sample.request = move_request(state, sample.request);
        if (into->log) {
            rbl_sample_log_append(into->log, &sample);
        } else if (!RBL_VEC_PUSH(&into->samples, sample) || !rbl_profile_spill(into)) {
            return false;
        }
    }
    return true;
}

static bool merge_spans(const merger *state) {
    rbl_profile *into = state->into;
    if (state->from->span_log && !rbl_sample_log_close(state->from->span_log, NULL)) return false;
    RBL_FOR_EACH_SPAN (next, state->from) {
        rbl_event span = *next;
        move_site(state, &span.thread, &span.stack, &span.labels, &span.name);
        span.request = move_request(state, span.request);
        rbl_sample sample = rbl_span_as_sample(&span);
        if (into->span_log) {
            rbl_sample_log_append(into->span_log, &sample);
        } else if (!RBL_VEC_PUSH(&into->events, span) || !rbl_profile_spill(into)) {
            return false;
        }
    }
    return true;
}

bool rbl_profile_merge(rbl_profile *into, rbl_profile *from) {
    merger state = {.into = into,
                    .from = from,
                    .processes = (uint32_t)into->processes.len,
                    .threads = (uint32_t)into->threads.len,
                    .requests = (uint32_t)into->request_parts.len};
    if (from->processes.len) into->mode = from->mode;
    for (size_t i = 0; i < RBL_SUMS; i++) into->sums[i] += from->sums[i];
    into->reading.bytes += from->reading.bytes;
    into->reading.samples += from->reading.samples;
    into->reading.spans += from->reading.spans;
    bool done = rbl_profile_spill(into) && merge_tables(&state) && merge_processes(&state) && merge_threads(&state) &&
                merge_requests(&state) && merge_samples(&state) && merge_spans(&state);
    rbl_ids *tables[] = {&state.strings, &state.mappings, &state.functions,
                         &state.frames,  &state.stacks,   &state.labels};
    for (size_t i = 0; i < RBL_COUNT(tables); i++) RBL_VEC_FREE(tables[i]);
    return done && !into->tables.failed && !rbl_profile_failed(into) && !rbl_profile_failed(from);
}
