/* Numbers in words, and the brief report. */
#include "base/clock.h"
#include "report/report.h"
#include "report/text_format.h"
#include "support/check.h"
#include "support/script.h"

static void check_word(rbl_formatted word, const char *expected) {
    CHECK_TEXT(rbl_text_of(word.text), expected);
}

static void times_have_three_digits(void) {
    check_word(rbl_format_time(0), "0s");
    check_word(rbl_format_time(999), "999ns");
    check_word(rbl_format_time(RBL_MS), "1ms");
    check_word(rbl_format_time(1050 * RBL_US), "1.05ms");
    check_word(rbl_format_time(9996 * RBL_US), "10ms");
    check_word(rbl_format_time(12340 * RBL_US), "12.3ms");
    check_word(rbl_format_time(999600 * RBL_US), "1s");
    check_word(rbl_format_time(86400 * RBL_SECOND), "86400s");
}

static void counts_and_shares_are_easy_to_read(void) {
    check_word(rbl_format_count(999), "999");
    check_word(rbl_format_count(INT64_MAX), "9,223,372,036,854,775,807");
    check_word(rbl_format_percent(2, 3), "66.7%");
    check_word(rbl_format_percent(1, 5000), "<0.1%");
    check_word(rbl_format_percent(0, 5000), "0.0%");
    check_word(rbl_format_percent(1, 0), "0.0%");
}

static void check_brief(const char *script, const char *expected) {
    rbl_profile profile = script_profile(script);
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    CHECK(rbl_report_brief(&profile, out));
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    CHECK_TEXT(rbl_buf_text(&text), expected);
    rbl_buf_free(&text);
    rbl_profile_free(&profile);
}

static void the_brief_has_six_lines_at_most(void) {
    check_brief("fact|engine|inproc\nfact|note|Two%0Achildren.\nprocess|1\nthread|1||main focus\n"
                "sample|1|0|400|running|a@a.rb:3:4\nsample|1|400|300|idle|b\nsample|1|700|200|running|c\n"
                "sample|1|900|100|running|d\nend|1000|2|1000|998|late|2",
                "Recorded 1s in wall mode with the inproc engine, every 1ms: 1 thread.\n"
                "Samples: 998 of 1,000 ticks recorded; lost: 2 late. The profiler's own cost: 0.2%.\n"
                "   40.0% of main in a  a.rb:3\n"
                "   30.0% of main in b\n"
                "   20.0% of main in c\n"
                "Two\\x0Achildren.\n");
}

static void the_brief_looks_past_a_thread_that_waits_for_its_workers(void) {
    check_brief("process|1\nthread|1||main focus\nthread|2\nsample|1|0|90|idle|Thread#join\n"
                "sample|2|0|90|running|work\nend|90|0|90|90",
                "Recorded 90ms in wall mode, every 1ms: 2 threads.\n"
                "Samples: 90 of 90 ticks recorded, none lost. The profiler's own cost: 0.0%.\n"
                "  100.0% of CPU time in work\n");
}

static void the_brief_of_nothing_says_what_to_do(void) {
    check_brief("process|1|cpu\nend|0", "Recorded 0s in cpu mode, every 1ms: 0 threads.\n"
                                        "Samples: 0 of 0 ticks recorded, none lost. The profiler's own cost: 0.0%.\n"
                                        "No method was sampled. Record for longer, or with a shorter --interval.\n");
}

int main(void) {
    RUN(times_have_three_digits);
    RUN(counts_and_shares_are_easy_to_read);
    RUN(the_brief_has_six_lines_at_most);
    RUN(the_brief_looks_past_a_thread_that_waits_for_its_workers);
    RUN(the_brief_of_nothing_says_what_to_do);
    return check_summary();
}
