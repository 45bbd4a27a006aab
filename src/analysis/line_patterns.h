/* Recognises the usual reasons for which a line is slow, from the C methods that it calls and from its source. */
#ifndef RBL_ANALYSIS_LINE_PATTERNS_H
#define RBL_ANALYSIS_LINE_PATTERNS_H

#include "analysis/hot_spots.h"

typedef enum {
    RBL_PATTERN_NONE,
    RBL_PATTERN_SEARCH,
    RBL_PATTERN_COPY,
    RBL_PATTERN_APPEND_COPY, /* `+=` on an Array or a String */
    RBL_PATTERN_REGEXP_COMPILE,
    RBL_PATTERN_REGEXP_MATCH,
    RBL_PATTERN_EVAL,
    RBL_PATTERN_METHOD_LIST,
    RBL_PATTERN_BACKTRACE,
    RBL_PATTERN_EXPLICIT_GC,
    RBL_PATTERNS,
} rbl_line_pattern;

/* The pattern that explains at least half of the marked weight at the line of `frame`. `source` is that line's text, or
 * empty. */
rbl_line_pattern rbl_line_pattern_of(const rbl_spot_search *search, rbl_frame_id frame, rbl_text source);

/* Whether a line of source is only a call such as `logger.debug "got #{row.inspect}"`. */
bool rbl_builds_log_message(rbl_text line);

#endif
