#include "remote/process_open.h"

#include "base/clock.h"
#include "base/os.h"
#include "remote/layout_detect.h"
#include "remote/permissions.h"
#include "vm/ruby_threads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

/* A process this young may still exec Ruby. It allows time for a shell, a version manager and Ruby's own start. */
#define YOUTH (2 * RBL_SECOND)
#define RETRY_PAUSE (5 * RBL_MS)

static bool gather_live(void *source, const rbl_range *ranges, size_t count) {
    const rbl_target *target = source;
    struct iovec here[RBL_MAX_RANGES];
    struct iovec there[RBL_MAX_RANGES];
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        here[i] = (struct iovec){ranges[i].bytes, ranges[i].len};
        there[i] = (struct iovec){rbl_pointer(ranges[i].address), ranges[i].len};
        total += ranges[i].len;
    }
    return process_vm_readv(target->pid, here, count, there, count, 0) == (ssize_t)total;
}

/* For a sandbox that forbids process_vm_readv. */
static bool gather_by_file(void *source, const rbl_range *ranges, size_t count) {
    const rbl_target *target = source;
    for (const rbl_range *range = ranges; range < ranges + count; range++) {
        if (pread(target->mem, range->bytes, range->len, (off_t)range->address) != (ssize_t)range->len) return false;
    }
    return true;
}

static rbl_target *new_target(void) {
    rbl_target *target = rbl_os_pages(sizeof *target);
    if (!target) return NULL;
    target->directory = target->mem = -1;
    target->memory.source = target;
    target->vm = (rbl_vm){.read = rbl_memory_read, .context = &target->memory, .layout = &target->layout};
    return target;
}

static rbl_obstacle refuse(const rbl_target *target, int code, rbl_error *error) {
    long pid = target->pid;
    if (code == EACCES || code == EPERM) {
        rbl_permissions_explain(target->pid, "read", error);
        return RBL_OBSTACLE_FORBIDDEN;
    }
    if (code != ENOENT && code != ESRCH) {
        rbl_fail(error, RBL_IO, "cannot read process %ld: %s. See 'rblens doctor --pid %ld'.", pid, strerror(code),
                 pid);
        return RBL_OBSTACLE_OTHER;
    }
    if (rbl_proc_is_alive(target->directory)) {
        rbl_fail(error, RBL_IO, "process %ld has no program in memory. Give the pid of a Ruby process.", pid);
        return RBL_OBSTACLE_NOT_RUBY;
    }
    rbl_fail(error, RBL_IO, "there is no process %ld%s. Check the pid; a container has pids of its own.", pid,
             target->directory >= 0 ? " any more: it has exited" : "");
    return RBL_OBSTACLE_ABSENT;
}

/* A thread's id is accepted for its process, since people copy one from top or htop as often as a pid. */
static int open_process(rbl_target *target, rbl_loaded_files *loaded) {
    rbl_proc_status status;
    for (int tries = 0; tries < 2; tries++) {
        if (target->directory >= 0) close(target->directory);
        target->directory = rbl_proc_open(target->pid);
        if (target->directory < 0) return errno;
        if (!rbl_proc_status_of(target->directory, "status", &status)) return ESRCH;
        if (status.process == target->pid) break;
        target->pid = status.process;
    }
    target->namespaced = status.namespaced;
    rbl_proc_title(target->directory, &target->title);
    target->mem = openat(target->directory, "mem", O_RDONLY | O_CLOEXEC);
    int failure = target->mem < 0 ? errno : rbl_proc_loaded(target->directory, loaded);
    if (failure || loaded->len == 0) return failure ? failure : ESRCH;
    char byte = 0;
    rbl_range probe = {loaded->items[0].header, &byte, 1};
    target->memory.gather = gather_live(target, &probe, 1) || errno == EFAULT ? gather_live : gather_by_file;
    return 0;
}

static bool has_thread(const rbl_target *target, pid_t inner) {
    if (target->core) return rbl_core_registers(target->core, inner).len > 0;
    rbl_ids tids = {0};
    rbl_proc_list(target->directory, "task", &tids);
    bool found = false;
    for (size_t i = 0; i < tids.len && !found; i++) {
        char name[64];
        rbl_proc_status status = {.inner = (pid_t)tids.items[i]};
        (void)snprintf(name, sizeof name, "task/%u/status", (unsigned)tids.items[i]);
        found = (!target->namespaced || rbl_proc_status_of(target->directory, name, &status)) && status.inner == inner;
    }
    RBL_VEC_FREE(&tids);
    return found;
}

/* Finds where libc's pthread struct keeps the tid. Ruby keeps none before 3.1, and a stale one after a fork before
 * 3.3. */
static bool find_tids(rbl_target *target) {
    /* glibc on x86-64 and on arm64, then musl's three. */
    static const int32_t OFFSETS[] = {0x2D0, 0xD0, 0x30, 0x38, 0x20};
    const rbl_vm *vm = &target->vm;
    uint64_t main = rbl_vm_thread_at(vm, rbl_vm_word(vm, vm->address, vm->layout->vm_main_thread)).pthread;
    for (size_t i = 0; i < RBL_COUNT(OFFSETS); i++) {
        target->tid_offset = OFFSETS[i];
        if (has_thread(target, rbl_target_tid(target, main))) return true;
    }
    target->tid_offset = 0;
    return false;
}

static rbl_obstacle conclude(rbl_target *target, rbl_obstacle obstacle, rbl_target **out) {
    *out = obstacle ? NULL : target;
    if (obstacle) rbl_target_free(target);
    return obstacle;
}

rbl_obstacle rbl_target_open(pid_t pid, bool hasty, rbl_target **out, rbl_error *error) {
    rbl_target *target = new_target();
    if (!target) return rbl_fail_memory(error), conclude(NULL, RBL_OBSTACLE_OTHER, out);
    target->pid = pid;
    rbl_loaded_files loaded = {0};
    int failure = open_process(target, &loaded);
    char root[32];
    (void)snprintf(root, sizeof root, "/proc/%ld/root", (long)target->pid);
    rbl_obstacle obstacle =
        failure ? refuse(target, failure, error) : rbl_layout_detect(target, &loaded, root, hasty, error);
    rbl_loaded_files_free(&loaded);
    if (!obstacle && !find_tids(target)) {
        rbl_fail(error, RBL_UNSUPPORTED,
                 "cannot match the Ruby threads of process %ld to the system's. It may be in the middle of a fork: try "
                 "again. Otherwise its C library is neither glibc nor musl; use the rblens gem in it.",
                 (long)target->pid);
        obstacle = RBL_OBSTACLE_NO_LAYOUT;
    }
    if (obstacle && !failure && !rbl_proc_is_alive(target->directory)) obstacle = refuse(target, ESRCH, error);
    return conclude(target, obstacle, out);
}

static bool is_young(pid_t pid) {
    int directory = rbl_proc_open(pid);
    rbl_proc_stat stat;
    bool young = rbl_proc_stat_of(directory, &stat) && rbl_clock_read(CLOCK_BOOTTIME) - stat.started < YOUTH;
    if (directory >= 0) close(directory);
    return young;
}

rbl_obstacle rbl_target_await(pid_t pid, rbl_target **out, rbl_error *error) {
    for (int64_t started = rbl_now();;) {
        bool young = is_young(pid) && rbl_now() - started < YOUTH;
        rbl_obstacle obstacle = rbl_target_open(pid, young && rbl_now() - started < YOUTH / 10, out, error);
        if (!young || (obstacle != RBL_OBSTACLE_NOT_RUBY && obstacle != RBL_OBSTACLE_NO_LAYOUT)) return obstacle;
        struct timespec pause = rbl_timespec(RETRY_PAUSE + (rbl_now() - started) / 10);
        nanosleep(&pause, NULL);
    }
}

rbl_obstacle rbl_target_open_core(const char *path, const char *root, rbl_target **out, rbl_error *error) {
    rbl_target *target = new_target();
    if (!target) return rbl_fail_memory(error), conclude(NULL, RBL_OBSTACLE_OTHER, out);
    if (rbl_core_open(path, root, &target->core, error) != RBL_OK) return conclude(target, RBL_OBSTACLE_OTHER, out);
    target->memory.gather = rbl_core_gather;
    target->memory.source = target->core;
    rbl_loaded_files loaded = {0};
    target->pid = rbl_core_describe(target->core, &target->title, &loaded);
    rbl_obstacle obstacle = rbl_layout_detect(target, &loaded, root, false, error);
    rbl_loaded_files_free(&loaded);
    if (obstacle) rbl_core_explain(target->core, error);
    if (!obstacle) find_tids(target);
    return conclude(target, obstacle, out);
}
