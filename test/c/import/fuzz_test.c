/* Feeds damaged files of other tools through the importers, the reports and every export. FUZZ_RUNS sets how many, and
 * FUZZ_SEED the first one's seed; run it under the sanitizers. */
#include "export/export.h"
#include "import/import.h"
#include "support/check.h"
#include "support/foreign_files.h"
#include "support/fuzz.h"
#include "support/script.h"

#include <stdio.h>

enum { DEFAULT_RUNS = 1500 };

static const char SCRIPT[] = "process|7\nthread|1||main focus\nthread|2|worker\n"
                             "sample|1|0|3|running|a@a.rb:1:2;b@b.rb:3:4;Integer#+|job=x\n"
                             "sample|1|3|2|waiting|a@a.rb:1:2;c%3B@a.rb:8:9\n"
                             "sample|2|1|4|gc|d@d.rb:1:2;(garbage collection)\nspan|1|0|4|job\nend|5|0|5|5";

static const char *const EXPORTED[] = {"firefox", "pprof", "speedscope", "collapsed", "stackprof"};

static void make_original(size_t index, rbl_buf *bytes) {
    if (index >= RBL_COUNT(EXPORTED)) {
        rbl_buf_puts(bytes, FOREIGN_FILES[index - RBL_COUNT(EXPORTED)]);
        return;
    }
    rbl_profile profile = script_profile(SCRIPT);
    rbl_out *out = rbl_out_memory(bytes);
    CHECK(rbl_format_named(EXPORTED[index], NULL)->write(&profile, &(rbl_export_options){0}, out));
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    rbl_profile_free(&profile);
}

/* Damage to a number leaves JSON well-formed, and so reaches the importer behind the parser. */
static void replace_digit(rbl_buf *bytes, uint64_t *seed) {
    static const char *const NUMBERS[] = {"0",     "1",          "2",   "7",    "-1",  "1e18",
                                          "1e300", "4294967296", "0.5", "null", "[1]", "{}"};
    size_t at = check_below(seed, bytes->len + 1);
    while (at < bytes->len && (bytes->items[at] < '0' || bytes->items[at] > '9')) at++;
    if (at == bytes->len) return;
    rbl_buf result = {0};
    rbl_buf_put(&result, bytes->items, at);
    rbl_buf_puts(&result, NUMBERS[check_below(seed, RBL_COUNT(NUMBERS))]);
    rbl_buf_put(&result, bytes->items + at + 1, bytes->len - at - 1);
    rbl_buf_free(bytes);
    *bytes = result;
}

static void pack(rbl_buf *bytes) {
    rbl_buf packed = {0};
    rbl_out *out = rbl_out_memory(&packed);
    rbl_out_gzip(out);
    rbl_out_put(out, bytes->items, bytes->len);
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    rbl_buf_free(bytes);
    *bytes = packed;
}

/* From a block of its exact size, so that a sanitizer sees any read past it. */
static rbl_status import(rbl_profile *profile, const rbl_buf *bytes, rbl_error *error) {
    char *copy = malloc(bytes->len ? bytes->len : 1);
    if (!copy) abort();
    memcpy(copy, rbl_buf_text(bytes).bytes, bytes->len);
    rbl_status status = rbl_import_bytes(profile, (rbl_text){copy, bytes->len}, "test.file", error);
    free(copy);
    return status == RBL_OK && !rbl_profile_finish(profile) ? RBL_NO_MEMORY : status;
}

static void the_originals_are_read(void) {
    for (size_t i = 0; i < RBL_COUNT(EXPORTED) + RBL_COUNT(FOREIGN_FILES); i++) {
        rbl_buf bytes = {0};
        rbl_profile profile = {0};
        rbl_error error = {""};
        make_original(i, &bytes);
        import(&profile, &bytes, &error);
        CHECK_TEXT(rbl_text_of(error.message), "");
        CHECK(profile.samples.len > 0);
        rbl_profile_free(&profile);
        rbl_buf_free(&bytes);
    }
}

static bool run_once(uint64_t seed, uint64_t *read) {
    rbl_buf bytes = {0};
    make_original(seed % (RBL_COUNT(EXPORTED) + RBL_COUNT(FOREIGN_FILES)), &bytes);
    if (check_below(&seed, 20) == 0) pack(&bytes);
    for (uint32_t count = 1 + check_below(&seed, 3); count > 0; count--) {
        bool text = bytes.len > 0 && (bytes.items[0] == '{' || bytes.items[0] == 'r') && check_below(&seed, 4);
        (text ? replace_digit : fuzz_mutate)(&bytes, &seed);
    }
    rbl_profile profile = {0};
    rbl_error error = {""};
    rbl_status status = import(&profile, &bytes, &error);
    *read += status == RBL_OK;
    bool passed = status == RBL_OK ? fuzz_is_sound(&profile) && fuzz_show(&profile, check_below(&seed, 2))
                                   : CHECK(status == RBL_BAD_INPUT && strstr(error.message, "test.file"));
    rbl_profile_free(&profile);
    rbl_buf_free(&bytes);
    return passed;
}

static void damaged_files_are_shown_or_refused(void) {
    uint64_t read = 0;
    uint64_t runs = fuzz_each_seed(DEFAULT_RUNS, run_once, &read);
    CHECK(runs < DEFAULT_RUNS || (read > runs / 5 && read < runs - runs / 5));
}

int main(void) {
    RUN(the_originals_are_read);
    RUN(damaged_files_are_shown_or_refused);
    return check_summary();
}
