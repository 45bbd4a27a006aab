/* Writes to stdout a recording of a million samples, for timing the reading commands: 200 threads that all want the
 * GVL, in 5,000 methods and over 100,000 distinct stacks about 40 frames deep.
 *
 *     million [TURN [MILLIONS]] > million.rbl
 *
 * A thread keeps the GVL for TURN samples, 100 by default. */
#include "base/clock.h"
#include "base/text.h"
#include "format/encoder.h"

#include <stdio.h>

enum { SAMPLES = 1000000, THREADS = 200, METHODS = 5000, STACKS = 150000, BASE_DEPTH = 25, CHUNK_SAMPLES = 1000 };

typedef struct {
    rbl_tables tables;
    rbl_encoder *writer;
    rbl_deflater *packer;
    rbl_buf body, file;
    rbl_stack_id stacks[STACKS];
    int64_t clocks[THREADS]; /* the end of each thread's last sample */
    int64_t states[THREADS][RBL_STATES];
    int64_t flushed, ticks;
    uint64_t seed;
} generator;

static uint32_t below(generator *state, uint32_t limit) {
    return (uint32_t)(rbl_mix(rbl_mix(++state->seed)) % limit);
}

static rbl_frame_id any_frame(generator *state) {
    char text[64];
    unsigned method = below(state, METHODS);
    (void)snprintf(text, sizeof text, "Model%u#method_%u", method / 20, method);
    rbl_function function = {.name = rbl_intern_string(&state->tables, rbl_text_of(text)),
                             .line = (int32_t)method % 20 * 10 + 1};
    (void)snprintf(text, sizeof text, "app/models/model%u.rb", method / 20);
    function.file = rbl_intern_string(&state->tables, rbl_text_of(text));
    rbl_frame frame = {.function = rbl_intern_function(&state->tables, function)};
    frame.line = function.line + (int32_t)below(state, 8);
    return rbl_intern_frame(&state->tables, frame);
}

static void make_stacks(generator *state) {
    for (uint32_t i = 0; i < STACKS; i++) {
        rbl_stack_id stack = i ? state->stacks[below(state, i)] : 0;
        for (uint32_t count = i ? 1 + below(state, 2) : BASE_DEPTH; count > 0; count--) {
            stack = rbl_intern_stack(&state->tables, stack, any_frame(state));
        }
        state->stacks[i] = stack;
    }
}

static void add_sample(generator *state, uint32_t thread, rbl_state what, int64_t until) {
    rbl_sample sample = {.thread = thread + 1, .start = state->clocks[thread], .state = what};
    sample.length = until - sample.start;
    sample.stack = state->stacks[below(state, STACKS)];
    rbl_encoder_sample(state->writer, &sample);
    state->states[thread][what] += sample.length;
    state->clocks[thread] = until;
}

static bool flush(generator *state, bool finished) {
    for (uint32_t i = 0; i < THREADS; i++) rbl_encoder_states(state->writer, i + 1, state->states[i]);
    memset(state->states, 0, sizeof state->states);
    int64_t ticks = state->ticks - state->flushed;
    rbl_progress progress = {
        .until = state->ticks * RBL_MS, .expected = ticks, .recorded = ticks, .finished = finished};
    state->flushed = state->ticks;
    rbl_chunk chunk;
    return rbl_encoder_take(state->writer, &progress, &chunk, &state->body) &&
           rbl_chunk_put(state->packer, &state->file, &chunk, rbl_buf_text(&state->body));
}

static bool record(generator *state, long turn, long samples) {
    for (uint32_t i = 0; i < THREADS; i++) {
        rbl_encoder_thread(state->writer, &(rbl_thread){.id = i + 1, .tid = 100 + i, .ractor = 1, .main = i == 0});
    }
    for (long i = 1; i <= samples; i++) {
        uint32_t thread = (uint32_t)(state->ticks / turn % THREADS);
        if (state->clocks[thread] < state->ticks * RBL_MS) {
            add_sample(state, thread, RBL_STATE_WAITING, state->ticks * RBL_MS);
        } else {
            add_sample(state, thread, RBL_STATE_RUNNING, ++state->ticks * RBL_MS);
        }
        if (i % CHUNK_SAMPLES == 0 && !flush(state, i == samples)) return false;
    }
    return true;
}

int main(int argc, char **argv) {
    static generator state;
    long turn = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    long millions = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    if (turn < 1 || millions < 1 || millions > 1000) {
        (void)fputs("usage: million [TURN [MILLIONS]] > FILE\n", stderr);
        return 2;
    }
    rbl_origin origin = {.id = 1, .epoch = 1700000000 * RBL_SECOND, .interval = RBL_MS, .pid = 100};
    state.writer = rbl_encoder_new(&state.tables, &origin);
    state.packer = rbl_deflater_new();
    make_stacks(&state);
    rbl_header_put(&state.file);
    bool made = state.writer && state.packer && !state.tables.failed && record(&state, turn, millions * SAMPLES);
    if (made && fwrite(state.file.items, 1, state.file.len, stdout) == state.file.len && fflush(stdout) == 0) return 0;
    (void)fputs("million: out of memory, or cannot write\n", stderr);
    return 1;
}
