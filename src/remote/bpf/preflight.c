#include "remote/bpf/preflight.h"

#include "remote/bpf/embedded_program.h"

#ifdef RBL_BPF_PROGRAM
#include "remote/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define BTF "/sys/kernel/btf/vmlinux"

enum { SYS_ADMIN = 21, PERFMON = 38, BPF = 39, OLDEST_MAJOR = 5, OLDEST_MINOR = 17 };

/* Debian and Ubuntu patch the kernel so that at a high perf_event_paranoid only CAP_SYS_ADMIN opens a perf event. The
 * level differs between them, so this tries an event that counts nothing. */
static bool perf_events_are_denied(void) {
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof event, .config = PERF_COUNT_SW_DUMMY, .disabled = true};
    int fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0) close(fd);
    return fd < 0 && errno == EACCES;
}

rbl_status rbl_bpf_check_host(rbl_error *error) {
    rbl_proc_status self = {.capabilities = UINT64_MAX};
    rbl_proc_status_of(AT_FDCWD, "/proc/self/status", &self);
    uint64_t has = self.capabilities;
    bool bpf = has >> BPF & 1;
    bool perfmon = has >> PERFMON & 1;
    if (!(has >> SYS_ADMIN & 1) && !(bpf && perfmon)) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "eBPF needs %s. Use sudo, or give a container --cap-add BPF --cap-add PERFMON, and on Debian "
                        "or Ubuntu --cap-add SYS_ADMIN.",
                        bpf       ? "CAP_PERFMON"
                        : perfmon ? "CAP_BPF"
                                  : "CAP_BPF and CAP_PERFMON");
    }
    if (!(has >> SYS_ADMIN & 1) && perf_events_are_denied()) {
        return rbl_fail(error, RBL_UNSUPPORTED,
                        "eBPF needs CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2, as on Debian and "
                        "Ubuntu. Use sudo, give a container --cap-add SYS_ADMIN, or set that to 2.");
    }
    if (access(BTF, R_OK) == 0) return RBL_OK;
    return rbl_fail(error, RBL_UNSUPPORTED,
                    "eBPF needs the kernel's BTF, and there is no " BTF
                    ". Mount /sys, or use a kernel with CONFIG_DEBUG_INFO_BTF.");
}

static bool is_too_old(const char *release) {
    char *rest = NULL;
    long major = strtol(release, &rest, 10);
    return major < OLDEST_MAJOR || (major == OLDEST_MAJOR && *rest && strtol(rest + 1, NULL, 10) < OLDEST_MINOR);
}

/* The kernel's version is checked only after a failure, since an older kernel may have the features backported. */
rbl_status rbl_bpf_explain(const char *step, int code, rbl_error *error) {
    struct utsname host = {0};
    (void)uname(&host);
    if (is_too_old(host.release)) {
        return rbl_fail(error, RBL_UNSUPPORTED, "eBPF needs bpf_loop, and Linux %s lacks it. Use Linux %d.%d or later.",
                        host.release, OLDEST_MAJOR, OLDEST_MINOR);
    }
    const char *hint = "Set RBLENS_BPF_LOG=1 to see the kernel's reason.";
    if (code == EPERM) {
        hint = "A sandbox, a user namespace or the kernel's lockdown forbids it: allow bpf and perf_event_open, or run "
               "rblens on the host.";
    }
    if (code == ENOSYS) hint = "Use a kernel with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS, and allow those calls.";
    if (code == ENOENT) hint = "Use a kernel with CONFIG_PERF_EVENTS and CONFIG_FTRACE_SYSCALLS.";
    if (code == EMFILE || code == ENOMEM) hint = "Raise the limits on open files and on memory.";
    return rbl_fail(error, RBL_UNSUPPORTED, "eBPF cannot %s: %s. %s", step, strerror(code), hint);
}
#endif
