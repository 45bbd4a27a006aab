#include "remote/slice_builder.h"

#include "base/clock.h"
#include "record/synthetic_frames.h"

#include <sys/utsname.h>
#include <unistd.h>

/* How long a thread that was asked to stop may wait for a CPU, before its ticks count as late. */
#define PATIENCE (250 * RBL_MS)

static void describe(rbl_ledger *ledger, rbl_buf *facts) {
    static const char *const SOURCES[] = {"table", "dwarf", "nearest"};
    rbl_target *target = ledger->target;
    const rbl_attach_options *options = &ledger->vantage->options;
    struct utsname host = {0};
    (void)uname(&host);
    rbl_put_fact(facts, "engine", options->probe ? "bpf" : "attach");
    rbl_put_fact(facts, "ruby", target->version);
    rbl_put_fact(facts, "host", host.nodename);
    rbl_put_fact(facts, "walker", "layout");
    rbl_put_fact(facts, "layout", SOURCES[target->layout_source]);
    rbl_put_fact(facts, "states", options->probe ? "switches" : "sampled");
    if (options->native) rbl_put_fact(facts, "native", rbl_native_name(options->native));
    if (options->nonblocking) rbl_put_fact(facts, "pauses", "none");
    if (rbl_target_caution(target)) rbl_put_fact(facts, "note", rbl_target_caution(target));
    if (options->rotation || options->max_overhead > 0) rbl_put_number(facts, "series", ledger->series);
    rbl_proc_title(target->directory, &target->title);
    rbl_put_fact(facts, "command", options->command ? options->command : rbl_buf_text(&target->title).bytes);
}

bool rbl_ledger_begin(rbl_ledger *ledger, int64_t start) {
    const rbl_vantage *vantage = ledger->vantage;
    rbl_buf facts = {0};
    rbl_proc_stat stat = {0};
    rbl_proc_stat_of(ledger->target->directory, &stat);
    int64_t epoch = rbl_clock_read(CLOCK_REALTIME) - (rbl_now() - start);
    uint64_t id = rbl_mix(rbl_mix((uint64_t)epoch) + ((uint64_t)getpid() << 32) + (uint64_t)ledger->target->pid);
    if (!ledger->series) ledger->series = id;
    describe(ledger, &facts);
    rbl_recorder_options options = {.origin = {.id = id,
                                               .epoch = epoch,
                                               .interval = vantage->options.interval,
                                               .mode = vantage->options.mode,
                                               .pid = (uint32_t)ledger->target->pid,
                                               .parent_pid = (uint32_t)stat.parent,
                                               .facts = rbl_buf_text(&facts),
                                               .metadata = vantage->options.metadata},
                                    .start = start,
                                    .grid = vantage->grid,
                                    .surveys = true,
                                    .patience =
                                        PATIENCE + (vantage->options.probe ? 2 * vantage->options.interval : 0)};
    rbl_recorder *recorder = facts.failed ? NULL : rbl_recorder_new(ledger->tables, vantage->sink, &options);
    rbl_buf_free(&facts);
    if (!recorder) return false;
    rbl_recorder_free(ledger->recorder);
    ledger->recorder = recorder;
    ledger->slots = 0;
    ledger->spare_slots.len = 0;
    return true;
}

void rbl_ledger_free(rbl_ledger *ledger) {
    rbl_recorder_free(ledger->recorder);
    RBL_VEC_FREE(&ledger->spare_slots);
}

void rbl_ledger_enrol(rbl_ledger *ledger, rbl_member *thread, int64_t since) {
    rbl_ids *spare = &ledger->spare_slots;
    thread->slot = spare->len ? spare->items[--spare->len] : ledger->slots++;
    thread->accounted = since;
    rbl_thread description = {.id = thread->id,
                              .tid = (uint32_t)thread->tid,
                              .ractor = thread->ractor,
                              .name = thread->name,
                              .main = thread->main};
    rbl_recorder_watch(ledger->recorder, thread->slot, &description);
}

void rbl_ledger_rename(rbl_ledger *ledger, const rbl_member *thread) {
    if (thread->accounted) rbl_recorder_rename(ledger->recorder, thread->slot, thread->name, (uint32_t)thread->tid);
}

static rbl_span span_of(const rbl_member *thread, const rbl_sight *sight, int64_t until) {
    rbl_span span = {.start = thread->accounted,
                     .end = until,
                     .stack = sight->stack,
                     .fiber = sight->fiber,
                     .standing = sight->standing,
                     .loss = sight->loss,
                     .gc = sight->gc};
    span.counted[span.standing] = until - span.start;
    return span;
}

static rbl_span span_until(const rbl_member *thread, int64_t until) {
    return span_of(thread, &thread->sight, until);
}

static void post(rbl_ledger *ledger, rbl_member *thread, const rbl_span *span) {
    if (span->stack || ledger->tables->failed) rbl_recorder_span(ledger->recorder, thread->slot, span);
    thread->accounted = span->end;
}

void rbl_ledger_extend(rbl_ledger *ledger, rbl_member *thread, int64_t until) {
    if (!thread->accounted || until <= thread->accounted || !thread->sight.stack) return;
    rbl_span span = span_until(thread, until);
    post(ledger, thread, &span);
}

void rbl_ledger_charge(rbl_ledger *ledger, rbl_member *thread, const rbl_sight *sight, int64_t until, int64_t cpu) {
    if (!thread->accounted || until <= thread->accounted) return;
    rbl_span span = span_of(thread, sight, until);
    span.cpu = rbl_clamp(cpu, 0, until - span.start);
    post(ledger, thread, &span);
}

/* In wall mode the recorder takes a thread's CPU time without the GVL to be its time in the native state. */
static void post_charged(rbl_ledger *ledger, rbl_member *thread, rbl_task *task, rbl_span span) {
    int64_t length = span.end - span.start;
    if (length <= 0) return;
    if (task && thread->on_cpu) {
        span.cpu = ledger->vantage->options.mode == RBL_MODE_CPU ? rbl_task_charge(task, length) : length;
    }
    if (task) {
        span.clock_cpu = task->unreported;
        task->unreported = 0;
    }
    post(ledger, thread, &span);
}

void rbl_ledger_sample(rbl_ledger *ledger, rbl_member *thread, rbl_task *task, int64_t first, int64_t last) {
    if (!thread->accounted) return;
    int64_t interval = ledger->vantage->options.interval;
    if (first - interval > thread->accounted) {
        rbl_span missed = span_until(thread, first - interval);
        missed.loss = RBL_LOSS_LATE;
        if (first - thread->accounted > rbl_tolerated_delay(interval)) {
            missed.stack = rbl_push_lost(ledger->tables, 0);
            missed.gc = false;
        }
        post_charged(ledger, thread, task, missed);
    }
    post_charged(ledger, thread, task, span_until(thread, last));
}

/* CPU time that no tick caught has no stack. */
void rbl_ledger_dismiss(rbl_ledger *ledger, rbl_member *thread, rbl_task *task, int64_t until) {
    const rbl_attach_options *options = &ledger->vantage->options;
    if (!thread->accounted) return;
    if (thread->sight.standing != RBL_HOLDING) rbl_ledger_extend(ledger, thread, until);
    if (task && options->mode == RBL_MODE_CPU) {
        rbl_span rest = {.start = thread->accounted, .end = thread->accounted, .clock_cpu = task->unreported};
        rest.cpu = task->debt >= options->interval ? task->debt : 0;
        rest.stack = rbl_push_lost(ledger->tables, 0);
        rest.loss = RBL_LOSS_UNSEEN;
        task->debt = task->unreported = 0;
        post(ledger, thread, &rest);
    }
    rbl_recorder_unwatch(ledger->recorder, thread->slot);
    (void)RBL_VEC_PUSH(&ledger->spare_slots, thread->slot);
}
