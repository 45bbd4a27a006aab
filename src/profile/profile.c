#include "profile/profile.h"

#include "base/error.h"
#include "base/stable_sort.h"
#include "base/text.h"
#include "profile/code_origin.h"

#include <stdarg.h>
#include <stdio.h>

/* Starting and exiting do not make a thread busy: it is idle if its CPU time is at most 1/IDLE_TOLERANCE of its idle
 * time. */
enum { IDLE_TOLERANCE = 1000 };

static int compare_processes(const void *left, const void *right) {
    return rbl_compare_signed(((const rbl_process *)left)->start, ((const rbl_process *)right)->start);
}

int64_t rbl_profile_covered(const rbl_profile *profile, int64_t from, int64_t to) {
    size_t count = profile->processes.len;
    if (count == 0) return 0;
    rbl_process *sorted = malloc(count * sizeof *sorted);
    if (!sorted) return -1;
    memcpy(sorted, profile->processes.items, count * sizeof *sorted);
    rbl_stable_sort(sorted, count, sizeof *sorted, compare_processes);

    int64_t covered = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t start = rbl_max(sorted[i].start, from);
        int64_t end = rbl_min(sorted[i].end, to);
        if (end <= start) continue;
        covered += end - start;
        from = end;
    }
    free(sorted);
    return covered;
}

static bool add_loss(rbl_profile *profile, rbl_string_id reason, int64_t ticks) {
    for (size_t i = 0; i < profile->lost.len; i++) {
        if (profile->lost.items[i].reason != reason) continue;
        profile->lost.items[i].ticks += ticks;
        return true;
    }
    return RBL_VEC_PUSH(&profile->lost, ((rbl_loss){reason, ticks}));
}

bool rbl_profile_count(rbl_profile *profile, const rbl_tally *tally) {
    profile->processes.items[tally->process].cost += tally->cost;
    rbl_throttling *throttling = &profile->processes.items[tally->process].throttling;
    throttling->periods += tally->throttling.periods;
    throttling->stopped += tally->throttling.stopped;
    throttling->time += tally->throttling.time;
    profile->expected += tally->expected;
    profile->recorded += tally->recorded;
    return tally->loss.ticks == 0 || add_loss(profile, tally->loss.reason, tally->loss.ticks);
}

void rbl_profile_warn(rbl_profile *profile, const char *format, ...) {
    char message[RBL_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    rbl_string_id warning = rbl_intern_string(&profile->tables, rbl_text_of(message));
    if (!RBL_VEC_PUSH(&profile->warnings, warning)) profile->tables.failed = true;
}

rbl_string_id rbl_labels_find(const rbl_tables *tables, rbl_labels_id labels, const char *key) {
    for (; labels; labels = rbl_label_at(tables, labels)->rest) {
        const rbl_label *label = rbl_label_at(tables, labels);
        if (rbl_text_is(rbl_string_at(tables, label->key), key)) return label->value;
    }
    return 0;
}

rbl_text rbl_profile_attribute(const rbl_profile *profile, const char *key) {
    rbl_string_id value = 0;
    for (size_t i = 0; !value && i < profile->processes.len; i++) {
        value = rbl_labels_find(&profile->tables, profile->processes.items[i].attributes, key);
    }
    return rbl_string_at(&profile->tables, value);
}

bool rbl_profile_has_attribute(const rbl_profile *profile, const char *key, const char *value) {
    for (size_t i = 0; i < profile->processes.len; i++) {
        rbl_string_id attribute = rbl_labels_find(&profile->tables, profile->processes.items[i].attributes, key);
        if (rbl_text_is(rbl_string_at(&profile->tables, attribute), value)) return true;
    }
    return false;
}

static size_t first_sample_from(const rbl_profile *profile, uint64_t thread) {
    size_t low = 0;
    size_t high = profile->samples.len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (profile->samples.items[middle].thread < thread) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

rbl_samples rbl_profile_samples_of(const rbl_profile *profile, uint32_t thread) {
    if (thread == RBL_EVERY_THREAD) return (rbl_samples){profile->samples.items, profile->samples.len};
    size_t first = first_sample_from(profile, thread);
    size_t len = first_sample_from(profile, (uint64_t)thread + 1) - first;
    return (rbl_samples){len ? profile->samples.items + first : NULL, len};
}

rbl_sample_cursor rbl_timeline_cursor(const rbl_profile *profile, uint32_t thread) {
    if (!profile->log) {
        rbl_samples samples = rbl_profile_samples_of(profile, thread);
        return (rbl_sample_cursor){.items = samples.items, .len = samples.len};
    }
    rbl_sample_cursor cursor = rbl_sample_log_cursor(profile->log, thread);
    cursor.short_stacks = profile->short_stacks;
    return cursor;
}

rbl_text rbl_thread_short_place(const rbl_profile *profile, const rbl_thread *thread) {
    rbl_text place = rbl_string_at(&profile->tables, thread->place);
    size_t start = place.len;
    while (start > 0 && place.bytes[start - 1] != '/') start--;
    return (rbl_text){place.bytes + start, place.len - start};
}

bool rbl_thread_is_own(const rbl_profile *profile, const rbl_thread *thread) {
    return rbl_text_is(rbl_string_at(&profile->tables, thread->name), "rblens");
}

int64_t rbl_thread_busy(const rbl_thread *thread) {
    return thread->states[RBL_STATE_RUNNING] + thread->states[RBL_STATE_NATIVE] + thread->states[RBL_STATE_GC];
}

int64_t rbl_thread_time(const rbl_thread *thread) {
    return rbl_thread_busy(thread) + thread->states[RBL_STATE_WAITING] + thread->states[RBL_STATE_IDLE];
}

int64_t rbl_profile_every(const rbl_profile *profile) {
    rbl_text attribute = rbl_profile_attribute(profile, "every");
    double every = 0;
    return rbl_text_number(&attribute, &every) && every >= 1 && every <= INT32_MAX ? (int64_t)every : 0;
}

/* Threads have no states in the memory modes. */
static uint32_t find_most_objects(const rbl_profile *profile) {
    uint32_t best = 0;
    int64_t most = 0;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        int64_t sum = 0;
        RBL_FOR_EACH_SAMPLE (sample, rbl_sum_cursor(profile, i)) sum += sample->values[RBL_VALUE_OBJECTS];
        if (sum > most) best = i;
        most = rbl_max(most, sum);
    }
    return best;
}

static bool leads(const rbl_thread *thread, const rbl_thread *other) {
    if (thread->focus != other->focus) return thread->focus;
    int64_t lead = rbl_thread_busy(thread) - rbl_thread_busy(other);
    return lead ? lead > 0 : rbl_thread_time(thread) > rbl_thread_time(other);
}

uint32_t rbl_profile_focus(const rbl_profile *profile) {
    uint32_t best = 0;
    for (uint32_t i = 1; i < profile->threads.len; i++) {
        if (leads(&profile->threads.items[i], &profile->threads.items[best])) best = i;
    }
    return rbl_mode_counts_objects(profile->mode) && !profile->threads.items[best].focus ? find_most_objects(profile)
                                                                                         : best;
}

bool rbl_thread_only_waited(const rbl_thread *thread) {
    int64_t idle = thread->states[RBL_STATE_IDLE];
    if (thread->was_busy) return false;
    return idle > 0 && rbl_thread_busy(thread) <= idle / IDLE_TOLERANCE &&
           thread->states[RBL_STATE_WAITING] <= idle / 10;
}

rbl_status rbl_profile_check(const rbl_profile *profile, rbl_status status, rbl_error *error) {
    if (status != RBL_OK || !rbl_profile_failed(profile)) return status;
    return rbl_fail(error, RBL_IO, "cannot read the samples back: memory ran out, or a file in TMPDIR is unreadable.");
}

void rbl_profile_free(rbl_profile *profile) {
    rbl_tables_free(&profile->tables);
    RBL_VEC_FREE(&profile->processes);
    RBL_VEC_FREE(&profile->threads);
    RBL_VEC_FREE(&profile->samples);
    RBL_VEC_FREE(&profile->events);
    RBL_VEC_FREE(&profile->requests);
    RBL_VEC_FREE(&profile->request_parts);
    RBL_VEC_FREE(&profile->raises);
    RBL_VEC_FREE(&profile->lost);
    RBL_VEC_FREE(&profile->tallies);
    RBL_VEC_FREE(&profile->memory);
    RBL_VEC_FREE(&profile->warnings);
    RBL_VEC_FREE(&profile->waits);
    RBL_VEC_FREE(&profile->locks.waits);
    RBL_VEC_FREE(&profile->locks.threads);
    RBL_VEC_FREE(&profile->locks.holds);
    RBL_VEC_FREE(&profile->peak_rows);
    RBL_VEC_FREE(&profile->fingerprints);
    RBL_VEC_FREE(&profile->callee_weights);
    RBL_VEC_FREE(&profile->hidden_threads);
    rbl_text_log_free(&profile->request_ids);
    rbl_sample_log_free(profile->log);
    rbl_sample_log_free(profile->span_log);
    rbl_sample_log_free(profile->hidden_holds);
    free(profile->short_stacks);
    free(profile->whole_samples);
    free(profile->whole_raises);
    profile->whole_samples = NULL;
    profile->whole_raises = NULL;
    *profile = (rbl_profile){0};
}

rbl_profile rbl_profile_by_bytes(const rbl_profile *profile) {
    rbl_profile view = *profile;
    for (size_t i = 0; rbl_mode_counts_objects(view.mode) && !view.by_bytes && i < view.samples.len; i++)
        view.by_bytes = view.samples.items[i].values[RBL_VALUE_BYTES] > 0;
    return view;
}

rbl_text rbl_short_path(const rbl_profile *profile, rbl_string_id file) {
    rbl_text path = rbl_string_at(&profile->tables, file);
    size_t start = rbl_code_origin_of_path(path).start;
    if (start && !rbl_text_starts(path, "(")) return rbl_text_after(path, start);
    rbl_text directory = rbl_profile_attribute(profile, "directory");
    bool under = directory.len > 1 && path.len > directory.len + 1 && path.bytes[directory.len] == '/' &&
                 memcmp(path.bytes, directory.bytes, directory.len) == 0;
    return rbl_text_after(path, under ? directory.len + 1 : 0);
}

bool rbl_has_several_pids(const rbl_profile *profile) {
    for (size_t i = 1; i < profile->processes.len; i++) {
        if (profile->processes.items[i].pid != profile->processes.items[0].pid) return true;
    }
    return false;
}

int64_t rbl_profile_end(const rbl_profile *profile) {
    int64_t end = 0;
    for (size_t i = 0; i < profile->processes.len; i++) end = rbl_max(end, profile->processes.items[i].end);
    return end;
}
