/* The findings about waiting for the GVL. */
#include "analysis/gvl_blame.h"
#include "report/finding_text.h"

/* In percent: of the time at work; of the recording, for a thread other than the subject; and of the wait. */
enum { GVL_SHARE = 20, NOTABLE_SHARE = 20, SOLE_HOLDER_SHARE = 50 };

static int64_t time_at_work(const rbl_rule_context *context, uint32_t thread) {
    int64_t spare = rbl_thread_breakdown_of(&context->breakdown, thread).weights[RBL_TIME_CATEGORY_SPARE];
    const rbl_thread *own = rbl_rule_thread(context, thread);
    return rbl_thread_time(own) - rbl_min(spare, own->states[RBL_STATE_IDLE]);
}

static bool lacks_gvl(const rbl_rule_context *context, uint32_t thread) {
    int64_t waited = rbl_rule_thread(context, thread)->states[RBL_STATE_WAITING];
    if (rbl_thread_is_own(context->profile, rbl_rule_thread(context, thread))) return false;
    if (thread != context->subject && !rbl_is_at_least(waited, context->profile->duration, NOTABLE_SHARE)) return false;
    return rbl_rule_is_notable(context, waited, time_at_work(context, thread), GVL_SHARE);
}

static uint32_t find_gvl_waiter(const rbl_rule_context *context) {
    if (context->chosen && lacks_gvl(context, context->subject)) return context->subject;
    uint32_t worst = RBL_EVERY_THREAD;
    int64_t longest = 0;
    for (uint32_t i = 0; i < context->profile->threads.len; i++) {
        int64_t waited = rbl_rule_thread(context, i)->states[RBL_STATE_WAITING];
        if (waited <= longest || !lacks_gvl(context, i)) continue;
        longest = waited;
        worst = i;
    }
    return worst;
}

/* Sums the rows of the thread that held the GVL longest, under the Ruby method in which it held the GVL most. */
static rbl_gvl_row top_holder(rbl_rule_context *context, const rbl_gvl_rows *rows, size_t *holders) {
    rbl_weight_map map = {0};
    for (size_t i = 0; i < rows->len; i++)
        rbl_weight_map_add(&map, (uintptr_t)rows->items[i].holder, rows->items[i].time);
    *holders = map.sums.len;
    rbl_keyed_weight best = rbl_weight_map_take_max(&map);
    context->failed |= map.failed;
    rbl_gvl_row top = {.time = best.weight};
    for (size_t i = 0; i < rows->len && !top.function; i++) {
        if ((uintptr_t)rows->items[i].holder != best.key) continue;
        top.holder = rows->items[i].holder;
        if (context->methods.method_of.items[rows->items[i].function]) top.function = rows->items[i].function;
    }
    return top;
}

/* Finds the line at which the holder spent most of its time in that method. A holder that a filter hid has none. If
 * the wait is the greater part of what the method costs, the method's time is removed, so that it gets no second
 * finding. */
static rbl_spot find_holder_line(rbl_rule_context *context, rbl_gvl_row top) {
    const rbl_thread *threads = context->profile->threads.items;
    uint32_t holder = 0;
    while (holder < context->profile->threads.len && &threads[holder] != top.holder) holder++;
    bool own = holder == context->subject && !rbl_rule_spans_threads(context);
    rbl_spot_search *search = own ? &context->cpu : &context->scratch;
    unsigned holding = 1U << RBL_TIME_CATEGORY_CPU | 1U << RBL_TIME_CATEGORY_GC;
    if (!top.function || holder == context->profile->threads.len ||
        (!own && !rbl_rule_weigh(context, search, holder, holding))) {
        return (rbl_spot){0};
    }
    rbl_spot_mark_method(search, context->methods.method_of.items[top.function]);
    rbl_spot_keep_own(search);
    rbl_spot spot = rbl_spot_of(search);
    if (!spot.frame || !rbl_is_at_least(top.time, spot.weight, SOLE_HOLDER_SHARE)) return spot;
    rbl_spot_remove(search);
    rbl_spot_mark_method(search, context->methods.method_of.items[top.function]);
    rbl_spot_keep_line(search, spot.frame);
    rbl_spot_remove(search);
    return spot;
}

static void put_holder(rbl_rule_context *context, const rbl_thread *waiter, rbl_gvl_row top, size_t holders) {
    int64_t waited = waiter->states[RBL_STATE_WAITING];
    rbl_out *out = context->page.out;
    bool sole = rbl_is_at_least(top.time, waited, SOLE_HOLDER_SHARE);
    rbl_spot spot = find_holder_line(context, top);
    if (top.holder) {
        rbl_out_printf(out, "; for %s of it ", rbl_format_percent(top.time, rbl_max(waited, top.time)).text);
        rbl_page_thread(&context->page, top.holder);
        rbl_out_puts(out, " held it");
        rbl_finding_job(context, rbl_gvl_holder_labels(context->profile, waiter, top.holder));
        if (top.function) rbl_out_puts(out, ", most in ");
        if (spot.frame) rbl_finding_place(context, spot.frame);
        if (top.function && !spot.frame) rbl_page_mention(&context->page, top.function, 0);
        if (holders > 2 && !sole) rbl_out_printf(out, ", and %zu more threads took turns", holders - 1);
    }
    rbl_finding_end(context, &spot,
                    context->profile->mode != RBL_MODE_WALL ? "Record in wall mode to see in which method it was held."
                    : sole
                        ? "Move that work to another process, or make it faster: only one thread runs Ruby at a time."
                    : holders > 1 ? "Run fewer threads and more processes: only one thread runs Ruby at a time."
                                  : NULL);
}

void rbl_rule_gvl(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    uint32_t index = profile->mode == RBL_MODE_SYSCALL || rbl_rule_spans_threads(context) || context->several_groups
                         ? RBL_EVERY_THREAD
                         : find_gvl_waiter(context);
    if (index == RBL_EVERY_THREAD) return;
    size_t holders = 0;
    rbl_gvl_row top = top_holder(context, rbl_analysis_gvl(context->analysis, index), &holders);
    if (context->chosen && index != context->subject && top.holder != rbl_rule_thread(context, context->subject))
        return;

    rbl_finding finding = {.kind = RBL_FINDING_GVL_CONTENTION, .thread = rbl_rule_thread(context, index)};
    finding.saving = finding.part = finding.thread->states[RBL_STATE_WAITING];
    if (index == context->subject && profile->mode == RBL_MODE_WALL && rbl_count_spans(profile) > 0)
        finding.saving = rbl_min(finding.saving, context->times.weights[RBL_TIME_CATEGORY_GVL]);
    finding.holder = top.holder;
    finding.function = top.function;
    if (top.function) finding.line = rbl_function_at(&profile->tables, top.function)->line;
    finding.whole = time_at_work(context, index);
    rbl_finding_begin(context, finding);
    rbl_page_thread(&context->page, finding.thread);
    rbl_out_printf(context->page.out, " waited %s for the GVL", rbl_format_time(finding.part).text);
    if (!profile->partial)
        rbl_out_printf(context->page.out, ", %s of its time", rbl_format_percent(finding.part, finding.whole).text);
    put_holder(context, finding.thread, top, holders);
}

/* The method that held the GVL longest while the scope's threads waited, with the holder that did so most. */
static rbl_gvl_row top_method(rbl_rule_context *context, const rbl_gvl_rows *rows, int64_t *blamed) {
    rbl_weight_map methods = {0};
    for (const rbl_gvl_row *row = rows->items; row && row < rows->items + rows->len; row++) {
        uint32_t waiter = (uint32_t)(row->waiter - context->profile->threads.items);
        if (context->scope.kind == RBL_SCOPE_POOL && !context->scope.members.items[waiter]) continue;
        *blamed += row->time;
        if (context->methods.method_of.items[row->function])
            rbl_weight_map_add(&methods, context->methods.method_of.items[row->function], row->time);
    }
    context->failed |= methods.failed;
    rbl_keyed_weight best = rbl_weight_map_take_max(&methods);
    for (const rbl_gvl_row *row = rows->items; best.key && row < rows->items + rows->len; row++) {
        if (context->methods.method_of.items[row->function] == best.key)
            return (rbl_gvl_row){row->waiter, row->holder, row->function, best.weight};
    }
    return (rbl_gvl_row){0};
}

/* One finding for all the threads of a server. Its saving counts only the waits that no other finding explains. */
void rbl_rule_shared_gvl(rbl_rule_context *context) {
    int64_t waited = context->times.weights[RBL_TIME_CATEGORY_GVL];
    if (!(rbl_rule_spans_threads(context) || context->several_groups) ||
        !rbl_rule_is_notable(context, waited, context->times.work, GVL_SHARE)) {
        return;
    }
    int64_t blamed = 0;
    rbl_gvl_row top = top_method(context, rbl_analysis_gvl(context->analysis, RBL_EVERY_THREAD), &blamed);
    if (!rbl_is_at_least(top.time, blamed, NOTABLE_SHARE)) top = (rbl_gvl_row){0};
    rbl_finding_begin(
        context,
        (rbl_finding){.kind = RBL_FINDING_GVL_CONTENTION,
                      .thread = rbl_rule_subject(context),
                      .function = top.function,
                      .line = top.function ? rbl_function_at(&context->profile->tables, top.function)->line : 0,
                      .part = waited,
                      .whole = context->times.work,
                      .saving = rbl_min(context->gvl_wait, waited)});
    rbl_finding_subject(context, rbl_rule_subject(context));
    rbl_out_printf(context->page.out, " waited %s for the GVL, %s of its time", rbl_format_time(waited).text,
                   rbl_format_percent(waited, context->times.work).text);
    bool sole = rbl_is_at_least(top.time, blamed, SOLE_HOLDER_SHARE);
    rbl_spot spot = {0};
    if (top.function) {
        rbl_out_printf(context->page.out, "; for %s of it the GVL was held", rbl_format_percent(top.time, blamed).text);
        rbl_finding_job(context, rbl_gvl_holder_labels(context->profile, top.waiter, top.holder));
        rbl_out_puts(context->page.out, " in ");
        spot = find_holder_line(context, top);
        if (spot.frame) rbl_finding_place(context, spot.frame);
        if (!spot.frame) rbl_page_mention(&context->page, top.function, 0);
    }
    rbl_finding_end(context, &spot,
                    sole ? "Make that work faster, or move it to another process: only one thread runs Ruby at a time."
                         : "Run fewer threads and more processes: only one thread runs Ruby at a time.");
}
