#include "cli/session_directory.h"

#include "base/file_io.h"
#include "cli/sudo_caller.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool join(char *out, const char *directory, const char *name) {
    return snprintf(out, PATH_MAX, "%s/%s", directory, name) < PATH_MAX;
}

static bool find_self(const char *program, char *out) {
    if (RBL_LINUX && realpath("/proc/self/exe", out)) return true;
    if (strchr(program, '/')) return realpath(program, out);
    char candidate[PATH_MAX];
    for (const char *at = getenv("PATH"); at && *at; at += *at == ':') {
        int len = (int)strcspn(at, ":");
        bool fits = snprintf(candidate, sizeof candidate, "%.*s/%s", len ? len : 1, len ? at : ".", program) < PATH_MAX;
        if (fits && access(candidate, X_OK) == 0) return realpath(candidate, out);
        at += len;
    }
    return false;
}

static bool has_boot(const char *directory, const char *relative, char *lib) {
    char path[PATH_MAX];
    return join(path, directory, relative) && realpath(path, lib) && join(path, lib, "rblens/boot.rb") &&
           access(path, R_OK) == 0;
}

/* The gem's command says where its files are. Otherwise they are where `make` or `make install` put them. */
bool rbl_find_lib(const char *program, char lib[PATH_MAX]) {
    const char *given = getenv("RBLENS_LIB");
    bool found = given && has_boot(given, ".", lib);
    unsetenv("RBLENS_LIB"); /* it is not for another rblens under the command */
    if (found) return true;
    char self[PATH_MAX];
    if (!find_self(program, self)) return false;
    *strrchr(self, '/') = '\0';
    return has_boot(self, "lib", lib) || has_boot(self, "../lib/rblens", lib);
}

static bool prepend(const char *variable, const char *first, const char *second, const char *separator) {
    const char *old = getenv(variable);
    rbl_buf value = {0};
    rbl_buf_puts(&value, first);
    rbl_buf_puts(&value, second);
    if (old && *old) {
        rbl_buf_puts(&value, separator);
        rbl_buf_puts(&value, old);
    }
    rbl_buf_put(&value, "", 1);
    bool set = !value.failed && setenv(variable, (const char *)value.items, 1) == 0;
    rbl_buf_free(&value);
    return set;
}

/* An absolute path survives a program that clears RUBYLIB, but RUBYOPT cannot hold one with a space in it. */
static bool inject(const char *lib) {
    char boot[PATH_MAX];
    if (!strpbrk(lib, " \t\r\n")) return join(boot, lib, "rblens/boot.rb") && prepend("RUBYOPT", "-r", boot, " ");
    return prepend("RUBYLIB", "", lib, ":") && prepend("RUBYOPT", "-r", "rblens/boot", " ");
}

rbl_status rbl_session_begin(rbl_session *session, const char *lib, rbl_error *error) {
    const char *parent = getenv("TMPDIR");
    char resolved[PATH_MAX];
    if (!parent || !realpath(parent, resolved)) (void)snprintf(resolved, sizeof resolved, "/tmp");
    if (!join(session->directory, resolved, "rblens-XXXXXX") || !mkdtemp(session->directory) ||
        (session->fd = open(session->directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0) {
        session->directory[0] = '\0';
        return rbl_fail(error, RBL_IO, "cannot make a directory in %s: %s. Set TMPDIR to a writable one%s.", resolved,
                        strerror(errno), RBL_LINUX ? ", or add --engine attach" : "");
    }
    rbl_sudo_give(session->directory, rbl_sudo_caller());
    return inject(lib) && setenv("RBLENS_SESSION", session->directory, 1) == 0 ? RBL_OK : rbl_fail_memory(error);
}

bool rbl_session_received(const rbl_session *session, const char *name, rbl_buf *text) {
    struct stat entry;
    if (fstatat(session->fd, name, &entry, AT_SYMLINK_NOFOLLOW) != 0) return false;
    int fd = text ? openat(session->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd < 0) return true;
    if (fstat(fd, &entry) == 0 && entry.st_nlink == 1) (void)rbl_file_read(fd, text, RBL_ERROR_MAX);
    close(fd);
    return true;
}

pid_t rbl_session_owner(const rbl_session *session) {
    char text[64] = "";
    return readlinkat(session->fd, "owner", text, sizeof text - 1) > 0 ? (pid_t)strtol(text, NULL, 10) : 0;
}

void rbl_session_send(const rbl_session *session, const char *name) {
    (void)!symlinkat(name, session->fd, name);
}

DIR *rbl_session_list(const rbl_session *session) {
    int fd = openat(session->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (fd >= 0 && !directory) close(fd);
    return directory;
}

void rbl_session_end(rbl_session *session) {
    if (!session->directory[0]) return;
    DIR *directory = rbl_session_list(session);
    for (const struct dirent *entry = NULL; directory && (entry = readdir(directory));)
        unlinkat(session->fd, entry->d_name, 0);
    if (directory) closedir(directory);
    close(session->fd);
    rmdir(session->directory);
}
