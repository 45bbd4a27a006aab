/* The findings that spans show: a pool that is too small, an N+1, a slow query, sequential calls, and a partial in a
 * loop. Spans are counted and timed exactly, so these need few samples. */
#include "analysis/call_path.h"
#include "analysis/span_sites.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/finding_text.h"

/* In percent of the time at work. */
enum { REPEATED_SHARE = 10, POOL_SHARE = 15, SINGLE_SHARE = 25 };

/* Mean counts for each request that has such a span. */
enum { MANY_QUERIES = 5, MANY_RENDERS = 20, MANY_HTTP_CALLS = 3, MANY_REDIS_CALLS = 10 };

enum { MAX_OF_A_KIND = 2, MAX_STATEMENT = 160, MAX_DETAIL = 80 };

#define SLOW_QUERY (10 * RBL_MS)

/* Less than this in all is one handover of a connection, and no sign of a small pool. */
#define LEAST_POOL_WAIT (5 * RBL_MS)

/* A partial that takes longer is slow because of its content, not because it is rendered often. */
#define QUICK_RENDER (2 * RBL_MS)

/* The sampled time of the marked stacks: unexplained, the GVL wait within that, and already explained. */
typedef struct {
    int64_t time, gvl, explained;
} line_time;

static rbl_frame_id frame_of(const rbl_rule_context *context, rbl_stack_id stack) {
    return rbl_stack_at(&context->profile->tables, stack)->frame;
}

/* Marks in `scratch` the stacks whose innermost line in the app is `line`, or with `deep` all that pass through it. */
static void mark_line(rbl_rule_context *context, rbl_frame_id line, bool deep) {
    uint32_t *places = context->scratch.places.items;
    for (rbl_stack_id id = 1; id < context->scratch.places.len; id++) {
        bool under = deep && places[rbl_stack_at(&context->profile->tables, id)->parent];
        if (under || context->breakdown.app_frames.stacks.items[id].app == line) places[id] = id;
    }
}

static line_time marked_time(const rbl_rule_context *context) {
    line_time sum = {0};
    RBL_FOR_EACH_SAMPLE (sample, rbl_scope_cursor(context->profile, &context->scope)) {
        if (!context->scratch.places.items[sample->stack] ||
            !rbl_scope_has(context->profile, &context->scope, sample->thread, sample->request)) {
            continue;
        }
        int64_t weight = rbl_sample_weight(sample, context->profile->mode);
        *(context->explained.items[sample->stack] ? &sum.explained : &sum.time) += weight;
        if (sample->state == RBL_STATE_WAITING && !context->explained.items[sample->stack]) sum.gvl += weight;
    }
    return sum;
}

static bool measure(rbl_rule_context *context, rbl_frame_id line, bool deep, line_time *time) {
    if (!rbl_spot_search_reset(&context->scratch)) return false;
    mark_line(context, line, deep);
    *time = marked_time(context);
    return true;
}

/* The part of a span's time that no finding explains yet. `without_gvl` also excludes waits for the GVL. */
static int64_t own_part(int64_t span_time, line_time line, bool without_gvl) {
    int64_t all = line.time + line.explained;
    return all ? rbl_scale(span_time, line.time - (without_gvl ? line.gvl : 0), all) : span_time;
}

static void explain_marked(rbl_rule_context *context) {
    for (size_t id = 1; id < context->explained.len; id++)
        context->explained.items[id] |= context->scratch.places.items[id] != 0;
}

static bool is_notable(const rbl_rule_context *context, int64_t time, int percent) {
    return rbl_is_at_least(time, context->times.work, percent);
}

static bool repeats(const rbl_span_site *site, int64_t times) {
    return site->count / site->requests >= times;
}

/* The app's line at which a span began. */
static rbl_spot spot_of(const rbl_rule_context *context, const rbl_span_site *site) {
    rbl_stack_id stack = site->longest.stack;
    while (frame_of(context, stack) != site->line) stack = rbl_stack_at(&context->profile->tables, stack)->parent;
    return (rbl_spot){.frame = site->line, .entry = site->line, .stack = stack};
}

static void begin(rbl_rule_context *context, rbl_finding_kind kind, int64_t time, int64_t saving) {
    time = rbl_min(time, context->times.work);
    rbl_finding_begin(context, (rbl_finding){.kind = kind,
                                             .confidence = "high",
                                             .thread = rbl_rule_subject(context),
                                             .part = time,
                                             .whole = context->times.work,
                                             .saving = rbl_min(saving, time)});
}

static void put_count(const rbl_rule_context *context, int64_t count, int64_t requests, const char *noun) {
    int64_t each = (count + requests / 2) / requests;
    bool jobs = false;
    for (size_t i = 0; i < context->profile->requests.len; i++)
        jobs |= context->profile->requests.items[i].name == context->scope.name &&
                context->profile->requests.items[i].kind == RBL_REQUEST_JOB;
    rbl_out_printf(context->page.out, "%s %s%s%s", rbl_format_count(each).text, noun, rbl_plural(each),
                   requests <= 1                                                                 ? ""
                   : context->analysis->suite.count && context->scope.kind != RBL_SCOPE_REQUESTS ? " in each example"
                   : jobs                                                                        ? " in each job"
                                                                                                 : " in each request");
}

static void put_cost(const rbl_rule_context *context, int64_t time) {
    rbl_out_puts(context->page.out, ", which takes ");
    rbl_finding_cost(context, rbl_min(time, context->times.work));
}

static void put_subject(const rbl_rule_context *context, const rbl_span_site *site, size_t limit) {
    rbl_page_text(&context->page, rbl_span_subject(&context->profile->tables, site->name), limit);
}

static rbl_text label_of(const rbl_rule_context *context, const rbl_span_site *site, const char *key) {
    const rbl_tables *tables = &context->profile->tables;
    return rbl_string_at(tables, rbl_labels_find(tables, site->longest.labels, key));
}

/* Only the waits at the line are explained: what the line then does with the connection may be a finding too. */
static bool report_pool(rbl_rule_context *context, const rbl_span_site *site) {
    line_time line;
    if (site->time < LEAST_POOL_WAIT || !is_notable(context, site->time, POOL_SHARE) ||
        !measure(context, site->line, false, &line))
        return false;
    for (rbl_stack_id id = 1; id < context->explained.len; id++) {
        rbl_frame_id method = context->breakdown.app_frames.stacks.items[id].method;
        if (!context->scratch.places.items[id] || !method) continue;
        uint8_t wait = context->breakdown.waits.items[rbl_frame_at(&context->profile->tables, method)->function];
        context->explained.items[id] |= wait == RBL_TIME_CATEGORY_SIGNAL || wait == RBL_TIME_CATEGORY_MUTEX;
    }
    rbl_spot spot = spot_of(context, site);
    begin(context, RBL_FINDING_POOL_WAIT, site->time, site->time);
    rbl_finding_place(context, spot.frame);
    rbl_out_printf(context->page.out, " waited %s time%s for a connection from the pool ",
                   rbl_format_count(site->count).text, rbl_plural(site->count));
    put_subject(context, site, MAX_DETAIL);
    if (label_of(context, site, "size").len) rbl_out_puts(context->page.out, ", of size ");
    rbl_page_text(&context->page, label_of(context, site, "size"), MAX_DETAIL);
    put_cost(context, site->time);
    rbl_finding_end(context, &spot, "Give the pool a connection for each thread that uses it.");
    return true;
}

static const char *cure_for_repeats(rbl_text statement, bool has_association) {
    if (has_association) return "Load the association beforehand, with includes or preload.";
    if (rbl_text_starts(statement, "SELECT COUNT") || rbl_text_starts(statement, "SELECT SUM"))
        return "Ask for all of them in one query with group, or keep a counter cache.";
    if (rbl_text_starts(statement, "SELECT"))
        return "Fetch the rows in one query before the loop: includes, or where with a list.";
    return "Write the rows in one statement: insert_all, upsert_all or update_all.";
}

/* The line's time counts too, since building each query and its records costs more than the query. */
static bool report_repeated_query(rbl_rule_context *context, const rbl_span_site *site) {
    rbl_text statement = rbl_span_subject(&context->profile->tables, site->name);
    line_time line;
    if (!repeats(site, MANY_QUERIES) || rbl_text_is(statement, "BEGIN") || rbl_text_is(statement, "COMMIT") ||
        !measure(context, site->line, false, &line)) {
        return false;
    }
    int64_t time = rbl_max(own_part(site->time, line, false), line.time);
    if (!is_notable(context, time, REPEATED_SHARE)) return false;
    explain_marked(context);
    rbl_spot spot = spot_of(context, site);
    rbl_text association = label_of(context, site, "association");
    begin(context, RBL_FINDING_N_PLUS_ONE, time, time);
    rbl_finding_place(context, spot.frame);
    rbl_out_puts(context->page.out, " runs the same query ");
    put_count(context, site->count, site->requests, "time");
    if (association.len) rbl_out_puts(context->page.out, ", to load ");
    rbl_page_text(&context->page, association, MAX_DETAIL);
    put_cost(context, time);
    rbl_out_puts(context->page.out, ": ");
    put_subject(context, site, MAX_STATEMENT);
    rbl_finding_end(context, &spot, cure_for_repeats(statement, association.len));
    return true;
}

/* A query's span includes the wait to get the GVL back, which is not database time. */
static bool report_slow_query(rbl_rule_context *context, const rbl_span_site *site) {
    line_time line;
    if (repeats(site, MANY_QUERIES) || site->median < SLOW_QUERY || !measure(context, site->line, false, &line))
        return false;
    int64_t time = rbl_min(site->time, own_part(site->time, (line_time){line.time, line.gvl, 0}, true));
    if (line.time == 0 && line.explained > 0) return false;
    if (!is_notable(context, time, SINGLE_SHARE) || time / site->count < SLOW_QUERY) return false;
    explain_marked(context);
    rbl_spot spot = spot_of(context, site);
    begin(context, RBL_FINDING_SLOW_QUERY, time, time);
    rbl_finding_place(context, spot.frame);
    rbl_out_printf(context->page.out, " runs a query of %s", rbl_format_time(site->median).text);
    if (site->count > 1) rbl_out_printf(context->page.out, " %s times", rbl_format_count(site->count).text);
    put_cost(context, time);
    rbl_out_puts(context->page.out, ": ");
    put_subject(context, site, MAX_STATEMENT);
    rbl_finding_end(context, &spot, "Run EXPLAIN ANALYZE on it; it may need an index, or to read fewer rows.");
    return true;
}

static bool report_render(rbl_rule_context *context, const rbl_span_site *site) {
    line_time line;
    if (!repeats(site, MANY_RENDERS) || !measure(context, site->line, true, &line)) return false;
    int64_t time = rbl_max(own_part(site->time, line, false), line.time);
    if (!is_notable(context, time, REPEATED_SHARE) || own_part(site->median, line, false) > QUICK_RENDER) return false;
    explain_marked(context);
    rbl_spot spot = spot_of(context, site);
    begin(context, RBL_FINDING_REPEATED_RENDER, time, time);
    rbl_finding_place(context, spot.frame);
    rbl_out_puts(context->page.out, " renders ");
    put_subject(context, site, MAX_DETAIL);
    rbl_out_char(context->page.out, ' ');
    put_count(context, site->count, site->requests, "time");
    put_cost(context, time);
    rbl_finding_end(context, &spot,
                    "Render them in one call, with render partial: and collection:, or inline the partial.");
    return true;
}

/* Calls often go through a wrapper of the app's, and the line to change is in the loop that calls the wrapper. */
static rbl_spot loop_around(const rbl_rule_context *context, rbl_spot spot) {
    for (rbl_stack_id at = spot.stack; at; at = rbl_ruby_caller(&context->methods, at)) {
        rbl_frame_id frame = frame_of(context, at);
        if (context->breakdown.app_frames.stacks.items[at].app != frame) break;
        if (rbl_is_iterated(&context->methods, at)) return (rbl_spot){.frame = frame, .entry = frame, .stack = at};
    }
    return spot;
}

/* The calls of one type may have several names and lines. */
static void report_calls(rbl_rule_context *context, const rbl_span_sites *sites, rbl_span_type type) {
    const rbl_span_site *chief = NULL;
    rbl_span_site all = {0};
    if (!rbl_spot_search_reset(&context->scratch)) return;
    for (const rbl_span_site *site = sites->items; site < sites->items + sites->len; site++) {
        if (site->type != type || site->overlapping > site->count / 2 ||
            site->longest.thread != rbl_rule_thread_of(context, &site->longest))
            continue;
        if (!chief) chief = site;
        if (site->time < chief->time / 100) break;
        all.count += site->count;
        all.time += rbl_min(site->time, INT64_MAX - all.time);
        all.requests = rbl_max(all.requests, site->requests);
        mark_line(context, site->line, false);
    }
    if (!chief || !repeats(&all, type == RBL_SPAN_HTTP ? MANY_HTTP_CALLS : MANY_REDIS_CALLS)) return;
    line_time line = marked_time(context);
    int64_t time = rbl_max(own_part(all.time, line, false), line.time);
    /* Calls that overlap still take as long as the slowest. */
    int64_t saving =
        time - rbl_max(time / (all.count / all.requests), rbl_min(chief->median, time / all.requests) * all.requests);
    if (!is_notable(context, saving, SINGLE_SHARE)) return;
    explain_marked(context);
    rbl_spot call = spot_of(context, chief);
    rbl_spot spot = loop_around(context, call);
    begin(context, RBL_FINDING_SEQUENTIAL_IO, time, saving);
    rbl_finding_place(context, spot.frame);
    rbl_out_puts(context->page.out,
                 all.count > chief->count && spot.frame == call.frame ? " and other lines make " : " makes ");
    put_count(context, all.count, all.requests, type == RBL_SPAN_HTTP ? "HTTP call" : "Redis call");
    rbl_out_puts(context->page.out, ", one after another");
    put_cost(context, time);
    rbl_out_puts(context->page.out, ": ");
    put_subject(context, chief, MAX_DETAIL);
    if (spot.frame != call.frame) rbl_out_puts(context->page.out, ", from ");
    if (spot.frame != call.frame) rbl_finding_place(context, call.frame);
    rbl_finding_end(context, &spot,
                    type == RBL_SPAN_HTTP
                        ? "If none needs another's result, make them at once, each in a thread, or as one call."
                        : "Send them together, with pipelined or a command such as MGET.");
}

typedef bool site_rule(rbl_rule_context *context, const rbl_span_site *site);

/* Each try reads every sample, so only the sites with most time are tried. */
static void report_sites(rbl_rule_context *context, const rbl_span_sites *sites, rbl_span_type type, site_rule *rule) {
    enum { MAX_TRIES = 8 };
    int found = 0;
    for (size_t i = 0, tries = 0; i < sites->len && found < MAX_OF_A_KIND && tries < MAX_TRIES; i++) {
        if (sites->items[i].type != type) continue;
        tries++;
        found += rule(context, &sites->items[i]);
    }
}

/* Inner kinds of span are examined first, so that a partial is not charged with its queries. */
void rbl_rule_spans(rbl_rule_context *context) {
    if (context->profile->mode != RBL_MODE_WALL) return;
    if (!context->has_span_sites)
        context->failed |= !rbl_span_sites_find(&context->breakdown, &context->scope, &context->span_sites);
    context->has_span_sites = true;
    rbl_span_sites sites = {0};
    for (size_t i = 0; i < context->span_sites.len; i++) {
        if (context->span_sites.items[i].group == context->scope.name && !sites.len++)
            sites.items = &context->span_sites.items[i];
    }
    if (!context->failed && sites.len > 0) {
        report_sites(context, &sites, RBL_SPAN_POOL, report_pool);
        report_sites(context, &sites, RBL_SPAN_QUERY, report_repeated_query);
        report_sites(context, &sites, RBL_SPAN_QUERY, report_slow_query);
        report_calls(context, &sites, RBL_SPAN_HTTP);
        report_calls(context, &sites, RBL_SPAN_REDIS);
        report_sites(context, &sites, RBL_SPAN_VIEW, report_render);
    }
}
