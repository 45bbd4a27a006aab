#include "remote/procfs.h"

#include "base/clock.h"
#include "base/file_io.h"
#include "elf/proc_maps.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_FILE = 64 << 20, MAX_TITLE = 4096, NAME_SIZE = 64 };

int rbl_proc_open(pid_t pid) {
    char path[NAME_SIZE];
    (void)snprintf(path, sizeof path, "/proc/%ld", (long)pid);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int rbl_proc_read(int directory, const char *name, rbl_buf *out) {
    out->len = 0;
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
    int failure = fd < 0 ? errno : rbl_file_read(fd, out, MAX_FILE);
    if (fd >= 0) close(fd);
    uint8_t *end = rbl_buf_room(out, 1);
    if (end) *end = '\0';
    return end ? failure : ENOMEM;
}

/* The fields are numbered as in proc(5). The name before them may hold any byte. */
bool rbl_proc_parse_stat(const char *text, rbl_proc_stat *out) {
    enum { STATE = 3, PARENT = 4, USER_TIME = 14, SYSTEM_TIME = 15, STARTED = 22, PROCESSOR = 39 };
    const char *at = strrchr(text, ')');
    if (!at || !at[1] || !at[2]) return false;
    *out = (rbl_proc_stat){.state = at[2], .processor = -1};
    int64_t tick = RBL_SECOND / sysconf(_SC_CLK_TCK);
    at += 2;
    for (int field = STATE + 1; field <= PROCESSOR && (at = strchr(at, ' ')); field++) {
        at++;
        if (field == PARENT) out->parent = (pid_t)strtol(at, NULL, 10);
        if (field == USER_TIME || field == SYSTEM_TIME) out->cpu += strtoll(at, NULL, 10) * tick;
        if (field == STARTED) out->started = strtoll(at, NULL, 10) * tick;
        if (field == PROCESSOR) out->processor = (int)strtol(at, NULL, 10);
    }
    return true;
}

bool rbl_proc_stat_of(int directory, rbl_proc_stat *out) {
    rbl_buf text = {0};
    bool found = rbl_proc_read(directory, "stat", &text) == 0 && rbl_proc_parse_stat((char *)text.items, out);
    rbl_buf_free(&text);
    return found;
}

bool rbl_proc_is_alive(int directory) {
    rbl_proc_stat stat;
    return rbl_proc_stat_of(directory, &stat) && stat.state != 'Z' && stat.state != 'X';
}

static const char *field_of(const rbl_buf *text, const char *key) {
    const char *at = strstr((const char *)text->items, key);
    return at ? at + strlen(key) : "";
}

bool rbl_proc_status_of(int directory, const char *name, rbl_proc_status *out) {
    rbl_buf text = {0};
    bool found = rbl_proc_read(directory, name, &text) == 0;
    if (found) {
        *out = (rbl_proc_status){.process = (pid_t)strtol(field_of(&text, "\nTgid:"), NULL, 10),
                                 .tracer = (pid_t)strtol(field_of(&text, "\nTracerPid:"), NULL, 10),
                                 .inner = (pid_t)strtol(field_of(&text, "\nPid:"), NULL, 10),
                                 .user = (uid_t)strtoul(field_of(&text, "\nUid:"), NULL, 10),
                                 .capabilities = strtoull(field_of(&text, "\nCapEff:"), NULL, 16),
                                 .filtered = strtol(field_of(&text, "\nSeccomp:"), NULL, 10) != 0};
        const char *at = field_of(&text, "\nNSpid:");
        for (int level = 0; *at == '\t'; level++) {
            char *end = NULL;
            out->inner = (pid_t)strtol(at + 1, &end, 10);
            out->namespaced = level > 0;
            at = end;
        }
    }
    rbl_buf_free(&text);
    return found;
}

/* The file has the call's number and its arguments, or else "running" or -1. */
bool rbl_proc_syscall(int directory, pid_t tid, rbl_syscall_state *out) {
    char name[NAME_SIZE];
    rbl_buf text = {0};
    *out = (rbl_syscall_state){.number = -1};
    (void)snprintf(name, sizeof name, "task/%ld/syscall", (long)tid);
    if (rbl_proc_read(directory, name, &text) == 0 && *text.items != 'r') {
        char *at = (char *)text.items;
        out->number = strtoll(at, &at, 10);
        for (size_t i = 0; i < RBL_COUNT(out->arguments); i++) out->arguments[i] = strtoull(at, &at, 16);
    }
    rbl_buf_free(&text);
    return out->number >= 0;
}

void rbl_proc_title(int directory, rbl_buf *out) {
    if (rbl_proc_read(directory, "cmdline", out) != 0 || out->len == 0) (void)rbl_proc_read(directory, "comm", out);
    if (!out->items) return;
    if (out->len > MAX_TITLE) out->len = MAX_TITLE;
    for (size_t i = 0; i < out->len; i++) {
        if (!out->items[i]) out->items[i] = ' ';
    }
    while (out->len > 0 && (out->items[out->len - 1] == ' ' || out->items[out->len - 1] == '\n')) out->len--;
    out->items[out->len] = '\0';
}

bool rbl_proc_list(int directory, const char *name, rbl_ids *out) {
    int fd = openat(directory, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing && fd >= 0) close(fd);
    if (!listing) return false;
    bool whole = true;
    for (const struct dirent *entry = NULL; (entry = readdir(listing));) {
        long id = strtol(entry->d_name, NULL, 10);
        if (id > 0) whole &= RBL_VEC_PUSH(out, (uint32_t)id);
    }
    closedir(listing);
    return whole;
}

/* For a kernel without CONFIG_PROC_CHILDREN. */
static void search_children(pid_t pid, rbl_ids *out) {
    rbl_ids all = {0};
    rbl_proc_list(AT_FDCWD, "/proc", &all);
    for (size_t i = 0; i < all.len; i++) {
        int other = rbl_proc_open((pid_t)all.items[i]);
        rbl_proc_stat stat;
        if (other < 0) continue;
        if (rbl_proc_stat_of(other, &stat) && stat.parent == pid) (void)RBL_VEC_PUSH(out, all.items[i]);
        close(other);
    }
    RBL_VEC_FREE(&all);
}

void rbl_proc_children(int directory, pid_t pid, rbl_ids *out) {
    if (access("/proc/thread-self/children", F_OK) != 0) {
        search_children(pid, out);
        return;
    }
    rbl_ids threads = {0};
    rbl_buf text = {0};
    rbl_proc_list(directory, "task", &threads);
    for (size_t i = 0; i < threads.len; i++) {
        char name[NAME_SIZE];
        (void)snprintf(name, sizeof name, "task/%u/children", (unsigned)threads.items[i]);
        if (rbl_proc_read(directory, name, &text) != 0) continue;
        char *at = (char *)text.items;
        for (long child = 0; (child = strtol(at, &at, 10)) > 0;) (void)RBL_VEC_PUSH(out, (uint32_t)child);
    }
    rbl_buf_free(&text);
    RBL_VEC_FREE(&threads);
}

pid_t rbl_proc_last_pid(void) {
    rbl_buf text = {0};
    bool read = rbl_proc_read(AT_FDCWD, "/proc/sys/kernel/ns_last_pid", &text) == 0;
    pid_t pid = read ? (pid_t)strtol((char *)text.items, NULL, 10) : 0;
    rbl_buf_free(&text);
    return pid;
}

/* A file's header is mapped before its code. */
int rbl_proc_loaded(int directory, rbl_loaded_files *out) {
    rbl_buf text = {0};
    int failure = rbl_proc_read(directory, "maps", &text);
    rbl_loaded_file file = {0};
    char *rest = (char *)text.items;
    for (rbl_maps_line line; !failure && rbl_maps_next(&rest, &line);) {
        if (*line.path != '/') continue;
        if (line.offset == 0) file = (rbl_loaded_file){line.start, line.end, line.path};
        if (!file.path || !line.executable || strcmp(line.path, file.path) != 0) continue;
        file.path = RBL_VEC_RESERVE(out, out->len + 1) ? strdup(line.path) : NULL;
        if (file.path) out->items[out->len++] = file;
        if (!file.path) failure = ENOMEM;
        file.path = NULL;
    }
    rbl_buf_free(&text);
    return failure;
}

void rbl_loaded_files_free(rbl_loaded_files *list) {
    for (size_t i = 0; i < list->len; i++) free(list->items[i].path);
    RBL_VEC_FREE(list);
}
