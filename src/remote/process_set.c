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

/* The search for children reads a file for each thread, so it is held to a share of the time. */
#define FOLLOWING_PERIOD (20 * RBL_MS)
#define IDLE_PERIOD (250 * RBL_MS)
#define GVL_STATE_PERIOD (500 * RBL_MS)
#define SLOWEST_GVL_STATE_RETRY (5 * RBL_SECOND)
enum {
    GVL_STATE_REST = 500,
    SEEKING_REST = 10,
    FOLLOWING_REST = 100,
    IDLE_REST = 4000,
    MAX_RELATIVES = 4096,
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

static rbl_relative *find(const rbl_process_set *processes, pid_t pid) {
    for (size_t i = 0; i < processes->relatives.len; i++) {
        if (processes->relatives.items[i].pid == pid) return &processes->relatives.items[i];
    }
    return NULL;
}

static rbl_relative *adopt(rbl_process_set *processes, pid_t pid) {
    if (processes->relatives.len >= MAX_RELATIVES) return NULL;
    rbl_relative relative = {.pid = pid, .directory = rbl_proc_open(pid), .since = rbl_now()};
    if (relative.directory < 0) return NULL;
    if (!RBL_VEC_PUSH(&processes->relatives, relative)) return close(relative.directory), NULL;
    processes->next_try = 0;
    return &processes->relatives.items[processes->relatives.len - 1];
}

static bool observe(rbl_process_set *processes, rbl_relative *relative, rbl_target *target, rbl_error *error) {
    relative->process_sampler = rbl_process_sampler_new(target, processes->vantage, error);
    if (relative->process_sampler && !processes->began) processes->began = rbl_now();
    return relative->process_sampler;
}

rbl_status rbl_process_set_add(rbl_process_set *processes, pid_t pid, rbl_target *target, bool chosen,
                               rbl_error *error) {
    rbl_relative *relative = find(processes, pid);
    if (!relative) relative = adopt(processes, pid);
    if (!relative || relative->process_sampler) rbl_target_free(target);
    if (!relative) return rbl_fail(error, RBL_IO, "process %ld has exited, or too many files are open.", (long)pid);
    relative->named = true;
    relative->chosen = chosen;
    return !target || relative->process_sampler || observe(processes, relative, target, error) ? RBL_OK : RBL_IO;
}

static void adopt_chosen(rbl_process_set *processes) {
    const rbl_remote_sampler_options *options = &processes->vantage->options;
    rbl_ids pids = {0};
    options->choose(options->context, &pids);
    for (size_t i = 0; i < pids.len; i++) {
        rbl_relative *relative = find(processes, (pid_t)pids.items[i]) ? NULL : adopt(processes, (pid_t)pids.items[i]);
        if (relative) relative->chosen = true;
    }
    RBL_VEC_FREE(&pids);
}

/* New relatives join the end of the list, so one pass reaches all generations. */
static void search(rbl_process_set *processes, int64_t now) {
    const rbl_remote_sampler_options *options = &processes->vantage->options;
    bool following = options->subprocesses;
    int64_t cpu = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    rbl_ids children = {0};
    processes->others |= options->gvl_state;
    if (options->choose) adopt_chosen(processes);
    for (size_t i = 0; i < processes->relatives.len && (following || processes->seeking || !processes->others); i++) {
        children.len = 0;
        rbl_proc_children(processes->relatives.items[i].directory, processes->relatives.items[i].pid, &children);
        for (size_t child = 0; child < children.len; child++) {
            pid_t pid = (pid_t)children.items[child];
            if (pid != getpid() && !find(processes, pid)) adopt(processes, pid);
        }
    }
    RBL_VEC_FREE(&children);
    int64_t cost = rbl_now() - now;
    int64_t rest =
        following ? rbl_max(FOLLOWING_PERIOD, cost * FOLLOWING_REST) : rbl_max(IDLE_PERIOD, cost * IDLE_REST);
    if (options->gvl_state)
        rest = rbl_max(GVL_STATE_PERIOD, (rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu) * GVL_STATE_REST);
    if (processes->seeking) {
        int64_t waited = processes->relatives.len ? now - processes->relatives.items[0].since : 0;
        rest = rbl_max(rbl_clamp(waited / SEEKING_REST, QUICKEST_RETRY, FOLLOWING_PERIOD), cost * SEEKING_REST);
    }
    processes->next_search = now + rest;
}

static void try_to_read(rbl_process_set *processes, rbl_relative *relative, int64_t now) {
    bool patient = now - relative->since < GRACE;
    rbl_target *target = NULL;
    rbl_error error;
    rbl_obstacle obstacle = rbl_target_open(relative->pid, now - relative->since < GRACE / 10, &target, &error);
    if (processes->seeking && (!obstacle || obstacle == RBL_OBSTACLE_NO_LAYOUT)) {
        relative->chosen = true;
        processes->seeking = false;
    }
    if (!obstacle && !observe(processes, relative, target, &error)) {
        obstacle = rbl_proc_is_alive(relative->directory) ? RBL_OBSTACLE_OTHER : RBL_OBSTACLE_ABSENT;
    }
    bool refused = obstacle == RBL_OBSTACLE_NO_LAYOUT || obstacle == RBL_OBSTACLE_OTHER ||
                   (obstacle == RBL_OBSTACLE_FORBIDDEN && rbl_seems_ruby(relative->directory));
    if (refused) processes->last_refusal = error;
    if (refused && !patient && processes->began) rbl_process_set_note(processes, "%s", error.message);
    bool may_yet =
        processes->vantage->options.subprocesses || processes->vantage->options.gvl_state || processes->child;
    if (obstacle == RBL_OBSTACLE_NOT_RUBY && !patient && !may_yet) {
        rbl_process_set_note(processes, "process %ld is no longer Ruby, so its recording ends there.",
                             (long)relative->pid);
    }
    relative->given_up = obstacle && !patient && (refused || !may_yet);
}

static void attend(rbl_process_set *processes, rbl_relative *relative, int64_t now) {
    if (relative->process_sampler || relative->given_up) return;
    if (now >= relative->next_try) {
        if (relative->chosen || processes->seeking || processes->vantage->options.subprocesses) {
            try_to_read(processes, relative, now);
        } else if (!processes->others) {
            processes->others = rbl_seems_ruby(relative->directory);
        }
        bool gvl_state = processes->vantage->options.gvl_state;
        relative->next_try =
            rbl_now() + (gvl_state ? rbl_clamp(now - relative->since, SLOWEST_RETRY / 2, SLOWEST_GVL_STATE_RETRY)
                                   : rbl_clamp((now - relative->since) / 8, QUICKEST_RETRY, SLOWEST_RETRY));
    }
    processes->next_try = rbl_min(processes->next_try, relative->next_try);
}

int64_t rbl_process_set_due(const rbl_process_set *processes) {
    return rbl_min(processes->next_search, processes->next_try);
}

void rbl_process_set_poll(rbl_process_set *processes) {
    int64_t now = rbl_now();
    if (now >= processes->next_search) search(processes, now);
    processes->next_try = INT64_MAX;
    size_t kept = 0;
    for (size_t i = 0; i < processes->relatives.len; i++) {
        rbl_relative relative = processes->relatives.items[i];
        if (!relative.process_sampler && !rbl_proc_is_alive(relative.directory)) {
            if (relative.named && processes->vantage->options.tell_exits)
                rbl_process_set_note(processes, "process %ld has exited.", (long)relative.pid);
            close(relative.directory);
            continue;
        }
        attend(processes, &relative, now);
        if (relative.given_up && relative.pid == processes->child)
            processes->next_try = rbl_min(processes->next_try, now + SLOWEST_RETRY);
        processes->relatives.items[kept++] = relative;
    }
    processes->relatives.len = kept;
}

void rbl_process_set_poll_soon(rbl_process_set *processes) {
    processes->next_search = 0;
    for (size_t i = 0; i < processes->relatives.len; i++) processes->relatives.items[i].next_try = 0;
}

void rbl_process_set_remove(rbl_process_set *processes, rbl_relative *relative) {
    rbl_process_sampler_free(relative->process_sampler);
    relative->process_sampler = NULL;
    relative->since = rbl_now();
    relative->next_try = processes->next_try = 0;
}

bool rbl_process_set_is_over(const rbl_process_set *processes) {
    if (processes->vantage->options.choose) return false;
    if (processes->child) return !find(processes, processes->child);
    for (size_t i = 0; i < processes->relatives.len; i++) {
        const rbl_relative *relative = &processes->relatives.items[i];
        if (relative->process_sampler || (relative->named && !relative->given_up)) return false;
    }
    return true;
}

void rbl_process_set_free(rbl_process_set *processes) {
    for (size_t i = 0; i < processes->relatives.len; i++) {
        rbl_process_sampler_free(processes->relatives.items[i].process_sampler);
        close(processes->relatives.items[i].directory);
    }
    RBL_VEC_FREE(&processes->relatives);
    rbl_buf_free(&processes->notes);
}
