/* The calls that differ between systems. os.c has their Linux and POSIX forms, and os_darwin.c those for macOS. */
#ifndef RBL_BASE_OS_H
#define RBL_BASE_OS_H

#include "base/clock.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#if RBL_LINUX
/* The calling thread's id in the kernel. */
uint32_t rbl_os_tid(void);
#endif

/* A living thread's CPU clock, which any thread may read; and its id in the kernel, or 0. */
bool rbl_os_cpu_clock(pthread_t thread, clockid_t *clock, uint32_t *tid);

/* Reads such a clock; -1 when its thread is gone. Signal-safe for the calling thread's own. */
int64_t rbl_os_cpu_time(clockid_t clock);

/* Whether the clock may stand still though its thread is running. On macOS, another thread's clock is brought up to
 * date only as that thread enters the kernel, which it does at least once in each quantum. */
#define RBL_OS_CPU_TIME_LAG (10 * RBL_MS)
bool rbl_os_cpu_time_lags(clockid_t clock);

/* Starts a thread that takes none of the program's signals, only its own faults. Returns 0 or an errno value. */
int rbl_os_start_thread(pthread_t *thread, void *(*body)(void *), void *argument, size_t stack_size);

/* Names the calling thread, and asks that its sleeps end on time. */
void rbl_os_prepare_thread(const char *name);

/* Zeroed pages that take no memory until they are touched. NULL on failure. */
void *rbl_os_pages(size_t size);
void rbl_os_pages_free(void *pages, size_t size);

/* Our own RSS in bytes, and the part of it that holds none of the program's data. False except on macOS. */
bool rbl_os_resident_size(int64_t *all, int64_t *of_files);

/* Gives `scan` each range of static variables of the executable or library that has `code`, until it returns true:
 * those that start as zero, or the others. Each range starts at a whole word. */
typedef bool rbl_data_scan(void *context, uint64_t start, uint64_t end);
bool rbl_os_search_data(uintptr_t code, bool zeroed, rbl_data_scan *scan, void *context);

static inline uint64_t rbl_os_align_word(uint64_t address) {
    return (address + sizeof(void *) - 1) & ~(uint64_t)(sizeof(void *) - 1);
}

/* False for a SIGSEGV or SIGBUS that is known to have been sent by a process. */
bool rbl_os_may_be_fault(const siginfo_t *info);

/* From the handler of signal `number`, continues at `escape`, which has saved no mask. If this returns, the handler
 * must return at once. */
void rbl_os_leave_handler(int number, void *context, sigjmp_buf *escape);

/* Whether a child has exited or cannot be waited for. It is not reaped. */
bool rbl_os_await_exit(pid_t child, bool wait, siginfo_t *ended);

/* Lets one thread sleep until a time, or until another thread wakes it. */
typedef struct {
    _Atomic uint32_t notified;
#if !RBL_LINUX
    pthread_mutex_t mutex;
    pthread_cond_t condition;
#endif
} rbl_wakeup;

void rbl_wakeup_init(rbl_wakeup *wakeup);
void rbl_wakeup_wait(rbl_wakeup *wakeup, int64_t until);
void rbl_wakeup_notify(rbl_wakeup *wakeup);

/* Signal-safe. Outside Linux it only sets a flag, so the sleeper does not wake before its deadline. */
void rbl_wakeup_notify_from_handler(rbl_wakeup *wakeup);

#endif
