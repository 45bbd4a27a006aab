#include "analysis/diff_machine.h"

#include <math.h>

/* The program is cut into at most PARTS parts of similar cost, each with at least MIN_TICKS. */
enum { PARTS = 10, MIN_TICKS = 40, MAX_PARTS = PARTS + 2 };

/* The largest factor attributed to the machine: for CPU time, and for time that includes waiting for a CPU. */
#define MAX_FACTOR 1.6
#define MAX_FACTOR_WITH_WAITS 2.5

typedef struct {
    /* The logarithm of each part's ratio, and that plus and minus its standard error. */
    double ratios[MAX_PARTS + 1], highs[MAX_PARTS], lows[MAX_PARTS];
    size_t count;
} parts;

static double cpu_of(const rbl_diff_sums *sums) {
    return sums->cpu[RBL_BEFORE] + sums->cpu[RBL_AFTER];
}

/* Code that is only on one side gives no ratio, and is skipped. */
static void add_part(parts *all, const rbl_diff_sums *sums) {
    if (all->count == MAX_PARTS || sums->cpu[RBL_BEFORE] <= 0 || sums->cpu[RBL_AFTER] <= 0) return;
    double ratio = log(sums->cpu[RBL_AFTER] / sums->cpu[RBL_BEFORE]);
    double error = 2 * sqrt(sums->sampling) / (sums->costs[RBL_BEFORE] + sums->costs[RBL_AFTER]);
    all->highs[all->count] = ratio + error;
    all->lows[all->count] = ratio - error;
    all->ratios[all->count++] = ratio;
}

/* A node is one part however costly it is, so that a change in one hot method is not attributed to the machine. */
static void cut_into_parts(parts *all, const rbl_diff *diff, const rbl_diff_tree *tree) {
    double total = 0;
    for (size_t i = 0; i < tree->nodes.len; i++)
        total += tree->nodes.items[i].change ? 0 : cpu_of(&tree->nodes.items[i].own);
    double tick = 0;
    for (rbl_side side = 0; side < RBL_SIDES; side++)
        tick = fmax(tick, diff->sides[side].interval * diff->sides[side].scale);
    double size = fmax(total / PARTS, MIN_TICKS * tick);

    rbl_diff_sums open = {0};
    for (size_t i = 0; i < tree->order.len; i++) {
        const rbl_diff_node *node = &tree->nodes.items[tree->order.items[i]];
        if (node->change) continue;
        if (cpu_of(&node->own) >= size) {
            add_part(all, &node->own);
            continue;
        }
        rbl_diff_sums_add(&open, &node->own);
        if (cpu_of(&open) < size) continue;
        add_part(all, &open);
        open = (rbl_diff_sums){0};
    }
    if (cpu_of(&open) >= MIN_TICKS * tick) add_part(all, &open);
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double rbl_diff_machine_factor(const rbl_diff *diff, const rbl_diff_tree *tree) {
    parts all = {0};
    cut_into_parts(&all, diff, tree);
    size_t count = all.count;
    if (count < 2) return 1;
    /* The median, with one more vote for an unchanged machine, which also wins a tie. */
    qsort(all.ratios, count + 1, sizeof(double), compare_doubles);
    double factor = fmin(fmax(0, all.ratios[count / 2]), all.ratios[(count + 1) / 2]);
    /* A machine slows every part, so the factor is limited to what three quarters of the parts support. */
    qsort(all.highs, count, sizeof(double), compare_doubles);
    qsort(all.lows, count, sizeof(double), compare_doubles);
    size_t quarter = (count - 1) / 4;
    if (factor > 0) factor = fmin(factor, fmax(all.highs[quarter], 0));
    if (factor < 0) factor = fmax(factor, fmin(all.lows[count - 1 - quarter], 0));
    return fabs(factor) <= log(diff->knows_cpu ? MAX_FACTOR : MAX_FACTOR_WITH_WAITS) ? exp(factor) : 1;
}
