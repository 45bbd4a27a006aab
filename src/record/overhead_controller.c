#include "record/overhead_controller.h"

/* Reviews come soon at first, when the interval may be far too short. */
#define FIRST_GAP (25 * RBL_MS)
#define LONGEST_GAP (750 * RBL_MS)

/* Some costs do not fall with the interval, so past this it is no use. */
#define LONGEST_INTERVAL RBL_SECOND

#define FIRST_CREDIT (100 * RBL_MS)
#define AIM 0.8

rbl_thrift rbl_thrift_begin(double share, int64_t interval, int64_t now, int64_t spent) {
    return (rbl_thrift){share, interval, now, share > 0 ? now + FIRST_GAP : INT64_MAX, spent, share * FIRST_CREDIT};
}

int64_t rbl_thrift_review(rbl_thrift *thrift, int64_t interval, int64_t now, int64_t spent) {
    if (now < thrift->due) return interval;
    int64_t elapsed = now - thrift->reviewed;
    int64_t gap = rbl_min(2 * elapsed, LONGEST_GAP);
    double rate = (double)(spent - thrift->spent) / (double)elapsed;
    double most = thrift->share * RBL_SECOND;
    thrift->credit += (thrift->share - rate) * (double)elapsed;
    thrift->credit = thrift->credit > most ? most : thrift->credit < -10 * most ? -10 * most : thrift->credit;
    thrift->reviewed = now;
    thrift->due = now + gap;
    thrift->spent = spent;

    /* A debt is paid back over a second, but some samples are taken meanwhile. */
    double allowed = thrift->share * AIM + (thrift->credit < 0 ? thrift->credit / RBL_SECOND : 0);
    if (allowed < thrift->share / 4) allowed = thrift->share / 4;
    if (thrift->credit < (rate - thrift->share) * (double)gap) {
        for (; rate > allowed && 2 * interval <= LONGEST_INTERVAL; interval *= 2) rate /= 2;
    } else if (2 * rate < allowed && interval > thrift->shortest) {
        interval /= 2;
    }
    return interval;
}
