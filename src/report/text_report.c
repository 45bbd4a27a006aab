/* The text report: the summary, then tables of threads, spans and hot methods. */
#include "analysis/code_origin_totals.h"
#include "analysis/hot_methods.h"
#include "analysis/syscall_totals.h"
#include "analysis/totals.h"
#include "report/memory_report.h"
#include "report/report.h"
#include "report/report_header.h"

/* Rows, unless the options ask for more. */
enum { FOCUS_METHODS = 20, OTHER_METHODS = 10, MAX_THREADS = 20, MAX_SPANS = 20, MAX_GROUPS = 10 };
/* More busy threads than this, besides the focus thread, share one list of methods. */
enum { MAX_LISTS = 3 };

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
    qsort(threads->items + 1, threads->len - 1, sizeof(const rbl_thread *), compare_threads);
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
        (threads->len == 1 && rbl_profile_has_attribute(page->profile, "states", "unknown")))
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

static bool put_spans(const rbl_page *page) {
    rbl_span_totals spans = {0};
    bool done = rbl_total_spans(page->profile, &spans);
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

static void put_costs(const rbl_page *page, int64_t self, int64_t total, int64_t whole) {
    rbl_mode mode = page->profile->mode;
    int width = rbl_mode_counts_objects(mode) ? (int)rbl_max(7, (int64_t)strlen(rbl_format_count(whole).text)) : 7;
    rbl_out_printf(page->out, "  %6s %*s   %6s %*s  ", rbl_format_percent(self, whole).text, width,
                   rbl_format_weight(mode, self).text, rbl_format_percent(total, whole).text, width,
                   rbl_format_weight(mode, total).text);
}

static bool put_groups(const rbl_page *page, const thread_order *threads) {
    const rbl_profile *profile = page->profile;
    if (threads->len == 0) return true;
    rbl_app_frames app_frames = {0};
    rbl_origin_totals groups = {0};
    rbl_samples samples = rbl_profile_samples_of(profile, (uint32_t)(threads->items[0] - profile->threads.items));
    bool done = rbl_app_frames_find(&app_frames, &profile->tables) &&
                rbl_total_by_origin(profile, &app_frames, samples, RBL_ALL_STATES, &groups);
    if (groups.len > 1) {
        rbl_page_begin_heading(page);
        rbl_out_puts(page->out, "Whose code ran in ");
        rbl_page_thread(page, threads->items[0]);
        rbl_page_end_heading(page, "            self     with callees  code");
    }
    for (size_t i = 0; groups.len > 1 && i < groups.len && i < MAX_GROUPS; i++) {
        const rbl_origin_total *group = &groups.items[i];
        put_costs(page, group->self, group->total, groups.weight);
        rbl_page_code_origin(page, group->origin);
        if (group->entry) {
            const rbl_frame *frame = rbl_frame_at(&profile->tables, group->entry);
            rbl_out_printf(page->out, ", %s from ", rbl_format_percent(group->entry_weight, group->total).text);
            rbl_page_mention(page, frame->function, frame->line);
        }
        rbl_out_char(page->out, '\n');
    }
    if (groups.len > MAX_GROUPS)
        rbl_out_printf(page->out, "  %zu more (--json lists them all)\n", groups.len - MAX_GROUPS);
    RBL_VEC_FREE(&groups);
    rbl_app_frames_free(&app_frames);
    return done;
}

/* Ends the heading that the caller began. */
static void put_methods(const rbl_page *page, rbl_hot_list list, size_t limit) {
    rbl_mode mode = page->profile->mode;
    const char *unit = rbl_mode_counts_objects(mode) ? "objects"
                       : mode == RBL_MODE_CPU        ? "of CPU time"
                       : mode == RBL_MODE_SYSCALL    ? "in system calls"
                                                     : "of wall time";
    rbl_out_printf(page->out, ": %s %s", rbl_format_weight(mode, list.weight).text, unit);
    rbl_page_end_heading(page, "            self            total  method");
    for (size_t i = 0; i < list.len && i < limit; i++) {
        const rbl_hot_function *sums = &list.items[i];
        put_costs(page, sums->self, sums->total, list.weight);
        rbl_page_function(page, sums->function);
        rbl_out_char(page->out, '\n');
    }
    rbl_page_more(page, list.len, limit, "raise --limit");
}

static void add_thread(const rbl_page *page, rbl_hot *hot, const rbl_thread *thread, unsigned states) {
    rbl_hot_add(hot, (uint32_t)(thread - page->profile->threads.items), states);
}

static void put_thread_methods(const rbl_page *page, rbl_hot *hot, const rbl_thread *thread, size_t limit) {
    add_thread(page, hot, thread, RBL_ALL_STATES);
    rbl_hot_list list = rbl_hot_take(hot);
    if (list.len == 0) return;
    rbl_page_begin_heading(page);
    rbl_out_puts(page->out, "Hot methods in ");
    rbl_page_thread(page, thread);
    put_methods(page, list, limit);
}

/* In a thread pool idle time would dominate the list, so it is left out unless no thread was on a CPU. */
static void put_pool_methods(const rbl_page *page, rbl_hot *hot, const thread_order *threads, size_t limit) {
    bool worked = rbl_thread_busy(threads->items[1]) > 0;
    for (size_t i = 1; i < threads->busy; i++)
        add_thread(page, hot, threads->items[i], worked ? RBL_CPU_STATES : RBL_ALL_STATES);
    rbl_hot_list list = rbl_hot_take(hot);
    if (list.len == 0) return;
    rbl_page_begin_heading(page);
    rbl_out_printf(page->out, "Hot methods in the %s other busy threads%s",
                   rbl_format_count((int64_t)threads->busy - 1).text, worked ? ", while on a CPU" : "");
    put_methods(page, list, limit);
}

static bool put_hot(const rbl_page *page, const thread_order *threads, const rbl_report_options *options) {
    if (page->profile->samples.len == 0 || threads->len == 0) {
        rbl_out_puts(page->out, page->profile->filtered                   ? "\nNo sample passes the filters.\n"
                                : page->profile->mode == RBL_MODE_SYSCALL ? "\nNo such system call was made.\n"
                                : rbl_mode_counts_objects(page->profile->mode)
                                    ? "\nNo object was found.\n"
                                    : "\nThere are no samples. Record for longer, or with a shorter --interval.\n");
        return true;
    }
    rbl_hot *hot = rbl_hot_new(page->profile, false);
    if (!hot) return false;
    size_t limit = options->limit ? options->limit : FOCUS_METHODS;
    bool together = rbl_mode_counts_objects(page->profile->mode) && !options->all_threads && threads->len > 1;
    if (!together) put_thread_methods(page, hot, threads->items[0], limit);
    if (together) {
        rbl_hot_add(hot, RBL_EVERY_THREAD, RBL_ALL_STATES);
        rbl_page_begin_heading(page);
        rbl_out_puts(page->out, "Hot methods in all threads");
        put_methods(page, rbl_hot_take(hot), limit);
    } else if (!options->all_threads && threads->busy - 1 > MAX_LISTS) {
        put_pool_methods(page, hot, threads, limit);
    } else {
        for (size_t i = 1; i < (options->all_threads ? threads->len : threads->busy); i++) {
            put_thread_methods(page, hot, threads->items[i], options->limit ? limit : OTHER_METHODS);
        }
    }
    rbl_hot_free(hot);
    return true;
}

bool rbl_report_text(const rbl_profile *profile, const rbl_report_options *options, rbl_out *out) {
    rbl_page page = rbl_page_of(profile, out, options->colour);
    thread_order threads = {0};
    bool done = order_threads(profile, &threads) && rbl_summary(&page) &&
                put_threads(&page, &threads, options->all_threads) && put_spans(&page) &&
                put_calls(&page, options->limit ? options->limit : FOCUS_METHODS) &&
                rbl_page_objects(&page, options->limit ? options->limit : FOCUS_METHODS) &&
                put_groups(&page, &threads) && put_hot(&page, &threads, options);
    free(threads.items);
    return done;
}
