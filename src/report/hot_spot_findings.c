/* The findings about time on a CPU: the methods with high self time, and the costly call trees. */
#include "analysis/call_path.h"
#include "analysis/line_patterns.h"
#include "base/text.h"
#include "report/finding_text.h"

#include <math.h>

/* docs/internals/analysis.md says how each share is used. In percent of the thread's time: */
enum { CPU_BOUND_SHARE = 70, GC_SHARE = 30, FIRST_SHARE = 8, LATER_SHARE = 15 };
/* Of the time on a CPU: */
enum { WHOLE_SHARE = 90, LARGE_SHARE = 75, HALF = 50, HOT_SHARE = 30 };
/* Of a call tree, in a few methods: */
enum { NARROW_SHARE = 65, VERY_NARROW_SHARE = 80 };
/* Of a spot: */
enum { ONE_LINE_SHARE = 75, PATTERN_SHARE = 40, PART_SHARE = 33, SOME_GC_SHARE = 15 };

/* With fewer samples any call tree looks narrow, and with fewer collections any line could have triggered them. */
enum { TREE_SAMPLES = 50, LEAST_COLLECTIONS = 3 };

enum { MAX_SPOTS = 3, RIVAL = 5, APP_TREE_METHODS = 3, LIBRARY_TREE_METHODS = 10 };

static const struct {
    const char *title, *clause, *step;
    rbl_finding_kind kind; /* 0 for the general one */
} PATTERNS[RBL_PATTERNS] = {
    [RBL_PATTERN_SEARCH] = {"Linear search", "searches a collection item by item",
                            "Build a Hash or a Set once, and look items up in that.", 0},
    [RBL_PATTERN_COPY] = {"Copying", "copies a whole object",
                          "Change one object in place, or copy it once outside the loop.", 0},
    [RBL_PATTERN_APPEND_COPY] = {"Copying", "makes a whole new object at each +=",
                                 "For an Array or a String, add in place with << or concat.", 0},
    [RBL_PATTERN_REGEXP_COMPILE] = {"Regexp built each time", "builds a regexp each time that it runs",
                                    "Build it once, and keep it in a constant or a cache.", RBL_FINDING_SLOW_REGEXP},
    [RBL_PATTERN_REGEXP_MATCH] = {"Slow regexp", "matches a regexp",
                                  "Match less text or less often, and check the pattern for backtracking.",
                                  RBL_FINDING_SLOW_REGEXP},
    [RBL_PATTERN_EVAL] = {"Code compiled each time", "compiles Ruby code from a string each time that it runs",
                          "If the code is the same each time, compile it once, into a method.", 0},
    [RBL_PATTERN_METHOD_LIST] = {"Listing methods", "builds a list of methods each time that it runs",
                                 "Ask respond_to? or method_defined?, or keep the list.", 0},
    [RBL_PATTERN_BACKTRACE] = {"Backtraces", "builds a backtrace each time that it runs",
                               "Take it less often, or only the frames that are needed: caller_locations(1, 1).", 0},
    [RBL_PATTERN_EXPLICIT_GC] = {"Forced GC", "asks for garbage collection", "Ask less often, or leave it to Ruby.",
                                 RBL_FINDING_GC_PRESSURE},
};

typedef struct {
    rbl_rule_context *context;
    rbl_spot_search *cpu;
    int64_t all;                     /* the time on a CPU that the named causes left */
    rbl_method_weights first, sums;  /* of that time, and of what is left of it */
    rbl_function_id hottest[RIVAL];  /* in `sums` */
    rbl_function_id done[MAX_SPOTS]; /* the methods that were reported */
    size_t count;
    int64_t largest; /* the saving of the first */
} spot_finder;

static int64_t computing_time(const rbl_rule_context *context) {
    const int64_t *weights = context->times.weights;
    bool whole = context->scope.kind == RBL_SCOPE_THREAD;
    int64_t busy = whole ? rbl_thread_busy(rbl_rule_subject(context))
                         : weights[RBL_TIME_CATEGORY_CPU] + weights[RBL_TIME_CATEGORY_GC];
    return (int64_t)((double)busy * (1 - context->starved));
}

static int64_t time_at_work(const rbl_rule_context *context) {
    const rbl_thread *thread = rbl_rule_subject(context);
    if (context->scope.kind != RBL_SCOPE_THREAD)
        return context->times.work - context->times.weights[RBL_TIME_CATEGORY_GVL];
    return rbl_thread_time(thread) -
           rbl_min(context->times.weights[RBL_TIME_CATEGORY_SPARE], thread->states[RBL_STATE_IDLE]);
}

static bool is_cpu_bound(const rbl_rule_context *context) {
    return rbl_rule_knows_states(context) &&
           rbl_is_at_least(computing_time(context), time_at_work(context), CPU_BOUND_SHARE);
}

static void begin(rbl_rule_context *context, const rbl_spot *spot, rbl_line_pattern pattern, const char *title) {
    rbl_finding finding = {.kind = PATTERNS[pattern].kind,
                           .title = pattern ? PATTERNS[pattern].title : title,
                           .thread = rbl_rule_subject(context),
                           .part = spot->weight,
                           .whole = context->times.work,
                           .saving = spot->weight};
    if (!pattern && rbl_is_at_least(spot->gc, spot->weight, PART_SHARE)) {
        finding.kind = RBL_FINDING_GC_PRESSURE;
        finding.title = NULL;
    }
    if (!finding.kind) finding.kind = is_cpu_bound(context) ? RBL_FINDING_CPU_BOUND : RBL_FINDING_DOMINANT_METHOD;
    rbl_finding_begin(context, finding);
}

static void put_gc(const rbl_rule_context *context, const rbl_spot *spot) {
    if (!rbl_is_at_least(spot->gc, spot->weight, SOME_GC_SHARE)) return;
    rbl_out_printf(context->page.out, "; %s of it is garbage collection that it sets off",
                   rbl_format_percent(spot->gc, spot->weight).text);
}

static bool is_in_app(const spot_finder *finder, rbl_function_id function) {
    return finder->context->breakdown.app_frames.origins.items[function].kind == RBL_CODE_ORIGIN_APP;
}

/* The innermost method under which `percent` of the time is, or 0. */
static rbl_function_id find_tree(const spot_finder *finder, const rbl_method_weights *sums, int percent) {
    rbl_function_id best = 0;
    for (rbl_function_id id = 1; id < sums->len; id++) {
        if (!rbl_is_at_least(sums->items[id].total, finder->all, percent)) continue;
        if (!best || rbl_method_is_deeper(&sums->items[id], &sums->items[best])) best = id;
    }
    return best;
}

static bool is_worth_reporting(const spot_finder *finder, int64_t weight) {
    const rbl_rule_context *context = finder->context;
    return rbl_rule_is_notable(context, weight, context->times.work,
                               weight > finder->largest / 2 ? FIRST_SHARE : LATER_SHARE);
}

/* If the first spot has under half of the CPU time, names the innermost caller whose total is at least half. */
static void put_tree_around(const spot_finder *finder, rbl_spot *spot) {
    const rbl_rule_context *context = finder->context;
    rbl_function_id tree = find_tree(finder, &finder->first, HALF);
    int64_t total = finder->first.items[tree].total;
    rbl_stack_id at = spot->stack;
    while (at && rbl_method_at(&context->methods, at) != tree) at = rbl_ruby_caller(&context->methods, at);
    if (!at || at == spot->stack || finder->count > 0 || rbl_is_at_least(total, finder->all, WHOLE_SHARE) ||
        rbl_is_at_least(spot->weight, finder->all, HALF)) {
        return;
    }
    spot->tree = tree;
    rbl_out_printf(context->page.out, ". It is part of the %s under ",
                   rbl_format_percent(total, context->times.work).text);
    rbl_finding_place(context, rbl_stack_at(&context->profile->tables, at)->frame);
}

static void put_pattern(const rbl_rule_context *context, const rbl_spot *spot, rbl_line_pattern pattern) {
    if (!pattern) return;
    rbl_out_printf(context->page.out, ". The line %s", PATTERNS[pattern].clause);
    /* A search's own block is not the loop around it. */
    bool searching = pattern == RBL_PATTERN_SEARCH &&
                     (!spot->callee || rbl_yielding_method(&context->methods, spot->stack) == spot->callee);
    rbl_stack_id around = searching ? rbl_ruby_caller(&context->methods, spot->stack) : spot->stack;
    if (pattern <= RBL_PATTERN_APPEND_COPY && rbl_is_in_loop(&context->methods, &context->breakdown.app_frames, around))
        rbl_out_puts(context->page.out, ", inside a loop");
}

static void put_method(spot_finder *finder, rbl_spot spot, rbl_line_pattern pattern) {
    rbl_rule_context *context = finder->context;
    rbl_out *out = context->page.out;
    bool one_line = rbl_is_at_least(spot.line_weight, spot.weight, ONE_LINE_SHARE);
    bool has_line = rbl_frame_at(&context->profile->tables, spot.frame)->line;
    begin(context, &spot, pattern, one_line && has_line ? "Hot line" : "Hot method");
    rbl_finding_place(context, spot.frame);
    rbl_out_puts(out, " takes ");
    rbl_finding_cost(context, spot.weight);
    if (!one_line && has_line)
        rbl_out_printf(out, "; %s of it is on that line", rbl_format_percent(spot.line_weight, spot.weight).text);
    if (rbl_is_at_least(spot.callee_weight, spot.weight, PART_SHARE)) {
        rbl_out_printf(out, "; %s of it is in ", rbl_format_percent(spot.callee_weight, spot.weight).text);
        rbl_finding_name(context, spot.callee);
    }
    if (pattern != RBL_PATTERN_EXPLICIT_GC) put_gc(context, &spot);
    put_pattern(context, &spot, pattern);
    put_tree_around(finder, &spot);
    bool allocates = rbl_is_at_least(spot.gc, spot.weight, PART_SHARE);
    rbl_finding_end(context, &spot, pattern ? PATTERNS[pattern].step : allocates ? "Allocate less there." : NULL);
}

static rbl_line_pattern pattern_at(rbl_rule_context *context, const rbl_spot_search *search, rbl_frame_id frame) {
    return frame ? rbl_line_pattern_of(search, frame, rbl_rule_source_line(context, frame)) : RBL_PATTERN_NONE;
}

static rbl_spot mark_own(spot_finder *finder) {
    rbl_spot_mark_method(finder->cpu, finder->hottest[0]);
    rbl_spot_keep_own(finder->cpu);
    return rbl_spot_of(finder->cpu);
}

/* Marks the hottest method. A line with a known pattern is marked alone, unless the next hottest line has the same
 * pattern. */
static rbl_spot mark_hottest(spot_finder *finder, rbl_line_pattern *pattern) {
    rbl_spot own = mark_own(finder);
    if (!own.frame) return own;
    bool chief = rbl_is_at_least(own.line_weight, own.weight, PATTERN_SHARE);
    *pattern = chief ? pattern_at(finder->context, finder->cpu, own.frame) : RBL_PATTERN_NONE;
    bool alone = *pattern && !rbl_is_at_least(own.line_weight, own.weight, ONE_LINE_SHARE);
    if (alone) {
        rbl_spot_drop_line(finder->cpu, own.frame);
        alone = pattern_at(finder->context, finder->cpu, rbl_spot_of(finder->cpu).frame) != *pattern;
    }
    rbl_spot_mark_method(finder->cpu, finder->hottest[0]);
    if (alone) rbl_spot_keep_line(finder->cpu, own.frame);
    if (*pattern && *pattern != RBL_PATTERN_SEARCH) {
        rbl_spot_keep_own(finder->cpu);
    } else {
        rbl_spot_keep_hot_lines(finder->cpu);
    }
    rbl_spot spot = rbl_spot_of(finder->cpu);
    if (spot.frame && rbl_line_key(finder->cpu->methods, spot.frame) != rbl_line_key(finder->cpu->methods, own.frame))
        *pattern = RBL_PATTERN_NONE;
    return spot;
}

static bool has_several_collections(const spot_finder *finder) {
    const rbl_rule_context *context = finder->context;
    int count = 0;
    bool collecting = false;
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_timeline(context->profile, &context->scope)) {
        count += sample->state == RBL_STATE_GC && !collecting && finder->cpu->places.items[sample->stack] &&
                 finder->cpu->weights.items[sample->stack];
        collecting = sample->state == RBL_STATE_GC;
        if (count == LEAST_COLLECTIONS) break;
    }
    return count == LEAST_COLLECTIONS || !rbl_profile_has_timeline(context->profile);
}

/* A method that was reported is reported again only for a line with a pattern. */
static void report_method(spot_finder *finder) {
    rbl_line_pattern pattern = RBL_PATTERN_NONE;
    rbl_spot spot = mark_hottest(finder, &pattern);
    bool again = false;
    for (size_t i = 0; i < finder->count; i++) again |= finder->done[i] == finder->hottest[0];
    bool by_chance = rbl_is_at_least(spot.gc, spot.weight, ONE_LINE_SHARE) && !has_several_collections(finder);
    if (spot.frame && (pattern || !(again || by_chance))) put_method(finder, spot, pattern);
    rbl_spot_remove(finder->cpu);
}

/* Sums only the marked weights. */
static bool weigh_marked(spot_finder *finder, rbl_method_weights *sums) {
    rbl_spot_search *part = &finder->context->scratch;
    if (!rbl_spot_search_reset(part)) return false;
    for (size_t id = 1; id < part->weights.len; id++)
        part->weights.items[id] = finder->cpu->places.items[id] ? finder->cpu->weights.items[id] : 0;
    bool done = rbl_weigh_methods(&finder->context->methods, &part->weights, sums);
    finder->context->failed |= !done;
    return done;
}

/* Whether the spot is the server's or Rails' own work for each request: no app frame but middleware calls it. */
static bool is_framework(const rbl_rule_context *context, const rbl_spot *spot) {
    const rbl_tables *tables = &context->profile->tables;
    if (context->scope.kind != RBL_SCOPE_REQUESTS || spot->entry == spot->frame) return false;
    if (!spot->entry) return true;
    rbl_text file = rbl_string_at(tables, rbl_function_at(tables, rbl_frame_at(tables, spot->frame)->function)->file);
    rbl_text gem = rbl_code_origin_of_path(file).gem;
    return rbl_text_ends(rbl_name_of(tables, rbl_frame_at(tables, spot->entry)->function), "#call") &&
           (rbl_text_is(gem, "actionpack") || rbl_text_is(gem, "railties") || rbl_text_is(gem, "activesupport"));
}

/* The finding's place is the tree's hottest part if that line has PART_SHARE of the tree, and else the tree's own
 * hottest line. */
static void put_tree(spot_finder *finder, rbl_function_id tree, rbl_function_id hottest) {
    rbl_rule_context *context = finder->context;
    rbl_spot spot = rbl_spot_of(finder->cpu);
    rbl_spot_mark_method(&context->scratch, hottest);
    rbl_spot_keep_own(&context->scratch);
    rbl_spot inner = rbl_spot_of(&context->scratch);
    if (!spot.frame || !inner.frame || is_framework(context, &spot)) return;
    bool chief = hottest != tree && rbl_is_at_least(inner.line_weight, spot.weight, PART_SHARE);
    rbl_line_pattern pattern = chief ? pattern_at(context, &context->scratch, inner.frame) : RBL_PATTERN_NONE;
    begin(context, &spot, RBL_PATTERN_NONE, "Costly call");
    rbl_finding_place(context, spot.frame);
    rbl_out_puts(context->page.out, " and what it calls take ");
    rbl_finding_cost(context, spot.weight);
    if (rbl_is_at_least(spot.gc, spot.weight, PART_SHARE)) put_gc(context, &spot);
    rbl_out_printf(context->page.out, "; the hottest part, with %s of it, is %s",
                   rbl_format_percent(inner.weight, spot.weight).text, hottest == tree ? "its own code" : "");
    if (hottest != tree) rbl_finding_place(context, inner.frame);
    put_pattern(context, &inner, pattern);
    inner.tree = tree;
    bool repeats = rbl_is_in_loop(&context->methods, &context->breakdown.app_frames,
                                  rbl_ruby_caller(&context->methods, spot.stack));
    rbl_finding_end(context, chief ? &inner : &spot,
                    pattern   ? PATTERNS[pattern].step
                    : repeats ? "It runs inside a loop: call it less often, or keep its result where the input repeats."
                              : NULL);
}

/* Whether much of the marked tree is under app code that the tree calls back, as with middleware. */
static bool wraps_app(const spot_finder *finder, int64_t total) {
    const rbl_app_location *stacks = finder->context->breakdown.app_frames.stacks.items;
    int64_t inside = 0;
    for (rbl_stack_id id = 1; id < finder->cpu->places.len; id++) {
        rbl_stack_id place = finder->cpu->places.items[id];
        if (place && stacks[id].app != stacks[place].app) inside += finder->cpu->weights.items[id];
    }
    return rbl_is_at_least(inside, total, PART_SHARE);
}

/* A call tree is a cause if a few methods have most of its time, and it holds no spot that was reported. A large one in
 * the app is just its main loop. */
static rbl_function_id report_tree(spot_finder *finder, int percent) {
    rbl_function_id tree = find_tree(finder, &finder->sums, percent);
    int64_t total = finder->sums.items[tree].total;
    bool in_app = is_in_app(finder, tree);
    if (!tree || !is_worth_reporting(finder, total) || total / finder->context->tick < TREE_SAMPLES ||
        !rbl_is_at_least(total, finder->first.items[tree].total, WHOLE_SHARE) ||
        (in_app && (percent == LARGE_SHARE || rbl_is_at_least(total, finder->all, WHOLE_SHARE)))) {
        return 0;
    }
    rbl_method_weights sums = {0};
    rbl_function_id top[LIBRARY_TREE_METHODS] = {0};
    int64_t narrow = 0;
    rbl_spot_mark_method(finder->cpu, tree);
    if ((in_app || !wraps_app(finder, total)) && weigh_marked(finder, &sums)) {
        rbl_hottest_methods(&sums, top, in_app ? APP_TREE_METHODS : LIBRARY_TREE_METHODS);
        for (size_t i = 0; i < RBL_COUNT(top); i++) narrow += sums.items[top[i]].own;
    }
    RBL_VEC_FREE(&sums);
    if (!rbl_is_at_least(narrow, total, percent < HALF ? VERY_NARROW_SHARE : NARROW_SHARE)) return 0;
    put_tree(finder, tree, top[0]);
    rbl_spot_remove(finder->cpu);
    return tree;
}

/* Whether the hottest method has twice the time of the fifth, and by three standard errors more. */
static bool stands_out(const spot_finder *finder) {
    double tick = (double)finder->context->tick;
    double first = (double)finder->sums.items[finder->hottest[0]].own / tick;
    double rival = (double)finder->sums.items[finder->hottest[RIVAL - 1]].own / tick;
    return first >= 2 * rival && first - rival >= 3 * sqrt(first + rival);
}

/* Returns the method that was reported, or 0 if nothing that is left stands out. */
static rbl_function_id report_next(spot_finder *finder) {
    rbl_rule_context *context = finder->context;
    if (!rbl_weigh_methods(&context->methods, &finder->cpu->weights, &finder->sums)) return context->failed = true, 0;
    rbl_hottest_methods(&finder->sums, finder->hottest, RIVAL);
    rbl_function_id method = finder->hottest[0];
    if (!method) return 0;
    rbl_line_pattern pattern = RBL_PATTERN_NONE;
    int64_t weight = mark_hottest(finder, &pattern).weight;
    bool hot = rbl_is_at_least(weight, finder->all, HOT_SHARE);
    rbl_function_id tree = 0;
    if (!rbl_is_at_least(weight, finder->all, pattern ? HOT_SHARE : HALF)) tree = report_tree(finder, LARGE_SHARE);
    if (!tree && !hot) tree = report_tree(finder, HALF);
    if (!tree && !hot) tree = report_tree(finder, HOT_SHARE);
    if (tree || !(hot || stands_out(finder)) || !is_worth_reporting(finder, weight)) return tree;
    /* Without states, all that can be said of a plain spot is that it dominates. */
    bool stateless = rbl_profile_has_attribute(context->profile, "states", "unknown");
    if (stateless && !pattern && finder->count > 0 && !rbl_is_at_least(weight, finder->largest, HALF)) return 0;
    report_method(finder);
    return method;
}

/* Reports the GC that no reported spot triggers. A fix at one line saves only that line's part. */
static void report_gc(spot_finder *finder) {
    rbl_rule_context *context = finder->context;
    rbl_spot_mark_all(finder->cpu);
    for (size_t id = 1; id < finder->cpu->places.len; id++)
        finder->cpu->places.items[id] *= context->methods.stacks.items[id].in_gc;
    rbl_spot spot = rbl_spot_of(finder->cpu);
    if (context->profile->partial || !rbl_rule_is_notable(context, spot.weight, context->times.work, GC_SHARE) ||
        !has_several_collections(finder))
        return;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_GC_PRESSURE,
                                             .thread = rbl_rule_subject(context),
                                             .part = spot.weight,
                                             .whole = context->times.work,
                                             .saving = spot.line_weight});
    rbl_out_puts(context->page.out, finder->count ? "Other garbage collection takes " : "Garbage collection takes ");
    rbl_finding_cost(context, spot.weight);
    rbl_out_printf(context->page.out, "; %s of that is set off in ",
                   rbl_format_percent(spot.line_weight, spot.weight).text);
    rbl_finding_call(context, &spot);
    rbl_finding_end(context, &spot,
                    "Allocate fewer objects, or keep fewer alive: --mode alloc shows where they are made.");
}

static void report_flat(spot_finder *finder) {
    rbl_rule_context *context = finder->context;
    rbl_finding finding = {.kind = RBL_FINDING_CPU_BOUND,
                           .title = "No hot spot",
                           .thread = rbl_rule_subject(context),
                           .part = computing_time(context),
                           .whole = time_at_work(context)};
    if (context->several_groups || !is_cpu_bound(context) || !finder->hottest[0] || context->samples < 100 ||
        !rbl_is_at_least(rbl_spot_search_weight(finder->cpu), context->times.work, CPU_BOUND_SHARE)) {
        return;
    }
    finding.saving = finder->sums.items[finder->hottest[0]].own;
    rbl_finding_begin(context, finding);
    rbl_finding_subject(context, finding.thread);
    rbl_out_printf(context->page.out,
                   " spent %s, %s of its time, computing, and no method stands out: the hottest has %s",
                   rbl_format_time(finding.part).text, rbl_format_percent(finding.part, finding.whole).text,
                   rbl_format_percent(finding.saving, context->times.work).text);
    rbl_function_id tree = find_tree(finder, &finder->sums, HALF);
    if (tree) {
        rbl_out_printf(context->page.out, ". %s is spread under ",
                       rbl_format_percent(finder->sums.items[tree].total, context->times.work).text);
        rbl_page_mention(&context->page, tree, 0);
    }
    rbl_finding_end(context, NULL, NULL);
}

void rbl_rule_hot_spots(rbl_rule_context *context) {
    spot_finder finder = {.context = context, .cpu = &context->cpu, .all = rbl_spot_search_weight(&context->cpu)};
    if (finder.all == 0) return;
    context->failed |= !rbl_weigh_methods(&context->methods, &context->cpu.weights, &finder.first);
    while (!context->failed && finder.count < MAX_SPOTS && (finder.done[finder.count] = report_next(&finder))) {
        if (finder.count++ == 0) finder.largest = finder.all - rbl_spot_search_weight(&context->cpu);
    }
    if (!context->failed && finder.count == 0) report_flat(&finder);
    report_gc(&finder);
    RBL_VEC_FREE(&finder.first);
    RBL_VEC_FREE(&finder.sums);
}
