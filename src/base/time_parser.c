#include "base/time_parser.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 86400 };

/* Later than any recording, and early enough that nanoseconds cannot overflow. */
#define LAST_SECOND INT64_C(7000000000)

static bool take(const char **text, char letter) {
    if (**text != letter) return false;
    ++*text;
    return true;
}

static bool take_number(const char **text, int digits, int highest, int *out) {
    for (*out = 0; digits > 0; digits--, ++*text) {
        if (!rbl_is_digit(**text)) return false;
        *out = *out * 10 + (**text - '0');
    }
    return *out <= highest;
}

static bool take_time_of_day(const char **text, int64_t *out) {
    int hour = 0;
    int minute = 0;
    int second = 0;
    int hour_digits = rbl_is_digit((*text)[0]) && (*text)[1] == ':' ? 1 : 2;
    if (!take_number(text, hour_digits, 23, &hour) || !take(text, ':') || !take_number(text, 2, 59, &minute))
        return false;
    bool has_seconds = take(text, ':');
    if (has_seconds && !take_number(text, 2, 60, &second)) return false;
    *out = (hour * HOUR + minute * MINUTE + second) * RBL_SECOND;
    if (!has_seconds || !(take(text, '.') || take(text, ','))) return true;
    if (!rbl_is_digit(**text)) return false;
    for (int64_t place = RBL_SECOND / 10; rbl_is_digit(**text); place /= 10) *out += (*(*text)++ - '0') * place;
    return true;
}

/* `out` gets the seconds east of UTC. */
static bool take_zone(const char **text, int *out) {
    *out = 0;
    if (take(text, 'Z') || take(text, 'z')) return true;
    int sign = take(text, '-') ? -1 : take(text, '+');
    int hours = 0;
    int minutes = 0;
    if (!sign || !take_number(text, 2, 23, &hours)) return false;
    if ((take(text, ':') || **text) && !take_number(text, 2, 59, &minutes)) return false;
    *out = sign * (hours * HOUR + minutes * MINUTE);
    return true;
}

static int days_in_month(int year, int month) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month - 1] + (month == 2 && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

/* POSIX's formula for seconds since 1970. glibc's timegm takes the time zone lock, and a fork while one of our threads
 * held that would leave it locked in the child; the store parses a date for every file that it lists. */
static int64_t utc_midnight(int year, int month, int day) {
    int64_t years = year - 1900;
    int64_t days = (years - 70) * 365 + (years - 69) / 4 - (years - 1) / 100 + (years + 299) / 400 + day - 1;
    for (int earlier = 1; earlier < month; earlier++) days += days_in_month(year, earlier);
    return days * DAY;
}

static int64_t nanoseconds(int64_t seconds) {
    return rbl_clamp(seconds, -2 * DAY, LAST_SECOND) * RBL_SECOND;
}

static int64_t local_time(struct tm date, int64_t time_of_day) {
    int seconds = (int)(time_of_day / RBL_SECOND);
    date.tm_hour = seconds / HOUR;
    date.tm_min = seconds % HOUR / MINUTE;
    date.tm_sec = seconds % MINUTE;
    date.tm_isdst = -1;
    return nanoseconds(mktime(&date)) + time_of_day % RBL_SECOND;
}

static bool parse_date(const char *text, int64_t *out) {
    int year = 0;
    int month = 0;
    int day = 0;
    if (!take_number(&text, 4, 9999, &year) || !take(&text, '-')) return false;
    if (!take_number(&text, 2, 12, &month) || month == 0 || !take(&text, '-')) return false;
    if (!take_number(&text, 2, days_in_month(year, month), &day) || day == 0) return false;

    int64_t time = 0;
    bool has_time = take(&text, 'T') || take(&text, 't') || take(&text, ' ');
    if (has_time && !take_time_of_day(&text, &time)) return false;
    if (!*text) {
        *out = local_time((struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day}, time);
        return true;
    }
    int zone = 0;
    if (!has_time || !take_zone(&text, &zone) || *text) return false;
    *out = nanoseconds(utc_midnight(year, month, day) - zone) + time;
    return true;
}

bool rbl_time_spec_parse(const char *text, rbl_time_spec *out) {
    *out = (rbl_time_spec){RBL_TIME_SPEC_OFFSET, 0};
    if (strcmp(text, "0") == 0 || rbl_duration_parse(text, &out->time)) return true;
    out->kind = RBL_TIME_SPEC_BEFORE_END;
    if (text[0] == '-') return rbl_duration_parse(text + 1, &out->time);
    out->kind = RBL_TIME_SPEC_UTC;
    if (parse_date(text, &out->time)) return true;
    out->kind = RBL_TIME_SPEC_TIME_OF_DAY;
    return take_time_of_day(&text, &out->time) && !*text;
}

int64_t rbl_time_spec_offset(rbl_time_spec time_spec, int64_t epoch, int64_t start, int64_t end) {
    if (time_spec.kind == RBL_TIME_SPEC_UTC) return time_spec.time - epoch;
    if (time_spec.kind == RBL_TIME_SPEC_BEFORE_END) return end - time_spec.time;
    if (time_spec.kind != RBL_TIME_SPEC_TIME_OF_DAY) return time_spec.time;

    time_t seconds = (time_t)(epoch / RBL_SECOND + start / RBL_SECOND);
    struct tm date = {0};
    tzset();
    (void)localtime_r(&seconds, &date);
    date.tm_mday--;
    int64_t best = 0;
    int64_t least = INT64_MAX;
    for (int tried = 0; tried < 3; tried++, date.tm_mday++) {
        int64_t offset = local_time(date, time_spec.time) - epoch;
        int64_t distance = offset < start ? start - offset : rbl_max(offset - end, 0);
        if (distance >= least) continue;
        least = distance;
        best = offset;
    }
    return best;
}

const char *rbl_utc_format(int64_t time, char text[RBL_UTC_SIZE]) {
    time_t seconds = (time_t)(time / RBL_SECOND);
    struct tm date = {0};
    (void)gmtime_r(&seconds, &date);
    (void)snprintf(text, RBL_UTC_SIZE, "%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", date.tm_year + 1900, date.tm_mon + 1,
                   date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec, (int)(time % RBL_SECOND / RBL_MS));
    return text;
}
