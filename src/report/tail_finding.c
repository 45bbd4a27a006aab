/* The finding about what the slow requests of a route do that its usual ones do not. */
#include "analysis/cpu_waits.h"
#include "analysis/request_stats.h"
#include "base/clock.h"
#include "report/finding_text.h"

enum { LEAST_REQUESTS = 20, LEAST_SLOW = 2, SLOW_FACTOR = 3 };

/* In percent. */
enum {
    MAX_SLOW_REQUESTS = 25, /* if this many requests are slow, they are not a tail */
    MIN_LINE_EXTRA = 33,    /* a line is blamed only if it explains this much of the slow requests' extra time */
    MIN_LINE_IN_SLOW = 80,  /* and only if this much of its time is in slow requests */
};

#define LEAST_EXTRA (50 * RBL_MS)

typedef enum { LEFT_OUT, USUAL, SLOW } request_class;

typedef struct {
    rbl_rule_context *context;
    uint8_t *classes; /* by request, from 1 */
    rbl_percentiles percentiles;
    int64_t usual, slow, extra; /* two counts, and the slow ones' time beyond the median */
} tail;

static bool is_slow(int64_t time, int64_t usual) {
    return time / SLOW_FACTOR >= usual && time - usual >= LEAST_EXTRA;
}

static bool counts(const rbl_rule_context *context, uint32_t request) {
    const rbl_request *about = &context->profile->requests.items[request - 1];
    return about->whole && rbl_scope_has(context->profile, &context->scope, about->thread, request);
}

/* A process's first request of a route loads code and fills caches, so it is no part of the tail. */
static bool classify(tail *state) {
    const rbl_profile *profile = state->context->profile;
    rbl_durations durations = {0};
    rbl_map warm = {0};
    bool done = true;
    for (uint32_t id = 1; done && id <= profile->requests.len; id++)
        done = !counts(state->context, id) || RBL_VEC_PUSH(&durations, profile->requests.items[id - 1].length);
    state->percentiles = rbl_percentiles_of(durations.items, durations.len);
    int64_t median = state->percentiles.p50;
    for (uint32_t id = 1; done && id <= profile->requests.len; id++) {
        const rbl_request *request = &profile->requests.items[id - 1];
        if (!counts(state->context, id)) continue;
        uint32_t pid = profile->processes.items[profile->threads.items[request->thread].process].pid;
        bool slow = is_slow(request->length, median);
        state->classes[id] = !rbl_map_get(&warm, pid) ? LEFT_OUT : slow ? SLOW : USUAL;
        done = rbl_map_put(&warm, pid, 1);
        state->usual += state->classes[id] == USUAL;
        state->slow += state->classes[id] == SLOW;
        if (state->classes[id] == SLOW) state->extra += rbl_min(request->length - median, INT64_MAX - state->extra);
    }
    RBL_VEC_FREE(&durations);
    rbl_map_free(&warm);
    return done;
}

/* The time of a sample of the `wanted` requests. A collection, or a wait for the GVL or a CPU, can fall on any line, so
 * it is not counted. */
static int64_t evidence(const tail *state, const rbl_sample *sample, request_class wanted) {
    if (state->classes[sample->request] != wanted || sample->state == RBL_STATE_WAITING ||
        sample->state == RBL_STATE_GC)
        return 0;
    if (rbl_is_background_wait(state->context->profile, &state->context->breakdown.app_frames, sample)) return 0;
    bool computes =
        sample->state == RBL_STATE_RUNNING && rbl_stack_cannot_block(&state->context->methods, sample->stack);
    return computes ? rbl_clamp(sample->values[RBL_VALUE_CPU], 0, sample->length) : sample->length;
}

/* The app's line at which the slow requests most exceed the time of an equal number of usual requests. */
static rbl_keyed_weight find_line(tail *state) {
    const rbl_profile *profile = state->context->profile;
    rbl_weight_map lines = {0};
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        rbl_frame_id line = state->context->breakdown.app_frames.stacks.items[sample->stack].app;
        int64_t extra =
            evidence(state, sample, SLOW) - rbl_scale(evidence(state, sample, USUAL), state->slow, state->usual);
        if (extra) rbl_weight_map_add(&lines, line, extra);
    }
    state->context->failed |= lines.failed;
    return rbl_weight_map_take_max(&lines);
}

/* Puts the slow requests' stacks at `line` in `scratch`, and returns how many of them were slow there. */
static int64_t weigh_line(tail *state, rbl_frame_id line, int64_t *usual_time) {
    rbl_rule_context *context = state->context;
    const rbl_profile *profile = context->profile;
    rbl_weight_map requests = {0};
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (context->breakdown.app_frames.stacks.items[sample->stack].app != line) continue;
        int64_t time = evidence(state, sample, SLOW);
        *usual_time += evidence(state, sample, USUAL);
        context->scratch.weights.items[sample->stack] += time;
        if (time) rbl_weight_map_add(&requests, sample->request, time);
    }
    int64_t count = 0;
    for (size_t i = 0; i < requests.sums.len; i++)
        count += is_slow(requests.sums.items[i].weight, *usual_time / state->usual);
    context->failed |= requests.failed;
    rbl_weight_map_take_max(&requests);
    return count;
}

static void put_tail(tail *state, rbl_keyed_weight line, int64_t count, int64_t usual_time) {
    rbl_rule_context *context = state->context;
    rbl_spot_mark_all(&context->scratch);
    rbl_spot inner = rbl_spot_of(&context->scratch);
    if (!inner.frame) return;
    rbl_spot spot = inner;
    while (line.key && rbl_stack_at(&context->profile->tables, spot.stack)->frame != line.key)
        spot.stack = rbl_ruby_caller(&context->methods, spot.stack);
    spot.frame = rbl_stack_at(&context->profile->tables, spot.stack)->frame;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_TAIL_LATENCY,
                                             .thread = rbl_rule_subject(context),
                                             .part = line.weight,
                                             .whole = context->times.work,
                                             .saving = line.weight});
    rbl_page_name(&context->page, context->scope.name);
    rbl_out_printf(context->page.out,
                   " usually takes %s, but its p99 is %s and its slowest %s. %s of its %s runs spend %s each at ",
                   rbl_format_time(state->percentiles.p50).text, rbl_format_time(state->percentiles.p99).text,
                   rbl_format_time(state->percentiles.max).text, rbl_format_count(count).text,
                   rbl_format_count(state->percentiles.count).text, rbl_format_time(inner.weight / count).text);
    rbl_finding_place(context, spot.frame);
    if (rbl_is_at_least(inner.callee_weight, inner.weight, 50)) {
        rbl_out_puts(context->page.out, ", in ");
        rbl_finding_name(context, inner.callee);
    }
    rbl_out_printf(context->page.out, ", where a usual one spends %s", rbl_format_time(usual_time / state->usual).text);
    rbl_finding_end(context, &spot, "Find what differs for those runs: --slowest shows only them.");
    if (!rbl_is_at_least(inner.weight, inner.weight + usual_time, MIN_LINE_IN_SLOW)) return;
    for (size_t id = 1; id < context->explained.len; id++)
        context->explained.items[id] |= context->scratch.weights.items[id] > 0;
}

void rbl_rule_tail(rbl_rule_context *context) {
    if (context->profile->mode != RBL_MODE_WALL || !context->scope.name) return;
    tail state = {.context = context, .classes = calloc(context->profile->requests.len + 1, 1)};
    bool ready = state.classes && classify(&state) && rbl_spot_search_reset(&context->scratch);
    context->failed |= !ready;
    if (ready && state.percentiles.count >= LEAST_REQUESTS && state.slow >= LEAST_SLOW &&
        !rbl_is_at_least(state.slow, state.slow + state.usual, MAX_SLOW_REQUESTS)) {
        rbl_keyed_weight line = find_line(&state);
        int64_t usual_time = 0;
        int64_t count = line.weight ? weigh_line(&state, (rbl_frame_id)line.key, &usual_time) : 0;
        if (count >= LEAST_SLOW && rbl_rule_is_notable(context, line.weight, state.extra, MIN_LINE_EXTRA))
            put_tail(&state, line, count, usual_time);
    }
    free(state.classes);
}
