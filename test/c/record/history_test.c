/* A recording that is replayed from a history equals one that was open all the time. */
#include "base/clock.h"
#include "format/file_reader.h"
#include "record/history_replay.h"
#include "support/check.h"

enum { SLOTS = 4, STEPS = 300, SEEDS = 200 };

static rbl_tables tables;

typedef struct {
    rbl_recorder *recorders[2]; /* the one with the history, and once it has started the direct one */
    rbl_thread threads[SLOTS];
    int64_t until[SLOTS];
    int64_t now;
    uint32_t last_id;
    uint64_t seed;
} engine;

#define EACH(state, recorder)                                                                                          \
    for (rbl_recorder **at = (state)->recorders, *(recorder) = *at; (recorder);                                        \
         (recorder) = ++at < (state)->recorders + 2 ? *at : NULL)

static rbl_recorder *new_recorder(rbl_sink *sink, int64_t start, bool keeps_history) {
    rbl_recorder_options options = {.origin = {.interval = RBL_MS, .mode = RBL_MODE_WALL},
                                    .start = start,
                                    .grid = RBL_SECOND,
                                    .keeps_history = keeps_history};
    return rbl_recorder_new(&tables, sink, &options);
}

static rbl_string_id any_name(engine *state) {
    static const char *const NAMES[] = {"a", "b", "c"};
    return rbl_intern_string(&tables, rbl_text_of(NAMES[check_below(&state->seed, RBL_COUNT(NAMES))]));
}

static rbl_stack_id any_stack(engine *state) {
    const char *name = check_below(&state->seed, 2) ? "left" : "right";
    return rbl_intern_stack(&tables, 0, rbl_intern_named_frame(&tables, name, RBL_KIND_RUBY));
}

static void step(engine *state) {
    uint32_t slot = check_below(&state->seed, SLOTS);
    rbl_thread *thread = &state->threads[slot];
    int64_t now = state->now += check_below(&state->seed, RBL_MS);
    int64_t since = state->until[slot];
    rbl_string_id name = any_name(state);
    rbl_stack_id stack = any_stack(state);
    rbl_slice slice = {.start = since, .end = now, .counted_until = now, .stack = stack};
    slice.gvl_state = (uint8_t)check_below(&state->seed, RBL_GVL_STATES);
    slice.counted[slice.gvl_state] = now - since;
    rbl_request_record request = {
        .start = since, .length = now - since, .number = (uint32_t)now, .thread = thread->id, .ended = true};
    request.id = rbl_text_of(slot % 2 ? "an id" : "another, longer id");
    uint32_t kind = thread->id ? check_below(&state->seed, 14) : UINT32_MAX;
    if (!thread->id) *thread = (rbl_thread){.id = ++state->last_id};
    EACH(state, recorder) {
        switch (kind) {
        case UINT32_MAX: rbl_recorder_watch(recorder, slot, thread); break;
        case 0: rbl_recorder_unwatch(recorder, slot); break;
        case 1: rbl_recorder_rename(recorder, slot, thread->name = name, 0); break;
        case 2: rbl_recorder_event(recorder, slot, &(rbl_event){.start = since, .length = now - since}); break;
        case 3: rbl_recorder_raise(recorder, slot, (rbl_raise){now, now, 1, 0, name, stack, 0, 0}); break;
        case 4: rbl_recorder_wait(recorder, slot, (rbl_gvl_wait){since, now, now - since, 1}); break;
        case 5: rbl_recorder_lock_holder(recorder, slot, name % 2, since); break;
        case 6: rbl_recorder_request(recorder, request); break;
        default: rbl_recorder_slice(recorder, slot, &slice);
        }
    }
    if (kind == 0) thread->id = 0;
    if (kind > 6) state->until[slot] = now;
}

static rbl_buf finish(rbl_recorder *recorder, rbl_sink *sink, int64_t until) {
    rbl_buf bytes = {0};
    rbl_recorder_cut(recorder, until, 0, true);
    rbl_recorder_deliver(recorder);
    rbl_sink_contents(sink, &bytes);
    rbl_recorder_free(recorder);
    rbl_sink_free(sink);
    return bytes;
}

static rbl_sink *new_sink(void) {
    rbl_sink *sink = NULL;
    rbl_sink_open(NULL, false, &sink, NULL);
    return sink;
}

static bool replays_equally(uint64_t seed) {
    engine state = {.recorders = {new_recorder(NULL, RBL_SECOND, true)}, .now = RBL_SECOND, .seed = seed};
    rbl_history *history = rbl_recorder_history(state.recorders[0]);
    for (int i = 0; i < STEPS / 2; i++) step(&state);
    uint64_t dropped = rbl_history_end(history);
    for (int i = 0; i < STEPS / 2; i++) step(&state);

    int64_t start = state.now;
    uint64_t from = rbl_history_end(history);
    rbl_sink *sinks[] = {new_sink(), new_sink()};
    state.recorders[1] = new_recorder(sinks[0], start, false);
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        if (state.threads[slot].id) rbl_recorder_watch(state.recorders[1], slot, &state.threads[slot]);
    }
    for (int i = 0; i < STEPS; i++) step(&state);
    int64_t end = state.now;
    uint64_t to = rbl_history_end(history);
    rbl_buf direct = finish(state.recorders[1], sinks[0], end);
    state.recorders[1] = NULL;
    for (int i = 0; i < STEPS; i++) step(&state);

    rbl_history_drop_before(history, seed % 2 ? dropped : from);
    rbl_recorder *later = new_recorder(sinks[1], start, false);
    rbl_history_replay(history, from, to, 0, later);
    rbl_buf replayed = finish(later, sinks[1], end);
    bool equal = direct.len > STEPS && direct.len == replayed.len && !memcmp(direct.items, replayed.items, direct.len);
    rbl_buf_free(&direct);
    rbl_buf_free(&replayed);
    rbl_recorder_free(state.recorders[0]);
    return equal;
}

static void a_replay_has_the_bytes_of_a_direct_recording(void) {
    for (uint64_t seed = 1; seed <= SEEDS && CHECK_INT(replays_equally(seed) ? 0 : seed, 0);) seed++;
}

/* One thread sleeps for 10 ms, and the recording begins after 4. */
static void replay_sleep(bool out_of_memory, rbl_profile *profile) {
    int64_t end = RBL_SECOND + 10 * RBL_MS;
    rbl_recorder *source = new_recorder(NULL, RBL_SECOND, true);
    rbl_history *history = rbl_recorder_history(source);
    rbl_recorder_watch(source, 0, &(rbl_thread){.id = 1});
    uint64_t from = rbl_history_end(history);
    rbl_slice slice = {.start = RBL_SECOND, .end = end, .counted_until = end, .gvl_state = RBL_GVL_RELEASED};
    slice.counted[RBL_GVL_RELEASED] = 10 * RBL_MS;
    slice.stack = any_stack(&(engine){.seed = 1});
    rbl_recorder_slice(source, 0, &slice);
    history->log.failed = out_of_memory;

    rbl_sink *sink = new_sink();
    rbl_recorder *later = new_recorder(sink, RBL_SECOND + 4 * RBL_MS, false);
    rbl_history_replay(history, from, rbl_history_end(history), 1, later);
    rbl_buf bytes = finish(later, sink, end);
    CHECK_INT(rbl_read_bytes(profile, rbl_buf_text(&bytes), "test", NULL), RBL_OK);
    CHECK(rbl_profile_finish(profile));
    rbl_buf_free(&bytes);
    rbl_recorder_free(source);
}

static void time_from_before_the_start_is_left_out(void) {
    rbl_profile profile = {0};
    replay_sleep(false, &profile);
    CHECK_INT(profile.recorded, 6);
    if (CHECK_INT(profile.threads.len, 1)) {
        CHECK_INT(profile.threads.items[0].states[RBL_STATE_IDLE], 6 * RBL_MS);
        CHECK(profile.threads.items[0].focus);
    }
    rbl_profile_free(&profile);
}

static void a_history_with_a_gap_gives_only_lost_ticks(void) {
    rbl_profile profile = {0};
    replay_sleep(true, &profile);
    CHECK_INT(profile.samples.len, 0);
    if (CHECK_INT(profile.lost.len, 1)) {
        CHECK_TEXT(rbl_string_at(&profile.tables, profile.lost.items[0].reason), "no_memory");
        CHECK_INT(profile.lost.items[0].ticks, 6);
    }
    rbl_profile_free(&profile);
}

int main(void) {
    RUN(a_replay_has_the_bytes_of_a_direct_recording);
    RUN(time_from_before_the_start_is_left_out);
    RUN(a_history_with_a_gap_gives_only_lost_ticks);
    rbl_tables_free(&tables);
    return check_summary();
}
