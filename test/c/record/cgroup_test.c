/* Reads cgroups from files laid out as the kernel has them. */
#include "base/clock.h"
#include "record/cgroup.h"
#include "support/check.h"
#include "support/scratch.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void put(const char *path, const char *text) {
    char directory[128];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        (void)snprintf(directory, sizeof directory, "%.*s", (int)(slash - path), path);
        (void)mkdir(directory, 0700);
    }
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) abort();
}

static void the_tightest_limit_above_a_group_is_the_one_that_counts(void) {
    put("two/self", "0::/pod/app\n");
    put("two/pod/app/cpu.max", "max 100000\n");
    put("two/pod/cpu.max", "50000 100000\n");
    put("two/cpu.max", "400000 100000\n");
    put("two/pod/cpu.stat", "usage_usec 9\nnr_periods 10\nnr_throttled 2\nthrottled_usec 1000\n");
    rbl_cgroup group = rbl_cgroup_find("two/self", "two");
    CHECK_INT(group.limit, 500);
    put("two/pod/cpu.stat", "usage_usec 9\nnr_periods 30\nnr_throttled 17\nthrottled_usec 751000\n");
    rbl_throttling since = rbl_cgroup_advance(&group);
    CHECK(since.periods == 20 && since.stopped == 15 && since.time == 750 * RBL_MS);
    CHECK_INT(rbl_cgroup_advance(&group).periods, 0);
    free(group.statistics);
}

static void version_one_is_read_where_a_container_sees_only_its_own_group(void) {
    put("one/self", "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n0::/\n");
    put("one/cpu/cpu.cfs_quota_us", "150000\n");
    put("one/cpu/cpu.cfs_period_us", "100000\n");
    put("one/cpu/cpu.stat", "nr_periods 0\nnr_throttled 0\nthrottled_time 0\n");
    rbl_cgroup group = rbl_cgroup_find("one/self", "one");
    CHECK_INT(group.limit, 1500);
    put("one/cpu/cpu.stat", "nr_periods 4\nnr_throttled 1\nthrottled_time 5000\n");
    CHECK_INT(rbl_cgroup_advance(&group).time, 5000);
    free(group.statistics);
}

static void no_limit_is_none(void) {
    put("none/self", "2:cpu:/\n");
    put("none/cpu/cpu.cfs_quota_us", "-1\n");
    rbl_cgroup group = rbl_cgroup_find("none/self", "none");
    CHECK(group.limit == 0 && !group.statistics);
    CHECK_INT(rbl_cgroup_find("absent", "none").limit, 0);
}

int main(void) {
    scratch_enter();
    RUN(the_tightest_limit_above_a_group_is_the_one_that_counts);
    RUN(version_one_is_read_where_a_container_sees_only_its_own_group);
    RUN(no_limit_is_none);
    return check_summary();
}
