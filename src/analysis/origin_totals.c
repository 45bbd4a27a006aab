#include "analysis/origin_totals.h"

#include "base/binary_search.h"

/* Only this many different gems are looked for between the app and a leaf. */
enum { MAX_TRAIL = 32 };

/* The groups that a stack has passed through since its last frame in the app, as a list. */
typedef struct {
    uint32_t rest, group;
} trail;

typedef struct {
    const rbl_tables *tables;
    const rbl_app_frames *places;
    rbl_origin_totals *groups;
    rbl_ids group_of; /* by function */
    rbl_ids trail_of; /* by stack */
    rbl_pool trails;
    RBL_VEC(int64_t) weights; /* by stack */
} grouping;

static bool number_groups(grouping *state) {
    rbl_strings gems = {0};
    bool done =
        RBL_VEC_EXTEND(&state->group_of, state->places->parties.len) && RBL_VEC_EXTEND(state->groups, RBL_CODE_ORIGINS);
    for (rbl_function_id id = 1; done && id < state->places->parties.len; id++) {
        rbl_code_origin code_origin = state->places->parties.items[id];
        uint32_t group = code_origin.kind == RBL_CODE_ORIGIN_GEM
                             ? RBL_CODE_ORIGINS + rbl_strings_intern(&gems, code_origin.gem)
                             : code_origin.kind;
        done = !gems.failed && RBL_VEC_EXTEND(state->groups, (size_t)group + 1);
        if (done) state->groups->items[group].code_origin = code_origin;
        state->group_of.items[id] = group;
    }
    rbl_strings_free(&gems);
    return done;
}

static const trail *trail_at(const grouping *state, uint32_t id) {
    return rbl_pool_get(&state->trails, id, sizeof(trail));
}

static uint32_t extend(grouping *state, uint32_t rest, uint32_t group) {
    size_t len = 0;
    for (uint32_t at = rest; at; at = trail_at(state, at)->rest) {
        if (trail_at(state, at)->group == group || ++len == MAX_TRAIL) return rest;
    }
    return rbl_pool_intern(&state->trails, &(trail){rest, group}, sizeof(trail));
}

static bool follow_trails(grouping *state) {
    if (!RBL_VEC_EXTEND(&state->trail_of, state->weights.len)) return false;
    for (rbl_stack_id id = 1; id < state->weights.len; id++) {
        uint32_t group = state->group_of.items[rbl_stack_function(state->tables, id)];
        uint32_t above =
            group == RBL_CODE_ORIGIN_APP ? 0 : state->trail_of.items[rbl_stack_at(state->tables, id)->parent];
        state->trail_of.items[id] = extend(state, above, group);
    }
    return !state->trails.failed;
}

static bool charge(grouping *state) {
    rbl_ballot entries = {0};
    for (rbl_stack_id id = 1; id < state->weights.len; id++) {
        int64_t weight = state->weights.items[id];
        if (weight == 0) continue;
        rbl_frame_id app = state->places->stacks.items[id].app;
        state->groups->weight += weight;
        state->groups->items[state->group_of.items[rbl_stack_function(state->tables, id)]].self += weight;
        for (uint32_t at = state->trail_of.items[id]; at; at = trail_at(state, at)->rest) {
            uint32_t group = trail_at(state, at)->group;
            state->groups->items[group].total += weight;
            if (app && group != RBL_CODE_ORIGIN_APP) rbl_ballot_add(&entries, rbl_pair(group, app), weight);
        }
    }
    for (size_t i = 0; i < entries.votes.len; i++) {
        rbl_vote vote = entries.votes.items[i];
        rbl_origin_total *group = &state->groups->items[vote.key >> 32];
        if (vote.weight <= group->entry_weight) continue;
        group->entry = (rbl_frame_id)vote.key;
        group->entry_weight = vote.weight;
    }
    rbl_ballot_close(&entries);
    return !entries.failed;
}

static int compare_groups(const void *left, const void *right) {
    const rbl_origin_total *a = left;
    const rbl_origin_total *b = right;
    if (a->self != b->self) return rbl_compare((uint64_t)b->self, (uint64_t)a->self);
    if (a->total != b->total) return rbl_compare((uint64_t)b->total, (uint64_t)a->total);
    return a->code_origin.kind != b->code_origin.kind
               ? rbl_compare(a->code_origin.kind, b->code_origin.kind)
               : rbl_compare((uintptr_t)a->code_origin.gem.bytes, (uintptr_t)b->code_origin.gem.bytes);
}

bool rbl_total_by_origin(const rbl_profile *profile, const rbl_app_frames *places, rbl_samples samples, unsigned states,
                         rbl_origin_totals *groups) {
    grouping state = {.tables = &profile->tables, .places = places, .groups = groups};
    bool done = RBL_VEC_EXTEND(&state.weights, (size_t)profile->tables.stacks.last + 1);
    for (size_t i = 0; done && i < samples.len; i++) {
        const rbl_sample *sample = &samples.items[i];
        if (states >> sample->state & 1) state.weights.items[sample->stack] += rbl_sample_weight(sample, profile->mode);
    }
    done = done && number_groups(&state) && follow_trails(&state) && charge(&state);
    if (done) qsort(groups->items, groups->len, sizeof *groups->items, compare_groups);
    while (groups->len > 0 &&
           (!done || groups->items[groups->len - 1].self + groups->items[groups->len - 1].total == 0))
        groups->len--;
    RBL_VEC_FREE(&state.group_of);
    RBL_VEC_FREE(&state.trail_of);
    RBL_VEC_FREE(&state.weights);
    rbl_pool_free(&state.trails);
    return done;
}
