#include "support/check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* A check in a loop can fail thousands of times. */
enum { MAX_PRINTED = 10, MAX_SHOWN = 4000 };

static struct {
    const char *test;
    size_t checks, failures;
    int passed, failed, skipped;
    bool skipping;
} harness;

RBL_PRINTF(4) static bool note(bool passed, const char *file, int line, const char *format, ...) {
    harness.checks++;
    if (passed || harness.failures++ >= MAX_PRINTED) return passed;
    printf("%s:%d: %s: ", file, line, harness.test ? harness.test : "main");
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    (void)fflush(stdout);
    return false;
}

static int shown(rbl_text text) {
    return text.len < MAX_SHOWN ? (int)text.len : MAX_SHOWN;
}

bool check_has(rbl_text text, const char *part) {
    for (size_t at = 0; at <= text.len; at++) {
        if (rbl_text_starts((rbl_text){text.bytes + at, text.len - at}, part)) return true;
    }
    return false;
}

bool check_true(bool passed, const char *source, const char *file, int line) {
    return note(passed, file, line, "%s is false", source);
}

bool check_int(int64_t actual, int64_t expected, const char *source, const char *file, int line) {
    return note(actual == expected, file, line, "%s is %" PRId64 ", not %" PRId64, source, actual, expected);
}

bool check_text(rbl_text actual, const char *expected, const char *source, const char *file, int line) {
    return note(rbl_text_is(actual, expected), file, line, "%s is '%.*s', not '%s'", source, shown(actual),
                actual.bytes, expected);
}

bool check_contains(rbl_text actual, const char *part, const char *source, const char *file, int line) {
    return note(check_has(actual, part), file, line, "%s lacks '%s':\n%.*s", source, part, shown(actual), actual.bytes);
}

void check_skip(const char *reason) {
    printf("Skipped:\n%s\n%s\n", harness.test, reason);
    harness.skipping = true;
}

void check_run(void (*test)(void), const char *name) {
    harness.failed += harness.failures > 0; /* a check outside any test */
    harness.test = name;
    harness.checks = harness.failures = 0;
    test();
    if (harness.checks == 0) printf("%s checks nothing\n", name);
    int *unfailed = harness.skipping ? &harness.skipped : &harness.passed;
    *(harness.checks > 0 && harness.failures == 0 ? unfailed : &harness.failed) += 1;
    harness.skipping = false;
    harness.test = NULL;
    harness.failures = 0;
}

int check_summary(void) {
    harness.failed += harness.failures > 0;
    printf("%d passed, %d failed, %d skipped\n", harness.passed, harness.failed, harness.skipped);
    return harness.failed > 0 || harness.passed == 0;
}

/* SplitMix64. */
uint64_t check_random(uint64_t *seed) {
    uint64_t word = *seed += 0x9E3779B97F4A7C15ULL;
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL;
    return word ^ (word >> 31);
}
