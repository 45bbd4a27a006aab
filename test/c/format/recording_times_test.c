/* A recording's times must be those that reading it gives, or be unknown, however it is cut or damaged. */
#include "base/file_io.h"
#include "format/file_reader.h"
#include "format/recording_times.h"
#include "support/check.h"
#include "support/fuzz.h"
#include "support/model.h"
#include "support/scratch.h"

#include <fcntl.h>
#include <unistd.h>

enum { RUNS = 300, STEPS = 200 };

static bool times_of(const rbl_buf *file, int64_t *start, int64_t *end) {
    int fd = open("a.rbl", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool known =
        CHECK(fd >= 0 && rbl_file_write(fd, file->items, file->len) == 0) && rbl_recording_times(fd, start, end);
    close(fd);
    return known;
}

static bool check_times(const rbl_buf *file, bool damaged, uint64_t *known) {
    int64_t start = 0;
    int64_t end = 0;
    if (!times_of(file, &start, &end)) return true;
    ++*known;
    rbl_profile profile = {0};
    bool right = rbl_read_bytes(&profile, rbl_buf_text(file), "a.rbl", NULL) == RBL_OK;
    int64_t first = INT64_MAX;
    int64_t complete = 0;
    for (size_t i = 0; i < profile.processes.len; i++) first = rbl_min(first, profile.processes.items[i].start);
    for (size_t i = 0; i < profile.tallies.len; i++) complete = rbl_max(complete, profile.tallies.items[i].end);
    rbl_profile_free(&profile);
    /* The reader stops at a damaged chunk in the middle of a stream. */
    if (damaged) return !right || (CHECK_INT(start, first) && CHECK(end >= complete));
    return CHECK(right) && CHECK_INT(start, first) && CHECK_INT(end, complete);
}

static bool check_once(uint64_t seed, uint64_t *known) {
    model truth;
    model_make(&truth, seed, STEPS);
    uint64_t whole = 0;
    bool right = check_times(&truth.file, false, &whole) && CHECK_INT(whole, 1);
    truth.file.len -= check_below(&seed, truth.file.len);
    right &= check_times(&truth.file, false, known);
    size_t flipped = check_below(&seed, truth.file.len);
    truth.file.items[flipped] ^= 1 << check_below(&seed, 8);
    right &= check_times(&truth.file, true, known);
    model_free(&truth);
    return right;
}

static void times_are_right_or_unknown(void) {
    uint64_t known = 0;
    uint64_t runs = fuzz_each_seed(RUNS, check_once, &known);
    CHECK(known > runs / 2);
}

int main(void) {
    scratch_enter();
    RUN(times_are_right_or_unknown);
    return check_summary();
}
