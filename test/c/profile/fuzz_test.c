/* Feeds damaged recordings through the reader, the filters, the reports and every export. FUZZ_RUNS sets how many,
 * and FUZZ_SEED the first one's seed; run it under the sanitizers. */
#include "export/export.h"
#include "profile/filter.h"
#include "report/report.h"
#include "support/check.h"
#include "support/model.h"

#include <inttypes.h>
#include <stdio.h>

enum { DEFAULT_RUNS = 400, STEPS = 60 };

static uint64_t setting(const char *name, uint64_t otherwise) {
    const char *value = getenv(name);
    return value && *value ? strtoull(value, NULL, 10) : otherwise;
}

static void splice(rbl_buf *bytes, size_t at, size_t removed, rbl_text added) {
    rbl_buf result = {0};
    rbl_buf_put(&result, bytes->items, at);
    rbl_buf_put(&result, added.bytes, added.len);
    rbl_buf_put(&result, bytes->items + at + removed, bytes->len - at - removed);
    rbl_buf_free(bytes);
    *bytes = result;
}

static void mutate(rbl_buf *bytes, uint64_t *seed) {
    if (bytes->len == 0) return;
    size_t at = check_below(seed, bytes->len);
    size_t run = 1 + check_below(seed, bytes->len - at < 16 ? bytes->len - at : 16);
    uint64_t power = UINT64_C(1) << check_below(seed, 64);
    rbl_buf edge = {0};
    rbl_buf_varint(&edge, power - check_below(seed, 3));
    switch (check_below(seed, 7)) {
    case 0: bytes->items[at] ^= 1U << check_below(seed, 8); break;
    case 1: bytes->items[at] = (uint8_t)check_below(seed, 8); break;
    case 2: bytes->items[at] += check_below(seed, 2) ? 1 : 255; break;
    case 3: splice(bytes, at, run, rbl_text_of("")); break;
    case 4: splice(bytes, check_below(seed, bytes->len), 0, (rbl_text){(const char *)bytes->items + at, run}); break;
    default: splice(bytes, at, 1, rbl_buf_text(&edge));
    }
    rbl_buf_free(&edge);
}

/* Mostly within a section, whose length is then put right, so that the later sections are still reached. */
static void mutate_body(rbl_buf *body, uint64_t *seed) {
    rbl_buf result = {0};
    for (rbl_cursor in = {body->items, body->items + body->len, false}; rbl_cursor_more(&in);) {
        rbl_buf section = {0};
        uint64_t kind = rbl_cursor_varint(&in);
        rbl_text text = rbl_cursor_text(&in);
        rbl_buf_put(&section, text.bytes, text.len);
        if (check_below(seed, 8) == 0) mutate(&section, seed);
        for (int copies = check_below(seed, 40) ? 1 : 2 * (int)check_below(seed, 2); copies > 0; copies--) {
            rbl_buf_varint(&result, kind);
            rbl_buf_put_text(&result, rbl_buf_text(&section));
        }
        rbl_buf_free(&section);
    }
    if (check_below(seed, 10) == 0) mutate(&result, seed);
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

/* What reports and exports rely on. */
static bool is_sound(const rbl_profile *profile) {
    bool sound = CHECK(profile->duration >= 0);
    for (size_t i = 0; i < profile->threads.len; i++) {
        const rbl_thread *thread = &profile->threads.items[i];
        sound &= CHECK(thread->name && thread->process < profile->processes.len);
        sound &= CHECK(thread->start >= 0 && thread->start <= thread->end);
    }
    for (size_t i = 0; i < profile->samples.len; i++) {
        const rbl_sample *sample = &profile->samples.items[i];
        if (!CHECK(sample->thread < profile->threads.len)) return false;
        const rbl_thread *thread = &profile->threads.items[sample->thread];
        sound &= CHECK(sample->stack >= 1 && sample->stack <= profile->tables.stacks.last);
        sound &= CHECK(sample->length >= 0 && sample->state < RBL_STATES);
        sound &= CHECK(sample->start >= thread->start && sample->start + sample->length <= thread->end);
        sound &= CHECK(i == 0 || sample[-1].thread < sample->thread ||
                       (sample[-1].thread == sample->thread && sample[-1].start <= sample->start));
    }
    for (size_t i = 0; i < profile->events.len; i++) {
        const rbl_event *event = &profile->events.items[i];
        sound &= CHECK(event->thread < profile->threads.len && event->start >= 0 && event->length >= 0);
        sound &= CHECK(event->kind != RBL_EVENT_GVL || event->subject < profile->threads.len);
    }
    return sound;
}

static bool apply_filters(rbl_profile *profile, uint64_t *seed) {
    static const struct {
        rbl_status (*set)(rbl_filter *, const char *, rbl_error *);
        const char *value;
    } choices[] = {{rbl_filter_thread, "main"}, {rbl_filter_thread, "1001"},   {rbl_filter_state, "waiting"},
                   {rbl_filter_state, "gc"},    {rbl_filter_label, "job=a"},   {rbl_filter_from, "3ms"},
                   {rbl_filter_to, "15ms"},     {rbl_filter_focus, "Cart|^a"}, {rbl_filter_ignore, "[;&]"}};
    rbl_filter filter = {0};
    for (uint32_t count = check_below(seed, 4); count > 0; count--) {
        size_t at = check_below(seed, RBL_COUNT(choices));
        CHECK_INT(choices[at].set(&filter, choices[at].value, NULL), RBL_OK);
    }
    bool applied = CHECK_INT(rbl_filter_apply(&filter, profile, NULL), RBL_OK);
    rbl_filter_free(&filter);
    return applied;
}

/* Valid UTF-8, with no control character but the line feed. */
static bool is_clean(rbl_text text) {
    for (size_t at = 0, len = 0; at < text.len; at += len) {
        uint32_t code = 0;
        len = rbl_utf8_next((rbl_text){text.bytes + at, text.len - at}, &code);
        if (len == 0 || (code < ' ' && code != '\n')) return false;
    }
    return true;
}

static bool show(const rbl_profile *profile, bool all_threads) {
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    bool shown = CHECK(rbl_report_json(profile, out) && rbl_report_brief(profile, out) &&
                       rbl_report_text(profile, &(rbl_report_options){.all_threads = all_threads}, out));
    shown &= CHECK(rbl_out_close(out, NULL) == RBL_OK && is_clean(rbl_buf_text(&text)));
    for (size_t i = 0; rbl_format_at(i); i++) {
        text.len = 0;
        out = rbl_out_memory(&text);
        shown &= CHECK(rbl_format_at(i)->write(profile, &(rbl_export_options){.all_threads = all_threads}, out));
        shown &= CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    }
    rbl_buf_free(&text);
    return shown;
}

/* `damaged` counts the recordings that were read in part. */
static bool run_once(uint64_t seed, uint64_t *damaged) {
    model truth;
    model_make(&truth, seed, STEPS);
    if (check_below(&seed, 5)) {
        mutate_chunks(&truth.file, &seed);
    } else {
        for (uint32_t count = 1 + check_below(&seed, 4); count > 0; count--) mutate(&truth.file, &seed);
    }
    rbl_profile profile = {0};
    rbl_error error = {""};
    rbl_status status = sink_read(&profile, rbl_buf_text(&truth.file), &error);
    *damaged += profile.warnings.len > 0 && profile.samples.len > 0;
    bool passed = status == RBL_OK ? is_sound(&profile) && apply_filters(&profile, &seed) && is_sound(&profile) &&
                                         show(&profile, check_below(&seed, 2))
                                   : CHECK(status != RBL_NO_MEMORY && strstr(error.message, "test.rbl"));
    rbl_profile_free(&profile);
    model_free(&truth);
    return passed;
}

static void damaged_recordings_are_shown_or_refused(void) {
    uint64_t runs = setting("FUZZ_RUNS", DEFAULT_RUNS);
    uint64_t first = setting("FUZZ_SEED", 1);
    uint64_t damaged = 0;
    for (uint64_t seed = first; seed < first + runs; seed++) {
        if (run_once(seed, &damaged)) continue;
        printf("repeat it with FUZZ_SEED=%" PRIu64 " FUZZ_RUNS=1\n", seed);
        return;
    }
    CHECK(runs < DEFAULT_RUNS || damaged > runs / 2);
}

int main(void) {
    RUN(damaged_recordings_are_shown_or_refused);
    return check_summary();
}
