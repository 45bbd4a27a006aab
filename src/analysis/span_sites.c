#include "analysis/span_sites.h"

#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"
#include "profile/folding.h"

static const char *const PREFIXES[RBL_SPAN_KINDS] = {"sql", "view", "http", "redis", "pool"};

/* A median is found by narrowing its range to one of this many parts. */
enum { PARTS = 256 };

typedef struct {
    rbl_event span;
    uint64_t unit; /* its request, or else its example in a test suite */
    uint32_t site;
} placed_span;

typedef struct {
    const rbl_time_breakdown *breakdown;
    rbl_scope scope; /* without its name */
    bool by_name;
    rbl_span_sites *sites;
    rbl_pool keys;             /* of `sites` */
    RBL_VEC(uint64_t) units;   /* by site: that of its `longest` */
    RBL_VEC(placed_span) held; /* until all spans of their unit have been seen */
    uint32_t *unseen;          /* by request: how many of its spans are yet to come */
    rbl_sample_log *lengths;   /* with a site for a thread */
} site_finder;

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

/* The profile's own order. */
static int compare_places(const rbl_event *a, const rbl_event *b) {
    if (a->thread != b->thread) return rbl_compare(a->thread, b->thread);
    return a->start != b->start ? rbl_compare_signed(a->start, b->start) : rbl_compare_signed(b->length, a->length);
}

static int compare_spans(const void *left, const void *right) {
    const placed_span *a = left;
    const placed_span *b = right;
    if (a->unit != b->unit) return rbl_compare(a->unit, b->unit);
    if (a->site != b->site) return rbl_compare(a->site, b->site);
    return a->span.start != b->span.start ? rbl_compare_signed(a->span.start, b->span.start)
                                          : compare_places(&a->span, &b->span);
}

static int compare_sites(const void *left, const void *right) {
    const rbl_span_site *a = left;
    const rbl_span_site *b = right;
    if (a->group != b->group) return rbl_compare(a->group, b->group);
    if (a->time != b->time) return rbl_compare_signed(b->time, a->time);
    int order = compare_places(&a->longest, &b->longest);
    return order ? order : rbl_compare(rbl_pair(a->line, a->name), rbl_pair(b->line, b->name));
}

/* `before` is the span before it with the same site and unit, or NULL. */
static void add_to_site(site_finder *finder, const placed_span *placed, const rbl_event *before) {
    rbl_span_site *site = &finder->sites->items[placed->site];
    const rbl_event *span = &placed->span;
    uint64_t *unit = &finder->units.items[placed->site];
    if (!site->count++ || span->length > site->longest.length ||
        (span->length == site->longest.length && placed->unit < *unit)) {
        site->longest = *span;
        *unit = placed->unit;
    }
    site->requests += !before;
    site->overlapping += before && span->start < before->start + before->length;
    site->time += rbl_min(span->length, INT64_MAX - site->time);
    rbl_sample_log_append(finder->lengths, &(rbl_sample){.length = span->length, .thread = placed->site});
}

/* Adds the held spans of the requests that have no more, or with `all` every one. */
static void add_held(site_finder *finder, bool all) {
    placed_span *held = finder->held.items;
    rbl_stable_sort(held, finder->held.len, sizeof *held, compare_spans);
    size_t kept = 0;
    for (size_t i = 0; i < finder->held.len; i++) {
        if (!all && (!held[i].span.request || finder->unseen[held[i].span.request])) {
            held[kept++] = held[i];
            continue;
        }
        bool follows = i > 0 && held[i - 1].unit == held[i].unit && held[i - 1].site == held[i].site;
        add_to_site(finder, &held[i], follows ? &held[i - 1].span : NULL);
    }
    finder->held.len = kept;
}

static bool hold(site_finder *finder, const rbl_event *span) {
    const rbl_profile *profile = finder->breakdown->profile;
    rbl_frame_id line = finder->breakdown->app_frames.stacks.items[span->stack].app;
    if (!line || !rbl_scope_has(profile, &finder->scope, span->thread, span->request)) return true;
    const uint32_t key[4] = {finder->by_name ? profile->requests.items[span->request - 1].name : 0, line, span->name};
    uint32_t id = rbl_pool_intern(&finder->keys, key, sizeof key);
    if (!id) return false;
    if (id > finder->sites->len) {
        rbl_span_site site = {
            .type = type_of(&profile->tables, span), .name = span->name, .line = line, .group = key[0]};
        if (!RBL_VEC_PUSH(finder->sites, site) || !RBL_VEC_EXTEND(&finder->units, id)) return false;
    }
    if (finder->sites->items[id - 1].type == RBL_SPAN_KINDS) return true;
    uint64_t unit =
        rbl_pair(span->request ? 0 : rbl_labels_find(&profile->tables, span->labels, "example"), span->request);
    return RBL_VEC_PUSH(&finder->held, ((placed_span){*span, unit, id - 1}));
}

static bool add_spans(site_finder *finder) {
    const rbl_profile *profile = finder->breakdown->profile;
    size_t left = 0;
    uint32_t *unseen = finder->unseen = calloc(profile->requests.len + 1, sizeof *unseen);
    if (!unseen) return false;
    RBL_FOR_EACH_SPAN (span, profile) unseen[span->request]++;
    RBL_FOR_EACH_SPAN (span, profile) {
        if (!hold(finder, span)) return false;
        if (--unseen[span->request] || finder->held.len < 2 * left) continue;
        add_held(finder, false);
        left = finder->held.len;
    }
    add_held(finder, true);
    return rbl_sample_log_close(finder->lengths, NULL);
}

/* By nearest rank, without holding the lengths. */
static int64_t median_of(const site_finder *finder, uint32_t index) {
    const rbl_span_site *site = &finder->sites->items[index];
    int64_t low = site->count > 1 ? 0 : site->time;
    for (int64_t high = site->longest.length; low < high;) {
        int64_t counts[PARTS] = {0};
        int64_t width = (high - low) / PARTS + 1;
        int64_t rank = (site->count + 1) / 2;
        RBL_FOR_EACH_SAMPLE (span, rbl_sample_log_cursor(finder->lengths, index)) {
            if (span->length < low) rank--;
            if (span->length >= low && span->length <= high) counts[(span->length - low) / width]++;
        }
        for (size_t part = 0; part + 1 < PARTS && (rank -= counts[part]) > 0; part++) low += width;
        high = rbl_min(high, low + width - 1);
    }
    return low;
}

bool rbl_span_sites_find(const rbl_time_breakdown *breakdown, const rbl_scope *scope, rbl_span_sites *sites) {
    const rbl_profile *profile = breakdown->profile;
    if (rbl_count_spans(profile) == 0) return true;
    site_finder finder = {.breakdown = breakdown, .scope = *scope, .by_name = scope->name, .sites = sites};
    finder.scope.name = 0;
    finder.lengths = rbl_profile_new_log(profile);
    bool done = finder.lengths && add_spans(&finder);
    for (uint32_t i = 0; done && i < sites->len; i++) sites->items[i].median = median_of(&finder, i);
    done = done && !rbl_sample_log_failed(finder.lengths);
    size_t count = 0;
    for (size_t i = 0; done && i < sites->len; i++) {
        if (sites->items[i].count) sites->items[count++] = sites->items[i];
    }
    sites->len = count;
    rbl_stable_sort(sites->items, count, sizeof *sites->items, compare_sites);
    rbl_pool_free(&finder.keys);
    RBL_VEC_FREE(&finder.units);
    RBL_VEC_FREE(&finder.held);
    free(finder.unseen);
    rbl_sample_log_free(finder.lengths);
    return done;
}
