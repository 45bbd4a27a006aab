/* Numbers and names as the text reports write them. None of it depends on the locale. */
#ifndef RBL_REPORT_TEXT_FORMAT_H
#define RBL_REPORT_TEXT_FORMAT_H

#include "base/output_stream.h"
#include "profile/code_origin.h"
#include "profile/profile.h"

/* A short string by value, so that a call can stand as an argument: rbl_format_time(length).text */
typedef struct {
    char text[40];
} rbl_formatted;

rbl_formatted rbl_format_time(int64_t time);                    /* 1.25s, 340ms, 80us */
rbl_formatted rbl_format_count(int64_t count);                  /* 12,345 */
rbl_formatted rbl_format_bytes(int64_t bytes);                  /* 40 B, 1.2 MB */
rbl_formatted rbl_format_percent(int64_t part, int64_t whole);  /* 12.5% */
rbl_formatted rbl_format_points(double fraction);               /* +12.5, -0.3 */
rbl_formatted rbl_format_weight(rbl_mode mode, int64_t weight); /* a time, bytes or objects */

/* How wide a column of weights up to `whole` is. */
int rbl_weight_width(rbl_mode mode, int64_t whole);

/* "running Ruby", "waiting for the GVL" */
const char *rbl_state_phrase(rbl_state state);

static inline const char *rbl_plural(int64_t count) {
    return count == 1 ? "" : "s";
}

/* Where a text report is written. */
typedef struct {
    const rbl_profile *profile;
    rbl_out *out;
    bool colour;
    bool many_pids; /* then a thread's name comes with its pid */
} rbl_page;

rbl_page rbl_page_of(const rbl_profile *profile, rbl_out *out, bool colour);

/* The most bytes of a name that are shown. */
enum { RBL_SHOWN_NAME = 300 };

typedef enum { RBL_STYLE_PLAIN, RBL_STYLE_HEADING, RBL_STYLE_FAINT, RBL_STYLE_WARNING } rbl_style;

/* Styles what follows, if the page has colour. */
void rbl_page_style(const rbl_page *page, rbl_style style);

/* Writes a string as printable text. Past `limit` bytes it is cut, and ends in "...". */
void rbl_page_text(const rbl_page *page, rbl_text text, size_t limit);

void rbl_page_name(const rbl_page *page, rbl_string_id name);
void rbl_page_thread(const rbl_page *page, const rbl_thread *thread);

/* Its name, then its file and first line if it has them. */
void rbl_page_function(const rbl_page *page, rbl_function_id function);

/* The same, with another line; 0 stands for the first. */
void rbl_page_line(const rbl_page *page, rbl_function_id function, int32_t line);

/* The same, with the current line. */
void rbl_page_frame(const rbl_page *page, rbl_frame_id frame);

/* Within a sentence: "Cart#total (cart.rb:12)". Line 0 stands for its first. */
void rbl_page_mention(const rbl_page *page, rbl_function_id function, int32_t line);

/* "app/cart.rb:12" */
void rbl_page_file_line(const rbl_page *page, rbl_frame_id frame);

/* A heading is begun, written, and ended with the titles of its table's columns. */
void rbl_page_begin_heading(const rbl_page *page);
void rbl_page_end_heading(const rbl_page *page, const char *columns);
void rbl_page_columns(const rbl_page *page, const char *columns);

/* Ends a table of `rows` rows, of which at most `shown` were written, with the number left out, if any. */
void rbl_page_more(const rbl_page *page, size_t rows, size_t shown, const char *hint);

#endif
