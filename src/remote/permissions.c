#include "remote/permissions.h"

#include "remote/procfs.h"

#include <fcntl.h>
#include <unistd.h>

enum { CAP_TRACE = 19, SCOPE_DESCENDANTS = 1, SCOPE_ADMIN = 2, SCOPE_NOBODY = 3 };

#define OR_LAUNCH "or start the program with 'rblens record -- CMD'."
#define ADD_CAPABILITY "Start the container with --cap-add SYS_PTRACE (in Kubernetes, add it to the securityContext), "

static bool is_contained(void) {
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 || getenv("container") ||
           getenv("KUBERNETES_SERVICE_HOST");
}

rbl_permissions rbl_permissions_of_self(void) {
    rbl_proc_status self = {0};
    rbl_proc_status_of(AT_FDCWD, "/proc/self/status", &self);
    rbl_buf text = {0};
    bool yama = rbl_proc_read(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", &text) == 0;
    rbl_permissions permissions = {.user = geteuid(),
                                   .can_trace_any = self.capabilities >> CAP_TRACE & 1,
                                   .scope = yama ? (int)strtol((char *)text.items, NULL, 10) : 0,
                                   .filtered = self.filtered,
                                   .contained = is_contained()};
    rbl_buf_free(&text);
    return permissions;
}

bool rbl_permissions_pass_scope(const rbl_permissions *permissions) {
    return permissions->scope == 0 || (permissions->can_trace_any && permissions->scope < SCOPE_NOBODY);
}

const char *rbl_permissions_hint(const rbl_permissions *permissions, uid_t owner) {
    if (permissions->scope >= SCOPE_NOBODY) {
        return "kernel.yama.ptrace_scope is 3, which forbids it to all until the next boot. Use the rblens "
               "gem, " OR_LAUNCH;
    }
    if (permissions->can_trace_any) {
        return permissions->filtered ? "A seccomp filter may forbid it. Allow ptrace and process_vm_readv, " OR_LAUNCH
                                     : "A security module such as AppArmor or SELinux may forbid it, or the process is "
                                       "outside this user namespace. Run rblens on the host, " OR_LAUNCH;
    }
    if (permissions->user == 0) return "This root lacks CAP_SYS_PTRACE. " ADD_CAPABILITY OR_LAUNCH;
    if (permissions->contained && (permissions->user != owner || permissions->scope)) {
        return "That needs root with CAP_SYS_PTRACE. " ADD_CAPABILITY "and run as root in it; " OR_LAUNCH;
    }
    if (permissions->user != owner) return "It belongs to another user. Run with sudo, " OR_LAUNCH;
    if (permissions->scope == SCOPE_ADMIN) {
        return "kernel.yama.ptrace_scope is 2, which leaves that to root. Run with sudo, " OR_LAUNCH;
    }
    if (permissions->scope == SCOPE_DESCENDANTS) {
        return "kernel.yama.ptrace_scope is 1, which allows only a process's ancestors. Run with sudo, " OR_LAUNCH;
    }
    return "It has changed its user or has privileges that you lack, or a sandbox is in the way. Run with "
           "sudo, " OR_LAUNCH;
}

void rbl_permissions_explain(pid_t pid, const char *verb, rbl_error *error) {
    rbl_permissions permissions = rbl_permissions_of_self();
    rbl_proc_status status = {.user = (uid_t)-1};
    int directory = rbl_proc_open(pid);
    rbl_proc_status_of(directory, "status", &status);
    if (directory >= 0) close(directory);
    rbl_fail(error, RBL_IO, "cannot %s process %ld: not permitted. %s", verb, (long)pid,
             rbl_permissions_hint(&permissions, status.user));
}
