#include "analysis/require_tree.h"

#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"
#include "profile/generated_names.h"

#include <stdio.h>

/* A file runs the program if it has 1/PROGRAM_PARTS of its thread's time itself, and lasts into the final
 * 1/END_PARTS. */
enum { PROGRAM_PARTS = 5, END_PARTS = 20 };

enum { MAX_NAME = 512, MAX_LEVELS = 256 };

#define SEVERAL UINT32_MAX

/* These load a file in order to run it. */
static const char *const LAUNCHERS[] = {"Rails::Command::RunnerCommand#perform", "Bundler::CLI::Exec#kernel_load"};

/* What these run is not loading, even under a `require`. */
static const char *const RUNNERS[] = {"Minitest.run", "RSpec::Core::Runner#run", "Rake::Application#top_level"};

/* These gems run other code's initializers and load hooks. */
static const char *const DISPATCHERS[] = {"railties", "activesupport", "zeitwerk", "bootsnap", "rblens"};

typedef enum { ROLE_NONE, ROLE_RUBY, ROLE_BLOCK, ROLE_BODY, ROLE_TOP, ROLE_LOAD, ROLE_STEP, ROLE_HOOK, ROLE_RUN } role;

/* What the files that one `require` loaded have in common: each field is 0, a value, or SEVERAL. */
typedef struct {
    uint32_t load, gem;
} loaded_files;

typedef struct {
    int64_t start, end;
} time_range;

const char *rbl_load_prefix(rbl_load_kind kind) {
    static const char *const PREFIXES[] = {"", "initializer ", "locale files of ", "files required from "};
    return PREFIXES[kind];
}

const char *rbl_load_kind_name(rbl_load_kind kind) {
    static const char *const NAMES[] = {"file", "initializer", "locales", "caller"};
    return NAMES[kind];
}

static rbl_text file_of(const rbl_require_tree *tree, rbl_function_id function) {
    return rbl_string_at(&tree->profile->tables, rbl_function_at(&tree->profile->tables, function)->file);
}

static rbl_function_id function_of(const rbl_require_tree *tree, rbl_frame_id frame) {
    return rbl_frame_at(&tree->profile->tables, frame)->function;
}

/* A library of the standard library is named after its first directory or its file. */
static uint32_t name_gem(rbl_require_tree *tree, rbl_code_origin origin, rbl_text path) {
    if (origin.kind == RBL_CODE_ORIGIN_GEM) return rbl_strings_intern(&tree->names, origin.gem);
    if (origin.kind != RBL_CODE_ORIGIN_STDLIB) return tree->app;
    path = rbl_text_after(path, origin.start);
    rbl_text name = rbl_text_split(&path, '/');
    if (rbl_text_ends(name, ".rb")) name.len -= strlen(".rb");
    return rbl_strings_intern(&tree->names, name.len ? name : rbl_text_of("(standard library)"));
}

static role role_of(const rbl_tables *tables, rbl_function_id function) {
    rbl_text name = rbl_name_of(tables, function);
    if (rbl_is_require(name) || rbl_text_is(name, "Kernel#load") || rbl_text_is(name, "Kernel.load")) return ROLE_LOAD;
    if (!rbl_is_ruby_method(tables, function)) return ROLE_NONE;
    if (rbl_text_is(name, "Rails::Initializable::Initializer#run")) return ROLE_STEP;
    if (rbl_text_is(name, "ActiveSupport::LazyLoadHooks#execute_hook")) return ROLE_HOOK;
    if (rbl_text_index(name, RUNNERS, RBL_COUNT(RUNNERS)) < RBL_COUNT(RUNNERS)) return ROLE_RUN;
    if (rbl_text_starts(name, "block ")) return ROLE_BLOCK;
    if (!rbl_text_starts(name, "<")) return ROLE_RUBY;
    return rbl_name_is_of_file(name) ? ROLE_TOP : ROLE_BODY;
}

/* `key` tells a load from its siblings. */
static uint32_t child_of(rbl_require_tree *tree, uint32_t key, rbl_load load) {
    load.depth = load.parent ? tree->loads.items[load.parent].depth + 1 : 0;
    uint64_t pair = rbl_pair(load.parent, key << 2 | load.kind);
    const rbl_load *found = RBL_VEC_FIND_OR_ADD(&tree->loads, &tree->children, pair, load);
    tree->failed |= !found;
    return found ? (uint32_t)(found - tree->loads.items) : 0;
}

static uint32_t name_place(rbl_require_tree *tree, rbl_function_id function, int32_t line) {
    char name[MAX_NAME];
    rbl_text path = rbl_short_path(tree->profile, rbl_function_at(&tree->profile->tables, function)->file);
    (void)snprintf(name, sizeof name, "%.*s:%d", (int)rbl_min((int64_t)path.len, sizeof name / 2), path.bytes,
                   (int)line);
    return rbl_strings_intern(&tree->names, rbl_text_of(name));
}

static bool is_library(rbl_text path) {
    return rbl_text_ends(path, ".rb") || rbl_text_ends(path, ".rake");
}

static bool is_launched(const rbl_require_tree *tree, rbl_text path, rbl_frame_id caller) {
    if (!is_library(path) || rbl_text_ends(path, "/rails/commands.rb")) return true;
    rbl_text name = caller ? rbl_name_of(&tree->profile->tables, function_of(tree, caller)) : rbl_text_of("");
    return rbl_text_index(rbl_enclosing_name(name), LAUNCHERS, RBL_COUNT(LAUNCHERS)) < RBL_COUNT(LAUNCHERS);
}

static bool is_executable(const rbl_require_tree *tree, rbl_frame_id frame) {
    rbl_text path = frame ? file_of(tree, function_of(tree, frame)) : rbl_text_of("");
    return !is_library(path) && memchr(path.bytes, '/', path.len);
}

static bool dispatches(const rbl_require_tree *tree, uint32_t gem) {
    return rbl_text_index(rbl_strings_get(&tree->names, gem), DISPATCHERS, RBL_COUNT(DISPATCHERS)) <
           RBL_COUNT(DISPATCHERS);
}

/* A gem is charged with all that its `require` loads, as a stopwatch around it would be, but for the app's files. */
static void enter_file(rbl_require_tree *tree, rbl_load_stack *at, rbl_function_id function) {
    uint32_t gem = tree->gem_of.items[function];
    at->call = 0;
    at->mechanical = false;
    if (is_launched(tree, file_of(tree, function), at->caller)) return;
    rbl_string_id file = rbl_function_at(&tree->profile->tables, function)->file;
    bool outermost = !at->gem || at->gem == tree->app;
    rbl_load load = {.parent = at->load, .gem = gem, .function = function};
    load.name = rbl_strings_intern(&tree->names, rbl_short_path(tree->profile, file));
    load.may_be_program = !at->step && outermost && (gem == tree->app || is_executable(tree, at->caller));
    at->load = child_of(tree, file, load);
    if (outermost || at->undecided || gem == tree->app) at->gem = gem;
    at->undecided = at->in_block = false;
    at->mechanical = gem != tree->app;
}

static void enter_initializer(rbl_require_tree *tree, rbl_load_stack *at, rbl_function_id block) {
    rbl_load load = {.kind = RBL_LOAD_INITIALIZER, .parent = at->load, .function = block};
    load.gem = at->gem = tree->gem_of.items[block];
    load.name = name_place(tree, block, rbl_function_at(&tree->profile->tables, block)->line);
    at->load = child_of(tree, block, load);
    at->step = block;
    at->later = true;
    at->undecided = dispatches(tree, at->gem);
    at->in_block = false;
}

bool rbl_is_app_initializer(const rbl_require_tree *tree, rbl_function_id function) {
    rbl_text path = file_of(tree, function);
    return tree->gem_of.items[function] == tree->app &&
           memmem(path.bytes, path.len, "config/initializers/", strlen("config/initializers/"));
}

static void enter_method(rbl_require_tree *tree, rbl_load_stack *at, rbl_function_id function, role kind) {
    uint32_t gem = tree->gem_of.items[function];
    rbl_code_origin origin = tree->app_frames->origins.items[function];
    at->in_block |= kind == ROLE_BLOCK;
    at->mechanical = at->load && kind == ROLE_BODY;
    if (at->starts_step && !rbl_text_is(origin.gem, "rblens")) {
        enter_initializer(tree, at, function);
    } else if (at->undecided && origin.kind != RBL_CODE_ORIGIN_STDLIB && !dispatches(tree, gem)) {
        at->gem = gem;
        at->undecided = false;
    }
    at->starts_step = kind == ROLE_STEP;
    at->undecided |= kind == ROLE_HOOK && at->later;
}

static void note_loaded(loaded_files *files, rbl_load_stack at) {
    files->load = !files->load || files->load == at.load ? at.load : SEVERAL;
    files->gem = !files->gem || files->gem == at.gem ? at.gem : SEVERAL;
}

static void place_stack(rbl_require_tree *tree, rbl_stack_id id, const uint8_t *roles, loaded_files *loaded) {
    const rbl_stack *stack = rbl_stack_at(&tree->profile->tables, id);
    rbl_function_id function = function_of(tree, stack->frame);
    rbl_load_stack before = tree->stacks.items[roles[function] == ROLE_RUN ? 0 : stack->parent];
    rbl_load_stack *at = &tree->stacks.items[id];
    *at = before;
    if (roles[function] == ROLE_LOAD && !at->call) at->call = id;
    at->mechanical |= at->call != 0;
    if (roles[function] == ROLE_NONE || roles[function] == ROLE_LOAD || (at->call && roles[function] != ROLE_TOP))
        return;
    if (at->call) enter_file(tree, at, function);
    if (before.call && at->load != before.load) note_loaded(&loaded[before.call], *at);
    if (!before.call) enter_method(tree, at, function, (role)roles[function]);
    if (at->step && !rbl_is_app_initializer(tree, at->step) && rbl_is_app_initializer(tree, function))
        at->step = function;
    if (tree->gem_of.items[function] == at->gem) at->line = id;
    at->caller = stack->frame;
}

/* A file is not on the stack while it is found and compiled. It gets that time if its `require` loads no other. */
static void place_call(rbl_require_tree *tree, rbl_load_stack *at, loaded_files files) {
    if (files.gem && files.gem != SEVERAL) at->gem = files.gem;
    if (files.load && files.load != SEVERAL && !at->in_block) {
        at->load = files.load;
    } else if (!at->load) {
        const rbl_frame *line = at->caller ? rbl_frame_at(&tree->profile->tables, at->caller) : NULL;
        rbl_load load = {.kind = RBL_LOAD_CALL, .function = line ? line->function : 0};
        load.gem = line ? tree->gem_of.items[line->function] : tree->app;
        load.name = line ? name_place(tree, line->function, line->line)
                         : rbl_strings_intern(&tree->names, rbl_text_of("the command line"));
        at->load = child_of(tree, at->caller, load);
        if (!at->gem) at->gem = load.gem;
    }
}

static bool place_stacks(rbl_require_tree *tree) {
    const rbl_tables *tables = &tree->profile->tables;
    uint8_t *roles = calloc((size_t)tables->functions.last + 1, sizeof *roles);
    loaded_files *loaded = calloc((size_t)tables->stacks.last + 1, sizeof *loaded);
    bool done = roles && loaded && RBL_VEC_EXTEND(&tree->gem_of, (size_t)tables->functions.last + 1) &&
                RBL_VEC_EXTEND(&tree->stacks, (size_t)tables->stacks.last + 1);
    for (rbl_function_id id = 1; done && id < tree->gem_of.len; id++) {
        roles[id] = (uint8_t)role_of(tables, id);
        if (rbl_is_ruby_method(tables, id))
            tree->gem_of.items[id] = name_gem(tree, tree->app_frames->origins.items[id], file_of(tree, id));
    }
    for (rbl_stack_id id = 1; done && id < tree->stacks.len; id++) place_stack(tree, id, roles, loaded);
    for (rbl_stack_id id = 1; done && id < tree->stacks.len; id++) {
        if (tree->stacks.items[id].call) place_call(tree, &tree->stacks.items[id], loaded[tree->stacks.items[id].call]);
    }
    free(roles);
    free(loaded);
    return done;
}

rbl_load_stack rbl_load_of_sample(rbl_require_tree *tree, const rbl_sample *sample) {
    const rbl_tables *tables = &tree->profile->tables;
    rbl_load_stack at = tree->stacks.items[rbl_whole_stack(sample)];
    if (sample->labels != tree->last.labels) {
        tree->last.labels = sample->labels;
        tree->last.locale = rbl_labels_find(tables, sample->labels, "locale_file");
        tree->last.example = rbl_labels_find(tables, sample->labels, "example");
    }
    at.later |= sample->request || tree->last.locale || tree->last.example;
    if (!tree->last.locale) return at;
    rbl_text locale = rbl_string_at(tables, tree->last.locale);
    at.gem = name_gem(tree, rbl_code_origin_of_path(locale), locale);
    rbl_load load = {.kind = RBL_LOAD_LOCALES, .parent = at.load, .name = at.gem, .gem = at.gem};
    at.load = child_of(tree, at.gem, load);
    return at;
}

/* A sample's label names the innermost initializer around it. */
static void name_initializer(rbl_require_tree *tree, uint32_t index, const rbl_sample *sample) {
    rbl_string_id label = rbl_labels_find(&tree->profile->tables, sample->labels, "initializer");
    for (int level = 0; label && index && level < MAX_LEVELS; level++) {
        rbl_load *load = &tree->loads.items[index];
        index = load->parent;
        if (load->kind != RBL_LOAD_INITIALIZER) continue;
        if (!load->labelled)
            load->name = rbl_strings_intern(&tree->names, rbl_string_at(&tree->profile->tables, label));
        load->labelled = true;
        return;
    }
}

static bool has_loads(rbl_require_tree *tree) {
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(tree->profile, RBL_EVERY_THREAD)) {
        if (rbl_load_of_sample(tree, sample).load) return true;
    }
    return false;
}

bool rbl_recorded_from_start(const rbl_profile *profile, uint32_t thread) {
    return !profile->threads.items[thread].focus && rbl_profile_has_attribute(profile, "engine", "inproc");
}

/* `sampled` gets each thread's time from its first sample to its last. */
static void weigh_loads(rbl_require_tree *tree, time_range *sampled) {
    const rbl_profile *profile = tree->profile;
    uint32_t thread = RBL_EVERY_THREAD;
    if (!has_loads(tree)) return;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        bool first = thread != sample->thread;
        thread = sample->thread;
        if (first) sampled[thread].start = sample->start;
        sampled[thread].end = sample->start + sample->length;
        uint32_t index = rbl_load_of_sample(tree, sample).load;
        if (!index) continue;
        rbl_load *load = &tree->loads.items[index];
        load->self += rbl_sample_weight(sample, rbl_weight_mode(profile));
        rbl_allocations_add(&load->self_made, rbl_allocations_of(sample));
        load->end = sample->start + sample->length;
        load->thread = sample->thread;
        load->encloses |= first && !rbl_recorded_from_start(profile, thread);
        name_initializer(tree, index, sample);
    }
}

static bool runs_program(const rbl_profile *profile, const rbl_load *load, const time_range *sampled) {
    if (load->kind != RBL_LOAD_FILE || load->self == 0 || !(load->may_be_program || load->encloses)) return false;
    int64_t time = sampled[load->thread].end - sampled[load->thread].start;
    return sampled[load->thread].end - load->end <= time / END_PARTS &&
           (rbl_mode_counts_objects(profile->mode) || load->self >= time / PROGRAM_PARTS);
}

bool rbl_require_tree_find(rbl_require_tree *tree, const rbl_profile *profile, const rbl_app_frames *app_frames) {
    tree->profile = profile;
    tree->app_frames = app_frames;
    tree->app = rbl_strings_intern(&tree->names, rbl_text_of("(app)"));
    if (!RBL_VEC_EXTEND(&tree->loads, 1) || !place_stacks(tree)) return false;
    time_range *sampled = calloc(profile->threads.len + 1, sizeof *sampled);
    if (!sampled) return false;
    weigh_loads(tree, sampled);
    for (size_t i = tree->loads.len; i-- > 1;) {
        rbl_load *load = &tree->loads.items[i];
        rbl_load *parent = &tree->loads.items[load->parent];
        parent->total += load->total += load->self;
        rbl_allocations_add(&load->made, load->self_made);
        rbl_allocations_add(&parent->made, load->made);
        parent->encloses |= load->encloses;
        load->program = runs_program(profile, load, sampled);
    }
    free(sampled);
    return !tree->failed && !tree->names.failed;
}

/* Loads are the same if their parents, kinds and names are. */
static bool copy_allocations(rbl_require_tree *tree, const rbl_require_tree *other) {
    rbl_map index = {0};
    uint32_t *same = calloc(other->loads.len, sizeof *same);
    bool done = same != NULL;
    for (uint32_t i = 1; done && i < tree->loads.len; i++) {
        const rbl_load *load = &tree->loads.items[i];
        if (load->total) done = rbl_map_put(&index, rbl_pair(load->parent, load->name << 2 | load->kind), i);
    }
    for (size_t i = 1; done && i < other->loads.len; i++) {
        const rbl_load *load = &other->loads.items[i];
        uint32_t name = rbl_strings_intern(&tree->names, rbl_strings_get(&other->names, load->name));
        if (load->parent && !same[load->parent]) continue;
        same[i] = rbl_map_get(&index, rbl_pair(same[load->parent], name << 2 | load->kind));
        if (!same[i]) continue;
        rbl_allocations_add(&tree->loads.items[same[i]].made, load->made);
        rbl_allocations_add(&tree->loads.items[same[i]].self_made, load->self_made);
    }
    tree->loads.items[0].made = other->loads.items[0].made;
    rbl_map_free(&index);
    free(same);
    return done && !tree->names.failed;
}

bool rbl_require_tree_add_allocations(rbl_require_tree *tree, const rbl_profile *allocations) {
    rbl_app_frames app_frames = {0};
    rbl_require_tree other = {0};
    bool done = rbl_app_frames_find(&app_frames, &allocations->tables) &&
                rbl_require_tree_find(&other, allocations, &app_frames) && copy_allocations(tree, &other);
    rbl_require_tree_free(&other);
    rbl_app_frames_free(&app_frames);
    return done;
}

static int compare_loads(const void *left, const void *right) {
    const rbl_load *a = *(const rbl_load *const *)left;
    const rbl_load *b = *(const rbl_load *const *)right;
    if (a->parent != b->parent) return rbl_compare(a->parent, b->parent);
    return a->total != b->total ? rbl_compare_signed(b->total, a->total) : (a > b) - (a < b);
}

/* A load's position is its parent's next free one, and it reserves one for each load in its subtree. */
bool rbl_require_tree_order(const rbl_require_tree *tree, rbl_ids *order) {
    const rbl_load *loads = tree->loads.items;
    const rbl_load **sorted = (const rbl_load **)calloc(tree->loads.len, sizeof *sorted);
    uint32_t *sizes = calloc(tree->loads.len, sizeof *sizes);
    uint32_t *next = calloc(tree->loads.len, sizeof *next);
    size_t count = 0;
    for (size_t i = tree->loads.len; sorted && sizes && i-- > 1;) {
        if (loads[i].total == 0) continue;
        sizes[loads[i].parent] += ++sizes[i];
        sorted[count++] = &loads[i];
    }
    bool done = sorted && sizes && next && RBL_VEC_EXTEND(order, count);
    if (done) rbl_stable_sort((void *)sorted, count, sizeof *sorted, compare_loads);
    for (size_t i = 0; done && i < count; i++) {
        uint32_t index = (uint32_t)(sorted[i] - loads);
        order->items[next[sorted[i]->parent]] = index;
        next[index] = next[sorted[i]->parent] + 1;
        next[sorted[i]->parent] += sizes[index];
    }
    free((void *)sorted);
    free(sizes);
    free(next);
    return done;
}

void rbl_require_tree_free(rbl_require_tree *tree) {
    RBL_VEC_FREE(&tree->loads);
    RBL_VEC_FREE(&tree->stacks);
    RBL_VEC_FREE(&tree->gem_of);
    rbl_map_free(&tree->children);
    rbl_strings_free(&tree->names);
}
