/* Preloaded into a Ruby. It stalls each write to a draft for as long as the file `stall` exists, and tells of each
 * getenv that is called without the GVL for one of rblens's variables. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int fd, const void *bytes, size_t len) { // NOLINT(readability-inconsistent-declaration-parameter-name)
    char link[64];
    char path[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, ".part")) {
        while (access("stall", F_OK) == 0) usleep(10000);
    }
    return syscall(SYS_write, fd, bytes, len);
}

char *getenv(const char *name) {
    int (*has_gvl)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "ruby_thread_has_gvl_p");
    if (strncmp(name, "RBLENS_", strlen("RBLENS_")) == 0 && has_gvl && !has_gvl())
        (void)dprintf(STDERR_FILENO, "%s was read without the GVL\n", name);
    return ((char *(*)(const char *))dlsym(RTLD_NEXT, "getenv"))(name);
}
