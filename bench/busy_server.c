/* Writes the continuous segments of a made-up server, for timing the reading commands: 4 processes of 5 threads that
 * take turns with the GVL, sampled every 10 ms. Each serves about 20 requests a second on 40 routes, with 8 queries in
 * each and 40,000 stacks about 100 frames deep.
 *
 *     busy_server DIRECTORY MINUTES */
#include "base/clock.h"
#include "base/text.h"
#include "format/chunk.h"
#include "format/encoder.h"

#include <limits.h>
#include <stdio.h>

enum { PROCESSES = 4, THREADS = 5, ROUTES = 40, ROUTE_STACKS = 1000, METHODS = 3000, BASE_DEPTH = 80, QUERIES = 8 };
enum { SEGMENT_SECONDS = 60, QUERY_SITES = 20 };
#define INTERVAL (10 * RBL_MS)

typedef struct {
    rbl_labels_id labels;
    rbl_string_id name;
    rbl_stack_id stacks[ROUTE_STACKS], queries[QUERY_SITES];
    rbl_string_id statements[QUERY_SITES];
} route;

typedef struct {
    int64_t clock, began;
    const route *route;
    uint32_t request, queries;
} worker;

typedef struct {
    rbl_tables tables;
    route routes[ROUTES];
    rbl_encoder *writer;
    rbl_deflater *packer;
    rbl_buf body, file;
    worker workers[THREADS];
    uint32_t requests;
    uint64_t seed;
} generator;

static uint32_t below(generator *state, uint32_t limit) {
    return (uint32_t)(rbl_mix(rbl_mix(++state->seed)) % limit);
}

/* Low numbers are far more likely. */
static uint32_t skewed(generator *state, uint32_t limit) {
    return below(state, 1 + below(state, 1 + below(state, limit)));
}

static rbl_string_id numbered(generator *state, const char *before, uint32_t number, const char *after) {
    char text[128];
    (void)snprintf(text, sizeof text, "%s%u%s", before, (unsigned)number, after);
    return rbl_intern_string(&state->tables, rbl_text_of(text));
}

static rbl_stack_id call(generator *state, rbl_stack_id parent, bool in_app) {
    uint32_t method = below(state, METHODS);
    rbl_function function = {.name = numbered(state, in_app ? "Shop#step" : "Rails#step", method, ""), .line = 1};
    function.file = numbered(state, in_app ? "app/file" : "/gems/rails-8.0.0/lib/file", method / 10, ".rb");
    rbl_frame frame = {.function = rbl_intern_function(&state->tables, function), .line = 2};
    return rbl_intern_stack(&state->tables, parent, rbl_intern_frame(&state->tables, frame));
}

static void make_routes(generator *state) {
    rbl_tables *tables = &state->tables;
    rbl_stack_id base = 0;
    for (int i = 0; i < BASE_DEPTH; i++) base = call(state, base, false);
    rbl_frame_id wait = rbl_intern_named_frame(tables, "IO#wait_readable", RBL_KIND_CFUNC);
    for (uint32_t i = 0; i < ROUTES; i++) {
        route *made = &state->routes[i];
        made->name = numbered(state, "GET /page", i, "");
        made->labels = rbl_intern_label(tables, 0, rbl_intern_string(tables, rbl_text_of("route")), made->name);
        for (uint32_t at = 0; at < ROUTE_STACKS; at++) {
            rbl_stack_id parent = call(state, at ? made->stacks[below(state, at)] : base, at % 8 == 0);
            made->stacks[at] = call(state, call(state, parent, false), false);
        }
        for (uint32_t at = 0; at < QUERY_SITES; at++) {
            made->queries[at] = rbl_intern_stack(tables, call(state, call(state, made->stacks[at], true), false), wait);
            made->statements[at] = numbered(state, "sql: SELECT * FROM table", i * QUERY_SITES + at, " WHERE id = ?");
        }
    }
}

static void spend(generator *state, uint32_t thread, rbl_state what, rbl_stack_id stack, int64_t until) {
    worker *own = &state->workers[thread];
    rbl_sample sample = {
        .start = own->clock, .length = until - own->clock, .thread = thread + 1, .stack = stack, .state = what};
    if (sample.length <= 0) return;
    sample.labels = own->route->labels;
    sample.request = own->request;
    if (what == RBL_STATE_RUNNING) sample.values[RBL_VALUE_CPU] = sample.length;
    rbl_encoder_sample(state->writer, &sample);
    int64_t states[RBL_STATES] = {0};
    states[what] = sample.length;
    rbl_encoder_states(state->writer, thread + 1, states);
    own->clock = until;
}

static void end_request(generator *state, uint32_t thread) {
    worker *own = &state->workers[thread];
    char id[40];
    (void)snprintf(id, sizeof id, "%08x-0000-4000-8000-%012x", below(state, UINT32_MAX), (unsigned)own->request);
    rbl_request_record request = {.start = own->began,
                                  .length = own->clock - own->began,
                                  .number = own->request,
                                  .thread = thread + 1,
                                  .ended = true};
    request.name = own->route->name;
    request.labels = own->route->labels;
    request.status = numbered(state, "", 200, "");
    request.id = rbl_text_of(id);
    rbl_encoder_request(state->writer, &request);
    own->route = NULL;
}

/* The thread gets the GVL at `now`, computes, and makes a query. Returns when it gave the GVL up. */
static int64_t take_turn(generator *state, uint32_t thread, int64_t now) {
    worker *own = &state->workers[thread];
    if (!own->route)
        *own = (worker){own->clock, own->clock, &state->routes[skewed(state, ROUTES)], ++state->requests, 0};
    uint32_t site = own->queries++ % 2 ? below(state, QUERY_SITES) : 0;
    spend(state, thread, RBL_STATE_WAITING, own->route->queries[site], now);
    now = own->clock + RBL_MS + below(state, INTERVAL);
    spend(state, thread, RBL_STATE_RUNNING, own->route->stacks[skewed(state, ROUTE_STACKS)], now);
    rbl_event span = {.start = now, .length = 100 * RBL_US + skewed(state, 2 * INTERVAL), .thread = thread + 1};
    span.name = own->route->statements[site];
    span.labels = own->route->labels;
    span.stack = own->route->queries[site];
    span.request = own->request;
    rbl_encoder_event(state->writer, &span);
    spend(state, thread, RBL_STATE_IDLE, span.stack, now + span.length);
    if (own->queries == QUERIES) end_request(state, thread);
    return now;
}

static bool flush(generator *state, int64_t second) {
    for (int64_t i = 0; i < 10; i++) {
        rbl_memory_reading reading = {.time = (second - 1) * RBL_SECOND + i * 100 * RBL_MS};
        for (rbl_memory_counter counter = 0; counter < RBL_MEMORY_ALLOCATED; counter++)
            rbl_memory_set(&reading, counter, (300 << 20) / (counter + 1) + below(state, 1 << 20));
        rbl_encoder_memory(state->writer, &reading);
    }
    rbl_progress progress = {
        .until = second * RBL_SECOND, .expected = 100, .recorded = 100, .finished = second == SEGMENT_SECONDS};
    rbl_chunk chunk;
    return rbl_encoder_take(state->writer, &progress, &chunk, &state->body) &&
           rbl_chunk_put(state->packer, &state->file, &chunk, rbl_buf_text(&state->body));
}

/* The last half second is left empty, so that no request or query outlasts its segment. */
static bool record_segment(generator *state, uint32_t process, long minute) {
    rbl_buf attributes = {0};
    rbl_put_number(&attributes, "series", process + 1);
    rbl_origin origin = {.id = rbl_pair(process + 1, (uint32_t)minute), .interval = INTERVAL, .pid = 100 + process};
    origin.epoch = (1700000000 + minute * SEGMENT_SECONDS) * RBL_SECOND;
    origin.attributes = rbl_buf_text(&attributes);
    state->writer = rbl_encoder_new(&state->tables, &origin);
    bool done = state->writer != NULL;
    state->file.len = 0;
    rbl_header_put(&state->file);
    memset(state->workers, 0, sizeof state->workers);
    for (uint32_t i = 0; done && i < THREADS; i++)
        rbl_encoder_thread(state->writer, &(rbl_thread){.id = i + 1, .tid = 1000 * origin.pid + i, .ractor = 1});
    int64_t now = 0;
    for (uint32_t second = 1, turn = 0; done && second <= SEGMENT_SECONDS; second++) {
        bool last = second == SEGMENT_SECONDS;
        while (now < second * RBL_SECOND - (last ? RBL_SECOND / 2 : 0)) now = take_turn(state, turn++ % THREADS, now);
        for (uint32_t i = 0; last && i < THREADS; i++) {
            if (state->workers[i].route) end_request(state, i);
        }
        done = flush(state, second);
    }
    rbl_encoder_free(state->writer);
    rbl_buf_free(&attributes);
    return done;
}

static bool save(const generator *state, const char *directory, uint32_t process, long minute) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%06ld-%u.rbl", directory, minute, (unsigned)process);
    FILE *file = fopen(path, "wb");
    if (!file) return false;
    bool written = fwrite(state->file.items, 1, state->file.len, file) == state->file.len;
    return fclose(file) == 0 && written;
}

int main(int argc, char **argv) {
    static generator state;
    long minutes = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (minutes < 1) {
        (void)fputs("usage: busy_server DIRECTORY MINUTES\n", stderr);
        return 2;
    }
    make_routes(&state);
    state.packer = rbl_deflater_new();
    bool done = state.packer && !state.tables.failed;
    for (long i = 0; done && i < minutes * PROCESSES; i++)
        done =
            record_segment(&state, i % PROCESSES, i / PROCESSES) && save(&state, argv[1], i % PROCESSES, i / PROCESSES);
    if (!done) (void)fputs("busy_server: out of memory, or cannot write\n", stderr);
    return !done;
}
