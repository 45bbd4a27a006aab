/* Comparing and decoding runs of bytes. Nothing here allocates. */
#ifndef RBL_BASE_TEXT_H
#define RBL_BASE_TEXT_H

#include "base/common.h"

#include <string.h>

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

/* The length of the well-formed UTF-8 character that starts `text`, with its value in `code`; else 0. */
size_t rbl_utf8_next(rbl_text text, uint32_t *code);

#endif
