#include "report/top_screen.h"

#include "analysis/hot_methods.h"
#include "base/hash_map.h"
#include "base/text.h"
#include "report/report_header.h"

#include <stdio.h>

enum { MAX_COMMAND = 200, HEADING_ROWS = 9, FEWEST_ROWS = 1 };

static const char *const ORDERS[] = {"self", "total", "name"};

typedef struct {
    uint64_t key;
    rbl_thread sum; /* as it last was, with the states of all segments */
    const rbl_sample *last;
} row;

typedef RBL_VEC(row) rows;

typedef struct {
    rbl_hot_function sums;
    rbl_text name;
} method;

bool rbl_live_order_parse(const char *name, rbl_live_order *out) {
    for (size_t i = 0; i < RBL_COUNT(ORDERS); i++) {
        if (strcmp(name, ORDERS[i]) == 0) return *out = (rbl_live_order)i, true;
    }
    return false;
}

static uint64_t key_of(const rbl_profile *profile, const rbl_thread *thread) {
    return (uint64_t)profile->processes.items[thread->process].pid << 32 | thread->id;
}

static int busiest_first(const void *left, const void *right) {
    const row *a = left;
    const row *b = right;
    int64_t more = rbl_thread_busy(&b->sum) - rbl_thread_busy(&a->sum);
    if (!more) more = b->sum.states[RBL_STATE_WAITING] - a->sum.states[RBL_STATE_WAITING];
    return more ? (more > 0) - (more < 0) : (a->key > b->key) - (a->key < b->key);
}

static bool gather(const rbl_profile *profile, rows *threads) {
    rbl_map index = {0};
    bool done = true;
    for (uint32_t i = 0; done && i < profile->threads.len; i++) {
        rbl_thread thread = profile->threads.items[i];
        uint64_t key = key_of(profile, &thread);
        row *entry = RBL_VEC_FIND_OR_ADD(threads, &index, key, (row){.key = key});
        done = entry != NULL;
        if (!done) break;
        for (size_t state = 0; state < RBL_STATES; state++) thread.states[state] += entry->sum.states[state];
        entry->sum = thread;
        rbl_samples samples = rbl_profile_samples_of(profile, i);
        if (samples.len) entry->last = &samples.items[samples.len - 1];
    }
    rbl_map_free(&index);
    if (threads->len) qsort(threads->items, threads->len, sizeof(row), busiest_first);
    return done;
}

/* Returns the chosen thread's place + 1, or 0 for all. */
static size_t choose(const rbl_profile *profile, const rows *threads, rbl_live_view *view) {
    int64_t place = 0;
    for (size_t i = threads->len; i-- > 0;) {
        const row *entry = &threads->items[i];
        char tid[16];
        (void)snprintf(tid, sizeof tid, "%u", (unsigned)entry->sum.tid);
        bool named = view->wanted && (rbl_text_is(rbl_string_at(&profile->tables, entry->sum.name), view->wanted) ||
                                      strcmp(tid, view->wanted) == 0);
        if (named || entry->key == view->chosen) place = (int64_t)i + 1;
    }
    if (place || view->step) view->wanted = NULL;
    place = rbl_clamp(place + view->step, 0, (int64_t)threads->len);
    view->chosen = place ? threads->items[place - 1].key : 0;
    view->step = 0;
    return (size_t)place;
}

static void put_thread(const rbl_page *page, const row *entry, bool chosen) {
    rbl_out_char(page->out, chosen ? '>' : ' ');
    for (size_t i = 0; i < RBL_STATES; i++) {
        int64_t time = entry->sum.states[i];
        rbl_out_printf(page->out, "%8s", time ? rbl_format_percent(time, page->profile->duration).text : "-");
    }
    rbl_out_printf(page->out, " %8u  ", (unsigned)entry->sum.tid);
    rbl_page_style(page, RBL_STYLE_HEADING);
    rbl_page_thread(page, &entry->sum);
    rbl_page_style(page, RBL_STYLE_PLAIN);
    if (entry->last) {
        rbl_out_puts(page->out, ": ");
        rbl_page_frame(page, rbl_stack_at(&page->profile->tables, entry->last->stack)->frame);
    }
    rbl_out_char(page->out, '\n');
}

/* The list scrolls to keep the chosen one in it. */
static void put_threads(const rbl_page *page, const rows *threads, size_t chosen, size_t shown) {
    size_t first = chosen > shown ? chosen - shown : 0;
    rbl_page_columns(page, "  running  native waiting    idle      gc      tid  thread: its last frame");
    for (size_t i = first; i < first + shown; i++) put_thread(page, &threads->items[i], i + 1 == chosen);
    size_t rest = threads->len - shown;
    if (rest)
        rbl_out_printf(page->out, "  %s more thread%s", rbl_format_count((int64_t)rest).text,
                       rbl_plural((int64_t)rest));
    rbl_out_char(page->out, '\n');
}

static int by_total(const void *left, const void *right) {
    const rbl_hot_function *a = left;
    const rbl_hot_function *b = right;
    int64_t more = a->total != b->total ? b->total - a->total : b->self - a->self;
    return more ? (more > 0) - (more < 0) : (a->function > b->function) - (a->function < b->function);
}

static int by_name(const void *left, const void *right) {
    int order = strcmp(((const method *)left)->name.bytes, ((const method *)right)->name.bytes);
    return order ? order : by_total(left, right);
}

static void put_methods(const rbl_page *page, rbl_hot_list list, rbl_live_order order, size_t shown) {
    const rbl_tables *tables = &page->profile->tables;
    method *methods = calloc(list.len + 1, sizeof *methods);
    if (!methods) return;
    for (size_t i = 0; i < list.len; i++) {
        methods[i] = (method){list.items[i], rbl_name_of(tables, list.items[i].function)};
    }
    if (order != RBL_BY_SELF) qsort(methods, list.len, sizeof *methods, order == RBL_BY_TOTAL ? by_total : by_name);
    rbl_page_columns(page, "    self   total  method");
    for (size_t i = 0; i < list.len && i < shown; i++) {
        rbl_out_printf(page->out, "%8s%8s  ", rbl_format_percent(methods[i].sums.self, list.weight).text,
                       rbl_format_percent(methods[i].sums.total, list.weight).text);
        rbl_page_function(page, methods[i].sums.function);
        rbl_out_char(page->out, '\n');
    }
    free(methods);
}

/* Over all threads idle time would dominate the list, so it is left out unless no thread was on a CPU. */
static void put_hot(const rbl_page *page, const rows *threads, size_t chosen, const rbl_live_view *view, size_t shown) {
    const rbl_profile *profile = page->profile;
    rbl_hot *hot = rbl_hot_new(profile, false);
    if (!hot) return;
    bool working = !chosen && rbl_thread_busy(&threads->items[0].sum) > 0;
    for (uint32_t i = 0; i < profile->threads.len; i++) {
        if (chosen && key_of(profile, &profile->threads.items[i]) != view->chosen) continue;
        rbl_hot_add(hot, i, working ? RBL_CPU_STATES : RBL_ALL_STATES);
    }
    rbl_page_style(page, RBL_STYLE_HEADING);
    rbl_out_puts(page->out, "Methods in ");
    if (chosen) rbl_page_thread(page, &threads->items[chosen - 1].sum);
    rbl_out_printf(page->out, "%s%s, by %s", chosen ? "" : "all threads", working ? " while on a CPU" : "",
                   ORDERS[view->order]);
    rbl_page_style(page, RBL_STYLE_PLAIN);
    if (view->wanted) {
        rbl_out_puts(page->out, " (no thread is named ");
        rbl_page_text(page, rbl_text_of(view->wanted), MAX_COMMAND);
        rbl_out_char(page->out, ')');
    }
    rbl_out_char(page->out, '\n');
    put_methods(page, rbl_hot_take(hot), view->order, shown);
    rbl_hot_free(hot);
}

void rbl_live_text(const rbl_profile *profile, rbl_live_view *view, rbl_out *out) {
    rbl_page page = rbl_page_of(profile, out, view->colour);
    rows threads = {0};
    if (gather(profile, &threads) && threads.len > 0) {
        rbl_page_style(&page, RBL_STYLE_HEADING);
        rbl_page_text(&page, rbl_profile_attribute(profile, "command"), MAX_COMMAND);
        rbl_page_style(&page, RBL_STYLE_PLAIN);
        rbl_out_printf(out, "\nThe last %s in %s mode. ", rbl_format_time(profile->duration).text,
                       rbl_mode_name(profile->mode));
        rbl_summary_ticks(&page);
        rbl_out_puts(out, "\n\n");
        int64_t room = rbl_max((int64_t)view->rows - HEADING_ROWS, 2 * FEWEST_ROWS);
        size_t listed = (size_t)rbl_clamp(room / 3, FEWEST_ROWS, (int64_t)threads.len);
        size_t chosen = choose(profile, &threads, view);
        put_threads(&page, &threads, chosen, listed);
        put_hot(&page, &threads, chosen, view, (size_t)room - listed);
    } else {
        rbl_out_puts(out, "Waiting for the first samples.\n");
    }
    RBL_VEC_FREE(&threads);
}
