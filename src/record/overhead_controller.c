#include "record/overhead_controller.h"

/* Reviews come soon at first, when the interval may be far too short. */
#define FIRST_GAP (25 * RBL_MS)
#define LONGEST_GAP (750 * RBL_MS)

/* Beyond this interval the fixed costs dominate, so a longer one saves nothing. */
#define LONGEST_INTERVAL RBL_SECOND

#define FIRST_CREDIT (100 * RBL_MS)
#define AIM 0.8

rbl_overhead rbl_overhead_begin(double share, int64_t interval, int64_t now, int64_t spent) {
    return (rbl_overhead){share, interval, now, share > 0 ? now + FIRST_GAP : INT64_MAX, spent, share * FIRST_CREDIT};
}

int64_t rbl_overhead_review(rbl_overhead *overhead, int64_t interval, int64_t now, int64_t spent) {
    if (now < overhead->due) return interval;
    int64_t elapsed = now - overhead->reviewed;
    int64_t gap = rbl_min(2 * elapsed, LONGEST_GAP);
    double rate = (double)(spent - overhead->spent) / (double)elapsed;
    double most = overhead->share * RBL_SECOND;
    overhead->credit += (overhead->share - rate) * (double)elapsed;
    overhead->credit = overhead->credit > most ? most : overhead->credit < -10 * most ? -10 * most : overhead->credit;
    overhead->reviewed = now;
    overhead->due = now + gap;
    overhead->spent = spent;

    /* Overspent time is made up over a second, but a quarter of the share is always allowed, so that sampling goes
     * on. */
    double allowed = overhead->share * AIM + (overhead->credit < 0 ? overhead->credit / RBL_SECOND : 0);
    if (allowed < overhead->share / 4) allowed = overhead->share / 4;
    if (overhead->credit < (rate - overhead->share) * (double)gap) {
        for (; rate > allowed && 2 * interval <= LONGEST_INTERVAL; interval *= 2) rate /= 2;
    } else if (2 * rate < allowed && interval > overhead->shortest) {
        interval /= 2;
    }
    return interval;
}
