/* Slices with known times go through a recorder and its sink, and are read back. */
#include "base/clock.h"
#include "format/file_reader.h"
#include "record/recorder.h"
#include "support/check.h"

#define START RBL_SECOND

static rbl_tables tables;
static rbl_sink *sink;
static rbl_recorder *recorder;
static rbl_profile profile;

static void begin(rbl_mode mode, int64_t interval) {
    rbl_profile_free(&profile);
    rbl_sink_open(NULL, false, &sink, NULL);
    rbl_recorder_options options = {.origin = {.interval = interval, .mode = mode}, .start = START, .grid = START};
    recorder = rbl_recorder_new(&tables, sink, &options);
    rbl_recorder_watch(recorder, 0, &(rbl_thread){.id = 1});
    rbl_recorder_watch(recorder, 5, &(rbl_thread){.id = 2});
}

/* Times are milliseconds. */
static void feed(uint32_t slot, const char *name, int64_t from, int64_t to, rbl_slice slice) {
    slice.start = START + from * RBL_MS;
    slice.end = START + to * RBL_MS;
    slice.counted[slice.gvl_state] = slice.end - slice.start;
    slice.stack = rbl_intern_stack(&tables, 0, rbl_intern_named_frame(&tables, name, RBL_KIND_RUBY));
    rbl_recorder_slice(recorder, slot, &slice);
}

static void end(int64_t at) {
    rbl_recorder_cut(recorder, START + at * RBL_MS, 0, true);
    rbl_recorder_deliver(recorder);
    rbl_buf bytes = {0};
    rbl_sink_contents(sink, &bytes);
    CHECK_INT(rbl_read_bytes(&profile, rbl_buf_text(&bytes), "test", NULL), RBL_OK);
    CHECK(rbl_profile_finish(&profile));
    rbl_buf_free(&bytes);
    rbl_recorder_free(recorder);
    rbl_sink_free(sink);
}

static int64_t weight_of(const char *name) {
    int64_t weight = 0;
    for (size_t i = 0; i < profile.samples.len; i++) {
        const rbl_sample *sample = &profile.samples.items[i];
        const rbl_function *function =
            rbl_function_at(&profile.tables, rbl_stack_function(&profile.tables, sample->stack));
        if (rbl_text_is(rbl_string_at(&profile.tables, function->name), name)) {
            weight += rbl_sample_weight(sample, profile.mode);
        }
    }
    return weight / RBL_MS;
}

static int64_t lost_as(const char *reason) {
    for (size_t i = 0; i < profile.lost.len; i++) {
        if (rbl_text_is(rbl_string_at(&profile.tables, profile.lost.items[i].reason), reason)) {
            return profile.lost.items[i].ticks;
        }
    }
    return 0;
}

static void a_tick_counts_once_and_is_lost_if_any_thread_lost_it(void) {
    begin(RBL_MODE_WALL, RBL_MS);
    feed(0, "a", 0, 6, (rbl_slice){0});
    feed(0, "(lost)", 6, 8, (rbl_slice){.loss = RBL_LOSS_TORN});
    feed(5, "sleep", 0, 9, (rbl_slice){.gvl_state = RBL_GVL_RELEASED});
    feed(3, "unwatched", 0, 12, (rbl_slice){0});
    end(12);
    CHECK_INT(profile.expected, 12);
    CHECK_INT(profile.recorded, 7);
    CHECK_INT(lost_as("torn"), 2);
    CHECK_INT(lost_as("late"), 3);
    CHECK_INT(weight_of("unwatched"), 0);
}

static void nothing_is_written_from_tables_that_ran_out_of_memory(void) {
    begin(RBL_MODE_WALL, RBL_MS);
    feed(0, "a", 0, 6, (rbl_slice){0});
    rbl_recorder_cut(recorder, START + 6 * RBL_MS, 0, false);
    rbl_recorder_deliver(recorder);
    tables.failed = true;
    feed(0, "a", 6, 10, (rbl_slice){0});
    end(10);
    tables.failed = false;
    CHECK_INT(weight_of("a"), 6);
    CHECK_INT(profile.expected, 10);
    CHECK_INT(lost_as("no_memory"), 4);
}

static void a_slower_recorder_takes_the_stack_at_its_own_ticks(void) {
    begin(RBL_MODE_WALL, 10 * RBL_MS);
    for (int64_t at = 0; at < 35; at++) feed(0, at % 10 == 9 ? "at tick" : "between", at, at + 1, (rbl_slice){0});
    end(35);
    CHECK_INT(weight_of("at tick"), 30);
    CHECK_INT(weight_of("between"), 5);
    CHECK_INT(profile.samples.len, 2);
    CHECK_INT(profile.recorded, 3);
}

static void states_come_from_the_counters_and_the_cpu_clock(void) {
    begin(RBL_MODE_WALL, RBL_MS);
    feed(0, "a", 0, 10, (rbl_slice){0});
    feed(0, "gc", 10, 14, (rbl_slice){.gc = true});
    feed(0, "zlib", 14, 34, (rbl_slice){.gvl_state = RBL_GVL_RELEASED, .cpu = 15 * RBL_MS});
    feed(0, "zlib", 34, 36, (rbl_slice){.gvl_state = RBL_GVL_WAITING});
    end(36);
    const int64_t expected[RBL_STATES] = {10, 15, 2, 5, 4};
    for (size_t i = 0; i < RBL_STATES; i++) CHECK_INT(profile.threads.items[0].states[i], expected[i] * RBL_MS);
}

static void in_cpu_mode_ticks_come_from_the_threads_clocks(void) {
    begin(RBL_MODE_CPU, RBL_MS);
    feed(0, "a", 0, 10, (rbl_slice){.cpu = 6 * RBL_MS, .clock_cpu = 8 * RBL_MS});
    feed(5, "sleep", 0, 10, (rbl_slice){.gvl_state = RBL_GVL_RELEASED});
    end(10);
    CHECK_INT(weight_of("a"), 6);
    CHECK_INT(profile.samples.len, 1);
    CHECK_INT(profile.expected, 8);
    CHECK_INT(lost_as("late"), 2);
}

static void a_slice_longer_than_the_open_ticks_is_counted_whole(void) {
    begin(RBL_MODE_WALL, RBL_MS);
    feed(0, "sleep", 0, 100000, (rbl_slice){.gvl_state = RBL_GVL_RELEASED});
    end(100000);
    CHECK_INT(profile.recorded, 100000);
}

static void segments_that_begin_at_one_time_have_different_ids(void) {
    uint64_t first = rbl_recorder_new_id(START);
    uint64_t second = rbl_recorder_new_id(START);
    CHECK(first - second > UINT32_MAX && second - first > UINT32_MAX); /* later streams count up from an id */
}

int main(void) {
    RUN(segments_that_begin_at_one_time_have_different_ids);
    RUN(a_tick_counts_once_and_is_lost_if_any_thread_lost_it);
    RUN(nothing_is_written_from_tables_that_ran_out_of_memory);
    RUN(a_slower_recorder_takes_the_stack_at_its_own_ticks);
    RUN(states_come_from_the_counters_and_the_cpu_clock);
    RUN(in_cpu_mode_ticks_come_from_the_threads_clocks);
    RUN(a_slice_longer_than_the_open_ticks_is_counted_whole);
    rbl_profile_free(&profile);
    rbl_tables_free(&tables);
    return check_summary();
}
