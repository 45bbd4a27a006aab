/* Writes JSON about a profile. The keys of the outermost object, and the rows of its lists, have a line each. */
#ifndef RBL_REPORT_JSON_WRITER_H
#define RBL_REPORT_JSON_WRITER_H

#include "base/output_stream.h"
#include "profile/profile.h"

typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    bool first; /* nothing is in the innermost array or object yet */
} rbl_json;

void rbl_json_begin(rbl_json *to, char bracket);
void rbl_json_end(rbl_json *to, char bracket);
void rbl_json_begin_line(rbl_json *to, const char *indent);
void rbl_json_begin_row(rbl_json *to);

/* Each of these writes the separator or key that comes before a value, and returns `to`. */
rbl_json *rbl_json_separate(rbl_json *to);
rbl_json *rbl_json_key(rbl_json *to, const char *name);
rbl_json *rbl_json_top_key(rbl_json *to, const char *name);
rbl_json *rbl_json_string_key(rbl_json *to, rbl_string_id id);

void rbl_json_literal(rbl_json *to, const char *literal);
void rbl_json_text(rbl_json *to, rbl_text text);
void rbl_json_text_or_null(rbl_json *to, rbl_text text);
void rbl_json_word(rbl_json *to, const char *word); /* null for NULL */
void rbl_json_string(rbl_json *to, rbl_string_id id);
void rbl_json_string_or_null(rbl_json *to, rbl_string_id id);
void rbl_json_bool(rbl_json *to, bool value);
void rbl_json_int(rbl_json *to, int64_t value);
void rbl_json_int_or_null(rbl_json *to, int64_t value);
void rbl_json_seconds(rbl_json *to, int64_t time);
void rbl_json_weight(rbl_json *to, int64_t weight);
void rbl_json_share(rbl_json *to, int64_t part, int64_t whole);

/* The keys `function`, `file` and `line`, which are null for id 0. */
void rbl_json_place(rbl_json *to, rbl_function_id id, int32_t line);
void rbl_json_frame(rbl_json *to, rbl_frame_id id);

/* The JSON report, ending in the keys that `more` writes, if it is not NULL. False when memory runs out. */
typedef void rbl_json_keys(rbl_json *to, const void *context);
bool rbl_json_report_with(const rbl_profile *profile, rbl_json_keys *more, const void *context, rbl_out *out);

#endif
