#include "remote/ptrace/sigstop_guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* The longest that a target stays paused when we get a SIGSTOP. */
#define TIMEOUT (50 * RBL_MS)

struct rbl_stop_guard {
    pthread_t thread;
    timer_t timer;
    int signals, epoll;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool armed;
    int64_t due;            /* when the timer first expires, or 0 */
    _Atomic int64_t missed; /* the last `due` that had already passed when the timer was set again */
    _Atomic bool waiting, quit;
};

static sigset_t set_of(int first, int second) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, first);
    sigaddset(&set, second);
    return set;
}

static bool take_continue(siginfo_t *info) {
    sigset_t set = set_of(SIGCONT, SIGCONT);
    return sigtimedwait(&set, info, &(struct timespec){0}) == SIGCONT;
}

/* Once the guard is disarmed, stops this process with the signal `number`, unless a SIGCONT from outside came
 * meanwhile. */
static void stop_when_disarmed(rbl_stop_guard *guard, int number) {
    pthread_mutex_lock(&guard->lock);
    guard->waiting = true;
    while (guard->armed) pthread_cond_wait(&guard->changed, &guard->lock);
    siginfo_t info;
    if (!take_continue(&info) || info.si_code == SI_TIMER) {
        sigset_t set = set_of(SIGTSTP, SIGTSTP);
        pthread_sigmask(SIG_UNBLOCK, &set, NULL);
        (void)raise(number);
        pthread_sigmask(SIG_BLOCK, &set, NULL);
    }
    guard->waiting = false;
    pthread_cond_broadcast(&guard->changed);
    pthread_mutex_unlock(&guard->lock);
}

/* Whether the guard's timer ended our stop. Setting a timer can cancel its pending signal, hence `missed`. The timer
 * does not wake a frozen cgroup, and then has overruns. */
static bool was_continued_by_timer(const rbl_stop_guard *guard) {
    siginfo_t info;
    if (take_continue(&info)) return info.si_code == SI_TIMER && info.si_overrun == 0;
    return rbl_now() - guard->missed < TIMEOUT;
}

/* The timer also expires when the sampler is only slow. Only a real stop makes epoll_wait fail with EINTR; sigtimedwait
 * also fails so when the signal that woke it has been cancelled. */
static void *watch(void *argument) {
    rbl_stop_guard *guard = argument;
    sigset_t set = set_of(SIGCONT, SIGTSTP);
    while (!guard->quit) {
        if (epoll_wait(guard->epoll, &(struct epoll_event){0}, 1, -1) < 0) {
            if (was_continued_by_timer(guard)) stop_when_disarmed(guard, SIGSTOP);
        } else if (sigtimedwait(&set, NULL, &(struct timespec){0}) == SIGTSTP) {
            stop_when_disarmed(guard, SIGTSTP);
        }
    }
    return NULL;
}

static void release(rbl_stop_guard *guard) {
    timer_delete(guard->timer);
    if (guard->signals >= 0) close(guard->signals);
    if (guard->epoll >= 0) close(guard->epoll);
    pthread_cond_destroy(&guard->changed);
    pthread_mutex_destroy(&guard->lock);
    free(guard);
}

int rbl_stop_guard_start(rbl_stop_guard **out) {
    rbl_stop_guard *guard = calloc(1, sizeof *guard);
    if (!guard) return ENOMEM;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    if (timer_create(CLOCK_MONOTONIC, &event, &guard->timer) != 0) return free(guard), EAGAIN;
    pthread_mutex_init(&guard->lock, NULL);
    pthread_cond_init(&guard->changed, NULL);
    sigset_t set = set_of(SIGCONT, SIGTSTP);
    guard->signals = signalfd(-1, &set, SFD_CLOEXEC);
    guard->epoll = epoll_create1(EPOLL_CLOEXEC);
    bool watched =
        epoll_ctl(guard->epoll, EPOLL_CTL_ADD, guard->signals, &(struct epoll_event){.events = EPOLLIN}) == 0;
    int failure = watched ? pthread_create(&guard->thread, NULL, watch, guard) : EMFILE;
    if (!failure) return *out = guard, 0;
    release(guard);
    return failure;
}

void rbl_stop_guard_free(rbl_stop_guard *guard) {
    if (!guard) return;
    rbl_stop_guard_disarm(guard);
    guard->quit = true;
    pthread_kill(guard->thread, SIGCONT);
    pthread_join(guard->thread, NULL);
    release(guard);
}

static void set_timer(rbl_stop_guard *guard, int64_t period) {
    int64_t now = rbl_now();
    if (guard->due && now >= guard->due) guard->missed = guard->due;
    guard->due = period ? now + period : 0;
    struct itimerspec setting = {rbl_timespec(period), rbl_timespec(period)};
    (void)timer_settime(guard->timer, 0, &setting, NULL);
}

void rbl_stop_guard_arm(rbl_stop_guard *guard) {
    pthread_mutex_lock(&guard->lock);
    while (guard->waiting && !guard->armed) pthread_cond_wait(&guard->changed, &guard->lock);
    guard->armed = true;
    pthread_mutex_unlock(&guard->lock);
    set_timer(guard, TIMEOUT);
}

void rbl_stop_guard_disarm(rbl_stop_guard *guard) {
    if (!guard->armed) return;
    set_timer(guard, 0);
    pthread_mutex_lock(&guard->lock);
    guard->armed = false;
    pthread_cond_broadcast(&guard->changed);
    pthread_mutex_unlock(&guard->lock);
}

bool rbl_stop_guard_is_waiting(const rbl_stop_guard *guard) {
    return guard->waiting;
}
