/* Comparing and decoding runs of bytes. Nothing here allocates. */
#ifndef RBL_BASE_TEXT_H
#define RBL_BASE_TEXT_H

#include "base/common.h"

#include <string.h>

static inline bool rbl_is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static inline rbl_text rbl_text_of(const char *string) {
    return (rbl_text){string, strlen(string)};
}

static inline bool rbl_text_starts(rbl_text text, const char *prefix) {
    size_t len = strlen(prefix);
    return text.len >= len && memcmp(text.bytes, prefix, len) == 0;
}

static inline bool rbl_text_ends(rbl_text text, const char *suffix) {
    size_t len = strlen(suffix);
    return text.len >= len && memcmp(text.bytes + text.len - len, suffix, len) == 0;
}

static inline bool rbl_text_is(rbl_text text, const char *string) {
    return text.len == strlen(string) && rbl_text_starts(text, string);
}

static inline bool rbl_text_equal(rbl_text a, rbl_text b) {
    return a.len == b.len && memcmp(a.bytes, b.bytes, a.len) == 0;
}

static inline rbl_text rbl_text_after(rbl_text text, size_t count) {
    return (rbl_text){text.bytes + count, text.len - count};
}

static inline rbl_text rbl_text_without_bom(rbl_text text) {
    return rbl_text_after(text, rbl_text_starts(text, "\xEF\xBB\xBF") ? 3 : 0);
}

/* The index of `text` among `names`, or `count` if it is not there. */
size_t rbl_text_index(rbl_text text, const char *const *names, size_t count);

/* Takes what comes before the first `separator` off the front of `rest`, with that separator. */
rbl_text rbl_text_split(rbl_text *rest, char separator);

/* The same for a line, without its LF or CRLF. */
rbl_text rbl_text_line(rbl_text *rest);

/* Without spaces, tabs and line ends on either side. */
rbl_text rbl_text_trim(rbl_text text);

/* Takes a number as JSON writes them off the front of `rest`. Unlike strtod, it ignores the locale. */
bool rbl_text_number(rbl_text *rest, double *out);

/* Parses a size in bytes, such as "4096", "500KB" or "1.5 GB". */
bool rbl_text_size(rbl_text text, int64_t *out);

/* The number that `digits` spells, or 0 if it holds anything else, or is above `most`. */
uint64_t rbl_text_count(rbl_text digits, uint64_t most);

/* Reads all of `digits`, of which there are at most eight. */
bool rbl_text_hex(rbl_text digits, uint32_t *out);

/* The length of the well-formed UTF-8 character that starts `text`, with its value in `code`; else 0. */
size_t rbl_utf8_next(rbl_text text, uint32_t *code);

#endif
