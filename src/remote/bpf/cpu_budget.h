/* Limits the time that the kernel program takes from one CPU, whatever threads run there. The program and its tests
 * both compile this file. Times are in nanoseconds. */
#ifndef RBL_REMOTE_BPF_CPU_BUDGET_H
#define RBL_REMOTE_BPF_CPU_BUDGET_H

#include "remote/bpf/bpf_events.h"

/* Each CPU has a budget for each kind of work, so that a flood of one kind cannot use up another's. */
enum { RBL_BPF_TICK_COPIES, RBL_BPF_OTHER_COPIES, RBL_BPF_OTHER_EVENTS, RBL_BPF_BUDGETS };

/* A budget is one part in this many of the CPU's time. */
enum { RBL_BPF_SHARE = 8 };

/* The largest burst that may be spent after an idle period. Ticks and switches run with interrupts off, and calls do
 * not. */
enum { RBL_BPF_TICK_BURST = 2000000, RBL_BPF_SWITCH_BURST = 10000000, RBL_BPF_CALL_BURST = 500000000 };

/* A copy is abandoned once one run of the program has lasted this long. */
enum { RBL_BPF_LONGEST_RUN = 1000000 };

/* The time at which the spending so far will have fallen within the share. Zero at first. */
typedef rbl_u64 rbl_bpf_budget;

/* The time from which more may be spent. */
static inline rbl_u64 rbl_bpf_budget_opens(rbl_bpf_budget budget, rbl_u64 burst) {
    return budget > burst * RBL_BPF_SHARE ? budget - burst * RBL_BPF_SHARE : 0;
}

/* The cost is capped: a run that seems far longer than the limit was preempted, by the scheduler or a hypervisor. */
static inline void rbl_bpf_budget_spend(rbl_bpf_budget *budget, rbl_u64 now, rbl_u64 cost) {
    const rbl_u64 most = (rbl_u64)2 * RBL_BPF_LONGEST_RUN;
    *budget = (*budget > now ? *budget : now) + RBL_BPF_SHARE * (cost < most ? cost : most);
}

#endif
