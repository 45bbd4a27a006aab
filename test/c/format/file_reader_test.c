/* Recordings that are cut, damaged, foreign, merged or past a limit. */
#include "base/clock.h"
#include "format/decoder.h"
#include "support/check.h"
#include "support/model.h"
#include "support/script.h"

#include <stdio.h>

#define ONE_SAMPLE "thread|1||main\nsample|1|0|10|running|work\n"

static rbl_error error;

static rbl_status status_of(rbl_text file) {
    rbl_profile profile = {0};
    rbl_status status = sink_read(&profile, file, &error);
    rbl_profile_free(&profile);
    return status;
}

static void check_refused(rbl_text file, const char *cause) {
    if (CHECK_INT(status_of(file), RBL_BAD_INPUT)) CHECK_CONTAINS(rbl_text_of(error.message), cause);
}

static size_t chunk_size(const rbl_buf *file, size_t at) {
    rbl_chunk chunk;
    CHECK_INT(rbl_chunk_parse((rbl_text){(const char *)file->items + at, file->len - at}, &chunk), RBL_CHUNK_FOUND);
    return RBL_CHUNK_HEADER_SIZE + chunk.packed.len;
}

static void a_cut_at_any_length_keeps_the_whole_chunks_and_warns(void) {
    model truth;
    model_make(&truth, 7, 120);
    size_t first_end = RBL_HEADER_SIZE + chunk_size(&truth.file, RBL_HEADER_SIZE);
    size_t samples = 0;
    for (size_t len = 0; len <= truth.file.len; len++) {
        rbl_profile profile = {0};
        rbl_status status = sink_read(&profile, (rbl_text){(const char *)truth.file.items, len}, &error);
        CHECK_INT(status, len < first_end ? RBL_BAD_INPUT : RBL_OK);
        if (status != RBL_OK) CHECK_CONTAINS(rbl_text_of(error.message), len ? "cut short" : "is empty");
        if (status == RBL_OK && len < truth.file.len) CHECK_CONTAINS(sink_warning(&profile), "cut short");
        CHECK(profile.samples.len >= samples);
        samples = profile.samples.len;
        rbl_profile_free(&profile);
    }
    CHECK_INT(samples, truth.samples.len);
    model_free(&truth);
}

static void no_flipped_bit_goes_unnoticed(void) {
    model truth;
    model_make(&truth, 11, 50);
    for (size_t bit = 0; bit < truth.file.len * 8; bit++) {
        rbl_profile profile = {0};
        truth.file.items[bit / 8] ^= 1U << bit % 8;
        rbl_status status = sink_read(&profile, rbl_buf_text(&truth.file), &error);
        truth.file.items[bit / 8] ^= 1U << bit % 8;
        CHECK(status == RBL_BAD_INPUT || (status == RBL_OK && profile.warnings.len == 1));
        CHECK(profile.samples.len <= truth.samples.len);
        rbl_profile_free(&profile);
    }
    model_free(&truth);
}

/* One process is killed in the middle of a write, and another goes on appending. */
static void chunks_after_a_half_written_one_are_read(void) {
    rbl_buf killed = {0};
    rbl_buf other = {0};
    script_record("process|1\n" ONE_SAMPLE "flush|10\nsample|1|10|10|running|unlucky\nend|20", &killed);
    script_record("process|2\n" ONE_SAMPLE "end|10", &other);
    size_t whole = RBL_HEADER_SIZE + chunk_size(&killed, RBL_HEADER_SIZE);
    for (size_t len = whole + 1; len < killed.len; len++) {
        rbl_buf file = {0};
        rbl_profile profile = {0};
        rbl_buf_put(&file, killed.items, len);
        rbl_buf_put(&file, other.items + RBL_HEADER_SIZE, other.len - RBL_HEADER_SIZE);
        CHECK_INT(sink_read(&profile, rbl_buf_text(&file), &error), RBL_OK);
        CHECK_INT(profile.processes.len, 2);
        CHECK_INT(profile.samples.len, 2);
        CHECK_CONTAINS(sink_warning(&profile), "corrupt");
        rbl_profile_free(&profile);
        rbl_buf_free(&file);
    }
    rbl_buf_free(&killed);
    rbl_buf_free(&other);
}

static void chunks_after_a_missing_one_are_not_misread(void) {
    rbl_buf file = {0};
    rbl_profile profile = {0};
    script_record("process|1\n" ONE_SAMPLE "flush|10\nsample|1|10|1|gc|b\nflush|11\nsample|1|11|1|gc|c\nend|12", &file);
    size_t second = RBL_HEADER_SIZE + chunk_size(&file, RBL_HEADER_SIZE);
    size_t size = chunk_size(&file, second);
    file.len -= size;
    memmove(file.items + second, file.items + second + size, file.len - second);
    CHECK_INT(sink_read(&profile, rbl_buf_text(&file), &error), RBL_OK);
    CHECK_INT(profile.samples.len, 1);
    CHECK_CONTAINS(sink_warning(&profile), "corrupt");
    rbl_profile_free(&profile);
    rbl_buf_free(&file);
}

static void other_files_are_refused_for_what_they_are(void) {
    check_refused(rbl_text_of(""), "is empty");
    check_refused(rbl_text_of("{\"schema\": 1, \"engine\": 2}"), "not an rblens recording");
    check_refused(rbl_text_of("\x89RBL\n\x1A\n\x01...."), "binary mode");
    check_refused((rbl_text){RBL_MAGIC "\x02\0\0\0", RBL_HEADER_SIZE}, "Upgrade rblens");
    check_refused((rbl_text){RBL_MAGIC "\0\0\0\0", RBL_HEADER_SIZE}, "corrupt");
    check_refused((rbl_text){RBL_MAGIC "\x01\0\0\0junk", RBL_HEADER_SIZE + 4}, "corrupt");
}

static void different_modes_do_not_merge(void) {
    rbl_buf file = {0};
    script_record("process|1|wall\n" ONE_SAMPLE "end|10\nprocess|2|cpu\n" ONE_SAMPLE "end|10", &file);
    CHECK_INT(status_of(rbl_buf_text(&file)), RBL_UNSUPPORTED);
    CHECK_CONTAINS(rbl_text_of(error.message), "not in wall mode");
    rbl_buf_free(&file);
}

static void the_main_thread_lives_through_an_exec(void) {
    rbl_profile profile = script_profile("process|5\n" ONE_SAMPLE "end|10\nprocess|5||30\n" ONE_SAMPLE "end|10");
    CHECK_INT(profile.processes.len, 2);
    CHECK_INT(profile.duration, 20 * RBL_MS);
    if (CHECK_INT(profile.threads.len, 1)) CHECK_INT(profile.threads.items[0].end, 40 * RBL_MS);
    rbl_profile_free(&profile);
}

/* Containers all have a pid 1, and their recordings may be joined with cat. */
static void joined_recordings_keep_their_threads_apart(void) {
    rbl_buf file = {0};
    rbl_profile profile = {0};
    script_record("process|1\n" ONE_SAMPLE "end|10", &file);
    script_record("process|1||5\n" ONE_SAMPLE "end|10", &file);
    CHECK_INT(sink_read(&profile, rbl_buf_text(&file), &error), RBL_OK);
    CHECK_INT(profile.threads.len, 2);
    CHECK_INT(profile.duration, 15 * RBL_MS);
    CHECK_INT(profile.warnings.len, 0);
    rbl_profile_free(&profile);
    rbl_buf_free(&file);
}

static void samples_are_put_in_order(void) {
    rbl_profile profile = script_profile("process|1\nthread|1\nthread|2\nsample|2|5|1|gc|a\nsample|1|9|1|gc|a\n"
                                         "sample|2|0|1|gc|a\nsample|1|3|1|gc|a\nend|10");
    static const int64_t starts[] = {3, 9, 0, 5};
    CHECK_INT(profile.samples.len, RBL_COUNT(starts));
    for (size_t i = 0; i < profile.samples.len; i++) CHECK_INT(profile.samples.items[i].start, starts[i] * RBL_MS);
    rbl_profile_free(&profile);
}

/* Reads `before`, then `count` items that are each `format` of their number, then `after`. */
static rbl_status status_of_repeats(const char *before, const char *format, int count, const char *after) {
    rbl_buf script = {0};
    rbl_buf file = {0};
    rbl_buf_puts(&script, before);
    for (int i = 0; i < count; i++) {
        char item[64];
        (void)snprintf(item, sizeof item, format, i);
        rbl_buf_puts(&script, item);
    }
    rbl_buf_put(&script, after, strlen(after) + 1);
    script_record((const char *)script.items, &file);
    rbl_status status = status_of(rbl_buf_text(&file));
    rbl_buf_free(&script);
    rbl_buf_free(&file);
    return status;
}

static void check_limit(const char *before, const char *format, int limit, const char *after) {
    CHECK_INT(status_of_repeats(before, format, limit, after), RBL_OK);
    CHECK_INT(status_of_repeats(before, format, limit + 1, after), RBL_BAD_INPUT);
    CHECK_CONTAINS(rbl_text_of(error.message), "limits");
}

static void limits_are_exact(void) {
    check_limit("process|1\nthread|1\nsample|1|0|1|gc|", "f%d;", RBL_MAX_DEPTH, "\nend|1");
    check_limit("process|1\nthread|1\nsample|1|0|1|gc|f|", "k%d=v,", RBL_MAX_LABELS, "\nend|1");
    check_limit("process|1\n", "flush|1|0|1|0|reason%d|1\n", RBL_MAX_REASONS, "end|1");
}

static void weights_that_would_overflow_are_damage(void) {
    rbl_profile profile = script_profile("process|1\nthread|1\nsample|1|0|2000000000000|gc|a\n"
                                         "sample|1|0|2000000000000|gc|a\nend|1");
    CHECK_INT(profile.samples.len, 1);
    CHECK_CONTAINS(sink_warning(&profile), "corrupt");
    rbl_profile_free(&profile);
}

static void a_chunk_cannot_claim_a_false_size(void) {
    rbl_buf file = {0};
    rbl_buf body = {0};
    rbl_chunk chunk = {.kind = RBL_CHUNK_DATA};
    sink_chunk(&file, &chunk, rbl_text_of("twelve bytes"));
    CHECK_INT(rbl_chunk_parse(rbl_buf_text(&file), &chunk), RBL_CHUNK_FOUND);
    static const uint32_t sizes[] = {0, 11, 13, RBL_CHUNK_MAX, UINT32_MAX, 12};
    for (size_t i = 0; i < RBL_COUNT(sizes); i++) {
        chunk.size = sizes[i];
        CHECK_INT(rbl_chunk_unpack(&chunk, &body), sizes[i] == 12);
    }
    CHECK_TEXT(rbl_buf_text(&body), "twelve bytes");
    CHECK(body.cap < 1000);
    rbl_buf_free(&file);
    rbl_buf_free(&body);
}

int main(void) {
    RUN(a_cut_at_any_length_keeps_the_whole_chunks_and_warns);
    RUN(no_flipped_bit_goes_unnoticed);
    RUN(chunks_after_a_half_written_one_are_read);
    RUN(chunks_after_a_missing_one_are_not_misread);
    RUN(other_files_are_refused_for_what_they_are);
    RUN(different_modes_do_not_merge);
    RUN(the_main_thread_lives_through_an_exec);
    RUN(joined_recordings_keep_their_threads_apart);
    RUN(samples_are_put_in_order);
    RUN(limits_are_exact);
    RUN(weights_that_would_overflow_are_damage);
    RUN(a_chunk_cannot_claim_a_false_size);
    return check_summary();
}
