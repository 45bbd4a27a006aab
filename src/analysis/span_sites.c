#include "analysis/span_sites.h"

#include "analysis/request_stats.h"
#include "base/binary_search.h"
#include "base/text.h"

static const char *const PREFIXES[RBL_SPAN_KINDS] = {"sql", "view", "http", "redis", "pool"};

typedef struct {
    const rbl_event *span;
    rbl_frame_id line;
    rbl_span_type type;
    uint64_t unit; /* its request, or else its example in a test suite */
} placed_span;

rbl_text rbl_span_subject(const rbl_tables *tables, rbl_string_id name) {
    rbl_text rest = rbl_string_at(tables, name);
    rbl_text_split(&rest, ':');
    return rbl_text_trim(rest);
}

static rbl_span_type type_of(const rbl_tables *tables, const rbl_event *span) {
    rbl_text name = rbl_string_at(tables, span->name);
    rbl_text prefix = rbl_text_split(&name, ':');
    return name.len ? (rbl_span_type)rbl_text_index(prefix, PREFIXES, RBL_SPAN_KINDS) : RBL_SPAN_KINDS;
}

static int compare_spans(const void *left, const void *right) {
    const placed_span *a = left;
    const placed_span *b = right;
    if (a->line != b->line) return rbl_compare(a->line, b->line);
    if (a->span->name != b->span->name) return rbl_compare(a->span->name, b->span->name);
    if (a->unit != b->unit) return rbl_compare(a->unit, b->unit);
    return rbl_compare_signed(a->span->start, b->span->start);
}

static int compare_sites(const void *left, const void *right) {
    const rbl_span_site *a = left;
    const rbl_span_site *b = right;
    return a->time != b->time ? rbl_compare_signed(b->time, a->time)
                              : (a->longest > b->longest) - (a->longest < b->longest);
}

/* `lengths` has room for `count`. */
static rbl_span_site site_of(const placed_span *spans, size_t count, int64_t *lengths) {
    rbl_span_site site = {.type = spans->type, .name = spans->span->name, .line = spans->line, .longest = spans->span};
    for (size_t i = 0; i < count; i++) {
        const rbl_event *span = spans[i].span;
        const rbl_event *before = i && spans[i - 1].unit == spans[i].unit ? spans[i - 1].span : NULL;
        site.requests += !before;
        site.overlapping += before && span->start < before->start + before->length;
        site.time += rbl_min(lengths[i] = span->length, INT64_MAX - site.time);
        if (span->length > site.longest->length) site.longest = span;
    }
    rbl_percentiles percentiles = rbl_percentiles_of(lengths, count);
    site.count = percentiles.count;
    site.median = percentiles.p50;
    return site;
}

bool rbl_span_sites_find(const rbl_time_breakdown *breakdown, const rbl_scope *scope, rbl_span_sites *sites) {
    const rbl_profile *profile = breakdown->profile;
    RBL_VEC(placed_span) spans = {0};
    rbl_durations lengths = {0};
    bool done = true;
    for (size_t i = 0; done && i < profile->events.len; i++) {
        const rbl_event *span = &profile->events.items[i];
        rbl_frame_id line = breakdown->app_frames.stacks.items[span->stack].app;
        if (!line || !rbl_scope_has(profile, scope, span->thread, span->request)) continue;
        rbl_span_type type = type_of(&profile->tables, span);
        uint64_t unit =
            rbl_pair(span->request ? 0 : rbl_labels_find(&profile->tables, span->labels, "example"), span->request);
        done = type == RBL_SPAN_KINDS || RBL_VEC_PUSH(&spans, ((placed_span){span, line, type, unit}));
    }
    done = done && RBL_VEC_EXTEND(&lengths, spans.len);
    if (done && spans.len > 1) qsort(spans.items, spans.len, sizeof *spans.items, compare_spans);
    for (size_t first = 0, end = 0; done && first < spans.len; first = end) {
        const placed_span *head = &spans.items[first];
        while (end < spans.len && spans.items[end].line == head->line &&
               spans.items[end].span->name == head->span->name)
            end++;
        done = RBL_VEC_PUSH(sites, site_of(head, end - first, lengths.items));
    }
    if (done && sites->len > 1) qsort(sites->items, sites->len, sizeof *sites->items, compare_sites);
    RBL_VEC_FREE(&spans);
    RBL_VEC_FREE(&lengths);
    return done;
}
