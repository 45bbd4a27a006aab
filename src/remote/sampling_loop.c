#include "remote/sampling_loop.h"

#include "base/os.h"
#include "record/overhead_controller.h"
#include "remote/process_open.h"
#include "remote/process_set.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define FLUSH_PERIOD (750 * RBL_MS)

/* Slow work waits this long for a pending ptrace stop, since a thread that stopped meanwhile would stay paused. */
#define QUIET_TIMEOUT (100 * RBL_MS)

struct rbl_remote_sampler {
    rbl_sample_context context;
    rbl_backend *backend;
    rbl_process_set processes;
    pthread_t thread;
    bool started;
    sigset_t mask; /* the caller's signal mask before the thread started */
    _Atomic uint64_t polls_requested;

    /* Only the sampler's thread uses these. */
    int64_t cpu;
    uint64_t polls_served;
    rbl_overhead overhead;

    pthread_mutex_t lock;
    rbl_remote_notices notices;
    int wakeup;
};

/* Each native thread of a target takes a descriptor or two. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

rbl_remote_sampler *rbl_remote_sampler_new(const rbl_remote_options *options) {
    rbl_remote_sampler *remote = options->backend ? calloc(1, sizeof *remote) : NULL;
    if (!remote) return NULL;
    allow_many_files();
    remote->context = (rbl_sample_context){.options = *options, .grid = rbl_now()};
    remote->processes.context = &remote->context;
    remote->backend = options->backend;
    remote->backend->processes = &remote->processes;
    pthread_mutex_init(&remote->lock, NULL);
    remote->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (remote->wakeup >= 0 && rbl_sink_open(NULL, true, &remote->context.sink, NULL) == RBL_OK) return remote;
    rbl_remote_sampler_free(remote);
    return NULL;
}

rbl_status rbl_remote_sampler_add(rbl_remote_sampler *remote, pid_t pid, bool *not_ruby, rbl_error *error) {
    const rbl_remote_options *options = &remote->context.options;
    rbl_target *target = NULL;
    rbl_obstacle obstacle = options->subprocesses ? rbl_target_open(pid, true, &target, error) : RBL_OBSTACLE_NO_LAYOUT;
    if (obstacle == RBL_OBSTACLE_NO_LAYOUT) obstacle = rbl_target_await(pid, &target, error);
    *not_ruby = obstacle == RBL_OBSTACLE_NOT_RUBY || obstacle == RBL_OBSTACLE_ABSENT;
    if (obstacle && !(obstacle == RBL_OBSTACLE_NOT_RUBY && options->subprocesses)) return RBL_IO;
    const rbl_backend_ops *ops = remote->backend->ops;
    if (target && ops->check && ops->check(remote->backend, target->pid, error) != RBL_OK) {
        return rbl_target_free(target), RBL_IO;
    }
    return rbl_process_set_add(&remote->processes, target ? target->pid : pid, target, true, error);
}

rbl_status rbl_remote_sampler_add_child(rbl_remote_sampler *remote, pid_t child, pid_t first, rbl_error *error) {
    remote->processes.child = child;
    remote->processes.seeking = !first;
    rbl_status status = rbl_process_set_add(&remote->processes, child, NULL, false, error);
    if (status != RBL_OK || !first) return status;
    rbl_target *target = NULL;
    (void)rbl_target_open(first, false, &target, NULL);
    (void)rbl_process_set_add(&remote->processes, first, target, true, NULL);
    return status;
}

static int64_t take_cost(rbl_remote_sampler *remote) {
    int64_t before = remote->cpu;
    remote->cpu = rbl_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    return remote->cpu - before;
}

static void publish(rbl_remote_sampler *remote, bool ended) {
    rbl_process_set *processes = &remote->processes;
    rbl_remote_notices *notices = &remote->notices;
    pthread_mutex_lock(&remote->lock);
    if (!ended && notices->chunks.len > RBL_REMOTE_SAMPLER_BACKLOG && !remote->backend->quit) {
        rbl_process_set_note(processes, "the output is not being read, so the recording ends here.");
        remote->backend->quit = true;
    }
    rbl_sink_take(remote->context.sink, &notices->chunks);
    if (processes->notes.len) rbl_buf_put(&notices->notes, processes->notes.items, processes->notes.len);
    processes->notes.len = 0;
    notices->ended = ended;
    notices->others = processes->others;
    notices->polls_served = remote->polls_served;
    pthread_mutex_unlock(&remote->lock);
    (void)eventfd_write(remote->wakeup, 1);
}

static void flush(rbl_remote_sampler *remote, rbl_flush how) {
    int64_t count = 0;
    RBL_EACH_SAMPLED(&remote->processes, tracked) count++;
    int64_t cost = take_cost(remote) / rbl_max(count, 1);
    RBL_EACH_SAMPLED(&remote->processes, tracked) rbl_process_sampler_flush(tracked->sampler, how, cost);
}

static void poll_memory(rbl_remote_sampler *remote, int64_t now) {
    RBL_EACH_SAMPLED(&remote->processes, tracked) rbl_process_sampler_poll_memory(tracked->sampler, now);
}

static void remove_exited(rbl_remote_sampler *remote) {
    RBL_EACH_SAMPLED(&remote->processes, tracked) {
        if (!tracked->sampler->gone) continue;
        int64_t cost = remote->processes.tracked.len == 1 ? take_cost(remote) : 0;
        rbl_process_sampler_flush(tracked->sampler, RBL_FLUSH_FINISH, cost);
        rbl_process_set_remove(&remote->processes, tracked);
    }
}

static int64_t deadline_of(const rbl_remote_sampler *remote) {
    int64_t duration = remote->context.options.duration;
    return duration && remote->processes.began ? remote->processes.began + duration : INT64_MAX;
}

static void drain(rbl_remote_sampler *remote, int64_t timeout) {
    remote->backend->ops->drain(remote->backend, deadline_of(remote), timeout);
    remove_exited(remote);
}

static void serve_poll_request(rbl_remote_sampler *remote) {
    uint64_t polls_requested = remote->polls_requested;
    if (polls_requested == remote->polls_served) return;
    drain(remote, 0);
    rbl_process_set_poll_soon(&remote->processes);
    rbl_process_set_poll(&remote->processes);
    remote->polls_served = polls_requested;
    publish(remote, false);
}

/* Changing the interval starts new recorders. */
static void review_overhead(rbl_remote_sampler *remote, int64_t now) {
    int64_t *interval = &remote->context.options.interval;
    if (now < remote->overhead.due) return;
    int64_t chosen = rbl_overhead_review(&remote->overhead, *interval, now, rbl_clock_read(CLOCK_PROCESS_CPUTIME_ID));
    if (chosen == *interval) return;
    *interval = chosen;
    flush(remote, RBL_FLUSH_ROTATE);
}

static void finish(rbl_remote_sampler *remote) {
    drain(remote, QUIET_TIMEOUT);
    flush(remote, RBL_FLUSH_FINISH);
    const char *refusal = remote->processes.last_refusal.message;
    if (!remote->processes.began && *refusal) rbl_process_set_note(&remote->processes, "%s", refusal);
    publish(remote, true);
}

static void *run_loop(void *argument) {
    rbl_remote_sampler *remote = argument;
    rbl_backend *backend = remote->backend;
    const rbl_remote_options *options = &remote->context.options;
    int64_t period = options->rotation ? options->rotation : FLUSH_PERIOD;
    int64_t next_flush = rbl_now() + period;
    rbl_os_prepare_thread("rblens");
    take_cost(remote);
    remote->overhead = rbl_overhead_begin(options->max_overhead, options->interval, rbl_now(), remote->cpu);
    while (!backend->quit) {
        int64_t now = rbl_now();
        int64_t next = backend->ops->poll(backend, deadline_of(remote));
        remove_exited(remote);
        if (now >= deadline_of(remote)) break;
        if (now >= next_flush) {
            if (options->continuous) drain(remote, 0);
            flush(remote, options->rotation ? RBL_FLUSH_ROTATE : RBL_FLUSH_GO_ON);
            publish(remote, false);
            next_flush = now + period;
        }
        if (!backend->pending_stops) poll_memory(remote, now);
        review_overhead(remote, now);
        serve_poll_request(remote);
        int64_t scan_due = rbl_process_set_due(&remote->processes);
        if (now >= scan_due && (!backend->pending_stops || now - scan_due > QUIET_TIMEOUT))
            rbl_process_set_poll(&remote->processes);
        if (rbl_process_set_is_over(&remote->processes)) break;
        next = rbl_stop_guard_is_waiting(backend->guard) ? now + RBL_STOP_GUARD_PERIOD
                                                         : rbl_min(rbl_min(next, next_flush), deadline_of(remote));
        backend->ops->wait(backend,
                           backend->pending_stops ? next : rbl_min(next, rbl_process_set_due(&remote->processes)));
    }
    finish(remote);
    return NULL;
}

rbl_status rbl_remote_sampler_start(rbl_remote_sampler *remote, rbl_error *error) {
    static const int HELD[] = {SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t all;
    sigfillset(&all);
    /* While SIGCHLD is ignored, a ptrace stop does not raise it. */
    (void)signal(SIGCHLD, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &all, &remote->mask);
    int failure = rbl_stop_guard_start(&remote->backend->guard);
    if (!failure) failure = pthread_create(&remote->thread, NULL, run_loop, remote);
    remote->started = !failure;
    sigset_t after = remote->mask;
    for (size_t i = 0; !failure && i < RBL_COUNT(HELD); i++) sigaddset(&after, HELD[i]);
    pthread_sigmask(SIG_SETMASK, &after, NULL);
    if (!failure) return RBL_OK;
    return rbl_fail(error, RBL_IO, "cannot start a thread: %s. Raise the limit on processes.", strerror(failure));
}

int rbl_remote_sampler_fd(const rbl_remote_sampler *remote) {
    return remote->wakeup;
}

static void move(rbl_buf *from, rbl_buf *to) {
    if (from->len) rbl_buf_put(to, from->items, from->len);
    to->failed |= from->failed;
    from->len = 0;
}

void rbl_remote_sampler_take(rbl_remote_sampler *remote, rbl_remote_notices *notices) {
    eventfd_t count = 0;
    (void)eventfd_read(remote->wakeup, &count);
    pthread_mutex_lock(&remote->lock);
    move(&remote->notices.chunks, &notices->chunks);
    move(&remote->notices.notes, &notices->notes);
    notices->ended = remote->notices.ended;
    notices->others = remote->notices.others;
    notices->polls_served = remote->notices.polls_served;
    pthread_mutex_unlock(&remote->lock);
}

uint64_t rbl_remote_sampler_poll_now(rbl_remote_sampler *remote) {
    uint64_t ticket = ++remote->polls_requested;
    pthread_kill(remote->thread, RBL_WAKE_SIGNAL);
    return ticket;
}

void rbl_remote_sampler_stop(rbl_remote_sampler *remote) {
    remote->backend->quit = true;
    if (remote->started) pthread_kill(remote->thread, RBL_WAKE_SIGNAL);
}

void rbl_remote_sampler_free(rbl_remote_sampler *remote) {
    if (!remote) return;
    rbl_remote_sampler_stop(remote);
    if (remote->started) pthread_join(remote->thread, NULL);
    rbl_stop_guard_free(remote->backend->guard);
    if (remote->started) pthread_sigmask(SIG_SETMASK, &remote->mask, NULL);
    rbl_process_set_free(&remote->processes);
    rbl_sink_free(remote->context.sink);
    rbl_buf_free(&remote->notices.chunks);
    rbl_buf_free(&remote->notices.notes);
    if (remote->wakeup >= 0) close(remote->wakeup);
    pthread_mutex_destroy(&remote->lock);
    free(remote);
}
