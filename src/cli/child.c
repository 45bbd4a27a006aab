#include "cli/child.h"

#include "base/file.h"
#include "cli/cli.h"
#include "cli/sudo.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

static const int RELAYED[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

static volatile sig_atomic_t relay_to;
static struct sigaction before_relay[RBL_COUNT(RELAYED)];

static void become_command(int gate, char **command) {
    char path[PATH_MAX + 1] = "";
    ssize_t len = 0;
    while ((len = recv(gate, path, PATH_MAX, MSG_WAITALL)) < 0 && errno == EINTR) continue;
    if (len <= 0) _exit(RBL_EXIT_FAILURE);
    bool ready =
        fcntl(gate, F_SETFD, FD_CLOEXEC) == 0 && rbl_sudo_drop() && (!*path || setenv("RBLENS_OUT", path, 1) == 0);
    if (ready) execvp(command[0], command);
    int code = errno;
    (void)rbl_file_write(gate, &code, sizeof code);
    _exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

rbl_status rbl_child_fork(rbl_child *child, char **command, bool keep_stdout, rbl_error *error) {
    /* If it is ignored, the command's status is thrown away. */
    (void)signal(SIGCHLD, SIG_DFL);
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, gate) != 0 || (child->pid = fork()) < 0) {
        return rbl_fail(error, RBL_IO, "cannot start a process: %s. Raise the limit on processes.", strerror(errno));
    }
    close(gate[child->pid == 0 ? 1 : 0]);
    if (child->pid == 0 && keep_stdout) dup2(STDERR_FILENO, STDOUT_FILENO);
    if (child->pid == 0) become_command(gate[0], command);
    /* Going past RLIMIT_FSIZE must not replace the command's status. */
    (void)signal(SIGXFSZ, SIG_IGN);
    child->gate = gate[1];
    child->name = command[0];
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

rbl_status rbl_child_release(rbl_child *child, const char *recording, rbl_error *error) {
    struct sigaction action = {.sa_flags = SA_SIGINFO};
    action.sa_sigaction = relay;
    sigemptyset(&action.sa_mask);
    relay_to = child->pid;
    for (size_t i = 0; i < RBL_COUNT(RELAYED); i++) sigaction(RELAYED[i], &action, &before_relay[i]);

    int code = send(child->gate, recording, strlen(recording) + 1, MSG_NOSIGNAL) < 0 ? errno : 0;
    shutdown(child->gate, SHUT_WR);
    while (read(child->gate, &code, sizeof code) < 0 && errno == EINTR) continue;
    if (!code) return RBL_OK;
    return rbl_fail(error, RBL_IO, "cannot run %s: %s. Check the command, and PATH.", child->name, strerror(code));
}

bool rbl_child_has_exited(const rbl_child *child) {
    siginfo_t ended = {0};
    return waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOWAIT | WNOHANG) != 0 || ended.si_pid != 0;
}

int rbl_child_wait(rbl_child *child) {
    close(child->gate);
    /* It is reaped only after the relay has stopped, so that its pid cannot be another's by then. */
    siginfo_t ended = {0};
    while (waitid(P_PID, (id_t)child->pid, &ended, WEXITED | WNOWAIT) != 0 && errno == EINTR) continue;
    for (size_t i = 0; relay_to && i < RBL_COUNT(RELAYED); i++) sigaction(RELAYED[i], &before_relay[i], NULL);
    relay_to = 0;
    (void)waitpid(child->pid, NULL, 0);
    return ended.si_code == CLD_EXITED ? ended.si_status : EXIT_SIGNALLED + ended.si_status;
}
