/* Reads spans from an array, or from a sample log in which each is kept as a sample. */
#ifndef RBL_PROFILE_SPAN_CURSOR_H
#define RBL_PROFILE_SPAN_CURSOR_H

#include "profile/sample_log.h"

static inline rbl_sample rbl_span_as_sample(const rbl_event *span) {
    return (rbl_sample){.start = span->start,
                        .length = span->length,
                        .thread = span->thread,
                        .stack = span->stack,
                        .labels = span->labels,
                        .class_name = span->name,
                        .request = span->request};
}

static inline rbl_event rbl_sample_as_span(const rbl_sample *sample) {
    return (rbl_event){sample->start,      sample->length, sample->thread, RBL_EVENT_SPAN,
                       sample->class_name, sample->labels, sample->stack,  sample->request};
}

typedef struct {
    const rbl_event *items;
    size_t len;
    rbl_sample_cursor logged;
    rbl_event span;
} rbl_span_cursor;

/* NULL after the last. The span is valid until the next call. */
static inline const rbl_event *rbl_next_span(rbl_span_cursor *cursor) {
    if (cursor->len > 0) {
        cursor->len--;
        return cursor->items++;
    }
    const rbl_sample *sample = rbl_next_sample(&cursor->logged);
    if (!sample) return NULL;
    cursor->span = rbl_sample_as_span(sample);
    return &cursor->span;
}

/* A loop in which `span` is each span of a profile. */
// NOLINTBEGIN(bugprone-macro-parentheses): `span` is a name to declare
#define RBL_FOR_EACH_SPAN(span, profile)                                                                               \
    for (rbl_span_cursor span##_cursor = rbl_profile_spans(profile), *span##_at = &span##_cursor; span##_at;           \
         span##_at = NULL)                                                                                             \
        for (const rbl_event *span; (span = rbl_next_span(span##_at));)
// NOLINTEND(bugprone-macro-parentheses)

#endif
