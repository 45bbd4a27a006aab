#include "remote/ptrace/partial_io_syscalls.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* The bytes that the call must move before it returns: 0 if it may return after any number, and UINT64_MAX if
 * unknown. */
static uint64_t bytes_pending(const rbl_syscall_state *call) {
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_write: return arguments[2];
    case SYS_sendto: return arguments[3] & MSG_DONTWAIT ? 0 : arguments[2];
    case SYS_recvfrom: return (arguments[3] & (MSG_WAITALL | MSG_DONTWAIT)) == MSG_WAITALL ? arguments[2] : 0;
    case SYS_sendfile: return arguments[3];
    case SYS_recvmsg: return arguments[2] & MSG_WAITALL ? UINT64_MAX : 0;
    case SYS_writev:
    case SYS_sendmsg: return UINT64_MAX;
    default: return 0;
    }
}

static bool is_written_whole(const rbl_syscall_state *call) {
    return call->number == SYS_write && call->arguments[2] <= PIPE_BUF;
}

bool rbl_transfer_is_blocked(int directory, pid_t tid) {
    rbl_syscall_state call;
    return rbl_proc_syscall(directory, tid, &call) && bytes_pending(&call) > 0 && !is_written_whole(&call);
}

bool rbl_transfer_is_short(const rbl_syscall_state *call) {
    uint64_t pending = bytes_pending(call);
    return pending != UINT64_MAX && call->result > 0 && (uint64_t)call->result < pending;
}

static bool is_blocking(int directory, int fd) {
    char name[48];
    rbl_buf text = {0};
    (void)snprintf(name, sizeof name, "fdinfo/%d", fd);
    const char *flags = rbl_proc_read(directory, name, &text) == 0 ? strstr((char *)text.items, "flags:") : NULL;
    bool blocking = flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
    rbl_buf_free(&text);
    return blocking;
}

bool rbl_transfer_was_cut(int directory, const rbl_syscall_state *call) {
    return rbl_transfer_is_short(call) && is_blocking(directory, (int)call->arguments[0]);
}
