#include "remote/bpf/bpf_backend.h"

#include "remote/bpf/embedded_program.h"
#include "remote/bpf/loader.h"

#ifdef RBL_BPF_PROGRAM
#include "record/synthetic_frames.h"
#include "remote/bpf/blocked_threads.h"
#include "remote/bpf/perf_events.h"
#include "remote/bpf/sched_accounting.h"
#include "remote/bpf/syscall_samples.h"
#include "remote/lock_owners.h"
#include "remote/process_set.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* The least time between two scans of a process's threads. */
#define SCAN_GAP (10 * RBL_MS)

/* The agent has many processes, so it scans each less often, and least often a process that has sent no events. */
#define CONTINUOUS_GAP (100 * RBL_MS)
#define SILENT_GAP RBL_SECOND

enum { MAX_NATIVE_THREADS = 1 << 16 };

typedef struct {
    rbl_backend base;
    rbl_loader *loader;
    int signal_fd;
} bpf_backend;

/* The `backend_state` of one process. */
typedef struct {
    rbl_ids perf_fds;
    rbl_map last_on; /* by tid: the id of the Ruby thread of its last event */
    int64_t start;
    int64_t scanned, scanned_before; /* the times of the last two scans */
    int64_t last_change;             /* the time of the last GC or change of threads */
    bool scanning, had_events;
    uint64_t markings, dropped, skipped;
    uint64_t unidentified;  /* system calls of threads that neither the kernel nor the thread table knew */
    int64_t checked_at;     /* the read time of the mappings whose build ids were sent to the kernel */
    int64_t clock, foreign; /* in cpu mode: the process's CPU time, and the part used by unrecorded threads */
} bpf_process;

static bpf_process *state_of(const rbl_process_sampler *sampler) {
    return sampler->backend_state;
}

static rbl_loader *loader_of(const rbl_process_sampler *sampler) {
    return ((bpf_backend *)sampler->context->options.backend)->loader;
}

static const rbl_remote_options *options_of(const rbl_process_sampler *sampler) {
    return &sampler->context->options;
}

static bool wants_calls(const rbl_process_sampler *sampler) {
    return options_of(sampler)->mode == RBL_MODE_SYSCALL;
}

static void send_build_ids(rbl_process_sampler *sampler) {
    if (!options_of(sampler)->native) return;
    const rbl_mappings *mappings = rbl_native_reader_mappings(rbl_stack_reader_native(sampler->reader));
    if (!mappings || mappings->last_reading == state_of(sampler)->checked_at) return;
    state_of(sampler)->checked_at = state_of(sampler)->last_change = mappings->last_reading;
    rbl_perf_events_check_build_ids(loader_of(sampler), sampler->target, mappings);
}

static rbl_status attach_process(rbl_process_sampler *sampler, rbl_error *error) {
    sampler->backend_state = calloc(1, sizeof(bpf_process));
    if (!state_of(sampler)) return rbl_fail_memory(error);
    send_build_ids(sampler);
    return rbl_perf_events_open(loader_of(sampler), sampler->target, &state_of(sampler)->perf_fds, error);
}

static void detach_process(rbl_process_sampler *sampler) {
    rbl_perf_events_close(loader_of(sampler), sampler->target, &state_of(sampler)->perf_fds);
    rbl_map_free(&state_of(sampler)->last_on);
    free(state_of(sampler));
}

static void read_clock(rbl_process_sampler *sampler) {
    bpf_process *process = state_of(sampler);
    clockid_t clock = 0;
    bool wanted = options_of(sampler)->mode == RBL_MODE_CPU && clock_getcpuclockid(sampler->target->pid, &clock) == 0;
    int64_t reading = wanted ? rbl_clock_read(clock) : 0;
    if (reading <= process->clock) return;
    int64_t used = process->clock ? reading - process->clock : 0;
    int64_t foreign = rbl_min(process->foreign, used);
    rbl_recorder_clock(sampler->builder.recorder, used - foreign);
    process->foreign -= foreign;
    process->clock = reading;
}

static void send_thread_hint(const rbl_process_sampler *sampler, const rbl_remote_thread *thread) {
    if (!thread->inner || (rbl_is_foreign_thread(thread) && thread->owner != RBL_OWNER_LIBRARY)) return;
    rbl_loader_hint(loader_of(sampler), (rbl_bpf_hint_key){(uint32_t)sampler->target->pid, (uint32_t)thread->inner},
                    (rbl_bpf_hint){thread->where.thread, thread->where.ractor_addr});
}

/* Runs before the ring buffer is read. Unless `thorough`, the threads are scanned only if the last scan is old
 * enough. */
static void begin_poll(rbl_process_sampler *sampler, int64_t now, bool thorough) {
    bpf_process *process = state_of(sampler);
    int64_t gap = !options_of(sampler)->continuous                ? SCAN_GAP
                  : process->had_events || sampler->needs_recount ? CONTINUOUS_GAP
                                                                  : SILENT_GAP;
    sampler->has_run |= wants_calls(sampler); /* only a call sends an event */
    process->scanning = thorough || now - process->scanned >= gap;
    if (!process->scanning) return;
    process->had_events = false;
    read_clock(sampler);
    sampler->gone = !rbl_target_is_there(sampler->target);
    process->scanned_before = process->scanned;
    process->scanned = now;
    if (sampler->gone) return;
    sampler->tasks.poll++;
    bool changed = rbl_tasks_have_changed(&sampler->tasks);
    changed |= !rbl_thread_table_read_states(&sampler->table, sampler->target);
    if (changed) process->last_change = now;
    if (!changed && !sampler->needs_recount && !thorough) return;
    rbl_process_sampler_count(sampler);
    rbl_thread_table_read_states(&sampler->table, sampler->target);
    RBL_EACH_THREAD(sampler, thread) {
        if (!thread->sched.known || thread->changed) send_thread_hint(sampler, thread);
        if (!thread->sched.known) thread->sched.known = now;
        if (thread->listed && thread->accounted) rbl_process_sampler_publish(sampler, thread, now);
    }
}

static rbl_remote_thread *identify(rbl_process_sampler *sampler, const rbl_bpf_event *event) {
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->inner != (pid_t)event->inner || !thread->listed || thread->owner == RBL_OWNER_RUBY ||
            thread->sched.parked)
            continue;
        send_thread_hint(sampler, thread);
        return thread;
    }
    return NULL;
}

static rbl_remote_thread *thread_of_event(rbl_process_sampler *sampler, const rbl_bpf_event *event) {
    if (event->fault == RBL_BPF_UNIDENTIFIED) return identify(sampler, event);
    if (event->thread) {
        rbl_remote_thread *known = rbl_thread_table_find(&sampler->table, event->thread);
        if (known && known->where.ractor_addr == event->ractor_addr) return known;
        known = rbl_thread_table_add(&sampler->table, &sampler->target->vm, event->thread, event->ractor_addr);
        rbl_memory_renew(&sampler->target->memory, NULL, 0);
        return known;
    }
    if (!options_of(sampler)->native) return NULL;
    RBL_EACH_THREAD(sampler, thread) {
        if (rbl_is_foreign_thread(thread) && thread->inner == (pid_t)event->inner)
            return thread->owner == RBL_OWNER_RUBY ? NULL : thread;
    }
    return NULL;
}

/* Parks the Ruby thread that last ran on the event's OS thread, if another Ruby thread runs there now. The kernel does
 * not see Ruby switch M:N threads, or reuse a cached OS thread. */
static void note_thread_switch(rbl_process_sampler *sampler, const rbl_remote_thread *current,
                               const rbl_bpf_event *event) {
    rbl_map *last_on = &state_of(sampler)->last_on;
    uint32_t id = current && !rbl_is_foreign_thread(current) ? current->id : 0;
    uint32_t before = rbl_map_get(last_on, event->tid);
    if (before == id || (before == UINT32_MAX && !id)) return;
    if (last_on->len > MAX_NATIVE_THREADS) rbl_map_free(last_on);
    rbl_map_put(last_on, event->tid, id ? id : UINT32_MAX);
    if (!before || before == UINT32_MAX) return;
    sampler->needs_recount = true;
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->id != before || thread->tid != (pid_t)event->tid || !thread->accounted) continue;
        rbl_sched_park(&sampler->builder, thread, (int64_t)event->time);
    }
}

/* The kernel counts lost calls for a whole process, so they go to its first thread. */
static void note_lost_calls(rbl_process_sampler *sampler, uint64_t *noted, uint64_t count, int64_t time,
                            rbl_loss_reason why) {
    RBL_EACH_THREAD(sampler, thread) {
        if (count <= *noted) return;
        if (!thread->accounted) continue;
        rbl_calls_lose(&sampler->builder, thread, time, (int64_t)(count - *noted), why);
        *noted = count;
    }
}

static void note_drops(rbl_process_sampler *sampler, uint64_t dropped, int64_t time) {
    bpf_process *process = state_of(sampler);
    if (dropped <= process->dropped) return;
    if (wants_calls(sampler)) {
        note_lost_calls(sampler, &process->dropped, dropped, time, RBL_LOSS_RING_FULL);
        return;
    }
    RBL_EACH_THREAD(sampler, thread) {
        if (!thread->accounted) continue;
        thread->sched.blank = thread->sched.unread = true;
        thread->sched.missed = RBL_LOSS_NONE;
    }
    process->dropped = dropped;
}

static rbl_stack_copy stack_copy_of(const rbl_range ranges[RBL_BPF_RANGES], const rbl_bpf_event *event) {
    return (rbl_stack_copy){.ractor = ranges[RBL_BPF_RACTOR],
                            .gc_counters = ranges[RBL_BPF_GC],
                            .thread = ranges[RBL_BPF_THREAD],
                            .context = ranges[RBL_BPF_CONTEXT],
                            .frames = ranges[RBL_BPF_FRAMES],
                            .values = ranges[RBL_BPF_VALUES],
                            .native_stack = ranges[RBL_BPF_NATIVE_STACK],
                            .registers = {ranges[RBL_BPF_REGISTERS].bytes, ranges[RBL_BPF_REGISTERS].len},
                            .checked_at = (int64_t)event->checked_at,
                            .settled = event->kind == RBL_BPF_CALL};
}

/* `ranges` is NULL when the stack is not needed. */
static void take_sample(rbl_process_sampler *sampler, rbl_remote_thread *thread, const rbl_bpf_event *event,
                        const rbl_range *ranges) {
    static const uint8_t LOSSES[] = {[RBL_BPF_FULL] = RBL_LOSS_RING_FULL,
                                     [RBL_BPF_UNREADABLE] = RBL_LOSS_UNREADABLE,
                                     [RBL_BPF_BACKING_OFF] = RBL_LOSS_THROTTLED,
                                     [RBL_BPF_UNIDENTIFIED] = RBL_LOSS_THROTTLED};
    bpf_process *process = state_of(sampler);
    rbl_thread_sample *sample = &thread->sample;
    if (ranges && !event->fault) {
        rbl_stack_copy stack_copy = stack_copy_of(ranges, event);
        rbl_stack_read_from_copy(sampler->reader, thread, &stack_copy);
        if (sample->loss && !rbl_target_is_there(sampler->target)) sample->loss = RBL_LOSS_EXITED;
        bool collected = sample->gc || sample->markings > process->markings || sample->loss == RBL_LOSS_STALE;
        if (collected) process->last_change = sampler->tick;
        process->markings = (uint64_t)rbl_max((int64_t)sample->markings, (int64_t)process->markings);
    } else {
        *sample = (rbl_thread_sample){.stack = rbl_push_lost(&sampler->tables, 0),
                                      .loss = ranges && event->fault < sizeof LOSSES ? LOSSES[event->fault] : 0};
    }
    sample->gvl_state = event->gvl_state < RBL_GVL_STATES ? event->gvl_state : (uint8_t)RBL_GVL_RELEASED;
    thread->changed |= thread->tid != (pid_t)event->tid;
    thread->tid = (pid_t)event->tid;
    thread->inner = (pid_t)event->inner;
}

/* Estimates when a new thread started. An OS thread's CPU time gives its age, unless it has run other Ruby threads. */
static int64_t start_time_of(const rbl_process_sampler *sampler, const rbl_remote_thread *thread,
                             const rbl_bpf_event *event) {
    int64_t interval = options_of(sampler)->interval;
    int64_t age = (int64_t)event->runtime <= interval ? (int64_t)event->runtime : 0;
    if (event->kind == RBL_BPF_TICK) age = interval;
    int64_t start = (int64_t)event->time - age;
    return rbl_max(thread->sched.known ? rbl_min(start, thread->sched.known) : start, state_of(sampler)->start);
}

/* Marks the threads in the GVL's queue as waiting. They joined it at some time since the holder's last tick. */
static void note_queue(rbl_process_sampler *sampler, rbl_range queue, int64_t time) {
    for (size_t at = 0; at + RBL_WORD <= queue.len; at += RBL_WORD) {
        rbl_addr address = 0;
        memcpy(&address, (const char *)queue.bytes + at, sizeof address);
        rbl_remote_thread *member = rbl_thread_table_find(&sampler->table, address);
        if (!member || !member->sched.asleep || member->sample.gvl_state != RBL_GVL_RELEASED ||
            member->sched.slept > time)
            continue;
        rbl_sched_extend_sleep(&sampler->builder, member, time - options_of(sampler)->interval / 2);
        member->sample.gvl_state = RBL_GVL_WAITING;
        if (!member->sched.last_event) member->sched.unconfirmed = 1; /* the tick may be older than our reading of it */
    }
}

static void on_sched_event(rbl_process_sampler *sampler, rbl_remote_thread *thread, const rbl_batch_event *batched,
                           const rbl_range *ranges) {
    const rbl_bpf_event *event = &batched->event;
    rbl_slice_builder *builder = &sampler->builder;
    int64_t time = (int64_t)event->time;
    bool ticked = event->kind == RBL_BPF_TICK;
    bool known = thread->accounted;
    if (ticked && event->fault == RBL_BPF_BACKING_OFF && known && !thread->sched.asleep && !thread->sched.blank) {
        thread->sched.missed = RBL_LOSS_THROTTLED;
        return;
    }
    if (known) rbl_sched_catch_up(builder, thread, event);
    bool shows = ticked || !known || !batched->next || rbl_sched_would_show(builder, thread, batched->next);
    take_sample(sampler, thread, event, shows ? ranges : NULL);
    rbl_process_sampler_publish(sampler, thread, start_time_of(sampler, thread, event));
    if (!thread->accounted) return;
    if (!known) rbl_sched_catch_up(builder, thread, event);
    if (ticked) {
        rbl_sched_tick(builder, thread, time);
        note_queue(sampler, ranges[RBL_BPF_QUEUE], time);
    } else {
        thread->on_cpu = event->preempted;
        thread->sched.unread = thread->sample.loss || thread->sample.native_uncertain;
        thread->sched.unconfirmed = event->fault == RBL_BPF_UNIDENTIFIED; /* its GVL state is to be read too */
        rbl_sched_sleep(thread, time, (pid_t)event->tid, (int64_t)event->runtime);
    }
    if (event->muted_until > event->time) rbl_sched_mute(thread, (int64_t)event->muted_until);
}

static void on_syscall_event(rbl_process_sampler *sampler, rbl_remote_thread *thread, const rbl_bpf_event *event,
                             const rbl_range *ranges) {
    rbl_call_end(&sampler->builder, thread, event->kind == RBL_BPF_RETURN ? event : NULL);
    if (event->kind == RBL_BPF_RETURN) return;
    take_sample(sampler, thread, event, ranges);
    rbl_process_sampler_publish(sampler, thread, (int64_t)event->time);
    rbl_call_begin(&sampler->builder, thread, event);
}

static void on_event(rbl_process_sampler *sampler, const rbl_batch *batch, const rbl_batch_event *batched) {
    bpf_process *process = state_of(sampler);
    const rbl_bpf_event *event = &batched->event;
    /* An event from before the start may even belong to the program that the process ran before an exec. */
    if ((int64_t)event->time < process->start) return;
    rbl_range ranges[RBL_BPF_RANGES];
    rbl_batch_ranges(batch, batched, ranges);
    sampler->kernel_cost += event->cost;
    process->had_events = sampler->has_run = true;
    sampler->tick = rbl_max(sampler->tick, (int64_t)event->time);
    note_drops(sampler, event->dropped, (int64_t)event->time);
    rbl_remote_thread *thread = thread_of_event(sampler, event);
    if (wants_calls(sampler)) {
        if (thread) on_syscall_event(sampler, thread, event, ranges);
        if (!thread && event->kind == RBL_BPF_CALL && event->fault == RBL_BPF_UNIDENTIFIED) process->unidentified++;
        return;
    }
    note_thread_switch(sampler, thread, event);
    if (thread) on_sched_event(sampler, thread, batched, ranges);
    if (event->kind == RBL_BPF_TICK && !(thread && thread->accounted))
        process->foreign += options_of(sampler)->interval;
}

static void end_thread(rbl_process_sampler *sampler, rbl_remote_thread *thread, int64_t until) {
    if (!thread->accounted) return;
    if (wants_calls(sampler)) {
        rbl_call_extend(&sampler->builder, thread, until, true);
    } else {
        rbl_sched_end(&sampler->builder, thread, until);
    }
    rbl_slice_builder_remove_thread(&sampler->builder, thread, NULL, thread->accounted);
}

/* A thread's exit sends no event. It is placed midway between the last time that the thread was seen and the first scan
 * without it. */
static void remove_dead_threads(rbl_process_sampler *sampler) {
    const bpf_process *process = state_of(sampler);
    RBL_EACH_THREAD(sampler, thread) {
        if (thread->listed) continue;
        int64_t last_event = rbl_min(thread->sched.last_event, sampler->tick); /* a muted thread's is in the future */
        int64_t alive = rbl_max(last_event, process->scanned_before);
        bool exact = thread->sched.parked || wants_calls(sampler) || alive > process->scanned;
        end_thread(sampler, thread, exact ? last_event : alive + (process->scanned - alive) / 2);
    }
    rbl_thread_table_prune(&sampler->table);
}

/* Runs after the ring buffer is read; `crowded` says that it may have been full. Returns the time since the process
 * last collected garbage or changed its threads. */
static int64_t end_poll(rbl_process_sampler *sampler, int64_t now, bool crowded) {
    bpf_process *process = state_of(sampler);
    if (crowded || (process->scanning && wants_calls(sampler))) {
        rbl_bpf_target counts = rbl_loader_target(loader_of(sampler), sampler->target->pid);
        note_drops(sampler, counts.dropped, now);
        note_lost_calls(sampler, &process->skipped, counts.skipped + process->unidentified, now, RBL_LOSS_THROTTLED);
    }
    if (process->scanning && !sampler->gone) {
        int64_t previous = sampler->tick;
        sampler->tick = rbl_max(sampler->tick, now);
        remove_dead_threads(sampler);
        if (!wants_calls(sampler) && rbl_blocked_threads_read(sampler, now)) process->last_change = now;
        rbl_lock_owners_sample(&sampler->builder, &sampler->table, previous, sampler->tick);
    }
    send_build_ids(sampler);
    return rbl_max(now - process->last_change, 0);
}

/* A sleeping thread's time is emitted only up to an interval ago, since it may have woken and sent no event yet. */
static int64_t flush_process(rbl_process_sampler *sampler, rbl_flush how, bool recount) {
    sampler->needs_recount |= recount;
    int64_t until = sampler->tick;
    RBL_EACH_THREAD(sampler, thread) {
        if (how == RBL_FLUSH_FINISH) {
            end_thread(sampler, thread, until);
        } else if (wants_calls(sampler)) {
            rbl_call_extend(&sampler->builder, thread, until, true);
        } else if (thread->accounted) {
            rbl_sched_extend_sleep(&sampler->builder, thread, until - options_of(sampler)->interval);
        }
    }
    /* A thread's events lag by up to an interval, so the next recorder must begin early enough to take that time. */
    int64_t earliest = until - 2 * options_of(sampler)->interval;
    RBL_EACH_THREAD(sampler, thread) {
        if (how == RBL_FLUSH_ROTATE && thread->accounted) until = rbl_clamp(thread->accounted, earliest, until);
    }
    return until;
}

static void start_process(rbl_process_sampler *sampler) {
    state_of(sampler)->start = state_of(sampler)->last_change = sampler->tick;
    begin_poll(sampler, sampler->tick, true);
    end_poll(sampler, sampler->tick, false);
}

/* A copied stack can be named only until a GC has marked. So the ring buffer is left unread for 1/32 of the time since
 * the last GC, which loses at most 1/64 of the samples. When that wait is under an interval, the kernel wakes us for
 * each sample. */
enum { TIMEOUT_DIVISOR = 32 };
#define LONGEST_WAIT (200 * RBL_MS)
#define EAGER_WAIT (20 * RBL_MS)

static rbl_process_sampler *sampler_of(const rbl_process_set *processes, pid_t pid) {
    RBL_EACH_SAMPLED(processes, tracked) {
        if (tracked->pid == pid) return tracked->sampler;
    }
    return NULL;
}

/* Hands each event to its process. Returns whether any was a switch or a call, which do not always wake us. */
static bool dispatch(const rbl_process_set *processes, const rbl_batch *batch, int64_t deadline) {
    rbl_process_sampler *sampler = NULL;
    bool flood = false;
    for (size_t i = 0; i < batch->events.len; i++) {
        const rbl_batch_event *batched = &batch->events.items[i];
        pid_t pid = (pid_t)batched->event.pid;
        if (!sampler || sampler->target->pid != pid) sampler = sampler_of(processes, pid);
        if (sampler && (int64_t)batched->event.time <= deadline) on_event(sampler, batch, batched);
        flood |= batched->event.kind != RBL_BPF_TICK && !batched->event.fault;
    }
    return flood;
}

/* Handles the events in the ring buffer, up to `deadline`. Returns when to do so again, unless the kernel wakes us. */
static int64_t read_ring(rbl_backend *backend, int64_t deadline, bool thorough) {
    const rbl_process_set *processes = backend->processes;
    rbl_loader *loader = ((bpf_backend *)backend)->loader;
    const rbl_remote_options *options = &processes->context->options;
    int64_t now = rbl_min(rbl_now(), deadline);
    RBL_EACH_SAMPLED(processes, tracked) begin_poll(tracked->sampler, now, thorough);
    bool flood = false;
    bool crowded = false;
    size_t ring = options->mode == RBL_MODE_SYSCALL ? RBL_BPF_RING_FOR_CALLS : RBL_BPF_RING;
    for (size_t taken = 0; taken <= ring;) {
        const rbl_batch *batch = rbl_loader_drain(loader);
        flood |= dispatch(processes, batch, deadline);
        taken += batch->taken;
        crowded |= batch->more;
        if (!batch->more || !batch->taken) break;
    }
    int64_t quiet = LONGEST_WAIT * TIMEOUT_DIVISOR;
    RBL_EACH_SAMPLED(processes, tracked)
    quiet = rbl_min(quiet, end_poll(tracked->sampler, now, crowded));
    int64_t wait = quiet / TIMEOUT_DIVISOR;
    bool eager = wait < rbl_min(options->interval, EAGER_WAIT) || options->mode == RBL_MODE_SYSCALL;
    rbl_loader_set_eager(loader, eager);
    if (eager) wait = flood ? rbl_bpf_wake_gap(options->mode, options->interval) : EAGER_WAIT;
    return crowded ? now : now + wait;
}

static int64_t poll_ring(rbl_backend *backend, int64_t deadline) {
    return read_ring(backend, deadline, false);
}

static void drain(rbl_backend *backend, int64_t deadline, int64_t timeout) {
    (void)timeout;
    read_ring(backend, deadline, true);
}

static void wait_until(rbl_backend *backend, int64_t until) {
    const bpf_backend *bpf = (bpf_backend *)backend;
    struct pollfd fds[] = {{bpf->signal_fd, POLLIN, 0}, {rbl_loader_fd(bpf->loader), POLLIN, 0}};
    struct timespec wait = rbl_timespec(rbl_max(until - rbl_now(), 0));
    sigset_t signals = rbl_wake_signals();
    if (ppoll(fds, RBL_COUNT(fds), &wait, NULL) <= 0 || !fds[0].revents) return;
    (void)sigtimedwait(&signals, NULL, &(struct timespec){0});
}

static void destroy(rbl_backend *backend) {
    bpf_backend *bpf = (bpf_backend *)backend;
    rbl_loader_free(bpf->loader);
    if (bpf->signal_fd >= 0) close(bpf->signal_fd);
    free(bpf);
}

static const rbl_backend_ops OPS = {.engine = "bpf",
                                    .states = "switches",
                                    .late_intervals = 2,
                                    .names_late = true,
                                    .poll = poll_ring,
                                    .drain = drain,
                                    .wait = wait_until,
                                    .destroy = destroy,
                                    .attach = attach_process,
                                    .detach = detach_process,
                                    .start = start_process,
                                    .flush = flush_process};

static rbl_status load(const rbl_loader_options *options, rbl_backend **out, rbl_error *error) {
    bpf_backend *bpf = calloc(1, sizeof *bpf);
    if (!bpf) return rbl_fail_memory(error);
    sigset_t signals = rbl_wake_signals();
    bpf->base.ops = &OPS;
    bpf->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    rbl_status status = bpf->signal_fd < 0 ? rbl_fail_memory(error) : rbl_loader_load(options, &bpf->loader, error);
    if (status == RBL_OK) return *out = &bpf->base, RBL_OK;
    destroy(&bpf->base);
    return status;
}

#else

static rbl_status load(const rbl_loader_options *options, rbl_backend **out, rbl_error *error) {
    (void)options, (void)out;
    return rbl_fail(error, RBL_UNSUPPORTED,
                    "this rblens was built without eBPF. Install clang and libbpf-dev (Debian, Ubuntu) or libbpf-devel "
                    "(Fedora), 1.0 or later, and build it again.");
}

#endif

rbl_status rbl_bpf_backend_open(const rbl_remote_options *options, const char *syscalls, rbl_backend **out,
                                rbl_error *error) {
    rbl_loader_options wanted = {.mode = options->mode, .native = options->native, .interval = options->interval};
    if (syscalls && rbl_syscalls_parse(syscalls, &wanted.calls, error) != RBL_OK) return RBL_USAGE;
    return load(&wanted, out, error);
}
