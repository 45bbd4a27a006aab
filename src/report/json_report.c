/* The JSON report. Its keys are a contract: see docs/reports.md. */
#include "analysis/code_origin_totals.h"
#include "analysis/gvl_blame.h"
#include "analysis/hot_methods.h"
#include "analysis/raise_totals.h"
#include "analysis/syscall_totals.h"
#include "analysis/totals.h"
#include "base/escape.h"
#include "base/hash_map.h"
#include "base/text.h"
#include "base/time_parser.h"
#include "report/boot_report.h"
#include "report/findings.h"
#include "report/json_writer.h"
#include "report/memory_report.h"
#include "report/memory_timeline_report.h"
#include "report/report.h"

enum { SCHEMA = 1 };

static void put_attribute(rbl_json *to, const char *name) {
    rbl_json_text_or_null(rbl_json_top_key(to, name), rbl_profile_attribute(to->profile, name));
}

static void put_heading(rbl_json *to) {
    static const char *const attributes[] = {"ruby",    "scheduler", "walker", "layout", "native",
                                             "command", "host",      "note",   "format", "also"};
    const rbl_profile *profile = to->profile;
    char began[RBL_UTC_SIZE];
    rbl_json_int(rbl_json_top_key(to, "schema"), SCHEMA);
    put_attribute(to, "engine");
    rbl_json_word(rbl_json_top_key(to, "mode"), rbl_mode_name(profile->mode));
    rbl_json_word(rbl_json_top_key(to, "unit"), rbl_mode_unit(profile->mode));
    for (size_t i = 0; i < RBL_COUNT(attributes); i++) put_attribute(to, attributes[i]);
    rbl_json_word(rbl_json_top_key(to, "started_at"), profile->epoch ? rbl_utc_format(profile->epoch, began) : NULL);
    rbl_json_seconds(rbl_json_top_key(to, "duration"), profile->duration);
    rbl_json_seconds(rbl_json_top_key(to, "interval"),
                     profile->processes.len ? profile->processes.items[0].interval : 0);
    rbl_json_share(rbl_json_top_key(to, "overhead"), rbl_total_cost(profile), profile->duration);
}

static void put_samples(rbl_json *to) {
    const rbl_profile *profile = to->profile;
    rbl_json_begin(rbl_json_top_key(to, "samples"), '{');
    rbl_json_int(rbl_json_key(to, "expected"), profile->expected);
    rbl_json_int(rbl_json_key(to, "recorded"), profile->recorded);
    rbl_json_begin(rbl_json_key(to, "lost"), '{');
    for (size_t i = 0; i < profile->lost.len; i++) {
        rbl_json_string_key(to, profile->lost.items[i].reason);
        rbl_json_int(to, profile->lost.items[i].ticks);
    }
    rbl_json_end(to, '}');
    rbl_json_end(to, '}');
}

/* Pairs come in the order that they were given. The first process to have a key gives its value. */
static bool put_metadata(rbl_json *to) {
    const rbl_tables *tables = &to->profile->tables;
    rbl_map seen = {0};
    rbl_ids chain = {0};
    bool done = true;
    rbl_json_begin(rbl_json_top_key(to, "metadata"), '{');
    for (size_t i = 0; done && i < to->profile->processes.len; i++) {
        rbl_labels_id id = to->profile->processes.items[i].metadata;
        for (; done && id; id = rbl_label_at(tables, id)->rest) done = RBL_VEC_PUSH(&chain, id);
        while (done && chain.len > 0) {
            const rbl_label *pair = rbl_label_at(tables, chain.items[--chain.len]);
            if (rbl_map_get(&seen, pair->key)) continue;
            done = rbl_map_put(&seen, pair->key, 1);
            rbl_json_string_key(to, pair->key);
            rbl_json_string(to, pair->value);
        }
    }
    rbl_json_end(to, '}');
    rbl_map_free(&seen);
    RBL_VEC_FREE(&chain);
    return done;
}

static void put_warnings(rbl_json *to) {
    rbl_json_begin(rbl_json_top_key(to, "warnings"), '[');
    for (size_t i = 0; i < to->profile->warnings.len; i++)
        rbl_json_string(rbl_json_separate(to), to->profile->warnings.items[i]);
    rbl_json_end(to, ']');
}

static uint32_t pid_of(const rbl_json *to, const rbl_thread *thread) {
    return to->profile->processes.items[thread->process].pid;
}

static void put_thread(rbl_json *to, const rbl_thread *thread, uint32_t fibers, bool focus) {
    rbl_json_begin_row(to);
    rbl_json_int(rbl_json_key(to, "pid"), pid_of(to, thread));
    rbl_json_int(rbl_json_key(to, "tid"), thread->tid);
    rbl_json_string(rbl_json_key(to, "name"), thread->name);
    rbl_json_string_or_null(rbl_json_key(to, "place"), thread->place);
    rbl_json_int(rbl_json_key(to, "ractor"), thread->ractor);
    rbl_json_int(rbl_json_key(to, "fibers"), fibers);
    rbl_json_seconds(rbl_json_key(to, "start"), thread->start);
    rbl_json_seconds(rbl_json_key(to, "end"), thread->end);
    rbl_json_bool(rbl_json_key(to, "focus"), focus);
    rbl_json_begin(rbl_json_key(to, "states"), '{');
    for (size_t i = 0; i < RBL_STATES; i++)
        rbl_json_seconds(rbl_json_key(to, rbl_state_name((rbl_state)i)), thread->states[i]);
    rbl_json_end(to, '}');
    rbl_json_end(to, '}');
}

static bool put_threads(rbl_json *to) {
    const rbl_profile *profile = to->profile;
    rbl_ids fibers = {0};
    bool done = rbl_count_fibers(profile, &fibers);
    uint32_t focus = profile->threads.len ? rbl_profile_focus(profile) : 0;
    rbl_json_begin(rbl_json_top_key(to, "threads"), '[');
    for (size_t i = 0; done && i < profile->threads.len; i++) {
        put_thread(to, &profile->threads.items[i], fibers.items[i], i == focus);
    }
    rbl_json_end(to, ']');
    RBL_VEC_FREE(&fibers);
    return done;
}

static void put_function(rbl_json *to, const rbl_hot_function *sums, rbl_hot_lines lines,
                         const rbl_object_rows *classes) {
    const rbl_function *function = rbl_function_at(&to->profile->tables, sums->function);
    rbl_json_begin_row(to);
    rbl_json_string(rbl_json_key(to, "name"), function->name);
    if (function->file) {
        rbl_json_string(rbl_json_key(to, "file"), function->file);
        rbl_json_int(rbl_json_key(to, "line"), function->line);
    } else {
        rbl_json_literal(rbl_json_key(to, "file"), "null");
        rbl_json_literal(rbl_json_key(to, "line"), "null");
    }
    rbl_json_word(rbl_json_key(to, "kind"), rbl_kind_name((rbl_kind)function->kind));
    rbl_json_weight(rbl_json_key(to, "self"), sums->self);
    rbl_json_weight(rbl_json_key(to, "total"), sums->total);
    if (to->profile->mode == RBL_MODE_SYSCALL) rbl_json_int(rbl_json_key(to, "calls"), sums->calls);
    if (rbl_mode_counts_objects(to->profile->mode)) {
        rbl_json_int(rbl_json_key(to, "bytes"), sums->bytes);
        rbl_json_int(rbl_json_key(to, "self_bytes"), sums->self_bytes);
        rbl_json_function_classes(to, classes, sums->function);
    }
    rbl_json_begin(rbl_json_key(to, "lines"), '{');
    for (size_t i = 0; i < lines.len; i++) {
        if (lines.items[i].line == 0 || lines.items[i].total == 0) continue;
        rbl_json_separate(to);
        rbl_out_printf(to->out, "\"%d\": ", (int)lines.items[i].line);
        rbl_json_weight(to, lines.items[i].total);
    }
    rbl_json_end(to, '}');
    rbl_json_end(to, '}');
}

static bool put_functions(rbl_json *to) {
    rbl_hot *hot = rbl_hot_new(to->profile, true);
    if (!hot) return false;
    rbl_hot_add(hot, RBL_EVERY_THREAD, RBL_ALL_STATES);
    rbl_hot_list list = rbl_hot_take(hot);
    rbl_object_rows classes = {0};
    bool done = !rbl_mode_counts_objects(to->profile->mode) || rbl_total_function_classes(to->profile, &classes);
    rbl_json_begin(rbl_json_top_key(to, "functions"), '[');
    for (size_t i = 0; i < list.len; i++)
        put_function(to, &list.items[i], rbl_hot_lines_of(hot, list.items[i].function), &classes);
    rbl_json_end(to, ']');
    rbl_hot_free(hot);
    RBL_VEC_FREE(&classes);
    return done;
}

static void put_finding(rbl_json *to, const rbl_findings *findings, const rbl_finding *finding) {
    rbl_json_begin_row(to);
    rbl_json_word(rbl_json_key(to, "kind"), finding->name);
    rbl_json_word(rbl_json_key(to, "title"), finding->title);
    rbl_json_text(rbl_json_key(to, "text"),
                  rbl_finding_words(findings, finding, RBL_FINDING_STATEMENT, RBL_FINDING_STEP));
    rbl_json_text(rbl_json_key(to, "next_step"),
                  rbl_finding_words(findings, finding, RBL_FINDING_STEP, RBL_FINDING_STEP));
    rbl_json_seconds(rbl_json_key(to, "seconds"), to->profile->mode == RBL_MODE_SAMPLES ? 0 : finding->saving);
    rbl_json_key(to, "share");
    if (finding->whole) rbl_json_share(to, finding->part, finding->whole);
    if (!finding->whole) rbl_json_literal(to, "null");
    rbl_json_word(rbl_json_key(to, "confidence"), finding->confidence);
    rbl_json_string_or_null(rbl_json_key(to, "thread"), finding->thread ? finding->thread->name : 0);
    rbl_json_string_or_null(rbl_json_key(to, "group"), finding->group);
    rbl_json_place(to, finding->function, finding->line);
    rbl_json_text_or_null(rbl_json_key(to, "source"),
                          rbl_finding_words(findings, finding, RBL_FINDING_SOURCE, RBL_FINDING_SOURCE));
    rbl_json_key(to, "entry");
    if (finding->entry) {
        rbl_json_begin(to, '{');
        rbl_json_frame(to, finding->entry);
        rbl_json_end(to, '}');
    } else {
        rbl_json_literal(to, "null");
    }
    rbl_json_end(to, '}');
}

static bool put_findings(rbl_json *to, rbl_analysis *analysis) {
    rbl_findings findings = {0};
    bool done = rbl_findings_in(analysis, &(rbl_source_map){0}, &findings);
    rbl_json_begin(rbl_json_top_key(to, "findings"), '[');
    for (size_t i = 0; i < findings.len; i++) put_finding(to, &findings, &findings.items[i]);
    rbl_json_end(to, ']');
    rbl_buf_free(&findings.words);
    return done;
}

static bool put_groups(rbl_json *to, rbl_analysis *analysis) {
    rbl_origin_totals groups = {0};
    bool done =
        rbl_analysis_need(analysis, RBL_NEED_BREAKDOWN) &&
        rbl_total_by_origin(to->profile, &analysis->breakdown.app_frames, RBL_EVERY_THREAD, RBL_ALL_STATES, &groups);
    rbl_json_begin(rbl_json_top_key(to, "code"), '[');
    for (size_t i = 0; i < groups.len; i++) {
        const rbl_origin_total *group = &groups.items[i];
        rbl_json_begin_row(to);
        rbl_json_word(rbl_json_key(to, "kind"), rbl_code_origin_name(group->origin.kind));
        rbl_json_text_or_null(rbl_json_key(to, "gem"), group->origin.gem);
        rbl_json_weight(rbl_json_key(to, "self"), group->self);
        rbl_json_weight(rbl_json_key(to, "total"), group->total);
        rbl_json_frame(to, group->entry);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    RBL_VEC_FREE(&groups);
    return done;
}

static bool put_gvl(rbl_json *to, rbl_analysis *analysis) {
    rbl_gvl_rows rows = *rbl_analysis_gvl(analysis, RBL_EVERY_THREAD);
    rbl_json_begin(rbl_json_top_key(to, "gvl"), '[');
    for (size_t i = 0; i < rows.len; i++) {
        const rbl_gvl_row *row = &rows.items[i];
        rbl_json_begin_row(to);
        rbl_json_string(rbl_json_key(to, "waiter"), row->waiter->name);
        rbl_json_string(rbl_json_key(to, "holder"), row->holder->name);
        rbl_function function =
            row->function ? *rbl_function_at(&to->profile->tables, row->function) : (rbl_function){0};
        rbl_json_text(rbl_json_key(to, "function"),
                      row->function ? rbl_string_at(&to->profile->tables, function.name) : rbl_text_of(RBL_NAME_OTHER));
        rbl_json_seconds(rbl_json_key(to, "seconds"), row->time);
        rbl_json_string_or_null(rbl_json_key(to, "file"), function.file);
        rbl_json_int_or_null(rbl_json_key(to, "line"), function.line);
        rbl_json_int(rbl_json_key(to, "pid"), pid_of(to, row->waiter));
        rbl_json_int(rbl_json_key(to, "waiter_tid"), row->waiter->tid);
        rbl_json_int(rbl_json_key(to, "holder_tid"), row->holder->tid);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    return !analysis->failed;
}

static bool put_calls(rbl_json *to) {
    if (to->profile->mode != RBL_MODE_SYSCALL) return true;
    rbl_syscall_rows rows = {0};
    bool done = rbl_total_syscalls(to->profile, &rows);
    rbl_json_begin(rbl_json_top_key(to, "syscalls"), '[');
    for (size_t i = 0; done && i < rows.len; i++) {
        const rbl_syscall_row *row = &rows.items[i];
        rbl_json_begin_row(to);
        rbl_json_string(rbl_json_key(to, "name"), rbl_function_at(&to->profile->tables, row->call)->name);
        rbl_json_frame(to, row->caller);
        rbl_json_int(rbl_json_key(to, "calls"), row->calls);
        rbl_json_seconds(rbl_json_key(to, "seconds"), row->time);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    RBL_VEC_FREE(&rows);
    return done;
}

static bool put_raises(rbl_json *to) {
    if (!rbl_profile_counts_raises(to->profile)) return true;
    rbl_raise_totals rows = {0};
    bool done = rbl_total_raises(to->profile, &rows);
    rbl_json_begin(rbl_json_top_key(to, "raises"), '[');
    for (size_t i = 0; done && i < rows.len; i++) {
        rbl_json_begin_row(to);
        rbl_json_string(rbl_json_key(to, "class"), rows.items[i].class_name);
        rbl_json_frame(to, rows.items[i].frame);
        rbl_json_int(rbl_json_key(to, "count"), rows.items[i].count);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
    RBL_VEC_FREE(&rows);
    return done;
}

static bool put_spans(rbl_json *to) {
    rbl_span_totals spans = {0};
    bool done = rbl_total_spans(to->profile, &spans);
    rbl_json_begin(rbl_json_top_key(to, "spans"), '{');
    for (size_t i = 0; i < spans.len; i++) {
        rbl_json_begin_line(to, "    ");
        rbl_json_string_key(to, spans.items[i].name);
        rbl_json_begin(to, '{');
        rbl_json_int(rbl_json_key(to, "count"), spans.items[i].count);
        rbl_json_seconds(rbl_json_key(to, "seconds"), spans.items[i].time);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, '}');
    RBL_VEC_FREE(&spans);
    return done;
}

static bool put_labels(rbl_json *to) {
    rbl_label_totals labels = {0};
    bool done = rbl_total_labels(to->profile, &labels);
    rbl_json_begin(rbl_json_top_key(to, "labels"), '{');
    for (size_t i = 0; i < labels.len;) {
        rbl_string_id label_key = labels.items[i].key;
        rbl_json_begin_line(to, "    ");
        rbl_json_string_key(to, label_key);
        rbl_json_begin(to, '{');
        for (; i < labels.len && labels.items[i].key == label_key; i++) {
            rbl_json_string_key(to, labels.items[i].value);
            rbl_json_weight(to, labels.items[i].weight);
        }
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, '}');
    RBL_VEC_FREE(&labels);
    return done;
}

static void put_request_counts(rbl_json *to) {
    const rbl_profile *profile = to->profile;
    int64_t counts[RBL_REQUEST_KINDS] = {0};
    if (profile->requests.len == 0) return;
    for (size_t i = 0; i < profile->requests.len; i++) counts[profile->requests.items[i].kind]++;
    rbl_json_begin(rbl_json_top_key(to, "requests"), '{');
    rbl_json_int(rbl_json_key(to, "http"), counts[RBL_REQUEST_HTTP]);
    rbl_json_int(rbl_json_key(to, "job"), counts[RBL_REQUEST_JOB]);
    rbl_json_end(to, '}');
}

bool rbl_json_report_with(const rbl_profile *profile, rbl_json_keys *more, const void *context, rbl_out *out) {
    rbl_json to = {.profile = profile, .out = out};
    rbl_analysis analysis = {.profile = profile};
    rbl_json_begin(&to, '{');
    put_heading(&to);
    bool done = put_findings(&to, &analysis);
    put_samples(&to);
    put_warnings(&to);
    put_request_counts(&to);
    done = done && put_metadata(&to) && put_threads(&to) && put_groups(&to, &analysis) && put_functions(&to) &&
           put_gvl(&to, &analysis) && put_calls(&to) && put_raises(&to) && rbl_json_objects(&to, &analysis) &&
           put_spans(&to) && put_labels(&to) && rbl_json_memory_timeline(&to);
    done = done && rbl_json_boot_and_suite(&to, &analysis);
    rbl_analysis_free(&analysis);
    if (done && more) more(&to, context);
    rbl_out_puts(out, "\n}\n");
    return done;
}

bool rbl_report_json(const rbl_profile *profile, rbl_out *out) {
    return rbl_json_report_with(profile, NULL, NULL, out);
}
