/* The values of --from and --to. */
#include "base/clock.h"
#include "base/time_parser.h"
#include "support/check.h"
#include "support/script.h"

#define HOUR (3600 * RBL_SECOND)

/* For a recording that begins at noon, UTC. */
static int64_t offset(const char *text, int64_t length) {
    rbl_time_spec time_spec;
    return CHECK(rbl_time_spec_parse(text, &time_spec)) ? rbl_time_spec_offset(time_spec, SCRIPT_EPOCH, 0, length) : -1;
}

static void offsets_count_from_the_start(void) {
    CHECK_INT(offset("1.5s", HOUR), 1500 * RBL_MS);
    CHECK_INT(offset("0", HOUR), 0);
}

static void negative_offsets_count_from_the_end(void) {
    CHECK_INT(offset("-10m", HOUR), 50 * HOUR / 60);
    CHECK_INT(offset("-2h", HOUR), -HOUR);
}

static void a_time_of_day_is_local_and_on_the_nearest_day(void) {
    CHECK_INT(offset("14:00:02.5", HOUR), 2500 * RBL_MS);
    CHECK_INT(offset("13:59", HOUR), -60 * RBL_SECOND);
    CHECK_INT(offset("9:00", HOUR), -5 * HOUR);
    CHECK_INT(offset("00:00", 11 * HOUR), 10 * HOUR);
    CHECK_INT(offset("13:00", 48 * HOUR), 23 * HOUR);
}

static void dates_are_local_unless_they_have_a_zone(void) {
    CHECK_INT(offset("2025-01-31T12:00:01Z", HOUR), RBL_SECOND);
    CHECK_INT(offset("2025-01-31T17:30:00.25+05:30", HOUR), 250 * RBL_MS);
    CHECK_INT(offset("2025-01-31T04:00-0800", HOUR), 0);
    CHECK_INT(offset("2025-01-31 15:00", HOUR), HOUR);
    CHECK_INT(offset("2025-02-01", HOUR), 10 * HOUR);
    CHECK_INT(offset("2024-02-29T12:00Z", HOUR), -337 * 24 * HOUR);
    CHECK(offset("9999-12-31T00:00Z", HOUR) > HOUR && offset("0001-01-01T00:00Z", HOUR) < 0);
}

static void anything_else_is_refused(void) {
    static const char *const bad[] = {
        "",          "2",    "--2s",       "24:00",      "12:60",       "12:00:",      "12:00Z",
        "12:00:00.", "noon", "2025-02-29", "2025-00-01", "2025-01-31T", "2025-01-31Z", "2025-01-31T12:00+5"};
    rbl_time_spec time_spec;
    for (size_t i = 0; i < RBL_COUNT(bad); i++) CHECK(!rbl_time_spec_parse(bad[i], &time_spec));
}

static void utc_is_written_as_it_is_read(void) {
    char text[RBL_UTC_SIZE];
    CHECK_TEXT(rbl_text_of(rbl_utc_format(SCRIPT_EPOCH + 61007 * RBL_MS, text)), "2025-01-31T12:01:01.007Z");
    CHECK_INT(offset(text, HOUR), 61007 * RBL_MS);
}

int main(void) {
    setenv("TZ", "EET-2", 1);
    RUN(offsets_count_from_the_start);
    RUN(negative_offsets_count_from_the_end);
    RUN(a_time_of_day_is_local_and_on_the_nearest_day);
    RUN(dates_are_local_unless_they_have_a_zone);
    RUN(anything_else_is_refused);
    RUN(utc_is_written_as_it_is_read);
    return check_summary();
}
