#include "remote/process_set.h"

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
#define STANDING_PERIOD (500 * RBL_MS)
#define SLOWEST_STANDING_RETRY (5 * RBL_SECOND)
enum {
    STANDING_REST = 500,
    SEEKING_REST = 10,
    FOLLOWING_REST = 100,
    IDLE_REST = 4000,
    MAX_RELATIVES = 4096,
    MAX_NOTES = 1 << 16
};

void rbl_family_note(rbl_family *family, const char *format, ...) {
    char line[2 * RBL_ERROR_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (family->notes.len < MAX_NOTES) rbl_buf_put(&family->notes, line, strlen(line) + 1);
}

static rbl_relative *find(const rbl_family *family, pid_t pid) {
    for (size_t i = 0; i < family->relatives.len; i++) {
        if (family->relatives.items[i].pid == pid) return &family->relatives.items[i];
    }
    return NULL;
}

static rbl_relative *adopt(rbl_family *family, pid_t pid) {
    if (family->relatives.len >= MAX_RELATIVES) return NULL;
    rbl_relative relative = {.pid = pid, .directory = rbl_proc_open(pid), .since = rbl_now()};
    if (relative.directory < 0) return NULL;
    if (!RBL_VEC_PUSH(&family->relatives, relative)) return close(relative.directory), NULL;
    family->next_try = 0;
    return &family->relatives.items[family->relatives.len - 1];
}

static bool observe(rbl_family *family, rbl_relative *relative, rbl_target *target, rbl_error *error) {
    relative->observer = rbl_observer_new(target, family->vantage, error);
    if (relative->observer && !family->began) family->began = rbl_now();
    return relative->observer;
}

rbl_status rbl_family_add(rbl_family *family, pid_t pid, rbl_target *target, bool chosen, rbl_error *error) {
    rbl_relative *relative = find(family, pid);
    if (!relative) relative = adopt(family, pid);
    if (!relative || relative->observer) rbl_target_free(target);
    if (!relative) return rbl_fail(error, RBL_IO, "process %ld has exited, or too many files are open.", (long)pid);
    relative->named = true;
    relative->chosen = chosen;
    return !target || relative->observer || observe(family, relative, target, error) ? RBL_OK : RBL_IO;
}

static void adopt_chosen(rbl_family *family) {
    const rbl_attach_options *options = &family->vantage->options;
    rbl_ids pids = {0};
    options->choose(options->context, &pids);
    for (size_t i = 0; i < pids.len; i++) {
        rbl_relative *it = find(family, (pid_t)pids.items[i]) ? NULL : adopt(family, (pid_t)pids.items[i]);
        if (it) it->chosen = true;
    }
    RBL_VEC_FREE(&pids);
}

/* New relatives join the end of the list, so one pass reaches all generations. */
static void search(rbl_family *family, int64_t now) {
    const rbl_attach_options *options = &family->vantage->options;
    bool following = options->subprocesses;
    int64_t cpu = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    rbl_ids children = {0};
    family->others |= options->standing;
    if (options->choose) adopt_chosen(family);
    for (size_t i = 0; i < family->relatives.len && (following || family->seeking || !family->others); i++) {
        children.len = 0;
        rbl_proc_children(family->relatives.items[i].directory, family->relatives.items[i].pid, &children);
        for (size_t child = 0; child < children.len; child++) {
            pid_t pid = (pid_t)children.items[child];
            if (pid != getpid() && !find(family, pid)) adopt(family, pid);
        }
    }
    RBL_VEC_FREE(&children);
    int64_t cost = rbl_now() - now;
    int64_t rest =
        following ? rbl_max(FOLLOWING_PERIOD, cost * FOLLOWING_REST) : rbl_max(IDLE_PERIOD, cost * IDLE_REST);
    if (options->standing)
        rest = rbl_max(STANDING_PERIOD, (rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu) * STANDING_REST);
    if (family->seeking) {
        int64_t waited = family->relatives.len ? now - family->relatives.items[0].since : 0;
        rest = rbl_max(rbl_clamp(waited / SEEKING_REST, QUICKEST_RETRY, FOLLOWING_PERIOD), cost * SEEKING_REST);
    }
    family->next_search = now + rest;
}

static void try_to_read(rbl_family *family, rbl_relative *it, int64_t now) {
    bool patient = now - it->since < GRACE;
    rbl_target *target = NULL;
    rbl_error error;
    rbl_obstacle obstacle = rbl_target_open(it->pid, now - it->since < GRACE / 10, &target, &error);
    if (family->seeking && (!obstacle || obstacle == RBL_OBSTACLE_MISFIT)) {
        it->chosen = true;
        family->seeking = false;
    }
    if (!obstacle && !observe(family, it, target, &error)) {
        obstacle = rbl_proc_is_alive(it->directory) ? RBL_OBSTACLE_OTHER : RBL_OBSTACLE_ABSENT;
    }
    bool refused = obstacle == RBL_OBSTACLE_MISFIT || obstacle == RBL_OBSTACLE_OTHER ||
                   (obstacle == RBL_OBSTACLE_FORBIDDEN && rbl_seems_ruby(it->directory));
    if (refused) family->last_refusal = error;
    if (refused && !patient && family->began) rbl_family_note(family, "%s", error.message);
    bool may_yet = family->vantage->options.subprocesses || family->vantage->options.standing || family->child;
    if (obstacle == RBL_OBSTACLE_NOT_RUBY && !patient && !may_yet) {
        rbl_family_note(family, "process %ld is no longer Ruby, so its recording ends there.", (long)it->pid);
    }
    it->given_up = obstacle && !patient && (refused || !may_yet);
}

static void attend(rbl_family *family, rbl_relative *it, int64_t now) {
    if (it->observer || it->given_up) return;
    if (now >= it->next_try) {
        if (it->chosen || family->seeking || family->vantage->options.subprocesses) {
            try_to_read(family, it, now);
        } else if (!family->others) {
            family->others = rbl_seems_ruby(it->directory);
        }
        bool standing = family->vantage->options.standing;
        it->next_try = rbl_now() + (standing ? rbl_clamp(now - it->since, SLOWEST_RETRY / 2, SLOWEST_STANDING_RETRY)
                                             : rbl_clamp((now - it->since) / 8, QUICKEST_RETRY, SLOWEST_RETRY));
    }
    family->next_try = rbl_min(family->next_try, it->next_try);
}

int64_t rbl_family_due(const rbl_family *family) {
    return rbl_min(family->next_search, family->next_try);
}

void rbl_family_tend(rbl_family *family) {
    int64_t now = rbl_now();
    if (now >= family->next_search) search(family, now);
    family->next_try = INT64_MAX;
    size_t kept = 0;
    for (size_t i = 0; i < family->relatives.len; i++) {
        rbl_relative it = family->relatives.items[i];
        if (!it.observer && !rbl_proc_is_alive(it.directory)) {
            if (it.named && family->vantage->options.tell_exits)
                rbl_family_note(family, "process %ld has exited.", (long)it.pid);
            close(it.directory);
            continue;
        }
        attend(family, &it, now);
        if (it.given_up && it.pid == family->child) family->next_try = rbl_min(family->next_try, now + SLOWEST_RETRY);
        family->relatives.items[kept++] = it;
    }
    family->relatives.len = kept;
}

void rbl_family_hasten(rbl_family *family) {
    family->next_search = 0;
    for (size_t i = 0; i < family->relatives.len; i++) family->relatives.items[i].next_try = 0;
}

void rbl_family_lose(rbl_family *family, rbl_relative *relative) {
    rbl_observer_free(relative->observer);
    relative->observer = NULL;
    relative->since = rbl_now();
    relative->next_try = family->next_try = 0;
}

bool rbl_family_is_over(const rbl_family *family) {
    if (family->vantage->options.choose) return false;
    if (family->child) return !find(family, family->child);
    for (size_t i = 0; i < family->relatives.len; i++) {
        const rbl_relative *it = &family->relatives.items[i];
        if (it->observer || (it->named && !it->given_up)) return false;
    }
    return true;
}

void rbl_family_free(rbl_family *family) {
    for (size_t i = 0; i < family->relatives.len; i++) {
        rbl_observer_free(family->relatives.items[i].observer);
        close(family->relatives.items[i].directory);
    }
    RBL_VEC_FREE(&family->relatives);
    rbl_buf_free(&family->notes);
}
