#include "remote/context_switches.h"

#include <errno.h>

#if __has_include(<linux/perf_event.h>)
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A page that describes the log, and one of records. */
static size_t mapped_size(void) {
    return 2 * (size_t)sysconf(_SC_PAGESIZE);
}

/* The mapping keeps the event alive. It is read-only, so the kernel overwrites old records. */
bool rbl_switches_open(rbl_switches *switches, pid_t tid) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .exclude_kernel = true,
                                    .exclude_hv = true,
                                    .context_switch = true};
    int fd = (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    void *log = fd < 0 ? MAP_FAILED : mmap(NULL, mapped_size(), PROT_READ, MAP_SHARED, fd, 0);
    if (fd >= 0) close(fd);
    *switches = (rbl_switches){.log = log == MAP_FAILED ? NULL : log};
    return switches->log;
}

void rbl_switches_close(rbl_switches *switches) {
    if (switches->log) munmap((void *)switches->log, mapped_size());
    switches->log = NULL;
}

static uint64_t end_of(const struct perf_event_mmap_page *log) {
    return __atomic_load_n(&log->data_head, __ATOMIC_ACQUIRE);
}

bool rbl_switches_are_idle(const rbl_switches *switches) {
    return switches->log && switches->off_cpu && end_of(switches->log) == switches->position;
}

/* Each record is only a header. A thread's log ends while it runs, so one that has exited never seems off the CPU. */
void rbl_switches_read(rbl_switches *switches) {
    const struct perf_event_mmap_page *log = switches->log;
    uint64_t position = log ? end_of(log) : 0;
    if (!log || position == switches->position) return;
    struct perf_event_header last;
    memcpy(&last, (const char *)log + log->data_offset + (position - sizeof last) % log->data_size, sizeof last);
    switches->position = position;
    switches->off_cpu = last.type == PERF_RECORD_SWITCH && last.misc & PERF_RECORD_MISC_SWITCH_OUT;
}

#else

/* With musl the kernel's headers are a package of their own. */
bool rbl_switches_open(rbl_switches *switches, pid_t tid) {
    return (void)switches, (void)tid, errno = ENOSYS, false;
}

void rbl_switches_close(rbl_switches *switches) {
    (void)switches;
}

bool rbl_switches_are_idle(const rbl_switches *switches) {
    return (void)switches, false;
}

void rbl_switches_read(rbl_switches *switches) {
    (void)switches;
}

#endif
