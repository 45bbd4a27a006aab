#include "report/top_screen.h"

#include "analysis/app_frames.h"
#include "analysis/hot_methods.h"
#include "base/hash_map.h"
#include "base/stable_sort.h"
#include "base/text.h"
#include "profile/lock_log.h"
#include "profile/stuck_threads.h"
#include "report/report_header.h"

#include <stdio.h>

enum { MAX_COMMAND = 200, HEADING_ROWS = 9, FEWEST_ROWS = 1 };

/* A thread that waits for work may be active for at most 1/SPARE_PART of the time. */
enum { SPARE_PART = 10 };

static const char *const ORDERS[] = {"self", "total", "name"};

typedef struct {
    uint64_t key;
    rbl_thread sum; /* as it last was, with the states of all segments */
    const rbl_sample *last;
    const rbl_thread *holder; /* of the lock for which it last waited */
    rbl_frame_id app;         /* the app's innermost frame in `last` */
    bool stuck;               /* in `last` */
    bool spare;               /* it waited for work nearly all the time */
    size_t like;              /* how many more threads its line stands for */
    bool folded;              /* it is on another's line */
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
    int64_t more = a->spare != b->spare ? a->spare - b->spare : rbl_thread_busy(&b->sum) - rbl_thread_busy(&a->sum);
    if (!more) more = b->sum.states[RBL_STATE_WAITING] - a->sum.states[RBL_STATE_WAITING];
    return more ? (more > 0) - (more < 0) : (a->key > b->key) - (a->key < b->key);
}

static const rbl_thread *last_holder(const rbl_profile *profile, const rbl_sample *last) {
    rbl_lock_waits waits = rbl_lock_waits_of(profile, &profile->threads.items[last->thread]);
    if (!waits.len || last->state != RBL_STATE_IDLE) return NULL;
    const rbl_lock_wait *wait = &waits.items[waits.len - 1];
    return wait->start + wait->length >= last->start + last->length ? &profile->locks.threads.items[wait->holder]
                                                                    : NULL;
}

static bool classify(const rbl_profile *profile, rows *threads) {
    rbl_app_frames app_frames = {0};
    rbl_stuck_stacks stuck = {0};
    bool done = rbl_app_frames_find(&app_frames, &profile->tables) && rbl_stuck_stacks_find(&profile->tables, &stuck);
    for (size_t i = 0; done && i < threads->len; i++) {
        row *entry = &threads->items[i];
        rbl_stack_id stack = entry->last ? rbl_whole_stack(entry->last) : 0;
        bool idle = !entry->last || entry->last->state == RBL_STATE_IDLE;
        int64_t active = rbl_thread_busy(&entry->sum) + entry->sum.states[RBL_STATE_WAITING];
        entry->app = app_frames.stacks.items[stack].app;
        entry->stuck = idle && (stuck.items[stack] || entry->sum.stuck);
        /* Cpu mode has no stack of an idle thread. */
        entry->spare =
            profile->mode == RBL_MODE_WALL && idle && !entry->stuck && active <= profile->duration / SPARE_PART;
        if (entry->last) entry->holder = last_holder(profile, entry->last);
    }
    rbl_app_frames_free(&app_frames);
    RBL_VEC_FREE(&stuck);
    return done;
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
        thread.stuck |= entry->sum.stuck;
        entry->sum = thread;
        rbl_samples samples = rbl_profile_samples_of(profile, i);
        if (samples.len) entry->last = &samples.items[samples.len - 1];
    }
    rbl_map_free(&index);
    done = done && classify(profile, threads);
    if (threads->len) rbl_stable_sort(threads->items, threads->len, sizeof(row), busiest_first);
    return done;
}

/* Returns the chosen thread's index + 1, or 0 for all. */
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

/* Threads of one process that are stuck at one place, and did nothing else, share a line. Returns how many lines the
 * threads need; the chosen one always has its own. */
static size_t fold(const rbl_profile *profile, rows *threads, size_t chosen) {
    rbl_map first = {0};
    size_t lines = 0;
    for (size_t i = 0; i < threads->len; i++) {
        row *entry = &threads->items[i];
        entry->folded = entry->spare && i + 1 != chosen;
        if (entry->stuck && entry->last && i + 1 != chosen && rbl_thread_only_waited(&entry->sum)) {
            uint64_t key = rbl_pair(profile->processes.items[entry->sum.process].pid, entry->last->stack);
            row *leader = rbl_map_get(&first, key) ? &threads->items[rbl_map_get(&first, key) - 1] : NULL;
            entry->folded = leader && leader->holder == entry->holder;
            if (entry->folded) leader->like++;
            if (!leader) (void)rbl_map_put(&first, key, (uint32_t)i + 1);
        }
        lines += !entry->folded;
    }
    rbl_map_free(&first);
    return lines;
}

static void put_place(const rbl_page *page, const row *entry) {
    const rbl_tables *tables = &page->profile->tables;
    rbl_frame_id leaf = rbl_stack_at(tables, entry->last->stack)->frame;
    rbl_frame_id frame = entry->app && !entry->spare ? entry->app : leaf;
    rbl_out_puts(page->out, ": ");
    rbl_page_frame(page, frame);
    if (entry->holder) {
        rbl_out_puts(page->out, ", for a lock that ");
        rbl_page_name(page, entry->holder->name);
        rbl_out_puts(page->out, " holds");
    } else if (frame != leaf) {
        rbl_out_puts(page->out, ", in ");
        rbl_page_name(page, rbl_function_at(tables, rbl_frame_at(tables, leaf)->function)->name);
    }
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
    if (entry->like) rbl_out_printf(page->out, " and %zu more", entry->like);
    rbl_page_style(page, RBL_STYLE_PLAIN);
    if (entry->last) put_place(page, entry);
    rbl_out_char(page->out, '\n');
}

/* The list scrolls to keep the chosen thread visible. With none chosen, rows are reserved for stuck threads. */
static void put_threads(const rbl_page *page, const rows *threads, size_t chosen, size_t shown) {
    size_t before = 0;
    for (size_t i = 0; i < chosen; i++) before += !threads->items[i].folded;
    size_t first = before > shown ? before - shown : 0;
    size_t reserved = 0;
    for (size_t i = 0; i < threads->len && !chosen; i++)
        reserved += threads->items[i].stuck && !threads->items[i].folded;
    int64_t spare = 0;
    int64_t rest = 0;
    rbl_page_columns(page, "  running  native waiting    idle      gc      tid  thread: its last frame in the app");
    for (size_t i = 0, line = 0; i < threads->len; i++) {
        const row *entry = &threads->items[i];
        spare += entry->folded && entry->spare;
        if (entry->folded) continue;
        if (line++ >= first && shown > (entry->stuck ? 0 : reserved)) {
            put_thread(page, entry, i + 1 == chosen);
            shown--;
        } else {
            rest += (int64_t)entry->like + 1;
        }
        reserved -= reserved && entry->stuck;
    }
    if (rest)
        rbl_out_printf(page->out, "  %s more thread%s%s", rbl_format_count(rest).text, rbl_plural(rest),
                       spare ? ";" : "");
    if (spare) {
        rbl_out_printf(page->out, "%s%s thread%s for work", rest ? " " : "  ", rbl_format_count(spare).text,
                       spare == 1 ? " waits" : "s wait");
    }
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
    if (order != RBL_BY_SELF)
        rbl_stable_sort(methods, list.len, sizeof *methods, order == RBL_BY_TOTAL ? by_total : by_name);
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
    bool working = false;
    for (size_t i = 0; i < threads->len && !chosen; i++) working |= rbl_thread_busy(&threads->items[i].sum) > 0;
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
        size_t chosen = choose(profile, &threads, view);
        size_t listed = (size_t)rbl_min(rbl_max(room * 2 / 3, FEWEST_ROWS), (int64_t)fold(profile, &threads, chosen));
        put_threads(&page, &threads, chosen, listed);
        put_hot(&page, &threads, chosen, view, (size_t)room - listed);
    } else {
        rbl_out_puts(out, "Waiting for the first samples.\n");
    }
    RBL_VEC_FREE(&threads);
}
