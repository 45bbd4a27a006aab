#include "record/cgroup.h"

#include "base/clock.h"
#include "base/file_io.h"
#include "base/text.h"

#include <stdio.h>

enum { MAX_FILE = 1 << 16, MAX_PATH = 1024, MAX_NAME = 32 };

/* -1 for what is not a count, such as "max". */
static int64_t count_in(rbl_text text) {
    double number = 0;
    return rbl_text_number(&text, &number) && number >= 0 && number < 1e18 ? (int64_t)number : -1;
}

static rbl_text load(const char *directory, const char *name, rbl_buf *scratch) {
    char path[MAX_PATH + MAX_NAME];
    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    return rbl_file_load(path, MAX_FILE, scratch) == 0 ? rbl_buf_text(scratch) : rbl_text_of("");
}

static int64_t limit_of(const char *directory, bool unified, rbl_buf *scratch) {
    rbl_text rest = load(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", scratch);
    int64_t quota = count_in(rbl_text_split(&rest, ' '));
    if (quota <= 0) return 0;
    return rbl_scale(1000, quota, count_in(unified ? rest : load(directory, "cpu.cfs_period_us", scratch)));
}

static bool has_cpu(rbl_text controllers) {
    while (controllers.len > 0) {
        if (rbl_text_is(rbl_text_split(&controllers, ','), "cpu")) return true;
    }
    return false;
}

/* Lines are ID:CONTROLLERS:PATH. Version 2 has no controllers there, and is used only if no version 1 line has the cpu
 * controller. */
static rbl_text path_in(rbl_text lines, bool *unified) {
    rbl_text path = {"", 0};
    while (lines.len > 0) {
        rbl_text line = rbl_text_line(&lines);
        rbl_text_split(&line, ':');
        rbl_text controllers = rbl_text_split(&line, ':');
        if (controllers.len > 0 && !has_cpu(controllers)) continue;
        path = line;
        *unified = controllers.len == 0;
        if (!*unified) break;
    }
    return path;
}

/* Searches up to the mount itself, where a container may see its own group and none of the path. */
rbl_cgroup rbl_cgroup_find(const char *membership, const char *mount) {
    rbl_cgroup group = {0};
    rbl_buf scratch = {0};
    bool unified = false;
    rbl_text path = {"", 0};
    if (rbl_file_load(membership, MAX_FILE, &scratch) == 0) path = path_in(rbl_buf_text(&scratch), &unified);
    char directory[MAX_PATH];
    char tightest[MAX_PATH + MAX_NAME];
    int base = snprintf(directory, sizeof directory, "%s%s", mount, unified ? "" : "/cpu");
    bool visible = path.len > 0 && !rbl_text_starts(path, "/..") && base + path.len < sizeof directory;
    if (visible)
        (void)snprintf(directory + base, sizeof directory - base, "%.*s", path.len > 1 ? (int)path.len : 0, path.bytes);
    while (visible) {
        int64_t limit = limit_of(directory, unified, &scratch);
        if (limit > 0 && (!group.limit || limit < group.limit)) {
            group.limit = limit;
            (void)snprintf(tightest, sizeof tightest, "%s/cpu.stat", directory);
        }
        char *slash = strrchr(directory + base, '/');
        if (!slash) break;
        *slash = '\0';
    }
    rbl_buf_free(&scratch);
    if (group.limit) group.statistics = strdup(tightest);
    rbl_cgroup_advance(&group);
    return group;
}

rbl_throttling rbl_cgroup_advance(rbl_cgroup *group) {
    rbl_buf scratch = {0};
    rbl_throttling before = group->last;
    bool read = group->statistics && rbl_file_load(group->statistics, MAX_FILE, &scratch) == 0;
    for (rbl_text lines = rbl_buf_text(&scratch); read && lines.len > 0;) {
        rbl_text line = rbl_text_line(&lines);
        rbl_text key = rbl_text_split(&line, ' ');
        int64_t count = rbl_max(count_in(line), 0);
        if (rbl_text_is(key, "nr_periods")) group->last.periods = count;
        if (rbl_text_is(key, "nr_throttled")) group->last.stopped = count;
        if (rbl_text_is(key, "throttled_time")) group->last.time = count;
        if (rbl_text_is(key, "throttled_usec")) group->last.time = rbl_min(count, INT64_MAX / RBL_US) * RBL_US;
    }
    rbl_buf_free(&scratch);
    return (rbl_throttling){rbl_max(group->last.periods - before.periods, 0),
                            rbl_max(group->last.stopped - before.stopped, 0),
                            rbl_max(group->last.time - before.time, 0)};
}
