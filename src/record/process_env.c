#include "record/process_env.h"

#include "base/container_file.h"
#include "base/file_io.h"
#include "base/text.h"
#include "format/encoder.h"
#include "profile/code_origin.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Files past this many bytes in one chunk get only their size, so that no flush is held up. */
enum { MAX_READ = 16 << 20, PROC_PATH_SIZE = 40 };

struct rbl_process_env {
    char root[PROC_PATH_SIZE]; /* empty for our own process */
    int root_fd;               /* through which its files can be read after it has gone, or -1 */
    uid_t user;
    rbl_cgroup group;
    char directory[];
};

#if RBL_LINUX

static void find_directory(uint32_t pid, char directory[PATH_MAX]) {
    char path[PROC_PATH_SIZE];
    (void)snprintf(path, sizeof path, "/proc/%u/cwd", (unsigned)pid);
    if (readlink(path, directory, PATH_MAX - 1) < 0) *directory = 0;
}

static void find_root_and_cgroup(rbl_process_env *env, uint32_t pid) {
    struct stat about;
    char path[PROC_PATH_SIZE];
    (void)snprintf(path, sizeof path, "/proc/%u/cgroup", (unsigned)pid);
    (void)snprintf(env->root, sizeof env->root, "/proc/%u/root", (unsigned)pid);
    env->root_fd = open(env->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (env->root_fd >= 0) (void)snprintf(env->root, sizeof env->root, "/proc/self/fd/%d", env->root_fd);
    env->user = stat(path, &about) == 0 ? about.st_uid : (uid_t)-1;
    env->group = rbl_cgroup_find(path, RBL_CGROUP_MOUNT);
}

#endif

rbl_cgroup rbl_process_env_cgroup(void) {
#if RBL_LINUX
    return rbl_cgroup_find("/proc/self/cgroup", RBL_CGROUP_MOUNT);
#else
    return (rbl_cgroup){0};
#endif
}

rbl_process_env *rbl_process_env_new(uint32_t pid, const rbl_cgroup *group, rbl_buf *attributes) {
    bool own = pid == (uint32_t)getpid();
    char directory[PATH_MAX] = "";
    if (own && !getcwd(directory, sizeof directory)) *directory = 0;
#if RBL_LINUX
    if (!own) find_directory(pid, directory);
#endif
    rbl_process_env *env = calloc(1, sizeof *env + strlen(directory) + 1);
    if (!env) return NULL;
    env->root_fd = -1;
    memcpy(env->directory, directory, strlen(directory) + 1);
    if (*directory) rbl_put_attribute(attributes, "directory", directory);
#if RBL_LINUX
    if (!own) find_root_and_cgroup(env, pid);
#endif
    if (own && group && group->statistics) {
        env->group = (rbl_cgroup){.limit = group->limit, .statistics = strdup(group->statistics)};
        rbl_cgroup_advance(&env->group);
    }
    if (env->group.limit) rbl_put_number(attributes, "cpu_limit", (uint64_t)env->group.limit);
    return env;
}

void rbl_process_env_free(rbl_process_env *process_env) {
    if (!process_env) return;
    if (process_env->root_fd >= 0) close(process_env->root_fd);
    free(process_env->group.statistics);
    free(process_env);
}

const rbl_throttling *rbl_process_env_read_throttling(rbl_process_env *process_env) {
    if (!process_env || !process_env->group.limit) return NULL;
    rbl_cgroup_advance(&process_env->group);
    return &process_env->group.last;
}

void rbl_process_env_set_throttling(rbl_process_env *process_env, rbl_throttling totals) {
    if (process_env) process_env->group.last = totals;
}

/* The profiled process chooses the path, so our privileges must not reveal anything of a file that it cannot read. */
static bool may_read(const rbl_process_env *env, const struct stat *about) {
    return S_ISREG(about->st_mode) && (!*env->root || about->st_uid == env->user || about->st_mode & S_IROTH);
}

static bool measure(const rbl_process_env *env, const char *path, bool digest, rbl_buf *source, rbl_fingerprint *out) {
    struct stat about;
    if (stat(path, &about) != 0 || !may_read(env, &about) || about.st_size == 0) return false;
    out->size = about.st_size;
    if (digest && rbl_file_load(path, RBL_MAX_SOURCE_SIZE, source) == 0) out->digest = rbl_digest(rbl_buf_text(source));
    return true;
}

/* An installed library has its version in its path, so only its size is recorded. */
static bool examine(const rbl_process_env *env, rbl_text file, bool may_digest, rbl_buf *source, rbl_fingerprint *out) {
    char path[PATH_MAX];
    bool relative = !rbl_text_starts(file, "/");
    if (file.len >= PATH_MAX || (relative && (!*env->directory || rbl_text_starts(file, "<")))) return false;
    int len = snprintf(path, sizeof path, "%s/%.*s", relative ? env->directory : "", (int)file.len - !relative,
                       file.bytes + !relative);
    if (len >= PATH_MAX) return false;
    may_digest &= rbl_code_origin_of_path(file).kind == RBL_CODE_ORIGIN_APP;
#if RBL_LINUX
    if (*env->root) {
        int fd = rbl_find_within(env->root, path);
        if (fd < 0) return false;
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        bool measured = measure(env, path, may_digest, source, out);
        close(fd);
        return measured;
    }
#endif
    return measure(env, path, may_digest, source, out);
}

void rbl_process_env_put(rbl_process_env *process_env, rbl_text files, rbl_buf *body) {
    if (!process_env) return;
    if (process_env->group.limit) rbl_put_throttling(body, rbl_cgroup_advance(&process_env->group));
    RBL_VEC(rbl_fingerprint) found = {0};
    rbl_buf source = {0};
    int64_t read = 0;
    rbl_cursor in = rbl_cursor_of(files);
    while (rbl_cursor_more(&in)) {
        rbl_fingerprint fingerprint = {.file = (rbl_string_id)rbl_cursor_varint(&in)};
        if (!examine(process_env, rbl_cursor_text(&in), read < MAX_READ, &source, &fingerprint)) continue;
        if (fingerprint.digest) read += fingerprint.size;
        (void)RBL_VEC_PUSH(&found, fingerprint);
    }
    rbl_put_fingerprints(body, found.items, found.len);
    RBL_VEC_FREE(&found);
    rbl_buf_free(&source);
}
