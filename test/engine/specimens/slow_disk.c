/* Preloaded: while the file `slow` exists, a write to a recording does not return, and `stalled` is made. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int fd, const void *bytes, size_t len) { // NOLINT(readability-inconsistent-declaration-parameter-name)
    char link[64];
    char path[4096] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".rbl") && access("slow", F_OK) == 0) {
        close(open("stalled", O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
        while (access("slow", F_OK) == 0) usleep(5000);
    }
    return syscall(SYS_write, fd, bytes, len);
}
