#include "analysis/groups.h"

#include "analysis/app_frames.h"
#include "analysis/hot_methods.h"
#include "analysis/report_scope.h"
#include "analysis/require_tree.h"
#include "analysis/totals.h"
#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"

#include <stdio.h>

enum { MAX_KEYS = 12, MAX_KEY_SIZE = 48 };

static const char *const KEYS[RBL_GROUP_LABEL] = {"gem", "file", "thread", "require"};

typedef struct {
    const rbl_profile *profile;
    rbl_groups *groups;
    rbl_ids spenders; /* by stack: the frame that is charged with it, or 0 */
    rbl_ids known;    /* by function, thread or label set: its name + 2, NO_GROUP, or 0 until it is looked up */
    rbl_weight_map lines;
    rbl_app_frames app_frames; /* for a label or an entry */
    rbl_ids entries;           /* by stack: the outermost function of the app that is not a top level, or 0 */
    rbl_require_tree tree;
    RBL_VEC(bool) spanned; /* by thread: it has spans that are named after the label */
} grouping;

enum { NO_GROUP = 1, FIRST_GROUP = 2 };

/* RubyGems, Zeitwerk and Bootsnap each wrap `require`, and loading time is not charged to them. */
bool rbl_spends_time(const rbl_tables *tables, rbl_function_id function) {
    rbl_text name = rbl_name_of(tables, function);
    return rbl_is_ruby_method(tables, function) && !rbl_is_require(name) && !rbl_text_is(name, "Kernel#load");
}

static bool find_spenders(grouping *state) {
    const rbl_tables *tables = &state->profile->tables;
    RBL_VEC(bool) spends = {0};
    bool done = RBL_VEC_EXTEND(&spends, (size_t)tables->functions.last + 1) &&
                RBL_VEC_EXTEND(&state->spenders, (size_t)tables->stacks.last + 1);
    for (rbl_function_id id = 1; done && id < spends.len; id++) spends.items[id] = rbl_spends_time(tables, id);
    for (rbl_stack_id id = 1; done && id < state->spenders.len; id++) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        state->spenders.items[id] =
            spends.items[rbl_stack_function(tables, id)] ? stack->frame : state->spenders.items[stack->parent];
    }
    RBL_VEC_FREE(&spends);
    return done;
}

static bool find_entries(grouping *state) {
    const rbl_tables *tables = &state->profile->tables;
    if (!RBL_VEC_EXTEND(&state->entries, (size_t)tables->stacks.last + 1)) return false;
    for (rbl_stack_id id = 1; id < state->entries.len; id++) {
        rbl_function_id function = rbl_stack_function(tables, id);
        rbl_function_id outer = state->entries.items[rbl_stack_at(tables, id)->parent];
        bool enters = !outer && state->app_frames.origins.items[function].kind == RBL_CODE_ORIGIN_APP &&
                      !rbl_text_starts(rbl_name_of(tables, function), "<");
        state->entries.items[id] = enters ? function : outer;
    }
    return true;
}

/* Labels cannot be read from another process. */
bool rbl_groups_by_entry(const rbl_profile *profile, const char *key) {
    bool outside =
        rbl_profile_has_attribute(profile, "engine", "attach") || rbl_profile_has_attribute(profile, "engine", "bpf");
    return outside && profile->requests.len == 0 && (strcmp(key, "route") == 0 || strcmp(key, "job") == 0);
}

static rbl_text name_of_code(const rbl_tables *tables, rbl_group_kind kind, rbl_function_id function) {
    rbl_string_id file = function ? rbl_function_at(tables, function)->file : 0;
    if (!file) return rbl_text_of("(unknown)");
    if (kind == RBL_GROUP_FILE) return rbl_string_at(tables, file);
    rbl_code_origin origin = rbl_code_origin_of(tables, function);
    if (origin.kind == RBL_CODE_ORIGIN_GEM) return origin.gem;
    return rbl_text_of(origin.kind == RBL_CODE_ORIGIN_APP ? "(app)" : "(standard library)");
}

/* `source` is a function, a thread or a label set, by the kind of group. Returns an item of `known`. */
static uint32_t look_up(grouping *state, uint32_t source) {
    const rbl_tables *tables = &state->profile->tables;
    rbl_groups *groups = state->groups;
    rbl_text name;
    if (groups->kind == RBL_GROUP_THREAD) {
        name = rbl_string_at(tables, state->profile->threads.items[source].name);
    } else if (groups->kind == RBL_GROUP_REQUIRE) {
        name = rbl_strings_get(&state->tree.names, state->tree.loads.items[source].name);
    } else if (groups->kind == RBL_GROUP_ENTRY) {
        name = source ? rbl_name_of(tables, source) : rbl_text_of("");
    } else if (groups->kind == RBL_GROUP_LABEL) {
        name = rbl_string_at(tables, rbl_labels_find(tables, source, groups->key));
    } else {
        name = name_of_code(tables, groups->kind, source);
    }
    return name.len ? rbl_strings_intern(&groups->names, name) + FIRST_GROUP : NO_GROUP;
}

/* Until they are sorted, the groups are indexed by their name. */
static bool add_sample(grouping *state, const rbl_sample *sample) {
    rbl_groups *groups = state->groups;
    int64_t weight = rbl_sample_weight(sample, rbl_weight_mode(state->profile));
    rbl_frame_id spender = state->spenders.items[sample->stack];
    uint32_t source = groups->kind == RBL_GROUP_THREAD    ? sample->thread
                      : groups->kind == RBL_GROUP_LABEL   ? sample->labels
                      : groups->kind == RBL_GROUP_REQUIRE ? rbl_load_of_sample(&state->tree, sample).load
                      : groups->kind == RBL_GROUP_ENTRY   ? state->entries.items[sample->stack]
                      : spender                           ? rbl_frame_at(&state->profile->tables, spender)->function
                                                          : 0;
    groups->weight += weight;
    if (groups->kind == RBL_GROUP_LABEL && rbl_is_background_wait(state->profile, &state->app_frames, sample))
        return true;
    /* A thread that a test starts has its labels, and may then only wait. */
    if (state->spanned.len && !state->spanned.items[sample->thread] && sample->state == RBL_STATE_IDLE) return true;
    if (!RBL_VEC_EXTEND(&state->known, (size_t)source + 1)) return false;
    if (!state->known.items[source]) state->known.items[source] = look_up(state, source);
    if (state->known.items[source] == NO_GROUP) return true;

    uint32_t name = state->known.items[source] - FIRST_GROUP;
    if (!RBL_VEC_EXTEND(groups, (size_t)name + 1)) return false;
    groups->items[name].name = name;
    groups->items[name].total += weight;
    groups->items[name].objects += sample->values[RBL_VALUE_OBJECTS];
    groups->items[name].bytes += sample->values[RBL_VALUE_BYTES];
    if (RBL_CPU_STATES >> sample->state & 1) groups->items[name].on_cpu += weight;
    if (state->app_frames.stacks.len && state->app_frames.stacks.items[sample->stack].app)
        spender = state->app_frames.stacks.items[sample->stack].app;
    if (spender) rbl_weight_map_add(&state->lines, rbl_pair(name, spender), weight);
    return true;
}

static bool add_empty(grouping *state, rbl_labels_id labels) {
    uint32_t known = look_up(state, labels);
    if (known == NO_GROUP) return true;
    if (!RBL_VEC_EXTEND(state->groups, (size_t)known - FIRST_GROUP + 1)) return false;
    state->groups->items[known - FIRST_GROUP].name = known - FIRST_GROUP;
    return true;
}

/* A route or an example that fell between two samples still has a count and percentiles. */
static bool add_unsampled(grouping *state) {
    const rbl_profile *profile = state->profile;
    bool done = true;
    for (size_t i = 0; done && i < profile->requests.len; i++) {
        const rbl_request *request = &profile->requests.items[i];
        if (strcmp(state->groups->key, rbl_request_label(request->kind)) == 0) done = add_empty(state, request->labels);
    }
    RBL_FOR_EACH_SPAN (span, profile) {
        if (!done) break;
        if (!rbl_span_is_of_label(&profile->tables, span, state->groups->key)) continue;
        done = add_empty(state, span->labels) && RBL_VEC_EXTEND(&state->spanned, profile->threads.len);
        if (done) state->groups->spanned = state->spanned.items[span->thread] = true;
    }
    return done;
}

static rbl_group_kind kind_of(const rbl_profile *profile, const char *key) {
    if (rbl_groups_by_entry(profile, key)) return RBL_GROUP_ENTRY;
    if (strcmp(key, "source_file") == 0) return RBL_GROUP_FILE;
    rbl_group_kind kind = (rbl_group_kind)rbl_text_index(rbl_text_of(key), KEYS, RBL_COUNT(KEYS));
    return kind == RBL_GROUP_FILE && rbl_profile_has_examples(profile) ? RBL_GROUP_LABEL : kind;
}

static int compare_groups(const void *left, const void *right) {
    const rbl_group *a = left;
    const rbl_group *b = right;
    return a->total != b->total ? rbl_compare_signed(b->total, a->total) : rbl_compare(a->name, b->name);
}

static void rank_groups(const grouping *state) {
    rbl_groups *groups = state->groups;
    if (groups->len == 0) return;
    for (size_t i = 0; i < state->lines.sums.len; i++) {
        rbl_keyed_weight line = state->lines.sums.items[i];
        rbl_group *group = &groups->items[line.key >> 32];
        if (line.weight <= group->chief_weight) continue;
        group->chief = (rbl_frame_id)line.key;
        group->chief_weight = line.weight;
    }
    rbl_stable_sort(groups->items, groups->len, sizeof *groups->items, compare_groups);
    size_t kept = 0;
    for (size_t i = 0; i < groups->len; i++) {
        if (groups->items[i].total || groups->items[i].requests.durations.count)
            groups->items[kept++] = groups->items[i];
    }
    groups->len = kept;
}

static bool time_groups(const rbl_profile *profile, rbl_groups *groups) {
    rbl_request_figures *figures = calloc(groups->len + 1, sizeof *figures);
    bool done = figures && rbl_time_groups(profile, groups->key, &groups->names, figures, groups->len);
    for (size_t i = 0; done && i < groups->len; i++) groups->items[i].requests = figures[i];
    free(figures);
    return done;
}

bool rbl_groups_find(const rbl_profile *profile, const char *key, rbl_groups *groups) {
    groups->key = key;
    groups->kind = kind_of(profile, key);
    grouping state = {.profile = profile, .groups = groups};
    bool done = find_spenders(&state) &&
                (groups->kind < RBL_GROUP_REQUIRE || rbl_app_frames_find(&state.app_frames, &profile->tables)) &&
                (groups->kind != RBL_GROUP_ENTRY || find_entries(&state)) &&
                (groups->kind != RBL_GROUP_REQUIRE || rbl_require_tree_find(&state.tree, profile, &state.app_frames)) &&
                (groups->kind != RBL_GROUP_LABEL || add_unsampled(&state));
    bool by_thread = groups->kind == RBL_GROUP_THREAD || state.spanned.len > 0;
    rbl_sample_cursor cursor = (by_thread ? rbl_timeline_cursor : rbl_sum_cursor)(profile, RBL_EVERY_THREAD);
    for (const rbl_sample *sample; done && (sample = rbl_next_sample(&cursor));) done = add_sample(&state, sample);
    done = done && (groups->kind != RBL_GROUP_LABEL || time_groups(profile, groups));
    done = done && !groups->names.failed && !state.lines.failed;
    if (done) rank_groups(&state);
    rbl_weight_map_take_max(&state.lines);
    RBL_VEC_FREE(&state.spenders);
    RBL_VEC_FREE(&state.known);
    RBL_VEC_FREE(&state.entries);
    RBL_VEC_FREE(&state.spanned);
    rbl_require_tree_free(&state.tree);
    rbl_app_frames_free(&state.app_frames);
    return done;
}

rbl_status rbl_groups_fail_key(const rbl_profile *profile, const char *key, rbl_error *error) {
    rbl_label_totals labels = {0};
    char list[MAX_KEYS * (MAX_KEY_SIZE + 2) + 1] = "";
    bool done = rbl_total_labels(profile, &labels);
    for (size_t i = 0, count = 0; done && i < labels.len && count < MAX_KEYS; i++) {
        if (i > 0 && labels.items[i].key == labels.items[i - 1].key) continue;
        size_t len = strlen(list);
        (void)snprintf(list + len, sizeof list - len, ", %.*s", MAX_KEY_SIZE,
                       rbl_string_at(&profile->tables, labels.items[i].key).bytes);
        count++;
    }
    RBL_VEC_FREE(&labels);
    if (!done) return rbl_fail_memory(error);
    return rbl_fail(error, RBL_BAD_INPUT,
                    "no sample has the label '%.100s'. For --by, choose from gem, file, thread, require%s.", key, list);
}

void rbl_groups_free(rbl_groups *groups) {
    rbl_strings_free(&groups->names);
    RBL_VEC_FREE(groups);
}
