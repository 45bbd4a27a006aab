#include "support/fuzz.h"

#include "export/export.h"
#include "report/annotated_source.h"
#include "report/breakdown_report.h"
#include "report/diff_report.h"
#include "support/check.h"

#include <inttypes.h>
#include <stdio.h>

uint64_t fuzz_setting(const char *name, uint64_t otherwise) {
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

uint64_t fuzz_each_seed(uint64_t default_runs, bool (*run)(uint64_t seed, uint64_t *count), uint64_t *count) {
    uint64_t runs = fuzz_setting("FUZZ_RUNS", default_runs);
    uint64_t first = fuzz_setting("FUZZ_SEED", 1);
    for (uint64_t seed = first; seed < first + runs; seed++) {
        if (run(seed, count)) continue;
        printf("repeat it with FUZZ_SEED=%" PRIu64 " FUZZ_RUNS=1\n", seed);
        return 0;
    }
    return runs;
}

void fuzz_mutate(rbl_buf *bytes, uint64_t *seed) {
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

bool fuzz_is_sound(const rbl_profile *profile) {
    bool sound = CHECK(profile->duration >= 0);
    for (size_t i = 0; i < profile->threads.len; i++) {
        const rbl_thread *thread = &profile->threads.items[i];
        sound &= CHECK(thread->name && thread->process < profile->processes.len);
        sound &= CHECK(thread->start >= 0 && thread->start <= thread->end);
    }
    rbl_sample last = {0};
    RBL_FOR_EACH_SAMPLE (sample, rbl_timeline_cursor(profile, RBL_EVERY_THREAD)) {
        if (!CHECK(sample->thread < profile->threads.len)) return false;
        const rbl_thread *thread = &profile->threads.items[sample->thread];
        sound &= CHECK(sample->stack >= 1 && sample->stack <= profile->tables.stacks.last);
        sound &= CHECK(sample->length >= 0 && sample->state < RBL_STATES && sample->request <= profile->requests.len);
        sound &= CHECK(sample->start >= thread->start && sample->start + sample->length <= thread->end);
        sound &= CHECK(last.thread < sample->thread || (last.thread == sample->thread && last.start <= sample->start));
        last = *sample;
    }
    RBL_FOR_EACH_SPAN (event, profile) {
        sound &= CHECK(event->thread < profile->threads.len && event->start >= 0 && event->length >= 0);
        sound &= CHECK(event->kind == RBL_EVENT_SPAN && event->request <= profile->requests.len);
        sound &= CHECK(event->stack <= profile->tables.stacks.last);
    }
    for (size_t i = 0; i < profile->raises.len; i++) {
        const rbl_raise *raised = &profile->raises.items[i];
        sound &= CHECK(raised->thread < profile->threads.len && raised->start >= 0 && raised->end >= raised->start);
        sound &= CHECK(raised->count > 0 && raised->stack >= 1 && raised->stack <= profile->tables.stacks.last);
        sound &= CHECK(raised->request <= profile->requests.len);
    }
    for (size_t i = 0; i < profile->requests.len; i++) {
        const rbl_request *request = &profile->requests.items[i];
        sound &= CHECK(request->thread < profile->threads.len && request->start >= 0 && request->length >= 0);
        sound &= CHECK(request->outer <= i && (i == 0 || request[-1].start <= request->start));
    }
    return sound;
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

static bool break_down(const rbl_profile *profile, const char *method, rbl_out *out) {
    static const char *const KEYS[] = {"gem", "file", "thread", "job", "require"};
    rbl_breakdown breakdown = {.by = KEYS[profile->samples.len % RBL_COUNT(KEYS)], .methods = {method, method}};
    rbl_error error;
    rbl_status status = rbl_breakdown_find(&breakdown, profile, &error);
    if (status == RBL_OK) rbl_breakdown_text(&breakdown, profile, &(rbl_report_options){0}, out);
    bool shown = CHECK(status != RBL_NO_MEMORY);
    for (size_t i = 0; i < RBL_CALL_DIRECTIONS; i++) {
        const rbl_call_sites *sites = &breakdown.calls[i];
        shown &= CHECK(sites->len == 0 || sites->items[0].total <= sites->total);
    }
    rbl_breakdown_free(&breakdown);
    return shown;
}

static bool compare_and_annotate(rbl_profile *profile, rbl_out *out) {
    rbl_diff diff = {0};
    bool shown = CHECK(rbl_diff_build(&diff, profile, profile) && rbl_diff_flamegraph(&diff, out));
    shown &= CHECK(rbl_diff_text(&diff, 5, false, out) && rbl_diff_json(&diff, out));
    shown &= CHECK(diff.changes.len == 0 && diff.counts.len == 0 && !rbl_diff_exceeds(&diff, 0));
    char name[64] = "a";
    if (diff.functions.len > 0) {
        const rbl_tables *tables = &diff.merged.tables;
        (void)snprintf(name, sizeof name, "%s",
                       rbl_string_at(tables, rbl_function_at(tables, diff.functions.items[0].function)->name).bytes);
    }
    rbl_diff_free(&diff);
    shown &= break_down(profile, *name ? name : NULL, out);
    rbl_error error;
    const char *nowhere = "/=/dev/null";
    rbl_source_map map = {.items = &nowhere, .len = 1};
    return CHECK(!*name || rbl_annotate(profile, name, &map, false, out, &error) != RBL_NO_MEMORY) && shown;
}

bool fuzz_show(rbl_profile *profile, bool all_threads) {
    rbl_buf text = {0};
    rbl_out *out = rbl_out_memory(&text);
    bool shown = CHECK(rbl_report_json(profile, out) && rbl_report_brief(profile, out) &&
                       rbl_report_text(profile, &(rbl_report_options){.all_threads = all_threads}, out));
    shown &= compare_and_annotate(profile, out);
    shown &= CHECK(rbl_out_close(out, NULL) == RBL_OK && is_clean(rbl_buf_text(&text)));
    for (size_t i = 0; rbl_format_at(i); i++) {
        if (profile->fold_above && rbl_format_at(i)->timeline) continue;
        text.len = 0;
        out = rbl_out_memory(&text);
        shown &= CHECK(rbl_format_at(i)->write(profile, &(rbl_export_options){.all_threads = all_threads}, out));
        shown &= CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    }
    rbl_buf_free(&text);
    return shown;
}
