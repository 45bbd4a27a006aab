#include "analysis/gvl_blame.h"

#include "analysis/app_frames.h"

/* How much of `hold` the waiter spent waiting for the GVL. The waiter's samples are in order of time. */
static int64_t waited_during(rbl_samples waiter, const rbl_sample *hold) {
    size_t at = 0;
    for (size_t end = waiter.len; at < end;) {
        size_t middle = at + (end - at) / 2;
        bool before = waiter.items[middle].start + waiter.items[middle].length <= hold->start;
        if (before) at = middle + 1;
        if (!before) end = middle;
    }
    int64_t waited = 0;
    int64_t end = hold->start + hold->length;
    for (; at < waiter.len && waiter.items[at].start < end; at++) {
        const rbl_sample *sample = &waiter.items[at];
        if (sample->state == RBL_STATE_WAITING)
            waited += rbl_min(sample->start + sample->length, end) - rbl_max(sample->start, hold->start);
    }
    return waited;
}

static uint32_t index_of(const rbl_profile *profile, const rbl_thread *thread) {
    for (uint32_t i = 0; i < profile->hidden_threads.len; i++) {
        if (thread == &profile->hidden_threads.items[i]) return (uint32_t)profile->threads.len + i;
    }
    return (uint32_t)(thread - profile->threads.items);
}

rbl_labels_id rbl_gvl_holder_labels(const rbl_profile *profile, const rbl_thread *waiter, const rbl_thread *holder) {
    rbl_samples waits = rbl_profile_samples_of(profile, index_of(profile, waiter));
    uint32_t thread = index_of(profile, holder);
    const rbl_samples lists[] = {rbl_profile_samples_of(profile, thread),
                                 {profile->hidden_holds.items, profile->hidden_holds.len}};
    rbl_weight_map map = {0};
    for (size_t list = 0; list < RBL_COUNT(lists); list++) {
        for (size_t i = 0; i < lists[list].len; i++) {
            const rbl_sample *hold = &lists[list].items[i];
            if (hold->thread == thread && rbl_state_holds_gvl((rbl_state)hold->state))
                rbl_weight_map_add(&map, hold->labels, waited_during(waits, hold));
        }
    }
    return (rbl_labels_id)rbl_weight_map_take_max(&map).key;
}
