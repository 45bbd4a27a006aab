/* The findings about waiting for a lock, another thread, or I/O. */
#include "analysis/lock_holders.h"
#include "base/text.h"
#include "report/finding_text.h"

/* In percent: of the thread's time at work, and for a thread other than the subject, of the recording's. */
enum { LOCK_SHARE = 25, IO_SHARE = 25, NOTABLE_SHARE = 20 };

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
        const rbl_thread *thread = rbl_rule_thread(context, i);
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
    rbl_frame_id app = context->breakdown.app_frames.stacks.items[rbl_whole_stack(sample)].app;
    return app == site->spot->entry &&
           (!site->scoped || rbl_scope_has(context->profile, &context->scope, sample->thread, sample->request));
}

/* False if no holder was recorded for at least NOTABLE_SHARE of the wait at `spot`. */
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
    rbl_finding_job(context, holder.sample->labels);
    rbl_out_puts(out, ", most in ");
    rbl_finding_call(context, &(rbl_spot){.frame = holder.frame, .callee = holder.callee, .callee_weight = 1});
    return true;
}

void rbl_rule_locks(rbl_rule_context *context) {
    if (!rbl_rule_knows_states(context) || context->profile->mode != RBL_MODE_WALL) return;
    const int64_t *weights = context->times.weights;
    int64_t for_others = weights[RBL_TIME_CATEGORY_SIGNAL] + weights[RBL_TIME_CATEGORY_JOIN];
    rbl_finding finding = {.kind = RBL_FINDING_LOCK_WAIT, .thread = rbl_rule_thread(context, context->subject)};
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
    rbl_finding finding = {.kind = RBL_FINDING_IO_WAIT, .thread = rbl_rule_thread(context, context->subject)};
    finding.part = wall ? context->times.weights[RBL_TIME_CATEGORY_IO] : finding.thread->states[RBL_STATE_IDLE];
    finding.whole = wall ? context->times.work : rbl_thread_time(finding.thread);
    if (!rbl_rule_is_notable(context, finding.part, finding.whole, IO_SHARE)) return;
    if (!rbl_rule_weigh(context, &context->scratch, context->subject, 1U << RBL_TIME_CATEGORY_IO)) return;
    put_io(context, finding, take_wait(&context->scratch));
    rbl_spot next = take_wait(&context->scratch);
    if (rbl_rule_is_notable(context, next.weight, finding.whole, NOTABLE_SHARE)) put_io(context, finding, next);
}
