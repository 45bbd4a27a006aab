#include "cli/child_process.h"

#include "base/file_io.h"
#include "base/os.h"
#include "cli/cli.h"
#include "cli/signal_relay.h"
#include "cli/sudo_caller.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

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

static rbl_status fail_to_fork(rbl_error *error) {
    return rbl_fail(error, RBL_IO, "cannot start a process: %s. Raise the limit on processes.", strerror(errno));
}

rbl_status rbl_child_fork(rbl_child *child, char **command, bool keep_stdout, rbl_error *error) {
    /* If SIGCHLD is ignored, the kernel discards the command's exit status. */
    (void)signal(SIGCHLD, SIG_DFL);
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, gate) != 0 || (child->pid = fork()) < 0) return fail_to_fork(error);
    close(gate[child->pid == 0 ? 1 : 0]);
    if (child->pid == 0 && keep_stdout) dup2(STDERR_FILENO, STDOUT_FILENO);
    if (child->pid == 0) become_command(gate[0], command);
    /* Going past RLIMIT_FSIZE must not replace the command's status. */
    (void)signal(SIGXFSZ, SIG_IGN);
    child->gate = gate[1];
    child->name = command[0];
    if (rbl_relay_start(child->pid, command, child->gate)) return RBL_OK;
    rbl_status status = fail_to_fork(error);
    (void)rbl_child_wait(child);
    child->pid = 0;
    return status;
}

rbl_status rbl_child_release(rbl_child *child, const char *recording, rbl_error *error) {
    int code = send(child->gate, recording, strlen(recording) + 1, MSG_NOSIGNAL) < 0 ? errno : 0;
    shutdown(child->gate, SHUT_WR);
    while (read(child->gate, &code, sizeof code) < 0 && errno == EINTR) continue;
    if (!code) return RBL_OK;
    return rbl_fail(error, RBL_IO, "cannot run %s: %s. Check the command, and PATH.", child->name, strerror(code));
}

bool rbl_child_has_exited(const rbl_child *child) {
    siginfo_t ended;
    return rbl_os_await_exit(child->pid, false, &ended);
}

int rbl_child_wait(rbl_child *child) {
    close(child->gate);
    siginfo_t ended;
    (void)rbl_os_await_exit(child->pid, true, &ended);
    rbl_relay_stop();
    (void)waitpid(child->pid, NULL, 0);
    return ended.si_code == CLD_EXITED ? ended.si_status : EXIT_SIGNALLED + ended.si_status;
}
