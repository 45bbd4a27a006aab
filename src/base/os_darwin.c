/* The macOS form of os.h. docs/internals/macos.md says where each claim about Darwin was checked. */
#include "base/os.h"

#if RBL_DARWIN

#include "base/clock.h"

#include <dlfcn.h>
#include <errno.h>
#include <mach-o/loader.h>
#include <mach/mach.h>
#include <pthread/qos.h>
#include <string.h>
#include <sys/wait.h>

/* The clock is the thread's Mach port. This call adds no reference to it, so there is none to release. */
bool rbl_os_cpu_clock(pthread_t thread, clockid_t *clock, uint32_t *tid) {
    uint64_t id = 0;
    mach_port_t port = pthread_mach_thread_np(thread);
    *clock = (clockid_t)port;
    *tid = pthread_threadid_np(thread, &id) == 0 ? (uint32_t)id : 0;
    return port != MACH_PORT_NULL;
}

static bool is_own(clockid_t clock) {
    return (mach_port_t)clock == pthread_mach_thread_np(pthread_self());
}

static bool read_thread(clockid_t clock, thread_basic_info_data_t *info) {
    mach_msg_type_number_t count = THREAD_BASIC_INFO_COUNT;
    return thread_info((mach_port_t)clock, THREAD_BASIC_INFO, (thread_info_t)info, &count) == KERN_SUCCESS;
}

static int64_t nanoseconds(time_value_t time) {
    return time.seconds * RBL_SECOND + time.microseconds * RBL_US;
}

/* thread_info waits on the caller's one reply port, so a signal handler must not use it. */
int64_t rbl_os_cpu_time(clockid_t clock) {
    if (is_own(clock)) return rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    thread_basic_info_data_t info;
    return read_thread(clock, &info) ? nanoseconds(info.user_time) + nanoseconds(info.system_time) : -1;
}

bool rbl_os_cpu_time_lags(clockid_t clock) {
    thread_basic_info_data_t info;
    return !is_own(clock) && read_thread(clock, &info) && info.run_state == TH_STATE_RUNNING;
}

/* The kernel lets a sleep run late by a quarter of its length, and in this class by an eighth. */
void rbl_os_prepare_thread(const char *name) {
    (void)pthread_setname_np(name);
    (void)pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0);
}

/* Pages that malloc has given back stay resident for a while, and count here with those of files. */
bool rbl_os_resident_size(int64_t *all, int64_t *of_files) {
    task_vm_info_data_t info;
    mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
    if (task_info(mach_task_self(), TASK_VM_INFO, (task_info_t)&info, &count) != KERN_SUCCESS) return false;
    *all = (int64_t)info.resident_size;
    *of_files = rbl_max(*all - (int64_t)info.internal, 0);
    return true;
}

/* The segment after `last`, or the first; NULL at the end. */
static const struct segment_command_64 *next_segment(const struct mach_header_64 *header,
                                                     const struct segment_command_64 *last) {
    const char *end = (const char *)(header + 1) + header->sizeofcmds;
    for (const char *at = last ? (const char *)last + last->cmdsize : (const char *)(header + 1); at < end;) {
        const struct load_command *command = (const void *)at;
        if (command->cmd == LC_SEGMENT_64) return (const void *)at;
        at += command->cmdsize;
    }
    return NULL;
}

/* The image is libruby, or a Ruby that was linked statically. Its header is at the start of __TEXT. */
bool rbl_os_search_data(uintptr_t code, bool zeroed, rbl_data_scan *scan, void *context) {
    Dl_info image;
    if (!dladdr((const void *)code, &image)) return false; // NOLINT(performance-no-int-to-ptr)
    const struct mach_header_64 *header = image.dli_fbase;
    const struct segment_command_64 *segment = header->magic == MH_MAGIC_64 ? next_segment(header, NULL) : NULL;
    while (segment && strncmp(segment->segname, SEG_TEXT, sizeof segment->segname) != 0)
        segment = next_segment(header, segment);
    if (!segment) return false;
    uint64_t slide = (uintptr_t)header - segment->vmaddr;
    for (segment = NULL; (segment = next_segment(header, segment));) {
        const struct section_64 *sections = (const void *)(segment + 1);
        for (uint32_t i = 0; segment->initprot & VM_PROT_WRITE && i < segment->nsects; i++) {
            if ((sections[i].flags & SECTION_TYPE) != (zeroed ? S_ZEROFILL : S_REGULAR)) continue;
            uint64_t start = sections[i].addr + slide;
            if (scan(context, rbl_os_align_word(start), start + sections[i].size)) return true;
        }
    }
    return false;
}

/* A general protection fault has the code 0, as `kill` does, and on arm64 `kill` has the code of a fault. */
bool rbl_os_may_be_fault(const siginfo_t *info) {
    (void)info;
    return true;
}

/* Only a return from the handler tells the kernel that the thread has left its alternate stack. After a jump, Ruby's
 * handler of a stack overflow would be run on the full stack. The form of siglongjmp that does tell it sets the signal
 * mask of every thread. So the handler returns into the jump, which reads the stack but never writes to it. */
void rbl_os_leave_handler(int number, void *context, sigjmp_buf *escape) {
    (void)number;
    ucontext_t *interrupted = context;
    uintptr_t stack = (uintptr_t)escape & ~(uintptr_t)15;
#ifdef __x86_64__
    interrupted->uc_mcontext->__ss.__rdi = (uintptr_t)escape;
    interrupted->uc_mcontext->__ss.__rsi = 1;
    interrupted->uc_mcontext->__ss.__rsp = stack;
    interrupted->uc_mcontext->__ss.__rip = (uintptr_t)siglongjmp;
#else
    interrupted->uc_mcontext->__ss.__x[0] = (uintptr_t)escape;
    interrupted->uc_mcontext->__ss.__x[1] = 1;
    arm_thread_state64_set_sp(interrupted->uc_mcontext->__ss, stack);
    arm_thread_state64_set_pc_fptr(interrupted->uc_mcontext->__ss, siglongjmp);
#endif
}

/* The kernel's own WSTOPPED includes the bit of WEXITED, so a stop is reported too, again and again until it is taken.
 */
bool rbl_os_await_exit(pid_t child, bool wait, siginfo_t *ended) {
    for (;;) {
        *ended = (siginfo_t){0};
        int failed = waitid(P_PID, (id_t)child, ended, WEXITED | WNOWAIT | (wait ? 0 : WNOHANG));
        if (failed && errno != EINTR) return true;
        if (!failed && ended->si_code != CLD_STOPPED) return ended->si_pid != 0;
        if (!failed) (void)waitid(P_PID, (id_t)child, ended, WSTOPPED | WNOHANG);
    }
}

#endif
