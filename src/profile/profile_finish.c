/* rbl_profile_finish: joins a process's segments, makes times relative, sorts the samples and names the threads. */
#include "base/hash_map.h"
#include "base/stable_sort.h"
#include "base/text.h"
#include "profile/folding.h"
#include "profile/gem_files.h"
#include "profile/generated_names.h"
#include "profile/lock_log.h"
#include "profile/requests.h"
#include "profile/stuck_threads.h"

#include <stdio.h>

static bool link_processes(rbl_profile *profile, rbl_ids *heads, bool *any) {
    rbl_map first = {0};
    bool done = RBL_VEC_EXTEND(heads, profile->processes.len);
    for (uint32_t i = 0; done && i < profile->processes.len; i++) {
        rbl_process *process = &profile->processes.items[i];
        rbl_string_id series = rbl_labels_find(&profile->tables, process->attributes, "series");
        uint32_t head = series ? rbl_map_get(&first, series) : 0;
        if (series && !head) done = rbl_map_put(&first, series, i + 1);
        heads->items[i] = head ? head - 1 : i;
        if (!head) continue;
        uint32_t origin = profile->processes.items[head - 1].execs_from;
        process->execs_from = origin ? origin : head;
        *any = true;
    }
    rbl_map_free(&first);
    return done;
}

static void absorb(rbl_thread *into, const rbl_thread *segment) {
    if (segment->start <= segment->end) {
        bool empty = into->end < into->start;
        into->start = empty ? segment->start : rbl_min(into->start, segment->start);
        into->end = empty ? segment->end : rbl_max(into->end, segment->end);
    }
    for (size_t i = 0; i < RBL_STATES; i++) into->states[i] += segment->states[i];
    if (segment->name) into->name = segment->name;
    if (segment->tid) into->tid = segment->tid;
}

static bool join_threads(rbl_profile *profile, const rbl_ids *heads, rbl_ids *moved) {
    rbl_map known = {0};
    uint32_t count = 0;
    bool done = RBL_VEC_EXTEND(moved, profile->threads.len);
    for (size_t i = 0; done && i < profile->threads.len; i++) {
        rbl_thread thread = profile->threads.items[i];
        uint64_t key = rbl_pair(heads->items[thread.process], thread.id);
        uint32_t found = rbl_map_get(&known, key);
        if (found) absorb(&profile->threads.items[found - 1], &thread);
        if (!found) profile->threads.items[count++] = thread;
        if (!found) done = rbl_map_put(&known, key, count);
        moved->items[i] = (found ? found : count) - 1;
    }
    if (done) profile->threads.len = count;
    rbl_map_free(&known);
    return done;
}

static bool join_waits(rbl_profile *profile, const rbl_ids *moved) {
    rbl_map known = {0};
    uint32_t count = 0;
    bool done = true;
    for (size_t i = 0; done && i < profile->waits.len; i++) {
        rbl_wait wait = profile->waits.items[i];
        wait.waiter = moved->items[wait.waiter];
        if (wait.holder != RBL_OTHER_HOLDERS) wait.holder = moved->items[wait.holder];
        uint32_t found = rbl_map_get(&known, rbl_pair(wait.waiter, wait.holder));
        if (found) profile->waits.items[found - 1].time += wait.time;
        if (!found) profile->waits.items[count++] = wait;
        if (!found) done = rbl_map_put(&known, rbl_pair(wait.waiter, wait.holder), count);
    }
    profile->waits.len = count;
    rbl_map_free(&known);
    return done;
}

/* Rotation cuts a process's recording into segments. Those with the same attribute "series" share their threads and
 * requests. */
static bool join_segments(rbl_profile *profile) {
    rbl_ids heads = {0};
    rbl_ids moved = {0};
    bool any = false;
    bool done = link_processes(profile, &heads, &any);
    if (done && any && profile->threads.len > 0)
        done = join_threads(profile, &heads, &moved) && join_waits(profile, &moved);
    if (done && profile->log) done = rbl_sample_log_close(profile->log, moved.items);
    if (done && profile->span_log) done = rbl_sample_log_close(profile->span_log, moved.items);
    for (size_t i = 0; done && moved.len && i < profile->samples.len; i++)
        profile->samples.items[i].thread = moved.items[profile->samples.items[i].thread];
    for (size_t i = 0; done && moved.len && i < profile->events.len; i++)
        profile->events.items[i].thread = moved.items[profile->events.items[i].thread];
    for (size_t i = 0; done && moved.len && i < profile->raises.len; i++)
        profile->raises.items[i].thread = moved.items[profile->raises.items[i].thread];
    for (size_t i = 0; done && moved.len && i < profile->peak_rows.len; i++)
        profile->peak_rows.items[i].thread = moved.items[profile->peak_rows.items[i].thread];
    for (size_t i = 0; done && moved.len && i < profile->locks.waits.len; i++) {
        rbl_lock_wait *wait = &profile->locks.waits.items[i];
        *wait = (rbl_lock_wait){wait->start, wait->length, moved.items[wait->waiter], moved.items[wait->holder]};
    }
    for (size_t i = 0; done && moved.len && i < profile->callee_weights.len; i++) {
        rbl_callee_weight *weight = &profile->callee_weights.items[i];
        if (weight->thread < moved.len) weight->thread = moved.items[weight->thread];
    }
    for (size_t i = 0; done && moved.len && i < profile->request_parts.len; i++) {
        rbl_request *request = &profile->request_parts.items[i].request;
        request->thread = moved.items[request->thread];
    }
    done = done && rbl_profile_join_requests(profile, &heads);
    RBL_VEC_FREE(&heads);
    RBL_VEC_FREE(&moved);
    return done;
}

static int compare_samples(const void *left, const void *right) {
    const rbl_sample *a = left;
    const rbl_sample *b = right;
    return a->thread != b->thread ? rbl_compare_signed(a->thread, b->thread) : rbl_compare_signed(a->start, b->start);
}

static int compare_events(const void *left, const void *right) {
    const rbl_event *a = left;
    const rbl_event *b = right;
    if (a->thread != b->thread) return rbl_compare_signed(a->thread, b->thread);
    return a->start != b->start ? rbl_compare_signed(a->start, b->start) : rbl_compare_signed(b->length, a->length);
}

static bool samples_are_sorted(const rbl_profile *profile) {
    for (size_t i = 1; i < profile->samples.len; i++) {
        if (compare_samples(&profile->samples.items[i - 1], &profile->samples.items[i]) > 0) return false;
    }
    return true;
}

/* A counting sort. Each thread's samples nearly always arrive in order, so no further sort is usually needed. */
static bool group_samples(rbl_profile *profile) {
    size_t count = profile->samples.len;
    size_t *next = calloc(profile->threads.len + 1, sizeof *next);
    rbl_sample *grouped = calloc(count, sizeof *grouped);
    if (next && grouped) {
        rbl_sample *samples = profile->samples.items;
        for (size_t i = 0; i < count; i++) next[samples[i].thread + 1]++;
        for (size_t i = 1; i < profile->threads.len; i++) next[i] += next[i - 1];
        for (size_t i = 0; i < count; i++) grouped[next[samples[i].thread]++] = samples[i];
        profile->samples.items = grouped;
        profile->samples.cap = count;
        grouped = samples;
    }
    bool done = next && grouped;
    free(next);
    free(grouped);
    return done;
}

/* Each stack's outermost function that is not native, or 0. */
static bool find_roots(const rbl_tables *tables, rbl_ids *roots) {
    if (!RBL_VEC_EXTEND(roots, (size_t)tables->stacks.last + 1)) return false;
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        rbl_function_id root = roots->items[rbl_stack_at(tables, id)->parent];
        rbl_function_id own = rbl_stack_function(tables, id);
        roots->items[id] = root || rbl_function_at(tables, own)->kind == RBL_KIND_NATIVE ? root : own;
    }
    return true;
}

static rbl_string_id place_of(rbl_tables *tables, rbl_function function) {
    char line[16];
    (void)snprintf(line, sizeof line, ":%d", (int)function.line);
    rbl_buf place = {0};
    rbl_text file = rbl_string_at(tables, function.file);
    rbl_buf_put(&place, file.bytes, file.len);
    rbl_buf_puts(&place, line);
    tables->failed |= place.failed;
    rbl_string_id id = rbl_intern_string(tables, rbl_buf_text(&place));
    rbl_buf_free(&place);
    return id;
}

/* The public API gives a block the first line of its method, and another tool's stacks may begin anywhere. */
static bool has_true_roots(const rbl_profile *profile, const rbl_thread *thread) {
    const rbl_tables *tables = &profile->tables;
    rbl_string_id walker = rbl_labels_find(tables, profile->processes.items[thread->process].attributes, "walker");
    return rbl_text_is(rbl_string_at(tables, walker), "layout");
}

/* The root of a thread's own fiber is the block that the thread was made with, whose place Thread#inspect shows. */
static bool place_threads(rbl_profile *profile) {
    rbl_ids roots = {0};
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        rbl_thread *thread = &profile->threads.items[i];
        if (thread->name || thread->main || !has_true_roots(profile, thread)) continue;
        if (!roots.len && !find_roots(&profile->tables, &roots)) return false;
        RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, i)) {
            rbl_function_id root = sample->fiber ? 0 : roots.items[sample->stack];
            if (!root || !rbl_function_at(&profile->tables, root)->file) continue;
            thread->place = place_of(&profile->tables, *rbl_function_at(&profile->tables, root));
            break;
        }
    }
    RBL_VEC_FREE(&roots);
    return true;
}

static void name_threads(rbl_profile *profile) {
    for (size_t i = 0; i < profile->threads.len; i++) {
        rbl_thread *thread = &profile->threads.items[i];
        char name[32] = "main";
        if (thread->name) continue;
        if (!thread->main) (void)snprintf(name, sizeof name, "thread-%u", (unsigned)thread->id);
        thread->name = rbl_intern_string(&profile->tables, rbl_text_of(name));
    }
}

static void rebase(rbl_profile *profile) {
    int64_t epoch = profile->processes.len ? INT64_MAX : 0;
    for (size_t i = 0; i < profile->processes.len; i++) epoch = rbl_min(epoch, profile->processes.items[i].start);
    profile->epoch = epoch;
    for (size_t i = 0; i < profile->threads.len; i++) {
        rbl_thread *thread = &profile->threads.items[i];
        if (thread->end < thread->start) thread->start = thread->end = profile->processes.items[thread->process].start;
        thread->start -= epoch;
        thread->end -= epoch;
    }
    for (size_t i = 0; i < profile->processes.len; i++) {
        profile->processes.items[i].start -= epoch;
        profile->processes.items[i].end -= epoch;
    }
    for (size_t i = 0; i < profile->tallies.len; i++) {
        profile->tallies.items[i].start -= epoch;
        profile->tallies.items[i].end -= epoch;
    }
    for (size_t i = 0; i < profile->memory.len; i++) profile->memory.items[i].time -= epoch;
    for (size_t i = 0; i < profile->samples.len; i++) profile->samples.items[i].start -= epoch;
    if (profile->log) rbl_sample_log_shift(profile->log, -epoch);
    if (profile->span_log) rbl_sample_log_shift(profile->span_log, -epoch);
    for (size_t i = 0; i < profile->peak_rows.len; i++) profile->peak_rows.items[i].time -= epoch;
    for (size_t i = 0; i < profile->events.len; i++) profile->events.items[i].start -= epoch;
    for (size_t i = 0; i < profile->requests.len; i++) profile->requests.items[i].start -= epoch;
    for (size_t i = 0; i < profile->raises.len; i++) {
        profile->raises.items[i].start -= epoch;
        profile->raises.items[i].end -= epoch;
    }
}

bool rbl_profile_finish(rbl_profile *profile) {
    if (!rbl_profile_spill(profile) || !join_segments(profile) || !rbl_profile_normalize_names(profile) ||
        !rbl_find_gem_files(&profile->tables))
        return false;
    rebase(profile);
    if (!samples_are_sorted(profile) && (!group_samples(profile) || !samples_are_sorted(profile))) {
        rbl_stable_sort(profile->samples.items, profile->samples.len, sizeof(rbl_sample), compare_samples);
    }
    rbl_stable_sort(profile->events.items, profile->events.len, sizeof(rbl_event), compare_events);
    if (!place_threads(profile)) return false;
    name_threads(profile);
    if (!rbl_lock_log_finish(profile) || !rbl_profile_find_stuck(profile, 0, INT64_MAX)) return false;
    profile->duration = rbl_profile_covered(profile, 0, INT64_MAX);
    return profile->duration >= 0 && !profile->tables.failed && !rbl_profile_failed(profile);
}
