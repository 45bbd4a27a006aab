/* The findings about time in which a thread could not go on. */
#include "analysis/cpu_waits.h"
#include "analysis/gvl_blame.h"
#include "analysis/lock_holders.h"
#include "base/text.h"
#include "report/finding_text.h"

/* In percent: of the thread's time at work, and for a thread other than the subject, of the recording's. */
enum {
    GVL_SHARE = 20,
    LOCK_SHARE = 25,
    IO_SHARE = 25,
    NOTABLE_SHARE = 20,
    THROTTLED_SHARE = 10,
    STARVED_SHARE = 25,
    SOLE_HOLDER_SHARE = 50
};

/* Any short run can miss a timeslice or two. */
enum { STARVED_SAMPLES = 25 };

static const rbl_thread *thread_at(const rbl_rule_context *context, uint32_t index) {
    return &context->profile->threads.items[index];
}

/* Processes may share a cgroup, so their figures are not summed; those of one pid, in rotated files, are. */
void rbl_rule_throttling(rbl_rule_context *context) {
    const rbl_profile *profile = context->profile;
    const rbl_process *own = &profile->processes.items[thread_at(context, context->subject)->process];
    rbl_throttling sum = {0};
    for (const rbl_process *process = profile->processes.items;
         process < profile->processes.items + profile->processes.len; process++) {
        if (process->pid != own->pid) continue;
        sum = (rbl_throttling){sum.periods + process->throttling.periods, sum.stopped + process->throttling.stopped,
                               sum.time + process->throttling.time};
    }
    if (!rbl_is_at_least(sum.stopped, sum.periods, THROTTLED_SHARE) ||
        !rbl_is_at_least(sum.time, profile->duration, THROTTLED_SHARE / 2)) {
        return;
    }
    rbl_out *out = context->page.out;
    rbl_text attribute =
        rbl_string_at(&profile->tables, rbl_labels_find(&profile->tables, own->attributes, "cpu_limit"));
    double limit = 0;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_CPU_THROTTLED,
                                             .part = sum.time,
                                             .saving = rbl_min(sum.time, profile->duration),
                                             .whole = rbl_max(sum.time, profile->duration)});
    rbl_out_printf(out, "The cgroup of process %u ran into its limit", (unsigned)own->pid);
    if (rbl_text_number(&attribute, &limit) && limit > 0 && limit < INT32_MAX) {
        rbl_out_puts(out, " of ");
        rbl_out_decimal(out, (int64_t)limit, 3);
        rbl_out_printf(out, " CPU%s", limit > 1000 ? "s" : "");
    }
    rbl_out_printf(out, " in %s of %s periods, and was stopped for %s; that time is spread over whatever was running",
                   rbl_format_count(sum.stopped).text, rbl_format_count(sum.periods).text,
                   rbl_format_time(sum.time).text);
    rbl_finding_end(context, NULL, "Raise the container's CPU limit, or run fewer processes in it.");
}

/* A CPU limit that was reported explains the wait. */
void rbl_rule_starvation(rbl_rule_context *context) {
    if (!rbl_rule_knows_states(context)) return;
    int64_t wait = rbl_cpu_wait_of(context->profile, &context->methods, &context->scope);
    if (!rbl_rule_is_notable(context, wait, context->times.work, STARVED_SHARE) ||
        wait / context->tick < STARVED_SAMPLES)
        return;
    const int64_t *weights = context->times.weights;
    context->starved =
        (double)wait / (double)rbl_max(weights[RBL_TIME_CATEGORY_CPU] + weights[RBL_TIME_CATEGORY_GC], wait);
    if (context->findings->len > 0) return;
    rbl_finding_begin(context, (rbl_finding){.kind = RBL_FINDING_CPU_STARVED,
                                             .thread = rbl_rule_subject(context),
                                             .part = wait,
                                             .whole = context->times.work,
                                             .saving = wait});
    rbl_finding_subject(context, rbl_rule_subject(context));
    rbl_out_printf(
        context->page.out,
        " had the GVL and work to do, but no CPU, for %s, %s of its time; that is spread over whatever was running",
        rbl_format_time(wait).text, rbl_format_percent(wait, context->times.work).text);
    rbl_finding_end(context, NULL, "Run less beside it, or give it more cores.");
}

static int64_t time_at_work(const rbl_rule_context *context, uint32_t thread) {
    int64_t spare = rbl_thread_breakdown_of(&context->breakdown, thread).weights[RBL_TIME_CATEGORY_SPARE];
    const rbl_thread *own = thread_at(context, thread);
    return rbl_thread_time(own) - rbl_min(spare, own->states[RBL_STATE_IDLE]);
}

static bool lacks_gvl(const rbl_rule_context *context, uint32_t thread) {
    int64_t waited = thread_at(context, thread)->states[RBL_STATE_WAITING];
    if (thread != context->subject && !rbl_is_at_least(waited, context->profile->duration, NOTABLE_SHARE)) return false;
    return rbl_rule_is_notable(context, waited, time_at_work(context, thread), GVL_SHARE);
}

static uint32_t find_gvl_waiter(const rbl_rule_context *context) {
    if (context->chosen && lacks_gvl(context, context->subject)) return context->subject;
    uint32_t worst = RBL_EVERY_THREAD;
    int64_t longest = 0;
    for (uint32_t i = 0; i < context->profile->threads.len; i++) {
        int64_t waited = thread_at(context, i)->states[RBL_STATE_WAITING];
        if (waited <= longest || !lacks_gvl(context, i)) continue;
        longest = waited;
        worst = i;
    }
    return worst;
}

/* Sums the rows of the thread that held the GVL longest, under the method in which it did most of that. */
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

static void put_job(const rbl_rule_context *context, rbl_labels_id labels) {
    static const char *const KEYS[] = {"job", "route"};
    for (size_t i = 0; i < RBL_COUNT(KEYS); i++) {
        rbl_string_id name = rbl_labels_find(&context->profile->tables, labels, KEYS[i]);
        if (!name) continue;
        rbl_out_printf(context->page.out, " for the %s ", KEYS[i]);
        rbl_page_name(&context->page, name);
        return;
    }
}

/* Finds the line at which the holder spent most of its time in that method. A holder that a filter hid has none. If
 * the wait is the greater part of what the method costs, it is one cause, and gets no other finding. */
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
        put_job(context, rbl_gvl_holder_labels(context->profile, waiter, top.holder));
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
    rbl_gvl_rows rows = {0};
    size_t holders = 0;
    context->failed |= !rbl_gvl_blame(profile, index, &rows);
    rbl_gvl_row top = top_holder(context, &rows, &holders);
    RBL_VEC_FREE(&rows);
    if (context->chosen && index != context->subject && top.holder != thread_at(context, context->subject)) return;

    rbl_finding finding = {.kind = RBL_FINDING_GVL_CONTENTION, .thread = thread_at(context, index)};
    finding.saving = finding.part = finding.thread->states[RBL_STATE_WAITING];
    if (index == context->subject && profile->mode == RBL_MODE_WALL && profile->events.len > 0)
        finding.saving = rbl_min(finding.saving, context->times.weights[RBL_TIME_CATEGORY_GVL]);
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

/* One finding for all the threads of a server. It saves only the waits that no other finding has. */
void rbl_rule_shared_gvl(rbl_rule_context *context) {
    int64_t waited = context->times.weights[RBL_TIME_CATEGORY_GVL];
    if (!(rbl_rule_spans_threads(context) || context->several_groups) ||
        !rbl_rule_is_notable(context, waited, context->times.work, GVL_SHARE)) {
        return;
    }
    rbl_gvl_rows rows = {0};
    int64_t blamed = 0;
    context->failed |= !rbl_gvl_blame(context->profile, RBL_EVERY_THREAD, &rows);
    rbl_gvl_row top = top_method(context, &rows, &blamed);
    if (!rbl_is_at_least(top.time, blamed, NOTABLE_SHARE)) top = (rbl_gvl_row){0};
    RBL_VEC_FREE(&rows);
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
        put_job(context, rbl_gvl_holder_labels(context->profile, top.waiter, top.holder));
        rbl_out_puts(context->page.out, " in ");
        spot = find_holder_line(context, top);
        if (spot.frame) rbl_finding_place(context, spot.frame);
        if (!spot.frame) rbl_page_mention(&context->page, top.function, 0);
    }
    rbl_finding_end(context, &spot,
                    sole ? "Make that work faster, or move it to another process: only one thread runs Ruby at a time."
                         : "Run fewer threads and more processes: only one thread runs Ruby at a time.");
}

/* Takes the waits that came through the app's heaviest line, or without an app those of the heaviest line. */
static rbl_spot take_wait(rbl_spot_search *search) {
    rbl_spot_mark_all(search);
    rbl_spot_keep_entry(search, rbl_spot_heaviest_entry(search));
    rbl_spot spot = rbl_spot_of(search);
    if (spot.frame && !spot.entry) {
        rbl_spot_keep_line(search, spot.frame);
        spot.weight = spot.line_weight;
    }
    rbl_spot_remove(search);
    return spot;
}

/* A fix at one place saves only the time that is spent there. */
static void put_wait(rbl_rule_context *context, rbl_finding finding, const char *what, const rbl_spot *spot) {
    finding.saving = spot->frame ? spot->weight : finding.part;
    rbl_finding_begin(context, finding);
    rbl_finding_subject(context, finding.thread);
    rbl_out_printf(context->page.out, " spent %s, %s of its time, %s", rbl_format_time(finding.part).text,
                   rbl_format_percent(finding.part, finding.whole).text, what);
    if (!spot->frame) return;
    rbl_out_printf(context->page.out, "; %s of that was in ", rbl_format_percent(spot->line_weight, finding.part).text);
    rbl_finding_call(context, spot);
}

/* Finds a thread other than the subject that waited long for a mutex. Queue waits are normal in a pool, so they do not
 * count. */
static rbl_finding find_mutex_waiter(const rbl_rule_context *context) {
    rbl_finding worst = {.kind = RBL_FINDING_LOCK_WAIT};
    for (uint32_t i = 0;
         !context->chosen && context->scope.kind != RBL_SCOPE_REQUESTS && i < context->profile->threads.len; i++) {
        const rbl_thread *thread = thread_at(context, i);
        if (!rbl_is_at_least(thread->states[RBL_STATE_IDLE], context->profile->duration, NOTABLE_SHARE)) continue;
        rbl_thread_breakdown times = rbl_thread_breakdown_of(&context->breakdown, i);
        int64_t waited = times.weights[RBL_TIME_CATEGORY_MUTEX];
        if (waited <= worst.part || !rbl_rule_is_notable(context, waited, times.work, LOCK_SHARE) ||
            !rbl_is_at_least(waited, context->profile->duration, NOTABLE_SHARE)) {
            continue;
        }
        worst = (rbl_finding){.kind = worst.kind, .thread = thread, .part = waited, .whole = times.work};
    }
    return worst;
}

typedef struct {
    const rbl_rule_context *context;
    const rbl_spot *spot;
    bool scoped; /* only the scope's samples count */
} lock_site;

static bool is_at_site(const void *argument, const rbl_sample *sample) {
    const lock_site *site = argument;
    const rbl_rule_context *context = site->context;
    rbl_frame_id app = context->breakdown.app_frames.stacks.items[rbl_whole_stack(context->profile, sample)].app;
    return app == site->spot->entry &&
           (!site->scoped || rbl_scope_has(context->profile, &context->scope, sample->thread, sample->request));
}

/* False if no holder was recorded for a fair part of the wait at `spot`. */
static bool put_lock_holder(rbl_rule_context *context, uint32_t waiter, const rbl_spot *spot) {
    rbl_out *out = context->page.out;
    rbl_lock_holder holder;
    lock_site site = {context, spot, waiter == context->subject};
    if (site.scoped && context->scope.kind != RBL_SCOPE_THREAD) waiter = RBL_EVERY_THREAD;
    context->failed |= !rbl_lock_holder_find(&context->breakdown, waiter, is_at_site, &site, &holder);
    if (!holder.thread || !rbl_is_at_least(holder.known, spot->weight, NOTABLE_SHARE)) return false;
    rbl_out_puts(out, "; ");
    rbl_page_thread(&context->page, holder.thread);
    if (!rbl_lock_holder_is_sole(&holder))
        rbl_out_printf(out, " and %zu more thread%s", holder.threads - 1, rbl_plural((int64_t)holder.threads - 1));
    rbl_out_puts(out, " held it");
    if (!holder.sample) return true;
    put_job(context, holder.sample->labels);
    rbl_out_puts(out, ", most in ");
    rbl_finding_call(context, &(rbl_spot){.frame = holder.frame, .callee = holder.callee, .callee_weight = 1});
    return true;
}

void rbl_rule_locks(rbl_rule_context *context) {
    if (!rbl_rule_knows_states(context) || context->profile->mode != RBL_MODE_WALL) return;
    const int64_t *weights = context->times.weights;
    int64_t for_others = weights[RBL_TIME_CATEGORY_SIGNAL] + weights[RBL_TIME_CATEGORY_JOIN];
    rbl_finding finding = {.kind = RBL_FINDING_LOCK_WAIT, .thread = thread_at(context, context->subject)};
    bool mutex = weights[RBL_TIME_CATEGORY_MUTEX] >= for_others;
    finding.part = mutex ? weights[RBL_TIME_CATEGORY_MUTEX] : for_others;
    finding.whole = context->times.work;
    if (!rbl_rule_is_notable(context, finding.part, finding.whole, LOCK_SHARE)) {
        finding = find_mutex_waiter(context);
        mutex = true;
    }
    if (!finding.thread) return;
    uint32_t index = (uint32_t)(finding.thread - context->profile->threads.items);
    unsigned categories =
        mutex ? 1U << RBL_TIME_CATEGORY_MUTEX : 1U << RBL_TIME_CATEGORY_SIGNAL | 1U << RBL_TIME_CATEGORY_JOIN;
    if (!rbl_rule_weigh(context, &context->scratch, index, categories)) return;
    rbl_spot spot = take_wait(&context->scratch);
    put_wait(context, finding, mutex ? "waiting for a lock" : "waiting for another thread", &spot);
    bool held = mutex && put_lock_holder(context, index, &spot);
    rbl_finding_end(context, &spot,
                    held    ? "Do less while the lock is held."
                    : mutex ? "Do less while the lock is held; the other threads' stacks show who holds it."
                            : "Look at the threads that it waits for; if that is a pool, it may be too small.");
}

static void put_io(rbl_rule_context *context, rbl_finding finding, rbl_spot spot) {
    bool wall = context->profile->mode == RBL_MODE_WALL;
    bool coarse = rbl_profile_has_attribute(context->profile, "states", "coarse");
    put_wait(context, finding,
             !wall    ? "off the CPU: asleep, or waiting for I/O or a lock"
             : coarse ? "asleep, waiting for I/O, or in C without the GVL"
                      : "asleep or waiting for I/O",
             &spot);
    bool sleeps = spot.callee && rbl_text_ends(rbl_name_of(&context->profile->tables, spot.callee), "sleep");
    rbl_finding_end(context, &spot,
                    !wall    ? "Record in wall mode to see where it waits."
                    : sleeps ? "Faster Ruby will not help: sleep less, or wait for the event itself."
                             : "Faster Ruby will not help: make fewer calls, batch them, or make them at once.");
}

/* In cpu mode the states are known, but no stack of an idle thread is. */
void rbl_rule_io(rbl_rule_context *context) {
    if (!rbl_rule_knows_states(context)) return;
    bool wall = context->profile->mode == RBL_MODE_WALL;
    if (!wall && rbl_rule_spans_threads(context)) return;
    rbl_finding finding = {.kind = RBL_FINDING_IO_WAIT, .thread = thread_at(context, context->subject)};
    finding.part = wall ? context->times.weights[RBL_TIME_CATEGORY_IO] : finding.thread->states[RBL_STATE_IDLE];
    finding.whole = wall ? context->times.work : rbl_thread_time(finding.thread);
    if (!rbl_rule_is_notable(context, finding.part, finding.whole, IO_SHARE)) return;
    if (!rbl_rule_weigh(context, &context->scratch, context->subject, 1U << RBL_TIME_CATEGORY_IO)) return;
    put_io(context, finding, take_wait(&context->scratch));
    rbl_spot next = take_wait(&context->scratch);
    if (rbl_rule_is_notable(context, next.weight, finding.whole, NOTABLE_SHARE)) put_io(context, finding, next);
}
