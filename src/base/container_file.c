#include "base/container_file.h"

#if RBL_LINUX
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if __has_include(<linux/openat2.h>)
#include <linux/openat2.h>
#endif

/* Before Linux 5.6 a link cannot be kept within a root, so none is followed. */
static int find_without_links(int root, const char *path) {
    int fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (size_t len = 0; fd >= 0 && *(path += strspn(path, "/")); path += len) {
        char name[NAME_MAX + 1];
        len = strcspn(path, "/");
        (void)snprintf(name, sizeof name, "%.*s", (int)len, path);
        int next = strcmp(name, "..") == 0 ? -1 : openat(fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        close(fd);
        fd = next;
    }
    return fd;
}

int rbl_find_within(const char *root, const char *path) {
    int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return -1;
    int fd = -1;
    errno = ENOSYS;
#if defined(SYS_openat2) && defined(RESOLVE_IN_ROOT)
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
#endif
    if (fd < 0 && (errno == ENOSYS || errno == EPERM)) fd = find_without_links(directory, path);
    close(directory);
    struct stat file;
    if (fd < 0 || (fstat(fd, &file) == 0 && S_ISREG(file.st_mode))) return fd;
    return close(fd), -1;
}

/* Another root's file is opened only once it is known to be regular, since opening a device can have side effects. */
int rbl_open_within(const char *root, const char *path) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
    if (!*root) return open(path, flags);
    int found = rbl_find_within(root, path);
    if (found < 0) return -1;
    char alias[48]; /* the unwinding thread has descriptors of its own */
    (void)snprintf(alias, sizeof alias, "/proc/thread-self/fd/%d", found);
    int fd = open(alias, flags);
    close(found);
    return fd;
}
#endif
