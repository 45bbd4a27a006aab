#include "analysis/boot_costs.h"

#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"

#include <ctype.h>

/* Loading is large at 1/LARGE_PARTS of the run, and a gem is costly at 1/COSTLY_PARTS of the loading. */
enum { LARGE_PARTS = 5, COSTLY_PARTS = 100 };

/* A gem ran for another gem's loading, or for the app. */
enum { RAN = 1, RAN_FOR_APP = 2 };

typedef struct {
    int64_t start, end;
} time_range;

typedef struct {
    rbl_boot *boot;
    rbl_map gems, initializers;
    rbl_weight_map lines;
    RBL_VEC(uint8_t) ran; /* by name */
    bool failed;
} boot_sums;

/* All functions of one of the app's initializer files have one row. */
static uint64_t step_key(const rbl_require_tree *tree, rbl_function_id step) {
    return rbl_is_app_initializer(tree, step) ? rbl_pair(1, rbl_function_at(&tree->profile->tables, step)->file) : step;
}

bool rbl_boot_is_step(const rbl_boot *boot, const rbl_boot_row *row, rbl_function_id step) {
    return step && step_key(&boot->tree, step) == step_key(&boot->tree, row->function);
}

static uint8_t ran(const boot_sums *sums, uint32_t gem) {
    return gem < sums->ran.len ? sums->ran.items[gem] : 0;
}

static bool find_gems_that_ran(boot_sums *sums) {
    const rbl_require_tree *tree = &sums->boot->tree;
    if (!RBL_VEC_EXTEND(&sums->ran, (size_t)rbl_strings_last(&tree->names) + 1)) return false;
    for (rbl_stack_id id = 1; sums->ran.items && id < tree->stacks.len; id++) {
        rbl_load_stack at = tree->stacks.items[id];
        uint32_t gem = tree->gem_of.items[rbl_stack_function(&tree->profile->tables, id)];
        if (!rbl_is_loading(tree, at) || (at.gem == tree->app && !at.call)) sums->ran.items[gem] |= RAN | RAN_FOR_APP;
        if (gem != at.gem && gem != tree->loads.items[at.load].gem) sums->ran.items[gem] |= RAN;
    }
    return true;
}

static bool names_gem(rbl_text method, rbl_text gem) {
    size_t at = 0;
    for (size_t i = 0; i < gem.len; i++) {
        if (gem.bytes[i] == '_' || gem.bytes[i] == '-') continue;
        while (at < method.len && method.bytes[at] == ':') at++;
        if (at == method.len || tolower((unsigned char)method.bytes[at++]) != gem.bytes[i]) return false;
    }
    return at < method.len && !isalnum((unsigned char)method.bytes[at]);
}

/* A C method has no file, so an extension's is recognised by its module: Oj.dump is of the gem oj. */
static bool ran_in_c(const rbl_require_tree *tree, uint32_t gem, const bool *called) {
    const rbl_tables *tables = &tree->profile->tables;
    for (rbl_function_id id = 1; id <= tables->functions.last; id++) {
        if (called[id] && names_gem(rbl_name_of(tables, id), rbl_strings_get(&tree->names, gem))) return true;
    }
    return false;
}

/* A gem that mostly loads other gems, which ran, counts as used. */
static bool flag_unused(const boot_sums *sums) {
    const rbl_require_tree *tree = &sums->boot->tree;
    bool *called = calloc(tree->gem_of.len, sizeof *called);
    for (rbl_stack_id id = 1; called && id < tree->stacks.len; id++) {
        rbl_function_id function = rbl_stack_function(&tree->profile->tables, id);
        rbl_load_stack at = tree->stacks.items[id];
        called[function] |= !tree->gem_of.items[function] && (!rbl_is_loading(tree, at) || at.gem == tree->app);
    }
    for (size_t i = 0; called && i < sums->boot->gems.len; i++) {
        rbl_boot_row *row = &sums->boot->gems.items[i];
        row->unused = row->total > sums->boot->total / COSTLY_PARTS && row->gem != tree->app && !ran(sums, row->gem) &&
                      !rbl_text_is(rbl_boot_name(sums->boot, row->gem), "bundler") && row->in_used < row->total / 2 &&
                      !ran_in_c(tree, row->gem, called);
    }
    bool done = called != NULL;
    free(called);
    return done;
}

static void add_to_gem(boot_sums *sums, const rbl_sample *sample, rbl_load_stack at, int64_t weight) {
    const rbl_load *load = &sums->boot->tree.loads.items[at.load];
    rbl_boot_row first = {.name = at.gem, .gem = at.gem};
    rbl_boot_row *row = RBL_VEC_FIND_OR_ADD(&sums->boot->gems, &sums->gems, at.gem, first);
    sums->failed |= !row;
    if (!row) return;
    row->total += weight;
    rbl_allocations_add(&row->made, rbl_allocations_of(sample));
    if (at.later) row->later += weight;
    if (load->kind == RBL_LOAD_LOCALES) row->locales += weight;
    if (ran(sums, load->gem) & RAN_FOR_APP) row->in_used += weight;
}

static void add_to_initializer(boot_sums *sums, const rbl_sample *sample, rbl_load_stack at, int64_t weight) {
    const rbl_require_tree *tree = &sums->boot->tree;
    rbl_boot_row first = {.gem = tree->gem_of.items[at.step], .function = at.step};
    uint64_t key = step_key(tree, at.step);
    rbl_boot_row *row = RBL_VEC_FIND_OR_ADD(&sums->boot->initializers, &sums->initializers, key, first);
    sums->failed |= !row;
    if (!row) return;
    row->total += weight;
    rbl_allocations_add(&row->made, rbl_allocations_of(sample));
    rbl_frame_id line = tree->app_frames->stacks.items[rbl_whole_stack(sample)].app;
    if (line && row->gem == tree->app)
        rbl_weight_map_add(&sums->lines, rbl_pair((uint32_t)(row - sums->boot->initializers.items), line), weight);
}

rbl_frame_id rbl_boot_wait_line(const rbl_require_tree *tree, rbl_stack_id stack) {
    rbl_load_stack at = tree->stacks.items[stack];
    return at.load && !at.call && at.line ? rbl_stack_at(&tree->profile->tables, at.line)->frame : 0;
}

static rbl_frame_id line_of_wait(const rbl_require_tree *tree, rbl_stack_id stack) {
    return rbl_is_loading(tree, tree->stacks.items[stack]) ? rbl_boot_wait_line(tree, stack) : 0;
}

/* By process: when its recorded children ran. One that a shell started counts as the first process's. */
static time_range *find_children(const rbl_profile *profile) {
    time_range *ranges = calloc(profile->processes.len + 1, sizeof *ranges);
    rbl_map latest = {0};
    bool done = ranges != NULL;
    for (uint32_t i = 0; done && i < profile->processes.len; i++)
        done = rbl_map_put(&latest, profile->processes.items[i].pid, i + 1);
    for (uint32_t i = 0; done && i < profile->processes.len; i++) {
        const rbl_process *child = &profile->processes.items[i];
        uint32_t parent = rbl_map_get(&latest, child->parent_pid);
        if (!parent && child->pid != profile->processes.items[0].pid)
            parent = rbl_map_get(&latest, profile->processes.items[0].pid);
        if (!parent) continue;
        time_range *range = &ranges[parent - 1];
        *range = (time_range){range->end ? rbl_min(range->start, child->start) : child->start,
                              rbl_max(range->end, child->end)};
    }
    /* A thread lives through its process's execs. */
    for (size_t i = 0; done && i < profile->processes.len; i++)
        ranges[i] = ranges[rbl_map_get(&latest, profile->processes.items[i].pid) - 1];
    rbl_map_free(&latest);
    if (!done) free(ranges);
    return done ? ranges : NULL;
}

/* Waits count as the run's time only in a request, or on a main thread that has no child at work. */
static bool is_work(const rbl_profile *profile, const rbl_sample *sample, const time_range *children) {
    const rbl_thread *thread = &profile->threads.items[sample->thread];
    int64_t middle = sample->start + sample->length / 2;
    if (sample->request || (sample->state != RBL_STATE_IDLE && sample->state != RBL_STATE_WAITING)) return true;
    return (thread->main || thread->focus) &&
           (middle < children[thread->process].start || middle >= children[thread->process].end);
}

static bool add_samples(boot_sums *sums) {
    rbl_boot *boot = sums->boot;
    const rbl_profile *profile = boot->tree.profile;
    if (boot->tree.loads.items[0].total == 0) return true;
    time_range *children = find_children(profile);
    if (!children) return false;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        rbl_load_stack at = rbl_load_of_sample(&boot->tree, sample);
        int64_t weight = rbl_sample_weight(sample, rbl_weight_mode(profile));
        bool loading = rbl_is_loading(&boot->tree, at);
        if (loading || is_work(profile, sample, children)) boot->whole += weight;
        if (!loading) continue;
        boot->total += weight;
        add_to_gem(sums, sample, at, weight);
        if (at.step) add_to_initializer(sums, sample, at, weight);
        rbl_wait_sites_add_sample(&boot->waits, sample, line_of_wait(&boot->tree, rbl_whole_stack(sample)));
    }
    RBL_FOR_EACH_SPAN (span, profile) {
        rbl_wait_sites_add_span(&boot->waits, span, line_of_wait(&boot->tree, span->stack));
    }
    free(children);
    return true;
}

static void describe_initializers(boot_sums *sums) {
    rbl_require_tree *tree = &sums->boot->tree;
    rbl_boot_row *rows = sums->boot->initializers.items;
    for (size_t i = 0; i < sums->lines.sums.len; i++) {
        rbl_keyed_weight line = sums->lines.sums.items[i];
        if (line.weight <= rows[line.key >> 32].line_weight) continue;
        rows[line.key >> 32].line = (rbl_frame_id)line.key;
        rows[line.key >> 32].line_weight = line.weight;
    }
    for (size_t i = 1; i < tree->loads.len; i++) {
        const rbl_load *load = &tree->loads.items[i];
        uint32_t row = load->kind == RBL_LOAD_INITIALIZER ? rbl_map_get(&sums->initializers, load->function) : 0;
        if (row && (load->labelled || !rows[row - 1].name)) rows[row - 1].name = load->name;
    }
    for (size_t i = 0; i < sums->boot->initializers.len; i++) {
        rbl_string_id file = rbl_function_at(&tree->profile->tables, rows[i].function)->file;
        if (!rows[i].name) rows[i].name = rbl_strings_intern(&tree->names, rbl_short_path(tree->profile, file));
    }
}

/* A file that several processes load may have several parents. */
static bool add_files(rbl_boot *boot) {
    rbl_map index = {0};
    bool done = true;
    for (size_t i = 1; done && i < boot->tree.loads.len; i++) {
        const rbl_load *load = &boot->tree.loads.items[i];
        if (load->kind != RBL_LOAD_FILE || load->program || load->self == 0) continue;
        rbl_boot_row first = {.name = load->name, .gem = load->gem};
        rbl_boot_row *row = RBL_VEC_FIND_OR_ADD(&boot->files, &index, load->name, first);
        done = row != NULL;
        if (row) row->total += load->self;
        if (row) rbl_allocations_add(&row->made, load->self_made);
    }
    rbl_map_free(&index);
    return done;
}

static int compare_rows(const void *left, const void *right) {
    const rbl_boot_row *a = left;
    const rbl_boot_row *b = right;
    return a->total != b->total ? rbl_compare_signed(b->total, a->total) : rbl_compare(a->name, b->name);
}

static void sort_rows(rbl_boot_rows *rows) {
    rbl_stable_sort(rows->items, rows->len, sizeof *rows->items, compare_rows);
}

bool rbl_boot_find(rbl_boot *boot, const rbl_profile *profile, const rbl_app_frames *app_frames) {
    boot_sums sums = {.boot = boot};
    boot->waits = (rbl_wait_sites){.profile = profile, .app_frames = app_frames};
    bool done = rbl_require_tree_find(&boot->tree, profile, app_frames) && find_gems_that_ran(&sums) &&
                add_samples(&sums) && !sums.failed && flag_unused(&sums) && add_files(boot);
    if (done) describe_initializers(&sums);
    sort_rows(&boot->gems);
    sort_rows(&boot->files);
    sort_rows(&boot->initializers);
    rbl_wait_sites_finish(&boot->waits);
    rbl_map_free(&sums.gems);
    rbl_map_free(&sums.initializers);
    rbl_weight_map_take_max(&sums.lines);
    RBL_VEC_FREE(&sums.ran);
    return done && !sums.lines.failed && !boot->waits.failed && !boot->tree.failed && !boot->tree.names.failed;
}

bool rbl_boot_is_large(const rbl_boot *boot) {
    return boot->total > 0 && boot->total >= boot->whole / LARGE_PARTS;
}

void rbl_boot_free(rbl_boot *boot) {
    rbl_require_tree_free(&boot->tree);
    RBL_VEC_FREE(&boot->gems);
    RBL_VEC_FREE(&boot->files);
    RBL_VEC_FREE(&boot->initializers);
    rbl_wait_sites_free(&boot->waits);
}
