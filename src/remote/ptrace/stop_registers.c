#include "remote/ptrace/stop_registers.h"

#include "remote/ptrace/partial_io_syscalls.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

enum { EPOLL_PWAIT2 = 441 };

#if defined(__x86_64__)

enum { RESTART_UNLESS_HANDLED = 514 }; /* ERESTARTNOHAND, which no C library defines */

/* The calls that a stop makes fail with EINTR, where the kernel restarts all others: see signal(7). */
static bool fails_when_stopped(unsigned long long call) {
    enum { IO_PGETEVENTS = 333, IO_URING_ENTER = 426 };
    static const unsigned CALLS[] = {SYS_epoll_wait, SYS_epoll_pwait,  EPOLL_PWAIT2,  SYS_rt_sigtimedwait, SYS_semop,
                                     SYS_semtimedop, SYS_io_getevents, IO_PGETEVENTS, IO_URING_ENTER,      SYS_read,
                                     SYS_readv,      SYS_write,        SYS_writev,    SYS_accept,          SYS_accept4,
                                     SYS_connect,    SYS_recvfrom,     SYS_recvmsg,   SYS_recvmmsg,        SYS_sendto,
                                     SYS_sendmsg,    SYS_sendmmsg,     SYS_sendfile,  SYS_splice};
    for (size_t i = 0; i < RBL_COUNT(CALLS); i++) {
        if (CALLS[i] == call) return true;
    }
    return false;
}

static void note_registers(rbl_stop *stop, const struct user_regs_struct *regs) {
    const uint64_t registers[RBL_REGISTERS] = {regs->rax, regs->rcx, regs->rdx, regs->rbx, regs->rsp, regs->rbp,
                                               regs->rsi, regs->rdi, regs->r8,  regs->r9,  regs->r10, regs->r11,
                                               regs->r12, regs->r13, regs->r14, regs->r15};
    memcpy(stop->registers, registers, sizeof registers);
    stop->ip = regs->rip;
    stop->call =
        (rbl_syscall_state){(int64_t)regs->orig_rax, (int64_t)regs->rax, {regs->rdi, regs->rsi, regs->rdx, regs->r10}};
    stop->has_registers = rbl_registers_of_kernel((rbl_text){(const char *)regs, sizeof *regs}, &stop->native_stack);
}

rbl_stop rbl_stop_of_registers(rbl_text saved) {
    rbl_stop stop = {0};
    struct user_regs_struct regs = {0};
    if (saved.len <= offsetof(struct user_regs_struct, rsp) || saved.len > sizeof regs) return stop;
    memcpy(&regs, saved.bytes, saved.len);
    note_registers(&stop, &regs);
    return stop;
}

/* The stop may have made a system call fail with EINTR. That call is restarted, unless one of the program's own signal
 * handlers has to run. */
void rbl_stop_read_registers(rbl_stop *stop) {
    struct user_regs_struct regs;
    if (stop->has_registers || ptrace(PTRACE_GETREGS, stop->tid, NULL, &regs) != 0) return;
    note_registers(stop, &regs);
    if ((int64_t)regs.rax != -EINTR || !fails_when_stopped(regs.orig_rax)) return;
    (void)ptrace(PTRACE_POKEUSER, stop->tid, rbl_pointer(offsetof(struct user_regs_struct, rax)),
                 rbl_pointer((uint64_t)-RESTART_UNLESS_HANDLED));
}

#elif defined(__aarch64__)

enum { NUMBER = 8, FRAME_POINTER = 29, LINK = 30, EPOLL_MASK = 4, INSTRUCTION = 4, NO_CALL = -1 };
#define SVC 0xD4000001U

rbl_stop rbl_stop_of_registers(rbl_text saved) {
    rbl_stop stop = {0};
    stop.has_registers = rbl_registers_of_kernel(saved, &stop.native_stack);
    stop.ip = stop.native_stack.pc;
    return stop;
}

static uint64_t word_at(pid_t tid, rbl_addr address) {
    return (uint64_t)ptrace(PTRACE_PEEKDATA, tid, rbl_pointer(address), NULL);
}

/* A call's result has replaced its first argument in x0. The kernel keeps the argument, but from Linux 5.3 shows it
 * only at a stop for a call, which it knows by the stop's siginfo. That of a stop without a signal has no other use. */
static bool read_first_argument(const rbl_stop *stop, uint64_t *out) {
    enum { GET_SYSCALL_INFO = 0x420E, SECCOMP_CODE = SIGTRAP | 7 << 8, SECCOMP_STOP = 3 };
    struct {
        uint8_t kind;
        uint64_t ip, sp, number, arguments[6];
    } call = {0};
    siginfo_t info = {.si_signo = SIGTRAP, .si_code = SECCOMP_CODE};
    if (stop->signal || ptrace(PTRACE_SETSIGINFO, stop->tid, NULL, &info) != 0 ||
        syscall(SYS_ptrace, GET_SYSCALL_INFO, stop->tid, sizeof call, &call) <= 0) {
        return false;
    }
    *out = call.arguments[0];
    return call.kind == SECCOMP_STOP;
}

static bool is_epoll(pid_t tid, uint64_t fd) {
    static const char EPOLL[] = "anon_inode:[eventpoll]";
    char path[64];
    char name[sizeof EPOLL] = "";
    (void)snprintf(path, sizeof path, "/proc/%ld/fd/%d", (long)tid, (int)fd);
    return readlink(path, name, sizeof name) == sizeof EPOLL - 1 && strcmp(name, EPOLL) == 0;
}

static bool has_pending_signal(pid_t tid) {
    enum { PEEK_SIGINFO = 0x4209, OF_THREAD = 0, OF_PROCESS = 1 };
    siginfo_t info;
    for (uint32_t queue = OF_THREAD; queue <= OF_PROCESS; queue++) {
        struct {
            uint64_t offset;
            uint32_t queue;
            int32_t count;
        } wanted = {0, queue, 1};
        if (syscall(SYS_ptrace, PEEK_SIGINFO, tid, &wanted, &info) != 0) return true;
    }
    return false;
}

/* The return from a signal handler restores the same registers as the call that the signal interrupted. The kernel
 * saves these two just below the stack pointer, unless the handler has a stack of its own. */
static bool has_left_handler(pid_t tid, const struct user_regs_struct *regs) {
    return word_at(tid, regs->sp - RBL_WORD) == regs->regs[LINK] &&
           word_at(tid, regs->sp - (rbl_addr)2 * RBL_WORD) == regs->regs[FRAME_POINTER];
}

/* A restart here is unconditional, so it is made only if no signal can have caused the failure. And it is made only for
 * epoll, whose first argument can be checked: after a handler the kernel shows another value. */
static bool must_restart(const rbl_stop *stop, const struct user_regs_struct *regs) {
    const rbl_syscall_state *call = &stop->call;
    return call->result == -EINTR && (call->number == SYS_epoll_pwait || call->number == EPOLL_PWAIT2) &&
           !regs->regs[EPOLL_MASK] && is_epoll(stop->tid, call->arguments[0]) && !has_left_handler(stop->tid, regs) &&
           !has_pending_signal(stop->tid);
}

void rbl_stop_read_registers(rbl_stop *stop) {
    struct user_regs_struct regs;
    if (stop->has_registers ||
        ptrace(PTRACE_GETREGSET, stop->tid, rbl_pointer(NT_PRSTATUS), &(struct iovec){&regs, sizeof regs}) != 0) {
        return;
    }
    stop->has_registers = rbl_registers_of_kernel((rbl_text){(const char *)&regs, sizeof regs}, &stop->native_stack);
    stop->ip = regs.pc;
    stop->call = (rbl_syscall_state){.number = NO_CALL};
    rbl_syscall_state seen = {
        (int64_t)regs.regs[NUMBER], (int64_t)regs.regs[0], {0, regs.regs[1], regs.regs[2], regs.regs[3]}};
    if ((seen.result != -EINTR && !rbl_transfer_is_short(&seen)) ||
        (uint32_t)word_at(stop->tid, regs.pc - INSTRUCTION) != SVC || !read_first_argument(stop, &seen.arguments[0])) {
        return;
    }
    stop->call = seen;
    if (!must_restart(stop, &regs)) return;
    regs.regs[0] = stop->call.arguments[0];
    regs.pc -= INSTRUCTION;
    (void)ptrace(PTRACE_SETREGSET, stop->tid, rbl_pointer(NT_PRSTATUS), &(struct iovec){&regs, sizeof regs});
}

#else

rbl_stop rbl_stop_of_registers(rbl_text saved) {
    return (void)saved, (rbl_stop){0};
}

void rbl_stop_read_registers(rbl_stop *stop) {
    stop->call.number = -1;
}

#endif
