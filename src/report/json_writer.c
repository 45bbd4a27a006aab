#include "report/json_writer.h"

#include "analysis/totals.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"

enum { NANOSECOND_DIGITS = 9 };

void rbl_json_begin(rbl_json *to, char bracket) {
    rbl_out_char(to->out, bracket);
    to->first = true;
}

void rbl_json_end(rbl_json *to, char bracket) {
    rbl_out_char(to->out, bracket);
    to->first = false;
}

void rbl_json_begin_line(rbl_json *to, const char *indent) {
    rbl_out_puts(to->out, to->first ? "\n" : ",\n");
    rbl_out_puts(to->out, indent);
    to->first = true;
}

void rbl_json_begin_row(rbl_json *to) {
    rbl_json_begin_line(to, "    ");
    rbl_json_begin(to, '{');
}

rbl_json *rbl_json_separate(rbl_json *to) {
    if (!to->first) rbl_out_puts(to->out, ", ");
    to->first = false;
    return to;
}

rbl_json *rbl_json_key(rbl_json *to, const char *name) {
    rbl_json_word(rbl_json_separate(to), name);
    rbl_out_puts(to->out, ": ");
    return to;
}

rbl_json *rbl_json_top_key(rbl_json *to, const char *name) {
    rbl_json_begin_line(to, "  ");
    return rbl_json_key(to, name);
}

rbl_json *rbl_json_string_key(rbl_json *to, rbl_string_id id) {
    rbl_json_string(rbl_json_separate(to), id);
    rbl_out_puts(to->out, ": ");
    return to;
}

void rbl_json_literal(rbl_json *to, const char *literal) {
    rbl_out_puts(to->out, literal);
}

void rbl_json_text(rbl_json *to, rbl_text text) {
    rbl_out_json(to->out, text);
}

void rbl_json_text_or_null(rbl_json *to, rbl_text text) {
    if (text.len) rbl_json_text(to, text);
    if (!text.len) rbl_json_literal(to, "null");
}

void rbl_json_word(rbl_json *to, const char *word) {
    if (word) rbl_json_text(to, rbl_text_of(word));
    if (!word) rbl_json_literal(to, "null");
}

void rbl_json_string(rbl_json *to, rbl_string_id id) {
    rbl_json_text(to, rbl_string_at(&to->profile->tables, id));
}

void rbl_json_string_or_null(rbl_json *to, rbl_string_id id) {
    rbl_json_text_or_null(to, rbl_string_at(&to->profile->tables, id));
}

void rbl_json_bool(rbl_json *to, bool value) {
    rbl_json_literal(to, value ? "true" : "false");
}

void rbl_json_int(rbl_json *to, int64_t value) {
    rbl_out_int(to->out, value);
}

void rbl_json_int_or_null(rbl_json *to, int64_t value) {
    if (value) rbl_json_int(to, value);
    if (!value) rbl_json_literal(to, "null");
}

void rbl_json_seconds(rbl_json *to, int64_t time) {
    rbl_out_decimal(to->out, time, NANOSECOND_DIGITS);
}

void rbl_json_weight(rbl_json *to, int64_t weight) {
    rbl_out_decimal(to->out, weight, rbl_mode_counts_objects(to->profile->mode) ? 0 : NANOSECOND_DIGITS);
}

void rbl_json_share(rbl_json *to, int64_t part, int64_t whole) {
    rbl_out_decimal(to->out, rbl_ratio(part, whole, RBL_SECOND), NANOSECOND_DIGITS);
}

void rbl_json_place(rbl_json *to, rbl_function_id id, int32_t line) {
    rbl_function function = id ? *rbl_function_at(&to->profile->tables, id) : (rbl_function){0};
    rbl_json_string_or_null(rbl_json_key(to, "function"), function.name);
    rbl_json_string_or_null(rbl_json_key(to, "file"), function.file);
    rbl_json_int_or_null(rbl_json_key(to, "line"), line);
}

void rbl_json_frame(rbl_json *to, rbl_frame_id id) {
    rbl_frame frame = id ? *rbl_frame_at(&to->profile->tables, id) : (rbl_frame){0};
    rbl_json_place(to, frame.function, frame.line);
}
