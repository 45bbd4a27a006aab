/* Which OS thread a Ruby thread is on. */
#include "remote/thread_table.h"
#include "support/check.h"

enum { TID = 4321 };

/* Returns the thread's tid after its struct has been overwritten, as freed memory may be. */
static pid_t tid_after_overwriting(bool is_main) {
    static rbl_target target = {.layout = {.th_native = -1, .th_ractor = -1, .native_pthread = RBL_WORD},
                                .tid_offset = sizeof(uint32_t)};
    const uint32_t pthread[] = {0, TID};
    const uint32_t other[] = {0, 0};
    uint64_t words[] = {0, (uintptr_t)pthread};
    target.vm = (rbl_vm){.layout = &target.layout, .address = (uintptr_t)words};
    rbl_remote_thread thread = {.where = {.thread = (uintptr_t)words}, .main = is_main};
    rbl_remote_thread_identify(&thread, &target, NULL, false);
    CHECK_INT(thread.inner, TID);
    words[1] = (uintptr_t)other;
    rbl_remote_thread_identify(&thread, &target, NULL, false);
    return thread.inner;
}

static void only_the_main_thread_keeps_its_tid(void) {
    CHECK_INT(tid_after_overwriting(true), TID);
    CHECK_INT(tid_after_overwriting(false), 0);
}

int main(void) {
    RUN(only_the_main_thread_keeps_its_tid);
    return check_summary();
}
