#include "profile/folding.h"

/* A log keeps this many bytes in memory for each sample of `fold_above`. */
enum { LOG_BYTES = 40 };

rbl_sample_log *rbl_profile_new_log(const rbl_profile *profile) {
    return rbl_sample_log_new(profile->fold_above ? profile->fold_above * LOG_BYTES : SIZE_MAX, RBL_TIES_AS_APPENDED);
}

static bool spill_spans(rbl_profile *profile) {
    if (!profile->span_log) {
        if (!profile->fold_above || profile->events.len <= profile->fold_above) return true;
        profile->span_log = rbl_sample_log_new(profile->fold_above * LOG_BYTES, RBL_TIES_LONGEST_FIRST);
        if (!profile->span_log) return false;
    }
    for (size_t i = 0; i < profile->events.len; i++) {
        rbl_sample sample = rbl_span_as_sample(&profile->events.items[i]);
        rbl_sample_log_append(profile->span_log, &sample);
    }
    RBL_VEC_FREE(&profile->events);
    return !rbl_sample_log_failed(profile->span_log);
}

static bool spill_samples(rbl_profile *profile) {
    bool begins = !profile->log;
    if (begins && (!profile->fold_above || profile->samples.len <= profile->fold_above)) return true;
    if (begins && !(profile->log = rbl_profile_new_log(profile))) return false;
    for (size_t i = 0; i < profile->samples.len; i++) rbl_sample_log_append(profile->log, &profile->samples.items[i]);
    profile->samples.len = 0;
    if (begins) RBL_VEC_FREE(&profile->samples);
    return !rbl_sample_log_failed(profile->log);
}

bool rbl_profile_spill(rbl_profile *profile) {
    return spill_samples(profile) && spill_spans(profile);
}

typedef struct {
    rbl_span_edit *edit;
    void *context;
} span_editor;

static bool edit_as_span(void *context, rbl_sample *sample) {
    const span_editor *editor = context;
    rbl_event span = rbl_sample_as_span(sample);
    bool kept = editor->edit(editor->context, &span);
    *sample = rbl_span_as_sample(&span);
    return kept;
}

bool rbl_profile_edit_spans(rbl_profile *profile, rbl_span_edit *edit, void *context) {
    size_t count = 0;
    for (size_t i = 0; i < profile->events.len; i++) {
        if (edit(context, &profile->events.items[i])) profile->events.items[count++] = profile->events.items[i];
    }
    profile->events.len = count;
    return rbl_sample_log_edit(&profile->span_log, edit_as_span, &(span_editor){edit, context});
}

bool rbl_profile_edit_samples(rbl_profile *profile, rbl_sample_edit *edit, void *context) {
    if (profile->log) return rbl_sample_log_edit(&profile->log, edit, context);
    size_t count = 0;
    for (size_t i = 0; i < profile->samples.len; i++) {
        if (!edit(context, &profile->samples.items[i])) continue;
        if (count < i) profile->samples.items[count] = profile->samples.items[i];
        count++;
    }
    profile->samples.len = count;
    return true;
}

/* A sample's CPU time counts only up to its length, and tables pass over samples without weight. Keeping such samples
 * apart lets them treat sums in the same way. */
enum { IN_REQUEST = 8, ON_ITS_THREAD = 16, EXCESS_CPU = 32, NO_WEIGHT = 64, NO_BYTES = 128 };

static void add_batch(rbl_sample_folder *folder) {
    uint32_t found[RBL_FOLD_BATCH] = {0};
    for (size_t i = 0; i < folder->pending; i++) {
        found[i] = rbl_map_get(&folder->index, folder->keys[i]);
        if (found[i]) __builtin_prefetch(&folder->sums.items[found[i] - 1].length);
        if (found[i]) __builtin_prefetch(&folder->sums.items[found[i] - 1].values[RBL_VALUES - 1]);
    }
    for (size_t i = 0; i < folder->pending && !folder->failed; i++) {
        const rbl_sample *sample = &folder->batch[i];
        if (!found[i]) found[i] = rbl_map_get(&folder->index, folder->keys[i]);
        if (!found[i]) {
            folder->failed = folder->sums.len == UINT32_MAX || !RBL_VEC_PUSH(&folder->sums, *sample) ||
                             !rbl_map_put(&folder->index, folder->keys[i], (uint32_t)folder->sums.len);
            continue;
        }
        rbl_sample *sum = &folder->sums.items[found[i] - 1];
        sum->length += sample->length;
        for (size_t value = 0; value < RBL_VALUES; value++) sum->values[value] += sample->values[value];
    }
    folder->pending = 0;
}

void rbl_sample_folder_add(rbl_sample_folder *folder, const rbl_sample *sample) {
    const rbl_request *request = sample->request ? &folder->profile->requests.items[sample->request - 1] : NULL;
    uint32_t flags = sample->state | (sample->values[RBL_VALUE_CPU] > sample->length ? EXCESS_CPU : 0) |
                     (rbl_sample_weight(sample, folder->profile->mode) ? 0 : NO_WEIGHT) |
                     (sample->values[RBL_VALUE_BYTES] ? 0 : NO_BYTES);
    if (request) flags |= IN_REQUEST | (request->thread == sample->thread ? ON_ITS_THREAD : 0);
    const uint64_t kind[] = {rbl_pair(flags, sample->labels), rbl_pair(sample->class_name, sample->holder),
                             request ? request->name : 0};
    const uint64_t *last = folder->kind ? rbl_pool_get(&folder->kinds, folder->kind, sizeof kind) : NULL;
    if (!last || last[0] != kind[0] || last[1] != kind[1] || last[2] != kind[2])
        folder->kind = rbl_pool_intern(&folder->kinds, kind, sizeof kind);
    folder->failed |= !folder->kind;
    folder->batch[folder->pending] = *sample;
    rbl_map_prefetch(&folder->index, folder->keys[folder->pending] = rbl_pair(folder->kind, rbl_whole_stack(sample)));
    if (++folder->pending == RBL_FOLD_BATCH) add_batch(folder);
}

bool rbl_sample_folder_finish(rbl_sample_folder *folder, rbl_sample_list *sums) {
    add_batch(folder);
    *sums = folder->sums;
    rbl_pool_free(&folder->kinds);
    rbl_map_free(&folder->index);
    return !folder->failed;
}

bool rbl_profile_fold(rbl_profile *profile) {
    if (!profile->log) return true;
    RBL_VEC_FREE(&profile->samples);
    rbl_sample_folder folder = {.profile = profile};
    rbl_sample_cursor cursor = rbl_timeline_cursor(profile, RBL_EVERY_THREAD);
    for (const rbl_sample *sample; !folder.failed && (sample = rbl_next_sample(&cursor));)
        rbl_sample_folder_add(&folder, sample);
    return rbl_sample_folder_finish(&folder, &profile->samples) && !rbl_profile_failed(profile);
}
