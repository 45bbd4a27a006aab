#include "analysis/diff_groups.h"

#include "analysis/diff_noise.h"
#include "analysis/groups.h"
#include "base/hash_map.h"
#include "base/stable_sort.h"
#include "base/text.h"

#include <math.h>

/* The side's profile, with each sample's cost as its weight. It borrows all but its samples. */
static bool weigh_by_cost(const rbl_diff_side *side, rbl_profile *view) {
    *view = (rbl_profile){.tables = side->profile->tables, .mode = RBL_MODE_WALL};
    view->threads.items = side->profile->threads.items;
    view->threads.len = side->profile->threads.len;
    for (size_t i = 0; i < side->counted.len; i++) {
        rbl_sample sample = side->counted.items[i].sample;
        sample.request = 0;
        sample.length = llround(side->counted.items[i].cost);
        sample.state = side->counted.items[i].cpu > 0 ? RBL_STATE_RUNNING : RBL_STATE_IDLE;
        if (!RBL_VEC_PUSH(&view->samples, sample)) return false;
    }
    return true;
}

static int64_t count_requests(const rbl_profile *profile, rbl_text name) {
    int64_t count = 0;
    for (size_t i = 0; i < profile->requests.len; i++)
        count += rbl_text_equal(rbl_string_at(&profile->tables, profile->requests.items[i].name), name);
    return count;
}

/* Turns each row into the cost of one of its own requests. Noise is judged as if both sides had the smaller number of
 * requests. */
static void divide_by_requests(rbl_diff *diff, rbl_group_change *row) {
    rbl_text name = rbl_string_at(&diff->merged.tables, row->name);
    double counts[RBL_SIDES];
    for (rbl_side side = 0; side < RBL_SIDES; side++)
        counts[side] = (double)count_requests(diff->sides[side].profile, name) * diff->sides[side].scale;
    double least = fmin(counts[RBL_BEFORE], counts[RBL_AFTER]);
    for (rbl_side side = 0; side < RBL_SIDES; side++) {
        double count = counts[side] > 0 ? counts[side] : INFINITY;
        row->costs[side] /= count;
        row->memory[side] = (rbl_memory_cost){row->memory[side].objects / count, row->memory[side].bytes / count};
    }
    double equal[RBL_SIDES] = {row->costs[RBL_BEFORE] * least, row->costs[RBL_AFTER] * least};
    row->significant = least > 0 && rbl_diff_costs_differ(diff, equal, row->cpu_before * least / counts[RBL_BEFORE]);
}

/* A file's path may differ between the sides, so its row is found by the key that matching gave it. */
static bool add_group(rbl_diff *diff, rbl_side index, const rbl_groups *groups, const rbl_group *group,
                      rbl_map *known) {
    const rbl_diff_side *side = &diff->sides[index];
    rbl_group_change first = {.name = rbl_intern_string(&diff->merged.tables, rbl_group_name(groups, group))};
    bool file = groups->kind == RBL_GROUP_FILE && group->chief;
    uint32_t file_key = file ? side->files.items[rbl_frame_at(&side->profile->tables, group->chief)->function] : 0;
    uint64_t key = file_key ? rbl_pair(file_key, 0) : first.name;
    rbl_group_change *row = RBL_VEC_FIND_OR_ADD(&diff->groups, known, key, first);
    if (!row) return false;
    row->costs[index] += (double)group->total * side->scale;
    row->memory[index].objects += (double)group->objects * side->scale;
    row->memory[index].bytes += (double)group->bytes * side->scale;
    if (index == RBL_BEFORE) row->cpu_before += (double)group->on_cpu * side->scale;
    return true;
}

static int compare_groups(const void *left, const void *right) {
    const rbl_group_change *a = left;
    const rbl_group_change *b = right;
    double lead = fabs(b->costs[RBL_AFTER] - b->costs[RBL_BEFORE]) - fabs(a->costs[RBL_AFTER] - a->costs[RBL_BEFORE]);
    if (a->significant != b->significant) return a->significant ? -1 : 1;
    return lead != 0 ? (lead > 0 ? 1 : -1) : rbl_compare_signed(a->name, b->name);
}

bool rbl_diff_find_groups(rbl_diff *diff) {
    static const rbl_side NAMED_FIRST[] = {RBL_AFTER, RBL_BEFORE};
    rbl_map known = {0};
    bool done = true;
    const char *key = diff->by;
    for (size_t turn = 0; done && turn < RBL_SIDES; turn++) {
        rbl_profile view;
        rbl_groups groups = {0};
        done = weigh_by_cost(&diff->sides[NAMED_FIRST[turn]], &view) && rbl_groups_find(&view, key, &groups);
        for (size_t i = 0; done && i < groups.len; i++)
            done = add_group(diff, NAMED_FIRST[turn], &groups, &groups.items[i], &known);
        rbl_groups_free(&groups);
        RBL_VEC_FREE(&view.samples);
    }
    rbl_map_free(&known);
    diff->by_request = (strcmp(key, "route") == 0 || strcmp(key, "job") == 0) &&
                       diff->sides[RBL_BEFORE].profile->requests.len > 0 &&
                       diff->sides[RBL_AFTER].profile->requests.len > 0;
    for (size_t i = 0; i < diff->groups.len; i++) {
        rbl_group_change *row = &diff->groups.items[i];
        row->significant = rbl_diff_costs_differ(diff, row->costs, row->cpu_before);
        if (diff->by_request) divide_by_requests(diff, row);
    }
    rbl_stable_sort(diff->groups.items, diff->groups.len, sizeof *diff->groups.items, compare_groups);
    return done && !diff->merged.tables.failed;
}
