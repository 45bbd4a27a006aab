/* A sink whose descriptor the program closes or reuses, and whose disk fills. */
#include "base/file_io.h"
#include "format/chunk_sink.h"
#include "support/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BODY_SIZE = 100000, MAX_DESCRIPTOR = 256 };

static char path[] = "/tmp/rblens-sink-XXXXXX";
static rbl_error error;

/* The sink's writes come here, so that one can be cut as a full disk cuts it. */
static size_t next_write_limit = SIZE_MAX;

ssize_t write(int fd, const void *bytes, size_t len) {
    struct iovec part = {(void *)bytes, len < next_write_limit ? len : next_write_limit};
    next_write_limit = SIZE_MAX;
    return writev(fd, &part, 1);
}

static rbl_sink *open_sink(const char *where, bool append) {
    rbl_sink *sink = NULL;
    if (rbl_sink_open(where, append, &sink, &error) != RBL_OK) abort();
    return sink;
}

/* The body does not compress. */
static bool put(rbl_sink *sink, uint32_t sequence) {
    static char body[BODY_SIZE];
    uint64_t seed = sequence + 1;
    for (size_t i = 0; i < BODY_SIZE; i++) body[i] = (char)check_random(&seed);
    return rbl_sink_put(sink, &(rbl_chunk){.kind = RBL_CHUNK_DATA, .sequence = sequence}, (rbl_text){body, BODY_SIZE});
}

/* A bit for the sequence number of each whole chunk. It frees `bytes`. */
static uint64_t chunks_in(rbl_buf *bytes) {
    uint64_t found = 0;
    for (size_t at = 0; at < bytes->len;) {
        rbl_text rest = {(const char *)bytes->items + at, bytes->len - at};
        rbl_chunk chunk;
        bool whole = rbl_chunk_parse(rest, &chunk) == RBL_CHUNK_FOUND;
        if (whole) found |= UINT64_C(1) << chunk.sequence;
        at += whole ? RBL_CHUNK_HEADER_SIZE + chunk.packed.len : rbl_chunk_skip(rest);
    }
    rbl_buf_free(bytes);
    return found;
}

static uint64_t chunks_in_file(void) {
    rbl_buf bytes = {0};
    int fd = open(path, O_RDONLY);
    CHECK_INT(rbl_file_read(fd, &bytes, SIZE_MAX), 0);
    close(fd);
    return chunks_in(&bytes);
}

static uint64_t chunks_in_sink(rbl_sink *sink) {
    rbl_buf bytes = {0};
    rbl_sink_contents(sink, &bytes);
    return chunks_in(&bytes);
}

static int sink_descriptor(void) {
    struct stat file, other;
    if (stat(path, &file) != 0) abort();
    for (int fd = MAX_DESCRIPTOR; fd >= 0; fd--) {
        if (fstat(fd, &other) == 0 && other.st_dev == file.st_dev && other.st_ino == file.st_ino) return fd;
    }
    return -1;
}

/* Returns the limit as it was. */
static rlim_t limit_file_size(rlim_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0) abort();
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, limit.rlim_max}) != 0) abort();
    return limit.rlim_cur;
}

static void check_failure(const rbl_sink *sink, const char *cause) {
    if (CHECK_INT(rbl_sink_status(sink, &error), RBL_IO)) CHECK_CONTAINS(rbl_text_of(error.message), cause);
}

static void memory_has_no_backlog_to_fill(void) {
    rbl_sink *sink = open_sink(NULL, false);
    for (uint32_t i = 0; i < 32; i++) CHECK(put(sink, i));
    CHECK_INT(chunks_in_sink(sink), UINT32_MAX);
    rbl_sink_free(sink);
}

static void two_sinks_share_a_file_and_a_new_one_empties_it(void) {
    rbl_sink *first = open_sink(path, false);
    rbl_sink *second = open_sink(path, true);
    CHECK(put(first, 0) && put(second, 1) && put(first, 2));
    CHECK_INT(chunks_in_file(), 7);
    rbl_sink_free(first);
    rbl_sink_free(second);
    rbl_sink_free(open_sink(path, false));
    CHECK_INT(chunks_in_file(), 0);
    CHECK_INT(sink_descriptor(), -1);
}

static void a_closed_descriptor_is_opened_again(void) {
    rbl_sink *sink = open_sink(path, false);
    CHECK(put(sink, 0) && close(sink_descriptor()) == 0 && put(sink, 1));
    CHECK_INT(rbl_sink_status(sink, &error), RBL_OK);
    CHECK_INT(chunks_in_file(), 3);
    rbl_sink_free(sink);
}

/* The program's file may even be the recording, opened to be read. */
static void a_reused_number_is_neither_written_nor_closed(void) {
    FILE *files[] = {tmpfile(), fopen(path, "r")};
    for (size_t i = 0; i < RBL_COUNT(files); i++) {
        rbl_sink *sink = open_sink(path, false);
        int number = dup2(fileno(files[i]), sink_descriptor());
        CHECK(put(sink, 0));
        rbl_sink_free(sink);
        CHECK_INT(chunks_in_file(), 1);
        CHECK_INT(lseek(number, 0, SEEK_CUR), 0);
        CHECK_INT(close(number), 0);
        (void)fclose(files[i]);
    }
}

static void refused_chunks_wait_for_the_next(void) {
    rbl_sink *sink = open_sink(path, false);
    rlim_t before = limit_file_size(BODY_SIZE * 3 / 2);
    bool kept = put(sink, 0) && put(sink, 1);
    limit_file_size(before);
    CHECK(kept);
    check_failure(sink, "too large");
    CHECK_INT(chunks_in_file(), 1);
    CHECK_INT(chunks_in_sink(sink), 3);
    CHECK(put(sink, 2));
    CHECK_INT(rbl_sink_status(sink, &error), RBL_OK);
    CHECK_INT(chunks_in_file(), 7);
    rbl_sink_free(sink);
}

static void a_full_backlog_drops_chunks_only_until_there_is_room(void) {
    rbl_sink *sink = open_sink(path, false);
    rlim_t before = limit_file_size(0);
    uint32_t kept = 0;
    while (kept < 60 && put(sink, kept)) kept++;
    limit_file_size(before);
    CHECK_INT(kept, RBL_SINK_BACKLOG / BODY_SIZE + 1);
    CHECK(put(sink, kept));
    CHECK_INT(chunks_in_file(), (UINT64_C(2) << kept) - 1);
    check_failure(sink, "dropped");
    rbl_sink_free(sink);
}

static void a_short_write_is_sent_again_whole(void) {
    rbl_sink *sink = open_sink(path, false);
    next_write_limit = BODY_SIZE / 2;
    CHECK(put(sink, 0));
    check_failure(sink, "space");
    CHECK_INT(chunks_in_file(), 0);
    CHECK_INT(chunks_in_sink(sink), 1);
    CHECK(put(sink, 1));
    CHECK_INT(rbl_sink_status(sink, &error), RBL_OK);
    CHECK_INT(chunks_in_file(), 3);
    rbl_sink_free(sink);
}

static void a_fifo_is_refused(void) {
    rbl_sink *sink = NULL;
    CHECK(unlink(path) == 0 && mkfifo(path, 0600) == 0);
    CHECK_INT(rbl_sink_open(path, false, &sink, &error), RBL_IO);
}

int main(void) {
    if (close(mkstemp(path)) != 0) abort();
    RUN(memory_has_no_backlog_to_fill);
    RUN(two_sinks_share_a_file_and_a_new_one_empties_it);
    RUN(a_closed_descriptor_is_opened_again);
    RUN(a_reused_number_is_neither_written_nor_closed);
    RUN(refused_chunks_wait_for_the_next);
    RUN(a_full_backlog_drops_chunks_only_until_there_is_room);
    RUN(a_short_write_is_sent_again_whole);
    RUN(a_fifo_is_refused);
    unlink(path);
    return check_summary();
}
