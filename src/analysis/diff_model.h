/* A comparison of two profiles, which the other diff_* files fill in turn.
 * Costs are nanoseconds, bytes or objects, for one run or, if `per` is set, for one request. */
#ifndef RBL_ANALYSIS_DIFF_MODEL_H
#define RBL_ANALYSIS_DIFF_MODEL_H

#include "profile/profile.h"

typedef enum { RBL_BEFORE, RBL_AFTER, RBL_SIDES } rbl_side;

/* Both measures of a cost in a memory mode, whichever of them the comparison is by. */
typedef struct {
    double objects, bytes;
} rbl_memory_cost;

/* A stretch of one thread's time that is one request, or one job. */
typedef struct {
    int64_t start, end;
    uint32_t thread;
} rbl_diff_request;

typedef RBL_VEC(rbl_diff_request) rbl_requests;

/* The part of some samples that counts as cost. They have one batch, stack, state and set of labels. */
typedef struct {
    rbl_sample sample; /* the first, with the objects and bytes of all */
    double cost;
    double cpu;    /* the part that a slower machine would lengthen */
    double pauses; /* the squares of the parts that could have fallen on any stack: a GC, or a wait for a CPU */
    double doubt;  /* the part that may depend only on the machine: a wait for a disk, or to be woken */
    uint32_t batch;
} rbl_diff_sample;

typedef struct {
    /* The caller owns these, and sets the last two. `file_of` numbers the file of each process; NULL means one file. */
    const rbl_profile *profile;
    const char *name;
    const uint32_t *file_of;

    int64_t weight, samples; /* of the whole profile */
    size_t runs;
    rbl_ids run_of;        /* by process */
    rbl_requests requests; /* by thread, then by start; only if `per` is set */
    /* The runs, or slices of one run's requests, whose spread shows the noise. Each has this many runs or requests. */
    RBL_VEC(double) batches;
    double scale; /* turns a sum over the profile into a cost */
    RBL_VEC(rbl_diff_sample) counted;
    double cost;
    rbl_memory_cost memory;
    double cpu_wait; /* left out of `cost` */
    double starved;  /* the fraction of its time with the GVL in which it had no CPU */
    double interval; /* the cost that one tick or one sampled object stands for */
    rbl_ids methods; /* by function: the function of `merged` that it is, or that it is a block of */
    rbl_ids files;   /* by function: a number that is the same for files that match, or 0 */
    rbl_ids stacks;  /* by stack: the matching stack of `merged` */
} rbl_diff_side;

/* A function's share of each profile's weight. */
typedef struct {
    int64_t weights[RBL_SIDES];
    bool significant;
} rbl_share;

typedef struct {
    rbl_function_id function; /* in `merged` */
    rbl_share self, total;
    double shift; /* of the self share if that is significant, else of the total share */
} rbl_function_shares;

/* A Ruby method whose cost changed beyond noise. No cost is in two changes. */
typedef struct {
    rbl_function_id method; /* in `merged` */
    double costs[RBL_SIDES];
    rbl_memory_cost memory[RBL_SIDES];
    double rise;     /* over what the machine's speed explains; below 0 for a fall */
    double variance; /* of `rise`, from sampling */
    bool own;        /* the cost is of its own code, blocks, C calls and GC; else it includes callees */
    bool absent;     /* the cheaper side has no sample of it */
    bool explains;   /* it does not go against the verdict */
    /* Frames of the costlier side's profile, or 0: the method's costliest line, the line that calls the method, and its
     * callees' costliest line, if that line has most of the cost. */
    rbl_frame_id line, caller, callee;
} rbl_change;

typedef enum { RBL_COUNT_SPAN, RBL_COUNT_RAISE } rbl_count_kind;

/* A number of spans or raises that changed. */
typedef struct {
    rbl_count_kind kind;
    rbl_string_id name; /* in `merged`: of the span or the class; 0 for all raises */
    double counts[RBL_SIDES];
    rbl_frame_id line; /* of the profile that has more raises, or 0 */
} rbl_count_change;

typedef struct {
    rbl_string_id name; /* in `merged` */
    double costs[RBL_SIDES];
    rbl_memory_cost memory[RBL_SIDES];
    double cpu_before;
    bool significant;
} rbl_group_change;

typedef enum { RBL_VERDICT_SAME, RBL_VERDICT_SLOWER, RBL_VERDICT_FASTER, RBL_VERDICT_UNSURE } rbl_verdict;

typedef enum {
    RBL_REASON_COST,
    RBL_REASON_COUNT,   /* `count` */
    RBL_REASON_MACHINE, /* the change is one that the machine's speed could cause */
    RBL_REASON_SPREAD,  /* the runs or requests of one side differ by as much */
    RBL_REASON_SAMPLES, /* there are too few samples */
} rbl_verdict_reason;

/* Zeroed at first, except `by` and what the caller sets in `sides`. Its holder frees it with rbl_diff_free. */
typedef struct {
    rbl_diff_side sides[RBL_SIDES];
    rbl_mode mode; /* of the costs; RBL_MODE_BYTES for memory, unless only the objects changed clearly */
    /* A thread for each side, and one function for those that match. A sample's length is its cost, not yet scaled. */
    rbl_profile merged;
    rbl_ids method_of;    /* by function of `merged`: itself, or the method that it is a block of */
    RBL_VEC(bool) edited; /* by function of `merged`: its file differs, or may differ, between the sides */
    RBL_VEC(rbl_function_shares) functions; /* the greatest shift first */
    rbl_string_id per;                      /* in `merged`: what a request is called, or 0 */
    bool uncounted_requests;                /* there are requests, but their number is not known */

    bool alternate;                   /* the runs of the two sides were recorded in turn */
    bool knows_cpu;                   /* false if waiting for a CPU is part of the costs */
    double machine;                   /* the CPU time of unchanged code, after divided by before */
    double drift;                     /* by what fraction one part may differ from `machine` without a change of code */
    double deviations;                /* standard errors by which a change passes sampling noise */
    RBL_VEC(rbl_change) changes;      /* those in the verdict's direction first, and then the greatest */
    RBL_VEC(rbl_count_change) counts; /* the greatest first */
    rbl_count_change count;           /* the total of one kind that changed most; its counts are 0 if none did */
    const char *by;                   /* the key of `groups`, or NULL */
    bool by_request;                  /* each group's cost is that of one of its own requests */
    RBL_VEC(rbl_group_change) groups; /* the significant first, and then the greatest */

    rbl_verdict verdict;
    rbl_verdict_reason reason;
    double rise;       /* of the cost, as a fraction, allowing for the machine; 0 if it is within noise */
    double other_rise; /* the same for objects if the costs are bytes, and the reverse */
} rbl_diff;

static inline void rbl_memory_cost_add(rbl_memory_cost *cost, const rbl_sample *sample, double scale) {
    cost->objects += (double)sample->values[RBL_VALUE_OBJECTS] * scale;
    cost->bytes += (double)sample->values[RBL_VALUE_BYTES] * scale;
}

static inline rbl_side rbl_dearer_side(double rise) {
    return rise > 0 ? RBL_AFTER : RBL_BEFORE;
}

#endif
