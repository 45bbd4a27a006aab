/* The macOS form of os.h: on macOS itself, and elsewhere against test/darwin. */
#undef RBL_DARWIN
#undef RBL_PORTABLE
#define RBL_PORTABLE
#define RBL_DARWIN 1

// NOLINTBEGIN(bugprone-suspicious-include)
#include "base/fault_guard.c"
#include "base/os.c"
#include "base/os_darwin.c"
// NOLINTEND(bugprone-suspicious-include)

#include "support/check.h"

#include <stdlib.h>

#define WORK (30 * RBL_MS)

/* Darwin keeps a thread off its alternate stack until a handler has returned. Linux does that with this flag. */
#ifdef __APPLE__
#define UNTIL_RETURN 0
#else
#define UNTIL_RETURN INT32_MIN /* SS_AUTODISARM */
#endif

static _Atomic enum { STARTING, BUSY, MAY_REST, MAY_END } stage;

static void pause_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = RBL_MS}, NULL);
}

static int64_t own_cpu_time(void) {
    clockid_t clock = 0;
    uint32_t tid = 0;
    return rbl_os_cpu_clock(pthread_self(), &clock, &tid) ? rbl_os_cpu_time(clock) : -1;
}

static void *work_then_rest(void *used) {
    rbl_os_prepare_thread("worker");
    while (own_cpu_time() < WORK) continue;
    for (stage = BUSY; stage == BUSY;) continue;
    *(_Atomic int64_t *)used = own_cpu_time();
    while (stage != MAY_END) pause_briefly();
    return NULL;
}

static void another_threads_cpu_time_is_read(void) {
    _Atomic int64_t used = 0;
    pthread_t thread = {0};
    clockid_t clock = 0;
    uint32_t tid = 0;
    if (!CHECK_INT(rbl_os_start_thread(&thread, work_then_rest, (void *)&used, 1 << 18), 0)) return;
    CHECK(rbl_os_cpu_clock(thread, &clock, &tid) && tid != 0);
    while (stage != BUSY) pause_briefly();
    CHECK(rbl_os_cpu_time(clock) >= WORK - 2 * RBL_US);
    stage = MAY_REST;
    while (!used || rbl_os_cpu_time_lags(clock)) pause_briefly();
    CHECK(rbl_os_cpu_time(clock) >= used - 2 * RBL_US);
    CHECK(rbl_os_cpu_time(clock) < used + WORK);
    stage = MAY_END;
    pthread_join(thread, NULL);
}

static void touched_memory_is_resident_and_is_not_of_files(void) {
    enum { SIZE = 32 << 20 };
    int64_t all[2] = {0};
    int64_t of_files[2] = {0};
    void *pages = rbl_os_pages(SIZE);
    if (!CHECK(pages && rbl_os_resident_size(&all[0], &of_files[0]))) return;
    memset(pages, 1, SIZE);
    CHECK(rbl_os_resident_size(&all[1], &of_files[1]));
    CHECK(all[1] - all[0] > SIZE / 2 && of_files[1] - of_files[0] < SIZE / 2);
    rbl_os_pages_free(pages, SIZE);
}

static bool covers(void *address, uint64_t start, uint64_t end) {
    CHECK_INT(start % sizeof(void *), 0);
    return start <= (uintptr_t)address && (uintptr_t)address < end;
}

static void static_variables_are_found_by_their_kind(void) {
    static int64_t initialized = 7;
    static int64_t zeroed;
    uintptr_t code = (uintptr_t)covers;
    CHECK(rbl_os_search_data(code, false, covers, &initialized));
    CHECK(rbl_os_search_data(code, true, covers, &zeroed));
    CHECK(!rbl_os_search_data(code, true, covers, &initialized));
    CHECK(!rbl_os_search_data(code, false, covers, &zeroed));
    CHECK(!rbl_os_search_data(code, false, covers, (void *)code)); // NOLINT(performance-no-int-to-ptr)
}

__attribute__((no_sanitize("address"))) static bool touch(void *address) {
    return *(volatile char *)address == 0;
}

static bool fault_with_the_code_of_kill(void *number) {
    return kill(getpid(), *(int *)number) == 0;
}

static void a_fault_leaves_the_mask_and_the_alternate_stack_as_they_were(void) {
    static char room[1 << 17];
    stack_t stack = {.ss_sp = room, .ss_size = sizeof room, .ss_flags = UNTIL_RETURN};
    if (sigaltstack(&stack, NULL) != 0) stack.ss_flags = 0; /* qemu has no such flag */
    CHECK_INT(sigaltstack(&stack, NULL), 0);
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    rbl_guard_install();
    for (int i = 0; i < 3; i++) {
        CHECK(!rbl_guarded(touch, page));
        CHECK(!rbl_guarded(fault_with_the_code_of_kill, &(int){SIGSEGV}));
        CHECK(!rbl_guarded(fault_with_the_code_of_kill, &(int){SIGBUS}));
    }
    CHECK(rbl_guarded(touch, &(char){0}));
    rbl_guard_remove();
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGSEGV) && !sigismember(&mask, SIGBUS));
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == room && !(stack.ss_flags & (SS_ONSTACK | SS_DISABLE)));
}

static void a_stopped_child_has_not_exited(void) {
    pid_t child = fork();
    if (child == 0) _exit(raise(SIGSTOP) == 0 ? 7 : 1);
    siginfo_t ended;
    CHECK_INT(waitid(P_PID, (id_t)child, &ended, WSTOPPED | WNOWAIT), 0);
    CHECK(!rbl_os_await_exit(child, false, &ended));
    kill(child, SIGCONT);
    CHECK(rbl_os_await_exit(child, true, &ended));
    CHECK(ended.si_code == CLD_EXITED && ended.si_status == 7);
    CHECK_INT(waitpid(child, NULL, 0), child);
}

int main(void) {
    RUN(a_fault_leaves_the_mask_and_the_alternate_stack_as_they_were);
    RUN(a_stopped_child_has_not_exited);
    RUN(another_threads_cpu_time_is_read);
    RUN(touched_memory_is_resident_and_is_not_of_files);
    RUN(static_variables_are_found_by_their_kind);
    return check_summary();
}
