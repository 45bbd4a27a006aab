/* The in-process engine's accounts of a thread's time, with no Ruby: slices are read straight from the ring. */
// NOLINTBEGIN(bugprone-suspicious-include): these are built only into the extension
#include "inproc/cpu_time.c"
#include "inproc/gvl_waits.c"
#include "inproc/time_accounting.c"
// NOLINTEND(bugprone-suspicious-include)
#include "support/check.h"

#define START RBL_SECOND

enum { RING_SIZE = 1 << 12, MAX_SLICES = 64 };

rbl_engine_state rbl_engine;

static _Alignas(8) uint8_t ring_bytes[RING_SIZE];
static rbl_inproc_thread subject;
static rbl_slice_message slices[MAX_SLICES];

static int64_t at(int64_t microseconds) {
    return START + microseconds * RBL_US;
}

static void new_thread(rbl_inproc_thread *thread, uint32_t id, rbl_gvl_state gvl_state) {
    *thread =
        (rbl_inproc_thread){.id = id, .ractor = 1, .gvl_state = (uint8_t)gvl_state, .last_activity = RBL_ACTIVITIES};
    thread->since = thread->accounted = thread->waits.charged = START;
}

static void begin(void) {
    static const rbl_layout layout;
    memset(ring_bytes, 0, sizeof ring_bytes);
    rbl_engine = (rbl_engine_state){.grid = START, .interval = RBL_MS, .hooks = true, .ticked = INT64_MAX};
    rbl_engine.vm.layout = &layout;
    rbl_engine.ring = (rbl_ring){.bytes = ring_bytes, .size = RING_SIZE};
    rbl_gvl_waits_reset();
    new_thread(&subject, 1, RBL_GVL_HELD);
}

static size_t take_slices(void) {
    size_t count = 0;
    for (const rbl_slice_message *slice = NULL; (slice = rbl_ring_peek(&rbl_engine.ring));
         rbl_ring_pop(&rbl_engine.ring)) {
        if (count < MAX_SLICES) slices[count++] = *slice;
    }
    rbl_ring_rewind(&rbl_engine.ring);
    return count;
}

static void check_slice(size_t index, int64_t from, int64_t to, rbl_loss_reason loss, bool has_stack) {
    CHECK_INT(slices[index].start, at(from));
    CHECK_INT(slices[index].end, at(to));
    CHECK_INT(slices[index].head.loss, loss);
    CHECK_INT(slices[index].head.has_stack, has_stack);
}

static void tick(int64_t microseconds, bool unchanged) {
    rbl_account_add_tick(&subject, RBL_ACTIVITY_RUBY, at(microseconds), unchanged);
    rbl_account_emit(&subject, RBL_LOSS_NONE);
}

static void a_short_delay_goes_to_the_next_stack_and_a_long_one_to_lost(void) {
    begin();
    tick(1000, false);
    tick(4000, false);
    tick(50000, false);
    tick(90000, true);
    if (!CHECK_INT(take_slices(), 7)) return;
    check_slice(0, 0, 1000, RBL_LOSS_NONE, true);
    check_slice(1, 1000, 3000, RBL_LOSS_LATE, true);
    check_slice(2, 3000, 4000, RBL_LOSS_NONE, true);
    check_slice(3, 4000, 49000, RBL_LOSS_LATE, false);
    check_slice(4, 49000, 50000, RBL_LOSS_NONE, true);
    check_slice(5, 50000, 89000, RBL_LOSS_LATE, true);
    check_slice(6, 89000, 90000, RBL_LOSS_NONE, true);
}

static void ticks_that_were_not_taken_before_a_wait_are_not_charged_to_it(void) {
    begin();
    tick(1000, false);
    rbl_account_add_release(&subject, at(4100));
    rbl_account_emit(&subject, RBL_LOSS_NONE);
    if (!CHECK_INT(take_slices(), 3)) return;
    check_slice(1, 1000, 3000, RBL_LOSS_LATE, false);
    check_slice(2, 3000, 4000, RBL_LOSS_NONE, true);
}

static void a_tail_continues_the_last_sample_only_if_that_is_recent(void) {
    begin();
    tick(1000, false);
    rbl_account_emit_tail(&subject, at(1700));
    rbl_account_emit_tail(&subject, at(9000));
    if (!CHECK_INT(take_slices(), 3)) return;
    check_slice(1, 1000, 1700, RBL_LOSS_NONE, true);
    check_slice(2, 1700, 9000, RBL_LOSS_UNSEEN, false);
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

/* As the GVL hooks do it, beside a stopwatch. The ring is now and then too full for a slice. */
static void any_history_is_covered_once_and_counted_exactly(void) {
    uint64_t seed = 11;
    int64_t truth[RBL_GVL_STATES] = {0};
    int64_t counted[RBL_GVL_STATES] = {0};
    int64_t sampled[RBL_GVL_STATES] = {0};
    int64_t now = START;
    int64_t reached = START;
    int64_t gaps = 0;
    begin();
    for (int step = 1; step <= 20000; step++) {
        rbl_gvl_state gvl_state = (rbl_gvl_state)subject.gvl_state;
        int64_t length = 1 + check_below(&seed, (gvl_state + 1) * RBL_MS);
        truth[gvl_state] += length;
        now += length;
        rbl_account_add(&subject, (rbl_activity)gvl_state, step == 20000 ? now : rbl_tick_taken(now));
        rbl_account_set_state(&subject, (rbl_gvl_state)check_below(&seed, RBL_GVL_STATES), now);
        if (step % 3 == 0 || step == 20000) rbl_account_emit(&subject, RBL_LOSS_NONE);
        if (step > 10000 && step < 10200) continue;
        for (size_t i = 0, count = take_slices(); i < count; i++) {
            if (slices[i].start < reached || slices[i].end <= slices[i].start) CHECK(false);
            gaps += slices[i].start > reached;
            reached = slices[i].end;
            sampled[slices[i].head.activity] += slices[i].end - slices[i].start;
            for (size_t kind = 0; kind < RBL_GVL_STATES; kind++) counted[kind] += slices[i].counted[kind];
        }
    }
    CHECK_INT(reached, now);
    CHECK_INT(gaps, 1);
    for (size_t kind = 0; kind < RBL_GVL_STATES; kind++) {
        CHECK_INT(counted[kind], truth[kind]);
        CHECK(llabs(sampled[kind] - truth[kind]) < truth[kind] / 25);
    }
}

static void cpu_time_goes_first_to_holding_the_gvl(void) {
    rbl_cpu_time cpu_time = {.unread = {[RBL_GVL_HELD] = 2 * RBL_MS, [RBL_GVL_RELEASED] = 8 * RBL_MS}};
    split_reading(&cpu_time, 6 * RBL_MS);
    CHECK_INT(rbl_cpu_time_charge(&cpu_time, RBL_GVL_HELD, 2 * RBL_MS), 2 * RBL_MS);
    CHECK_INT(rbl_cpu_time_charge(&cpu_time, RBL_GVL_RELEASED, 8 * RBL_MS), 4 * RBL_MS);
    CHECK_INT(rbl_cpu_time_charge(&cpu_time, RBL_GVL_WAITING, RBL_MS), 0);
}

static void charged_cpu_time_adds_up_to_the_clock(void) {
    uint64_t seed = 5;
    rbl_cpu_time cpu_time = {0};
    int64_t clock = 0;
    int64_t charged = 0;
    for (int step = 0; step < 5000; step++) {
        cpu_time.unread[RBL_GVL_HELD] = 1 + check_below(&seed, 2 * RBL_MS);
        int64_t used = check_below(&seed, (uint64_t)cpu_time.unread[RBL_GVL_HELD]);
        clock += used;
        split_reading(&cpu_time, used);
        charged += rbl_cpu_time_charge(&cpu_time, RBL_GVL_HELD, RBL_MS);
    }
    CHECK_INT(charged + cpu_time.unsampled, clock);
    CHECK(llabs(cpu_time.unsampled) < 10 * RBL_MS);
}

/* A poll every 250 us sees runs of up to 2 ms, each followed by a wait that costs the kernel `cost`. Returns the mean
 * CPU time that a wait is charged. */
static int64_t charge_polled_waits(int64_t cost) {
    enum { WAITS = 2000, INTERVAL = 250 * RBL_US };
    uint64_t seed = 7;
    rbl_cpu_time cpu_time = {0};
    int64_t clock = 0;
    int64_t running = 0;
    int64_t waiting = 0;
    for (int wait = 0; wait < WAITS; wait++) {
        int64_t run = check_below(&seed, 2 * RBL_MS);
        int64_t sampled = (run + check_below(&seed, INTERVAL)) / INTERVAL * INTERVAL;
        clock += run + cost;
        cpu_time.unread[RBL_GVL_HELD] = sampled + INTERVAL;
        split_reading(&cpu_time, run + cost);
        running += rbl_cpu_time_charge(&cpu_time, RBL_GVL_HELD, sampled);
        rbl_cpu_time_begin_wait(&cpu_time, false, INTERVAL, INTERVAL);
        waiting += rbl_cpu_time_charge(&cpu_time, RBL_GVL_RELEASED, INTERVAL);
    }
    CHECK(llabs(running + waiting + cpu_time.unsampled + cpu_time.cpu[RBL_GVL_HELD] - clock) <= WAITS);
    return waiting / WAITS;
}

static void a_polled_wait_gets_the_cpu_time_that_it_costs(void) {
    CHECK(charge_polled_waits(0) < 2 * RBL_US);
    CHECK(llabs(charge_polled_waits(60 * RBL_US) - 60 * RBL_US) < 10 * RBL_US);
    CHECK(charge_polled_waits(RBL_MS) <= MAX_WAIT_COST);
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
    for (uint32_t i = 0; i < 2; i++) new_thread(&holders[i], 2 + i, RBL_GVL_RELEASED);
    for (int wait = 0; wait < waits; wait++) {
        rbl_account_set_state(&subject, RBL_GVL_WAITING, now);
        for (int turn = 0; turn < 2 * rounds; turn++) {
            rbl_gvl_waits_begin_hold(&holders[turn % 2], now);
            rbl_account_set_state(&holders[turn % 2], RBL_GVL_HELD, now);
            now += (turn % 2 ? 10 : 30) * RBL_US;
            rbl_account_set_state(&holders[turn % 2], RBL_GVL_RELEASED, now);
        }
        rbl_gvl_waits_begin_hold(&subject, now);
        rbl_gvl_waits_charge(&subject, now);
        rbl_account_set_state(&subject, RBL_GVL_HELD, now);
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
    RUN(ticks_that_were_not_taken_before_a_wait_are_not_charged_to_it);
    RUN(a_tail_continues_the_last_sample_only_if_that_is_recent);
    RUN(a_tick_counts_from_when_the_worker_takes_it);
    RUN(any_history_is_covered_once_and_counted_exactly);
    RUN(cpu_time_goes_first_to_holding_the_gvl);
    RUN(charged_cpu_time_adds_up_to_the_clock);
    RUN(a_polled_wait_gets_the_cpu_time_that_it_costs);
    RUN(a_short_wait_is_charged_exactly);
    RUN(long_waits_are_charged_rightly_on_average);
    return check_summary();
}
