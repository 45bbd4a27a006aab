/* Clocks and durations, all in nanoseconds. The clocks are signal-safe. */
#ifndef RBL_BASE_CLOCK_H
#define RBL_BASE_CLOCK_H

#include "base/common.h"

#include <time.h>

#define RBL_US INT64_C(1000)
#define RBL_MS INT64_C(1000000)
#define RBL_SECOND INT64_C(1000000000)

/* Returns -1 when the clock is gone, as a dead thread's is. */
static inline int64_t rbl_clock_read(clockid_t clock) {
    struct timespec time;
    if (clock_gettime(clock, &time) != 0) return -1;
    return (int64_t)time.tv_sec * RBL_SECOND + time.tv_nsec;
}

static inline int64_t rbl_now(void) {
    return rbl_clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec rbl_timespec(int64_t time) {
    return (struct timespec){.tv_sec = (time_t)(time / RBL_SECOND), .tv_nsec = (long)(time % RBL_SECOND)};
}

static inline double rbl_seconds(int64_t time) {
    return (double)time / (double)RBL_SECOND;
}

/* Parses a number and a unit (us, ms, s, m or h), such as "100us" or "1.5s". Does not depend on the locale. */
bool rbl_duration_parse(const char *text, int64_t *out);

/* Spaces out the attempts at something that may keep failing: the gaps double from 10 ms to a minute. Zeroed at first.
 */
typedef struct {
    int64_t due, gap;
} rbl_retry;

static inline bool rbl_retry_is_due(const rbl_retry *retry) {
    return rbl_now() >= retry->due;
}

static inline void rbl_retry_later(rbl_retry *retry) {
    retry->gap = rbl_clamp(2 * retry->gap, 10 * RBL_MS, 60 * RBL_SECOND);
    retry->due = rbl_now() + retry->gap;
}

#endif
