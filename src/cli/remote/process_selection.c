#include "cli/remote/process_selection.h"

#include "base/file_io.h"
#include "base/interner.h"
#include "base/text.h"
#include "record/cgroup.h"
#include "remote/procfs.h"
#include "remote/ruby_process_list.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_LIST = 1 << 20, MAX_GROUPS = 4096 };

static bool is_cgroup(const char *directory) {
    int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool found = fd >= 0 && faccessat(fd, "cgroup.procs", R_OK, 0) == 0;
    if (fd >= 0) close(fd);
    return found;
}

rbl_status rbl_choose_cgroup(rbl_process_selection *choice, const char *path, rbl_error *error) {
    (void)snprintf(choice->group, sizeof choice->group, "%s%s", is_cgroup(path) ? "" : RBL_CGROUP_MOUNT "/", path);
    if (*path && is_cgroup(choice->group)) return RBL_OK;
    return rbl_fail(error, RBL_USAGE,
                    "--cgroup '%.500s' has no cgroup.procs. Give a group's directory, or its path as "
                    "/proc/PID/cgroup shows it.",
                    path);
}

rbl_status rbl_choose_matching(rbl_process_selection *choice, const char *pattern, rbl_error *error) {
    rbl_process_selection_free(choice);
    choice->matching = *pattern && regcomp(&choice->pattern, pattern, REG_EXTENDED | REG_NOSUB) == 0;
    if (choice->matching) return RBL_OK;
    return rbl_fail(error, RBL_USAGE, "--match '%.500s' is not a regular expression. Give one such as 'puma|sidekiq'.",
                    pattern);
}

static void list_members(const char *group, rbl_ids *pids) {
    char path[PATH_MAX + sizeof "/cgroup.procs"];
    (void)snprintf(path, sizeof path, "%s/cgroup.procs", group);
    rbl_buf list = {0};
    rbl_text lines = rbl_file_load(path, MAX_LIST, &list) == 0 ? rbl_buf_text(&list) : rbl_text_of("");
    while (lines.len > 0) {
        rbl_text line = rbl_text_line(&lines);
        double pid = 0;
        if (rbl_text_number(&line, &pid) && pid >= 1 && pid <= INT32_MAX) (void)RBL_VEC_PUSH(pids, (uint32_t)pid);
    }
    rbl_buf_free(&list);
}

/* Walks the nested groups breadth first. */
static void list_groups(const char *top, rbl_ids *pids) {
    rbl_strings groups = {0};
    (void)rbl_strings_intern(&groups, rbl_text_of(top));
    for (uint32_t id = 1; id <= rbl_strings_last(&groups) && id <= MAX_GROUPS; id++) {
        list_members(rbl_strings_get(&groups, id).bytes, pids);
        DIR *directory = opendir(rbl_strings_get(&groups, id).bytes);
        for (const struct dirent *entry = NULL; directory && (entry = readdir(directory));) {
            char path[PATH_MAX];
            if (entry->d_type != DT_DIR || entry->d_name[0] == '.') continue;
            if (snprintf(path, sizeof path, "%s/%s", rbl_strings_get(&groups, id).bytes, entry->d_name) < PATH_MAX)
                (void)rbl_strings_intern(&groups, rbl_text_of(path));
        }
        if (directory) closedir(directory);
    }
    rbl_strings_free(&groups);
}

void rbl_process_selection_list(void *choice, rbl_ids *pids) {
    const rbl_process_selection *selection = choice;
    if (selection->matching) (void)rbl_proc_list(AT_FDCWD, "/proc", pids);
    if (!selection->matching) list_groups(selection->group, pids);
    rbl_keep_rubies(pids, selection->matching ? &selection->pattern : NULL);
}

void rbl_process_selection_free(rbl_process_selection *choice) {
    if (choice->matching) regfree(&choice->pattern);
    choice->matching = false;
}
