#include "analysis/redaction.h"

#include "base/text.h"

typedef struct {
    rbl_profile *profile;
    rbl_string_id name;
    rbl_stack_id stack;
    RBL_VEC(bool) stacks, labels, threads; /* those of the remaining work */
} redaction;

static void mark_remaining(redaction *state) {
    const rbl_profile *profile = state->profile;
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        state->stacks.items[sample->stack] = state->stacks.items[rbl_whole_stack(sample)] = true;
        state->labels.items[sample->labels] = true;
    }
    for (uint32_t i = 0; i < profile->threads.len; i++) state->threads.items[i] = rbl_profile_has_samples(profile, i);
    RBL_FOR_EACH_SPAN (span, profile) state->threads.items[span->thread] = true;
    for (size_t i = 0; i < profile->requests.len; i++) state->threads.items[profile->requests.items[i].thread] = true;
}

static bool redact_hold(void *context, rbl_sample *hold) {
    const redaction *state = context;
    if (!state->stacks.items[hold->stack]) hold->stack = state->stack;
    if (!state->labels.items[hold->labels]) hold->labels = 0;
    return true;
}

static void redact_thread(const redaction *state, rbl_thread *thread) {
    thread->name = state->name;
    thread->place = 0;
}

static void redact_threads(const redaction *state) {
    rbl_profile *profile = state->profile;
    rbl_lock_log *locks = &profile->locks;
    for (size_t i = 0; i < profile->hidden_threads.len; i++) redact_thread(state, &profile->hidden_threads.items[i]);
    for (size_t i = 0; i < locks->threads.len; i++) redact_thread(state, &locks->threads.items[i]);
    for (size_t i = 0; i < profile->threads.len; i++) {
        rbl_thread *thread = &profile->threads.items[i];
        if (!state->threads.items[i]) redact_thread(state, thread);
        if (locks->threads.len == 0) continue;
        locks->threads.items[thread->unfiltered].name = thread->name;
        locks->threads.items[thread->unfiltered].place = thread->place;
    }
}

/* The warning that --thread matches nothing lists the threads. */
static void redact_warnings(rbl_profile *profile) {
    size_t count = 0;
    for (size_t i = 0; i < profile->warnings.len; i++) {
        rbl_string_id warning = profile->warnings.items[i];
        if (!rbl_text_starts(rbl_string_at(&profile->tables, warning), "--thread "))
            profile->warnings.items[count++] = warning;
    }
    profile->warnings.len = count;
}

bool rbl_profile_redact(rbl_profile *profile) {
    if (!profile->filtered) return true;
    rbl_tables *tables = &profile->tables;
    redaction state = {.profile = profile, .name = rbl_intern_string(tables, rbl_text_of(RBL_NAME_FILTERED))};
    state.stack = rbl_intern_stack(tables, 0, rbl_intern_named_frame(tables, RBL_NAME_FILTERED, RBL_KIND_RUBY));
    bool done = !tables->failed && RBL_VEC_EXTEND(&state.stacks, (size_t)tables->stacks.last + 1) &&
                RBL_VEC_EXTEND(&state.labels, (size_t)tables->labels.last + 1) &&
                RBL_VEC_EXTEND(&state.threads, profile->threads.len + 1);
    if (done) {
        mark_remaining(&state);
        done = rbl_sample_log_edit(&profile->hidden_holds, redact_hold, &state);
        for (size_t i = 0; i < profile->locks.holds.len; i++) (void)redact_hold(&state, &profile->locks.holds.items[i]);
        redact_threads(&state);
        redact_warnings(profile);
    }
    RBL_VEC_FREE(&state.stacks);
    RBL_VEC_FREE(&state.labels);
    RBL_VEC_FREE(&state.threads);
    return done;
}
