/* Whether a thread has run is known at the next poll, from its counters or from the log of its context switches. */
#include "base/clock.h"
#include "remote/os_threads.h"
#include "support/check.h"

#include <sys/wait.h>
#include <unistd.h>

enum { IDLE_POLLS = 50, WAKES = 600 };

static bool has_moved(rbl_tasks *tasks) {
    rbl_tasks_poll(tasks, 1);
    return rbl_task_has_moved(tasks, tasks->all.items[0]);
}

/* /proc/PID/task/TID/syscall can be read only once the thread is off its CPU. */
static void await_sleep(const rbl_target *target) {
    rbl_syscall_state call;
    while (!rbl_proc_syscall(target->directory, target->pid, &call)) usleep(100);
}

/* Two pipes and no socket pair, since reading from a socket wakes its sleeping peer. */
static void check_wakes(size_t logs) {
    int down[2] = {-1, -1};
    int up[2] = {-1, -1};
    char byte = 0;
    if (!CHECK(pipe(down) == 0 && pipe(up) == 0)) return;
    rbl_target *target = calloc(1, sizeof *target);
    target->pid = fork();
    if (target->pid == 0) {
        close(down[1]);
        while (write(up[1], &byte, 1) == 1 && read(down[0], &byte, 1) == 1) continue;
        _exit(0);
    }
    target->directory = rbl_proc_open(target->pid);
    rbl_tasks tasks = {.most_logs = logs};
    CHECK(read(up[0], &byte, 1) == 1);
    await_sleep(target);
    CHECK(rbl_tasks_open(&tasks, target));
    for (int i = 0; i < IDLE_POLLS; i++) CHECK(!has_moved(&tasks));
    if (logs && !tasks.logs) check_skip("perf events are not allowed here");
    for (int i = 0; i < WAKES && !tasks.no_schedstat; i++) {
        CHECK(write(down[1], &byte, 1) == 1 && read(up[0], &byte, 1) == 1);
        await_sleep(target);
        CHECK(!rbl_tasks_are_logged_idle(&tasks));
        CHECK(has_moved(&tasks));
        CHECK(!has_moved(&tasks));
        CHECK(rbl_tasks_are_logged_idle(&tasks) == (tasks.logs == 1));
    }
    for (int end = 0; end < 2; end++) close(down[end]), close(up[end]);
    waitpid(target->pid, NULL, 0);
    CHECK(has_moved(&tasks) && tasks.all.items[0]->gone);
    rbl_tasks_free(&tasks);
    close(target->directory);
    free(target);
}

static void counters_show_each_wake_and_the_exit(void) {
    check_wakes(0);
}

static void so_does_a_log(void) {
    check_wakes(1);
}

int main(void) {
    RUN(counters_show_each_wake_and_the_exit);
    RUN(so_does_a_log);
    return check_summary();
}
