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
    const rbl_places *places;
    rbl_groups *groups;
    rbl_ids group_of; /* by function */
    rbl_ids trail_of; /* by stack */
    rbl_pool trails;
    RBL_VEC(int64_t) weights; /* by stack */
} grouping;

static bool number_groups(grouping *it) {
    rbl_strings gems = {0};
    bool done = RBL_VEC_EXTEND(&it->group_of, it->places->parties.len) && RBL_VEC_EXTEND(it->groups, RBL_PARTIES);
    for (rbl_function_id id = 1; done && id < it->places->parties.len; id++) {
        rbl_party party = it->places->parties.items[id];
        uint32_t group = party.kind == RBL_PARTY_GEM ? RBL_PARTIES + rbl_strings_intern(&gems, party.gem) : party.kind;
        done = !gems.failed && RBL_VEC_EXTEND(it->groups, (size_t)group + 1);
        if (done) it->groups->items[group].party = party;
        it->group_of.items[id] = group;
    }
    rbl_strings_free(&gems);
    return done;
}

static const trail *trail_at(const grouping *it, uint32_t id) {
    return rbl_pool_get(&it->trails, id, sizeof(trail));
}

static uint32_t extend(grouping *it, uint32_t rest, uint32_t group) {
    size_t len = 0;
    for (uint32_t at = rest; at; at = trail_at(it, at)->rest) {
        if (trail_at(it, at)->group == group || ++len == MAX_TRAIL) return rest;
    }
    return rbl_pool_intern(&it->trails, &(trail){rest, group}, sizeof(trail));
}

static bool follow_trails(grouping *it) {
    if (!RBL_VEC_EXTEND(&it->trail_of, it->weights.len)) return false;
    for (rbl_stack_id id = 1; id < it->weights.len; id++) {
        uint32_t group = it->group_of.items[rbl_stack_function(it->tables, id)];
        uint32_t above = group == RBL_PARTY_APP ? 0 : it->trail_of.items[rbl_stack_at(it->tables, id)->parent];
        it->trail_of.items[id] = extend(it, above, group);
    }
    return !it->trails.failed;
}

static bool charge(grouping *it) {
    rbl_ballot entries = {0};
    for (rbl_stack_id id = 1; id < it->weights.len; id++) {
        int64_t weight = it->weights.items[id];
        if (weight == 0) continue;
        rbl_frame_id app = it->places->stacks.items[id].app;
        it->groups->weight += weight;
        it->groups->items[it->group_of.items[rbl_stack_function(it->tables, id)]].self += weight;
        for (uint32_t at = it->trail_of.items[id]; at; at = trail_at(it, at)->rest) {
            uint32_t group = trail_at(it, at)->group;
            it->groups->items[group].total += weight;
            if (app && group != RBL_PARTY_APP) rbl_ballot_add(&entries, rbl_pair(group, app), weight);
        }
    }
    for (size_t i = 0; i < entries.votes.len; i++) {
        rbl_vote vote = entries.votes.items[i];
        rbl_group *group = &it->groups->items[vote.key >> 32];
        if (vote.weight <= group->entry_weight) continue;
        group->entry = (rbl_frame_id)vote.key;
        group->entry_weight = vote.weight;
    }
    rbl_ballot_close(&entries);
    return !entries.failed;
}

static int compare_groups(const void *left, const void *right) {
    const rbl_group *a = left;
    const rbl_group *b = right;
    if (a->self != b->self) return rbl_compare((uint64_t)b->self, (uint64_t)a->self);
    if (a->total != b->total) return rbl_compare((uint64_t)b->total, (uint64_t)a->total);
    return a->party.kind != b->party.kind ? rbl_compare(a->party.kind, b->party.kind)
                                          : rbl_compare((uintptr_t)a->party.gem.bytes, (uintptr_t)b->party.gem.bytes);
}

bool rbl_group_samples(const rbl_profile *profile, const rbl_places *places, rbl_samples samples, unsigned states,
                       rbl_groups *groups) {
    grouping it = {.tables = &profile->tables, .places = places, .groups = groups};
    bool done = RBL_VEC_EXTEND(&it.weights, (size_t)profile->tables.stacks.last + 1);
    for (size_t i = 0; done && i < samples.len; i++) {
        const rbl_sample *sample = &samples.items[i];
        if (states >> sample->state & 1) it.weights.items[sample->stack] += rbl_sample_weight(sample, profile->mode);
    }
    done = done && number_groups(&it) && follow_trails(&it) && charge(&it);
    if (done) qsort(groups->items, groups->len, sizeof *groups->items, compare_groups);
    while (groups->len > 0 &&
           (!done || groups->items[groups->len - 1].self + groups->items[groups->len - 1].total == 0))
        groups->len--;
    RBL_VEC_FREE(&it.group_of);
    RBL_VEC_FREE(&it.trail_of);
    RBL_VEC_FREE(&it.weights);
    rbl_pool_free(&it.trails);
    return done;
}
