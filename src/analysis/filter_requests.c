#include "analysis/filter_requests.h"

#include "base/stable_sort.h"
#include "profile/folding.h"
#include "profile/requests.h"

#include <math.h>

typedef struct {
    int64_t length;
    uint32_t request;
} ranked;

static int slowest_first(const void *left, const void *right) {
    const ranked *a = left;
    const ranked *b = right;
    return a->length != b->length ? rbl_compare_signed(b->length, a->length)
                                  : rbl_compare_signed(a->request, b->request);
}

static size_t wanted_of(rbl_slowest slowest, size_t count) {
    if (slowest.count) return (size_t)rbl_min(slowest.count, (int64_t)count);
    /* The margin keeps a rounding error from adding a request. */
    return (size_t)rbl_clamp((int64_t)ceil(slowest.percent * (double)count / 100 - 1e-9), 1, (int64_t)count);
}

/* Merges the holds that are hidden now with those that other filters hid, so that they stay in order. */
typedef struct {
    const uint32_t *kept;
    rbl_sample_log *hidden;
    rbl_sample_cursor earlier;
    const rbl_sample *next; /* of `earlier` */
} hider;

/* NULL is after all. */
static void copy_holds_until(hider *state, const rbl_sample *until) {
    for (; state->next; state->next = rbl_next_sample(&state->earlier)) {
        const rbl_sample *hold = state->next;
        if (until && (hold->thread == until->thread ? hold->start > until->start : hold->thread > until->thread))
            return;
        rbl_sample_log_append(state->hidden, hold);
    }
}

static bool is_kept(void *context, rbl_sample *sample) {
    hider *state = context;
    if (state->kept[sample->request]) return true;
    if (!rbl_state_holds_gvl((rbl_state)sample->state)) return false;
    copy_holds_until(state, sample);
    rbl_sample_log_append(state->hidden, sample);
    return false;
}

static bool keep_samples(rbl_profile *profile, const uint32_t *kept) {
    hider state = {kept, rbl_profile_new_log(profile),
                   .earlier = rbl_sample_log_cursor(profile->hidden_holds, RBL_EVERY_THREAD)};
    if (!state.hidden) return false;
    state.next = rbl_next_sample(&state.earlier);
    bool done = rbl_profile_edit_samples(profile, is_kept, &state);
    copy_holds_until(&state, NULL);
    done = done && !rbl_profile_failed(profile);
    rbl_sample_log_free(profile->hidden_holds);
    profile->hidden_holds = state.hidden;
    return rbl_sample_log_close(state.hidden, NULL) && done;
}

static bool is_span_kept(void *kept, rbl_event *span) {
    return ((const uint32_t *)kept)[span->request];
}

static bool keep_work(rbl_profile *profile, uint32_t *kept) {
    size_t count = 0;
    for (size_t i = 0; i < profile->raises.len; i++) {
        if (kept[profile->raises.items[i].request]) profile->raises.items[count++] = profile->raises.items[i];
    }
    profile->raises.len = count;
    return keep_samples(profile, kept) && rbl_profile_edit_spans(profile, is_span_kept, kept);
}

static rbl_status fail_without_requests(const rbl_profile *profile, bool had_any, rbl_error *error) {
    if (profile->requests.len > 0) {
        return rbl_fail(error, RBL_USAGE,
                        "--slowest needs requests or jobs that began and ended in the time that is read, and none did. "
                        "Record for longer, or widen --from and --to.");
    }
    if (had_any)
        return rbl_fail(error, RBL_USAGE, "--slowest finds no request or job that passes the filters. Leave one out.");
    return rbl_fail(error, RBL_USAGE,
                    "--slowest needs requests or jobs, and this profile has none. Record a server or a worker with "
                    "'rblens record -- COMMAND' or RbLens.continuous, or leave it out.");
}

rbl_status rbl_keep_slowest(rbl_profile *profile, rbl_slowest slowest, bool had_any, rbl_error *error) {
    ranked *whole = calloc(profile->requests.len + 1, sizeof *whole);
    uint32_t *kept = calloc(profile->requests.len + 1, sizeof *kept);
    bool done = whole && kept;
    size_t count = 0;
    for (uint32_t i = 0; done && i < profile->requests.len; i++) {
        if (profile->requests.items[i].whole) whole[count++] = (ranked){profile->requests.items[i].length, i + 1};
    }
    if (count > 0) {
        rbl_stable_sort(whole, count, sizeof *whole, slowest_first);
        for (size_t i = wanted_of(slowest, count); i-- > 0;) kept[whole[i].request] = 1;
        for (size_t i = 0; i < profile->requests.len; i++) kept[i + 1] |= kept[profile->requests.items[i].outer];
        done = keep_work(profile, kept) && rbl_profile_keep_requests(profile, kept);
    }
    free(whole);
    free(kept);
    if (!done) return rbl_fail_memory(error);
    return count > 0 ? RBL_OK : fail_without_requests(profile, had_any, error);
}

uint32_t *rbl_threads_of_requests(const rbl_profile *profile, bool all) {
    uint32_t *threads = calloc(profile->requests.len + 1, sizeof *threads);
    if (!threads) return NULL;
    for (size_t i = 0; all && i < profile->raises.len; i++)
        threads[profile->raises.items[i].request] = profile->raises.items[i].thread + 1;
    if (all) {
        RBL_FOR_EACH_SPAN (span, profile) threads[span->request] = span->thread + 1;
    }
    if (profile->requests.len == 0) return threads;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD))
        threads[sample->request] = sample->thread + 1;
    return threads;
}
