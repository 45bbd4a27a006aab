#include "analysis/lock_holders.h"

#include "base/stable_sort.h"
#include "profile/lock_log.h"

/* From `time`, one more or one fewer of the waiters waits for `holder`. */
typedef struct {
    int64_t time;
    uint32_t holder;
    int32_t change;
} edge;

typedef struct {
    const rbl_time_breakdown *breakdown;
    const rbl_lock_log *log;
    RBL_VEC(edge) edges;
    RBL_VEC(int64_t) weights; /* by hold: the time waited during it */
    rbl_weight_map by_holder;
    int64_t known;
    bool failed;
} search;

static void add_overlaps(search *state, const rbl_sample *sample, rbl_lock_waits *waits) {
    int64_t end = sample->start + sample->length;
    for (; waits->len && waits->items->start < end; waits->items++, waits->len--) {
        const rbl_lock_wait *wait = waits->items;
        int64_t from = rbl_max(wait->start, sample->start);
        int64_t to = rbl_min(wait->start + wait->length, end);
        if (to <= from) continue;
        rbl_weight_map_add(&state->by_holder, wait->holder, to - from);
        state->known += to - from;
        state->failed |= !RBL_VEC_PUSH(&state->edges, ((edge){from, wait->holder, 1})) ||
                         !RBL_VEC_PUSH(&state->edges, ((edge){to, wait->holder, -1}));
        if (to == end) return;
    }
}

static int by_holder_and_time(const void *left, const void *right) {
    const edge *a = left;
    const edge *b = right;
    return a->holder != b->holder ? rbl_compare_signed(a->holder, b->holder) : rbl_compare_signed(a->time, b->time);
}

/* One sweep, so that a holder's samples are not passed again for each of its waiters. */
static void weigh_holds(search *state) {
    rbl_stable_sort(state->edges.items, state->edges.len, sizeof(edge), by_holder_and_time);
    int64_t waiters = 0;
    int64_t room = RBL_MAX_SUM; /* a damaged recording's samples can overlap without bound */
    for (const edge *at = state->edges.items; at + 1 < state->edges.items + state->edges.len; at++) {
        waiters += at->change;
        if (waiters <= 0) continue;
        rbl_samples holds = rbl_lock_holds_from(state->log, at->holder, at->time);
        for (const rbl_sample *hold = holds.items; holds.len && hold->start < at[1].time; hold++, holds.len--) {
            int64_t shared = rbl_min(hold->start + hold->length, at[1].time) - rbl_max(hold->start, at->time);
            int64_t weight = rbl_clamp(shared, 0, room / waiters) * waiters;
            state->weights.items[hold - state->log->holds.items] += weight;
            room -= weight;
        }
    }
}

typedef enum { LINE, CALLEE, WORK } aspect;

static uint64_t key_of(const search *state, const rbl_sample *hold, aspect wanted) {
    const rbl_tables *tables = &state->breakdown->profile->tables;
    rbl_app_location where = state->breakdown->app_frames.stacks.items[hold->stack];
    if (wanted == LINE) return where.app ? where.app : where.method;
    if (wanted == CALLEE) return where.method ? rbl_frame_at(tables, where.method)->function : 0;
    rbl_string_id job = rbl_labels_find(tables, hold->labels, "job");
    return job ? job : rbl_labels_find(tables, hold->labels, "route");
}

static bool counts(const search *state, size_t index, const rbl_lock_holder *found, bool sole) {
    const rbl_sample *hold = &state->log->holds.items[index];
    uint64_t line = key_of(state, hold, LINE);
    return state->weights.items[index] && line && (!found->frame || line == found->frame) &&
           (!sole || &state->log->threads.items[hold->thread] == found->thread);
}

static uint64_t heaviest(search *state, const rbl_lock_holder *found, bool sole, aspect wanted) {
    rbl_weight_map map = {0};
    for (size_t i = 0; i < state->weights.len; i++) {
        if (counts(state, i, found, sole))
            rbl_weight_map_add(&map, key_of(state, &state->log->holds.items[i], wanted), state->weights.items[i]);
    }
    state->failed |= map.failed;
    return rbl_weight_map_take_max(&map).key;
}

static void describe(search *state, rbl_lock_holder *found) {
    bool sole = rbl_lock_holder_is_sole(found);
    found->frame = (rbl_frame_id)heaviest(state, found, sole, LINE);
    if (!found->frame) return;
    found->callee = (rbl_function_id)heaviest(state, found, sole, CALLEE);
    if (found->callee == rbl_frame_at(&state->breakdown->profile->tables, found->frame)->function) found->callee = 0;
    uint64_t work = heaviest(state, found, sole, WORK);
    for (size_t i = 0; i < state->weights.len && !found->sample; i++) {
        const rbl_sample *hold = &state->log->holds.items[i];
        if (counts(state, i, found, sole) && key_of(state, hold, WORK) == work) found->sample = hold;
    }
}

bool rbl_lock_holder_find(const rbl_time_breakdown *breakdown, uint32_t waiter, rbl_wait_test *test,
                          const void *context, rbl_lock_holder *out) {
    const rbl_profile *profile = breakdown->profile;
    search state = {.breakdown = breakdown, .log = &profile->locks};
    rbl_lock_waits waits = {0};
    uint32_t thread = RBL_EVERY_THREAD;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, waiter)) {
        if (!profile->locks.waits.len) break;
        if (sample->thread != thread) waits = rbl_lock_waits_of(profile, &profile->threads.items[sample->thread]);
        thread = sample->thread;
        if (rbl_time_category_of(breakdown, sample, true) == RBL_TIME_CATEGORY_MUTEX && test(context, sample))
            add_overlaps(&state, sample, &waits);
    }
    *out = (rbl_lock_holder){.threads = state.by_holder.sums.len, .known = state.known};
    state.failed |= state.by_holder.failed;
    rbl_keyed_weight top = rbl_weight_map_take_max(&state.by_holder);
    if (top.weight && !state.failed) {
        out->thread = &state.log->threads.items[top.key];
        out->time = top.weight;
        state.failed = !RBL_VEC_EXTEND(&state.weights, state.log->holds.len);
        if (!state.failed) weigh_holds(&state);
        if (!state.failed) describe(&state, out);
    }
    RBL_VEC_FREE(&state.edges);
    RBL_VEC_FREE(&state.weights);
    return !state.failed;
}
