#include "analysis/gvl_blame.h"

#include "analysis/app_frames.h"
#include "analysis/gvl_holds.h"
#include "base/hash_map.h"

/* A thread that held the GVL, and the method that it was in. */
typedef struct {
    uint32_t thread;
    rbl_function_id function;
    int64_t held; /* total time */
} holder_method;

/* Holder methods are searched in blocks of this many. */
enum { BLOCK = 64 };

/* One GVL: that of a Ractor in a process. */
typedef struct {
    rbl_holds holds;                /* once ordered, they do not overlap */
    RBL_VEC(holder_method) methods; /* those of one thread are adjacent */
    RBL_VEC(int64_t) peaks;         /* the longest total hold in each block of `methods` */
    rbl_ids holders;
    bool wanted;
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

/* Holds, by index, that a wait covers whole. */
typedef struct {
    size_t first, last;
} range;

typedef struct {
    const rbl_profile *profile;
    rbl_gvl_rows *rows;
    size_t waiter_rows;
    RBL_VEC(lock) locks;
    rbl_ids lock_of;               /* for each thread, hidden ones too */
    RBL_VEC(int64_t) held;         /* for each thread, its total time holding */
    rbl_ids blamed;                /* for each stack, its function */
    rbl_ids latest_method;         /* for each function, an index in some lock */
    rbl_ids first_wait, next_wait; /* each thread's counters as a list, by index + 1 */

    /* For the current waiter. */
    uint32_t waiter;
    const lock *gvl;
    RBL_VEC(range) ranges;
    bool charged_all; /* then `by_method` has differences from each `held` */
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
    bool done = RBL_VEC_EXTEND(&state->lock_of, count) && RBL_VEC_EXTEND(&state->held, count) &&
                times_extend(&state->by_holder, count);
    for (size_t i = 0; done && i < count; i++) {
        const rbl_thread *thread = thread_at(profile, i);
        uint32_t origin = profile->processes.items[thread->process].execs_from;
        uint64_t key = (uint64_t)(origin ? origin - 1 : thread->process) << 32 | thread->ractor;
        done = RBL_VEC_FIND_OR_ADD(&state->locks, &known, key, (lock){0}) != NULL;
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

/* The caller must add all of one thread's holds consecutively. */
static bool add_hold(blame *state, const rbl_sample *sample) {
    lock *gvl = &state->locks.items[state->lock_of.items[sample->thread]];
    if (!gvl->wanted || sample->length == 0 || !rbl_state_holds_gvl((rbl_state)sample->state)) return true;
    holder_method method = {sample->thread, state->blamed.items[sample->stack], 0};
    uint32_t *index = &state->latest_method.items[method.function];
    const holder_method *latest = *index < gvl->methods.len ? &gvl->methods.items[*index] : NULL;
    if (!latest || latest->thread != method.thread || latest->function != method.function) {
        *index = (uint32_t)gvl->methods.len;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a vector with room has items
        if (!RBL_VEC_PUSH(&gvl->methods, method)) return false;
    }
    rbl_hold *last = gvl->holds.len ? &gvl->holds.items[gvl->holds.len - 1] : NULL;
    if (last && last->method == *index && last->end == sample->start) {
        last->end += sample->length;
        return true;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a vector with room has items
    return RBL_VEC_PUSH(&gvl->holds, ((rbl_hold){sample->start, sample->start + sample->length, *index}));
}

static bool add_holds(blame *state) {
    const rbl_profile *profile = state->profile;
    const rbl_sample *hidden = profile->hidden_holds.items;
    size_t at = 0;
    for (uint32_t thread = 0; thread <= profile->threads.len; thread++) {
        for (; at < profile->hidden_holds.len && hidden[at].thread >= profile->threads.len; at++) {
            if (!add_hold(state, &hidden[at])) return false;
        }
        for (; at < profile->hidden_holds.len && hidden[at].thread == thread; at++) {
            if (!add_hold(state, &hidden[at])) return false;
        }
        rbl_samples samples = rbl_profile_samples_of(profile, thread);
        for (size_t i = 0; i < samples.len; i++) {
            if (!add_hold(state, &samples.items[i])) return false;
        }
    }
    return true;
}

/* Where sampling makes two holds overlap the earlier one wins, so that no wait is charged twice. */
static bool order_holds(lock *gvl) {
    if (!rbl_holds_sort(&gvl->holds)) return false;
    size_t count = 0;
    int64_t end = 0;
    for (size_t i = 0; i < gvl->holds.len; i++) {
        rbl_hold next = gvl->holds.items[i];
        if (next.end <= end) continue;
        next.start = rbl_max(next.start, end);
        end = next.end;
        gvl->methods.items[next.method].held += next.end - next.start;
        gvl->holds.items[count++] = next;
    }
    gvl->holds.len = count;
    return true;
}

static bool sum_methods(blame *state, lock *gvl) {
    if (!RBL_VEC_EXTEND(&gvl->peaks, (gvl->methods.len + BLOCK - 1) / BLOCK)) return false;
    for (size_t i = 0; i < gvl->methods.len; i++) {
        const holder_method *method = &gvl->methods.items[i];
        gvl->peaks.items[i / BLOCK] = rbl_max(gvl->peaks.items[i / BLOCK], method->held);
        state->held.items[method->thread] += method->held;
        if ((i == 0 || method[-1].thread != method->thread) && !RBL_VEC_PUSH(&gvl->holders, method->thread))
            return false;
    }
    return times_extend(&state->by_method, gvl->methods.len);
}

static bool gather_holds(blame *state) {
    size_t functions = (size_t)state->profile->tables.functions.last + 1;
    bool done = RBL_VEC_EXTEND(&state->latest_method, functions) && find_methods(state) && add_holds(state);
    for (size_t i = 0; done && i < state->locks.len; i++) {
        done = order_holds(&state->locks.items[i]) && sum_methods(state, &state->locks.items[i]);
    }
    return done;
}

static void charge(blame *state, const rbl_hold *held, int64_t time) {
    times_add(&state->by_method, held->method, time);
    times_add(&state->by_holder, state->gvl->methods.items[held->method].thread, time);
}

static void charge_overlap(blame *state, const rbl_hold *held, int64_t start, int64_t end) {
    int64_t time = rbl_min(held->end, end) - rbl_max(held->start, start);
    if (time > 0) charge(state, held, time);
}

/* Charges the holds that the waits cover in part, and lists those that they cover whole. */
static bool cover_waits(blame *state, const rbl_holds *holds, rbl_samples samples) {
    state->ranges.len = 0;
    size_t at = 0;
    int64_t end = 0;
    for (size_t i = 0; i < samples.len; i++) {
        const rbl_sample *sample = &samples.items[i];
        if (sample->state != RBL_STATE_WAITING || sample->start + sample->length <= end) continue;
        int64_t start = rbl_max(sample->start, end);
        end = sample->start + sample->length;
        size_t first = rbl_holds_first_ending_after(holds, at, start);
        at = rbl_holds_first_ending_after(holds, first, end);
        if (first < at && holds->items[first].start < start) charge_overlap(state, &holds->items[first++], start, end);
        if (at < holds->len) charge_overlap(state, &holds->items[at], start, end);
        if (first < at && !RBL_VEC_PUSH(&state->ranges, ((range){first, at}))) return false;
    }
    return true;
}

/* Among many busy threads, each waits through nearly every hold. Then it is quicker to charge every hold, and subtract
 * those that no wait covers. */
static void charge_ranges(blame *state) {
    const lock *gvl = state->gvl;
    const rbl_hold *holds = gvl->holds.items;
    size_t covered = 0;
    for (size_t i = 0; i < state->ranges.len; i++)
        covered += state->ranges.items[i].last - state->ranges.items[i].first;
    state->charged_all = covered > gvl->holds.len / 2;
    size_t at = 0;
    for (size_t i = 0; i <= state->ranges.len; i++) {
        range next = i < state->ranges.len ? state->ranges.items[i] : (range){gvl->holds.len, gvl->holds.len};
        if (state->charged_all) {
            for (; at < next.first; at++) charge(state, &holds[at], holds[at].start - holds[at].end);
        } else {
            for (at = next.first; at < next.last; at++) charge(state, &holds[at], holds[at].end - holds[at].start);
        }
        at = next.last;
    }
    for (size_t i = 0; state->charged_all && i < gvl->holders.len; i++) {
        times_add(&state->by_holder, gvl->holders.items[i], state->held.items[gvl->holders.items[i]]);
    }
}

/* The time that a holder method must exceed to enter the heap of the most charged. */
static int64_t threshold(const blame *state) {
    return state->best.len < state->waiter_rows ? 0 : state->best.items[0].time;
}

static void rank(blame *state, uint32_t index) {
    const holder_method *method = &state->gvl->methods.items[index];
    share added = {index, state->by_method.times.items[index] + (state->charged_all ? method->held : 0)};
    if (added.time <= threshold(state) || method->thread == state->waiter) return;
    share *heap = state->best.items;
    size_t at = 0;
    if (state->best.len < state->waiter_rows) {
        for (at = state->best.len++; at > 0 && heap[(at - 1) / 2].time > added.time; at = (at - 1) / 2) {
            heap[at] = heap[(at - 1) / 2];
        }
    } else {
        for (size_t child = 1; child < state->best.len; at = child, child = 2 * at + 1) {
            if (child + 1 < state->best.len && heap[child + 1].time < heap[child].time) child++;
            if (heap[child].time >= added.time) break;
            heap[at] = heap[child];
        }
    }
    heap[at] = added;
}

static void rank_methods(blame *state) {
    const lock *gvl = state->gvl;
    state->best.len = 0;
    if (!state->charged_all) {
        for (size_t i = 0; i < state->by_method.touched.len; i++) rank(state, state->by_method.touched.items[i]);
        return;
    }
    for (uint32_t first = 0; first < gvl->methods.len; first += BLOCK) {
        if (gvl->peaks.items[first / BLOCK] <= threshold(state)) continue;
        for (uint32_t i = first; i < first + BLOCK && i < gvl->methods.len; i++) rank(state, i);
    }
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

static bool blame_waits(blame *state, uint32_t waiter) {
    state->waiter = waiter;
    state->gvl = &state->locks.items[state->lock_of.items[waiter]];
    if (!cover_waits(state, &state->gvl->holds, rbl_profile_samples_of(state->profile, waiter))) return false;
    charge_ranges(state);
    rank_methods(state);
    take_counters(state);
    for (size_t i = 0; i < state->best.len; i++) {
        const holder_method *method = &state->gvl->methods.items[state->best.items[i].method];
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

static bool find_waiters(blame *state, uint32_t only, rbl_ids *waiters) {
    if (!rbl_profile_has_timeline(state->profile)) return true;
    for (uint32_t index = 0; index < state->profile->threads.len; index++) {
        if (only != RBL_EVERY_THREAD && index != only) continue;
        rbl_samples samples = rbl_profile_samples_of(state->profile, index);
        size_t at = 0;
        while (at < samples.len && samples.items[at].state != RBL_STATE_WAITING) at++;
        if (at == samples.len && !state->first_wait.items[index]) continue;
        state->locks.items[state->lock_of.items[index]].wanted = true;
        if (!RBL_VEC_PUSH(waiters, index)) return false;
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
        RBL_VEC_FREE(&state->locks.items[i].holds);
        RBL_VEC_FREE(&state->locks.items[i].methods);
        RBL_VEC_FREE(&state->locks.items[i].peaks);
        RBL_VEC_FREE(&state->locks.items[i].holders);
    }
    RBL_VEC_FREE(&state->locks);
    RBL_VEC_FREE(&state->lock_of);
    RBL_VEC_FREE(&state->blamed);
    RBL_VEC_FREE(&state->held);
    RBL_VEC_FREE(&state->latest_method);
    RBL_VEC_FREE(&state->ranges);
    RBL_VEC_FREE(&state->best);
    times_free(&state->by_method);
    times_free(&state->by_holder);
    times_free(&state->counted);
    RBL_VEC_FREE(&state->first_wait);
    RBL_VEC_FREE(&state->next_wait);
}

bool rbl_gvl_blame(const rbl_profile *profile, uint32_t waiter, rbl_gvl_rows *rows) {
    blame state = {.profile = profile, .rows = rows};
    rbl_ids waiters = {0};
    bool done = find_locks(&state) && link_counters(&state) && find_waiters(&state, waiter, &waiters);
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
