#include "analysis/gvl_blame.h"

#include "analysis/app_frames.h"

/* A waiter's samples, from the first that ends after the last hold. */
typedef struct {
    rbl_sample_cursor rest;
    rbl_sample first;
    bool has_first;
} waits;

static int64_t waited_in(const rbl_sample *sample, const rbl_sample *hold) {
    int64_t end = rbl_min(sample->start + sample->length, hold->start + hold->length);
    return sample->state == RBL_STATE_WAITING ? rbl_max(end - rbl_max(sample->start, hold->start), 0) : 0;
}

static void advance(waits *waiter) {
    const rbl_sample *next = rbl_next_sample(&waiter->rest);
    waiter->has_first = next != NULL;
    if (next) waiter->first = *next;
}

/* How much of `hold` the waiter spent waiting for the GVL. Holds must come in order of time. */
static int64_t waited_during(waits *waiter, const rbl_sample *hold) {
    int64_t waited = 0;
    for (; waiter->has_first; advance(waiter)) {
        waited += waited_in(&waiter->first, hold);
        if (waiter->first.start + waiter->first.length > hold->start + hold->length) break;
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
    uint32_t thread = index_of(profile, holder);
    const rbl_sample_cursor lists[] = {rbl_timeline_cursor(profile, thread),
                                       rbl_sample_log_cursor(profile->hidden_holds, thread)};
    rbl_weight_map map = {0};
    for (size_t list = 0; list < RBL_COUNT(lists); list++) {
        waits waiting = {.rest = rbl_timeline_cursor(profile, index_of(profile, waiter))};
        advance(&waiting);
        RBL_FOR_EACH_SAMPLE (hold, lists[list]) {
            if (rbl_state_holds_gvl((rbl_state)hold->state))
                rbl_weight_map_add(&map, hold->labels, waited_during(&waiting, hold));
        }
    }
    return (rbl_labels_id)rbl_weight_map_take_max(&map).key;
}
