#include "analysis/diff_counts.h"

#include "analysis/app_frames.h"
#include "analysis/diff_noise.h"
#include "analysis/diff_requests.h"
#include "analysis/request_stats.h"
#include "base/stable_sort.h"
#include "base/text.h"

#include <math.h>

/* A total must move by this many, over all runs or requests, to decide the verdict. */
enum { MIN_EVENTS = 10 };

/* Some raises, such as timeouts, come by chance: their total must move by this many standard errors. */
#define RAISE_DEVIATIONS 3
/* A count that moves by less than this fraction is the same. */
#define SAME 0.02

typedef enum { BY_SPAN, BY_CLASS, BY_KIND, ALL_SPANS, ALL_RAISES } tally_scope;

typedef struct {
    tally_scope scope;
    rbl_string_id name;
    double totals[RBL_SIDES];
} tally;

/* How many of a tally's events one batch has. */
typedef struct {
    uint32_t tally, batch;
    rbl_side side;
    double count;
} batch_count;

typedef struct {
    rbl_diff *diff;
    RBL_VEC(tally) tallies;
    RBL_VEC(batch_count) batches;
    rbl_map tally_index, batch_index;
    bool failed;
} counter;

static void add(counter *c, tally_scope scope, rbl_text text, batch_count event) {
    tally first = {scope, .name = rbl_intern_string(&c->diff->merged.tables, text)};
    tally *sums = RBL_VEC_FIND_OR_ADD(&c->tallies, &c->tally_index, rbl_pair(scope, first.name), first);
    batch_count *batch = NULL;
    if (sums) {
        sums->totals[event.side] += event.count;
        batch_count empty = {(uint32_t)(sums - c->tallies.items), event.batch, event.side, 0};
        batch = RBL_VEC_FIND_OR_ADD(&c->batches, &c->batch_index, rbl_pair(2 * empty.tally + event.side, event.batch),
                                    empty);
    }
    if (batch) batch->count += event.count;
    c->failed |= !batch;
}

static void add_spans(counter *c, rbl_side index) {
    const rbl_diff_side *side = &c->diff->sides[index];
    const rbl_profile *profile = side->profile;
    RBL_FOR_EACH_SPAN (event, profile) {
        if (c->failed) break;
        batch_count one = {.batch = rbl_diff_batch_at(side, event->thread, event->start), .side = index, .count = 1};
        if (one.batch == RBL_NO_BATCH || rbl_span_is_of_test(&profile->tables, event)) continue;
        rbl_text name = rbl_string_at(&profile->tables, event->name);
        add(c, BY_SPAN, name, one);
        add(c, BY_KIND, rbl_span_kind(name), one);
        add(c, ALL_SPANS, rbl_text_of(""), one);
    }
}

/* Raises are summed over a stretch of time that can hold many requests, so only runs show their spread. */
static void add_raises(counter *c, rbl_side index) {
    const rbl_diff_side *side = &c->diff->sides[index];
    const rbl_profile *profile = side->profile;
    for (size_t i = 0; !c->failed && i < profile->raises.len; i++) {
        const rbl_raise *raised = &profile->raises.items[i];
        if (rbl_diff_batch_at(side, raised->thread, raised->start) == RBL_NO_BATCH) continue;
        uint32_t run = side->run_of.items[profile->threads.items[raised->thread].process];
        batch_count many = {.batch = run, .side = index, .count = (double)raised->count};
        add(c, BY_CLASS, rbl_string_at(&profile->tables, raised->class_name), many);
        add(c, ALL_RAISES, rbl_text_of(""), many);
    }
}

static bool is_raise(const tally *sums) {
    return sums->scope == BY_CLASS || sums->scope == ALL_RAISES;
}

typedef struct {
    rbl_spread sides[RBL_SIDES];
} spreads;

static void find_spreads(const counter *c, spreads *all) {
    const rbl_diff_side *sides = c->diff->sides;
    for (size_t i = 0; i < c->batches.len; i++) {
        const batch_count *batch = &c->batches.items[i];
        const rbl_diff_side *side = &sides[batch->side];
        bool whole = side->runs == 1 && is_raise(&c->tallies.items[batch->tally]);
        double units = whole ? 1 / side->scale : fmax(side->batches.items[batch->batch], 1);
        rbl_spread_add(&all[batch->tally].sides[batch->side], batch->count / units);
    }
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        double batches = 0;
        for (size_t i = 0; i < sides[side].batches.len; i++) batches += sides[side].batches.items[i] > 0;
        for (size_t i = 0; i < c->tallies.len; i++) {
            rbl_spread *spread = &all[i].sides[side];
            double wanted = sides[side].runs == 1 && is_raise(&c->tallies.items[i]) ? 1 : batches;
            if (spread->count < wanted) *spread = (rbl_spread){wanted, spread->sum, spread->squares, 0, spread->most};
        }
    }
}

static rbl_count_change change_of(const counter *c, const tally *sums) {
    rbl_count_change change = {is_raise(sums) ? RBL_COUNT_RAISE : RBL_COUNT_SPAN, .name = sums->name};
    for (rbl_side side = 0; side < RBL_SIDES; side++)
        change.counts[side] = sums->totals[side] * c->diff->sides[side].scale;
    return change;
}

static double difference(const rbl_count_change *change) {
    return change->counts[RBL_AFTER] - change->counts[RBL_BEFORE];
}

double rbl_count_rise(const rbl_count_change *change) {
    if (change->counts[RBL_BEFORE] > 0) return difference(change) / change->counts[RBL_BEFORE];
    return change->counts[RBL_AFTER] > 0 ? INFINITY : 0;
}

/* The change in the number of events, summed over the runs or requests of the side that has fewer. */
static double events_moved(const rbl_diff *diff, const rbl_count_change *change) {
    return fabs(difference(change)) / fmax(diff->sides[RBL_BEFORE].scale, diff->sides[RBL_AFTER].scale);
}

/* Spans of another kind than queries may be new instrumentation of old work, or replace others, or come from another
 * tool's own events. So they decide the verdict only if there were some before, and all spans together moved the same
 * way. */
static bool decides(const counter *c, const tally *sums, const rbl_count_change *change) {
    const rbl_diff_side *sides = c->diff->sides;
    double events = events_moved(c->diff, change);
    if (events < MIN_EVENTS) return false;
    if (sums->scope == ALL_RAISES)
        return events > RAISE_DEVIATIONS * sqrt(fmin(sums->totals[RBL_BEFORE], sums->totals[RBL_AFTER]));
    uint32_t index = rbl_map_get(&c->tally_index, rbl_pair(ALL_SPANS, 0));
    if (sums->scope != BY_KIND || !index) return false;
    const tally *all = &c->tallies.items[index - 1];
    if (all->totals[RBL_BEFORE] == 0 || all->totals[RBL_AFTER] == 0) return false; /* one side was not instrumented */
    if (rbl_span_kind_is_query(rbl_string_at(&c->diff->merged.tables, sums->name))) return true;
    rbl_count_change total = change_of(c, all);
    return sums->totals[RBL_BEFORE] > 0 && sums->totals[RBL_AFTER] > 0 &&
           difference(&total) / difference(change) > 0.5 &&
           !rbl_profile_has_attribute(sides[RBL_AFTER].profile, "engine", "import");
}

/* A rise outweighs any fall. */
static bool outweighs(const rbl_count_change *change, const rbl_count_change *other) {
    double rise = rbl_count_rise(change);
    return rise > 0 ? rise > rbl_count_rise(other) : rbl_count_rise(other) <= 0 && rise < rbl_count_rise(other);
}

static int compare_changes(const void *left, const void *right) {
    double lead = fabs(difference(right)) - fabs(difference(left));
    if (lead != 0) return lead > 0 ? 1 : -1;
    return rbl_compare_signed(((const rbl_count_change *)left)->name, ((const rbl_count_change *)right)->name);
}

static bool judge(counter *c) {
    rbl_diff *diff = c->diff;
    RBL_VEC(spreads) all = {0};
    bool done = RBL_VEC_EXTEND(&all, c->tallies.len + 1);
    if (done) find_spreads(c, all.items);
    for (size_t i = 0; done && i < c->tallies.len; i++) {
        const tally *sums = &c->tallies.items[i];
        rbl_count_change change = change_of(c, sums);
        if (fabs(rbl_count_rise(&change)) < SAME || !rbl_spread_confirms(all.items[i].sides, difference(&change)))
            continue;
        if (diff->per && events_moved(diff, &change) < MIN_EVENTS && fabs(difference(&change)) < 1)
            continue; /* warm-up */
        if (sums->scope == BY_SPAN || sums->scope == BY_CLASS) done = RBL_VEC_PUSH(&diff->counts, change);
        if (decides(c, sums, &change) && outweighs(&change, &diff->count)) diff->count = change;
    }
    RBL_VEC_FREE(&all);
    rbl_stable_sort(diff->counts.items, diff->counts.len, sizeof *diff->counts.items, compare_changes);
    return done;
}

/* Gives each class the Ruby line that raised it most. */
static bool locate_raises(rbl_diff *diff, rbl_side index) {
    const rbl_profile *profile = diff->sides[index].profile;
    const rbl_tables *tables = &profile->tables;
    rbl_weight_map lines = {0};
    rbl_map best = {0}; /* from a class to its index + 1 in `lines` */
    for (size_t i = 0; i < profile->raises.len; i++) {
        const rbl_raise *raised = &profile->raises.items[i];
        rbl_stack_id stack = raised->stack;
        while (stack && !rbl_is_ruby_method(tables, rbl_stack_function(tables, stack)))
            stack = rbl_stack_at(tables, stack)->parent;
        rbl_string_id name = rbl_intern_string(&diff->merged.tables, rbl_string_at(tables, raised->class_name));
        if (stack) rbl_weight_map_add(&lines, rbl_pair(name, rbl_stack_at(tables, stack)->frame), raised->count);
    }
    for (uint32_t i = 0; !lines.failed && i < lines.sums.len; i++) {
        uint32_t rival = rbl_map_get(&best, lines.sums.items[i].key >> 32);
        if (!rival || lines.sums.items[i].weight > lines.sums.items[rival - 1].weight)
            lines.failed = !rbl_map_put(&best, lines.sums.items[i].key >> 32, i + 1);
    }
    for (size_t i = 0; lines.sums.len > 0 && i < diff->counts.len; i++) {
        rbl_count_change *change = &diff->counts.items[i];
        uint32_t found = rbl_map_get(&best, change->name);
        if (found && change->kind == RBL_COUNT_RAISE && rbl_dearer_side(difference(change)) == index)
            change->line = (rbl_frame_id)lines.sums.items[found - 1].key;
    }
    rbl_map_free(&best);
    rbl_weight_map_take_max(&lines);
    return !lines.failed;
}

bool rbl_diff_compare_counts(rbl_diff *diff) {
    counter c = {.diff = diff};
    bool raises = rbl_profile_counts_raises(diff->sides[RBL_BEFORE].profile) &&
                  rbl_profile_counts_raises(diff->sides[RBL_AFTER].profile);
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        add_spans(&c, side);
        if (raises) add_raises(&c, side);
    }
    bool done = !c.failed && judge(&c) && locate_raises(diff, RBL_BEFORE) && locate_raises(diff, RBL_AFTER);
    RBL_VEC_FREE(&c.tallies);
    RBL_VEC_FREE(&c.batches);
    rbl_map_free(&c.tally_index);
    rbl_map_free(&c.batch_index);
    return done;
}
