#include "report/breakdown_report.h"

#include "analysis/totals.h"
#include "base/text.h"
#include "report/boot_report.h"
#include "report/json_writer.h"
#include "report/report_header.h"

enum { DEFAULT_LIMIT = 20, TREE_LIMIT = 40, MAX_NAME = 400 };

#define MORE_HINT "--limit N lists more"

static bool wants_tree(const rbl_breakdown *breakdown) {
    return breakdown->by && strcmp(breakdown->by, "require") == 0;
}

static bool find_rows(rbl_breakdown *breakdown, const rbl_profile *profile) {
    if (!wants_tree(breakdown)) return rbl_groups_find(profile, breakdown->by, &breakdown->groups);
    return rbl_app_frames_find(&breakdown->app_frames, &profile->tables) &&
           rbl_require_tree_find(&breakdown->tree, profile, &breakdown->app_frames) &&
           rbl_require_tree_order(&breakdown->tree, &breakdown->order);
}

rbl_status rbl_breakdown_find(rbl_breakdown *breakdown, const rbl_profile *profile, rbl_error *error) {
    rbl_groups *groups = &breakdown->groups;
    if (breakdown->by && !find_rows(breakdown, profile)) return rbl_fail_memory(error);
    if (breakdown->by && groups->kind == RBL_GROUP_LABEL && groups->len == 0 && profile->samples.len > 0)
        return rbl_groups_fail_key(profile, breakdown->by, error);
    rbl_status status = RBL_OK;
    for (rbl_call_direction direction = 0; status == RBL_OK && direction < RBL_CALL_DIRECTIONS; direction++) {
        const char *method = breakdown->methods[direction];
        if (method) status = rbl_call_sites_find(profile, method, direction, &breakdown->calls[direction], error);
    }
    return status;
}

void rbl_breakdown_free(rbl_breakdown *breakdown) {
    rbl_groups_free(&breakdown->groups);
    rbl_app_frames_free(&breakdown->app_frames);
    rbl_require_tree_free(&breakdown->tree);
    RBL_VEC_FREE(&breakdown->order);
    for (size_t i = 0; i < RBL_CALL_DIRECTIONS; i++) RBL_VEC_FREE(&breakdown->calls[i]);
}

static void put_weight(const rbl_page *page, int64_t part, int64_t whole) {
    rbl_out_printf(page->out, "  %6s %*s  ", rbl_format_percent(part, whole).text,
                   rbl_weight_width(rbl_weight_mode(page->profile), whole),
                   rbl_format_weight(rbl_weight_mode(page->profile), part).text);
}

static bool has_durations(const rbl_groups *groups) {
    for (size_t i = 0; i < groups->len; i++) {
        if (groups->items[i].requests.durations.count) return true;
    }
    return false;
}

static void put_durations(const rbl_page *page, const rbl_group *group) {
    const rbl_percentiles *each = &group->requests.durations;
    const int64_t times[] = {each->p50, each->p95, each->p99, each->max};
    rbl_out_printf(page->out, "%7s", rbl_format_count(each->count).text);
    for (size_t i = 0; i < RBL_COUNT(times); i++)
        rbl_out_printf(page->out, " %7s", each->count ? rbl_format_time(times[i]).text : "-");
    int64_t queries = rbl_ratio(group->requests.queries, each->count, 1);
    rbl_out_printf(page->out, " %8s  ",
                   queries                                  ? rbl_format_count(queries).text
                   : group->requests.queries && each->count ? "<1"
                                                            : "-");
}

/* In the order of what the table must say. */
static rbl_object_count object_counts(const rbl_groups *groups) {
    rbl_object_count most = RBL_OBJECTS_UNCOUNTED;
    for (size_t i = 0; i < groups->len && most != RBL_OBJECTS_SHARED; i++) {
        const rbl_request_figures *figures = &groups->items[i].requests;
        if (figures->counted) most = figures->shared ? RBL_OBJECTS_SHARED : RBL_OBJECTS_OWN;
    }
    return most;
}

static void put_objects(const rbl_page *page, const rbl_request_figures *figures) {
    rbl_out_printf(page->out, "%9s%s ",
                   figures->counted ? rbl_format_count(rbl_ratio(figures->objects, figures->counted, 1)).text : "-",
                   figures->shared ? "*" : " ");
}

static void put_group(const rbl_page *page, const rbl_groups *groups, const rbl_group *group, int64_t whole, bool timed,
                      bool counted) {
    const rbl_tables *tables = &page->profile->tables;
    const rbl_frame *chief = group->chief ? rbl_frame_at(tables, group->chief) : NULL;
    rbl_string_id file = chief ? rbl_function_at(tables, chief->function)->file : 0;
    bool is_file = groups->kind == RBL_GROUP_FILE && file;
    put_weight(page, group->total, whole);
    if (timed) put_durations(page, group);
    if (counted) put_objects(page, &group->requests);
    if (!timed && page->profile->mode == RBL_MODE_WALL)
        rbl_out_printf(page->out, "%8s  ", group->on_cpu ? rbl_format_time(group->on_cpu).text : "-");
    rbl_page_text(page, is_file ? rbl_short_path(page->profile, file) : rbl_group_name(groups, group), MAX_NAME);
    if (chief) {
        rbl_page_style(page, RBL_STYLE_FAINT);
        rbl_out_printf(page->out, "  %s in ", rbl_format_percent(group->chief_weight, group->total).text);
        if (!is_file) rbl_page_mention(page, chief->function, chief->line);
        if (is_file) rbl_page_name(page, rbl_function_at(tables, chief->function)->name);
        if (is_file && chief->line) rbl_out_printf(page->out, ", line %d", (int)chief->line);
        rbl_page_style(page, RBL_STYLE_PLAIN);
    }
    rbl_out_char(page->out, '\n');
}

void rbl_page_groups(const rbl_page *page, const rbl_groups *groups, size_t limit, const char *hint) {
    bool timed = has_durations(groups);
    rbl_object_count counted = object_counts(groups);
    rbl_mode mode = rbl_weight_mode(page->profile);
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, "By ");
    rbl_page_text(page, rbl_text_of(groups->kind == RBL_GROUP_ENTRY ? "the app's outermost method" : groups->key),
                  MAX_NAME);
    rbl_page_end_heading(
        page, counted ? "           total    count     p50     p95     p99     max  queries    objects  name, and its "
                        "hottest line"
              : timed ? "           total    count     p50     p95     p99     max  queries  name, and its hottest line"
              : mode == RBL_MODE_WALL ? "           total  on a CPU  name, and its hottest line"
                                      : "           total  name, and its hottest line");
    /* Most of a server's time is that of threads that wait for work, and much of a suite's is loading. */
    bool server = groups->kind == RBL_GROUP_ENTRY || groups->spanned || (timed && page->profile->requests.len > 0);
    int64_t whole = server ? 0 : groups->weight;
    for (size_t i = 0; server && i < groups->len; i++) whole += groups->items[i].total;
    int64_t rest = whole;
    for (size_t i = 0; i < groups->len; i++) {
        if (i < limit) put_group(page, groups, &groups->items[i], whole, timed, counted);
        rest -= groups->items[i].total;
    }
    rbl_page_more(page, groups->len, limit, hint ? hint : MORE_HINT);
    if (counted == RBL_OBJECTS_SHARED)
        rbl_out_puts(
            page->out,
            "  * With the objects of other threads that ran meanwhile: before Ruby 3.2, or beside a Ractor.\n");
    if (rest > 0 && !hint) {
        rbl_out_printf(page->out, "  %s (%s) had no such label.\n", rbl_format_weight(mode, rest).text,
                       rbl_format_percent(rest, groups->weight).text);
    }
}

static void put_caller(const rbl_page *page, const rbl_call_site *site) {
    if (site->function) rbl_page_mention(page, site->function, site->line);
    if (site->function && site->other) rbl_out_puts(page->out, ", through ");
    if (site->other) rbl_page_name(page, rbl_function_at(&page->profile->tables, site->other)->name);
    if (!site->function && !site->other) rbl_out_puts(page->out, "no caller: the stack begins here");
}

static void put_callee(const rbl_page *page, const rbl_call_site *site) {
    const rbl_tables *tables = &page->profile->tables;
    rbl_string_id file = rbl_function_at(tables, site->function)->file;
    rbl_page_name(page, rbl_function_at(tables, site->other)->name);
    if (!file) return;
    rbl_page_style(page, RBL_STYLE_FAINT);
    rbl_out_puts(page->out, "  from ");
    rbl_page_text(page, rbl_short_path(page->profile, file), MAX_NAME);
    if (site->line) rbl_out_printf(page->out, ":%d", (int)site->line);
    rbl_page_style(page, RBL_STYLE_PLAIN);
}

static void put_calls(const rbl_page *page, const rbl_call_sites *sites, size_t limit) {
    rbl_mode mode = rbl_weight_mode(page->profile);
    bool callers = sites->direction == RBL_CALLERS;
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, callers ? "Callers of " : "Callees of ");
    rbl_page_text(page, rbl_method_name(&page->profile->tables, sites->method), MAX_NAME);
    rbl_page_style(page, RBL_STYLE_PLAIN);
    rbl_out_printf(page->out, "\n%s in all, %s of the profile; %s in its own code.\n",
                   rbl_format_weight(mode, sites->total).text, rbl_format_percent(sites->total, sites->weight).text,
                   rbl_format_weight(mode, sites->self).text);
    if (sites->len > 0) rbl_page_columns(page, callers ? "           total  called from" : "           total  calls");
    int64_t rest = sites->total;
    for (size_t i = 0; i < sites->len && i < limit; i++) {
        put_weight(page, sites->items[i].total, sites->total);
        (callers ? put_caller : put_callee)(page, &sites->items[i]);
        rbl_out_char(page->out, '\n');
        if (rest >= 0) rest -= sites->items[i].total;
    }
    rbl_page_more(page, sites->len, limit, MORE_HINT);
    if (rest < 0) rbl_out_puts(page->out, "  Rows overlap where one call runs inside another.\n");
}

void rbl_breakdown_text(const rbl_breakdown *breakdown, const rbl_profile *profile, const rbl_report_options *options,
                        rbl_out *out) {
    rbl_page page = rbl_page_of(profile, out, options->colour);
    size_t limit = options->limit ? options->limit : DEFAULT_LIMIT;
    rbl_summary_recording(&page);
    if (wants_tree(breakdown)) {
        rbl_page_require_tree(&page, &breakdown->tree, &breakdown->order, options->limit ? limit : TREE_LIMIT);
    } else if (breakdown->by) {
        rbl_page_groups(&page, &breakdown->groups, limit, NULL);
    }
    for (size_t i = 0; i < RBL_CALL_DIRECTIONS; i++) {
        if (breakdown->methods[i]) put_calls(&page, &breakdown->calls[i], limit);
    }
}

static void put_json_durations(rbl_json *to, const rbl_group *group) {
    static const char *const KEYS[] = {"p50", "p95", "p99", "max"};
    const rbl_percentiles *each = &group->requests.durations;
    const int64_t times[] = {each->p50, each->p95, each->p99, each->max};
    rbl_json_int_or_null(rbl_json_key(to, "count"), each->count);
    for (size_t i = 0; i < RBL_COUNT(KEYS); i++) {
        rbl_json_key(to, KEYS[i]);
        if (each->count) rbl_json_seconds(to, times[i]);
        if (!each->count) rbl_json_literal(to, "null");
    }
    rbl_json_key(to, "queries");
    if (each->count) rbl_json_share(to, group->requests.queries, each->count);
    if (!each->count) rbl_json_literal(to, "null");
    rbl_json_key(to, "allocations");
    if (group->requests.counted) rbl_json_share(to, group->requests.objects, group->requests.counted);
    if (!group->requests.counted) rbl_json_literal(to, "null");
    rbl_json_bool(rbl_json_key(to, "allocations_shared"), group->requests.shared);
}

static void put_json_groups(rbl_json *to, const rbl_groups *groups) {
    rbl_json_begin(rbl_json_top_key(to, "groups"), '[');
    for (size_t i = 0; i < groups->len; i++) {
        rbl_json_begin_row(to);
        rbl_json_text(rbl_json_key(to, "name"), rbl_group_name(groups, &groups->items[i]));
        rbl_json_weight(rbl_json_key(to, "total"), groups->items[i].total);
        if (rbl_mode_counts_objects(to->profile->mode)) rbl_json_int(rbl_json_key(to, "bytes"), groups->items[i].bytes);
        if (groups->kind == RBL_GROUP_LABEL) put_json_durations(to, &groups->items[i]);
        rbl_json_frame(to, groups->items[i].chief);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_json_calls(rbl_json *to, const rbl_call_sites *sites) {
    bool callers = sites->direction == RBL_CALLERS;
    rbl_json_begin(rbl_json_top_key(to, callers ? "callers" : "callees"), '[');
    for (size_t i = 0; i < sites->len; i++) {
        const rbl_call_site *site = &sites->items[i];
        rbl_json_begin_row(to);
        rbl_json_place(to, site->function, site->line);
        rbl_json_string_or_null(rbl_json_key(to, callers ? "through" : "callee"),
                                site->other ? rbl_function_at(&to->profile->tables, site->other)->name : 0);
        rbl_json_weight(rbl_json_key(to, "total"), site->total);
        rbl_json_end(to, '}');
    }
    rbl_json_end(to, ']');
}

static void put_json_keys(rbl_json *to, const void *context) {
    const rbl_breakdown *breakdown = context;
    if (wants_tree(breakdown)) {
        rbl_json_require_tree(to, &breakdown->tree, &breakdown->order);
    } else if (breakdown->by) {
        put_json_groups(to, &breakdown->groups);
    }
    for (size_t i = 0; i < RBL_CALL_DIRECTIONS; i++) {
        if (breakdown->methods[i]) put_json_calls(to, &breakdown->calls[i]);
    }
}

bool rbl_breakdown_json(const rbl_breakdown *breakdown, const rbl_profile *profile, rbl_out *out) {
    return rbl_json_report_with(profile, put_json_keys, breakdown, out);
}
