#include "report/gvl.h"

#include "base/map.h"
#include "base/text.h"

/* A holder in one function. */
typedef struct {
    uint32_t thread;
    rbl_function_id function;
    int64_t held; /* in all */
} culprit;

typedef struct {
    int64_t start, end;
    uint32_t culprit;
} hold;

typedef RBL_VEC(hold) hold_list;

/* One GVL: that of a Ractor in a process. */
typedef struct {
    hold_list holds; /* once ordered, they do not overlap */
    RBL_VEC(culprit) culprits;
    bool wanted;
} lock;

/* Holds, by index, that a wait covers whole. */
typedef struct {
    size_t first, last;
} range;

typedef struct {
    const rbl_profile *profile;
    rbl_gvl_rows *rows;
    size_t waiter_rows;
    RBL_VEC(lock) locks;
    rbl_ids lock_of;  /* for each thread, hidden ones too */
    rbl_ids blamed;   /* for each stack, its function */
    rbl_map culprits; /* thread and function, to an index + 1 in the thread's lock */

    /* The waiter at hand. */
    RBL_VEC(range) ranges;
    RBL_VEC(int64_t) charged; /* for each culprit */
    rbl_ids touched;          /* the culprits that may have been charged */
    rbl_ids best;             /* a heap of culprits, with the least charged on top */
    rbl_ids other_row;        /* for each holder, the index + 1 of its latest row without a function */
} blame;

static const rbl_thread *thread_at(const rbl_profile *profile, size_t index) {
    size_t shown = profile->threads.len;
    return index < shown ? &profile->threads.items[index] : &profile->hidden_threads.items[index - shown];
}

static bool find_locks(blame *state) {
    const rbl_profile *profile = state->profile;
    size_t count = profile->threads.len + profile->hidden_threads.len;
    rbl_map known = {0};
    bool done = RBL_VEC_EXTEND(&state->lock_of, count) && RBL_VEC_EXTEND(&state->other_row, count);
    for (size_t i = 0; done && i < count; i++) {
        const rbl_thread *thread = thread_at(profile, i);
        uint32_t origin = profile->processes.items[thread->process].execs_from;
        uint64_t key = (uint64_t)(origin ? origin - 1 : thread->process) << 32 | thread->ractor;
        if (!rbl_map_get(&known, key)) {
            done = RBL_VEC_PUSH(&state->locks, (lock){0}) && rbl_map_put(&known, key, (uint32_t)state->locks.len);
        }
        state->lock_of.items[i] = rbl_map_get(&known, key) - 1;
    }
    rbl_map_free(&known);
    return done;
}

/* Core methods move between C and Ruby from one version to the next, so those in Ruby are passed over too. */
static bool is_ruby_method(const rbl_tables *tables, rbl_function_id id) {
    const rbl_function *function = rbl_function_at(tables, id);
    if (function->kind != RBL_KIND_RUBY) return false;
    if (!function->file) return !rbl_text_starts(rbl_string_at(tables, function->name), "(");
    return !rbl_text_starts(rbl_string_at(tables, function->file), "<internal:");
}

static bool find_methods(blame *state) {
    const rbl_tables *tables = &state->profile->tables;
    bool *ruby = calloc((size_t)tables->functions.last + 1, sizeof *ruby);
    bool done = ruby && RBL_VEC_EXTEND(&state->blamed, (size_t)tables->stacks.last + 1);
    for (rbl_function_id id = 1; done && id <= tables->functions.last; id++) ruby[id] = is_ruby_method(tables, id);
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++) {
        rbl_function_id leaf = rbl_stack_function(tables, id);
        rbl_function_id above = state->blamed.items[rbl_stack_at(tables, id)->parent];
        state->blamed.items[id] = !ruby[leaf] && ruby[above] ? above : leaf;
    }
    free(ruby);
    return done;
}

static bool add_hold(blame *state, const rbl_sample *sample) {
    lock *gvl = &state->locks.items[state->lock_of.items[sample->thread]];
    if (!gvl->wanted || sample->length == 0 || !rbl_state_holds_gvl((rbl_state)sample->state)) return true;
    culprit who = {sample->thread, state->blamed.items[sample->stack], 0};
    uint64_t key = (uint64_t)who.thread << 32 | who.function;
    uint32_t found = rbl_map_get(&state->culprits, key);
    if (!found) {
        found = (uint32_t)gvl->culprits.len + 1;
        if (!RBL_VEC_PUSH(&gvl->culprits, who) || !rbl_map_put(&state->culprits, key, found)) return false;
    }
    hold *last = gvl->holds.len ? &gvl->holds.items[gvl->holds.len - 1] : NULL;
    if (last && last->culprit == found - 1 && last->end == sample->start) {
        last->end += sample->length;
        return true;
    }
    return RBL_VEC_PUSH(&gvl->holds, ((hold){sample->start, sample->start + sample->length, found - 1}));
}

static size_t run_end(const hold_list *holds, size_t at) {
    if (at == holds->len) return at;
    for (at++; at < holds->len && holds->items[at - 1].start <= holds->items[at].start;) at++;
    return at;
}

/* Merges the ordered runs in pairs, and returns how many are left. */
static size_t merge_runs(const hold_list *from, hold *to) {
    size_t runs = 0;
    for (size_t left = 0, end = 0; left < from->len; left = end, runs++) {
        size_t middle = run_end(from, left);
        size_t right = middle;
        end = run_end(from, middle);
        while (left < middle || right < end) {
            bool take_left = right == end || (left < middle && from->items[left].start <= from->items[right].start);
            *to++ = from->items[take_left ? left++ : right++];
        }
    }
    return runs;
}

/* Each thread's holds are in order already, so merging them is several times faster than qsort. */
static bool sort_holds(hold_list *holds) {
    hold_list spare = {.len = holds->len};
    if (run_end(holds, 0) == holds->len) return true;
    if (!RBL_VEC_RESERVE(&spare, holds->len)) return false;
    for (size_t runs = SIZE_MAX; runs > 1;) {
        runs = merge_runs(holds, spare.items);
        hold_list merged = spare;
        spare = *holds;
        *holds = merged;
    }
    RBL_VEC_FREE(&spare);
    return true;
}

/* Where sampling makes two holds overlap the earlier one wins, so that no wait is charged twice. */
static bool order_holds(lock *gvl) {
    if (!sort_holds(&gvl->holds)) return false;
    size_t count = 0;
    int64_t end = 0;
    for (size_t i = 0; i < gvl->holds.len; i++) {
        hold next = gvl->holds.items[i];
        if (next.end <= end) continue;
        next.start = rbl_max(next.start, end);
        end = next.end;
        gvl->culprits.items[next.culprit].held += next.end - next.start;
        gvl->holds.items[count++] = next;
    }
    gvl->holds.len = count;
    return true;
}

static bool gather_holds(blame *state) {
    const rbl_profile *profile = state->profile;
    bool done = find_methods(state);
    for (size_t i = 0; done && i < profile->samples.len; i++) done = add_hold(state, &profile->samples.items[i]);
    for (size_t i = 0; done && i < profile->hidden_holds.len; i++)
        done = add_hold(state, &profile->hidden_holds.items[i]);
    for (size_t i = 0; done && i < state->locks.len; i++) {
        size_t culprits = state->locks.items[i].culprits.len;
        done = order_holds(&state->locks.items[i]) && RBL_VEC_EXTEND(&state->charged, culprits) &&
               RBL_VEC_RESERVE(&state->touched, culprits);
    }
    return done;
}

/* The first hold, from `low` on, that ends after `time`. It gallops, since the next wait is seldom far off. */
static size_t first_ending_after(const hold_list *holds, size_t low, int64_t time) {
    size_t step = 1;
    for (; low + step <= holds->len && holds->items[low + step - 1].end <= time; step *= 2) low += step;
    while (step /= 2) {
        if (low + step <= holds->len && holds->items[low + step - 1].end <= time) low += step;
    }
    return low;
}

static void charge(blame *state, const hold *held, int64_t start, int64_t end) {
    int64_t time = rbl_min(held->end, end) - rbl_max(held->start, start);
    if (time <= 0) return;
    if (state->charged.items[held->culprit] == 0) state->touched.items[state->touched.len++] = held->culprit;
    state->charged.items[held->culprit] += time;
}

/* Charges the holds that the waits cover in part, and lists those that they cover whole. */
static bool cover_waits(blame *state, const hold_list *holds, rbl_samples samples) {
    state->ranges.len = 0;
    size_t at = 0;
    int64_t end = 0;
    for (size_t i = 0; i < samples.len; i++) {
        const rbl_sample *sample = &samples.items[i];
        if (sample->state != RBL_STATE_WAITING || sample->start + sample->length <= end) continue;
        int64_t start = rbl_max(sample->start, end);
        end = sample->start + sample->length;
        size_t first = first_ending_after(holds, at, start);
        at = first_ending_after(holds, first, end);
        if (first < at && holds->items[first].start < start) charge(state, &holds->items[first++], start, end);
        if (at < holds->len) charge(state, &holds->items[at], start, end);
        if (first < at && !RBL_VEC_PUSH(&state->ranges, ((range){first, at}))) return false;
    }
    return true;
}

/* Among many busy threads each waits through nearly every hold. Then it is quicker to charge them all, and take back
 * the rest. */
static void charge_ranges(blame *state, const lock *gvl) {
    const hold *holds = gvl->holds.items;
    const range *ranges = state->ranges.items;
    size_t covered = 0;
    for (size_t i = 0; i < state->ranges.len; i++) covered += ranges[i].last - ranges[i].first;
    if (covered <= gvl->holds.len / 2) {
        for (size_t i = 0; i < state->ranges.len; i++) {
            for (size_t at = ranges[i].first; at < ranges[i].last; at++) charge(state, &holds[at], 0, INT64_MAX);
        }
        return;
    }
    for (size_t i = 0, at = 0; i <= state->ranges.len; i++) {
        size_t stop = i < state->ranges.len ? ranges[i].first : gvl->holds.len;
        for (; at < stop; at++) state->charged.items[holds[at].culprit] -= holds[at].end - holds[at].start;
        if (i < state->ranges.len) at = ranges[i].last;
    }
    for (uint32_t i = 0; i < gvl->culprits.len; i++) {
        state->charged.items[i] += gvl->culprits.items[i].held;
        state->touched.items[i] = i;
    }
    state->touched.len = gvl->culprits.len;
}

/* Puts `who` among the most charged, and returns the culprit + 1 for which there is no room, or 0. */
static uint32_t rank(blame *state, uint32_t who) {
    const int64_t *charged = state->charged.items;
    uint32_t *heap = state->best.items;
    size_t at = 0;
    if (state->best.len < state->waiter_rows) {
        for (at = state->best.len++; at > 0 && charged[heap[(at - 1) / 2]] > charged[who]; at = (at - 1) / 2) {
            heap[at] = heap[(at - 1) / 2];
        }
        heap[at] = who;
        return 0;
    }
    uint32_t least = heap[0];
    if (charged[who] <= charged[least]) return who + 1;
    for (size_t child = 1; child < state->best.len; at = child, child = 2 * at + 1) {
        if (child + 1 < state->best.len && charged[heap[child + 1]] < charged[heap[child]]) child++;
        if (charged[heap[child]] >= charged[who]) break;
        heap[at] = heap[child];
    }
    heap[at] = who;
    return least + 1;
}

static bool add_row(blame *state, const rbl_thread *waiter, uint32_t holder, rbl_function_id function, int64_t time) {
    rbl_gvl_rows *rows = state->rows;
    uint32_t *other = &state->other_row.items[holder];
    if (!function && *other && rows->items[*other - 1].waiter == waiter) {
        rows->items[*other - 1].time += time;
        return true;
    }
    if (!function) *other = (uint32_t)rows->len + 1;
    return RBL_VEC_PUSH(rows, ((rbl_gvl_row){waiter, thread_at(state->profile, holder), function, time}));
}

static bool blame_waits(blame *state, uint32_t index) {
    const lock *gvl = &state->locks.items[state->lock_of.items[index]];
    const rbl_thread *waiter = &state->profile->threads.items[index];
    const culprit *culprits = gvl->culprits.items;
    int64_t *charged = state->charged.items;
    if (!cover_waits(state, &gvl->holds, rbl_profile_samples_of(state->profile, index))) return false;
    charge_ranges(state, gvl);

    for (size_t i = 0; i < state->touched.len; i++) {
        uint32_t who = state->touched.items[i];
        uint32_t minor = charged[who] > 0 && culprits[who].thread != index ? rank(state, who) : 0;
        if (minor && !add_row(state, waiter, culprits[minor - 1].thread, 0, charged[minor - 1])) return false;
    }
    for (size_t i = 0; i < state->best.len; i++) {
        uint32_t who = state->best.items[i];
        if (!add_row(state, waiter, culprits[who].thread, culprits[who].function, charged[who])) return false;
    }
    for (size_t i = 0; i < state->touched.len; i++) charged[state->touched.items[i]] = 0;
    state->touched.len = state->best.len = 0;
    return true;
}

static bool find_waiters(blame *state, uint32_t only, rbl_ids *waiters) {
    for (uint32_t index = 0; index < state->profile->threads.len; index++) {
        if (only != RBL_EVERY_THREAD && index != only) continue;
        rbl_samples samples = rbl_profile_samples_of(state->profile, index);
        size_t at = 0;
        while (at < samples.len && samples.items[at].state != RBL_STATE_WAITING) at++;
        if (at == samples.len) continue;
        state->locks.items[state->lock_of.items[index]].wanted = true;
        if (!RBL_VEC_PUSH(waiters, index)) return false;
    }
    return true;
}

static int compare(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int compare_rows(const void *left, const void *right) {
    const rbl_gvl_row *a = left;
    const rbl_gvl_row *b = right;
    if (a->time != b->time) return compare(b->time, a->time);
    if (a->waiter != b->waiter) return a->waiter < b->waiter ? -1 : 1;
    return a->holder->id != b->holder->id ? compare(a->holder->id, b->holder->id) : compare(a->function, b->function);
}

static void free_blame(blame *state) {
    for (size_t i = 0; i < state->locks.len; i++) {
        RBL_VEC_FREE(&state->locks.items[i].holds);
        RBL_VEC_FREE(&state->locks.items[i].culprits);
    }
    RBL_VEC_FREE(&state->locks);
    RBL_VEC_FREE(&state->lock_of);
    RBL_VEC_FREE(&state->blamed);
    rbl_map_free(&state->culprits);
    RBL_VEC_FREE(&state->ranges);
    RBL_VEC_FREE(&state->charged);
    RBL_VEC_FREE(&state->touched);
    RBL_VEC_FREE(&state->best);
    RBL_VEC_FREE(&state->other_row);
}

bool rbl_gvl_blame(const rbl_profile *profile, uint32_t waiter, rbl_gvl_rows *rows) {
    blame state = {.profile = profile, .rows = rows};
    rbl_ids waiters = {0};
    bool done = find_locks(&state) && find_waiters(&state, waiter, &waiters);
    if (done && waiters.len > 0) {
        state.waiter_rows = (size_t)rbl_max(RBL_GVL_WAITER_ROWS, RBL_GVL_ROWS / (int64_t)waiters.len);
        done = RBL_VEC_RESERVE(&state.best, state.waiter_rows) && gather_holds(&state);
    }
    for (size_t i = 0; done && i < waiters.len; i++) done = blame_waits(&state, waiters.items[i]);
    if (done && rows->len > 1) qsort(rows->items, rows->len, sizeof *rows->items, compare_rows);
    RBL_VEC_FREE(&waiters);
    free_blame(&state);
    return done;
}
