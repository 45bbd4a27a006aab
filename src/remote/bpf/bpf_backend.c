#include "remote/bpf/bpf_backend.h"

#include "record/synthetic_frames.h"
#include "remote/bpf/blocked_threads.h"
#include "remote/bpf/perf_events.h"
#include "remote/bpf/sched_accounting.h"
#include "remote/bpf/syscall_samples.h"
#include "unwind/unwinder.h"

/* The roster is looked after no more often than this. */
#define TENDING_GAP (10 * RBL_MS)

/* An agent has many, so it looks after each less often; least of all one from which nothing has been heard. */
#define STANDING_GAP (100 * RBL_MS)
#define SILENT_GAP RBL_SECOND

enum { MAX_NATIVE_THREADS = 1 << 16 };

struct rbl_listener {
    rbl_ids taps;
    rbl_map last_on; /* by tid: the id of the member that was last heard there */
    int64_t start;
    int64_t tended, tended_before; /* the last two times */
    int64_t stirred;               /* by a collection, or a change of threads */
    bool tending, gone, heard;
    uint64_t markings, dropped, skipped;
    uint64_t unidentified; /* calls of threads that neither the kernel nor the roster knew */
    int64_t cost;
    int64_t witnessed;      /* when the libraries were read of which the kernel knows */
    int64_t clock, foreign; /* in cpu mode: the process's CPU time, and what of it other threads than ours have had */
};

static const rbl_attach_options *options_of(const rbl_observer *observer) {
    return &observer->vantage->options;
}

static bool wants_calls(const rbl_observer *observer) {
    return options_of(observer)->mode == RBL_MODE_SYSCALL;
}

static void tell_libraries(rbl_observer *observer) {
    rbl_machine *machine = rbl_looker_machine(observer->looker);
    const rbl_regions *regions = machine ? rbl_machine_regions(machine) : NULL;
    if (!regions || regions->last_reading == observer->listener->witnessed) return;
    observer->listener->witnessed = observer->listener->stirred = regions->last_reading;
    rbl_taps_witness(options_of(observer)->probe, observer->target, regions);
}

rbl_status rbl_listener_new(rbl_observer *observer, rbl_error *error) {
    observer->listener = calloc(1, sizeof *observer->listener);
    if (!observer->listener) return rbl_fail_memory(error);
    tell_libraries(observer);
    return rbl_taps_open(options_of(observer)->probe, observer->target, &observer->listener->taps, error);
}

void rbl_listener_free(rbl_observer *observer) {
    if (!observer->listener) return;
    rbl_taps_close(options_of(observer)->probe, observer->target, &observer->listener->taps);
    rbl_map_free(&observer->listener->last_on);
    free(observer->listener);
}

static void read_clock(rbl_observer *observer) {
    rbl_listener *it = observer->listener;
    clockid_t clock = 0;
    bool wanted = options_of(observer)->mode == RBL_MODE_CPU && clock_getcpuclockid(observer->target->pid, &clock) == 0;
    int64_t reading = wanted ? rbl_clock_read(clock) : 0;
    if (reading <= it->clock) return;
    int64_t used = it->clock ? reading - it->clock : 0;
    int64_t foreign = rbl_min(it->foreign, used);
    rbl_recorder_clock(observer->ledger.recorder, used - foreign);
    it->foreign -= foreign;
    it->clock = reading;
}

static void tell_thread(const rbl_observer *observer, const rbl_member *thread) {
    if (!thread->inner || (rbl_is_stranger(thread) && thread->owner != RBL_OWNER_LIBRARY)) return;
    rbl_probe_hint(options_of(observer)->probe,
                   (rbl_bpf_hint_key){(uint32_t)observer->target->pid, (uint32_t)thread->inner},
                   (rbl_bpf_hint){thread->where.thread, thread->where.group});
}

void rbl_listener_prepare(rbl_observer *observer, int64_t now, bool thorough) {
    rbl_listener *it = observer->listener;
    int64_t gap = !options_of(observer)->standing ? TENDING_GAP
                  : it->heard || observer->doubt  ? STANDING_GAP
                                                  : SILENT_GAP;
    it->tending = thorough || now - it->tended >= gap;
    if (!it->tending) return;
    it->heard = false;
    read_clock(observer);
    it->gone = !rbl_target_is_there(observer->target);
    it->tended_before = it->tended;
    it->tended = now;
    if (it->gone) return;
    observer->tasks.poll++;
    bool changed = rbl_tasks_have_changed(&observer->tasks);
    changed |= !rbl_roster_glance(&observer->roster, observer->target);
    if (changed) it->stirred = now;
    if (!changed && !observer->doubt && !thorough) return;
    rbl_observer_count(observer);
    rbl_roster_glance(&observer->roster, observer->target);
    RBL_EACH_THREAD(observer, thread) {
        if (!thread->pace.known || thread->changed) tell_thread(observer, thread);
        if (!thread->pace.known) thread->pace.known = now;
        if (thread->listed && thread->accounted) rbl_observer_introduce(observer, thread, now);
    }
}

void rbl_listener_start(rbl_observer *observer) {
    observer->listener->start = observer->listener->stirred = observer->tick;
    rbl_listener_prepare(observer, observer->tick, true);
    rbl_listener_conclude(observer, observer->tick, false);
}

static rbl_member *identify(rbl_observer *observer, const rbl_bpf_event *event) {
    RBL_EACH_THREAD(observer, it) {
        if (it->inner != (pid_t)event->inner || !it->listed || it->owner == RBL_OWNER_RUBY || it->pace.parked) continue;
        tell_thread(observer, it);
        return it;
    }
    return NULL;
}

static rbl_member *find_subject(rbl_observer *observer, const rbl_bpf_event *event) {
    if (event->fault == RBL_BPF_UNIDENTIFIED) return identify(observer, event);
    if (event->thread) {
        rbl_member *known = rbl_roster_find(&observer->roster, event->thread);
        if (known && known->where.group == event->group) return known;
        known = rbl_roster_admit(&observer->roster, &observer->target->vm, event->thread, event->group);
        rbl_memory_renew(&observer->target->memory, NULL, 0);
        return known;
    }
    if (!options_of(observer)->native) return NULL;
    RBL_EACH_THREAD(observer, it) {
        if (rbl_is_stranger(it) && it->inner == (pid_t)event->inner) return it->owner == RBL_OWNER_RUBY ? NULL : it;
    }
    return NULL;
}

/* Ruby changes the thread on a native one without the kernel: between M:N threads, and when it uses one again. */
static void displace(rbl_observer *observer, const rbl_member *subject, const rbl_bpf_event *event) {
    rbl_map *last_on = &observer->listener->last_on;
    uint32_t id = subject && !rbl_is_stranger(subject) ? subject->id : 0;
    uint32_t before = rbl_map_get(last_on, event->tid);
    if (before == id || (before == UINT32_MAX && !id)) return;
    if (last_on->len > MAX_NATIVE_THREADS) rbl_map_free(last_on);
    rbl_map_put(last_on, event->tid, id ? id : UINT32_MAX);
    if (!before || before == UINT32_MAX) return;
    observer->doubt = true;
    RBL_EACH_THREAD(observer, it) {
        if (it->id != before || it->tid != (pid_t)event->tid || !it->accounted) continue;
        rbl_pace_park(&observer->ledger, it, (int64_t)event->time);
    }
}

/* The kernel counts lost calls for a whole process, so they go to its first thread. */
static void note_lost_calls(rbl_observer *observer, uint64_t *noted, uint64_t count, int64_t time,
                            rbl_loss_reason why) {
    RBL_EACH_THREAD(observer, it) {
        if (count <= *noted) return;
        if (!it->accounted) continue;
        rbl_calls_lose(&observer->ledger, it, time, (int64_t)(count - *noted), why);
        *noted = count;
    }
}

static void note_drops(rbl_observer *observer, uint64_t dropped, int64_t time) {
    rbl_listener *listener = observer->listener;
    if (dropped <= listener->dropped) return;
    if (wants_calls(observer)) {
        note_lost_calls(observer, &listener->dropped, dropped, time, RBL_LOSS_RING_FULL);
        return;
    }
    RBL_EACH_THREAD(observer, it) {
        if (!it->accounted) continue;
        it->pace.blank = it->pace.unread = true;
        it->pace.missed = RBL_LOSS_NONE;
    }
    listener->dropped = dropped;
}

static rbl_likeness likeness_of(const rbl_range ranges[RBL_BPF_RANGES], const rbl_bpf_event *event) {
    return (rbl_likeness){.group = ranges[RBL_BPF_GROUP],
                          .collector = ranges[RBL_BPF_COLLECTOR],
                          .thread = ranges[RBL_BPF_THREAD],
                          .context = ranges[RBL_BPF_CONTEXT],
                          .frames = ranges[RBL_BPF_FRAMES],
                          .values = ranges[RBL_BPF_VALUES],
                          .machine = ranges[RBL_BPF_MACHINE],
                          .registers = {ranges[RBL_BPF_REGISTERS].bytes, ranges[RBL_BPF_REGISTERS].len},
                          .witnessed = (int64_t)event->witnessed,
                          .settled = event->kind == RBL_BPF_CALL};
}

/* `ranges` is NULL when the stack is of no use. */
static void take_sight(rbl_observer *observer, rbl_member *thread, const rbl_bpf_event *event,
                       const rbl_range *ranges) {
    static const uint8_t LOSSES[] = {[RBL_BPF_FULL] = RBL_LOSS_RING_FULL,
                                     [RBL_BPF_UNREADABLE] = RBL_LOSS_UNREADABLE,
                                     [RBL_BPF_RESTING] = RBL_LOSS_THROTTLED,
                                     [RBL_BPF_UNIDENTIFIED] = RBL_LOSS_THROTTLED};
    rbl_listener *listener = observer->listener;
    rbl_sight *sight = &thread->sight;
    if (ranges && !event->fault) {
        rbl_likeness likeness = likeness_of(ranges, event);
        rbl_look_at_likeness(observer->looker, thread, &likeness);
        if (sight->loss && !rbl_target_is_there(observer->target)) sight->loss = RBL_LOSS_EXITED;
        bool collected = sight->gc || sight->markings > listener->markings || sight->loss == RBL_LOSS_STALE;
        if (collected) listener->stirred = observer->tick;
        listener->markings = (uint64_t)rbl_max((int64_t)sight->markings, (int64_t)listener->markings);
    } else {
        *sight = (rbl_sight){.stack = rbl_push_lost(&observer->tables, 0),
                             .loss = ranges && event->fault < sizeof LOSSES ? LOSSES[event->fault] : 0};
    }
    sight->standing = event->standing < RBL_STANDINGS ? event->standing : (uint8_t)RBL_AWAY;
    thread->changed |= thread->tid != (pid_t)event->tid;
    thread->tid = (pid_t)event->tid;
    thread->inner = (pid_t)event->inner;
}

/* A native thread's CPU time tells how old it is, unless it has had other Ruby threads. */
static int64_t birth_of(const rbl_observer *observer, const rbl_member *thread, const rbl_bpf_event *event) {
    int64_t interval = options_of(observer)->interval;
    int64_t age = (int64_t)event->runtime <= interval ? (int64_t)event->runtime : 0;
    if (event->kind == RBL_BPF_TICK) age = interval;
    int64_t birth = (int64_t)event->time - age;
    return rbl_max(thread->pace.known ? rbl_min(birth, thread->pace.known) : birth, observer->listener->start);
}

/* They joined the queue at some time since the holder's last tick. */
static void note_queue(rbl_observer *observer, rbl_range queue, int64_t time) {
    for (size_t at = 0; at + RBL_WORD <= queue.len; at += RBL_WORD) {
        rbl_addr address = 0;
        memcpy(&address, (const char *)queue.bytes + at, sizeof address);
        rbl_member *it = rbl_roster_find(&observer->roster, address);
        if (!it || !it->pace.asleep || it->sight.standing != RBL_AWAY || it->pace.slept > time) continue;
        rbl_pace_rest(&observer->ledger, it, time - options_of(observer)->interval / 2);
        it->sight.standing = RBL_WANTING;
        if (!it->pace.heard) it->pace.unheard = 1; /* the tick may be older than our reading of it */
    }
}

static void hear_pace(rbl_observer *observer, rbl_member *thread, const rbl_heard *heard, const rbl_range *ranges) {
    const rbl_bpf_event *event = &heard->event;
    rbl_ledger *ledger = &observer->ledger;
    int64_t time = (int64_t)event->time;
    bool ticked = event->kind == RBL_BPF_TICK;
    bool known = thread->accounted;
    if (ticked && event->fault == RBL_BPF_RESTING && known && !thread->pace.asleep && !thread->pace.blank) {
        thread->pace.missed = RBL_LOSS_THROTTLED;
        return;
    }
    if (known) rbl_pace_catch_up(ledger, thread, event);
    bool shows = ticked || !known || !heard->next || rbl_pace_would_show(ledger, thread, heard->next);
    take_sight(observer, thread, event, shows ? ranges : NULL);
    rbl_observer_introduce(observer, thread, birth_of(observer, thread, event));
    if (!thread->accounted) return;
    if (!known) rbl_pace_catch_up(ledger, thread, event);
    if (ticked) {
        rbl_pace_tick(ledger, thread, time);
        note_queue(observer, ranges[RBL_BPF_QUEUE], time);
    } else {
        thread->on_cpu = event->preempted;
        thread->pace.unread = thread->sight.loss || thread->sight.unsure;
        thread->pace.unheard = event->fault == RBL_BPF_UNIDENTIFIED; /* its GVL state is to be read too */
        rbl_pace_sleep(thread, time, (pid_t)event->tid, (int64_t)event->runtime);
    }
    if (event->muted_until > event->time) rbl_pace_mute(thread, (int64_t)event->muted_until);
}

static void hear_call(rbl_observer *observer, rbl_member *thread, const rbl_bpf_event *event, const rbl_range *ranges) {
    rbl_call_end(&observer->ledger, thread, event->kind == RBL_BPF_RETURN ? event : NULL);
    if (event->kind == RBL_BPF_RETURN) return;
    take_sight(observer, thread, event, ranges);
    rbl_observer_introduce(observer, thread, (int64_t)event->time);
    rbl_call_begin(&observer->ledger, thread, event);
}

void rbl_listener_hear(rbl_observer *observer, const rbl_batch *batch, const rbl_heard *heard) {
    rbl_listener *listener = observer->listener;
    const rbl_bpf_event *event = &heard->event;
    /* One from before the start may even be of the program that the process was before an exec. */
    if ((int64_t)event->time < listener->start) return;
    rbl_range ranges[RBL_BPF_RANGES];
    rbl_batch_ranges(batch, heard, ranges);
    listener->cost += event->cost;
    listener->heard = true;
    observer->tick = rbl_max(observer->tick, (int64_t)event->time);
    note_drops(observer, event->dropped, (int64_t)event->time);
    rbl_member *thread = find_subject(observer, event);
    if (wants_calls(observer)) {
        if (thread) hear_call(observer, thread, event, ranges);
        if (!thread && event->kind == RBL_BPF_CALL && event->fault == RBL_BPF_UNIDENTIFIED) listener->unidentified++;
        return;
    }
    displace(observer, thread, event);
    if (thread) hear_pace(observer, thread, heard, ranges);
    if (event->kind == RBL_BPF_TICK && !(thread && thread->accounted))
        listener->foreign += options_of(observer)->interval;
}

static void dismiss(rbl_observer *observer, rbl_member *thread, int64_t until) {
    if (!thread->accounted) return;
    if (wants_calls(observer)) {
        rbl_call_extend(&observer->ledger, thread, until, true);
    } else {
        rbl_pace_end(&observer->ledger, thread, until);
    }
    rbl_ledger_dismiss(&observer->ledger, thread, NULL, thread->accounted);
}

/* A thread's end is no event. It came at some time since the roster was last looked after, or since it was last heard.
 */
static void bury(rbl_observer *observer) {
    const rbl_listener *listener = observer->listener;
    RBL_EACH_THREAD(observer, it) {
        if (it->listed) continue;
        int64_t heard = rbl_min(it->pace.heard, observer->tick); /* a muted thread's is in the future */
        int64_t alive = rbl_max(heard, listener->tended_before);
        bool told = it->pace.parked || wants_calls(observer) || alive > listener->tended;
        dismiss(observer, it, told ? heard : alive + (listener->tended - alive) / 2);
    }
    rbl_roster_prune(&observer->roster);
}

int64_t rbl_listener_conclude(rbl_observer *observer, int64_t now, bool crowded) {
    rbl_listener *it = observer->listener;
    if (crowded || (it->tending && wants_calls(observer))) {
        rbl_bpf_target counts = rbl_probe_target(options_of(observer)->probe, observer->target->pid);
        note_drops(observer, counts.dropped, now);
        note_lost_calls(observer, &it->skipped, counts.skipped + it->unidentified, now, RBL_LOSS_THROTTLED);
    }
    if (it->tending && !it->gone) {
        observer->tick = rbl_max(observer->tick, now);
        bury(observer);
        if (!wants_calls(observer) && rbl_sleepers_read(observer, now)) it->stirred = now;
    }
    tell_libraries(observer);
    return rbl_max(now - it->stirred, 0);
}

bool rbl_listener_has_lost(const rbl_observer *observer) {
    return observer->listener->gone;
}

/* A sleeper may have woken up to an interval ago, and not been heard from yet. */
int64_t rbl_listener_settle(rbl_observer *observer, bool finishing) {
    int64_t until = observer->tick;
    RBL_EACH_THREAD(observer, it) {
        if (finishing) {
            dismiss(observer, it, until);
        } else if (wants_calls(observer)) {
            rbl_call_extend(&observer->ledger, it, until, true);
        } else if (it->accounted) {
            rbl_pace_rest(&observer->ledger, it, until - options_of(observer)->interval);
        }
    }
    int64_t cost = observer->listener->cost;
    observer->listener->cost = 0;
    return cost;
}
