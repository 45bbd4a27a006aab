/* The in-process engine's accounts of a thread's time, with no Ruby: spans are read straight from the ring. */
// NOLINTBEGIN(bugprone-suspicious-include): these are built only into the extension
#include "inproc/cpu_time.c"
#include "inproc/gvl_waits.c"
#include "inproc/time_accounting.c"
// NOLINTEND(bugprone-suspicious-include)
#include "support/check.h"

#define START RBL_SECOND

enum { RING_SIZE = 1 << 12, MAX_SPANS = 64 };

rbl_engine_state rbl_engine;

static _Alignas(8) uint8_t ring_bytes[RING_SIZE];
static rbl_inproc_thread subject;
static rbl_span_message spans[MAX_SPANS];

static int64_t at(int64_t microseconds) {
    return START + microseconds * RBL_US;
}

static void new_thread(rbl_inproc_thread *thread, uint32_t id, rbl_standing standing) {
    *thread = (rbl_inproc_thread){.id = id, .ractor = 1, .standing = (uint8_t)standing, .last_doing = RBL_DOINGS};
    thread->since = thread->accounted = thread->waits.charged = START;
}

static void begin(void) {
    static const rbl_layout layout;
    memset(ring_bytes, 0, sizeof ring_bytes);
    rbl_engine = (rbl_engine_state){.grid = START, .interval = RBL_MS, .hooks = true, .ticked = INT64_MAX};
    rbl_engine.vm.layout = &layout;
    rbl_engine.ring = (rbl_ring){.bytes = ring_bytes, .size = RING_SIZE};
    rbl_turns_reset();
    new_thread(&subject, 1, RBL_HOLDING);
}

static size_t take_spans(void) {
    size_t count = 0;
    for (const rbl_span_message *span = NULL; (span = rbl_ring_peek(&rbl_engine.ring));
         rbl_ring_pop(&rbl_engine.ring)) {
        if (count < MAX_SPANS) spans[count++] = *span;
    }
    rbl_ring_rewind(&rbl_engine.ring);
    return count;
}

static void check_span(size_t index, int64_t from, int64_t to, rbl_loss_reason loss, bool has_stack) {
    CHECK_INT(spans[index].start, at(from));
    CHECK_INT(spans[index].end, at(to));
    CHECK_INT(spans[index].head.loss, loss);
    CHECK_INT(spans[index].head.has_stack, has_stack);
}

static void tick(int64_t microseconds, bool unchanged) {
    rbl_timeline_owe_tick(&subject, RBL_DOING_RUBY, at(microseconds), unchanged);
    rbl_timeline_pay(&subject, RBL_LOSS_NONE);
}

static void a_short_delay_goes_to_the_next_stack_and_a_long_one_to_lost(void) {
    begin();
    tick(1000, false);
    tick(4000, false);
    tick(50000, false);
    tick(90000, true);
    if (!CHECK_INT(take_spans(), 7)) return;
    check_span(0, 0, 1000, RBL_LOSS_NONE, true);
    check_span(1, 1000, 3000, RBL_LOSS_LATE, true);
    check_span(2, 3000, 4000, RBL_LOSS_NONE, true);
    check_span(3, 4000, 49000, RBL_LOSS_LATE, false);
    check_span(4, 49000, 50000, RBL_LOSS_NONE, true);
    check_span(5, 50000, 89000, RBL_LOSS_LATE, true);
    check_span(6, 89000, 90000, RBL_LOSS_NONE, true);
}

static void a_tail_continues_the_last_sample_only_if_that_is_recent(void) {
    begin();
    tick(1000, false);
    rbl_timeline_pay_tail(&subject, at(1700));
    rbl_timeline_pay_tail(&subject, at(9000));
    if (!CHECK_INT(take_spans(), 3)) return;
    check_span(1, 1000, 1700, RBL_LOSS_NONE, true);
    check_span(2, 1700, 9000, RBL_LOSS_UNSEEN, false);
}

static void a_tick_counts_from_when_the_worker_takes_it(void) {
    begin();
    CHECK_INT(rbl_tick_taken(at(5010)), at(5000));
    rbl_engine.ticked = at(4000);
    CHECK_INT(rbl_tick_taken(at(5010)), at(4000));
    CHECK_INT(rbl_tick_taken(at(5400)), at(5000));
    CHECK_INT(rbl_tick_taken(at(9010)), at(8000));
    rbl_engine.ticked = at(5000);
    CHECK_INT(rbl_tick_taken(at(5010)), at(5000));
}

/* As the GVL hooks do it, beside a stopwatch. The ring is now and then too full for a span. */
static void any_history_is_covered_once_and_counted_exactly(void) {
    uint64_t seed = 11;
    int64_t truth[RBL_STANDINGS] = {0};
    int64_t counted[RBL_STANDINGS] = {0};
    int64_t sampled[RBL_STANDINGS] = {0};
    int64_t now = START;
    int64_t reached = START;
    int64_t gaps = 0;
    begin();
    for (int step = 1; step <= 20000; step++) {
        rbl_standing standing = (rbl_standing)subject.standing;
        int64_t length = 1 + check_below(&seed, (standing + 1) * RBL_MS);
        truth[standing] += length;
        now += length;
        rbl_timeline_owe(&subject, (rbl_doing)standing, step == 20000 ? now : rbl_tick_taken(now));
        rbl_timeline_change(&subject, (rbl_standing)check_below(&seed, RBL_STANDINGS), now);
        if (step % 3 == 0 || step == 20000) rbl_timeline_pay(&subject, RBL_LOSS_NONE);
        if (step > 10000 && step < 10200) continue;
        for (size_t i = 0, count = take_spans(); i < count; i++) {
            if (spans[i].start < reached || spans[i].end <= spans[i].start) CHECK(false);
            gaps += spans[i].start > reached;
            reached = spans[i].end;
            sampled[spans[i].head.doing] += spans[i].end - spans[i].start;
            for (size_t kind = 0; kind < RBL_STANDINGS; kind++) counted[kind] += spans[i].counted[kind];
        }
    }
    CHECK_INT(reached, now);
    CHECK_INT(gaps, 1);
    for (size_t kind = 0; kind < RBL_STANDINGS; kind++) {
        CHECK_INT(counted[kind], truth[kind]);
        CHECK(llabs(sampled[kind] - truth[kind]) < truth[kind] / 25);
    }
}

static void cpu_time_goes_first_to_holding_the_gvl(void) {
    rbl_meter meter = {.unread = {[RBL_HOLDING] = 2 * RBL_MS, [RBL_AWAY] = 8 * RBL_MS}};
    bank(&meter, 6 * RBL_MS);
    CHECK_INT(rbl_meter_charge(&meter, RBL_HOLDING, 2 * RBL_MS), 2 * RBL_MS);
    CHECK_INT(rbl_meter_charge(&meter, RBL_AWAY, 8 * RBL_MS), 4 * RBL_MS);
    CHECK_INT(rbl_meter_charge(&meter, RBL_WANTING, RBL_MS), 0);
}

static void charged_cpu_time_adds_up_to_the_clock(void) {
    uint64_t seed = 5;
    rbl_meter meter = {0};
    int64_t clock = 0;
    int64_t charged = 0;
    for (int step = 0; step < 5000; step++) {
        meter.unread[RBL_HOLDING] = 1 + check_below(&seed, 2 * RBL_MS);
        int64_t used = check_below(&seed, (uint64_t)meter.unread[RBL_HOLDING]);
        clock += used;
        bank(&meter, used);
        charged += rbl_meter_charge(&meter, RBL_HOLDING, RBL_MS);
    }
    CHECK_INT(charged + meter.debt, clock);
    CHECK(llabs(meter.debt) < 10 * RBL_MS);
}

static int64_t waited_for(uint32_t holder) {
    for (size_t i = 0; i < subject.waits.count; i++) {
        if (subject.waits.holders[i] == holder) return subject.waits.times[i];
    }
    return 0;
}

/* Thread 2 holds the GVL for 30 us, then thread 3 for 10 us, and so on, while the subject waits. */
static void wait_through(int waits, int rounds) {
    static rbl_inproc_thread holders[2];
    begin();
    int64_t now = START;
    for (uint32_t i = 0; i < 2; i++) new_thread(&holders[i], 2 + i, RBL_AWAY);
    for (int wait = 0; wait < waits; wait++) {
        rbl_timeline_change(&subject, RBL_WANTING, now);
        for (int turn = 0; turn < 2 * rounds; turn++) {
            rbl_turns_begin(&holders[turn % 2], now);
            rbl_timeline_change(&holders[turn % 2], RBL_HOLDING, now);
            now += (turn % 2 ? 10 : 30) * RBL_US;
            rbl_timeline_change(&holders[turn % 2], RBL_AWAY, now);
        }
        rbl_turns_begin(&subject, now);
        rbl_turns_charge(&subject, now);
        rbl_timeline_change(&subject, RBL_HOLDING, now);
    }
}

static void a_short_wait_is_charged_exactly(void) {
    wait_through(1, 5);
    CHECK_INT(waited_for(2), 150 * RBL_US);
    CHECK_INT(waited_for(3), 50 * RBL_US);
}

static void long_waits_are_charged_rightly_on_average(void) {
    wait_through(1000, 200);
    CHECK(llabs(waited_for(2) - 6 * RBL_SECOND) < 200 * RBL_MS);
    CHECK_INT(waited_for(2) + waited_for(3), 8 * RBL_SECOND);
}

int main(void) {
    RUN(a_short_delay_goes_to_the_next_stack_and_a_long_one_to_lost);
    RUN(a_tail_continues_the_last_sample_only_if_that_is_recent);
    RUN(a_tick_counts_from_when_the_worker_takes_it);
    RUN(any_history_is_covered_once_and_counted_exactly);
    RUN(cpu_time_goes_first_to_holding_the_gvl);
    RUN(charged_cpu_time_adds_up_to_the_clock);
    RUN(a_short_wait_is_charged_exactly);
    RUN(long_waits_are_charged_rightly_on_average);
    return check_summary();
}
