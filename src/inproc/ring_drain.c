#include "inproc/ring_drain.h"

#include "base/fault_guard.h"
#include "base/text.h"
#include "inproc/fiber_ids.h"
#include "inproc/fiber_waits.h"
#include "inproc/gvl_waits.h"
#include "inproc/line_samples.h"
#include "inproc/native_frames.h"
#include "inproc/request_drain.h"
#include "inproc/stack_capture.h"
#include "record/synthetic_frames.h"

#include <sched.h>

enum { TABLES_CAP = 8 << 20, WARM_FRAMES = 256 };

/* A record that was reserved is committed within microseconds, unless its thread was preempted. */
#define COMMIT_TIMEOUT RBL_SECOND

#define EACH_RECORDER(recording)                                                                                       \
    for (rbl_recording * (recording) = rbl_engine.recordings; (recording); (recording) = (recording)->next)            \
        if ((recording)->running)

const char *rbl_gc_phase_name(uint8_t activity) {
    static const char *const NAMES[RBL_ACTIVITIES] = {[RBL_ACTIVITY_MARK] = RBL_NAME_MARKING,
                                                      [RBL_ACTIVITY_SWEEP] = RBL_NAME_SWEEPING,
                                                      [RBL_ACTIVITY_COMPACT] = RBL_NAME_COMPACTING};
    return NAMES[activity];
}

bool rbl_is_own_frame(rbl_text name, rbl_text path) {
    if (path.len > 0) return rbl_text_starts(path, rbl_engine.own_code);
    return rbl_text_starts(name, "RbLens.") || rbl_text_starts(name, "RbLens::");
}

rbl_stack_id rbl_drain_visible_stack(rbl_resolved resolved) {
    return !resolved.stack && resolved.hiding ? rbl_own_stack(&rbl_engine.tables) : resolved.stack;
}

rbl_thread rbl_drain_describe(const rbl_inproc_thread *thread) {
    return (rbl_thread){.id = thread->id,
                        .tid = thread->drained.tid,
                        .ractor = thread->ractor,
                        .name = thread->drained.name,
                        .main = thread->main};
}

void rbl_drain_announce(rbl_inproc_thread *thread) {
    if (thread->drained.announced || thread->abandoned) return;
    thread->drained.announced = true;
    thread->drained.tid = thread->tid;
    thread->drained.on_time.stack = 0;
    rbl_thread description = rbl_drain_describe(thread);
    EACH_RECORDER(recording) {
        if (recording->track_new_threads) rbl_recorder_watch(recording->recorder, thread->slot, &description);
    }
}

static void repeat_name(const rbl_inproc_thread *thread) {
    EACH_RECORDER(recording)
    rbl_recorder_rename(recording->recorder, thread->slot, thread->drained.name, thread->drained.tid);
}

void rbl_drain_rename(rbl_inproc_thread *thread, rbl_text name) {
    rbl_string_id id = name.len ? rbl_intern_string(&rbl_engine.tables, name) : thread->drained.name;
    bool changed = id != thread->drained.name || thread->tid != thread->drained.tid;
    thread->drained.name = id;
    thread->drained.tid = thread->tid;
    if (thread->drained.announced && changed) repeat_name(thread);
    rbl_drain_announce(thread);
}

static bool name_frames(void *argument) {
    const rbl_stack_message *message = argument;
    rbl_stack_cache *cache = &rbl_engine.caches[message->cache];
    rbl_resolved stack = message->kept ? cache->stacks[message->kept - 1] : (rbl_resolved){0};
    return rbl_resolver_push(rbl_engine.resolver, message->frames, message->head.count, &stack,
                             cache->stacks + message->kept);
}

static bool is_readable(const rbl_stack_message *message) {
    return message->moves == rbl_engine.moves && (rbl_engine.marking || !rbl_heap_is_moving());
}

/* The thread's labels are still those of the fiber that it has left. */
static void on_waiting_fiber(const rbl_stack_message *message, rbl_stack_id stack, uint32_t id) {
    rbl_inproc_thread *thread = message->head.thread;
    rbl_waiting_fiber fiber = {message->fiber, id, thread->drained.request, stack, rbl_drain_labels(thread)};
    if (stack) rbl_fiber_waits_begin(thread, fiber);
}

static void on_resumption(const rbl_resumption_message *message) {
    rbl_fiber_waits_end(message->head.thread, message->ec);
}

static void on_request(const rbl_request_message *message) {
    if (message->notice.end) rbl_fiber_waits_end_request(message->notice.number);
    rbl_request_drain_message(message);
}

static void on_stack(const rbl_stack_message *message) {
    rbl_inproc_thread *thread = message->head.thread;
    rbl_stack_cache *cache = &rbl_engine.caches[message->cache];
    uint32_t depth = message->kept + message->head.count;
    rbl_loss_reason loss = RBL_LOSS_NONE;
    if (!is_readable(message) || message->kept > cache->named) {
        loss = RBL_LOSS_STALE;
    } else if (message->head.count && !rbl_guarded(name_frames, (void *)message)) {
        loss = RBL_LOSS_UNNAMED;
    }
    cache->named = loss ? 0 : depth;
    if (loss) cache->broken = true;
    rbl_resolved none = {0};
    rbl_resolved *leaf = loss || !depth ? &none : &cache->stacks[depth - 1];
    rbl_stack_id as_read = leaf->stack;
    uint32_t fiber = rbl_fiber_ids_get(message->fiber);
    if (message->waiting) {
        on_waiting_fiber(message, as_read, fiber);
        return;
    }
    if (message->line_sample) {
        rbl_line_samples_note(thread, as_read, fiber);
        return;
    }
    leaf->stack = rbl_line_samples_complete(thread, as_read, fiber);
    if (!message->head.has_stack || rbl_frame_anchors_of(message)->native_stack != RBL_NATIVE_STACK_ON_CPU) {
        thread->drained.stack_loss = (uint8_t)loss;
        thread->drained.stack = rbl_drain_visible_stack(*leaf);
        thread->drained.bare = leaf->stack != as_read ? as_read : 0;
        thread->drained.fiber = fiber;
        thread->drained.off_cpu = message->off_cpu;
        thread->drained.in_event_loop = message->in_event_loop;
        memset(thread->drained.merged, 0, sizeof thread->drained.merged);
    }
    if (message->head.has_stack) rbl_native_on_stack(message, loss ? NULL : cache->stacks);
    leaf->stack = as_read;
}

/* Labels are interned only when a slice uses them, since most sets, such as trace ids, last less than a tick. */
rbl_labels_id rbl_drain_labels(rbl_inproc_thread *thread) {
    if (!thread->drained.labels_changed) return thread->drained.labels;
    rbl_tables *tables = &rbl_engine.tables;
    tables->failed |= thread->drained.label_pairs.failed;
    thread->drained.labels_changed = false;
    return thread->drained.labels = rbl_intern_label_pairs(tables, rbl_buf_text(&thread->drained.label_pairs));
}

/* `under` is the slice's message if the slice has the thread's last stack, and NULL if it is `(lost)`.
 * A `shared` slice has been given to the recorders in wall mode already. */
static void record_slice(const rbl_inproc_thread *thread, const rbl_slice *slice, const rbl_message *under,
                         bool shared) {
    EACH_RECORDER(recording) {
        if (shared && recording->mode == RBL_MODE_WALL) continue;
        rbl_slice own = *slice;
        if (recording->native && under)
            rbl_native_add_frames(thread, (rbl_activity)under->activity, recording->native, &own);
        rbl_recorder_slice(recording->recorder, thread->slot, &own);
    }
}

static void fill_gap(rbl_inproc_thread *thread, const rbl_slice *next) {
    rbl_slice gap = {.start = thread->drained.until, .end = next->start, .gvl_state = next->gvl_state};
    gap.stack = rbl_push_lost(&rbl_engine.tables, 0);
    gap.loss = RBL_LOSS_RING_FULL;
    if (!rbl_engine.hooks) gap.counted[gap.gvl_state] = gap.end - gap.start;
    record_slice(thread, &gap, NULL, false);
}

static bool reads_cpu_clock(rbl_stack_id stack) {
    const rbl_function *leaf = rbl_function_at(&rbl_engine.tables, rbl_stack_function(&rbl_engine.tables, stack));
    rbl_text name = rbl_string_at(&rbl_engine.tables, leaf->name);
    return leaf->kind == RBL_KIND_CFUNC &&
           (rbl_text_is(name, "Process.clock_gettime") || rbl_text_is(name, "Process.times"));
}

static bool follows_on_time(const rbl_inproc_thread *thread, const rbl_slice *slice) {
    return thread->drained.on_time.stack && thread->drained.on_time.labels == slice->labels &&
           thread->drained.on_time.fiber == slice->fiber && thread->drained.on_time.request == slice->request &&
           slice->start - thread->drained.on_time.end <= rbl_tolerated_delay(rbl_engine.interval);
}

/* A worker that waits for the thread's own CPU gets it as soon as the thread reads its CPU clock, since the kernel
 * reschedules there. That call did not take the time of the delayed ticks, so they go to the sample just before them,
 * or to `(lost)` if there is none. A stack that was read as the thread began to wait says nothing of where it ran. */
static void correct_late_ticks(rbl_inproc_thread *thread, const rbl_slice_message *message, rbl_slice *slice) {
    if (slice->gvl_state != RBL_GVL_HELD) thread->drained.on_time.stack = 0;
    if (slice->gvl_state != RBL_GVL_HELD || slice->gc || message->released || rbl_engine.native) return;
    if (!reads_cpu_clock(slice->stack)) {
        thread->drained.on_time.stack = slice->stack;
        thread->drained.on_time.labels = slice->labels;
        thread->drained.on_time.fiber = slice->fiber;
        thread->drained.on_time.request = slice->request;
        thread->drained.on_time.end = slice->end;
    } else if (message->delayed && slice->cpu >= (slice->end - slice->start) / 2) {
        bool known = follows_on_time(thread, slice);
        slice->stack = known ? thread->drained.on_time.stack : rbl_push_lost(&rbl_engine.tables, 0);
        if (!known && !slice->loss) slice->loss = RBL_LOSS_LATE;
    }
}

static void on_slice(const rbl_slice_message *message) {
    const rbl_message *head = &message->head;
    rbl_inproc_thread *thread = head->thread;
    rbl_slice slice = {
        .start = message->start, .end = message->end, .cpu = message->cpu, .clock_cpu = message->clock_cpu};
    memcpy(slice.counted, message->counted, sizeof slice.counted);
    slice.counted_until = message->counted_until;
    slice.gc = head->activity >= RBL_ACTIVITY_GC;
    slice.gvl_state = slice.gc ? (uint8_t)RBL_GVL_HELD : head->activity;
    slice.labels = rbl_drain_labels(thread);
    slice.request = thread->drained.request;
    slice.loss = head->loss;
    if (head->has_stack) {
        slice.stack = thread->drained.stack;
        slice.fiber = thread->drained.fiber;
        if (!slice.stack) slice.loss = thread->drained.stack_loss ? thread->drained.stack_loss : RBL_LOSS_NO_FRAMES;
    }
    /* No stack is missing for a thread that has not run yet, or for a GC outside all Ruby code. */
    bool frameless = slice.loss == RBL_LOSS_NO_FRAMES;
    if (frameless && head->activity != RBL_ACTIVITY_RUBY) slice.loss = RBL_LOSS_NONE;
    if (!slice.stack && !(frameless && slice.gc)) slice.stack = rbl_push_lost(&rbl_engine.tables, 0);
    if (slice.gc) slice.stack = rbl_push_gc(&rbl_engine.tables, slice.stack, rbl_gc_phase_name(head->activity));

    if (slice.start > thread->drained.until) fill_gap(thread, &slice);
    thread->drained.until = slice.end;
    rbl_line_samples_charge(thread, &slice);
    bool known = head->has_stack && thread->drained.stack;
    if (known) correct_late_ticks(thread, message, &slice);
    bool shared = known && thread->drained.in_event_loop && slice.gvl_state == RBL_GVL_RELEASED &&
                  rbl_fiber_waits_share(thread, &slice);
    record_slice(thread, &slice, known ? head : NULL, shared);
}

static void on_labels(const rbl_labels_message *message) {
    rbl_inproc_thread *thread = message->head.thread;
    thread->drained.label_pairs.len = 0;
    thread->drained.label_pairs.failed = false;
    rbl_buf_put(&thread->drained.label_pairs, message->bytes, message->head.count);
    thread->drained.labels_changed = true;
    thread->drained.labels_read++;
    thread->drained.request = message->request;
    thread->drained.line_sample.stack = 0;
}

/* Prefetches the frames of the next messages, and advances `argument`, a position in the ring buffer, past them. */
static bool look_ahead(void *argument) {
    const rbl_vm_frame *frames[WARM_FRAMES];
    size_t count = 0;
    for (const rbl_message *head = NULL;
         count < WARM_FRAMES / 2 && (head = rbl_ring_next(&rbl_engine.ring, argument));) {
        const rbl_stack_message *message = (const void *)head;
        if (head->kind != RBL_MESSAGE_STACK || !is_readable(message)) continue;
        for (uint32_t i = 0; i < head->count && count < WARM_FRAMES; i++) frames[count++] = &message->frames[i];
    }
    if (count > 0) rbl_resolver_warm(rbl_engine.resolver, frames, count);
    return true;
}

static void take_messages(void *emptied) {
    rbl_ring *ring = &rbl_engine.ring;
    uint64_t head = rbl_ring_head(ring);
    int64_t deadline = 0;
    for (uint64_t warmed = 0; ring->taken < head;) {
        if (warmed <= ring->taken) {
            warmed = ring->taken;
            rbl_guarded(look_ahead, &warmed);
        }
        const rbl_message *message = rbl_ring_peek(ring);
        if (!message) {
            if (!deadline) deadline = rbl_now() + COMMIT_TIMEOUT;
            *(bool *)emptied = rbl_now() <= deadline;
            if (!*(bool *)emptied) return;
            sched_yield();
            continue;
        }
        if (message->thread) rbl_drain_announce(message->thread);
        switch (message->kind) {
        case RBL_MESSAGE_NATIVE_STACK: rbl_native_on_native_stack((const void *)message); break;
        case RBL_MESSAGE_STACK: on_stack((const void *)message); break;
        case RBL_MESSAGE_RESUMPTION: on_resumption((const void *)message); break;
        case RBL_MESSAGE_SLICE: on_slice((const void *)message); break;
        case RBL_MESSAGE_REQUEST: on_request((const void *)message); break;
        default: on_labels((const void *)message);
        }
        rbl_ring_pop(ring);
    }
    rbl_ring_rewind(ring);
}

void rbl_drain(void) {
    rbl_inproc_thread *dead = rbl_threads_take_dead();
    bool emptied = true;
    if (rbl_engine.ring.taken < rbl_ring_head(&rbl_engine.ring)) rbl_native_run(take_messages, &emptied);
    /* The remaining messages will be named after their objects may have been freed, so they must count as stale. */
    if (!emptied) rbl_engine.moves++;
    for (rbl_inproc_thread *next = NULL; dead; dead = next) {
        next = dead->next_spare;
        if (dead->abandoned) continue;
        if (!emptied) {
            rbl_threads_remove(dead);
            continue;
        }
        rbl_drain_rename(dead, rbl_buf_text(&dead->last_name));
        rbl_gvl_waits_report(dead);
        rbl_fiber_waits_end(dead, 0);
        EACH_RECORDER(recording) rbl_recorder_unwatch(recording->recorder, dead->slot);
        rbl_threads_recycle(dead);
    }
}

static void carry_over(rbl_inproc_thread *thread, const rbl_tables *old) {
    rbl_tables *tables = &rbl_engine.tables;
    thread->drained.stack = rbl_tables_copy_stack(tables, old, thread->drained.stack);
    thread->drained.on_time.stack = 0;
    thread->drained.name = rbl_intern_string(tables, rbl_string_at(old, thread->drained.name));
    thread->drained.labels_changed = true;
    thread->drained.bare = thread->drained.line_sample.stack = 0;
    rbl_waiting_fibers_carry_over(&thread->drained.waiting_fibers, tables, old);
    repeat_name(thread);
}

/* A retained recording keeps the ids of its live objects' stacks, so the tables must stay while it is open. */
bool rbl_drain_tables_are_full(void) {
    for (const rbl_recording *recording = rbl_engine.recordings; recording; recording = recording->next) {
        if (recording->tracker && recording->mode == RBL_MODE_RETAINED) return false;
    }
    return rbl_tables_size(&rbl_engine.tables) >= TABLES_CAP || rbl_engine.tables.failed;
}

void rbl_drain_renew_tables(void) {
    rbl_tables old = rbl_engine.tables;
    rbl_engine.tables = (rbl_tables){0};
    rbl_engine.generation++;
    if (rbl_engine.resolver) rbl_resolver_forget(rbl_engine.resolver, true);
    for (size_t i = 0; i < RBL_STACK_CACHES; i++) {
        rbl_engine.caches[i].named = 0;
        rbl_engine.caches[i].broken = true;
    }
    EACH_RECORDER(recording) rbl_recorder_restart(recording->recorder);
    for (rbl_inproc_thread *thread = rbl_threads_first(); thread; thread = thread->next) {
        if (thread->drained.announced) carry_over(thread, &old);
    }
    rbl_fiber_waits_carry_over(&old);
    rbl_native_carry_over(&old);
    rbl_tables_free(&old);
}

void rbl_drain_reset(bool abandon) {
    if (!abandon) {
        rbl_resolver_free(rbl_engine.resolver);
        rbl_tables_free(&rbl_engine.tables);
    }
    rbl_fiber_ids_reset(abandon);
    rbl_fiber_waits_reset(abandon);
    rbl_request_drain_reset(abandon);
    rbl_engine.resolver = NULL;
    rbl_engine.tables = (rbl_tables){0};
    rbl_engine.generation++;
}
