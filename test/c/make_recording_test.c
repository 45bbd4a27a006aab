/* `make_recording_test FILE` turns the script on stdin (see support/script.h) into a recording, for the Ruby tests.
 * Without an argument it tests that a script means what it says. */
#include "base/clock.h"
#include "base/file_io.h"
#include "base/output_stream.h"
#include "support/check.h"
#include "support/script.h"

#include <unistd.h>

static void a_script_says_what_is_recorded(void) {
    rbl_profile profile = script_profile("fact|ruby|3.4\nprocess|70|cpu|5\nthread|2|a%7Cb|focus|3\n"
                                         "sample|2|10|20|native|top@a.rb:1:2;leaf|k=v|4|15\nend|40|1|40|38|late|2\n");
    CHECK_INT(profile.mode, RBL_MODE_CPU);
    CHECK_INT(profile.epoch, SCRIPT_EPOCH + 5 * RBL_MS);
    CHECK_INT(profile.duration, 40 * RBL_MS);
    CHECK_TEXT(rbl_profile_attribute(&profile, "ruby"), "3.4");
    if (CHECK(profile.threads.len == 1 && profile.samples.len == 1 && profile.lost.len == 1)) {
        const rbl_sample *sample = profile.samples.items;
        CHECK_TEXT(rbl_string_at(&profile.tables, profile.threads.items[0].name), "a|b");
        CHECK_INT(profile.threads.items[0].tid, 71);
        CHECK_INT(profile.threads.items[0].states[RBL_STATE_NATIVE], 20 * RBL_MS);
        CHECK_INT(sample->start, 10 * RBL_MS);
        CHECK_INT(sample->values[RBL_VALUE_CPU], 15 * RBL_MS);
        CHECK_TEXT(rbl_string_at(&profile.tables, rbl_labels_find(&profile.tables, sample->labels, "k")), "v");
        CHECK_INT(profile.lost.items[0].ticks, 2);
    }
    rbl_profile_free(&profile);
}

static int make_recording(const char *path) {
    rbl_buf script = {0};
    rbl_buf file = {0};
    rbl_out *out = NULL;
    if (rbl_file_read(STDIN_FILENO, &script, SIZE_MAX) != 0 || rbl_out_open(path, &out, NULL) != RBL_OK) return 1;
    rbl_buf_put(&script, "", 1);
    script_record((const char *)script.items, &file);
    rbl_out_put(out, file.items, file.len);
    rbl_buf_free(&script);
    rbl_buf_free(&file);
    return rbl_out_close(out, NULL) != RBL_OK;
}

int main(int argc, char **argv) {
    if (argc > 1) return make_recording(argv[1]);
    RUN(a_script_says_what_is_recorded);
    return check_summary();
}
