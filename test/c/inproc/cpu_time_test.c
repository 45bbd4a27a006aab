/* CPU time from a clock that stands still while its thread runs, as on macOS. */
#include "base/os.h"
#include "support/check.h"

static struct {
    int64_t reading;
    bool lags;
} cpu_clock;

#define rbl_os_cpu_time(clock) cpu_clock.reading
#define rbl_os_cpu_time_lags(clock) cpu_clock.lags
#include "inproc/cpu_time.c" // NOLINT(bugprone-suspicious-include): it is built only into the extension

rbl_engine_state rbl_engine;

static rbl_inproc_thread subject;

static void begin(void) {
    subject =
        (rbl_inproc_thread){.target = &subject.own_target, .cpu_time = {.has_clock = true, .reading = RBL_SECOND}};
    subject.own_target.thread = &subject;
}

/* The thread has spent `wall` more in this state, and its clock says that it has used `cpu` in all. */
static void pass(rbl_gvl_state gvl_state, int64_t wall, int64_t cpu, bool lags) {
    subject.cpu_time.unread[gvl_state] += wall;
    cpu_clock.reading = RBL_SECOND + cpu;
    cpu_clock.lags = lags;
    rbl_cpu_time_read(&subject);
}

static void time_that_is_counted_late_is_not_charged_to_a_wait(void) {
    begin();
    for (int i = 0; i < 5; i++) pass(RBL_GVL_HELD, RBL_MS, -RBL_US, true);
    pass(RBL_GVL_RELEASED, 20 * RBL_MS, 5 * RBL_MS, false);
    CHECK_INT(subject.cpu_time.cpu[RBL_GVL_HELD], 5 * RBL_MS);
    CHECK_INT(subject.cpu_time.cpu[RBL_GVL_RELEASED], 0);
}

static void a_preempted_thread_gets_at_most_one_quantum_and_pays_it_back(void) {
    begin();
    for (int i = 0; i < 100; i++) pass(RBL_GVL_HELD, RBL_MS, 0, true);
    CHECK_INT(subject.cpu_time.total, RBL_OS_CPU_TIME_LAG);
    pass(RBL_GVL_HELD, 30 * RBL_MS, 30 * RBL_MS, false);
    CHECK_INT(subject.cpu_time.total, 30 * RBL_MS);
}

static void an_exact_clock_is_believed(void) {
    begin();
    pass(RBL_GVL_HELD, 5 * RBL_MS, RBL_MS, false);
    CHECK_INT(subject.cpu_time.total, RBL_MS);
}

int main(void) {
    RUN(time_that_is_counted_late_is_not_charged_to_a_wait);
    RUN(a_preempted_thread_gets_at_most_one_quantum_and_pays_it_back);
    RUN(an_exact_clock_is_believed);
    return check_summary();
}
