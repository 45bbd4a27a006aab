#include "analysis/holder_totals.h"

#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"

enum { LEAST_SERVING_ONE_IN = 10 };

rbl_holder rbl_holder_of(const rbl_tables *tables, rbl_string_id id) {
    rbl_text text = rbl_string_at(tables, id);
    size_t end = text.len;
    while (end > 0 && text.bytes[end - 1] != RBL_HOLDER_SEPARATOR) end--;
    return (rbl_holder){{text.bytes, end}, (int64_t)rbl_text_count(rbl_text_after(text, end), RBL_MAX_SUM)};
}

typedef struct {
    const rbl_tables *tables;
    rbl_holders *holders;
    int64_t serving, end;
    rbl_strings steps;
    rbl_map chain_of_holder, chain_index, pair_index;
    RBL_VEC(rbl_holding) pairs; /* of a site and a chain */
} holder_sums;

static bool add_to(const holder_sums *state, rbl_holding *sum, const rbl_sample *sample) {
    if (!sum) return false;
    if (sum->holder != sample->holder &&
        rbl_holder_of(state->tables, sample->holder).length > rbl_holder_of(state->tables, sum->holder).length)
        sum->holder = sample->holder;
    sum->objects += sample->values[RBL_VALUE_OBJECTS];
    sum->bytes += sample->values[RBL_VALUE_BYTES];
    return true;
}

static bool add(holder_sums *state, const rbl_sample *sample, rbl_frame_id frame) {
    rbl_holders *holders = state->holders;
    uint64_t key = rbl_pair(frame, sample->class_name);
    rbl_site_holders *site = RBL_VEC_FIND_OR_ADD(&holders->sites, &holders->site_index, key, (rbl_site_holders){0});
    if (!site) return false;
    if (!sample->values[RBL_VALUE_OBJECTS]) site->grown += sample->values[RBL_VALUE_BYTES];
    if (sample->start >= state->serving) {
        int64_t period = (sample->start - state->serving) / ((state->end - state->serving) / RBL_OBJECT_PERIODS + 1);
        site->serving_periods |= 1U << rbl_min(period, RBL_OBJECT_PERIODS - 1);
        site->serving_bytes += sample->values[RBL_VALUE_BYTES];
        holders->serving_bytes += sample->values[RBL_VALUE_BYTES];
    }
    uint32_t chain = rbl_map_get(&state->chain_of_holder, sample->holder);
    if (!chain) {
        chain = rbl_strings_intern(&state->steps, rbl_holder_of(state->tables, sample->holder).steps);
        if (!chain) return !state->steps.failed;
        if (!rbl_map_put(&state->chain_of_holder, sample->holder, chain)) return false;
    }
    rbl_holding empty = {.holder = sample->holder, .site = (uint32_t)(site - holders->sites.items)};
    key = rbl_pair(empty.site, chain);
    return add_to(state, RBL_VEC_FIND_OR_ADD(&holders->chains, &state->chain_index, chain, empty), sample) &&
           add_to(state, RBL_VEC_FIND_OR_ADD(&state->pairs, &state->pair_index, key, empty), sample);
}

static int by_bytes(const void *left, const void *right) {
    const rbl_holding *a = left;
    const rbl_holding *b = right;
    return a->bytes != b->bytes ? rbl_compare_signed(b->bytes, a->bytes) : rbl_compare(a->holder, b->holder);
}

/* Times are exact to a 200th of a recording, so a very short part of it cannot be split into periods. */
static int64_t first_request(const rbl_profile *profile) {
    int64_t end = rbl_profile_end(profile);
    int64_t first = INT64_MAX;
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (sample->start < first && (rbl_labels_find(&profile->tables, sample->labels, "route") ||
                                      rbl_labels_find(&profile->tables, sample->labels, "job")))
            first = sample->start;
    }
    return first <= end - profile->duration / LEAST_SERVING_ONE_IN ? first : INT64_MAX;
}

bool rbl_total_holders(const rbl_profile *profile, rbl_holders *holders) {
    if (profile->mode != RBL_MODE_RETAINED) return true;
    rbl_app_frames app_frames = {0};
    holder_sums state = {.tables = &profile->tables,
                         .holders = holders,
                         .serving = first_request(profile),
                         .end = rbl_profile_end(profile)};
    bool done = rbl_app_frames_find(&app_frames, &profile->tables);
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (!done) break;
        done = add(&state, sample, rbl_site_frame(&profile->tables, &app_frames, sample->stack));
    }
    for (size_t i = 0; done && i < state.pairs.len; i++) {
        rbl_holding *largest = &holders->sites.items[state.pairs.items[i].site].largest;
        if (state.pairs.items[i].bytes > largest->bytes) *largest = state.pairs.items[i];
    }
    rbl_stable_sort(holders->chains.items, holders->chains.len, sizeof(rbl_holding), by_bytes);
    rbl_app_frames_free(&app_frames);
    rbl_strings_free(&state.steps);
    rbl_map_free(&state.chain_of_holder);
    rbl_map_free(&state.chain_index);
    rbl_map_free(&state.pair_index);
    RBL_VEC_FREE(&state.pairs);
    return done;
}

rbl_site_holders rbl_holders_of_site(const rbl_holders *holders, const rbl_object_row *site) {
    uint32_t found = rbl_map_get(&holders->site_index, rbl_pair(site->owner, site->class_name));
    return found ? holders->sites.items[found - 1] : (rbl_site_holders){0};
}

void rbl_holders_free(rbl_holders *holders) {
    RBL_VEC_FREE(&holders->chains);
    RBL_VEC_FREE(&holders->sites);
    rbl_map_free(&holders->site_index);
}

rbl_walk_summary rbl_total_walks(const rbl_profile *profile) {
    rbl_walk_summary total = {0};
    for (size_t i = 0; i < profile->processes.len; i++) {
        rbl_walk_summary walk = profile->processes.items[i].walk;
        walk.longest_pause = total.longest_pause = rbl_max(walk.longest_pause, total.longest_pause);
        if (walk.end != total.end ? walk.end > total.end : walk.pause > total.pause) total = walk;
    }
    return total;
}
