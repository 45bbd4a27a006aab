#include "cli/launch.h"

#include "base/file.h"
#include "cli/cli.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

static const int RELAYED[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

static volatile sig_atomic_t relay_to;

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
static bool find_lib(const char *program, char *lib) {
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

/* A whole path survives a program that clears RUBYLIB, but RUBYOPT cannot hold one with a space in it. */
static bool inject(const char *lib) {
    char boot[PATH_MAX];
    if (!strpbrk(lib, " \t\r\n")) return join(boot, lib, "rblens/boot.rb") && prepend("RUBYOPT", "-r", boot, " ");
    return prepend("RUBYLIB", "", lib, ":") && prepend("RUBYOPT", "-r", "rblens/boot", " ");
}

static rbl_status make_session(rbl_launch *launch, rbl_error *error) {
    const char *parent = getenv("TMPDIR");
    char resolved[PATH_MAX];
    if (!parent || !realpath(parent, resolved)) (void)snprintf(resolved, sizeof resolved, "/tmp");
    if (join(launch->session, resolved, "rblens-XXXXXX") && mkdtemp(launch->session)) return RBL_OK;
    launch->session[0] = '\0';
    return rbl_fail(error, RBL_IO, "cannot make a directory in %s: %s. Set TMPDIR to a writable one.", resolved,
                    strerror(errno));
}

static void become_command(const rbl_launch *launch, int gate, char **command) {
    rbl_buf path = {0};
    if (rbl_file_read(gate, &path, PATH_MAX) != 0 || path.len == 0) _exit(RBL_EXIT_FAILURE);
    close(gate);
    path.items[path.len] = '\0';
    if (setenv("RBLENS_OUT", (const char *)path.items, 1) == 0) execvp(command[0], command);

    int code = errno;
    char failure[PATH_MAX];
    int fd = join(failure, launch->session, "failure") ? open(failure, O_WRONLY | O_CREAT, 0600) : -1;
    dprintf(fd, "cannot run %s: %s. Check the command, and PATH.", command[0], strerror(code));
    _exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

rbl_status rbl_launch_prepare(rbl_launch *launch, const char *program, char **command, bool keep_stdout,
                              rbl_error *error) {
    *launch = (rbl_launch){.gate = -1};
    char lib[PATH_MAX];
    if (!find_lib(program, lib)) {
        return rbl_fail(
            error, RBL_UNSUPPORTED,
            "cannot find rblens's Ruby files near this binary. Run 'gem install rblens', or 'make install'.");
    }
    rbl_status status = make_session(launch, error);
    if (status != RBL_OK) return status;
    if (!inject(lib) || setenv("RBLENS_SESSION", launch->session, 1) != 0) return rbl_fail_memory(error);

    /* If it is ignored, the command's status is thrown away. */
    (void)signal(SIGCHLD, SIG_DFL);
    int gate[2];
    if (pipe(gate) != 0 || (launch->pid = fork()) < 0) {
        return rbl_fail(error, RBL_IO, "cannot start a process: %s. Raise the limit on processes.", strerror(errno));
    }
    close(gate[launch->pid == 0 ? 1 : 0]);
    if (launch->pid == 0 && keep_stdout) dup2(STDERR_FILENO, STDOUT_FILENO);
    if (launch->pid == 0) become_command(launch, gate[0], command);
    /* Going past RLIMIT_FSIZE must not replace the command's status. */
    (void)signal(SIGXFSZ, SIG_IGN);
    launch->gate = gate[1];
    return RBL_OK;
}

/* The terminal's own signals reach the command directly. */
static void relay(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved_errno = errno;
    bool sent = info->si_code == SI_USER || info->si_code == SI_QUEUE;
    if (sent && relay_to > 0 && info->si_pid != relay_to) kill(relay_to, number);
    errno = saved_errno;
}

static int await(rbl_launch *launch) {
    close(launch->gate);
    launch->gate = -1;
    /* It is reaped only after the relay has stopped, so that its pid cannot be another's by then. */
    siginfo_t ended = {0};
    while (waitid(P_PID, (id_t)launch->pid, &ended, WEXITED | WNOWAIT) != 0 && errno == EINTR) continue;
    relay_to = 0;
    (void)waitpid(launch->pid, NULL, 0);
    return ended.si_code == CLD_EXITED ? ended.si_status : EXIT_SIGNALLED + ended.si_status;
}

int rbl_launch_run(rbl_launch *launch, const char *path) {
    struct sigaction before[RBL_COUNT(RELAYED)];
    struct sigaction action = {.sa_flags = SA_SIGINFO};
    action.sa_sigaction = relay;
    sigemptyset(&action.sa_mask);
    relay_to = launch->pid;
    for (size_t i = 0; i < RBL_COUNT(RELAYED); i++) sigaction(RELAYED[i], &action, &before[i]);
    (void)rbl_file_write(launch->gate, path, strlen(path));
    int status = await(launch);
    for (size_t i = 0; i < RBL_COUNT(RELAYED); i++) sigaction(RELAYED[i], &before[i], NULL);
    return status;
}

bool rbl_launch_heard(const rbl_launch *launch, const char *name, rbl_buf *text) {
    char path[PATH_MAX];
    struct stat entry;
    if (!join(path, launch->session, name) || lstat(path, &entry) != 0) return false;
    int fd = text ? open(path, O_RDONLY) : -1;
    if (fd < 0) return true;
    (void)rbl_file_read(fd, text, RBL_ERROR_MAX);
    close(fd);
    return true;
}

void rbl_launch_end(rbl_launch *launch) {
    if (launch->gate >= 0) await(launch);
    DIR *directory = launch->session[0] ? opendir(launch->session) : NULL;
    if (!directory) return;
    for (const struct dirent *entry = NULL; (entry = readdir(directory));) unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
    rmdir(launch->session);
}
