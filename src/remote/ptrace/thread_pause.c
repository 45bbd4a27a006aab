#include "remote/ptrace/thread_pause.h"

#include "base/clock.h"
#include "remote/procfs.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

/* Not every C library defines these: __WALL and __WNOTHREAD. */
enum { EVENT_SHIFT = 8, ALL_THREADS = 0x40000000, OWN_ONLY = 0x20000000 };

/* How often to check for a tracer: another rblens traces a thread only for microseconds, but a debugger stays. */
enum { TRACER_CHECKS = 20 };

int rbl_pause_ask(pid_t tid) {
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0) return errno;
    /* This fails only if the thread has died, which the wait will report. */
    (void)ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    return 0;
}

/* The stop is not consumed: the signal in it would be lost if we were killed before passing it on. */
static int peek(rbl_stop *out) {
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | ALL_THREADS | OWN_ONLY) != 0) return errno;
    if (!info.si_pid) return EAGAIN;
    *out = (rbl_stop){.tid = info.si_pid, .dead = info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED};
    if (out->dead) return 0;
    if (info.si_code == CLD_TRAPPED && info.si_status >> EVENT_SHIFT == 0) out->signal = info.si_status;
    return 0;
}

bool rbl_pause_await(int64_t spin, int64_t until, rbl_stop *out) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (int64_t started = rbl_now(), now = started;; now = rbl_now()) {
        int failure = peek(out);
        if (failure != EAGAIN || now >= until) return errno = failure, !failure;
        struct timespec wait = rbl_timespec(until - now);
        if (now - started >= spin) (void)sigtimedwait(&child, NULL, &wait);
    }
}

/* A thread that dies while traced must be reaped by its tracer before its parent can reap it. */
void rbl_pause_release(rbl_stop *stop, bool own_child) {
    if (!stop->dead) rbl_stop_read_registers(stop);
    if (!stop->dead && ptrace(PTRACE_DETACH, stop->tid, NULL, rbl_pointer((rbl_addr)stop->signal)) == 0) return;
    siginfo_t info;
    if (stop->dead && !own_child)
        (void)waitid(P_PID, (id_t)stop->tid, &info, WEXITED | WNOHANG | ALL_THREADS | OWN_ONLY);
}

/* Seizing pid 0 fails with ESRCH, unless a sandbox refuses ptrace itself. */
bool rbl_pause_is_forbidden(void) {
    return ptrace(PTRACE_SEIZE, 0, NULL, NULL) != 0 && errno != ESRCH;
}

rbl_status rbl_pause_check(pid_t pid, rbl_error *error) {
    int directory = rbl_proc_open(pid);
    rbl_proc_status status = {0};
    for (int attempt = 0; attempt < TRACER_CHECKS; attempt++) {
        if (!rbl_proc_status_of(directory, "status", &status) || !status.tracer) break;
        struct timespec pause = rbl_timespec(RBL_MS + attempt * 37 * RBL_US);
        nanosleep(&pause, NULL);
    }
    if (directory >= 0) close(directory);
    if (!status.tracer && !rbl_pause_is_forbidden()) return RBL_OK;
    if (!status.tracer) {
        return rbl_fail(error, RBL_IO,
                        "cannot pause process %ld: a sandbox forbids ptrace. Allow it, or add --nonblocking.",
                        (long)pid);
    }
    rbl_buf name = {0};
    directory = rbl_proc_open(status.tracer);
    (void)rbl_proc_read(directory, "comm", &name);
    if (directory >= 0) close(directory);
    rbl_fail(error, RBL_IO,
             "cannot pause process %ld: it is already traced by process %ld (%.*s). Detach that, or add --nonblocking.",
             (long)pid, (long)status.tracer, (int)(name.len ? name.len - 1 : 0), rbl_buf_text(&name).bytes);
    rbl_buf_free(&name);
    return RBL_IO;
}
