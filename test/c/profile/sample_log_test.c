#include "profile/sample_log.h"
#include "support/check.h"

enum { THREADS = 3, SAMPLES = 30000, ALIAS = 512 /* threads this far apart share a slot of the cache */ };

/* Mostly in order, with ties. `stack` is the order of arrival. */
static rbl_sample_list random_samples(uint64_t seed, uint32_t disorder) {
    rbl_sample_list samples = {0};
    int64_t clock = 1000;
    for (uint32_t i = 1; i <= SAMPLES; i++) {
        rbl_sample sample = {.stack = i, .thread = ALIAS * check_below(&seed, THREADS), .state = i % RBL_STATES};
        sample.start = check_below(&seed, SAMPLES) < disorder ? check_below(&seed, (uint64_t)clock) : clock;
        clock += sample.length = check_below(&seed, 3);
        for (size_t value = 0; value < RBL_VALUES; value++) sample.values[value] = check_below(&seed, 4) ? 0 : i;
        uint32_t *ids[] = {&sample.labels, &sample.class_name, &sample.fiber, &sample.request, &sample.holder};
        for (size_t id = 0; id < RBL_COUNT(ids); id++) *ids[id] = check_below(&seed, 8) ? 0 : UINT32_MAX - i;
        CHECK(RBL_VEC_PUSH(&samples, sample));
    }
    return samples;
}

static rbl_sample_log *log_of(const rbl_sample_list *samples, size_t memory) {
    rbl_sample_log *log = rbl_sample_log_new(memory, RBL_TIES_AS_APPENDED);
    for (size_t i = 0; i < samples->len; i++) rbl_sample_log_append(log, &samples->items[i]);
    CHECK(rbl_sample_log_close(log, NULL));
    return log;
}

static bool is_before(const rbl_sample *a, const rbl_sample *b) {
    if (a->thread != b->thread) return a->thread < b->thread;
    return a->start != b->start ? a->start < b->start : a->stack < b->stack;
}

static void check_round_trip(uint32_t disorder, size_t memory) {
    rbl_sample_list samples = random_samples(disorder + 1, disorder);
    rbl_sample_log *log = log_of(&samples, memory);
    rbl_sample_log_shift(log, -7);
    rbl_sample last = {.start = INT64_MIN};
    size_t count = 0;
    RBL_FOR_EACH_SAMPLE (sample, rbl_sample_log_cursor(log, RBL_EVERY_THREAD)) {
        rbl_sample expected = samples.items[sample->stack - 1];
        expected.start -= 7;
        if (!CHECK(memcmp(sample, &expected, offsetof(rbl_sample, whole_stack)) == 0 && is_before(&last, sample)))
            break;
        last = *sample;
        count++;
    }
    CHECK_INT(count, SAMPLES);
    rbl_sample_log_free(log);
    RBL_VEC_FREE(&samples);
}

static void samples_come_back_whole_and_in_order(void) {
    static const uint32_t DISORDERS[] = {0, 2, 20, SAMPLES};
    static const size_t MEMORIES[] = {0, 100000, SIZE_MAX};
    for (size_t i = 0; i < RBL_COUNT(DISORDERS) * RBL_COUNT(MEMORIES); i++)
        check_round_trip(DISORDERS[i % RBL_COUNT(DISORDERS)], MEMORIES[i / RBL_COUNT(DISORDERS)]);
}

static void cursors_that_share_a_cache_slot_can_take_turns(void) {
    rbl_sample_list samples = random_samples(1, 0);
    rbl_sample_log *log = log_of(&samples, 0);
    rbl_sample_cursor cursors[THREADS];
    for (uint32_t i = 0; i < THREADS; i++) cursors[i] = rbl_sample_log_cursor(log, i * ALIAS);
    for (size_t i = 0; i < samples.len; i++) {
        const rbl_sample *next = rbl_next_sample(&cursors[samples.items[i].thread / ALIAS]);
        if (!CHECK(next && next->stack == i + 1)) break;
    }
    rbl_sample_log_free(log);
    RBL_VEC_FREE(&samples);
}

static void samples_stay_in_memory_without_a_temporary_directory(void) {
    setenv("TMPDIR", "/dev/null/none", 1);
    check_round_trip(2, 0);
}

int main(void) {
    RUN(samples_come_back_whole_and_in_order);
    RUN(cursors_that_share_a_cache_slot_can_take_turns);
    RUN(samples_stay_in_memory_without_a_temporary_directory);
    return check_summary();
}
