#include "record/line_shares.h"
#include "support/check.h"

enum { FIRST = 1, SECOND = 2 };

static rbl_stack_id tick(rbl_line_shares *shares, int weight) {
    rbl_stack_id stack = rbl_line_shares_next(shares);
    rbl_line_shares_charge(shares, stack, (float)weight);
    return stack;
}

static void there_is_no_line_without_a_sample(void) {
    CHECK_INT(rbl_line_shares_next(&(rbl_line_shares){0}), 0);
}

/* The last sample's line would get 7 ticks of each 8. */
static void ticks_follow_the_samples_however_they_are_spaced(void) {
    rbl_line_shares shares = {0};
    int ticks[3] = {0};
    for (int round = 0; round < 500; round++) {
        rbl_line_shares_sample(&shares, FIRST);
        ticks[tick(&shares, 1)]++;
        rbl_line_shares_sample(&shares, SECOND);
        for (int i = 0; i < 7; i++) ticks[tick(&shares, 1)]++;
    }
    CHECK(abs(ticks[FIRST] - 2000) < 40 && ticks[FIRST] + ticks[SECOND] == 4000);
}

static void late_ticks_count_by_their_weight(void) {
    rbl_line_shares shares = {0};
    int weights[3] = {0};
    for (int round = 0; round < 1000; round++) {
        int weight = round % 2 ? 7 : 1;
        rbl_line_shares_sample(&shares, round % 2 ? FIRST : SECOND);
        weights[tick(&shares, weight)] += weight;
    }
    CHECK(abs(weights[FIRST] - 2000) < 40);
}

static void a_line_that_has_ended_gets_no_more(void) {
    rbl_line_shares shares = {0};
    int late = 0;
    for (int round = 0; round < 1000; round++) {
        rbl_line_shares_sample(&shares, round < 100 ? FIRST : SECOND);
        for (int i = 0; i < 4; i++) late += tick(&shares, 1) == FIRST && round >= 100;
    }
    CHECK(late <= 2);
}

int main(void) {
    RUN(there_is_no_line_without_a_sample);
    RUN(ticks_follow_the_samples_however_they_are_spaced);
    RUN(late_ticks_count_by_their_weight);
    RUN(a_line_that_has_ended_gets_no_more);
    return check_summary();
}
