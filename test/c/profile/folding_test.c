/* Folding, reading in parts and skipping what lies outside a time filter must change no report, diff or export, under
 * any filters. FUZZ_RUNS sets how many random recordings are tried, and FUZZ_SEED the first one's seed. */
#include "analysis/diff.h"
#include "analysis/diff_groups.h"
#include "analysis/filter.h"
#include "analysis/redaction.h"
#include "base/clock.h"
#include "export/export.h"
#include "format/file_reader.h"
#include "profile/folding.h"
#include "profile/mode_choice.h"
#include "profile/profile_merge.h"
#include "report/annotated_source.h"
#include "report/breakdown_report.h"
#include "report/diff_report.h"
#include "support/check.h"
#include "support/fuzz.h"
#include "support/model.h"
#include "support/retained.h"
#include "support/script.h"

#include <stdio.h>

enum { DEFAULT_RUNS = 120, MODEL_STEPS = 150, SEGMENT_MS = 4000 };

#define SERVER "run@/gems/puma-6.0/s.rb:1:2;"
#define ACTION SERVER "show@app/c.rb:1:2;"
#define LOAD "<main>@m.rb:0:1;Kernel#require;<top (required)>@"
#define TEST "block in RSpec::Core::Example#run@/gems/rspec-3.0/e.rb:1:2;it@spec/a.rb:1:2;"

static const struct {
    const char *state, *stack;
} WORK[] = {
    {"running", ACTION "total@app/cart.rb:1:2;Array#each"},
    {"running", ACTION "total@app/cart.rb:1:3"},
    {"waiting", ACTION "total@app/cart.rb:1:3"},
    {"gc", ACTION "build@app/cart.rb:7:8;(garbage collection)"},
    {"idle", ACTION "find@app/cart.rb:11:12;query@/gems/pg-1.0/pg.rb:1:2;IO#wait_readable"},
    {"running", ACTION "log@app/c.rb:5:6;Logger#info@/gems/logger-1.0/l.rb:1:2"},
    {"idle", ACTION "sync@app/cart.rb:21:22;Thread::Mutex#synchronize"},
    {"native", ACTION "zip@app/cart.rb:31:32;Zlib.deflate"},
    {"running", ACTION "_a_erb__4027395018273645019_1240@app/a.erb:0:1"},
    {"idle", SERVER "Thread::Queue#pop"},
    {"running", LOAD "/gems/big-1.0/big.rb:0:2"},
    {"idle", LOAD "lib/own.rb:0:2;Kernel#sleep"},
    {"running", TEST "total@app/cart.rb:1:3"},
    {"idle", "<main>@m.rb:0:9;Thread#join"},
};

typedef struct {
    uint64_t seed;
    rbl_out *out;
    unsigned favourite, requests;
    bool serves;
} author;

static unsigned put_sample(author *by, unsigned thread, unsigned start, const char *labels) {
    unsigned kind = check_below(&by->seed, 2) ? by->favourite : check_below(&by->seed, RBL_COUNT(WORK));
    unsigned length = check_below(&by->seed, 12);
    unsigned fiber = check_below(&by->seed, 30) == 0;
    unsigned cpu = strcmp(WORK[kind].state, "idle") == 0 ? 0 : check_below(&by->seed, length + 2);
    rbl_out_printf(by->out, "sample|%u|%u|%u|%s|%s|%s|%u|%u\n", thread, start, length, WORK[kind].state,
                   WORK[kind].stack, labels, fiber, cpu);
    if (strstr(WORK[kind].stack, "query"))
        rbl_out_printf(by->out, "span|%u|%u|%u|sql: SELECT %u||%s\n", thread, start, length, length / 9,
                       WORK[kind].stack);
    if (strstr(WORK[kind].stack, "Mutex"))
        rbl_out_printf(by->out, "lock|%u|%u|%u|%u\n", thread, thread % 2 + 1, start, length);
    return start + length;
}

/* A few requests are slow at a line of their own. */
static unsigned put_request(author *by, unsigned thread, unsigned start) {
    const char *route = check_below(&by->seed, 4) ? "route=a" : "route=b";
    unsigned end = start;
    for (unsigned count = 1 + check_below(&by->seed, 8); count > 0; count--) end = put_sample(by, thread, end, route);
    if (check_below(&by->seed, 15) == 0) {
        rbl_out_printf(by->out, "sample|%u|%u|300|idle|" ACTION "rare@app/r.rb:1:2;IO#read|%s\n", thread, end, route);
        end += 300;
    }
    if (by->favourite % 2 == 0) {
        for (unsigned i = 0; i < 6; i++)
            rbl_out_printf(by->out, "span|%u|%u|%u|sql: SELECT n||%s\n", thread, start + i / 2, (end - start) / (6 - i),
                           WORK[1].stack);
    }
    const char *name = check_below(&by->seed, 8) ? route + strlen("route=") : "renamed";
    if (by->serves)
        rbl_out_printf(by->out, "request|%u|%u|%u|http|%s|200|%s||%u\n", thread, start, end - start, name, route,
                       ++by->requests);
    if (by->serves && check_below(&by->seed, 10) == 0)
        rbl_out_printf(by->out, "work|%u|%u|%u|0\n", thread % 2 + 1, start, end - start);
    return end;
}

static void put_segment(author *by, unsigned pid, unsigned segment, unsigned threads, const char *focus) {
    rbl_out_printf(by->out, "fact|walker|layout\nfact|series|%u\nprocess|%u|wall|%u\n", pid, pid,
                   segment * (SEGMENT_MS + 400));
    for (unsigned thread = 1; thread <= threads; thread++)
        rbl_out_printf(by->out, "thread|%u||%s%s\n", thread, thread == 1 ? "main" : "", thread == 2 ? focus : "");
    for (unsigned thread = 1; thread <= threads; thread++) {
        unsigned end = SEGMENT_MS / (thread == 1 ? 4 : 1 + check_below(&by->seed, 2));
        for (unsigned at = 0; at < end; at += check_below(&by->seed, 3))
            at = check_below(&by->seed, 3) ? put_request(by, thread, at) : put_sample(by, thread, at, "");
    }
    rbl_out_printf(by->out, "end|%u|1|%u|%u\n", SEGMENT_MS, SEGMENT_MS, SEGMENT_MS);
}

/* Segments of a few processes, sometimes with the last first. */
static void record_server(uint64_t seed, rbl_buf *file) {
    rbl_buf script = {0};
    author by = {.seed = seed, .out = rbl_out_memory(&script)};
    by.favourite = seed / 2 % RBL_COUNT(WORK);
    by.serves = check_below(&by.seed, 3) > 0;
    unsigned pids = 1 + check_below(&by.seed, 2);
    unsigned segments = 1 + check_below(&by.seed, 2);
    unsigned threads = 2 + check_below(&by.seed, 4);
    bool backwards = check_below(&by.seed, 3) == 0;
    const char *focus = check_below(&by.seed, 3) ? "" : "focus";
    for (unsigned i = 0; i < segments * pids; i++)
        put_segment(&by, 10 + 10 * (i % pids), backwards ? segments - 1 - i / pids : i / pids, threads, focus);
    rbl_out_char(by.out, '\0');
    CHECK_INT(rbl_out_close(by.out, NULL), RBL_OK);
    script_record((const char *)script.items, file);
    rbl_buf_free(&script);
}

static void record(uint64_t kind, uint64_t seed, rbl_buf *file) {
    if (kind % 4 < 3) {
        record_server(seed, file);
        return;
    }
    model truth;
    model_make(&truth, seed, MODEL_STEPS);
    if (kind % 16 == 3) retained_record(&truth.file, kind % 32 == 3);
    rbl_buf_put(file, truth.file.items, truth.file.len);
    model_free(&truth);
}

static void choose_filter(rbl_filter *filter, uint64_t seed) {
    static const struct {
        rbl_status (*set)(void *, const char *, rbl_error *);
        const char *value;
    } CHOICES[] = {{rbl_filter_thread, "thread-2"},
                   {rbl_filter_state, "waiting,idle"},
                   {rbl_filter_label, "route=a"},
                   {rbl_filter_from, "13ms"},
                   {rbl_filter_to, "3s"},
                   {rbl_filter_focus, "total|^a"},
                   {rbl_filter_ignore, "query|log"},
                   {rbl_filter_slowest, "40%"}};
    filter->app_only = check_below(&seed, 4) == 0;
    for (uint32_t count = check_below(&seed, 2) * (1 + check_below(&seed, 3)); count > 0; count--) {
        size_t at = check_below(&seed, RBL_COUNT(CHOICES));
        CHECK_INT(CHOICES[at].set(filter, CHOICES[at].value, NULL), RBL_OK);
    }
}

/* How recordings are read, and what that led to. */
typedef struct {
    size_t fold_above;
    bool twice;  /* a profile is of both recordings */
    bool merges; /* the second is read into a profile of its own first */
    bool window; /* a time filter is added */
    bool skips;
    uint64_t folded, merged, skipped;
} method;

static rbl_status read_second(rbl_profile *profile, const rbl_buf *file, method *how) {
    rbl_profile part = {.chosen_mode = profile->chosen_mode, .fold_above = how->fold_above / 2};
    bool merges = how->merges && rbl_read_bytes(&part, rbl_buf_text(file), "file", NULL) == RBL_OK &&
                  rbl_profile_can_merge(profile, &part);
    if (merges) how->merged += CHECK(rbl_profile_merge(profile, &part));
    rbl_profile_free(&part);
    return merges ? RBL_OK : rbl_read_bytes(profile, rbl_buf_text(file), "file", NULL);
}

static void choose_window(rbl_filter *filter, rbl_reading *reading, const rbl_buf *file, uint64_t seed) {
    rbl_profile whole = {0};
    CHECK_INT(sink_read(&whole, rbl_buf_text(file), NULL), RBL_OK);
    uint64_t third = (uint64_t)rbl_min(rbl_profile_end(&whole) / 3, RBL_SECOND) + 1;
    reading->from = whole.epoch + check_below(&seed, 2 * third);
    reading->to = reading->from + 1 + check_below(&seed, third);
    filter->from = (rbl_time_spec){.kind = RBL_TIME_SPEC_UTC, .time = reading->from};
    filter->to = (rbl_time_spec){.kind = RBL_TIME_SPEC_UTC, .time = reading->to};
    rbl_profile_free(&whole);
}

static rbl_status load(rbl_profile *profile, const rbl_buf *file, const rbl_buf *other, uint64_t seed, method *how) {
    rbl_filter filter = {0};
    choose_filter(&filter, seed);
    if (how->window) choose_window(&filter, &profile->reading, file, seed);
    profile->reading.skips = how->skips;
    rbl_status status = seed % 10 == 0 ? rbl_profile_choose_mode(profile, "cpu", NULL) : RBL_OK;
    if (status == RBL_OK) status = rbl_read_bytes(profile, rbl_buf_text(file), "file", NULL);
    how->skipped += profile->reading.samples > profile->samples.len + rbl_sample_log_len(profile->log);
    if (status == RBL_OK && how->twice) status = read_second(profile, other, how);
    if (status == RBL_OK) status = rbl_profile_apply_mode(profile, NULL);
    if (status == RBL_OK && CHECK(rbl_profile_finish(profile))) status = rbl_filter_apply(&filter, profile, NULL);
    rbl_filter_free(&filter);
    return status;
}

static const char *const KEYS[] = {"route", "thread", "gem", "require", "job"};

static void put_reports(rbl_profile *profile, rbl_out *out) {
    CHECK(rbl_report_text(profile, &(rbl_report_options){0}, out) && rbl_report_json(profile, out));
    CHECK(rbl_report_text(profile, &(rbl_report_options){.all_threads = true}, out) && rbl_report_brief(profile, out));
    for (size_t i = 0; i <= RBL_COUNT(KEYS); i++) {
        rbl_breakdown breakdown = {.methods = {"total", "show"}};
        if (i < RBL_COUNT(KEYS)) breakdown = (rbl_breakdown){.by = KEYS[i]};
        if (rbl_breakdown_find(&breakdown, profile, NULL) == RBL_OK)
            rbl_breakdown_text(&breakdown, profile, &(rbl_report_options){0}, out);
        rbl_breakdown_free(&breakdown);
    }
    rbl_out_int(out, rbl_annotate(profile, "total", &(rbl_source_map){0}, false, out, NULL));
}

static void put_diff(const rbl_profile *before, const rbl_profile *after, const char *by, rbl_out *out) {
    if (before->samples.len == 0 || after->samples.len == 0 || before->mode != after->mode) return;
    rbl_diff diff = {.sides = {{.name = "before"}, {.name = "after"}}, .by = by};
    CHECK(rbl_diff_build(&diff, before, after) && rbl_diff_find_groups(&diff) && rbl_diff_json(&diff, out) &&
          rbl_diff_flamegraph(&diff, out));
    rbl_diff_free(&diff);
}

static void put_exports(rbl_profile *profile, rbl_out *out) {
    CHECK(rbl_profile_redact(profile));
    for (size_t i = 0; rbl_format_at(i); i++) {
        if (!rbl_format_at(i)->timeline) CHECK(rbl_format_at(i)->write(profile, &(rbl_export_options){0}, out));
    }
}

static rbl_buf answers_of(const rbl_buf files[2], uint64_t seed, method *how) {
    rbl_buf answers = {0};
    rbl_out *out = rbl_out_memory(&answers);
    rbl_profile profiles[2] = {{.fold_above = how->fold_above}, {.fold_above = how->fold_above}};
    rbl_status status = load(&profiles[0], &files[0], &files[1], seed, how);
    rbl_out_int(out, status);
    if (status == RBL_OK) {
        how->folded += profiles[0].log != NULL;
        put_reports(&profiles[0], out);
        if (load(&profiles[1], &files[1], &files[0], seed, how) == RBL_OK)
            put_diff(&profiles[0], &profiles[1], KEYS[seed % RBL_COUNT(KEYS)], out);
        put_exports(&profiles[0], out);
        CHECK(!rbl_profile_failed(&profiles[0]));
    }
    CHECK_INT(rbl_out_close(out, NULL), RBL_OK);
    for (size_t i = 0; i < 2; i++) rbl_profile_free(&profiles[i]);
    return answers;
}

static bool check_same(rbl_text whole, rbl_text folded) {
    size_t at = 0;
    while (at < whole.len && at < folded.len && whole.bytes[at] == folded.bytes[at]) at++;
    if (CHECK(at == whole.len && at == folded.len)) return true;
    at = at > 200 ? at - 200 : 0;
    printf("plainly:\n%.*s\notherwise:\n%.*s\n", (int)rbl_min((int64_t)(whole.len - at), 400), whole.bytes + at,
           (int)rbl_min((int64_t)(folded.len - at), 400), folded.bytes + at);
    return false;
}

/* What the analyses that use the times of samples, or single requests, write. The recordings must lead to each. */
static const char *const TRACES[] = {
    "tail_latency", "gvl_contention", "slow_boot",   "slow_tests",
    "n_plus_one",   "slow_query",     "\"logging\"", "Do less while the lock is held."};
static bool seen[RBL_COUNT(TRACES)];

static bool compare(uint64_t seed, method *how) {
    rbl_buf files[2] = {{0}};
    for (uint64_t i = 0; i < 2; i++) record(seed, 2 * seed + i, &files[i]);
    rbl_buf whole = answers_of(files, seed, &(method){.twice = how->twice, .window = how->window});
    rbl_buf summed = answers_of(files, seed, how);
    bool same = check_same(rbl_buf_text(&whole), rbl_buf_text(&summed));
    for (size_t i = 0; i < RBL_COUNT(TRACES); i++) seen[i] |= check_has(rbl_buf_text(&whole), TRACES[i]);
    rbl_buf *buffers[] = {&files[0], &files[1], &whole, &summed};
    for (size_t i = 0; i < RBL_COUNT(buffers); i++) rbl_buf_free(buffers[i]);
    return same;
}

static bool fold_once(uint64_t seed, uint64_t *folded) {
    method how = {.fold_above = seed % 3 ? 1 + seed % 7 : 300};
    bool same = compare(seed, &how);
    *folded += how.folded;
    return same;
}

static bool merge_once(uint64_t seed, uint64_t *merged) {
    static const size_t FOLDS[] = {0, 1, 6, 300, 3000};
    method how = {.fold_above = FOLDS[seed % RBL_COUNT(FOLDS)], .twice = true, .merges = true};
    bool same = compare(seed, &how);
    *merged += how.merged > 0;
    return same;
}

static bool skip_once(uint64_t seed, uint64_t *skipped) {
    method how = {.fold_above = seed % 3 ? 0 : 5, .window = true, .skips = true};
    bool same = compare(seed, &how);
    *skipped += how.skipped > 0;
    return same;
}

static void merging_changes_no_answer(void) {
    uint64_t merged = 0;
    uint64_t runs = fuzz_each_seed(DEFAULT_RUNS / 2, merge_once, &merged);
    CHECK(merged > runs / 2);
}

static void skipping_changes_no_answer(void) {
    uint64_t skipped = 0;
    uint64_t runs = fuzz_each_seed(DEFAULT_RUNS / 2, skip_once, &skipped);
    CHECK(skipped > runs / 2);
}

static void folding_changes_no_answer(void) {
    uint64_t folded = 0;
    uint64_t runs = fuzz_each_seed(DEFAULT_RUNS, fold_once, &folded);
    CHECK(runs > 0);
    if (runs < DEFAULT_RUNS) return;
    CHECK(folded > runs * 2 / 3);
    for (size_t i = 0; i < RBL_COUNT(TRACES); i++) {
        if (!CHECK(seen[i])) printf("    no %s\n", TRACES[i]);
    }
}

static void threads_and_requests_share_their_sums(void) {
    rbl_buf file = {0};
    script_record("process|1\nthread|1\nthread|2\nsample|1|0|2|running|a\nsample|1|2|3|idle|a\nsample|1|5|4|running|a\n"
                  "sample|2|0|8|running|a\nrequest|1|20|5|http|x\nrequest|2|20|6|http|x\nsample|1|20|5|running|a\n"
                  "sample|2|20|6|running|a\nend|30",
                  &file);
    rbl_profile profile = {.fold_above = 1};
    CHECK_INT(sink_read(&profile, rbl_buf_text(&file), NULL), RBL_OK);
    CHECK(rbl_profile_fold(&profile));
    static const int64_t LENGTHS[] = {14, 3, 11};
    for (size_t i = 0; CHECK_INT(profile.samples.len, 3) && i < 3; i++)
        CHECK_INT(profile.samples.items[i].length / 1000000, LENGTHS[i]);
    rbl_profile_free(&profile);
    rbl_buf_free(&file);
}

int main(void) {
    RUN(threads_and_requests_share_their_sums);
    RUN(folding_changes_no_answer);
    RUN(merging_changes_no_answer);
    RUN(skipping_changes_no_answer);
    return check_summary();
}
