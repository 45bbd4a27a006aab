#include "analysis/gvl_blame.h"

#include "analysis/app_frames.h"
#include "analysis/gvl_holds.h"
#include "base/binary_search.h"
#include "base/hash_map.h"
#include "base/stable_sort.h"

/* Holder methods are searched in blocks of this many. */
enum { BLOCK = 64 };

/* The holds in a window, unless the profile's `fold_above` says; and for each of those, how many charges the waiters
 * may carry from one window to the next. */
enum { WINDOW = 1 << 20, CHARGES_PER_HOLD = 16 };

/* One GVL: that of a Ractor in a process. */
typedef struct {
    rbl_ids threads; /* hidden ones too */
    rbl_ids waiters;
    int64_t held; /* by all threads, roughly */
} lock;

/* A sparse array of times: listing and clearing it cost only as much as the entries that were touched. */
typedef struct {
    RBL_VEC(int64_t) times;
    RBL_VEC(bool) seen;
    rbl_ids touched;
} sparse_times;

typedef struct {
    uint32_t method;
    int64_t time;
} share;

/* A waiter, between two windows. */
typedef struct {
    rbl_sample_cursor cursor;
    int64_t start, end; /* of its current wait */
    RBL_VEC(share) charges;
    uint32_t thread;
    /* Among many busy threads, each waits through nearly every hold. Then it is quicker to charge every hold, and
     * subtract what no wait covers, so `charges` are differences from each method's `held`. */
    bool charged_all;
} waiter_state;

typedef struct {
    const rbl_profile *profile;
    rbl_gvl_rows *rows;
    size_t waiter_rows, window;
    RBL_VEC(lock) locks;
    rbl_ids lock_of;               /* for each thread, hidden ones too */
    rbl_ids blamed;                /* for each stack, its function */
    rbl_ids first_wait, next_wait; /* each thread's counters as a list, by index + 1 */
    /* For the current lock. */
    rbl_gvl_holds gvl;
    RBL_VEC(waiter_state) waiters;
    RBL_VEC(int64_t) peaks; /* the longest total hold in each block of methods */
    sparse_times held;      /* by thread */
    /* For the current waiter. */
    uint32_t waiter;
    bool charged_all;
    bool all_counted; /* a holder without a counter held nothing */
    sparse_times by_method, by_holder, counted;
    RBL_VEC(share) best; /* a heap, with the least on top */
} blame;

static bool times_extend(sparse_times *sums, size_t count) {
    return RBL_VEC_EXTEND(&sums->times, count) && RBL_VEC_EXTEND(&sums->seen, count) &&
           RBL_VEC_RESERVE(&sums->touched, count);
}

static void times_add(sparse_times *sums, uint32_t index, int64_t time) {
    if (!sums->seen.items[index]) sums->touched.items[sums->touched.len++] = index;
    sums->seen.items[index] = true;
    sums->times.items[index] += time;
}

static void times_clear(sparse_times *sums) {
    while (sums->touched.len > 0) {
        uint32_t index = sums->touched.items[--sums->touched.len];
        sums->seen.items[index] = false;
        sums->times.items[index] = 0;
    }
}

static void times_free(sparse_times *sums) {
    RBL_VEC_FREE(&sums->times);
    RBL_VEC_FREE(&sums->seen);
    RBL_VEC_FREE(&sums->touched);
}

static const rbl_thread *thread_at(const rbl_profile *profile, size_t index) {
    size_t shown = profile->threads.len;
    return index < shown ? &profile->threads.items[index] : &profile->hidden_threads.items[index - shown];
}

static bool find_locks(blame *state) {
    const rbl_profile *profile = state->profile;
    size_t count = profile->threads.len + profile->hidden_threads.len;
    rbl_map known = {0};
    bool done = RBL_VEC_EXTEND(&state->lock_of, count) && times_extend(&state->held, count) &&
                times_extend(&state->by_holder, count);
    for (size_t i = 0; done && i < count; i++) {
        const rbl_thread *thread = thread_at(profile, i);
        uint32_t origin = profile->processes.items[thread->process].execs_from;
        uint64_t key = (uint64_t)(origin ? origin - 1 : thread->process) << 32 | thread->ractor;
        lock *gvl = RBL_VEC_FIND_OR_ADD(&state->locks, &known, key, (lock){0});
        done = gvl && RBL_VEC_PUSH(&gvl->threads, (uint32_t)i);
        if (done && i < profile->threads.len)
            gvl->held += thread->states[RBL_STATE_RUNNING] + thread->states[RBL_STATE_GC];
        state->lock_of.items[i] = rbl_map_get(&known, key) - 1;
    }
    rbl_map_free(&known);
    return done;
}

static bool find_methods(blame *state) {
    const rbl_tables *tables = &state->profile->tables;
    bool *ruby = calloc((size_t)tables->functions.last + 1, sizeof *ruby);
    bool done = ruby && RBL_VEC_EXTEND(&state->blamed, (size_t)tables->stacks.last + 1);
    for (rbl_function_id id = 1; done && id <= tables->functions.last; id++) ruby[id] = rbl_is_ruby_method(tables, id);
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++) {
        rbl_function_id leaf = rbl_stack_function(tables, id);
        rbl_function_id above = state->blamed.items[rbl_stack_at(tables, id)->parent];
        state->blamed.items[id] = !ruby[leaf] && ruby[above] ? above : leaf;
    }
    free(ruby);
    return done;
}

static void next_wait(waiter_state *waiter) {
    for (const rbl_sample *sample; (sample = rbl_next_sample(&waiter->cursor));) {
        if (sample->state != RBL_STATE_WAITING || sample->start + sample->length <= waiter->end) continue;
        waiter->start = rbl_max(sample->start, waiter->end);
        waiter->end = sample->start + sample->length;
        return;
    }
    waiter->start = waiter->end = INT64_MAX;
}

/* Charges what the holds from `at` on share with a stretch of time. Returns the first that may share with a later one.
 */
static size_t charge(blame *state, const waiter_state *waiter, size_t at, int64_t start, int64_t end) {
    const rbl_holds *holds = &state->gvl.window;
    if (end <= start) return at;
    for (at = rbl_holds_first_ending_after(holds, at, start); at < holds->len && holds->items[at].start < end; at++) {
        const rbl_hold *hold = &holds->items[at];
        int64_t time = rbl_min(hold->end, end) - rbl_max(hold->start, start);
        if (hold->thread != waiter->thread)
            times_add(&state->by_method, hold->method, waiter->charged_all ? -time : time);
        if (hold->end > end) break;
    }
    return at;
}

/* Puts the waiter's charges for the current window into `by_method`. */
static void charge_window(blame *state, waiter_state *waiter) {
    size_t at = 0;
    for (int64_t awake = 0;; next_wait(waiter)) {
        at = waiter->charged_all ? charge(state, waiter, at, awake, waiter->start)
                                 : charge(state, waiter, at, waiter->start, waiter->end);
        if (waiter->end >= state->gvl.end) return;
        awake = waiter->end;
    }
}

static void take_charges(blame *state, waiter_state *waiter) {
    for (size_t i = 0; i < waiter->charges.len; i++)
        times_add(&state->by_method, waiter->charges.items[i].method, waiter->charges.items[i].time);
    RBL_VEC_FREE(&waiter->charges);
}

static bool carry_charges(blame *state, waiter_state *waiter) {
    const sparse_times *sums = &state->by_method;
    if (sums->touched.len == 0) return true;
    take_charges(state, waiter);
    waiter->charges.items = malloc(sums->touched.len * sizeof(share));
    if (!waiter->charges.items) return false;
    waiter->charges.len = waiter->charges.cap = sums->touched.len;
    for (size_t i = 0; i < sums->touched.len; i++)
        waiter->charges.items[i] = (share){sums->touched.items[i], sums->times.items[sums->touched.items[i]]};
    times_clear(&state->by_method);
    return true;
}

static bool sum_methods(blame *state) {
    const rbl_gvl_holds *gvl = &state->gvl;
    state->peaks.len = 0;
    times_clear(&state->held);
    if (!RBL_VEC_EXTEND(&state->peaks, (gvl->methods.len + BLOCK - 1) / BLOCK)) return false;
    for (size_t i = 0; i < gvl->methods.len; i++) {
        const rbl_holder_method *method = &gvl->methods.items[i];
        state->peaks.items[i / BLOCK] = rbl_max(state->peaks.items[i / BLOCK], method->held);
        times_add(&state->held, method->thread, method->held);
    }
    return true;
}

static void sum_holders(blame *state) {
    for (size_t i = 0; i < state->by_method.touched.len; i++) {
        uint32_t method = state->by_method.touched.items[i];
        times_add(&state->by_holder, state->gvl.methods.items[method].thread, state->by_method.times.items[method]);
    }
    for (size_t i = 0; state->charged_all && i < state->held.touched.len; i++) {
        uint32_t holder = state->held.touched.items[i];
        times_add(&state->by_holder, holder, state->held.times.items[holder]);
    }
}

/* The most charged first. Ties go to the method that held the GVL first, so that the windows' size changes nothing. */
static int compare_shares(const void *left, const void *right) {
    const share *a = left;
    const share *b = right;
    return a->time != b->time ? rbl_compare_signed(b->time, a->time) : rbl_compare(a->method, b->method);
}

/* What a holder method must come before, to enter the heap of the most charged. */
static share threshold(const blame *state) {
    return state->best.len < state->waiter_rows ? (share){0} : state->best.items[0];
}

static void rank(blame *state, uint32_t index) {
    const rbl_holder_method *method = &state->gvl.methods.items[index];
    share added = {index, state->by_method.times.items[index] + (state->charged_all ? method->held : 0)};
    share least = threshold(state);
    if (compare_shares(&added, &least) >= 0 || method->thread == state->waiter) return;
    share *heap = state->best.items;
    size_t at = 0;
    if (state->best.len < state->waiter_rows) {
        for (at = state->best.len++; at > 0 && compare_shares(&heap[(at - 1) / 2], &added) < 0; at = (at - 1) / 2) {
            heap[at] = heap[(at - 1) / 2];
        }
    } else {
        for (size_t child = 1; child < state->best.len; at = child, child = 2 * at + 1) {
            if (child + 1 < state->best.len && compare_shares(&heap[child + 1], &heap[child]) > 0) child++;
            if (compare_shares(&heap[child], &added) < 0) break;
            heap[at] = heap[child];
        }
    }
    heap[at] = added;
}

static void rank_methods(blame *state) {
    size_t methods = state->gvl.methods.len;
    state->best.len = 0;
    for (size_t i = 0; !state->charged_all && i < state->by_method.touched.len; i++)
        rank(state, state->by_method.touched.items[i]);
    for (uint32_t first = 0; state->charged_all && first < methods; first += BLOCK) {
        if (state->peaks.items[first / BLOCK] <= threshold(state).time) continue;
        for (uint32_t i = first; i < first + BLOCK && i < methods; i++) rank(state, i);
    }
    rbl_stable_sort(state->best.items, state->best.len, sizeof(share), compare_shares);
}

/* Adds a row, and subtracts `sampled` from the holder's remaining time, and a proportional part from its counted
 * time. */
static bool add_row(blame *state, uint32_t holder, rbl_function_id function, int64_t sampled) {
    int64_t *left = &state->by_holder.times.items[holder];
    int64_t *counted = &state->counted.times.items[holder];
    int64_t time = state->counted.seen.items[holder] ? (function ? rbl_scale(*counted, sampled, *left) : *counted)
                   : state->all_counted              ? 0
                                                     : sampled;
    *left -= sampled;
    *counted -= state->counted.seen.items[holder] ? time : 0;
    if (time <= 0 || holder == state->waiter) return true;
    rbl_gvl_row row = {thread_at(state->profile, state->waiter), thread_at(state->profile, holder), function, time};
    return RBL_VEC_PUSH(state->rows, row);
}

static void take_counters(blame *state) {
    state->all_counted = state->first_wait.items[state->waiter] != 0;
    for (uint32_t at = state->first_wait.items[state->waiter]; at; at = state->next_wait.items[at - 1]) {
        const rbl_wait *wait = &state->profile->waits.items[at - 1];
        state->all_counted &= wait->holder != RBL_OTHER_HOLDERS;
        if (wait->holder == RBL_OTHER_HOLDERS) continue;
        times_add(&state->counted, wait->holder, wait->time);
        times_add(&state->by_holder, wait->holder, 0);
    }
    /* With an RBL_OTHER_HOLDERS counter, every holder's counter may be too low, so the samples are used instead. */
    if (!state->all_counted && state->profile->mode == RBL_MODE_WALL) times_clear(&state->counted);
}

/* For the last window. */
static bool add_rows(blame *state, waiter_state *waiter) {
    state->waiter = waiter->thread;
    state->charged_all = waiter->charged_all;
    take_charges(state, waiter);
    sum_holders(state);
    rank_methods(state);
    take_counters(state);
    for (size_t i = 0; i < state->best.len; i++) {
        const rbl_holder_method *method = &state->gvl.methods.items[state->best.items[i].method];
        if (!add_row(state, method->thread, method->function, state->best.items[i].time)) return false;
    }
    for (size_t i = 0; i < state->by_holder.touched.len; i++) {
        uint32_t holder = state->by_holder.touched.items[i];
        if (!add_row(state, holder, 0, state->by_holder.times.items[holder])) return false;
    }
    times_clear(&state->by_method);
    times_clear(&state->by_holder);
    times_clear(&state->counted);
    return true;
}

static void keep_waiters(blame *state, size_t count) {
    for (size_t i = count; i < state->waiters.len; i++) RBL_VEC_FREE(&state->waiters.items[i].charges);
    state->waiters.len = count;
}

/* Waiters whose charges there is no room for are left to another sweep. */
static bool sweep_window(blame *state) {
    if (!rbl_gvl_holds_advance(&state->gvl, state->window) || !times_extend(&state->by_method, state->gvl.methods.len))
        return false;
    bool last = rbl_gvl_holds_ended(&state->gvl);
    if (last && !sum_methods(state)) return false;
    size_t carried = 0;
    for (size_t i = 0; i < state->waiters.len; i++) {
        waiter_state *waiter = &state->waiters.items[i];
        charge_window(state, waiter);
        if (!(last ? add_rows(state, waiter) : carry_charges(state, waiter))) return false;
        carried += waiter->charges.len;
        if (carried > CHARGES_PER_HOLD * state->window) keep_waiters(state, i + 1);
    }
    return true;
}

/* Goes through the lock's holds once, for its waiters from `*next` on, and moves that past those that it finished. */
static bool sweep(blame *state, const lock *gvl, size_t *next) {
    const rbl_profile *profile = state->profile;
    bool done = true;
    for (size_t i = 0; done && i < gvl->threads.len; i++)
        done = rbl_gvl_holds_add_thread(&state->gvl, profile, gvl->threads.items[i]);
    for (size_t i = *next; done && i < gvl->waiters.len; i++) {
        uint32_t thread = gvl->waiters.items[i];
        waiter_state waiter = {.cursor = rbl_timeline_cursor(profile, thread), .thread = thread};
        waiter.charged_all =
            profile->mode == RBL_MODE_WALL && profile->threads.items[thread].states[RBL_STATE_WAITING] > gvl->held / 2;
        done = RBL_VEC_PUSH(&state->waiters, waiter);
    }
    do done = done && sweep_window(state);
    while (done && !rbl_gvl_holds_ended(&state->gvl));
    *next += state->waiters.len;
    keep_waiters(state, 0);
    rbl_gvl_holds_free(&state->gvl);
    return done;
}

static bool blame_locks(blame *state) {
    const rbl_profile *profile = state->profile;
    if (!find_methods(state)) return false;
    state->gvl.blamed = state->blamed.items;
    RBL_FOR_EACH_SAMPLE (hold, rbl_sample_log_cursor(profile->hidden_holds, RBL_EVERY_THREAD))
        state->locks.items[state->lock_of.items[hold->thread]].held += hold->length;
    for (size_t i = 0; i < state->locks.len; i++) {
        for (size_t next = 0; next < state->locks.items[i].waiters.len;) {
            if (!sweep(state, &state->locks.items[i], &next)) return false;
        }
    }
    return true;
}

static bool link_counters(blame *state) {
    const rbl_profile *profile = state->profile;
    size_t threads = profile->threads.len + profile->hidden_threads.len;
    if (!times_extend(&state->counted, threads) || !RBL_VEC_EXTEND(&state->first_wait, threads)) return false;
    for (uint32_t i = 0; i < profile->waits.len; i++) {
        uint32_t *first = &state->first_wait.items[profile->waits.items[i].waiter];
        if (!RBL_VEC_PUSH(&state->next_wait, *first)) return false;
        *first = i + 1;
    }
    return true;
}

static bool has_waited(const rbl_profile *profile, uint32_t thread) {
    RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(profile, thread)) {
        if (sample->state == RBL_STATE_WAITING) return true;
    }
    return false;
}

static bool find_waiters(blame *state, uint32_t only, int64_t *count) {
    if (!rbl_profile_has_timeline(state->profile)) return true;
    for (uint32_t index = 0; index < state->profile->threads.len; index++) {
        if (only != RBL_EVERY_THREAD && index != only) continue;
        if (!state->first_wait.items[index] && !has_waited(state->profile, index)) continue;
        if (!RBL_VEC_PUSH(&state->locks.items[state->lock_of.items[index]].waiters, index)) return false;
        ++*count;
    }
    return true;
}

static int compare_rows(const void *left, const void *right) {
    const rbl_gvl_row *a = left;
    const rbl_gvl_row *b = right;
    if (a->time != b->time) return rbl_compare_signed(b->time, a->time);
    if (a->waiter != b->waiter) return a->waiter < b->waiter ? -1 : 1;
    return a->holder->id != b->holder->id ? rbl_compare_signed(a->holder->id, b->holder->id)
                                          : rbl_compare_signed(a->function, b->function);
}

static void free_blame(blame *state) {
    for (size_t i = 0; i < state->locks.len; i++) {
        RBL_VEC_FREE(&state->locks.items[i].threads);
        RBL_VEC_FREE(&state->locks.items[i].waiters);
    }
    RBL_VEC_FREE(&state->locks);
    RBL_VEC_FREE(&state->lock_of);
    RBL_VEC_FREE(&state->blamed);
    times_free(&state->held);
    RBL_VEC_FREE(&state->waiters);
    RBL_VEC_FREE(&state->peaks);
    RBL_VEC_FREE(&state->best);
    times_free(&state->by_method);
    times_free(&state->by_holder);
    times_free(&state->counted);
    RBL_VEC_FREE(&state->first_wait);
    RBL_VEC_FREE(&state->next_wait);
}

bool rbl_gvl_blame(const rbl_profile *profile, uint32_t waiter, rbl_gvl_rows *rows) {
    blame state = {.profile = profile, .rows = rows, .window = profile->fold_above ? profile->fold_above : WINDOW};
    int64_t waiters = 0;
    bool done = find_locks(&state) && link_counters(&state) && find_waiters(&state, waiter, &waiters);
    if (done && waiters > 0) {
        state.waiter_rows = (size_t)rbl_max(RBL_GVL_WAITER_ROWS, RBL_GVL_ROWS / waiters);
        done = RBL_VEC_RESERVE(&state.best, state.waiter_rows) && blame_locks(&state);
    }
    if (done && rows->len > 1) rbl_stable_sort(rows->items, rows->len, sizeof *rows->items, compare_rows);
    free_blame(&state);
    return done;
}
