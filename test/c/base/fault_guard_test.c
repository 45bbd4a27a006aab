/* Faults inside guarded work, and outside it. */
#include "base/fault_guard.h"
#include "support/check.h"

#include <signal.h>
#include <sys/mman.h>

enum { PAGE = 1 << 16 };

static volatile char *page;
static volatile sig_atomic_t passed_on;

static bool touch(void *unused) {
    (void)unused;
    return *page == 0;
}

static bool survive_an_inner_fault(void *unused) {
    return !rbl_guarded(touch, unused);
}

/* As the GC's read barrier does. */
static void unprotect(int number) {
    (void)number;
    passed_on++;
    mprotect((void *)page, PAGE, PROT_READ); // NOLINT(bugprone-signal-handler,cert-sig30-c)
}

static void a_fault_ends_only_the_innermost_work(void) {
    for (int i = 0; i < 200; i++) CHECK(!rbl_guarded(touch, NULL));
    CHECK(rbl_guarded(survive_an_inner_fault, NULL));
    CHECK_INT(passed_on, 0);
}

static void other_faults_reach_the_handler_from_before(void) {
    CHECK(touch(NULL));
    CHECK_INT(passed_on, 1);
    CHECK(rbl_guarded(touch, NULL));
    rbl_guard_remove();
    struct sigaction current;
    sigaction(SIGSEGV, NULL, &current);
    CHECK(current.sa_handler == unprotect);
}

int main(void) {
    page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    struct sigaction action = {.sa_handler = unprotect};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL); /* as macOS reports a protected page */
    rbl_guard_install();
    RUN(a_fault_ends_only_the_innermost_work);
    RUN(other_faults_reach_the_handler_from_before);
    return check_summary();
}
