/* Feeds damaged recordings through the reader, the filters, the reports and every export. FUZZ_RUNS sets how many,
 * and FUZZ_SEED the first one's seed; run it under the sanitizers. */
#include "analysis/filter.h"
#include "analysis/redaction.h"
#include "support/check.h"
#include "support/fuzz.h"
#include "support/model.h"
#include "support/retained.h"

#include <stdio.h>

enum { DEFAULT_RUNS = 400, STEPS = 60 };

/* Mostly within a section, whose length is then put right, so that the later sections are still reached. */
static void mutate_body(rbl_buf *body, uint64_t *seed) {
    rbl_buf result = {0};
    for (rbl_cursor in = {body->items, body->items + body->len, false}; rbl_cursor_more(&in);) {
        rbl_buf section = {0};
        uint64_t kind = rbl_cursor_varint(&in);
        rbl_text text = rbl_cursor_text(&in);
        rbl_buf_put(&section, text.bytes, text.len);
        if (check_below(seed, 8) == 0) fuzz_mutate(&section, seed);
        for (int copies = check_below(seed, 40) ? 1 : 2 * (int)check_below(seed, 2); copies > 0; copies--) {
            rbl_buf_varint(&result, kind);
            rbl_buf_put_text(&result, rbl_buf_text(&section));
        }
        rbl_buf_free(&section);
    }
    if (check_below(seed, 10) == 0) fuzz_mutate(&result, seed);
    rbl_buf_free(body);
    *body = result;
}

static void mutate_chunks(rbl_buf *file, uint64_t *seed) {
    rbl_buf result = {0};
    rbl_buf body = {0};
    rbl_header_put(&result);
    rbl_chunk chunk;
    for (size_t at = RBL_HEADER_SIZE; at < file->len; at += RBL_CHUNK_HEADER_SIZE + chunk.packed.len) {
        rbl_chunk_parse((rbl_text){(const char *)file->items + at, file->len - at}, &chunk);
        CHECK(rbl_chunk_unpack(&chunk, &body));
        if (check_below(seed, 2)) mutate_body(&body, seed);
        if (check_below(seed, 50) == 0) chunk.sequence = check_below(seed, 3);
        sink_chunk(&result, &chunk, rbl_buf_text(&body));
    }
    rbl_buf_free(&body);
    rbl_buf_free(file);
    *file = result;
}

static bool apply_filters(rbl_profile *profile, uint64_t *seed) {
    static const struct {
        rbl_status (*set)(void *, const char *, rbl_error *);
        const char *value;
    } choices[] = {{rbl_filter_thread, "main"}, {rbl_filter_thread, "1001"},   {rbl_filter_state, "waiting"},
                   {rbl_filter_state, "gc"},    {rbl_filter_label, "job=a"},   {rbl_filter_from, "3ms"},
                   {rbl_filter_to, "15ms"},     {rbl_filter_focus, "Cart|^a"}, {rbl_filter_ignore, "[;&]"}};
    rbl_filter filter = {.app_only = check_below(seed, 4) == 0};
    for (uint32_t count = check_below(seed, 4); count > 0; count--) {
        size_t at = check_below(seed, RBL_COUNT(choices));
        CHECK_INT(choices[at].set(&filter, choices[at].value, NULL), RBL_OK);
    }
    bool by_time = filter.from.kind || filter.to.kind;
    bool any_whole = false;
    for (size_t i = 0; i < profile->requests.len; i++) any_whole |= profile->requests.items[i].whole;
    if (check_below(seed, 4) == 0) filter.slowest.percent = 30;
    bool may_lack = filter.slowest.percent > 0 && (!any_whole || by_time || filter.threads.len || filter.labels.len ||
                                                   filter.states || filter.focus || filter.ignore);
    rbl_status status = rbl_filter_apply(&filter, profile, NULL);
    bool applied = CHECK(status == RBL_OK || (status == RBL_USAGE && may_lack));
    if (status == RBL_OK && check_below(seed, 2) == 0) CHECK(rbl_profile_redact(profile));
    rbl_filter_free(&filter);
    return applied;
}

/* `damaged` counts the recordings that were read in part. */
static bool run_once(uint64_t seed, uint64_t *damaged) {
    model truth;
    model_make(&truth, seed, STEPS);
    if (seed % 8 == 7) retained_record(&truth.file, seed % 16 == 7);
    if (check_below(&seed, 5)) {
        mutate_chunks(&truth.file, &seed);
    } else {
        for (uint32_t count = 1 + check_below(&seed, 4); count > 0; count--) fuzz_mutate(&truth.file, &seed);
    }
    rbl_profile profile = {.fold_above = seed % 3 ? 0 : 2};
    rbl_error error = {""};
    rbl_status status = sink_read(&profile, rbl_buf_text(&truth.file), &error);
    *damaged += profile.warnings.len > 0 && rbl_profile_has_samples(&profile, RBL_EVERY_THREAD);
    bool passed = status == RBL_OK ? fuzz_is_sound(&profile) && apply_filters(&profile, &seed) &&
                                         fuzz_is_sound(&profile) && fuzz_show(&profile, check_below(&seed, 2))
                                   : CHECK(status != RBL_NO_MEMORY && strstr(error.message, "test.rbl"));
    rbl_profile_free(&profile);
    model_free(&truth);
    return passed;
}

static void damaged_recordings_are_shown_or_refused(void) {
    uint64_t damaged = 0;
    uint64_t runs = fuzz_each_seed(DEFAULT_RUNS, run_once, &damaged);
    CHECK(runs < DEFAULT_RUNS || damaged > runs / 2);
}

int main(void) {
    RUN(damaged_recordings_are_shown_or_refused);
    return check_summary();
}
