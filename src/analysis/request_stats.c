#include "analysis/request_stats.h"

#include "base/text.h"

#include <strings.h>

static int compare_durations(const void *left, const void *right) {
    return rbl_compare_signed(*(const int64_t *)left, *(const int64_t *)right);
}

static int64_t percentile(const int64_t *sorted, size_t count, size_t percent) {
    return sorted[(count * percent + 99) / 100 - 1];
}

rbl_percentiles rbl_percentiles_of(int64_t *durations, size_t count) {
    if (count == 0) return (rbl_percentiles){0};
    qsort(durations, count, sizeof *durations, compare_durations);
    return (rbl_percentiles){(int64_t)count, percentile(durations, count, 50), percentile(durations, count, 95),
                             percentile(durations, count, 99), durations[count - 1]};
}

rbl_text rbl_span_kind(rbl_text name) {
    return rbl_text_split(&name, memchr(name.bytes, ':', name.len) ? ':' : ' ');
}

bool rbl_span_kind_is_query(rbl_text kind) {
    static const char *const QUERIES[] = {"sql", "query", "select", "db"};
    rbl_text word = rbl_text_split(&kind, '.');
    for (size_t i = 0; i < RBL_COUNT(QUERIES); i++) {
        if (word.len == strlen(QUERIES[i]) && strncasecmp(word.bytes, QUERIES[i], word.len) == 0) return true;
    }
    return false;
}

bool rbl_span_is_query(const rbl_tables *tables, const rbl_event *span) {
    return rbl_span_kind_is_query(rbl_span_kind(rbl_string_at(tables, span->name)));
}

static bool has_label_key(const rbl_tables *tables, const char *key) {
    for (rbl_labels_id id = 1; id <= tables->labels.last; id++) {
        if (rbl_text_is(rbl_string_at(tables, rbl_label_at(tables, id)->key), key)) return true;
    }
    return false;
}

bool rbl_span_is_of_label(const rbl_tables *tables, const rbl_event *span, const char *key) {
    rbl_text name = rbl_string_at(tables, span->name);
    if (!rbl_text_is(rbl_text_split(&name, ':'), key) || !rbl_text_starts(name, " ")) return false;
    return rbl_text_equal(rbl_text_after(name, 1), rbl_string_at(tables, rbl_labels_find(tables, span->labels, key)));
}

bool rbl_profile_has_examples(const rbl_profile *profile) {
    if (!has_label_key(&profile->tables, "example")) return false;
    RBL_FOR_EACH_SPAN (span, profile) {
        if (rbl_span_is_of_label(&profile->tables, span, "example")) return true;
    }
    return false;
}

bool rbl_span_is_of_test(const rbl_tables *tables, const rbl_event *span) {
    return rbl_span_is_of_label(tables, span, "example") || rbl_span_is_of_label(tables, span, "group") ||
           rbl_span_is_of_label(tables, span, "file");
}
