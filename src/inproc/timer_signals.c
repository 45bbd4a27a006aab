#include "inproc/timer_signals.h"

#include "inproc/cpu_time.h"
#include "inproc/native_frames.h"
#include "inproc/sample_own_stack.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#if RBL_LINUX
#include <sys/syscall.h>
#include <sys/utsname.h>
#endif

/* A thread that has not taken the signal within this time is off its CPU or in the kernel, and will take it before it
 * runs user code. */
#define ANSWER_TIMEOUT (100 * RBL_US)

/* One native thread's timer. Records are reused but never freed, since a late signal may still point to one. */
typedef struct thread_timer {
    rbl_signal_target target;
    struct thread_timer *next, *next_spare;
    bool in_use;
    bool claimed; /* it is in its thread's pthread key, whose destructor releases it */
    _Atomic bool has_timer;
#if RBL_LINUX
    timer_t timer;
#endif
} thread_timer;

static struct {
    int number;
    int trapped;     /* the program's last signal, whose handler it may not have installed yet */
    bool cpu_timers; /* the records' timers are on CPU clocks, for line samples */
    bool has_key;
    pthread_key_t key;
    thread_timer *records, *spare; /* these and `unclaimed` are under the `registry` lock */
    size_t unclaimed;
    _Atomic(rbl_signal_target *) addressed; /* the last signal's target, where a signal cannot carry a pointer */
} signals;

/* Threads without the GVL, and those of other Ractors, can fork at the same time. */
static _Thread_local struct {
    bool blocked;
    sigset_t mask;
} before_fork;

static void on_signal(int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    rbl_signal_target *target = !RBL_LINUX                  ? signals.addressed
                                : info->si_code == SI_TIMER ? info->si_value.sival_ptr
                                                            : NULL;
    if (target && pthread_equal(target->pthread, pthread_self())) {
        atomic_store_explicit(&target->sent, 0, memory_order_release);
        if (rbl_engine.active && rbl_engine.signals) rbl_self_sample_on_signal(target, rbl_now(), context);
        if (rbl_engine.active && !rbl_engine.signals) rbl_self_sample_line(target, rbl_now(), context);
        rbl_inproc_thread *thread = target->thread;
        /* The thread released the GVL without blocking the signal. Block it now, so that the timer does not wake it
         * again. */
        if (RBL_LINUX && rbl_engine.timers && thread && thread->live && thread->gvl_state != RBL_GVL_HELD) {
            sigaddset(&((ucontext_t *)context)->uc_sigmask, number);
            target->blocked = true;
        }
    }
    errno = saved_errno;
}

/* The handler runs on Ruby's alternate signal stack, so it is safe near a stack overflow. That stack has room for only
 * one of our handlers, so each blocks the other. */
static bool take(int number, rbl_signal_handler *handler) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL) return false;
    action = (struct sigaction){.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    action.sa_sigaction = handler;
    sigemptyset(&action.sa_mask);
#if RBL_LINUX
    for (int other = SIGRTMIN; other <= SIGRTMAX; other++) sigaddset(&action.sa_mask, other);
#endif
    return sigaction(number, &action, NULL) == 0;
}

int rbl_signals_take(rbl_signal_handler *handler) {
#if RBL_LINUX
    /* Libraries take real-time signals from both ends of the range, so we search the middle. */
    for (int number = SIGRTMAX - 5; number > SIGRTMIN + 5; number--) {
        if (number != signals.trapped && take(number, handler)) return number;
    }
    return 0;
#else
    /* SIGURG is ignored by default, so one that is pending at an exec is harmless. */
    return take(SIGURG, handler) ? SIGURG : 0;
#endif
}

bool rbl_signals_has_handler(int number, rbl_signal_handler *handler) {
    struct sigaction action;
    return number && sigaction(number, NULL, &action) == 0 && action.sa_sigaction == handler;
}

bool rbl_signals_are_ours(void) {
    return rbl_signals_has_handler(signals.number, on_signal);
}

bool rbl_signals_install(void) {
    if (!signals.number) signals.number = rbl_signals_take(on_signal);
    return rbl_signals_are_ours();
}

bool rbl_signals_are_sent(void) {
    return rbl_engine.signals || signals.cpu_timers;
}

void rbl_signals_cease(void) {
    rbl_engine.signals = rbl_engine.timers = false;
    rbl_signals_update_timers();
    rbl_native_reconfigure();
}

/* Setting SIG_IGN discards the pending instances of the signal. */
void rbl_signals_give_up(int number) {
    signals.trapped = number;
    bool first = number == signals.number && rbl_signals_are_ours();
    if (!number || (!first && number != rbl_native_signal())) return;
    if (first) rbl_signals_cease();
    rbl_wakeup_notify(&rbl_engine.wakeup);
    (void)signal(number, SIG_IGN);
    rbl_native_reconfigure();
    (void)signal(number, SIG_DFL);
}

static void change_mask(int how) {
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, signals.number);
    pthread_sigmask(how, &ours, NULL);
}

#if RBL_LINUX

static void remove_timer(thread_timer *record) {
    if (record->has_timer) timer_delete(record->timer);
    record->has_timer = false;
}

bool rbl_signals_make_timer(clockid_t clock, uint32_t tid, int number, void *value, timer_t *out) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = number};
    event.sigev_value.sival_ptr = value;
#ifdef sigev_notify_thread_id
    event.sigev_notify_thread_id = (pid_t)tid;
#else
    event._sigev_un._tid = (pid_t)tid;
#endif
    return timer_create(clock, &event, out) == 0;
}

/* A timer whose signal is blocked fires once and then waits, so a sleeping thread costs nothing. */
static void arm_timer(thread_timer *record) {
    clockid_t clock = 0;
    uint32_t tid = 0;
    if (!record->has_timer && rbl_os_cpu_clock(record->target.pthread, &clock, &tid)) {
        record->has_timer =
            rbl_signals_make_timer(CLOCK_MONOTONIC, tid, signals.number, &record->target, &record->timer);
    }
    int64_t interval = rbl_engine.interval;
    struct itimerspec times = {rbl_timespec(interval), rbl_timespec(rbl_tick_before(rbl_now()) + interval)};
    if (record->has_timer && timer_settime(record->timer, TIMER_ABSTIME, &times, NULL) == 0) return;
    /* The process is out of timers, so the worker must send the signals. */
    rbl_engine.timers = false;
    for (thread_timer *other = signals.records; other; other = other->next) remove_timer(other);
    rbl_wakeup_notify(&rbl_engine.wakeup);
}

/* From these versions CONFIG_POSIX_CPU_TIMERS_TASK_WORK raises the signal as the thread leaves the kernel. Older
 * kernels raise it from the timer interrupt, perhaps during a system call. */
bool rbl_signals_of_cpu_clocks_are_harmless(void) {
#ifdef __x86_64__
    enum { MAJOR = 5, MINOR = 10 };
#else
    enum { MAJOR = 5, MINOR = 16 };
#endif
    struct utsname system = {0};
    char *rest = NULL;
    (void)uname(&system);
    long major = strtol(system.release, &rest, 10);
    return major > MAJOR || (major == MAJOR && *rest == '.' && strtol(rest + 1, NULL, 10) >= MINOR);
}

bool rbl_signals_start_cpu_timer(rbl_signal_target *target, int64_t period) {
    thread_timer *record = (thread_timer *)target;
    if (rbl_engine.signals || !rbl_signals_of_cpu_clocks_are_harmless() || !rbl_signals_install()) return false;
    clockid_t clock = 0;
    uint32_t tid = 0;
    bool failed = false;
    pthread_mutex_lock(&rbl_engine.registry);
    if (record->in_use && !record->has_timer && rbl_os_cpu_clock(target->pthread, &clock, &tid)) {
        record->has_timer = rbl_signals_make_timer(clock, tid, signals.number, target, &record->timer);
        struct itimerspec times = {rbl_timespec(period), rbl_timespec(period)};
        failed = !record->has_timer || timer_settime(record->timer, 0, &times, NULL) != 0;
        signals.cpu_timers = true;
    }
    pthread_mutex_unlock(&rbl_engine.registry);
    return !failed;
}

/* The signal is marked SI_TIMER so that an exec discards it. Otherwise it would kill the new program. */
static void deliver(rbl_signal_target *target, uint32_t tid) {
    siginfo_t info = {.si_signo = signals.number, .si_code = SI_TIMER};
    info.si_value.sival_ptr = target;
    long failed = syscall(SYS_rt_tgsigqueueinfo, getpid(), tid, signals.number, &info);
    /* A resource limit or a sandbox refuses signals, so the postponed job must take over. */
    if (failed && errno != ESRCH) rbl_engine.signals = false;
}

#else

static void remove_timer(thread_timer *record) {
    (void)record;
}

static void arm_timer(thread_timer *record) {
    (void)record;
}

bool rbl_signals_start_cpu_timer(rbl_signal_target *target, int64_t period) {
    (void)target;
    (void)period;
    return false;
}

static void deliver(rbl_signal_target *target, uint32_t tid) {
    (void)tid;
    signals.addressed = target;
    pthread_kill(target->pthread, signals.number);
}

#endif

static void release_record(thread_timer *record) {
    remove_timer(record);
    record->target.thread = NULL;
    signals.unclaimed -= !record->claimed;
    record->target.blocked = record->in_use = record->claimed = false;
    record->next_spare = signals.spare;
    signals.spare = record;
}

static void on_thread_exit(void *record) {
    pthread_mutex_lock(&rbl_engine.registry);
    release_record(record);
    pthread_mutex_unlock(&rbl_engine.registry);
}

static thread_timer *own_native(void) {
    return signals.has_key ? pthread_getspecific(signals.key) : NULL;
}

/* A thread finds its own record in its pthread key, and searches the list only if another thread may have made the
 * record. */
static thread_timer *find_or_add(pthread_t pthread) {
    bool own = pthread_equal(pthread, pthread_self());
    if (own && own_native()) return own_native();
    for (thread_timer *record = own && !signals.unclaimed ? NULL : signals.records; record; record = record->next) {
        if (record->in_use && pthread_equal(record->target.pthread, pthread)) return record;
    }
    thread_timer *spare = signals.spare;
    if (spare) {
        signals.spare = spare->next_spare;
    } else {
        spare = calloc(1, sizeof *spare);
        if (!spare) return NULL;
        spare->next = signals.records;
        signals.records = spare;
    }
    signals.unclaimed++;
    spare->in_use = true;
    spare->target.pthread = pthread;
    spare->target.sent = 0;
    return spare;
}

rbl_signal_target *rbl_signals_target_of(pthread_t pthread) {
    pthread_mutex_lock(&rbl_engine.registry);
    if (!signals.has_key) signals.has_key = pthread_key_create(&signals.key, on_thread_exit) == 0;
    thread_timer *record = signals.has_key ? find_or_add(pthread) : NULL;
    if (record && pthread_equal(pthread, pthread_self()) && !record->claimed) {
        record->claimed = pthread_setspecific(signals.key, record) == 0;
        signals.unclaimed -= record->claimed;
        /* A new thread inherits its creator's signal mask, in which ours may be blocked. */
        record->target.blocked = signals.number != 0;
    }
    pthread_mutex_unlock(&rbl_engine.registry);
    return record ? &record->target : NULL;
}

rbl_signal_target *rbl_signals_own_target(void) {
    thread_timer *record = own_native();
    return record ? &record->target : rbl_signals_target_of(pthread_self());
}

bool rbl_signals_may_want_timer(const rbl_inproc_thread *thread) {
    const rbl_signal_target *target = thread->target;
    return target && target != &thread->own_target && !((const thread_timer *)target)->has_timer;
}

void rbl_signals_start_timer(rbl_signal_target *target) {
    thread_timer *record = (thread_timer *)target;
    if (record->has_timer || !rbl_engine.timers) return;
    pthread_mutex_lock(&rbl_engine.registry);
    if (rbl_engine.timers && record->in_use) arm_timer(record);
    pthread_mutex_unlock(&rbl_engine.registry);
}

void rbl_signals_update_timers(void) {
    pthread_mutex_lock(&rbl_engine.registry);
    for (thread_timer *record = signals.records; record; record = record->next) {
        if (!rbl_engine.timers || signals.cpu_timers) remove_timer(record);
        if (record->has_timer) arm_timer(record);
        if (!rbl_engine.active) record->target.thread = NULL;
        if (!rbl_engine.active && record->in_use && !record->claimed) release_record(record);
    }
    signals.cpu_timers = false;
    pthread_mutex_unlock(&rbl_engine.registry);
}

void rbl_signals_allow(rbl_signal_target *target) {
    rbl_signals_start_timer(target);
    if (!atomic_load_explicit(&target->blocked, memory_order_relaxed)) return;
    atomic_store_explicit(&target->blocked, false, memory_order_relaxed);
    change_mask(SIG_UNBLOCK);
}

void rbl_signals_block(rbl_signal_target *target) {
    if (!rbl_engine.signals || atomic_load_explicit(&target->blocked, memory_order_relaxed)) return;
    atomic_store_explicit(&target->blocked, true, memory_order_relaxed);
    change_mask(SIG_BLOCK);
}

void rbl_signals_restore(void) {
    thread_timer *record = own_native();
    if (record) rbl_signals_allow(&record->target);
}

bool rbl_signals_any_blocked(void) {
    bool any = false;
    pthread_mutex_lock(&rbl_engine.registry);
    for (thread_timer *record = signals.records; record; record = record->next) any |= record->target.blocked;
    pthread_mutex_unlock(&rbl_engine.registry);
    return any;
}

/* Real-time signals queue, so no second one is sent while the first may be waiting. */
void rbl_signals_send(rbl_signal_target *target, bool await) {
    rbl_inproc_thread *thread = target->thread;
    int64_t now = rbl_now();
    if (!thread || (RBL_LINUX && target->sent && now - target->sent < RBL_SECOND)) return;
    target->sent = now;
    deliver(target, thread->tid);
    /* Spins, since sched_yield on a shared CPU would make the worker miss its next ticks. */
    if (!await || !rbl_cpu_time_may_be_advancing(thread)) return;
    while (target->sent && rbl_now() - now < ANSWER_TIMEOUT) continue;
}

/* Older kernels begin a fork again whenever a signal arrives, so a large process might never finish one. */
void rbl_signals_before_fork(void) {
    if (!rbl_engine.signals && !rbl_engine.native) return;
    sigset_t ours;
    sigemptyset(&ours);
    if (rbl_engine.signals) sigaddset(&ours, signals.number);
    if (rbl_engine.native && rbl_native_signal()) sigaddset(&ours, rbl_native_signal());
    before_fork.blocked = pthread_sigmask(SIG_BLOCK, &ours, &before_fork.mask) == 0;
}

void rbl_signals_after_fork(bool child) {
    if (child) {
        if (signals.has_key) pthread_setspecific(signals.key, NULL);
        signals.records = signals.spare = NULL;
        signals.unclaimed = 0;
        signals.addressed = NULL;
    }
    if (before_fork.blocked) pthread_sigmask(SIG_SETMASK, &before_fork.mask, NULL);
    before_fork.blocked = false;
}
