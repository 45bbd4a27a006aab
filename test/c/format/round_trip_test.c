/* Whatever the encoder is given, the reader gives back. */
#include "support/check.h"
#include "support/model.h"

#include <stdio.h>

enum { SEEDS = 200, STEPS = 400 };

static bool same_string(const model *truth, rbl_string_id written, const rbl_profile *profile, rbl_string_id read) {
    rbl_text a = rbl_string_at(&truth->tables, written);
    rbl_text b = rbl_string_at(&profile->tables, read);
    return a.len == b.len && memcmp(a.bytes, b.bytes, a.len) == 0;
}

/* The index in the profile of the model's thread `number`. */
static uint32_t thread_index(const rbl_profile *profile, uint32_t number) {
    uint32_t at = 0;
    while (at + 1 < profile->threads.len && profile->threads.items[at].tid != 1000 + number) at++;
    return at;
}

static int64_t shift(const model *truth, const rbl_profile *profile, uint32_t number) {
    return truth->processes[number / MODEL_THREADS].origin.epoch - profile->epoch;
}

static uint32_t number_of(const rbl_profile *profile, uint32_t request) {
    if (!request) return 0;
    return (uint32_t)rbl_text_count(rbl_string_at(&profile->tables, profile->requests.items[request - 1].id),
                                    UINT32_MAX);
}

static void compare_requests(const model *truth, rbl_profile *profile) {
    if (!CHECK_INT(profile->requests.len, truth->requests.len)) return;
    for (uint32_t i = 0; i < profile->requests.len; i++) {
        const rbl_request *read = &profile->requests.items[i];
        if (!CHECK(number_of(profile, i + 1) - 1 < truth->requests.len)) return;
        const rbl_request_record *written = &truth->requests.items[number_of(profile, i + 1) - 1];
        CHECK_INT(read->thread, thread_index(profile, written->thread));
        CHECK_INT(read->start, rbl_max(written->start, 0) + shift(truth, profile, written->thread));
        CHECK_INT(read->whole, written->ended && written->start >= 0);
        CHECK(read->kind == written->kind && (!read->whole || read->length == written->length));
        CHECK(same_string(truth, written->name, profile, read->name));
        CHECK(same_string(truth, written->status, profile, read->status));
        CHECK(read->counted == written->counted && read->objects == written->objects);
        CHECK(!read->outer || number_of(profile, read->outer) == written->outer);
        if (!read->name) CHECK_INT(read->labels, model_copy_labels(&profile->tables, &truth->tables, written->labels));
    }
}

static void compare_processes(const model *truth, const rbl_profile *profile) {
    if (!CHECK_INT(profile->processes.len, MODEL_PROCESSES)) return;
    for (size_t i = 0; i < MODEL_PROCESSES; i++) {
        const rbl_process *read = &profile->processes.items[i];
        if (!CHECK(read->pid - MODEL_FIRST_PID < MODEL_PROCESSES)) return;
        const model_process *written = &truth->processes[read->pid - MODEL_FIRST_PID];
        CHECK_INT(profile->mode, written->origin.mode);
        CHECK_INT(profile->epoch + read->start, written->origin.epoch);
        CHECK_INT(read->end - read->start, written->until);
        CHECK_INT(read->interval, written->origin.interval);
        CHECK_INT(read->parent_pid, written->origin.parent_pid);
        CHECK_INT(read->cost, written->cost);
        CHECK(read->finished);
        CHECK_TEXT(rbl_string_at(&profile->tables, rbl_labels_find(&profile->tables, read->attributes, "note")),
                   "\xFF\n");
        CHECK_TEXT(rbl_string_at(&profile->tables, rbl_labels_find(&profile->tables, read->metadata, "k")), "v");
    }
}

static void compare_counters(const model *truth, const rbl_profile *profile) {
    int64_t counters = 0;
    for (size_t i = 0; i < profile->memory.len * RBL_MEMORY_COUNTERS; i++)
        counters += profile->memory.items[i / RBL_MEMORY_COUNTERS].values[i % RBL_MEMORY_COUNTERS];
    CHECK_INT(profile->memory.len, truth->readings);
    CHECK_INT(counters, truth->counters);
    int64_t lost[2] = {0};
    for (size_t i = 0; i < profile->lost.len; i++) {
        const rbl_loss *loss = &profile->lost.items[i];
        lost[rbl_text_is(rbl_string_at(&profile->tables, loss->reason), "late")] += loss->ticks;
    }
    CHECK_INT(profile->expected, truth->expected);
    CHECK_INT(profile->recorded, truth->recorded);
    CHECK_INT(lost[0], truth->ring_full);
    CHECK_INT(lost[1], truth->late);
    CHECK_INT(profile->warnings.len, 0);
}

static void compare_thread(const model *truth, const rbl_profile *profile, uint32_t number) {
    const rbl_thread *written = &truth->processes[number / MODEL_THREADS].threads[number % MODEL_THREADS];
    const rbl_thread *read = &profile->threads.items[thread_index(profile, number)];
    CHECK_INT(profile->processes.items[read->process].pid, MODEL_FIRST_PID + number / MODEL_THREADS);
    CHECK(read->id == written->id && read->tid == written->tid && read->ractor == written->ractor);
    CHECK(read->main == written->main && read->focus == written->focus);
    CHECK(memcmp(read->states, written->states, sizeof read->states) == 0);
    char unnamed[32] = "main";
    if (!written->main) (void)snprintf(unnamed, sizeof unnamed, "thread-%u", (unsigned)written->id);
    if (written->name) {
        CHECK(same_string(truth, written->name, profile, read->name));
    } else {
        CHECK_TEXT(rbl_string_at(&profile->tables, read->name), unnamed);
    }
}

/* Interning what was written in the profile's tables gives the id that was read only if every field is equal. */
static void compare_samples(const model *truth, rbl_profile *profile, uint32_t number) {
    rbl_samples samples = rbl_profile_samples_of(profile, thread_index(profile, number));
    size_t count = 0;
    for (size_t i = 0; i < truth->samples.len; i++) {
        const rbl_sample *written = &truth->samples.items[i];
        if (written->thread != number) continue;
        if (!CHECK(count < samples.len)) return;
        const rbl_sample *read = &samples.items[count++];
        CHECK_INT(read->start, written->start + shift(truth, profile, number));
        CHECK(read->length == written->length && read->state == written->state && read->fiber == written->fiber);
        CHECK(memcmp(read->values, written->values, sizeof read->values) == 0);
        CHECK_INT(number_of(profile, read->request), written->request);
        CHECK(same_string(truth, written->class_name, profile, read->class_name));
        CHECK_INT(read->stack, rbl_tables_copy_stack(&profile->tables, &truth->tables, written->stack));
        CHECK_INT(read->labels, model_copy_labels(&profile->tables, &truth->tables, written->labels));
    }
    CHECK_INT(samples.len, count);
}

static void compare_events(const model *truth, rbl_profile *profile) {
    if (!CHECK_INT(profile->events.len, truth->events.len)) return;
    for (size_t i = 0; i < profile->events.len; i++) {
        const rbl_event *read = &profile->events.items[i];
        if (!CHECK((size_t)read->length < truth->events.len)) return;
        const rbl_event *written = &truth->events.items[read->length];
        CHECK_INT(read->kind, written->kind);
        CHECK_INT(number_of(profile, read->request), written->request);
        CHECK_INT(read->stack, rbl_tables_copy_stack(&profile->tables, &truth->tables, written->stack));
        CHECK_INT(read->thread, thread_index(profile, written->thread));
        CHECK_INT(read->start, written->start + shift(truth, profile, written->thread));
        CHECK(same_string(truth, written->name, profile, read->name));
        CHECK_INT(read->labels, model_copy_labels(&profile->tables, &truth->tables, written->labels));
        CHECK(i == 0 || read[-1].thread < read->thread ||
              (read[-1].thread == read->thread && read[-1].start <= read->start));
    }
}

static void compare_raises(const model *truth, rbl_profile *profile) {
    if (!CHECK_INT(profile->raises.len, truth->raises.len)) return;
    for (size_t i = 0; i < profile->raises.len; i++) {
        const rbl_raise *read = &profile->raises.items[i];
        if (!CHECK((size_t)read->count <= truth->raises.len)) return;
        const rbl_raise *written = &truth->raises.items[read->count - 1];
        CHECK_INT(read->thread, thread_index(profile, written->thread));
        CHECK_INT(read->start, written->start + shift(truth, profile, written->thread));
        CHECK_INT(number_of(profile, read->request), written->request);
        CHECK_INT(read->end - read->start, written->end - written->start);
        CHECK(same_string(truth, written->class_name, profile, read->class_name));
        CHECK_INT(read->stack, rbl_tables_copy_stack(&profile->tables, &truth->tables, written->stack));
        CHECK_INT(read->labels, model_copy_labels(&profile->tables, &truth->tables, written->labels));
    }
}

static void every_field_survives(void) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        model truth;
        rbl_profile profile = {0};
        model_make(&truth, seed, seed % 10 ? STEPS : seed / 10);
        if (CHECK_INT(sink_read(&profile, rbl_buf_text(&truth.file), NULL), RBL_OK) &&
            CHECK_INT(profile.threads.len, MODEL_PROCESSES * MODEL_THREADS)) {
            compare_processes(&truth, &profile);
            compare_counters(&truth, &profile);
            for (uint32_t number = 0; number < profile.threads.len; number++) {
                compare_thread(&truth, &profile, number);
                compare_samples(&truth, &profile, number);
            }
            compare_events(&truth, &profile);
            compare_raises(&truth, &profile);
            compare_requests(&truth, &profile);
        }
        rbl_profile_free(&profile);
        model_free(&truth);
    }
}

int main(void) {
    RUN(every_field_survives);
    return check_summary();
}
