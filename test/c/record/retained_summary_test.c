/* A retained recording is read back at each point at which its process could be killed. */
#include "format/file_reader.h"
#include "record/retained_summary.h"
#include "support/check.h"

#define START RBL_SECOND

static rbl_tables tables;
static rbl_sink *sink;
static rbl_recorder *recorder;
static rbl_retained survivors;
static rbl_profile profile;
static int64_t now;

static void begin(void) {
    rbl_sink_open(NULL, false, &sink, NULL);
    rbl_recorder_options options = {.origin = {.mode = RBL_MODE_RETAINED}, .start = START, .grid = START};
    recorder = rbl_recorder_new(&tables, sink, &options);
    rbl_recorder_watch(recorder, 0, &(rbl_thread){.id = 1});
    survivors = (rbl_retained){.start = START, .until = INT64_MAX, .every = 1};
    now = START;
}

static void end(void) {
    rbl_retained_free(&survivors);
    rbl_recorder_free(recorder);
    rbl_sink_free(sink);
    rbl_profile_free(&profile);
}

/* Objects of 40 bytes, at the addresses from `first`, made when `gc` collections had begun. */
static void make(const char *class, uint64_t first, uint64_t count, uint32_t gc) {
    rbl_alloc_site site = {.thread = 1, .class_name = rbl_intern_string(&tables, rbl_text_of(class))};
    site.stack = rbl_intern_stack(&tables, 0, rbl_intern_named_frame(&tables, "maker", RBL_KIND_RUBY));
    for (uint64_t address = first; address < first + count; address++) {
        uint32_t place = rbl_alloc_sites_add(&survivors.places, &site, (rbl_alloc_sum){now, 1, 0});
        rbl_live_objects_put(&survivors.live,
                             (rbl_live_object){address, gc, place, (uint32_t)((now - START) / RBL_MS), 40, 0});
    }
}

static void release(uint64_t first, uint64_t count) {
    for (uint64_t address = first; address < first + count; address++)
        rbl_live_objects_remove(&survivors.live, address);
}

/* Returns the recording's size. */
static size_t read_back(void) {
    rbl_buf bytes = {0};
    rbl_sink_contents(sink, &bytes);
    rbl_profile_free(&profile);
    CHECK_INT(rbl_read_bytes(&profile, rbl_buf_text(&bytes), "test", NULL), RBL_OK);
    CHECK(rbl_profile_finish(&profile));
    size_t size = bytes.len;
    rbl_buf_free(&bytes);
    return size;
}

static size_t flush(rbl_live_kind kind, uint64_t collected, rbl_sink *to) {
    static const int64_t unseen[RBL_LOSSES];
    now += 100 * RBL_MS;
    rbl_retained_write_rows(&survivors, recorder, &(rbl_live_count){kind, now, collected, unseen});
    rbl_recorder_cut(recorder, now, 0, kind == RBL_LIVE_COLLECTED);
    rbl_recorder_deliver_to(recorder, to);
    return read_back();
}

static int64_t objects_of(const char *class) {
    int64_t objects = 0;
    for (const rbl_sample *sample = profile.samples.items; sample < profile.samples.items + profile.samples.len;
         sample++) {
        if (rbl_text_is(rbl_string_at(&profile.tables, sample->class_name), class))
            objects += sample->values[RBL_VALUE_OBJECTS];
        CHECK_INT(sample->values[RBL_VALUE_BYTES], 40 * sample->values[RBL_VALUE_OBJECTS]);
    }
    return objects;
}

static void young_objects_count_only_where_the_older_survived(void) {
    begin();
    make("Leak", 1000, 100, 0);
    make("Garbage", 2000, 100, 0);
    release(2000, 98);
    make("Leak", 3000, 30, 1);
    make("Garbage", 4000, 50, 1);
    make("New", 5000, 7, 1);
    flush(RBL_LIVE_RUNNING, 1, sink);
    CHECK_INT(objects_of("Leak"), 130);
    CHECK_INT(objects_of("Garbage"), 2);
    CHECK_INT(objects_of("New"), 0);
    CHECK_INT(profile.recorded, 132);
    CHECK_INT(profile.expected, 189);
    CHECK_INT(profile.warnings.len, 2);
    end();
}

static void later_rows_replace_earlier_ones_and_the_final_samples_replace_all(void) {
    begin();
    make("Leak", 1000, 100, 0);
    make("Cache", 2000, 60, 0);
    flush(RBL_LIVE_COLLECTED, 1, sink);
    CHECK_INT(objects_of("Cache"), 60);
    CHECK_INT(profile.warnings.len, 0);
    release(2000, 60);
    for (uint32_t round = 1; round <= 100; round++) {
        make("Leak", 10000 + round, 1, round);
        flush(RBL_LIVE_RUNNING, round + 1, sink);
    }
    CHECK_INT(objects_of("Cache"), 0);
    CHECK_INT(objects_of("Leak"), 200);
    rbl_retained_write_samples(&survivors, recorder, now);
    rbl_recorder_cut(recorder, now, 0, true);
    rbl_recorder_deliver(recorder);
    read_back();
    CHECK_INT(objects_of("Leak"), 200);
    CHECK_INT(profile.expected, 200);
    CHECK_INT(profile.warnings.len, 0);
    end();
}

static void rows_that_did_not_change_are_not_written_again(void) {
    begin();
    for (uint64_t i = 0; i < 500; i++) make((char[]){(char)('A' + i % 25), (char)('a' + i / 25), 0}, 1000 + i, 1, 0);
    size_t first = flush(RBL_LIVE_RUNNING, 1, sink);
    CHECK(first > 1000);
    CHECK(flush(RBL_LIVE_RUNNING, 1, sink) - first < 100);
    end();
}

static void all_rows_are_written_again_after_a_chunk_was_dropped(void) {
    begin();
    make("Leak", 1000, 100, 0);
    flush(RBL_LIVE_RUNNING, 1, sink);
    make("Other", 2000, 20, 0);
    flush(RBL_LIVE_RUNNING, 1, NULL);
    for (int i = 0; i < 2; i++) flush(RBL_LIVE_RUNNING, 1, sink);
    CHECK_INT(objects_of("Leak"), 100);
    CHECK_INT(objects_of("Other"), 20);
    end();
}

/* The checksums are right, so that the decoder sees the damage. */
static void damaged_rows_never_crash_the_reader(void) {
    uint64_t seed = 3;
    rbl_buf bytes = {0};
    rbl_buf body = {0};
    rbl_chunk chunk;
    begin();
    make("Leak", 1000, 100, 0);
    make("New", 2000, 5, 1);
    flush(RBL_LIVE_RUNNING, 1, sink);
    rbl_sink_contents(sink, &bytes);
    CHECK_INT(rbl_chunk_parse((rbl_text){(char *)bytes.items + RBL_HEADER_SIZE, bytes.len - RBL_HEADER_SIZE}, &chunk),
              RBL_CHUNK_FOUND);
    for (int run = 0; run < 3000 && rbl_chunk_unpack(&chunk, &body); run++) {
        for (int i = 0; i <= run % 3; i++)
            body.items[body.len - 1 - check_below(&seed, 26)] = (uint8_t)check_random(&seed);
        rbl_sink *damaged = NULL;
        rbl_buf file = {0};
        rbl_sink_open(NULL, false, &damaged, NULL);
        rbl_sink_put(damaged, &chunk, rbl_buf_text(&body));
        rbl_sink_contents(damaged, &file);
        rbl_profile_free(&profile);
        if (rbl_read_bytes(&profile, rbl_buf_text(&file), "test", NULL) == RBL_OK) CHECK(rbl_profile_finish(&profile));
        rbl_sink_free(damaged);
        rbl_buf_free(&file);
    }
    rbl_buf_free(&bytes);
    rbl_buf_free(&body);
    end();
}

int main(void) {
    RUN(young_objects_count_only_where_the_older_survived);
    RUN(later_rows_replace_earlier_ones_and_the_final_samples_replace_all);
    RUN(rows_that_did_not_change_are_not_written_again);
    RUN(all_rows_are_written_again_after_a_chunk_was_dropped);
    RUN(damaged_rows_never_crash_the_reader);
    rbl_tables_free(&tables);
    return check_summary();
}
