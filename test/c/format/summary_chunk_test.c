#include "format/summary_chunk.h"

#include "base/file_io.h"
#include "base/text.h"
#include "support/check.h"
#include "support/fuzz.h"
#include "support/scratch.h"
#include "support/script.h"

#include <fcntl.h>
#include <unistd.h>

static const char SCRIPT[] = "meta|name|Cart#show\nprocess|7|cpu\nthread|1||main\nsample|1|0|5|running|a@a.rb:1:2|||5\n"
                             "end|5|0|5|5\n";

static rbl_buf summary_of(rbl_text file) {
    rbl_buf summary = {0};
    int fd = open("file", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    CHECK(fd >= 0 && rbl_file_write(fd, file.bytes, file.len) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    CHECK(rbl_summary_chunk_read(fd, &summary));
    if (fd >= 0) close(fd);
    return summary;
}

static rbl_buf with_summary(rbl_text summary) {
    rbl_buf plain = {0};
    rbl_buf file = {0};
    script_record(SCRIPT, &plain);
    CHECK(rbl_summary_chunk_insert(rbl_buf_text(&plain), summary, &file));
    rbl_buf_free(&plain);
    return file;
}

static void a_summary_of_any_size_comes_back_and_the_reader_skips_it(void) {
    rbl_buf written = {0};
    for (uint64_t seed = 1; written.len < 40000;) rbl_buf_varint(&written, check_random(&seed));
    for (size_t len = 1; len <= written.len; len *= 8) {
        rbl_text text = {rbl_buf_text(&written).bytes, len};
        rbl_buf file = with_summary(text);
        rbl_buf read = summary_of(rbl_buf_text(&file));
        rbl_profile profile = {0};
        CHECK(rbl_text_equal(rbl_buf_text(&read), text));
        CHECK(sink_read(&profile, rbl_buf_text(&file), NULL) == RBL_OK && profile.samples.len == 1);
        CHECK_INT(profile.warnings.len, 0);
        rbl_profile_free(&profile);
        rbl_buf_free(&read);
        rbl_buf_free(&file);
    }
    rbl_buf_free(&written);
}

static void a_recording_without_one_gives_its_metadata_and_its_mode(void) {
    rbl_buf file = {0};
    script_record(SCRIPT, &file);
    rbl_buf read = summary_of(rbl_buf_text(&file));
    CHECK(rbl_text_is(rbl_buf_text(&read), "\004name\011Cart#show\004mode\003cpu"));
    rbl_buf_free(&read);
    rbl_buf_free(&file);
}

static void a_damaged_file_gives_the_whole_summary_or_none(void) {
    for (uint64_t run = 1; run <= 500; run++) {
        uint64_t seed = run;
        rbl_buf file = with_summary(rbl_text_of("\004mode\004wall"));
        fuzz_mutate(&file, &seed);
        if (run % 4 == 0) file.len = check_below(&seed, (uint32_t)file.len + 1);
        rbl_buf read = summary_of(rbl_buf_text(&file));
        CHECK(read.len == 0 || rbl_text_is(rbl_buf_text(&read), "\004mode\004wall") ||
              rbl_text_ends(rbl_buf_text(&read), "\003cpu"));
        rbl_buf_free(&read);
        rbl_buf_free(&file);
    }
}

int main(void) {
    scratch_enter();
    RUN(a_summary_of_any_size_comes_back_and_the_reader_skips_it);
    RUN(a_recording_without_one_gives_its_metadata_and_its_mode);
    RUN(a_damaged_file_gives_the_whole_summary_or_none);
    return check_summary();
}
