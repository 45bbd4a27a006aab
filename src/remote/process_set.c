#include "remote/process_set.h"

#include "remote/process_open.h"
#include "remote/ruby_process_list.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* A process gets this long to start its VM, or after an exec to become a Ruby again. */
#define GRACE (2 * RBL_SECOND)
#define QUICKEST_RETRY RBL_MS
#define SLOWEST_RETRY (250 * RBL_MS)

/* The search for children reads a file for each thread, so it is limited to a share of the time. */
#define FOLLOWING_PERIOD (20 * RBL_MS)
#define IDLE_PERIOD (250 * RBL_MS)
#define CONTINUOUS_PERIOD (500 * RBL_MS)
#define SLOWEST_CONTINUOUS_RETRY (5 * RBL_SECOND)
enum {
    CONTINUOUS_BACKOFF = 500,
    SEEKING_BACKOFF = 10,
    FOLLOWING_BACKOFF = 100,
    IDLE_BACKOFF = 4000,
    MAX_TRACKED = 4096,
    MAX_NOTES = 1 << 16
};

void rbl_process_set_note(rbl_process_set *processes, const char *format, ...) {
    char line[2 * RBL_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (processes->notes.len < MAX_NOTES) rbl_buf_put(&processes->notes, line, strlen(line) + 1);
}

static rbl_tracked_process *find(const rbl_process_set *processes, pid_t pid) {
    for (size_t i = 0; i < processes->tracked.len; i++) {
        if (processes->tracked.items[i].pid == pid) return &processes->tracked.items[i];
    }
    return NULL;
}

static rbl_tracked_process *track(rbl_process_set *processes, pid_t pid) {
    if (processes->tracked.len >= MAX_TRACKED) return NULL;
    rbl_tracked_process tracked = {.pid = pid, .directory = rbl_proc_open(pid), .since = rbl_now()};
    if (tracked.directory < 0) return NULL;
    if (!RBL_VEC_PUSH(&processes->tracked, tracked)) return close(tracked.directory), NULL;
    processes->next_try = processes->searches = 0;
    return &processes->tracked.items[processes->tracked.len - 1];
}

static bool start_sampling(rbl_process_set *processes, rbl_tracked_process *tracked, rbl_target *target,
                           rbl_error *error) {
    tracked->sampler = rbl_process_sampler_new(target, processes->context, error);
    if (tracked->sampler && !processes->began) processes->began = rbl_now();
    return tracked->sampler;
}

rbl_status rbl_process_set_add(rbl_process_set *processes, pid_t pid, rbl_target *target, bool chosen,
                               rbl_error *error) {
    rbl_tracked_process *tracked = find(processes, pid);
    if (!tracked) tracked = track(processes, pid);
    if (!tracked || tracked->sampler) rbl_target_free(target);
    if (!tracked) return rbl_fail(error, RBL_IO, "process %ld has exited, or too many files are open.", (long)pid);
    tracked->named = true;
    tracked->chosen = chosen;
    return !target || tracked->sampler || start_sampling(processes, tracked, target, error) ? RBL_OK : RBL_IO;
}

static void track_chosen(rbl_process_set *processes) {
    const rbl_remote_options *options = &processes->context->options;
    rbl_ids pids = {0};
    options->choose(options->context, &pids);
    for (size_t i = 0; i < pids.len; i++) {
        rbl_tracked_process *tracked =
            find(processes, (pid_t)pids.items[i]) ? NULL : track(processes, (pid_t)pids.items[i]);
        if (tracked) tracked->chosen = true;
    }
    RBL_VEC_FREE(&pids);
}

/* A child has its pid a moment before its parent lists it, so the search is repeated once. */
static bool may_have_new_children(rbl_process_set *processes) {
    enum { SEARCHES = 2 };
    pid_t last_pid = rbl_proc_last_pid();
    if (!last_pid || last_pid != processes->last_pid) processes->searches = 0;
    processes->last_pid = last_pid;
    if (processes->searches == SEARCHES) return false;
    processes->searches++;
    return true;
}

/* Finds new processes. They join the end of the list, so one pass reaches all descendants. */
static void search(rbl_process_set *processes, int64_t now) {
    const rbl_remote_options *options = &processes->context->options;
    bool following = options->subprocesses;
    int64_t cpu = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    rbl_ids children = {0};
    processes->others |= options->continuous;
    if (options->choose) track_chosen(processes);
    bool wanted = (following || processes->seeking || !processes->others) && may_have_new_children(processes);
    for (size_t i = 0; wanted && i < processes->tracked.len; i++) {
        children.len = 0;
        rbl_proc_children(processes->tracked.items[i].directory, processes->tracked.items[i].pid, &children);
        for (size_t child = 0; child < children.len; child++) {
            pid_t pid = (pid_t)children.items[child];
            if (pid != getpid() && !find(processes, pid)) track(processes, pid);
        }
    }
    RBL_VEC_FREE(&children);
    /* CPU time, since one preemption would otherwise hide new processes for seconds. */
    int64_t cost = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu;
    int64_t backoff =
        following ? rbl_max(FOLLOWING_PERIOD, cost * FOLLOWING_BACKOFF) : rbl_max(IDLE_PERIOD, cost * IDLE_BACKOFF);
    if (options->continuous) backoff = rbl_max(CONTINUOUS_PERIOD, cost * CONTINUOUS_BACKOFF);
    if (processes->seeking) {
        int64_t waited = processes->tracked.len ? now - processes->tracked.items[0].since : 0;
        backoff =
            rbl_max(rbl_clamp(waited / SEEKING_BACKOFF, QUICKEST_RETRY, FOLLOWING_PERIOD), cost * SEEKING_BACKOFF);
    }
    processes->next_search = now + backoff;
}

static void try_to_read(rbl_process_set *processes, rbl_tracked_process *tracked, int64_t now) {
    bool in_grace = now - tracked->since < GRACE;
    rbl_target *target = NULL;
    rbl_error error;
    rbl_obstacle obstacle = rbl_target_open(tracked->pid, now - tracked->since < GRACE / 10, &target, &error);
    if (processes->seeking && (!obstacle || obstacle == RBL_OBSTACLE_NO_LAYOUT)) {
        tracked->chosen = true;
        processes->seeking = false;
    }
    if (!obstacle && !start_sampling(processes, tracked, target, &error)) {
        obstacle = rbl_proc_is_alive(tracked->directory) ? RBL_OBSTACLE_OTHER : RBL_OBSTACLE_ABSENT;
    }
    bool refused = obstacle == RBL_OBSTACLE_NO_LAYOUT || obstacle == RBL_OBSTACLE_OTHER ||
                   (obstacle == RBL_OBSTACLE_FORBIDDEN && rbl_seems_ruby(tracked->directory));
    if (refused) processes->last_refusal = error;
    if (refused && !in_grace && processes->began) rbl_process_set_note(processes, "%s", error.message);
    bool may_yet =
        processes->context->options.subprocesses || processes->context->options.continuous || processes->child;
    if (obstacle == RBL_OBSTACLE_NOT_RUBY && !in_grace && !may_yet) {
        rbl_process_set_note(processes, "process %ld is no longer Ruby, so its recording ends there.",
                             (long)tracked->pid);
    }
    tracked->given_up = obstacle && !in_grace && (refused || !may_yet);
}

static void retry_if_due(rbl_process_set *processes, rbl_tracked_process *tracked, int64_t now) {
    if (tracked->sampler || tracked->given_up) return;
    if (now >= tracked->next_try) {
        if (tracked->chosen || processes->seeking || processes->context->options.subprocesses) {
            try_to_read(processes, tracked, now);
        } else if (!processes->others) {
            processes->others = rbl_seems_ruby(tracked->directory);
        }
        bool continuous = processes->context->options.continuous;
        tracked->next_try =
            rbl_now() + (continuous ? rbl_clamp(now - tracked->since, SLOWEST_RETRY / 2, SLOWEST_CONTINUOUS_RETRY)
                                    : rbl_clamp((now - tracked->since) / 8, QUICKEST_RETRY, SLOWEST_RETRY));
    }
    processes->next_try = rbl_min(processes->next_try, tracked->next_try);
}

int64_t rbl_process_set_due(const rbl_process_set *processes) {
    return rbl_min(processes->next_search, processes->next_try);
}

void rbl_process_set_poll(rbl_process_set *processes) {
    int64_t now = rbl_now();
    if (now >= processes->next_search) search(processes, now);
    processes->next_try = INT64_MAX;
    size_t kept = 0;
    for (size_t i = 0; i < processes->tracked.len; i++) {
        rbl_tracked_process tracked = processes->tracked.items[i];
        if (!tracked.sampler && !rbl_proc_is_alive(tracked.directory)) {
            if (tracked.named && processes->context->options.note_exits)
                rbl_process_set_note(processes, "process %ld has exited.", (long)tracked.pid);
            close(tracked.directory);
            continue;
        }
        retry_if_due(processes, &tracked, now);
        if (tracked.given_up && tracked.pid == processes->child)
            processes->next_try = rbl_min(processes->next_try, now + SLOWEST_RETRY);
        processes->tracked.items[kept++] = tracked;
    }
    processes->tracked.len = kept;
}

void rbl_process_set_poll_soon(rbl_process_set *processes) {
    processes->next_search = processes->searches = 0;
    for (size_t i = 0; i < processes->tracked.len; i++) processes->tracked.items[i].next_try = 0;
}

void rbl_process_set_remove(rbl_process_set *processes, rbl_tracked_process *tracked) {
    rbl_process_sampler_free(tracked->sampler);
    tracked->sampler = NULL;
    tracked->since = rbl_now();
    tracked->next_try = processes->next_try = 0;
}

bool rbl_process_set_is_over(const rbl_process_set *processes) {
    if (processes->context->options.choose) return false;
    if (processes->child) return !find(processes, processes->child);
    for (size_t i = 0; i < processes->tracked.len; i++) {
        const rbl_tracked_process *tracked = &processes->tracked.items[i];
        if (tracked->sampler || (tracked->named && !tracked->given_up)) return false;
    }
    return true;
}

void rbl_process_set_free(rbl_process_set *processes) {
    for (size_t i = 0; i < processes->tracked.len; i++) {
        rbl_process_sampler_free(processes->tracked.items[i].sampler);
        close(processes->tracked.items[i].directory);
    }
    RBL_VEC_FREE(&processes->tracked);
    rbl_buf_free(&processes->notes);
}
