#include "remote/remote_sampler.h"

#include "base/os.h"
#include "record/overhead_controller.h"
#include "remote/bpf/bpf_backend.h"
#include "remote/bpf/ring_poll.h"
#include "remote/process_set.h"
#include "remote/ptrace/stop_guard.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define FLUSH_PERIOD (750 * RBL_MS)

/* A thread on another CPU stops sooner than we could sleep and wake. One that waits for a CPU is left to stop when it
 * gets one: its stack cannot change before that. */
#define SPIN (60 * RBL_US)
#define ANSWER_TIMEOUT (300 * RBL_US)

/* Slow work waits this long for such a thread, which would stand still meanwhile. */
#define QUIET_TIMEOUT (100 * RBL_MS)

/* Not SIGCHLD, which every pause leaves pending. */
#define WAKE_SIGNAL SIGURG

struct rbl_remote_sampler {
    rbl_sample_context vantage;
    rbl_process_set processes;
    pthread_t sampler;
    bool started;
    sigset_t mask; /* the caller's, before that */
    _Atomic bool quit;
    _Atomic uint64_t hurries;
    int signal_fd;

    /* The sampler's. */
    size_t asked; /* threads that have yet to stop */
    rbl_cpu_affinity affinity;
    rbl_stop_guard *guard;
    int64_t cpu, last_tick;
    uint64_t hurried;
    rbl_overhead overhead;

    pthread_mutex_t lock;
    rbl_remote_sampler_notices news;
    int wakeup;
};

/* Each native thread of a target takes a descriptor or two. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

static sigset_t waking_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, WAKE_SIGNAL);
    return signals;
}

rbl_remote_sampler *rbl_remote_sampler_new(const rbl_remote_sampler_options *options) {
    rbl_remote_sampler *attach = calloc(1, sizeof *attach);
    if (!attach) return NULL;
    allow_many_files();
    attach->vantage = (rbl_sample_context){.options = *options, .grid = rbl_now()};
    attach->processes.vantage = &attach->vantage;
    pthread_mutex_init(&attach->lock, NULL);
    attach->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sigset_t signals = waking_signals();
    attach->signal_fd = options->probe ? signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK) : -1;
    bool opened = attach->wakeup >= 0 && (attach->signal_fd >= 0 || !options->probe);
    if (opened && rbl_sink_open(NULL, true, &attach->vantage.sink, NULL) == RBL_OK) return attach;
    rbl_remote_sampler_free(attach);
    return NULL;
}

rbl_status rbl_remote_sampler_add(rbl_remote_sampler *attach, pid_t pid, bool *not_ruby, rbl_error *error) {
    const rbl_remote_sampler_options *options = &attach->vantage.options;
    rbl_target *target = NULL;
    rbl_obstacle obstacle = options->subprocesses ? rbl_target_open(pid, true, &target, error) : RBL_OBSTACLE_NO_LAYOUT;
    if (obstacle == RBL_OBSTACLE_NO_LAYOUT) obstacle = rbl_target_await(pid, &target, error);
    *not_ruby = obstacle == RBL_OBSTACLE_NOT_RUBY || obstacle == RBL_OBSTACLE_ABSENT;
    if (obstacle && !(obstacle == RBL_OBSTACLE_NOT_RUBY && options->subprocesses)) return RBL_IO;
    if (target && !options->nonblocking && !options->probe && rbl_pause_check(target->pid, error) != RBL_OK) {
        return rbl_target_free(target), RBL_IO;
    }
    return rbl_process_set_add(&attach->processes, target ? target->pid : pid, target, true, error);
}

rbl_status rbl_remote_sampler_add_child(rbl_remote_sampler *attach, pid_t child, pid_t first, rbl_error *error) {
    attach->processes.child = child;
    attach->processes.seeking = !first;
    rbl_status status = rbl_process_set_add(&attach->processes, child, NULL, false, error);
    if (status != RBL_OK || !first) return status;
    rbl_target *target = NULL;
    (void)rbl_target_open(first, false, &target, NULL);
    (void)rbl_process_set_add(&attach->processes, first, target, true, NULL);
    return status;
}

/* Hands a stopped thread to its observer. False when none came in time. */
static bool collect(rbl_remote_sampler *attach, int64_t spin, int64_t until) {
    rbl_stop stop;
    if (!rbl_pause_await(spin, until, &stop)) {
        if (errno == ECHILD) attach->asked = 0;
        return false;
    }
    if (attach->asked) attach->asked--;
    RBL_EACH_OBSERVED(&attach->processes, it) {
        if (rbl_process_sampler_answer(it->process_sampler, &stop)) return true;
    }
    bool own_child = stop.tid == attach->processes.child;
    rbl_pause_release(&stop, own_child);
    if (own_child && stop.dead) attach->quit = true;
    return !attach->quit;
}

static bool is_suspending(const rbl_remote_sampler *attach) {
    return rbl_stop_guard_is_waiting(attach->guard);
}

static void pause_wanted(rbl_remote_sampler *attach, rbl_process_sampler *process_sampler) {
    if (rbl_process_sampler_wants_pause(process_sampler)) rbl_stop_guard_arm(attach->guard);
    for (bool nearby = false; !attach->quit && rbl_process_sampler_ask(process_sampler, &attach->affinity, &nearby);) {
        size_t before = attach->asked++;
        int64_t until = rbl_now() + ANSWER_TIMEOUT;
        while (attach->asked > before && collect(attach, nearby ? 0 : SPIN, until)) continue;
    }
    if (!attach->asked) rbl_stop_guard_disarm(attach->guard);
}

static int64_t take_cost(rbl_remote_sampler *attach) {
    int64_t before = attach->cpu;
    attach->cpu = rbl_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    return attach->cpu - before;
}

static void publish(rbl_remote_sampler *attach, bool ended) {
    rbl_process_set *processes = &attach->processes;
    rbl_remote_sampler_notices *news = &attach->news;
    pthread_mutex_lock(&attach->lock);
    if (!ended && news->chunks.len > RBL_REMOTE_SAMPLER_BACKLOG && !attach->quit) {
        rbl_process_set_note(processes, "the output is not being read, so the recording ends here.");
        attach->quit = true;
    }
    rbl_sink_take(attach->vantage.sink, &news->chunks);
    if (processes->notes.len) rbl_buf_put(&news->notes, processes->notes.items, processes->notes.len);
    processes->notes.len = 0;
    news->ended = ended;
    news->others = processes->others;
    news->hurried = attach->hurried;
    pthread_mutex_unlock(&attach->lock);
    (void)eventfd_write(attach->wakeup, 1);
}

static void flush(rbl_remote_sampler *attach, rbl_flush how) {
    int64_t count = 0;
    RBL_EACH_OBSERVED(&attach->processes, it) count++;
    int64_t cost = take_cost(attach) / rbl_max(count, 1);
    RBL_EACH_OBSERVED(&attach->processes, it) {
        while (attach->asked && collect(attach, 0, 0)) continue;
        rbl_process_sampler_flush(it->process_sampler, how, cost);
    }
}

static void lose(rbl_remote_sampler *attach, rbl_relative *relative) {
    rbl_process_sampler_flush(relative->process_sampler, RBL_FLUSH_FINISH,
                              attach->processes.relatives.len == 1 ? take_cost(attach) : 0);
    rbl_process_set_remove(&attach->processes, relative);
}

/* These two sample what is due by `until`, and return when they are next due. */
static int64_t tick(rbl_remote_sampler *attach, int64_t until) {
    int64_t due = rbl_sample_context_tick(&attach->vantage, until);
    if (due > attach->last_tick && !is_suspending(attach)) {
        attach->last_tick = due;
        RBL_EACH_OBSERVED(&attach->processes, it) {
            if (rbl_process_sampler_tick(it->process_sampler, due)) {
                pause_wanted(attach, it->process_sampler);
            } else {
                lose(attach, it);
            }
        }
    }
    return attach->last_tick + attach->vantage.options.interval;
}

static int64_t hear(rbl_remote_sampler *attach, rbl_ring_poll round) {
    int64_t next = rbl_ring_poll_run(&attach->processes, round);
    RBL_EACH_OBSERVED(&attach->processes, it) {
        if (rbl_bpf_backend_has_lost(it->process_sampler)) lose(attach, it);
    }
    return next;
}

/* Returns at `until`, or sooner to be called again. */
static void rest(rbl_remote_sampler *attach, int64_t until) {
    if (attach->asked) {
        rbl_stop_guard_arm(attach->guard);
        if (!collect(attach, 0, rbl_min(until, rbl_now() + RBL_STOP_GUARD_PERIOD)) || is_suspending(attach)) return;
        RBL_EACH_OBSERVED(&attach->processes, it) pause_wanted(attach, it->process_sampler);
        return;
    }
    rbl_stop_guard_disarm(attach->guard);
    sigset_t signals = waking_signals();
    struct timespec wait = rbl_timespec(rbl_max(until - rbl_now(), 0));
    if (attach->vantage.options.probe) {
        struct pollfd fds[] = {{attach->signal_fd, POLLIN, 0},
                               {rbl_loader_fd(attach->vantage.options.probe), POLLIN, 0}};
        if (ppoll(fds, RBL_COUNT(fds), &wait, NULL) <= 0 || !fds[0].revents) return;
        wait = rbl_timespec(0);
    }
    (void)sigtimedwait(&signals, NULL, &wait);
}

static int64_t deadline_of(const rbl_remote_sampler *attach) {
    int64_t duration = attach->vantage.options.duration;
    return duration && attach->processes.began ? attach->processes.began + duration : INT64_MAX;
}

static void catch_up(rbl_remote_sampler *attach) {
    uint64_t hurries = attach->hurries;
    if (hurries == attach->hurried) return;
    if (attach->vantage.options.probe) hear(attach, (rbl_ring_poll){deadline_of(attach), true});
    rbl_process_set_poll_soon(&attach->processes);
    rbl_process_set_poll(&attach->processes);
    attach->hurried = hurries;
    publish(attach, false);
}

/* A recorder has one interval, so a change begins new ones. */
static void economize(rbl_remote_sampler *attach, int64_t now) {
    int64_t *interval = &attach->vantage.options.interval;
    if (now < attach->overhead.due) return;
    int64_t chosen = rbl_overhead_review(&attach->overhead, *interval, now, rbl_clock_read(CLOCK_PROCESS_CPUTIME_ID));
    if (chosen == *interval) return;
    *interval = chosen;
    flush(attach, RBL_FLUSH_ROTATE);
    attach->last_tick = rbl_sample_context_tick(&attach->vantage, attach->last_tick);
}

static void finish(rbl_remote_sampler *attach) {
    if (attach->vantage.options.probe) hear(attach, (rbl_ring_poll){deadline_of(attach), true});
    for (int64_t until = rbl_now() + QUIET_TIMEOUT; attach->asked && collect(attach, 0, until);) continue;
    flush(attach, RBL_FLUSH_FINISH);
    const char *refusal = attach->processes.last_refusal.message;
    if (!attach->processes.began && *refusal) rbl_process_set_note(&attach->processes, "%s", refusal);
    publish(attach, true);
}

static void *sample(void *argument) {
    rbl_remote_sampler *attach = argument;
    const rbl_remote_sampler_options *options = &attach->vantage.options;
    int64_t period = options->rotation ? options->rotation : FLUSH_PERIOD;
    int64_t next_flush = rbl_now() + period;
    attach->last_tick = rbl_sample_context_tick(&attach->vantage, rbl_now());
    rbl_os_prepare_thread("rblens");
    take_cost(attach);
    attach->overhead = rbl_overhead_begin(options->max_overhead, options->interval, rbl_now(), attach->cpu);
    while (!attach->quit) {
        int64_t now = rbl_now();
        int64_t next = options->probe ? hear(attach, (rbl_ring_poll){deadline_of(attach), false})
                                      : tick(attach, rbl_min(now, deadline_of(attach)));
        if (now >= deadline_of(attach)) break;
        if (now >= next_flush) {
            if (options->probe && options->gvl_state) hear(attach, (rbl_ring_poll){deadline_of(attach), true});
            flush(attach, options->rotation ? RBL_FLUSH_ROTATE : RBL_FLUSH_GO_ON);
            publish(attach, false);
            next_flush = now + period;
        }
        economize(attach, now);
        catch_up(attach);
        int64_t tending = rbl_process_set_due(&attach->processes);
        if (now >= tending && (!attach->asked || now - tending > QUIET_TIMEOUT))
            rbl_process_set_poll(&attach->processes);
        if (rbl_process_set_is_over(&attach->processes)) break;
        next = is_suspending(attach) ? now + RBL_STOP_GUARD_PERIOD
                                     : rbl_min(rbl_min(next, next_flush), deadline_of(attach));
        rest(attach, attach->asked ? next : rbl_min(next, rbl_process_set_due(&attach->processes)));
    }
    finish(attach);
    return NULL;
}

rbl_status rbl_remote_sampler_start(rbl_remote_sampler *attach, rbl_error *error) {
    static const int HELD[] = {SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t all;
    sigfillset(&all);
    /* If it is ignored, a stop does not raise it. */
    (void)signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &all, &attach->mask);
    int failure = rbl_stop_guard_start(&attach->guard);
    if (!failure) failure = pthread_create(&attach->sampler, NULL, sample, attach);
    attach->started = !failure;
    sigset_t after = attach->mask;
    for (size_t i = 0; !failure && i < RBL_COUNT(HELD); i++) sigaddset(&after, HELD[i]);
    pthread_sigmask(SIG_SETMASK, &after, NULL);
    if (!failure) return RBL_OK;
    return rbl_fail(error, RBL_IO, "cannot start a thread: %s. Raise the limit on processes.", strerror(failure));
}

int rbl_remote_sampler_fd(const rbl_remote_sampler *attach) {
    return attach->wakeup;
}

static void move(rbl_buf *from, rbl_buf *to) {
    if (from->len) rbl_buf_put(to, from->items, from->len);
    to->failed |= from->failed;
    from->len = 0;
}

void rbl_remote_sampler_take(rbl_remote_sampler *attach, rbl_remote_sampler_notices *news) {
    eventfd_t count = 0;
    (void)eventfd_read(attach->wakeup, &count);
    pthread_mutex_lock(&attach->lock);
    move(&attach->news.chunks, &news->chunks);
    move(&attach->news.notes, &news->notes);
    news->ended = attach->news.ended;
    news->others = attach->news.others;
    news->hurried = attach->news.hurried;
    pthread_mutex_unlock(&attach->lock);
}

uint64_t rbl_remote_sampler_poll_now(rbl_remote_sampler *attach) {
    uint64_t ticket = ++attach->hurries;
    pthread_kill(attach->sampler, WAKE_SIGNAL);
    return ticket;
}

void rbl_remote_sampler_stop(rbl_remote_sampler *attach) {
    attach->quit = true;
    if (attach->started) pthread_kill(attach->sampler, WAKE_SIGNAL);
}

void rbl_remote_sampler_free(rbl_remote_sampler *attach) {
    if (!attach) return;
    rbl_remote_sampler_stop(attach);
    if (attach->started) pthread_join(attach->sampler, NULL);
    rbl_stop_guard_free(attach->guard);
    if (attach->started) pthread_sigmask(SIG_SETMASK, &attach->mask, NULL);
    rbl_process_set_free(&attach->processes);
    rbl_sink_free(attach->vantage.sink);
    rbl_buf_free(&attach->news.chunks);
    rbl_buf_free(&attach->news.notes);
    if (attach->wakeup >= 0) close(attach->wakeup);
    if (attach->signal_fd >= 0) close(attach->signal_fd);
    pthread_mutex_destroy(&attach->lock);
    free(attach);
}
