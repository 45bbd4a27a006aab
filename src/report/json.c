/* The JSON report. Its keys are a contract: see docs/reports.md. */
#include "base/clock.h"
#include "base/escape.h"
#include "base/map.h"
#include "base/text.h"
#include "profile/moment.h"
#include "report/calls.h"
#include "report/gvl.h"
#include "report/hot.h"
#include "report/report.h"
#include "report/totals.h"

enum { SCHEMA = 1, NANOSECOND_DIGITS = 9 };

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    bool first; /* nothing is in the innermost array or object yet */
} json;

static void begin(json *to, char bracket) {
    rbl_out_char(to->out, bracket);
    to->first = true;
}

static void end(json *to, char bracket) {
    rbl_out_char(to->out, bracket);
    to->first = false;
}

static void separate(json *to) {
    if (!to->first) rbl_out_puts(to->out, ", ");
    to->first = false;
}

/* Each of the report's keys, and each item of its long lists, has a line. */
static void begin_line(json *to, const char *indent) {
    rbl_out_puts(to->out, to->first ? "\n" : ",\n");
    rbl_out_puts(to->out, indent);
    to->first = true;
}

/* Returns `to`, for the value. */
static json *key(json *to, const char *name) {
    separate(to);
    rbl_out_char(to->out, '"');
    rbl_out_puts(to->out, name);
    rbl_out_puts(to->out, "\": ");
    return to;
}

static json *top_key(json *to, const char *name) {
    begin_line(to, "  ");
    return key(to, name);
}

static void begin_row(json *to) {
    begin_line(to, "    ");
    begin(to, '{');
}

static void put_string(json *to, rbl_string_id id) {
    rbl_out_json(to->out, rbl_string_at(&to->profile->tables, id));
}

static void string_key(json *to, rbl_string_id id) {
    separate(to);
    put_string(to, id);
    rbl_out_puts(to->out, ": ");
}

static void put_word(json *to, const char *word) {
    rbl_out_json(to->out, rbl_text_of(word));
}

static void put_literal(json *to, const char *literal) {
    rbl_out_puts(to->out, literal);
}

static void put_int(json *to, int64_t value) {
    rbl_out_int(to->out, value);
}

static void put_seconds(json *to, int64_t time) {
    rbl_out_decimal(to->out, time, NANOSECOND_DIGITS);
}

static void put_weight(json *to, int64_t weight) {
    rbl_out_decimal(to->out, weight, rbl_mode_counts_objects(to->profile->mode) ? 0 : NANOSECOND_DIGITS);
}

static void put_fact(json *to, const char *name) {
    rbl_text fact = rbl_profile_fact(to->profile, name);
    top_key(to, name);
    if (fact.len) {
        rbl_out_json(to->out, fact);
    } else {
        put_literal(to, "null");
    }
}

static void put_heading(json *to) {
    static const char *const facts[] = {"ruby", "scheduler", "walker", "layout", "native", "command", "host", "note"};
    const rbl_profile *profile = to->profile;
    char began[RBL_UTC_SIZE];
    put_int(top_key(to, "schema"), SCHEMA);
    put_fact(to, "engine");
    put_word(top_key(to, "mode"), rbl_mode_name(profile->mode));
    put_word(top_key(to, "unit"), rbl_mode_counts_objects(profile->mode) ? "objects" : "seconds");
    for (size_t i = 0; i < RBL_COUNT(facts); i++) put_fact(to, facts[i]);
    put_word(top_key(to, "started_at"), rbl_utc_format(profile->epoch, began));
    put_seconds(top_key(to, "duration"), profile->duration);
    put_seconds(top_key(to, "interval"), profile->processes.len ? profile->processes.items[0].interval : 0);
    top_key(to, "overhead");
    rbl_out_decimal(to->out, rbl_ratio(rbl_total_cost(profile), profile->duration, RBL_SECOND), NANOSECOND_DIGITS);
}

static void put_samples(json *to) {
    const rbl_profile *profile = to->profile;
    begin(top_key(to, "samples"), '{');
    put_int(key(to, "expected"), profile->expected);
    put_int(key(to, "recorded"), profile->recorded);
    begin(key(to, "lost"), '{');
    for (size_t i = 0; i < profile->lost.len; i++) {
        string_key(to, profile->lost.items[i].reason);
        put_int(to, profile->lost.items[i].ticks);
    }
    end(to, '}');
    end(to, '}');
}

/* Pairs come in the order that they were given. The first process to have a key gives its value. */
static bool put_metadata(json *to) {
    const rbl_tables *tables = &to->profile->tables;
    rbl_map seen = {0};
    rbl_ids chain = {0};
    bool done = true;
    begin(top_key(to, "metadata"), '{');
    for (size_t i = 0; done && i < to->profile->processes.len; i++) {
        rbl_labels_id id = to->profile->processes.items[i].metadata;
        for (; done && id; id = rbl_label_at(tables, id)->rest) done = RBL_VEC_PUSH(&chain, id);
        while (done && chain.len > 0) {
            const rbl_label *pair = rbl_label_at(tables, chain.items[--chain.len]);
            if (rbl_map_get(&seen, pair->key)) continue;
            done = rbl_map_put(&seen, pair->key, 1);
            string_key(to, pair->key);
            put_string(to, pair->value);
        }
    }
    end(to, '}');
    rbl_map_free(&seen);
    RBL_VEC_FREE(&chain);
    return done;
}

static void put_warnings(json *to) {
    begin(top_key(to, "warnings"), '[');
    for (size_t i = 0; i < to->profile->warnings.len; i++) {
        separate(to);
        put_string(to, to->profile->warnings.items[i]);
    }
    end(to, ']');
}

static uint32_t pid_of(const json *to, const rbl_thread *thread) {
    return to->profile->processes.items[thread->process].pid;
}

static void put_thread(json *to, const rbl_thread *thread, uint32_t fibers, bool focus) {
    begin_row(to);
    put_int(key(to, "pid"), pid_of(to, thread));
    put_int(key(to, "tid"), thread->tid);
    put_string(key(to, "name"), thread->name);
    put_int(key(to, "ractor"), thread->ractor);
    put_int(key(to, "fibers"), fibers);
    put_seconds(key(to, "start"), thread->start);
    put_seconds(key(to, "end"), thread->end);
    put_literal(key(to, "focus"), focus ? "true" : "false");
    begin(key(to, "states"), '{');
    for (size_t i = 0; i < RBL_STATES; i++) put_seconds(key(to, rbl_state_name((rbl_state)i)), thread->states[i]);
    end(to, '}');
    end(to, '}');
}

static bool put_threads(json *to) {
    const rbl_profile *profile = to->profile;
    rbl_ids fibers = {0};
    bool done = rbl_count_fibers(profile, &fibers);
    uint32_t focus = profile->threads.len ? rbl_profile_focus(profile) : 0;
    begin(top_key(to, "threads"), '[');
    for (size_t i = 0; done && i < profile->threads.len; i++) {
        put_thread(to, &profile->threads.items[i], fibers.items[i], i == focus);
    }
    end(to, ']');
    RBL_VEC_FREE(&fibers);
    return done;
}

static void put_function(json *to, const rbl_hot_function *sums, rbl_hot_lines lines) {
    const rbl_function *function = rbl_function_at(&to->profile->tables, sums->function);
    begin_row(to);
    put_string(key(to, "name"), function->name);
    if (function->file) {
        put_string(key(to, "file"), function->file);
        put_int(key(to, "line"), function->line);
    } else {
        put_literal(key(to, "file"), "null");
        put_literal(key(to, "line"), "null");
    }
    put_word(key(to, "kind"), rbl_kind_name((rbl_kind)function->kind));
    put_weight(key(to, "self"), sums->self);
    put_weight(key(to, "total"), sums->total);
    if (to->profile->mode == RBL_MODE_SYSCALL) put_int(key(to, "calls"), sums->calls);
    begin(key(to, "lines"), '{');
    for (size_t i = 0; i < lines.len; i++) {
        if (lines.items[i].line == 0 || lines.items[i].total == 0) continue;
        separate(to);
        rbl_out_printf(to->out, "\"%d\": ", (int)lines.items[i].line);
        put_weight(to, lines.items[i].total);
    }
    end(to, '}');
    end(to, '}');
}

static bool put_functions(json *to) {
    rbl_hot *hot = rbl_hot_new(to->profile, true);
    if (!hot) return false;
    for (uint32_t i = 0; i < to->profile->threads.len; i++) rbl_hot_add(hot, i, RBL_ALL_STATES);
    rbl_hot_list list = rbl_hot_take(hot);
    begin(top_key(to, "functions"), '[');
    for (size_t i = 0; i < list.len; i++)
        put_function(to, &list.items[i], rbl_hot_lines_of(hot, list.items[i].function));
    end(to, ']');
    rbl_hot_free(hot);
    return true;
}

static bool put_gvl(json *to) {
    rbl_gvl_rows rows = {0};
    bool done = rbl_gvl_blame(to->profile, RBL_EVERY_THREAD, &rows);
    begin(top_key(to, "gvl"), '[');
    for (size_t i = 0; done && i < rows.len; i++) {
        const rbl_gvl_row *row = &rows.items[i];
        begin_row(to);
        put_string(key(to, "waiter"), row->waiter->name);
        put_string(key(to, "holder"), row->holder->name);
        if (row->function) {
            put_string(key(to, "function"), rbl_function_at(&to->profile->tables, row->function)->name);
        } else {
            put_word(key(to, "function"), RBL_NAME_OTHER);
        }
        put_seconds(key(to, "seconds"), row->time);
        put_int(key(to, "pid"), pid_of(to, row->waiter));
        put_int(key(to, "waiter_tid"), row->waiter->tid);
        put_int(key(to, "holder_tid"), row->holder->tid);
        end(to, '}');
    }
    end(to, ']');
    RBL_VEC_FREE(&rows);
    return done;
}

static void put_caller(json *to, rbl_frame_id id) {
    const rbl_tables *tables = &to->profile->tables;
    if (!id) {
        put_literal(key(to, "function"), "null, \"file\": null, \"line\": null");
        return;
    }
    const rbl_frame *frame = rbl_frame_at(tables, id);
    put_string(key(to, "function"), rbl_function_at(tables, frame->function)->name);
    put_string(key(to, "file"), rbl_function_at(tables, frame->function)->file);
    key(to, "line");
    if (frame->line) put_int(to, frame->line);
    if (!frame->line) put_literal(to, "null");
}

static bool put_calls(json *to) {
    if (to->profile->mode != RBL_MODE_SYSCALL) return true;
    rbl_call_rows rows = {0};
    bool done = rbl_total_calls(to->profile, &rows);
    begin(top_key(to, "syscalls"), '[');
    for (size_t i = 0; done && i < rows.len; i++) {
        const rbl_call_row *row = &rows.items[i];
        begin_row(to);
        put_string(key(to, "name"), rbl_function_at(&to->profile->tables, row->call)->name);
        put_caller(to, row->caller);
        put_int(key(to, "calls"), row->calls);
        put_seconds(key(to, "seconds"), row->time);
        end(to, '}');
    }
    end(to, ']');
    RBL_VEC_FREE(&rows);
    return done;
}

static bool put_spans(json *to) {
    rbl_span_totals spans = {0};
    bool done = rbl_total_spans(to->profile, &spans);
    begin(top_key(to, "spans"), '{');
    for (size_t i = 0; i < spans.len; i++) {
        begin_line(to, "    ");
        string_key(to, spans.items[i].name);
        begin(to, '{');
        put_int(key(to, "count"), spans.items[i].count);
        put_seconds(key(to, "seconds"), spans.items[i].time);
        end(to, '}');
    }
    end(to, '}');
    RBL_VEC_FREE(&spans);
    return done;
}

static bool put_labels(json *to) {
    rbl_label_totals labels = {0};
    bool done = rbl_total_labels(to->profile, &labels);
    begin(top_key(to, "labels"), '{');
    for (size_t i = 0; i < labels.len;) {
        rbl_string_id label_key = labels.items[i].key;
        begin_line(to, "    ");
        string_key(to, label_key);
        begin(to, '{');
        for (; i < labels.len && labels.items[i].key == label_key; i++) {
            string_key(to, labels.items[i].value);
            put_weight(to, labels.items[i].weight);
        }
        end(to, '}');
    }
    end(to, '}');
    RBL_VEC_FREE(&labels);
    return done;
}

bool rbl_report_json(const rbl_profile *profile, rbl_out *out) {
    json to = {.profile = profile, .out = out};
    begin(&to, '{');
    put_heading(&to);
    put_samples(&to);
    put_warnings(&to);
    bool done = put_metadata(&to) && put_threads(&to) && put_functions(&to) && put_gvl(&to) && put_calls(&to) &&
                put_spans(&to) && put_labels(&to);
    rbl_out_puts(out, "\n}\n");
    return done;
}
