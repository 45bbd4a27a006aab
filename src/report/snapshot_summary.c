#include "report/snapshot_summary.h"

#include "analysis/app_frames.h"
#include "base/stable_sort.h"
#include "report/snapshot_report.h"

enum { MAX_NAMES = 8, MAX_SPARE_NAMES = 3, MAX_APP_FRAMES = 4 };

/* Entries are listed in this order. */
typedef enum { HOLDS_LOCK, WAITS_FOR_LOCK, BLOCKED, BUSY, SPARE } activity;

/* Threads that are equal in all but `sample` share an entry. */
typedef struct {
    uint32_t activity, state;
    uint32_t holder;      /* index + 1 */
    rbl_frame_id place;   /* the app's innermost frame, or without one the leaf */
    rbl_function_id leaf; /* of an idle thread; that of a busy one changes all the time */
    uint32_t sample;
} entry;

typedef struct {
    rbl_page page;
    rbl_app_frames app_frames;
    RBL_VEC(entry) entries;
} summary;

static int compare_kinds(const entry *a, const entry *b) {
    const uint32_t left[] = {a->activity, a->state, a->holder, a->place, a->leaf};
    const uint32_t right[] = {b->activity, b->state, b->holder, b->place, b->leaf};
    for (size_t i = 0; i < RBL_COUNT(left); i++) {
        if (left[i] != right[i]) return rbl_compare_signed(left[i], right[i]);
    }
    return 0;
}

static int compare_entries(const void *left, const void *right) {
    int order = compare_kinds(left, right);
    return order ? order : rbl_compare_signed(((const entry *)left)->sample, ((const entry *)right)->sample);
}

/* A snapshot has one sample for each thread, at the thread's own index. */
static entry entry_of(const summary *state, uint32_t index, bool holds) {
    const rbl_profile *profile = state->page.profile;
    const rbl_sample *sample = &profile->samples.items[index];
    const rbl_thread *thread = &profile->threads.items[index];
    const rbl_thread *holder = rbl_snapshot_lock_holder(profile, thread);
    bool idle = sample->state == RBL_STATE_IDLE;
    if (idle && !thread->stuck) return (entry){.activity = SPARE, .sample = index};
    rbl_frame_id app = state->app_frames.stacks.items[sample->stack].app;
    return (entry){.activity = holds    ? HOLDS_LOCK
                               : holder ? WAITS_FOR_LOCK
                               : idle   ? BLOCKED
                                        : BUSY,
                   .state = sample->state,
                   .holder = holder ? (uint32_t)(holder - profile->threads.items) + 1 : 0,
                   .place = app ? app : rbl_stack_at(&profile->tables, sample->stack)->frame,
                   .leaf = idle ? rbl_stack_function(&profile->tables, sample->stack) : 0,
                   .sample = index};
}

static bool gather(summary *state) {
    const rbl_profile *profile = state->page.profile;
    bool *holds = calloc(profile->threads.len + 1, sizeof *holds);
    bool done = rbl_app_frames_find(&state->app_frames, &profile->tables) && holds &&
                RBL_VEC_EXTEND(&state->entries, profile->samples.len);
    for (size_t i = 0; done && i < profile->locks.waits.len; i++) holds[profile->locks.waits.items[i].holder] = true;
    for (uint32_t i = 0; done && i < state->entries.len; i++) state->entries.items[i] = entry_of(state, i, holds[i]);
    if (done) rbl_stable_sort(state->entries.items, state->entries.len, sizeof(entry), compare_entries);
    free(holds);
    return done;
}

static void put_names(const rbl_page *page, const entry *entries, size_t count, size_t limit) {
    for (size_t i = 0; i < count && i < limit; i++) {
        if (i) rbl_out_puts(page->out, ", ");
        rbl_page_thread(page, &page->profile->threads.items[entries[i].sample]);
    }
    if (count > limit) rbl_out_printf(page->out, " and %zu more", count - limit);
    rbl_out_char(page->out, '\n');
}

static void put_title(const rbl_page *page, const entry *entries, size_t count) {
    rbl_page_style(page, entries->activity == SPARE ? RBL_STYLE_FAINT : RBL_STYLE_HEADING);
    rbl_out_printf(page->out, "  %zu thread%s ", count, rbl_plural((int64_t)count));
    if (entries->holder) {
        rbl_out_puts(page->out, "waiting for a lock that ");
        rbl_page_thread(page, &page->profile->threads.items[entries->holder - 1]);
        rbl_out_puts(page->out, " holds");
    } else {
        rbl_out_puts(page->out, entries->activity == SPARE         ? "waiting for work"
                                : entries->state == RBL_STATE_IDLE ? "blocked"
                                                                   : rbl_state_phrase(entries->state));
    }
    if (entries->activity == HOLDS_LOCK) rbl_out_puts(page->out, ", and holding a lock that is waited for");
    rbl_page_style(page, RBL_STYLE_PLAIN);
    rbl_out_puts(page->out, ": ");
    put_names(page, entries, count, entries->activity == SPARE ? MAX_SPARE_NAMES : MAX_NAMES);
}

static void put_frame(const rbl_page *page, rbl_frame_id frame) {
    rbl_out_puts(page->out, "      ");
    rbl_page_frame(page, frame);
    rbl_out_char(page->out, '\n');
}

static bool is_app(const summary *state, rbl_stack_id id) {
    rbl_function_id function = rbl_stack_function(&state->page.profile->tables, id);
    return state->app_frames.origins.items[function].kind == RBL_CODE_ORIGIN_APP;
}

/* The leaf, the method that the app called, and the app's frames, in that order. Returns the length of `picked`, whose
 * first two may be 0. */
static size_t pick_frames(const summary *state, const entry *of, rbl_frame_id picked[2 + MAX_APP_FRAMES]) {
    const rbl_tables *tables = &state->page.profile->tables;
    rbl_stack_id id = state->page.profile->samples.items[of->sample].stack;
    size_t count = 2;
    picked[0] = picked[1] = 0;
    if (!state->app_frames.stacks.items[id].app) {
        for (; id && count < 2 + MAX_APP_FRAMES; id = rbl_stack_at(tables, id)->parent)
            picked[count++] = rbl_stack_at(tables, id)->frame;
        return count;
    }
    for (; !is_app(state, id); id = rbl_stack_at(tables, id)->parent)
        picked[picked[0] ? 1 : 0] = rbl_stack_at(tables, id)->frame;
    for (; id && count < 2 + MAX_APP_FRAMES; id = rbl_stack_at(tables, id)->parent) {
        rbl_frame_id frame = rbl_stack_at(tables, id)->frame;
        if (is_app(state, id) && frame != picked[count - 1]) picked[count++] = frame;
    }
    return count;
}

/* Only the frames that all of the entry's threads have are shown. */
static void put_frames(const summary *state, const entry *entries, size_t count) {
    rbl_frame_id shared[2 + MAX_APP_FRAMES];
    size_t len = pick_frames(state, entries, shared);
    for (size_t i = 1; i < count; i++) {
        rbl_frame_id other[2 + MAX_APP_FRAMES];
        size_t other_len = pick_frames(state, &entries[i], other);
        for (size_t at = 0; at < len; at++) {
            if (at < other_len && other[at] == shared[at]) continue;
            shared[at] = 0;
            if (at >= 2) len = at;
        }
    }
    for (size_t at = 0; at < len; at++) {
        if (shared[at]) put_frame(&state->page, shared[at]);
    }
}

bool rbl_snapshot_summary(const rbl_profile *profile, bool colour, rbl_out *out) {
    summary state = {.page = rbl_page_of(profile, out, colour)};
    bool done = gather(&state);
    if (done) rbl_snapshot_heading(&state.page);
    for (size_t first = 0, end = 0; done && first < state.entries.len; first = end) {
        const entry *entries = &state.entries.items[first];
        while (end < state.entries.len && compare_kinds(entries, &state.entries.items[end]) == 0) end++;
        put_title(&state.page, entries, end - first);
        if (entries->activity != SPARE) put_frames(&state, entries, end - first);
    }
    rbl_app_frames_free(&state.app_frames);
    RBL_VEC_FREE(&state.entries);
    return done;
}
