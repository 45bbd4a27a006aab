/* The text report: the findings, the hot path and the hot methods, and then where else the time went. */
#include "analysis/groups.h"
#include "analysis/syscall_totals.h"
#include "analysis/totals.h"
#include "base/stable_sort.h"
#include "base/text.h"
#include "report/boot_report.h"
#include "report/breakdown_report.h"
#include "report/memory_report.h"
#include "report/method_tables.h"
#include "report/report.h"
#include "report/report_header.h"
#include "report/retained_report.h"

/* Rows, unless the options ask for more. */
enum {
    FOCUS_METHODS = 10,
    OTHER_METHODS = 5,
    MAX_THREADS = 10,
    MAX_SPANS = 10,
    MAX_GEMS = 5,
    MAX_ROUTES = 8,
    MAX_SLOWEST = 3
};
/* More busy threads than this, besides the focus thread, share one list of methods. */
enum { MAX_LISTS = 3 };
enum { MAX_GEM_NAME = 100 };

/* The focus thread, then the busy ones with the busiest first, then the rest. */
typedef struct {
    const rbl_thread **items;
    size_t len;
    size_t busy; /* how many come before the rest */
} thread_order;

static bool is_busy(const rbl_thread *thread) {
    return rbl_thread_time(thread) > 0 && !rbl_thread_was_idle(thread);
}

static int compare_threads(const void *left, const void *right) {
    const rbl_thread *a = *(const rbl_thread *const *)left;
    const rbl_thread *b = *(const rbl_thread *const *)right;
    if (is_busy(a) != is_busy(b)) return is_busy(a) ? -1 : 1;
    if (rbl_thread_busy(a) != rbl_thread_busy(b)) return rbl_thread_busy(a) > rbl_thread_busy(b) ? -1 : 1;
    return (a > b) - (a < b);
}

static bool order_threads(const rbl_profile *profile, thread_order *threads) {
    if (profile->threads.len == 0) return true;
    threads->items = calloc(profile->threads.len, sizeof(const rbl_thread *));
    if (!threads->items) return false;
    uint32_t focus = rbl_profile_focus(profile);
    threads->items[0] = &profile->threads.items[focus];
    threads->len = threads->busy = 1;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        if (i == focus) continue;
        threads->items[threads->len++] = &profile->threads.items[i];
        threads->busy += is_busy(&profile->threads.items[i]);
    }
    rbl_stable_sort(threads->items + 1, threads->len - 1, sizeof(const rbl_thread *), compare_threads);
    return true;
}

/* Names come last in every table, so that no name's width can break the columns. */
static void put_thread(const rbl_page *page, const rbl_thread *thread, uint32_t fibers) {
    for (size_t i = 0; i < RBL_STATES; i++) {
        rbl_out_printf(page->out, "%9s", thread->states[i] ? rbl_format_time(thread->states[i]).text : "-");
    }
    rbl_out_printf(page->out, " %8u  ", (unsigned)thread->tid);
    rbl_page_thread(page, thread);
    if (thread->ractor > 1) rbl_out_printf(page->out, ", Ractor %u", (unsigned)thread->ractor);
    if (fibers) rbl_out_printf(page->out, ", %s fiber%s", rbl_format_count(fibers).text, rbl_plural(fibers));
    rbl_out_char(page->out, '\n');
}

static void put_fold(const rbl_page *page, size_t count, const char *before, const char *after) {
    if (count == 0) return;
    rbl_out_printf(page->out, "  %s %sthread%s%s (--all-threads lists every thread)\n",
                   rbl_format_count((int64_t)count).text, before, rbl_plural((int64_t)count), after);
}

static bool put_threads(const rbl_page *page, const thread_order *threads, bool all) {
    if (threads->len == 0 || rbl_mode_counts_objects(page->profile->mode) ||
        (threads->len == 1 && (!all || rbl_profile_has_attribute(page->profile, "states", "unknown"))))
        return true;
    rbl_ids fibers = {0};
    bool done = rbl_count_fibers(page->profile, &fibers);
    size_t shown = all ? threads->len : (size_t)rbl_min((int64_t)threads->busy, MAX_THREADS);
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, "Threads");
    rbl_page_end_heading(page, "  running   native  waiting     idle       gc      tid  name");
    for (size_t i = 0; done && i < shown; i++) {
        put_thread(page, threads->items[i], fibers.items[threads->items[i] - page->profile->threads.items]);
    }
    if (!all) {
        size_t idle = 0;
        for (size_t i = threads->busy; i < threads->len; i++) idle += rbl_thread_was_idle(threads->items[i]);
        put_fold(page, threads->busy - shown, "more busy ", " not shown");
        put_fold(page, idle, "", " idle throughout");
        put_fold(page, threads->len - threads->busy - idle, "", " without samples");
    }
    RBL_VEC_FREE(&fibers);
    return done;
}

/* A suite's own spans have their tables. */
static void drop_suite_spans(const rbl_profile *profile, rbl_span_totals *spans) {
    static const char *const KINDS[] = {"example", "factory", "group", "file"};
    if (!rbl_profile_has_examples(profile)) return;
    size_t kept = 0;
    for (size_t i = 0; i < spans->len; i++) {
        rbl_text name = rbl_string_at(&profile->tables, spans->items[i].name);
        if (rbl_text_index(rbl_text_split(&name, ':'), KINDS, RBL_COUNT(KINDS)) == RBL_COUNT(KINDS))
            spans->items[kept++] = spans->items[i];
    }
    spans->len = kept;
}

static bool put_spans(const rbl_page *page) {
    rbl_span_totals spans = {0};
    bool done = rbl_total_spans(page->profile, &spans);
    drop_suite_spans(page->profile, &spans);
    if (spans.len > 0) {
        rbl_page_begin_heading(page);
        rbl_out_puts(page->out, "Spans");
        rbl_page_end_heading(page, "    count    total     mean  name");
    }
    for (size_t i = 0; i < spans.len && i < MAX_SPANS; i++) {
        const rbl_span_total *span = &spans.items[i];
        rbl_out_printf(page->out, "%9s %8s %8s  ", rbl_format_count(span->count).text, rbl_format_time(span->time).text,
                       rbl_format_time(span->count ? span->time / span->count : 0).text);
        rbl_page_name(page, span->name);
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, spans.len, MAX_SPANS, "--json lists every span");
    RBL_VEC_FREE(&spans);
    return done;
}

static void put_call(const rbl_page *page, const rbl_syscall_row *row) {
    const rbl_tables *tables = &page->profile->tables;
    rbl_out_printf(page->out, "%9s %8s %8s  ", rbl_format_count(row->calls).text, rbl_format_time(row->time).text,
                   rbl_format_time(row->calls ? row->time / row->calls : row->time).text);
    rbl_page_name(page, rbl_function_at(tables, row->call)->name);
    if (row->caller) {
        const rbl_frame *frame = rbl_frame_at(tables, row->caller);
        rbl_out_puts(page->out, " in ");
        rbl_page_name(page, rbl_function_at(tables, frame->function)->name);
        rbl_out_puts(page->out, " at ");
        rbl_page_name(page, rbl_function_at(tables, frame->function)->file);
        if (frame->line) rbl_out_printf(page->out, ":%d", (int)frame->line);
    }
    rbl_out_char(page->out, '\n');
}

static bool put_calls(const rbl_page *page, size_t limit) {
    rbl_syscall_rows rows = {0};
    bool done = rbl_total_syscalls(page->profile, &rows);
    if (done && rows.len > 0) {
        rbl_page_begin_heading(page);
        rbl_out_puts(page->out, "System calls");
        rbl_page_end_heading(page, "    count    total     mean  call");
    }
    for (size_t i = 0; done && i < rows.len && i < limit; i++) put_call(page, &rows.items[i]);
    if (done) rbl_page_more(page, rows.len, limit, "raise --limit");
    RBL_VEC_FREE(&rows);
    return done;
}

static bool put_gems(const rbl_page *page) {
    rbl_groups gems = {0};
    bool done = rbl_groups_find(page->profile, "gem", &gems);
    bool wall = page->profile->mode == RBL_MODE_WALL;
    int64_t whole = 0;
    size_t count = 0;
    for (size_t i = 0; done && i < gems.len; i++) {
        if (wall) gems.items[i].total = gems.items[i].on_cpu;
        whole += gems.items[i].total;
        count += gems.items[i].total > 0;
    }
    if (count > 1) {
        rbl_page_begin_heading(page);
        rbl_out_puts(page->out, wall ? "Whose code ran, on a CPU" : "Whose code ran");
        rbl_page_end_heading(page, "             own  code, with the C that it calls");
    }
    for (size_t row = 0; count > 1 && row < count && row < MAX_GEMS; row++) {
        rbl_group *most = gems.items;
        for (size_t i = 1; i < gems.len; i++) most = gems.items[i].total > most->total ? &gems.items[i] : most;
        rbl_out_printf(page->out, "  %6s %*s  ", rbl_format_percent(most->total, whole).text,
                       rbl_weight_width(rbl_weight_mode(page->profile), whole),
                       rbl_format_weight(rbl_weight_mode(page->profile), most->total).text);
        rbl_page_text(page, rbl_group_name(&gems, most), MAX_GEM_NAME);
        rbl_out_char(page->out, '\n');
        most->total = 0;
    }
    rbl_page_more(page, count, MAX_GEMS, "--by gem lists them");
    rbl_groups_free(&gems);
    return done;
}

static uint32_t index_of(const rbl_page *page, const rbl_thread *thread) {
    return (uint32_t)(thread - page->profile->threads.items);
}

static bool put_thread_methods(rbl_method_tables *tables, const rbl_thread *thread, bool with_path, size_t limit) {
    const rbl_page *page = tables->page;
    if (!rbl_profile_has_samples(page->profile, index_of(page, thread))) return true;
    rbl_method_tables_add(tables, index_of(page, thread), RBL_ALL_STATES);
    if (with_path && !rbl_page_hot_path(tables, thread, NULL)) return false;
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, "Hot methods in ");
    rbl_page_thread(page, thread);
    return rbl_page_methods(tables, limit);
}

/* In a thread pool idle time would dominate the list, so it is left out unless no thread was on a CPU. */
static bool put_pool_methods(rbl_method_tables *tables, const thread_order *threads, size_t limit) {
    const rbl_page *page = tables->page;
    bool worked = rbl_thread_busy(threads->items[1]) > 0;
    for (size_t i = 1; i < threads->busy; i++)
        rbl_method_tables_add(tables, index_of(page, threads->items[i]), worked ? RBL_CPU_STATES : RBL_ALL_STATES);
    if (tables->weight == 0) return true;
    rbl_page_begin_heading(page);
    rbl_out_printf(page->out, "Hot methods in the %s other busy threads%s",
                   rbl_format_count((int64_t)threads->busy - 1).text, worked ? ", while on a CPU" : "");
    return rbl_page_methods(tables, limit);
}

static bool put_lists(rbl_method_tables *tables, const thread_order *threads, const rbl_report_options *options) {
    const rbl_page *page = tables->page;
    size_t limit = options->limit ? options->limit : FOCUS_METHODS;
    if (rbl_mode_counts_objects(page->profile->mode) && !options->all_threads && threads->len > 1) {
        rbl_method_tables_add(tables, RBL_EVERY_THREAD, RBL_ALL_STATES);
        rbl_page_begin_heading(page);
        rbl_out_puts(page->out, "Hot methods in all threads");
        return rbl_page_methods(tables, limit);
    }
    bool done = put_thread_methods(tables, threads->items[0], true, limit);
    if (!options->all_threads && threads->busy - 1 > MAX_LISTS) return done && put_pool_methods(tables, threads, limit);
    for (size_t i = 1; done && i < (options->all_threads ? threads->len : threads->busy); i++)
        done = put_thread_methods(tables, threads->items[i], false, options->limit ? limit : OTHER_METHODS);
    return done;
}

static bool put_routes(const rbl_page *page, const char *key, const char *hint) {
    rbl_groups groups = {0};
    bool done = rbl_groups_find(page->profile, key, &groups);
    if (done && groups.len > 0) rbl_page_groups(page, &groups, MAX_ROUTES, hint);
    rbl_groups_free(&groups);
    return done;
}

static bool put_request_id(const rbl_page *page, const rbl_request *request) {
    rbl_buf logged = {0};
    bool done = !request->logged_id || rbl_text_log_get(&page->profile->request_ids, request->id, &logged);
    rbl_page_text(page, request->logged_id ? rbl_buf_text(&logged) : rbl_string_at(&page->profile->tables, request->id),
                  RBL_SHOWN_NAME);
    rbl_buf_free(&logged);
    return done;
}

static bool put_slowest(const rbl_page *page) {
    const rbl_request *slowest[MAX_SLOWEST + 1];
    size_t count = 0;
    for (size_t i = 0; i < page->profile->requests.len; i++) {
        const rbl_request *request = &page->profile->requests.items[i];
        size_t at = count;
        for (; at > 0 && slowest[at - 1]->length < request->length; at--) slowest[at] = slowest[at - 1];
        slowest[at] = request;
        count += count < MAX_SLOWEST;
    }
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, "Slowest requests and jobs");
    rbl_page_end_heading(page, "     time       at  name, status and id");
    for (size_t i = 0; i < count; i++) {
        rbl_out_printf(page->out, "%9s %8s  ", rbl_format_time(slowest[i]->length).text,
                       rbl_format_time(slowest[i]->start).text);
        rbl_page_name(page, slowest[i]->name);
        if (slowest[i]->status || !slowest[i]->whole)
            rbl_out_puts(page->out, slowest[i]->whole ? "  " : "  not wholly recorded ");
        rbl_page_name(page, slowest[i]->status);
        rbl_out_puts(page->out, "  ");
        if (!put_request_id(page, slowest[i])) return false;
        rbl_out_char(page->out, '\n');
    }
    return true;
}

/* A server's work is one list, whichever thread or process did it. */
static bool put_server(rbl_method_tables *tables, const rbl_time_breakdown *breakdown, const rbl_scope *scope,
                       size_t limit) {
    const rbl_page *page = tables->page;
    bool requests = scope->kind == RBL_SCOPE_REQUESTS;
    const char *whose = requests ? "the requests and jobs" : "the pool of threads";
    if (!put_routes(page, "route", "--by route lists them") ||
        (requests && !put_routes(page, "job", "--by job lists them")))
        return false;
    if (requests && !put_slowest(page)) return false;
    rbl_method_tables_add_scope(tables, breakdown, scope);
    if (!rbl_page_hot_path(tables, NULL, whose)) return false;
    rbl_page_begin_heading(page);
    rbl_out_printf(page->out, "Hot methods in %s", whose);
    return rbl_page_methods(tables, limit);
}

/* `server` says whether the report was about several threads' work. */
static bool put_hot(const rbl_page *page, rbl_analysis *analysis, const thread_order *threads,
                    const rbl_report_options *options, bool *server) {
    if (page->profile->samples.len == 0 || threads->len == 0) {
        rbl_out_puts(page->out, page->profile->filtered                   ? "\nNo sample passes the filters.\n"
                                : page->profile->mode == RBL_MODE_SYSCALL ? "\nNo such system call was made.\n"
                                : rbl_mode_counts_objects(page->profile->mode)
                                    ? "\nNo object was found.\n"
                                    : "\nThere are no samples. Record for longer, or with a shorter --interval.\n");
        return true;
    }
    rbl_method_tables tables = {.page = page};
    const rbl_scope *scope = &analysis->scope;
    bool done = rbl_method_tables_open(&tables, analysis) && rbl_analysis_need(analysis, RBL_NEED_SCOPE);
    *server = scope->kind != RBL_SCOPE_THREAD && !scope->chosen && !options->all_threads && !tables.hot;
    done = done &&
           (*server ? put_server(&tables, &analysis->breakdown, scope, options->limit ? options->limit : FOCUS_METHODS)
                    : put_lists(&tables, threads, options));
    rbl_method_tables_free(&tables);
    return done;
}

bool rbl_report_text(const rbl_profile *profile, const rbl_report_options *options, rbl_out *out) {
    rbl_profile view = rbl_profile_by_bytes(profile);
    rbl_page page = rbl_page_of(&view, out, options->colour);
    rbl_analysis analysis = {.profile = &view};
    thread_order threads = {0};
    bool server = false;
    size_t limit = options->limit ? options->limit : FOCUS_METHODS;
    bool done =
        order_threads(profile, &threads) && rbl_summary_findings(&page, &analysis) &&
        rbl_page_retained(&page, &analysis, options->limit) && put_calls(&page, limit) &&
        rbl_page_objects(&page, limit) && rbl_page_boot_and_suite(&page, &analysis, options->limit) &&
        put_hot(&page, &analysis, &threads, options, &server) && put_gems(&page) && put_spans(&page) &&
        (server || (rbl_summary_states(&page, &analysis) && put_threads(&page, &threads, options->all_threads))) &&
        rbl_summary_footer(&page);
    rbl_analysis_free(&analysis);
    free(threads.items);
    return done;
}
