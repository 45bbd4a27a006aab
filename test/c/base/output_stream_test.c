/* The output stream: numbers, gzip, and files that are replaced whole or not at all. */
#include "base/file_io.h"
#include "base/output_stream.h"
#include "support/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

static char directory[1024];
static char path[1100];

static void numbers_are_exact_and_short(void) {
    static const struct {
        int64_t value;
        int digits;
    } numbers[] = {{0, 9}, {1500, 3}, {1, 9}, {-25, 2}, {2000, 3}, {INT64_MIN, 0}, {INT64_MAX, 18}};
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    for (size_t i = 0; i < RBL_COUNT(numbers); i++) {
        rbl_out_decimal(out, numbers[i].value, numbers[i].digits);
        rbl_out_char(out, ' ');
    }
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    CHECK_TEXT(rbl_buf_text(&text), "0 1.5 0.000000001 -0.25 2 -9223372036854775808 9.223372036854775807 ");
    rbl_buf_free(&text);
}

static void printf_has_no_limit(void) {
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    rbl_out_printf(out, "%100000s", "end");
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    CHECK(text.len == 100000 && rbl_text_ends(rbl_buf_text(&text), " end"));
    rbl_buf_free(&text);
}

static void gzip_holds_more_than_a_buffer(void) {
    enum { WORDS = 50000 };
    rbl_out *out = NULL;
    if (!CHECK_INT(rbl_out_open(path, &out, NULL), RBL_OK)) return;
    rbl_out_gzip(out);
    uint64_t seed = 1;
    for (size_t i = 0; i < WORDS; i++) rbl_out_put(out, &(uint64_t){check_random(&seed)}, sizeof(uint64_t));
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);

    static uint64_t words[WORDS + 1];
    rbl_buf packed = {0};
    int fd = open(path, O_RDONLY);
    CHECK_INT(rbl_file_read(fd, &packed, SIZE_MAX), 0);
    close(fd);
    z_stream zlib = {
        .next_in = packed.items, .avail_in = (uInt)packed.len, .next_out = (Bytef *)words, .avail_out = sizeof words};
    CHECK_INT(inflateInit2(&zlib, MAX_WBITS + 16), Z_OK);
    CHECK_INT(inflate(&zlib, Z_FINISH), Z_STREAM_END);
    CHECK_INT(zlib.total_out, WORDS * sizeof(uint64_t));
    seed = 1;
    for (size_t i = 0; i < WORDS; i++) CHECK(words[i] == check_random(&seed));
    inflateEnd(&zlib);
    rbl_buf_free(&packed);
    unlink(path);
}

static void check_contents(const char *expected) {
    rbl_buf text = {0};
    int fd = open(path, O_RDONLY);
    CHECK_INT(rbl_file_read(fd, &text, SIZE_MAX), 0);
    CHECK_TEXT(rbl_buf_text(&text), expected);
    close(fd);
    rbl_buf_free(&text);
}

static void an_abandoned_stream_leaves_the_old_file(void) {
    rbl_out *out = NULL;
    if (!CHECK_INT(rbl_out_open(path, &out, NULL), RBL_OK)) return;
    rbl_out_puts(out, "old");
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    if (!CHECK_INT(rbl_out_open(path, &out, NULL), RBL_OK)) return;
    rbl_out_printf(out, "%100000s", "new");
    rbl_out_abandon(out);
    check_contents("old");
    unlink(path);
    CHECK_INT(rmdir(directory), 0); /* no draft is left */
}

static void a_missing_directory_is_named_with_its_hint(void) {
    rbl_out *out = NULL;
    rbl_error error;
    CHECK_INT(rbl_out_open(path, &out, &error), RBL_IO);
    CHECK_CONTAINS(rbl_text_of(error.message), path);
    CHECK_CONTAINS(rbl_text_of(error.message), "directory exists");
}

int main(void) {
    const char *temporary = getenv("TMPDIR");
    (void)snprintf(directory, sizeof directory, "%s/rblens-test-XXXXXX", temporary ? temporary : "/tmp");
    if (!CHECK(mkdtemp(directory) != NULL)) return check_summary();
    (void)snprintf(path, sizeof path, "%s/out", directory);
    RUN(numbers_are_exact_and_short);
    RUN(printf_has_no_limit);
    RUN(gzip_holds_more_than_a_buffer);
    RUN(an_abandoned_stream_leaves_the_old_file);
    RUN(a_missing_directory_is_named_with_its_hint);
    return check_summary();
}
