/* Reading a file in pieces, with helper threads, must give what reading it whole does. */
#include "base/file_io.h"
#include "format/file_reader.h"
#include "support/check.h"
#include "support/model.h"
#include "support/scratch.h"

#include <fcntl.h>
#include <unistd.h>

enum { PIECE = 1 << 20, STEPS = 4000, RUNS = 6 };

/* A recording, behind as much damage as puts the end of the first piece inside it. */
static rbl_buf file_across_pieces(uint64_t seed) {
    model truth;
    model_make(&truth, seed, STEPS);
    rbl_buf file = {0};
    rbl_header_put(&file);
    size_t range = seed % 2 ? 40 : truth.file.len;
    size_t start = PIECE - check_below(&seed, range);
    CHECK(RBL_VEC_EXTEND(&file, start));
    rbl_buf_put(&file, truth.file.items, truth.file.len - check_below(&seed, 2));
    size_t flipped = file.len - 1 - check_below(&seed, truth.file.len / 2);
    file.items[flipped] ^= check_below(&seed, 2);
    model_free(&truth);
    return file;
}

static void pieces_and_helpers_change_nothing(void) {
    for (uint64_t seed = 1; seed <= RUNS; seed++) {
        rbl_buf file = file_across_pieces(seed);
        int fd = open("a.rbl", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        CHECK(fd >= 0 && rbl_file_write(fd, file.items, file.len) == 0 && close(fd) == 0);
        rbl_profile whole = {0};
        rbl_profile streamed = {.reading.helpers = 3};
        CHECK_INT(rbl_read_bytes(&whole, rbl_buf_text(&file), "a.rbl", NULL), RBL_OK);
        CHECK_INT(rbl_read_file(&streamed, "a.rbl", NULL), RBL_OK);
        CHECK(whole.samples.len > 0 && rbl_text_equal(sink_warning(&whole), sink_warning(&streamed)));
        for (size_t i = 0; CHECK_INT(streamed.samples.len, whole.samples.len) && i < whole.samples.len; i++)
            CHECK(memcmp(&whole.samples.items[i], &streamed.samples.items[i], offsetof(rbl_sample, whole_stack)) == 0);
        rbl_profile_free(&whole);
        rbl_profile_free(&streamed);
        rbl_buf_free(&file);
    }
}

/* Reads `count` samples that pack into almost nothing, as if all that cost a file nothing had been read already. */
static rbl_status status_of_repeats(int count) {
    rbl_tables tables = {0};
    rbl_buf file = {0};
    rbl_header_put(&file);
    rbl_encoder *writer = rbl_encoder_new(&tables, &(rbl_origin){.id = 1, .interval = 1});
    rbl_encoder_thread(writer, &(rbl_thread){.id = 1});
    rbl_stack_id stack = rbl_intern_stack(&tables, 0, rbl_intern_named_frame(&tables, "a", RBL_KIND_RUBY));
    for (int i = 0; i < count; i++)
        rbl_encoder_sample(writer, &(rbl_sample){.start = i, .length = 1, .thread = 1, .stack = stack});
    sink_flush(&file, writer, &(rbl_progress){.finished = true});
    rbl_profile profile = {.fold_above = 1, .reading.samples = RBL_MAX_SAMPLES};
    rbl_status status = rbl_read_bytes(&profile, rbl_buf_text(&file), "a.rbl", NULL);
    rbl_profile_free(&profile);
    rbl_encoder_free(writer);
    rbl_tables_free(&tables);
    rbl_buf_free(&file);
    return status;
}

static void only_a_file_of_plausible_size_may_pass_the_limit_on_samples(void) {
    CHECK_INT(status_of_repeats(1000), RBL_OK);
    CHECK_INT(status_of_repeats(50000), RBL_BAD_INPUT);
}

int main(void) {
    scratch_enter();
    RUN(pieces_and_helpers_change_nothing);
    RUN(only_a_file_of_plausible_size_may_pass_the_limit_on_samples);
    return check_summary();
}
