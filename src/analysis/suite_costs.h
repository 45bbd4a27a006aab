/* Sums a test suite's time by phase, example, factory, hook and wait. Phases come from the stacks, and examples and
 * factories from the spans of lib/rblens/suite_probes.rb. */
#ifndef RBL_ANALYSIS_SUITE_COSTS_H
#define RBL_ANALYSIS_SUITE_COSTS_H

#include "analysis/require_tree.h"
#include "analysis/wait_sites.h"

enum { RBL_SLOW_EXAMPLES = 20, RBL_CASCADE_PARTS = 4 };

/* The innermost counts: a factory that a `let` calls is RBL_PHASE_FACTORIES. */
typedef enum {
    RBL_PHASE_OTHER,
    RBL_PHASE_LOADING,
    RBL_PHASE_HOOKS,
    RBL_PHASE_LET,
    RBL_PHASE_FACTORIES,
    RBL_PHASE_EXAMPLES,
    RBL_PHASES
} rbl_phase;

typedef struct {
    rbl_event span;
    rbl_text name, location; /* "FILE:LINE" */
    int64_t phases[RBL_PHASES];
    rbl_frame_id line; /* its heaviest in the app, or 0 */
    int64_t line_weight;
} rbl_example;

/* A call is direct unless another factory made it. */
typedef struct {
    rbl_text name;
    int64_t count, time; /* of all calls, with the factories that they call */
    int64_t direct, direct_time;
    int64_t cascade; /* the calls of other factories within its direct calls */
    struct {
        rbl_text name;
        int64_t count;
    } parts[RBL_CASCADE_PARTS]; /* the commonest of those */
    rbl_frame_id line;          /* the app's line with most of `direct_time`, or 0 */
    int64_t line_weight;
} rbl_factory;

/* A hook or a `let`. */
typedef struct {
    rbl_function_id function;
    rbl_phase phase;
    int64_t total, own; /* with and without its factories */
} rbl_setup;

typedef struct {
    uint8_t phase;         /* an rbl_phase, but never RBL_PHASE_LOADING */
    uint8_t setup_phase;   /* the innermost other than RBL_PHASE_FACTORIES */
    bool awaits_method;    /* Minitest is about to call a hook or the test */
    rbl_function_id setup; /* the app's outermost function in that phase, or 0 */
} rbl_suite_stack;

/* Zeroed at first; its holder frees it with rbl_suite_free. The lists are by falling time. */
typedef struct {
    bool found;
    int64_t total, phases[RBL_PHASES];
    int64_t count; /* of examples */
    rbl_example slowest[RBL_SLOW_EXAMPLES];
    size_t slowest_len;
    RBL_VEC(rbl_factory) factories;
    RBL_VEC(rbl_setup) setups;
    rbl_wait_sites waits; /* only sleeps and network calls */
    RBL_VEC(rbl_suite_stack) stacks;
} rbl_suite;

/* `tree` must outlive `suite`. False when memory runs out. */
bool rbl_suite_find(rbl_suite *suite, rbl_require_tree *tree);

/* The line that a wait with this stack is charged to, unless it is loading; or 0. */
rbl_frame_id rbl_suite_wait_line(const rbl_suite *suite, const rbl_require_tree *tree, rbl_stack_id stack);

const char *rbl_phase_name(rbl_phase phase);

/* The phase with the most weight. */
rbl_phase rbl_chief_phase(const int64_t *phases);

void rbl_suite_free(rbl_suite *suite);

#endif
