#include "base/os.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#if !RBL_DARWIN
#include <link.h>
#endif

#if RBL_LINUX
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

int rbl_os_start_thread(pthread_t *thread, void *(*body)(void *), void *argument, size_t stack_size) {
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure) return failure;
    pthread_attr_setstacksize(&attributes, stack_size);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    failure = pthread_create(thread, &attributes, body, argument);
    /* A library with much thread-local storage can need more than that stack. */
    if (failure) failure = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

void *rbl_os_pages(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (pages == MAP_FAILED) return NULL;
#if RBL_LINUX
    /* Touching one byte must not cost a huge page. */
    (void)madvise(pages, size, MADV_NOHUGEPAGE);
#endif
    return pages;
}

void rbl_os_pages_free(void *pages, size_t size) {
    if (pages) munmap(pages, size);
}

#if !RBL_DARWIN

bool rbl_os_cpu_clock(pthread_t thread, clockid_t *clock, uint32_t *tid) {
    *tid = 0;
#if defined(_POSIX_THREAD_CPUTIME) && _POSIX_THREAD_CPUTIME >= 0
    if (pthread_getcpuclockid(thread, clock) != 0) return false;
    /* The kernel's MAKE_THREAD_CPUCLOCK keeps the inverted tid above three bits of type. */
    if (RBL_LINUX) *tid = ~(uint32_t)*clock >> 3;
    return true;
#else
    (void)thread;
    (void)clock;
    return false;
#endif
}

int64_t rbl_os_cpu_time(clockid_t clock) {
    return rbl_clock_read(clock);
}

bool rbl_os_cpu_time_lags(clockid_t clock) {
    (void)clock;
    return false;
}

bool rbl_os_resident_size(int64_t *all, int64_t *of_files) {
    *all = *of_files = 0;
    return false;
}

typedef struct {
    uintptr_t code;
    bool zeroed;
    rbl_data_scan *scan;
    void *context;
} data_search;

static int search_library(struct dl_phdr_info *library, size_t size, void *argument) {
    const data_search *search = argument;
    (void)size;
    bool has_code = false;
    for (size_t pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < library->dlpi_phnum; i++) {
            const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
            uint64_t start = library->dlpi_addr + segment->p_vaddr;
            uint64_t split = start + segment->p_filesz;
            uint64_t end = start + segment->p_memsz;
            if (segment->p_type != PT_LOAD) continue;
            if (pass == 0) has_code |= search->code >= start && search->code < end;
            if (pass == 1 && has_code && segment->p_flags & PF_W &&
                search->scan(search->context, rbl_os_align_word(search->zeroed ? split : start),
                             search->zeroed ? end : split))
                return 1;
        }
    }
    return 0;
}

bool rbl_os_search_data(uintptr_t code, bool zeroed, rbl_data_scan *scan, void *context) {
    return dl_iterate_phdr(search_library, &(data_search){code, zeroed, scan, context});
}

bool rbl_os_may_be_fault(const siginfo_t *info) {
    return info->si_code > 0 && info->si_code != SI_USER;
}

void rbl_os_leave_handler(int number, void *context, sigjmp_buf *escape) {
    (void)context;
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, number);
    pthread_sigmask(SIG_UNBLOCK, &handled, NULL);
    siglongjmp(*escape, 1);
}

bool rbl_os_await_exit(pid_t child, bool wait, siginfo_t *ended) {
    *ended = (siginfo_t){0};
    while (waitid(P_PID, (id_t)child, ended, WEXITED | WNOWAIT | (wait ? 0 : WNOHANG)) != 0) {
        if (errno != EINTR) return true;
    }
    return ended->si_pid != 0;
}

#endif

#if RBL_LINUX

/* From linux/futex.h, which musl's compilers lack. */
enum { WAKE_PRIVATE = 1 | 128, WAIT_UNTIL_PRIVATE = 9 | 128, ANY_WAKER = -1 };

uint32_t rbl_os_tid(void) {
    return (uint32_t)syscall(SYS_gettid);
}

void rbl_os_prepare_thread(const char *name) {
    (void)prctl(PR_SET_NAME, name, 0, 0, 0);
    (void)prctl(PR_SET_TIMERSLACK, 1UL, 0, 0, 0);
    /* From Linux 6.12 a thread with a short time slice preempts a busy one as it wakes. Its share of the CPU stays. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != 0) return;
    attributes.slice = 100 * RBL_US;
    (void)syscall(SYS_sched_setattr, 0, &attributes, 0);
}

void rbl_wakeup_init(rbl_wakeup *wakeup) {
    wakeup->notified = 0;
}

void rbl_wakeup_wait(rbl_wakeup *wakeup, int64_t until) {
    struct timespec deadline = rbl_timespec(until);
    (void)syscall(SYS_futex, &wakeup->notified, WAIT_UNTIL_PRIVATE, 0, &deadline, NULL, ANY_WAKER);
    wakeup->notified = 0;
}

void rbl_wakeup_notify_from_handler(rbl_wakeup *wakeup) {
    if (!atomic_exchange(&wakeup->notified, 1))
        (void)syscall(SYS_futex, &wakeup->notified, WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void rbl_wakeup_notify(rbl_wakeup *wakeup) {
    rbl_wakeup_notify_from_handler(wakeup);
}

#else

#if !RBL_DARWIN
void rbl_os_prepare_thread(const char *name) {
    (void)name;
}
#endif

void rbl_wakeup_init(rbl_wakeup *wakeup) {
    wakeup->notified = 0;
    pthread_mutex_init(&wakeup->mutex, NULL);
    pthread_cond_init(&wakeup->condition, NULL);
}

void rbl_wakeup_wait(rbl_wakeup *wakeup, int64_t until) {
    struct timespec deadline = rbl_timespec(rbl_clock_read(CLOCK_REALTIME) + rbl_max(until - rbl_now(), 0));
    pthread_mutex_lock(&wakeup->mutex);
    if (!wakeup->notified) pthread_cond_timedwait(&wakeup->condition, &wakeup->mutex, &deadline);
    wakeup->notified = 0;
    pthread_mutex_unlock(&wakeup->mutex);
}

void rbl_wakeup_notify_from_handler(rbl_wakeup *wakeup) {
    wakeup->notified = 1;
}

void rbl_wakeup_notify(rbl_wakeup *wakeup) {
    pthread_mutex_lock(&wakeup->mutex);
    wakeup->notified = 1;
    pthread_cond_signal(&wakeup->condition);
    pthread_mutex_unlock(&wakeup->mutex);
}

#endif
