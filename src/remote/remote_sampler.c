#include "remote/remote_sampler.h"

#include "base/os.h"
#include "record/overhead_controller.h"
#include "remote/process_open.h"
#include "remote/process_set.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define FLUSH_PERIOD (750 * RBL_MS)

/* Slow work waits this long for such a thread, which would stand still meanwhile. */
#define QUIET_TIMEOUT (100 * RBL_MS)

struct rbl_remote_sampler {
    rbl_sample_context vantage;
    rbl_backend *backend;
    rbl_process_set processes;
    pthread_t sampler;
    bool started;
    sigset_t mask; /* the caller's, before that */
    _Atomic uint64_t hurries;

    /* The sampler's. */
    int64_t cpu;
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

rbl_remote_sampler *rbl_remote_sampler_new(const rbl_remote_sampler_options *options) {
    rbl_remote_sampler *attach = options->backend ? calloc(1, sizeof *attach) : NULL;
    if (!attach) return NULL;
    allow_many_files();
    attach->vantage = (rbl_sample_context){.options = *options, .grid = rbl_now()};
    attach->processes.vantage = &attach->vantage;
    attach->backend = options->backend;
    attach->backend->processes = &attach->processes;
    pthread_mutex_init(&attach->lock, NULL);
    attach->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (attach->wakeup >= 0 && rbl_sink_open(NULL, true, &attach->vantage.sink, NULL) == RBL_OK) return attach;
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
    const rbl_backend_ops *ops = attach->backend->ops;
    if (target && ops->check && ops->check(attach->backend, target->pid, error) != RBL_OK) {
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

static int64_t take_cost(rbl_remote_sampler *attach) {
    int64_t before = attach->cpu;
    attach->cpu = rbl_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    return attach->cpu - before;
}

static void publish(rbl_remote_sampler *attach, bool ended) {
    rbl_process_set *processes = &attach->processes;
    rbl_remote_sampler_notices *news = &attach->news;
    pthread_mutex_lock(&attach->lock);
    if (!ended && news->chunks.len > RBL_REMOTE_SAMPLER_BACKLOG && !attach->backend->quit) {
        rbl_process_set_note(processes, "the output is not being read, so the recording ends here.");
        attach->backend->quit = true;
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
    RBL_EACH_OBSERVED(&attach->processes, it) rbl_process_sampler_flush(it->process_sampler, how, cost);
}

static void remove_exited(rbl_remote_sampler *attach) {
    RBL_EACH_OBSERVED(&attach->processes, it) {
        if (!it->process_sampler->gone) continue;
        int64_t cost = attach->processes.relatives.len == 1 ? take_cost(attach) : 0;
        rbl_process_sampler_flush(it->process_sampler, RBL_FLUSH_FINISH, cost);
        rbl_process_set_remove(&attach->processes, it);
    }
}

static int64_t deadline_of(const rbl_remote_sampler *attach) {
    int64_t duration = attach->vantage.options.duration;
    return duration && attach->processes.began ? attach->processes.began + duration : INT64_MAX;
}

static void drain(rbl_remote_sampler *attach, int64_t timeout) {
    attach->backend->ops->drain(attach->backend, deadline_of(attach), timeout);
    remove_exited(attach);
}

static void catch_up(rbl_remote_sampler *attach) {
    uint64_t hurries = attach->hurries;
    if (hurries == attach->hurried) return;
    drain(attach, 0);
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
}

static void finish(rbl_remote_sampler *attach) {
    drain(attach, QUIET_TIMEOUT);
    flush(attach, RBL_FLUSH_FINISH);
    const char *refusal = attach->processes.last_refusal.message;
    if (!attach->processes.began && *refusal) rbl_process_set_note(&attach->processes, "%s", refusal);
    publish(attach, true);
}

static void *sample(void *argument) {
    rbl_remote_sampler *attach = argument;
    rbl_backend *backend = attach->backend;
    const rbl_remote_sampler_options *options = &attach->vantage.options;
    int64_t period = options->rotation ? options->rotation : FLUSH_PERIOD;
    int64_t next_flush = rbl_now() + period;
    rbl_os_prepare_thread("rblens");
    take_cost(attach);
    attach->overhead = rbl_overhead_begin(options->max_overhead, options->interval, rbl_now(), attach->cpu);
    while (!backend->quit) {
        int64_t now = rbl_now();
        int64_t next = backend->ops->poll(backend, deadline_of(attach));
        remove_exited(attach);
        if (now >= deadline_of(attach)) break;
        if (now >= next_flush) {
            if (options->gvl_state) drain(attach, 0);
            flush(attach, options->rotation ? RBL_FLUSH_ROTATE : RBL_FLUSH_GO_ON);
            publish(attach, false);
            next_flush = now + period;
        }
        economize(attach, now);
        catch_up(attach);
        int64_t tending = rbl_process_set_due(&attach->processes);
        if (now >= tending && (!backend->pending_stops || now - tending > QUIET_TIMEOUT))
            rbl_process_set_poll(&attach->processes);
        if (rbl_process_set_is_over(&attach->processes)) break;
        next = rbl_stop_guard_is_waiting(backend->guard) ? now + RBL_STOP_GUARD_PERIOD
                                                         : rbl_min(rbl_min(next, next_flush), deadline_of(attach));
        backend->ops->wait(backend,
                           backend->pending_stops ? next : rbl_min(next, rbl_process_set_due(&attach->processes)));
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
    int failure = rbl_stop_guard_start(&attach->backend->guard);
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
    pthread_kill(attach->sampler, RBL_WAKE_SIGNAL);
    return ticket;
}

void rbl_remote_sampler_stop(rbl_remote_sampler *attach) {
    attach->backend->quit = true;
    if (attach->started) pthread_kill(attach->sampler, RBL_WAKE_SIGNAL);
}

void rbl_remote_sampler_free(rbl_remote_sampler *attach) {
    if (!attach) return;
    rbl_remote_sampler_stop(attach);
    if (attach->started) pthread_join(attach->sampler, NULL);
    rbl_stop_guard_free(attach->backend->guard);
    if (attach->started) pthread_sigmask(SIG_SETMASK, &attach->mask, NULL);
    rbl_process_set_free(&attach->processes);
    rbl_sink_free(attach->vantage.sink);
    rbl_buf_free(&attach->news.chunks);
    rbl_buf_free(&attach->news.notes);
    if (attach->wakeup >= 0) close(attach->wakeup);
    pthread_mutex_destroy(&attach->lock);
    free(attach);
}
