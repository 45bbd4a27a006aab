/* Parses times as a person writes them (an offset, a time of day, or a date and time), and formats UTC times. */
#ifndef RBL_BASE_TIME_PARSER_H
#define RBL_BASE_TIME_PARSER_H

#include "base/common.h"

typedef enum {
    RBL_TIME_SPEC_NONE,
    RBL_TIME_SPEC_OFFSET,
    RBL_TIME_SPEC_BEFORE_END,
    RBL_TIME_SPEC_TIME_OF_DAY,
    RBL_TIME_SPEC_UTC
} rbl_time_spec_kind;

typedef struct {
    rbl_time_spec_kind kind;
    int64_t time; /* nanoseconds since the recording's start, local midnight or 1970; or before its end */
} rbl_time_spec;

/* Takes "2s", "-10m", a local "HH:MM[:SS]", or ISO 8601's "YYYY-MM-DD[THH:MM[:SS[.S]][Z|+HH:MM]]", local without a
 * zone. */
bool rbl_time_spec_parse(const char *text, rbl_time_spec *out);

/* Nanoseconds since `epoch`, which is UTC. A time of day falls on the first day that brings it nearest to the
 * stretch between the offsets `start` and `end`. */
int64_t rbl_time_spec_offset(rbl_time_spec time_spec, int64_t epoch, int64_t start, int64_t end);

enum { RBL_UTC_SIZE = 80 };

/* Writes UTC nanoseconds, from 1970 on, as ISO 8601 with milliseconds, and returns `text`. */
const char *rbl_utc_format(int64_t time, char text[RBL_UTC_SIZE]);

#endif
