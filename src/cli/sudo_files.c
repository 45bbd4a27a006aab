#include "cli/sudo_files.h"

#include "cli/sudo_caller.h"
#include "export/export.h"
#include "export/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40, REFUSED = -1 };

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* A path is resolved one name at a time, so that the kernel follows no link, and no name can be swapped meanwhile. */
typedef struct {
    rbl_owner caller;
    int directory;
    char name[NAME_MAX + 1]; /* within `directory` */
    char rest[PATH_MAX];
    bool linked; /* a link was followed, so the result must belong to the caller */
} lookup;

/* The functions here return 0, an errno value, or REFUSED. */
static int enter(lookup *at, const char *name) {
    int next = openat(at->directory, name, DIRECTORY_FLAGS);
    if (next < 0) return errno;
    if (at->directory >= 0) close(at->directory);
    at->directory = next;
    return 0;
}

static bool may_use(const lookup *at, int fd) {
    struct stat file;
    if (fstat(fd, &file) != 0) return false;
    return file.st_uid == at->caller.user || (!at->linked && (S_ISDIR(file.st_mode) || file.st_nlink == 1));
}

static void give(const lookup *at, int fd) {
    /* Some file systems have no owners. */
    (void)!fchown(fd, at->caller.user, at->caller.group);
}

static int follow(lookup *at, const struct stat *link) {
    struct stat parent;
    char target[PATH_MAX];
    ssize_t len = readlinkat(at->directory, at->name, target, sizeof target);
    if (len <= 0 || fstat(at->directory, &parent) != 0) return errno;
    if (link->st_uid != 0 && link->st_uid != at->caller.user) return REFUSED;
    at->linked |= !*at->rest || link->st_uid != 0 || parent.st_uid != 0 || parent.st_mode & (S_IWGRP | S_IWOTH);
    size_t after = strlen(at->rest) + 1;
    if ((size_t)len + after > sizeof at->rest) return ENAMETOOLONG;
    memmove(at->rest + len, at->rest, after);
    memcpy(at->rest, target, (size_t)len);
    return *target == '/' ? enter(at, "/") : 0;
}

static int take_name(lookup *at) {
    const char *start = at->rest + strspn(at->rest, "/");
    size_t len = strcspn(start, "/");
    if (len > NAME_MAX) return ENAMETOOLONG;
    (void)snprintf(at->name, sizeof at->name, "%.*s", len ? (int)len : 1, len ? start : ".");
    memmove(at->rest, start + len, strlen(start + len) + 1);
    return 0;
}

static int make_and_enter(lookup *at) {
    if (!may_use(at, at->directory)) return REFUSED;
    bool made = mkdirat(at->directory, at->name, 0777) == 0;
    int failure = made || errno == EEXIST ? enter(at, at->name) : errno;
    if (!failure && made && at->linked) give(at, at->directory);
    return failure;
}

/* Stops before the last name, which is not a link. Whatever it returns, end with `end_lookup`. */
static int resolve(lookup *at, const char *path, bool make_directories) {
    *at = (lookup){.caller = rbl_sudo_caller(), .directory = AT_FDCWD};
    if (snprintf(at->rest, PATH_MAX, "%s%s", path, make_directories ? "/" : "") >= PATH_MAX) return ENAMETOOLONG;
    int failure = enter(at, *path == '/' ? "/" : ".");
    for (int links = 0; !failure && !(failure = take_name(at));) {
        struct stat entry;
        bool exists = fstatat(at->directory, at->name, &entry, AT_SYMLINK_NOFOLLOW) == 0;
        if (exists && S_ISLNK(entry.st_mode)) {
            failure = ++links > MAX_LINKS ? ELOOP : follow(at, &entry);
        } else if (*at->rest) {
            failure = !exists && make_directories ? make_and_enter(at) : enter(at, at->name);
        } else {
            break;
        }
    }
    return failure;
}

static rbl_status end_lookup(const lookup *at, int failure, const char *path, rbl_error *error) {
    if (at->directory >= 0) close(at->directory);
    if (failure != REFUSED) return failure ? rbl_fail_io(error, "write", path, failure) : RBL_OK;
    return rbl_fail(error, RBL_IO,
                    "cannot write %s: under sudo, a link must be your own and lead to what you own. Remove the link, "
                    "or give a path without one.",
                    path);
}

static int create(const lookup *at, int flags, int *fd) {
    if (!may_use(at, at->directory)) return REFUSED;
    *fd = openat(at->directory, at->name, flags | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (*fd < 0) return errno;
    give(at, *fd);
    return 0;
}

/* Opens an existing file, and truncates it only after its owner has been checked. */
static int open_old(const lookup *at, int flags, int *fd) {
    *fd = openat(at->directory, at->name, (flags & O_ACCMODE) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*fd < 0) return errno;
    int failure = may_use(at, *fd) ? 0 : REFUSED;
    if (!failure && flags & O_TRUNC && ftruncate(*fd, 0) != 0 && errno != EINVAL) failure = errno;
    if (!failure && fcntl(*fd, F_SETFL, 0) != 0) failure = errno;
    if (failure) close(*fd);
    return failure;
}

/* Whether `path` is the file that stdout is open on, as /dev/stdout is. */
static bool leads_to_stdout(const char *path) {
    struct stat file;
    struct stat ours;
    return stat(path, &file) == 0 && fstat(STDOUT_FILENO, &ours) == 0 && file.st_dev == ours.st_dev &&
           file.st_ino == ours.st_ino;
}

rbl_status rbl_sudo_open(const char *path, int flags, int *fd, rbl_error *error) {
    bool plain = !rbl_sudo_caller().known;
    if (plain || leads_to_stdout(path)) {
        *fd = plain ? open(path, flags | O_CLOEXEC, 0666) : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        return *fd < 0 ? rbl_fail_io(error, (flags & O_ACCMODE) == O_RDONLY ? "read" : "write", path, errno) : RBL_OK;
    }
    lookup at;
    int failure = resolve(&at, path, false);
    if (!failure && (failure = open_old(&at, flags, fd)) == ENOENT && flags & O_CREAT) failure = create(&at, flags, fd);
    return end_lookup(&at, failure, path, error);
}

rbl_status rbl_sudo_check(const char *path, rbl_error *error) {
    if (!rbl_sudo_caller().known) return rbl_output_check(path, error);
    if (!rbl_output_is_recording(path) && !rbl_format_for_path(path, error)) return RBL_USAGE;
    lookup at;
    int fd = -1;
    int failure = resolve(&at, path, false);
    if (!failure && (failure = open_old(&at, O_WRONLY, &fd)) == ENOENT) {
        failure = create(&at, O_WRONLY, &fd);
        if (!failure) (void)unlinkat(at.directory, at.name, 0);
    }
    if (!failure) close(fd);
    return end_lookup(&at, failure, path, error);
}

rbl_status rbl_sudo_write(const char *path, rbl_path_writer *writer, const void *context, rbl_error *error) {
    if (!rbl_sudo_caller().known || strcmp(path, "-") == 0) return writer(context, path, error);
    int fd = -1;
    rbl_status status = rbl_sudo_open(path, O_WRONLY | O_CREAT | O_TRUNC, &fd, error);
    if (status != RBL_OK) return status;
    char alias[32];
    (void)snprintf(alias, sizeof alias, "/dev/fd/%d", fd);
    rbl_error cause;
    status = writer(context, alias, &cause);
    close(fd);
    if (status == RBL_OK) return status;
    const char *named = strstr(cause.message, alias);
    if (!named) return rbl_fail(error, status, "%s", cause.message);
    return rbl_fail(error, status, "%.*s%s%s", (int)(named - cause.message), cause.message, path,
                    named + strlen(alias));
}

rbl_status rbl_sudo_enter(const char **path, rbl_error *error) {
    if (!rbl_sudo_caller().known) return RBL_OK;
    lookup at;
    int failure = resolve(&at, *path, true);
    if (!failure && !may_use(&at, at.directory)) failure = REFUSED;
    if (!failure && fchdir(at.directory) != 0) failure = errno;
    rbl_status status = end_lookup(&at, failure, *path, error);
    if (status == RBL_OK) *path = ".";
    return status;
}
