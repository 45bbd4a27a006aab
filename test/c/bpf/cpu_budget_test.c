/* A CPU's budget holds the program to its share, however long and frequent its runs are. */
#include "base/clock.h"
#include "remote/bpf/cpu_budget.h"
#include "support/check.h"

#define START ((rbl_u64)RBL_SECOND)

static void a_flood_gets_its_share_and_one_burst(void) {
    for (rbl_u64 cost = 1000; cost <= RBL_BPF_LONGEST_RUN; cost *= 10) {
        rbl_bpf_budget budget = 0;
        rbl_u64 spent = 0;
        for (rbl_u64 now = START; now < START + RBL_SECOND; now += 500) {
            if (now < rbl_bpf_budget_opens(budget, RBL_BPF_SWITCH_BURST)) continue;
            rbl_bpf_budget_spend(&budget, now, cost);
            spent += cost;
            now += cost;
        }
        CHECK(spent <= (rbl_u64)(135 * RBL_MS) + cost);
        CHECK(spent >= (rbl_u64)(134 * RBL_MS));
    }
}

static void a_run_that_lost_its_cpu_does_not_close_the_budget_for_long(void) {
    rbl_bpf_budget budget = 0;
    rbl_bpf_budget_spend(&budget, START, RBL_SECOND);
    CHECK(rbl_bpf_budget_opens(budget, RBL_BPF_TICK_BURST) <= START);
}

int main(void) {
    RUN(a_flood_gets_its_share_and_one_burst);
    RUN(a_run_that_lost_its_cpu_does_not_close_the_budget_for_long);
    return check_summary();
}
