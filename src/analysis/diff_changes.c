#include "analysis/diff_changes.h"

#include "analysis/diff_noise.h"
#include "profile/code_origin.h"

#include <math.h>

/* A method explains a change as well as the best one does if it has this fraction of its score. */
#define AS_GOOD 0.85
/* A candidate is as pure as the best one if its unchanged cost is greater by at most this fraction of the whole. */
#define AS_PURE 0.01
/* A change is split if a part of it and the rest together score this many times as much. */
#define SPLIT_GAIN 1.15
/* A change under this fraction of the greater cost is not reported. */
#define NEGLIGIBLE 0.005

enum { MIN_TICKS = 12 };

/* What is not yet explained of one key's cost. */
typedef struct {
    rbl_diff_sums own, total;
    double depths;        /* its depth, times the cost there */
    double entries;       /* as rbl_diff_node's `entries` */
    double shared, below; /* of its total: the part shared with the best candidate, and the part called by it */
} method_sums;

typedef struct {
    uint32_t key;
    bool own;
    bool edited;
    bool suspect; /* edited, or in the app if no file is known to be edited */
    bool leaf;    /* most of its cost is its own */
    double expected, after, variance, depth;
    double score; /* 0 if the change is within noise */
} candidate;

typedef struct {
    rbl_diff *diff;
    rbl_diff_tree *tree;
    RBL_VEC(rbl_diff_sums) totals; /* by node */
    RBL_VEC(method_sums) methods;  /* by key */
    RBL_VEC(candidate) candidates; /* those beyond noise */
    RBL_VEC(double) shared;        /* by node */
    RBL_VEC(bool) inside;          /* by node */
    double least;                  /* the smallest change that is looked for */
    bool any_edited;
} change_finder;

static double both(const rbl_diff_sums *sums) {
    return sums->costs[RBL_BEFORE] + sums->costs[RBL_AFTER];
}

static void sum_unexplained(change_finder *finder) {
    memset(finder->totals.items, 0, finder->totals.len * sizeof *finder->totals.items);
    memset(finder->methods.items, 0, finder->methods.len * sizeof *finder->methods.items);
    for (size_t i = finder->tree->nodes.len - 1; i > 0; i--) {
        const rbl_diff_node *node = &finder->tree->nodes.items[i];
        rbl_diff_sums *total = &finder->totals.items[i];
        method_sums *method = &finder->methods.items[node->key];
        if (!node->change) rbl_diff_sums_add(total, &node->own);
        if (!node->change) rbl_diff_sums_add(&method->own, &node->own);
        rbl_diff_sums_add(&finder->totals.items[node->parent], total);
        if (!node->outermost) continue;
        rbl_diff_sums_add(&method->total, total);
        method->depths += node->depth * both(total);
        method->entries += node->entries;
    }
}

/* The Poisson deviance. It grows with the size of a change, and shrinks with the unchanged cost that is mixed in, so it
 * is highest between the callers that only pass a change on and the callees that have part of it. */
static double score_of(double expected, double after) {
    double mean = (expected + after) / 2;
    return (expected > 0 ? expected * log(expected / mean) : 0) + (after > 0 ? after * log(after / mean) : 0);
}

static candidate candidate_for(const change_finder *finder, uint32_t key, bool own) {
    const rbl_diff *diff = finder->diff;
    const method_sums *method = &finder->methods.items[key];
    const rbl_diff_sums *sums = own ? &method->own : &method->total;
    if (both(sums) <= 0) return (candidate){0};
    candidate found = {key, own, diff->edited.items[key / 2], .leaf = both(&method->own) > AS_GOOD * both(sums)};
    found.expected = rbl_diff_expected(sums, diff->machine);
    found.after = sums->costs[RBL_AFTER];
    found.suspect = finder->any_edited ? found.edited
                                       : rbl_code_origin_of(&diff->merged.tables, key / 2).kind == RBL_CODE_ORIGIN_APP;
    double whole = diff->sides[RBL_BEFORE].cost + diff->sides[RBL_AFTER].cost;
    found.variance = own ? sums->sampling : fmin(sums->sampling, method->entries);
    found.variance += sums->pauses * (1 - both(sums) / whole);
    found.depth = method->depths / both(&method->total);
    double rise = found.after - found.expected;
    double doubt = diff->alternate ? 0 : fmin(sums->doubts[rbl_dearer_side(rise)], fabs(rise));
    if (fabs(rise) - doubt < finder->least) return found;
    if (!rbl_diff_is_change(diff, found.expected, found.after - copysign(doubt, rise), found.variance)) return found;
    found.score = score_of(found.expected, found.after);
    if (found.depth <= 1 && !found.leaf) found.score /= 4; /* a root such as `<main>` does not locate a change */
    return found;
}

/* A method's own cost, if that explains clearly more than its total does. */
static candidate better_of(const change_finder *finder, uint32_t key) {
    candidate total = candidate_for(finder, key, false);
    candidate own = candidate_for(finder, key, true);
    return AS_GOOD * own.score > total.score ? own : total;
}

static bool list_candidates(change_finder *finder) {
    finder->candidates.len = 0;
    for (uint32_t key = 0; key < finder->methods.len; key++) {
        candidate found = better_of(finder, key);
        if (found.score > 0 && !RBL_VEC_PUSH(&finder->candidates, found)) return false;
    }
    return true;
}

static double unchanged(const candidate *found) {
    return fmin(found->expected, found->after);
}

static bool same_direction(const candidate *a, const candidate *b) {
    return (a->after > a->expected) == (b->after > b->expected);
}

static void mark_inside(change_finder *finder, const candidate *found) {
    for (size_t i = 1; i < finder->tree->nodes.len; i++) {
        const rbl_diff_node *node = &finder->tree->nodes.items[i];
        finder->inside.items[i] = node->key == found->key || (!found->own && finder->inside.items[node->parent]);
    }
}

static void find_overlaps(change_finder *finder, const candidate *best) {
    mark_inside(finder, best);
    double *shared = finder->shared.items;
    memset(shared, 0, finder->shared.len * sizeof *shared);
    for (size_t key = 0; key < finder->methods.len; key++)
        finder->methods.items[key].shared = finder->methods.items[key].below = 0;
    for (size_t i = finder->tree->nodes.len - 1; i > 0; i--) {
        const rbl_diff_node *node = &finder->tree->nodes.items[i];
        if (finder->inside.items[i] && !node->change) shared[i] += both(&node->own);
        shared[node->parent] += shared[i];
        if (!node->outermost) continue;
        finder->methods.items[node->key].shared += shared[i];
        if (finder->inside.items[node->parent]) finder->methods.items[node->key].below += shared[i];
    }
}

/* The best candidate that is a part of `whole`, if `whole` is better seen as that and the rest; else NULL. */
static const candidate *better_part(const change_finder *finder, const candidate *whole) {
    const candidate *best = NULL;
    for (size_t i = 0; !whole->own && i < finder->candidates.len; i++) {
        const candidate *part = &finder->candidates.items[i];
        const method_sums *method = &finder->methods.items[part->key];
        if (method->below < AS_GOOD * both(&method->total) || part->depth <= whole->depth) continue;
        if (part->expected > whole->expected || part->after > whole->after) continue;
        if (!same_direction(part, whole) || part->score < whole->score / 2 || (best && part->score <= best->score))
            continue;
        double rest = score_of(whole->expected - part->expected, whole->after - part->after);
        if (part->score + rest > SPLIT_GAIN * whole->score) best = part;
    }
    return best;
}

/* Of the candidates that explain a change as well as the best one: the innermost and the outermost that are pure (see
 * AS_PURE), the outermost that is on one side only, the innermost suspect, and the outermost that is edited.
 */
typedef struct {
    const candidate *inner, *outer, *one_sided, *inner_suspect, *outer_edited;
} call_chain;

static void keep_inner(const candidate **kept, const candidate *found) {
    if (!*kept || found->depth > (*kept)->depth) *kept = found;
}

static void keep_outer(const candidate **kept, const candidate *found) {
    if (!*kept || found->depth < (*kept)->depth) *kept = found;
}

static call_chain chain_around(const change_finder *finder, const candidate *best) {
    call_chain chain = {.inner = best, .outer = best};
    for (size_t i = 0; i < finder->candidates.len; i++) {
        const candidate *found = &finder->candidates.items[i];
        if (found->score < AS_GOOD * best->score || !same_direction(found, best)) continue;
        if (finder->methods.items[found->key].shared < AS_GOOD * AS_GOOD * finder->methods.items[best->key].shared)
            continue;
        bool pure = unchanged(found) <= unchanged(best) + AS_PURE * fmax(best->expected, best->after);
        if (pure) keep_inner(&chain.inner, found);
        if (pure) keep_outer(&chain.outer, found);
        if (unchanged(found) <= 0) keep_outer(&chain.one_sided, found);
        if (found->suspect) keep_inner(&chain.inner_suspect, found);
        if (found->edited) keep_outer(&chain.outer_edited, found);
    }
    return chain;
}

/* Looks for the method nearest to the edit. A method that appeared or vanished suggests an edit in its caller. But when
 * a method becomes cheap its callers can vanish from the samples too, so an edited method with mostly self cost comes
 * first. */
static const candidate *choose(change_finder *finder) {
    const candidate *best = finder->candidates.items;
    for (size_t i = 1; i < finder->candidates.len; i++) {
        if (finder->candidates.items[i].score > best->score) best = &finder->candidates.items[i];
    }
    for (const candidate *part = best; part; part = better_part(finder, best)) {
        best = part;
        find_overlaps(finder, best);
    }
    call_chain chain = chain_around(finder, best);
    if (chain.inner->edited && chain.inner->leaf) return chain.inner;
    if (chain.one_sided && chain.outer_edited && chain.outer_edited->depth > chain.one_sided->depth)
        return chain.outer_edited;
    if (chain.one_sided) return chain.one_sided;
    if (chain.inner_suspect) return chain.inner->suspect ? chain.inner : chain.inner_suspect;
    return finder->any_edited ? chain.outer : chain.inner;
}

static bool take(change_finder *finder, const candidate *chosen) {
    rbl_diff *diff = finder->diff;
    const method_sums *method = &finder->methods.items[chosen->key];
    const rbl_diff_sums *sums = chosen->own ? &method->own : &method->total;
    rbl_change change = {.method = chosen->key / 2, .costs = {sums->costs[RBL_BEFORE], sums->costs[RBL_AFTER]}};
    change.rise = chosen->after - chosen->expected;
    change.variance = chosen->variance;
    change.own = chosen->own;
    if (!RBL_VEC_PUSH(&diff->changes, change)) return false;
    mark_inside(finder, chosen);
    for (size_t i = 1; i < finder->tree->nodes.len; i++) {
        rbl_diff_node *node = &finder->tree->nodes.items[i];
        if (finder->inside.items[i] && !node->change) node->change = (uint32_t)diff->changes.len;
    }
    return true;
}

bool rbl_diff_find_changes(rbl_diff *diff, rbl_diff_tree *tree) {
    change_finder finder = {.diff = diff, .tree = tree};
    bool done = RBL_VEC_EXTEND(&finder.totals, tree->nodes.len) && RBL_VEC_EXTEND(&finder.inside, tree->nodes.len) &&
                RBL_VEC_EXTEND(&finder.shared, tree->nodes.len) && RBL_VEC_EXTEND(&finder.methods, tree->keys);
    diff->changes.len = 0;
    diff->deviations = rbl_deviations_for(diff->functions.len);
    for (size_t i = 0; i < tree->nodes.len; i++) tree->nodes.items[i].change = 0;
    for (size_t i = 0; i < diff->edited.len; i++) finder.any_edited |= diff->edited.items[i];
    for (const rbl_diff_side *side = diff->sides; side < diff->sides + RBL_SIDES; side++)
        finder.least = fmax(finder.least, fmax(NEGLIGIBLE * side->cost, MIN_TICKS * side->interval * side->scale));
    while (done && diff->changes.len < RBL_MAX_CHANGES) {
        sum_unexplained(&finder);
        done = list_candidates(&finder);
        if (finder.candidates.len == 0) break;
        done = done && take(&finder, choose(&finder));
    }
    RBL_VEC_FREE(&finder.totals);
    RBL_VEC_FREE(&finder.candidates);
    RBL_VEC_FREE(&finder.shared);
    RBL_VEC_FREE(&finder.inside);
    RBL_VEC_FREE(&finder.methods);
    return done;
}
