/* Threads, pages and wakeups, each with a Linux form and a portable POSIX form. */
#ifndef RBL_BASE_OS_H
#define RBL_BASE_OS_H

#include "base/common.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* The calling thread's id in the OS, or 0 where there is none. */
uint32_t rbl_os_tid(void);

/* A living thread's CPU clock, which any thread may read; and its tid, where the clock's id contains it, or 0. */
bool rbl_os_cpu_clock(pthread_t thread, clockid_t *clock, uint32_t *tid);

/* Starts a thread that takes none of the program's signals, only its own faults. Returns 0 or an errno value. */
int rbl_os_start_thread(pthread_t *thread, void *(*body)(void *), void *argument, size_t stack_size);

/* Names the calling thread, and asks that its sleeps end on time. */
void rbl_os_prepare_thread(const char *name);

/* Zeroed pages that take no memory until they are touched. NULL on failure. */
void *rbl_os_pages(size_t size);
void rbl_os_pages_free(void *pages, size_t size);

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

/* Signal-safe. A PORTABLE build only sets a flag, so the sleeper does not wake before its deadline. */
void rbl_wakeup_notify_from_handler(rbl_wakeup *wakeup);

#endif
