#include "analysis/code_origin_totals.h"

#include "base/binary_search.h"
#include "base/stable_sort.h"

/* Only this many different gems are looked for between the app and a leaf. */
enum { MAX_PATH_ORIGINS = 32 };

/* A linked list of the origins that a stack has passed through since its last frame in the app. */
typedef struct {
    uint32_t rest, group;
} origin_path;

typedef struct {
    const rbl_tables *tables;
    const rbl_app_frames *app_frames;
    rbl_origin_totals *groups;
    rbl_ids group_of; /* by function */
    rbl_ids path_of;  /* by stack */
    rbl_pool paths;
    RBL_VEC(int64_t) weights; /* by stack */
} grouping;

static bool number_groups(grouping *state) {
    rbl_strings gems = {0};
    bool done = RBL_VEC_EXTEND(&state->group_of, state->app_frames->origins.len) &&
                RBL_VEC_EXTEND(state->groups, RBL_CODE_ORIGINS);
    for (rbl_function_id id = 1; done && id < state->app_frames->origins.len; id++) {
        rbl_code_origin origin = state->app_frames->origins.items[id];
        uint32_t group =
            origin.kind == RBL_CODE_ORIGIN_GEM ? RBL_CODE_ORIGINS + rbl_strings_intern(&gems, origin.gem) : origin.kind;
        done = !gems.failed && RBL_VEC_EXTEND(state->groups, (size_t)group + 1);
        if (done) state->groups->items[group].origin = origin;
        state->group_of.items[id] = group;
    }
    rbl_strings_free(&gems);
    return done;
}

static const origin_path *path_at(const grouping *state, uint32_t id) {
    return rbl_pool_get(&state->paths, id, sizeof(origin_path));
}

static uint32_t extend(grouping *state, uint32_t rest, uint32_t group) {
    size_t len = 0;
    for (uint32_t at = rest; at; at = path_at(state, at)->rest) {
        if (path_at(state, at)->group == group || ++len == MAX_PATH_ORIGINS) return rest;
    }
    return rbl_pool_intern(&state->paths, &(origin_path){rest, group}, sizeof(origin_path));
}

static bool find_paths(grouping *state) {
    if (!RBL_VEC_EXTEND(&state->path_of, state->weights.len)) return false;
    for (rbl_stack_id id = 1; id < state->weights.len; id++) {
        uint32_t group = state->group_of.items[rbl_stack_function(state->tables, id)];
        uint32_t above =
            group == RBL_CODE_ORIGIN_APP ? 0 : state->path_of.items[rbl_stack_at(state->tables, id)->parent];
        state->path_of.items[id] = extend(state, above, group);
    }
    return !state->paths.failed;
}

static bool charge(grouping *state) {
    rbl_weight_map entries = {0};
    for (rbl_stack_id id = 1; id < state->weights.len; id++) {
        int64_t weight = state->weights.items[id];
        if (weight == 0) continue;
        rbl_frame_id app = state->app_frames->stacks.items[id].app;
        state->groups->weight += weight;
        state->groups->items[state->group_of.items[rbl_stack_function(state->tables, id)]].self += weight;
        for (uint32_t at = state->path_of.items[id]; at; at = path_at(state, at)->rest) {
            uint32_t group = path_at(state, at)->group;
            state->groups->items[group].total += weight;
            if (app && group != RBL_CODE_ORIGIN_APP) rbl_weight_map_add(&entries, rbl_pair(group, app), weight);
        }
    }
    for (size_t i = 0; i < entries.sums.len; i++) {
        rbl_keyed_weight sum = entries.sums.items[i];
        rbl_origin_total *group = &state->groups->items[sum.key >> 32];
        if (sum.weight <= group->entry_weight) continue;
        group->entry = (rbl_frame_id)sum.key;
        group->entry_weight = sum.weight;
    }
    rbl_weight_map_take_max(&entries);
    return !entries.failed;
}

static int compare_groups(const void *left, const void *right) {
    const rbl_origin_total *a = left;
    const rbl_origin_total *b = right;
    if (a->self != b->self) return rbl_compare((uint64_t)b->self, (uint64_t)a->self);
    if (a->total != b->total) return rbl_compare((uint64_t)b->total, (uint64_t)a->total);
    return a->origin.kind != b->origin.kind
               ? rbl_compare(a->origin.kind, b->origin.kind)
               : rbl_compare((uintptr_t)a->origin.gem.bytes, (uintptr_t)b->origin.gem.bytes);
}

bool rbl_total_by_origin(const rbl_profile *profile, const rbl_app_frames *app_frames, uint32_t thread, unsigned states,
                         rbl_origin_totals *groups) {
    grouping state = {.tables = &profile->tables, .app_frames = app_frames, .groups = groups};
    bool done = RBL_VEC_EXTEND(&state.weights, (size_t)profile->tables.stacks.last + 1);
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(profile, thread)) {
        if (done && states >> sample->state & 1)
            state.weights.items[sample->stack] += rbl_sample_weight(sample, rbl_weight_mode(profile));
    }
    done = done && number_groups(&state) && find_paths(&state) && charge(&state);
    if (done) rbl_stable_sort(groups->items, groups->len, sizeof *groups->items, compare_groups);
    while (groups->len > 0 &&
           (!done || groups->items[groups->len - 1].self + groups->items[groups->len - 1].total == 0))
        groups->len--;
    RBL_VEC_FREE(&state.group_of);
    RBL_VEC_FREE(&state.path_of);
    RBL_VEC_FREE(&state.weights);
    rbl_pool_free(&state.paths);
    return done;
}
