#include "analysis/suite_costs.h"

#include "analysis/call_path.h"
#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"
#include "profile/generated_names.h"

/* What a function does to the phase: one of these, or an rbl_phase that it begins. */
enum { NO_CHANGE = RBL_PHASES, MINITEST_RUN, MINITEST_OWN, MINITEST_HOOK, MINITEST_LET, RUBY_METHOD };

static const struct {
    const char *name;
    rbl_phase phase;
} MARKERS[] = {
    {"RSpec::Core::Example#run", RBL_PHASE_OTHER},
    {"block in RSpec::Core::Example#run", RBL_PHASE_EXAMPLES},
    {"RSpec::Core::Example#run_before_example", RBL_PHASE_HOOKS},
    {"RSpec::Core::Example#run_after_example", RBL_PHASE_HOOKS},
    {"RSpec::Core::Hooks::AroundHook#execute_with", RBL_PHASE_HOOKS},
    {"RSpec::Core::ExampleGroup.run_before_context_hooks", RBL_PHASE_HOOKS},
    {"RSpec::Core::ExampleGroup.run_after_context_hooks", RBL_PHASE_HOOKS},
    {"RSpec::Core::Configuration#run_suite_hooks", RBL_PHASE_HOOKS},
    {"RSpec::Core::MemoizedHelpers::ThreadsafeMemoized#fetch_or_store", RBL_PHASE_LET},
    {"RSpec::Core::MemoizedHelpers::NonThreadSafeMemoized#fetch_or_store", RBL_PHASE_LET},
    {"FactoryBot::FactoryRunner#run", RBL_PHASE_FACTORIES},
};

static const char *const MINITEST_HOOKS[] = {"before_setup",    "setup",    "after_setup",
                                             "before_teardown", "teardown", "after_teardown"};

typedef struct {
    rbl_suite *suite;
    rbl_require_tree *tree;
    const rbl_profile *profile;
    RBL_VEC(bool) testing; /* by thread */
    int64_t began;         /* the first example's start */
    rbl_map factories, setups, slowest;
    rbl_weight_map example_lines, factory_lines, cascades;
    bool failed;
} suite_sums;

const char *rbl_phase_name(rbl_phase phase) {
    static const char *const NAMES[RBL_PHASES] = {"other", "loading", "hooks", "let", "factories", "examples"};
    return NAMES[phase];
}

rbl_phase rbl_chief_phase(const int64_t *phases) {
    rbl_phase chief = RBL_PHASE_EXAMPLES;
    for (rbl_phase phase = 0; phase < RBL_PHASES; phase++) chief = phases[phase] > phases[chief] ? phase : chief;
    return chief;
}

static uint8_t effect_of(const rbl_require_tree *tree, rbl_function_id function) {
    const rbl_tables *tables = &tree->profile->tables;
    rbl_text name = rbl_name_of(tables, function);
    if (!rbl_is_ruby_method(tables, function) || rbl_text_is(tree->app_frames->origins.items[function].gem, "rblens"))
        return NO_CHANGE;
    for (size_t i = 0; i < RBL_COUNT(MARKERS); i++) {
        if (rbl_text_is(name, MARKERS[i].name)) return (uint8_t)MARKERS[i].phase;
    }
    name = rbl_enclosing_name(name);
    if (rbl_text_is(name, "Minitest::Test#run")) return MINITEST_RUN;
    if (rbl_text_index(rbl_name_without_class(name), MINITEST_HOOKS, RBL_COUNT(MINITEST_HOOKS)) <
        RBL_COUNT(MINITEST_HOOKS))
        return MINITEST_HOOK;
    if (rbl_text_starts(name, "Minitest")) return MINITEST_OWN;
    rbl_text file = rbl_string_at(tables, rbl_function_at(tables, function)->file);
    return rbl_text_ends(file, "/minitest/spec.rb") ? MINITEST_LET : RUBY_METHOD;
}

static rbl_suite_stack after(rbl_suite_stack at, uint8_t effect) {
    if (effect == NO_CHANGE || effect == MINITEST_OWN || at.phase == RBL_PHASE_FACTORIES) return at;
    if (effect == MINITEST_RUN) return (rbl_suite_stack){.awaits_method = true};
    if (at.awaits_method) effect = effect == MINITEST_HOOK ? RBL_PHASE_HOOKS : RBL_PHASE_EXAMPLES;
    if (effect == MINITEST_LET && at.phase) effect = RBL_PHASE_LET;
    if (effect == RBL_PHASE_FACTORIES) at.phase = effect;
    return effect < RBL_PHASES && effect != RBL_PHASE_FACTORIES ? (rbl_suite_stack){effect, effect, false, 0} : at;
}

static bool find_phases(rbl_suite *suite, const rbl_require_tree *tree) {
    const rbl_tables *tables = &tree->profile->tables;
    uint8_t *effects = calloc(tree->gem_of.len, sizeof *effects);
    bool done = effects && RBL_VEC_EXTEND(&suite->stacks, tree->stacks.len);
    for (rbl_function_id id = 1; done && id < tree->gem_of.len; id++) effects[id] = effect_of(tree, id);
    for (rbl_stack_id id = 1; done && id < suite->stacks.len; id++) {
        rbl_function_id function = rbl_stack_function(tables, id);
        rbl_suite_stack at = after(suite->stacks.items[rbl_stack_at(tables, id)->parent], effects[function]);
        if (!at.setup && at.phase && at.phase == at.setup_phase && tree->gem_of.items[function] == tree->app)
            at.setup = function;
        suite->stacks.items[id] = at;
    }
    free(effects);
    return done;
}

/* What follows `prefix` in a span's name, or an empty text. */
static rbl_text subject_of(const suite_sums *sums, const rbl_event *span, const char *prefix) {
    rbl_text name = rbl_string_at(&sums->profile->tables, span->name);
    return rbl_text_after(name, rbl_text_starts(name, prefix) ? strlen(prefix) : name.len);
}

static void add_example(suite_sums *sums, const rbl_event *span, rbl_text name) {
    const rbl_tables *tables = &sums->profile->tables;
    rbl_suite *suite = sums->suite;
    rbl_text location = rbl_string_at(tables, rbl_labels_find(tables, span->labels, "location"));
    if (name.len < location.len + strlen(" ()") || location.len == 0) return;
    name.len -= location.len + strlen(" ()");
    sums->began = suite->count++ ? rbl_min(sums->began, span->start) : span->start;
    sums->testing.items[span->thread] = true;
    size_t at = suite->slowest_len;
    suite->slowest_len += at < RBL_SLOW_EXAMPLES;
    for (; at > 0 && suite->slowest[at - 1].span.length < span->length; at--) {
        if (at < RBL_SLOW_EXAMPLES) suite->slowest[at] = suite->slowest[at - 1];
    }
    if (at < RBL_SLOW_EXAMPLES) suite->slowest[at] = (rbl_example){.span = *span, .name = name, .location = location};
}

/* A direct call, with the index of its factory. */
typedef struct {
    int64_t end;
    uint32_t thread, factory;
} direct_call;

static void add_factory(suite_sums *sums, const rbl_event *span, rbl_text name, direct_call *root) {
    rbl_factory first = {.name = name};
    rbl_factory *factory = RBL_VEC_FIND_OR_ADD(&sums->suite->factories, &sums->factories, span->name, first);
    sums->failed |= !factory;
    if (!factory) return;
    uint32_t index = (uint32_t)(factory - sums->suite->factories.items);
    int64_t time = rbl_min(span->length, RBL_MAX_SUM - factory->time);
    factory->count++;
    factory->time += time;
    if (root->thread == span->thread && span->start < root->end) {
        sums->suite->factories.items[root->factory].cascade++;
        rbl_weight_map_add(&sums->cascades, rbl_pair(root->factory, index), 1);
        return;
    }
    *root = (direct_call){span->start + span->length, span->thread, index};
    factory->direct++;
    factory->direct_time += time;
    rbl_frame_id line = sums->tree->app_frames->stacks.items[span->stack].app;
    if (line) rbl_weight_map_add(&sums->factory_lines, rbl_pair(index, line), time);
}

rbl_frame_id rbl_suite_wait_line(const rbl_suite *suite, const rbl_require_tree *tree, rbl_stack_id stack) {
    rbl_suite_stack at = suite->stacks.items[stack];
    if (!at.phase) return 0;
    return at.setup || at.phase == RBL_PHASE_FACTORIES ? tree->app_frames->stacks.items[stack].app
                                                       : tree->stacks.items[stack].caller;
}

static rbl_frame_id line_of_wait(const suite_sums *sums, rbl_stack_id stack) {
    const rbl_require_tree *tree = sums->tree;
    return rbl_is_loading(tree, tree->stacks.items[stack]) ? 0 : rbl_suite_wait_line(sums->suite, tree, stack);
}

static void add_spans(suite_sums *sums) {
    direct_call root = {0};
    RBL_FOR_EACH_SPAN (span, sums->profile) {
        rbl_text factory = subject_of(sums, span, "factory: ");
        if (factory.len) add_factory(sums, span, factory, &root);
        add_example(sums, span, subject_of(sums, span, "example: "));
        rbl_wait_sites_add_span(&sums->suite->waits, span, line_of_wait(sums, span->stack));
    }
    for (uint32_t i = 0; i < sums->suite->slowest_len; i++) {
        const rbl_event *span = &sums->suite->slowest[i].span;
        uint64_t key = rbl_pair(span->thread, rbl_labels_find(&sums->profile->tables, span->labels, "example"));
        sums->failed |= !rbl_map_put(&sums->slowest, key, i + 1);
    }
}

static bool has_test_stacks(const suite_sums *sums) {
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(sums->profile, RBL_EVERY_THREAD)) {
        if (sums->suite->stacks.items[rbl_whole_stack(sample)].setup_phase) return true;
    }
    return false;
}

/* Without spans, as from outside, the stacks show which threads run tests. A profile that one test started is of that
 * test's code, not of a suite. */
static void find_testing_threads(suite_sums *sums) {
    const rbl_profile *profile = sums->profile;
    sums->suite->found = sums->suite->count > 0;
    for (size_t i = 0; i < profile->threads.len; i++) {
        if (sums->suite->found || profile->threads.items[i].focus) return;
    }
    if (!has_test_stacks(sums)) return;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (!sums->suite->stacks.items[rbl_whole_stack(sample)].setup_phase) continue;
        sums->began = sums->suite->found ? rbl_min(sums->began, sample->start) : sample->start;
        sums->suite->found = sums->testing.items[sample->thread] = true;
    }
}

static void add_to_setup(suite_sums *sums, rbl_suite_stack at, int64_t weight) {
    rbl_setup first = {.function = at.setup, .phase = at.setup_phase};
    rbl_setup *setup = RBL_VEC_FIND_OR_ADD(&sums->suite->setups, &sums->setups, at.setup, first);
    sums->failed |= !setup;
    if (setup) setup->total += weight;
    if (setup && at.phase == at.setup_phase) setup->own += weight;
}

/* Other threads count only for what they load before the first example, as the parent of parallel workers does. */
static void add_sample(suite_sums *sums, const rbl_sample *sample) {
    rbl_suite *suite = sums->suite;
    rbl_stack_id stack = rbl_whole_stack(sample);
    rbl_suite_stack at = suite->stacks.items[stack];
    bool loading = rbl_is_loading(sums->tree, rbl_load_of_sample(sums->tree, sample));
    rbl_phase phase = loading ? RBL_PHASE_LOADING : at.phase;
    bool waits = sample->state == RBL_STATE_IDLE || sample->state == RBL_STATE_WAITING;
    if (sums->testing.items[sample->thread] ? !phase && waits : !loading || sample->start >= sums->began) return;
    int64_t weight = rbl_sample_weight(sample, rbl_weight_mode(sums->profile));
    suite->total += weight;
    suite->phases[phase] += weight;
    if (!loading && at.setup && at.setup_phase != RBL_PHASE_EXAMPLES) add_to_setup(sums, at, weight);
    if (sample->state == RBL_STATE_IDLE && rbl_wait_site_kind_of(&suite->waits, stack) != RBL_WAIT_SITE_OTHER)
        rbl_wait_sites_add_sample(&suite->waits, sample, line_of_wait(sums, stack));

    rbl_string_id example = rbl_labels_find(&sums->profile->tables, sample->labels, "example");
    uint32_t rank = rbl_map_get(&sums->slowest, rbl_pair(sample->thread, example));
    rbl_frame_id line = sums->tree->app_frames->stacks.items[stack].app;
    if (rank) suite->slowest[rank - 1].phases[phase] += weight;
    if (rank && line && at.setup) rbl_weight_map_add(&sums->example_lines, rbl_pair(rank - 1, line), weight);
}

static void keep_heavier(rbl_keyed_weight sum, rbl_frame_id *line, int64_t *weight) {
    if (sum.weight <= *weight) return;
    *line = (rbl_frame_id)sum.key;
    *weight = sum.weight;
}

static void add_part(rbl_factory *factory, rbl_text name, int64_t count) {
    size_t at = RBL_CASCADE_PARTS;
    for (; at > 0 && factory->parts[at - 1].count < count; at--) {
        if (at < RBL_CASCADE_PARTS) factory->parts[at] = factory->parts[at - 1];
    }
    if (at == RBL_CASCADE_PARTS) return;
    factory->parts[at].name = name;
    factory->parts[at].count = count;
}

static int compare_factories(const void *left, const void *right) {
    const rbl_factory *a = left;
    const rbl_factory *b = right;
    return a->time != b->time ? rbl_compare_signed(b->time, a->time) : strcmp(a->name.bytes, b->name.bytes);
}

static int compare_setups(const void *left, const void *right) {
    const rbl_setup *a = left;
    const rbl_setup *b = right;
    return a->total != b->total ? rbl_compare_signed(b->total, a->total) : rbl_compare(a->function, b->function);
}

static void finish(const suite_sums *sums) {
    rbl_suite *suite = sums->suite;
    rbl_factory *factories = suite->factories.items;
    for (size_t i = 0; i < sums->example_lines.sums.len; i++) {
        rbl_keyed_weight sum = sums->example_lines.sums.items[i];
        keep_heavier(sum, &suite->slowest[sum.key >> 32].line, &suite->slowest[sum.key >> 32].line_weight);
    }
    for (size_t i = 0; i < sums->factory_lines.sums.len; i++) {
        rbl_keyed_weight sum = sums->factory_lines.sums.items[i];
        keep_heavier(sum, &factories[sum.key >> 32].line, &factories[sum.key >> 32].line_weight);
    }
    for (size_t i = 0; i < sums->cascades.sums.len; i++) {
        rbl_keyed_weight sum = sums->cascades.sums.items[i];
        add_part(&factories[sum.key >> 32], factories[(uint32_t)sum.key].name, sum.weight);
    }
    rbl_stable_sort(factories, suite->factories.len, sizeof *factories, compare_factories);
    rbl_stable_sort(suite->setups.items, suite->setups.len, sizeof(rbl_setup), compare_setups);
    rbl_wait_sites_finish(&suite->waits);
}

bool rbl_suite_find(rbl_suite *suite, rbl_require_tree *tree) {
    const rbl_profile *profile = tree->profile;
    suite_sums sums = {.suite = suite, .tree = tree, .profile = profile};
    suite->waits = (rbl_wait_sites){.profile = profile, .app_frames = tree->app_frames};
    bool done = find_phases(suite, tree) && RBL_VEC_EXTEND(&sums.testing, profile->threads.len);
    if (done) add_spans(&sums);
    if (done) find_testing_threads(&sums);
    if (done && suite->found) {
        RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
            add_sample(&sums, sample);
        }
    }
    if (done) finish(&sums);
    rbl_weight_map *maps[] = {&sums.example_lines, &sums.factory_lines, &sums.cascades};
    for (size_t i = 0; i < RBL_COUNT(maps); i++) {
        done = done && !maps[i]->failed;
        rbl_weight_map_take_max(maps[i]);
    }
    rbl_map_free(&sums.factories);
    rbl_map_free(&sums.setups);
    rbl_map_free(&sums.slowest);
    RBL_VEC_FREE(&sums.testing);
    return done && !sums.failed && !suite->waits.failed && !tree->failed;
}

void rbl_suite_free(rbl_suite *suite) {
    RBL_VEC_FREE(&suite->factories);
    RBL_VEC_FREE(&suite->setups);
    RBL_VEC_FREE(&suite->stacks);
    rbl_wait_sites_free(&suite->waits);
}
