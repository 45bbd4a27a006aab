/* UTF-8, escaping and durations. */
#include "base/clock.h"
#include "base/escape.h"
#include "support/check.h"

static void utf8_is_only_the_shortest_form_of_a_scalar(void) {
    static const char *const bad[] = {
        "",         "\x80", "\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xC3(", "\xF4\x90\x80\x80", "\xF0\x8F\xBF\xBF",
        "\xE2\x82", "\xFF"};
    uint32_t code = 0;
    for (size_t i = 0; i < RBL_COUNT(bad); i++) CHECK_INT(rbl_utf8_next(rbl_text_of(bad[i]), &code), 0);
    CHECK(rbl_utf8_next(rbl_text_of("ab"), &code) == 1 && code == 'a');
    CHECK(rbl_utf8_next(rbl_text_of("\xC3\xA9"), &code) == 2 && code == 0xE9);
    CHECK(rbl_utf8_next(rbl_text_of("\xE2\x82\xAC"), &code) == 3 && code == 0x20AC);
    CHECK(rbl_utf8_next(rbl_text_of("\xF4\x8F\xBF\xBF"), &code) == 4 && code == 0x10FFFF);
}

static void check_written(void (*write)(rbl_out *, rbl_text), rbl_text text, const char *expected) {
    rbl_buf written = {0};
    rbl_out *out = rbl_out_memory(&written);
    write(out, text);
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    CHECK_TEXT(rbl_buf_text(&written), expected);
    rbl_buf_free(&written);
}

static void json_strings_hold_any_bytes(void) {
    check_written(rbl_out_json, rbl_text_of("a\"b\\c\n"), "\"a\\\"b\\\\c\\u000A\"");
    check_written(rbl_out_json, (rbl_text){"\0\xFF\xC3\xA9", 4}, "\"\\u0000\\\\xFF\xC3\xA9\"");
    check_written(rbl_out_json, rbl_text_of("<main></script><!--<"), "\"<main>\\u003C/script>\\u003C!--<\"");
}

static void plain(rbl_out *out, rbl_text text) {
    rbl_out_printable(out, text, NULL);
}

static const char *double_backslashes(char letter) {
    return letter == '\\' ? "\\\\" : NULL;
}

static void replaced(rbl_out *out, rbl_text text) {
    rbl_out_printable(out, text, double_backslashes);
}

static void printable_text_cannot_steer_a_terminal(void) {
    check_written(plain, rbl_text_of("\033[2J\r\n\x7F"), "\\x1B[2J\\x0D\\x0A\\x7F");
    check_written(plain, rbl_text_of("\xC2\x9B\xE2\x80\xAE\xC3\xA9"), "\\xC2\\x9B\\xE2\\x80\\xAE\xC3\xA9");
    check_written(replaced, rbl_text_of("\\\xFF"), "\\\\\\\\xFF");
}

static void durations_need_a_number_and_a_unit(void) {
    static const struct {
        const char *text;
        int64_t length;
    } good[] = {{"100us", 100 * RBL_US},  {"1.5ms", 1500 * RBL_US}, {".25s", 250 * RBL_MS}, {"0s", 0},
                {"2m", 120 * RBL_SECOND}, {"1h", 3600 * RBL_SECOND}};
    static const char *const bad[] = {"",    "5",    "s",    ".s",   "-1s",
                                      "1 s", "1sec", "1e3s", "1,5s", "99999999999999999999h"};
    int64_t length = 0;
    for (size_t i = 0; i < RBL_COUNT(good); i++) {
        if (CHECK(rbl_duration_parse(good[i].text, &length))) CHECK_INT(length, good[i].length);
    }
    for (size_t i = 0; i < RBL_COUNT(bad); i++) CHECK(!rbl_duration_parse(bad[i], &length));
}

static void a_count_is_all_digits_and_within_its_limit(void) {
    CHECK_INT(rbl_text_count(rbl_text_of("0812"), 812), 812);
    CHECK(rbl_text_count(rbl_text_of("18446744073709551615"), UINT64_MAX) == UINT64_MAX);
    static const char *const REFUSED[] = {"", "813", "-1", "+1", " 1", "1x", "1.0", "18446744073709551617"};
    for (size_t i = 0; i < RBL_COUNT(REFUSED); i++) CHECK_INT(rbl_text_count(rbl_text_of(REFUSED[i]), 812), 0);
    CHECK_INT(rbl_text_count(rbl_text_of("9"), 5), 0);
}

int main(void) {
    RUN(a_count_is_all_digits_and_within_its_limit);
    RUN(utf8_is_only_the_shortest_form_of_a_scalar);
    RUN(json_strings_hold_any_bytes);
    RUN(printable_text_cannot_steer_a_terminal);
    RUN(durations_need_a_number_and_a_unit);
    return check_summary();
}
