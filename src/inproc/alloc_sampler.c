#include "inproc/alloc_sampler.h"

#include "base/fault_guard.h"
#include "inproc/heap_access.h"
#include "inproc/heap_survey.h"
#include "inproc/live_object_check.h"
#include "inproc/memory_counters.h"
#include "inproc/postponed_job.h"
#include "inproc/request_drain.h"
#include "inproc/ring_drain.h"
#include "inproc/ruby_compat.h"
#include "inproc/shared_buffers.h"
#include "inproc/stack_overflow_check.h"
#include "inproc/thread_discovery.h"
#include "record/retained_summary.h"

#include <math.h>

/* Reading the clock is a large part of a sample's cost, so only one sample in this many is timed. */
enum { TIMED_ONE_IN = 16 };

/* A longer sample grew a table or was preempted, so it does not stand for the others. */
#define LONGEST_USUAL_SAMPLE (100 * RBL_US)

/* Writing the live objects may take 1/ROWS_ONE_IN of the wall time. After FREE_PAUSES pauses for Ractors, such pauses
 * may take 1/PAUSES_ONE_IN. */
enum { ROWS_ONE_IN = 50, PAUSES_ONE_IN = 20, FREE_PAUSES = 4 };

/* While sampling is paused, the worker retries at gaps that double between these two. */
#define FIRST_RETRY RBL_MS
#define LAST_RETRY (128 * RBL_MS)

#define NEVER INT64_MAX

/* The allocation state of one recording, guarded by the GVL. `sites` and `survivors` also need the `drain` lock to
 * change, because the worker reads them. */
typedef struct rbl_tracker {
    struct rbl_tracker *next;
    rbl_recording *recording;
    int64_t countdown; /* objects until the next sample */
    uint64_t random;
    int64_t start, until;
    int64_t lost[RBL_LOSSES]; /* samples lost, by reason */
    int64_t unseen_from;      /* the count of all objects when sampling was paused */
    struct {
        bool wanted;
        uint32_t generation;
        rbl_alloc_site site;
        int64_t bytes;
    } size; /* the size of the last sampled object, which is known only at the next allocation */

    rbl_alloc_sites sites; /* in alloc mode */

    rbl_retained survivors; /* this and the fields below are for retained mode */
    rbl_survey survey;
    bool unwatched; /* a thread that is not watched has allocated */
    int64_t rows_due;
    bool collected; /* a full GC has just examined the survivors */
    bool final;     /* that GC was the recording's last */
} rbl_tracker;

static struct {
    rbl_tracker *first;
    VALUE unmeasured;
    uint32_t samples;
    _Atomic bool newobj_hooked, freeobj_hooked;

    /* The rbl_loss_reason for which the NEWOBJ hook is off, or 0. For Ractors the FREEOBJ hook is off too. */
    _Atomic uint8_t paused;
    bool freeobj_paused;
    _Atomic bool had_no_ractor; /* no second Ractor has existed, so the heap need not be searched for dead ones */
    _Atomic int ractors_starting;
    _Atomic uint32_t ractors_started;
    _Atomic size_t ractors_counted; /* without a layout: at least Ractor.count, or 0 before that is known */
    uint32_t ractor_pauses;
    int64_t paused_at;
    _Atomic int64_t resume_after;
    int64_t retry_at, retry_gap; /* used only by the worker */
    uint64_t collected;          /* GCs that had finished when the FREEOBJ hook was removed */
    uint64_t last_id;            /* the highest object id given before that hook was removed; 0 while it is installed */
} all;

static bool retains(const rbl_tracker *tracker) {
    return tracker->recording->mode == RBL_MODE_RETAINED;
}

/* Gaps are geometric, so each object has the same chance and a periodic program cannot bias the sample. */
static int64_t next_gap(rbl_tracker *tracker) {
    int64_t every = tracker->recording->every;
    if (every == 1 || tracker->recording->regular) return every;
    tracker->random += UINT64_C(0x9E3779B97F4A7C15);
    uint64_t bits = rbl_mix(rbl_mix(tracker->random) + tracker->random);
    return 1 + (int64_t)(log((double)((bits >> 11) + 1) * 0x1p-53) / log1p(-1.0 / (double)every));
}

/* When Strings or Arrays come to share a buffer, a new frozen one takes it over. Its bytes are still counted for the
 * first owner, until a scan or the GC measures both again. */
static bool took_a_buffer(VALUE object) {
    return !RB_TYPE_P(object, T_HASH) && (RB_OBJ_FROZEN_RAW(object) || !RBASIC(object)->klass) &&
           rbl_survey_is_large(object);
}

static void measure(void) {
    int64_t bytes = rbl_heap_young_size(all.unmeasured);
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        rbl_live_object *entry = tracker->size.wanted && retains(tracker)
                                     ? rbl_live_objects_find(&tracker->survivors.live, all.unmeasured)
                                     : NULL;
        if (entry && !took_a_buffer(all.unmeasured)) rbl_peak_resize(&tracker->survivors.peak, entry, bytes);
        if (tracker->size.wanted && !retains(tracker)) tracker->size.bytes = bytes;
        tracker->size.wanted = false;
    }
    all.unmeasured = 0;
}

static void add_size(rbl_tracker *tracker, int64_t now) {
    if (tracker->size.bytes && tracker->size.generation == rbl_engine.generation)
        rbl_alloc_sites_add(&tracker->sites, &tracker->size.site, (rbl_alloc_sum){now, 0, tracker->size.bytes});
    tracker->size.bytes = 0;
}

static void add_object(rbl_tracker *tracker, VALUE object, rbl_alloc_site site, int64_t now) {
    bool added = false;
    if (retains(tracker)) {
        if (site.request) site.labels = rbl_request_drain_rename(site.request, site.labels);
        site.request = 0; /* these sites last as long as the recording */
        rbl_live_object entry = {.address = object,
                                 .site =
                                     rbl_alloc_sites_add(&tracker->survivors.places, &site, (rbl_alloc_sum){now, 1, 0}),
                                 .born = (uint32_t)rbl_min((now - tracker->start) / RBL_MS, UINT32_MAX),
                                 .gc = rb_gc_count()};
        added = entry.site && rbl_peak_add(&tracker->survivors.peak, &entry, rb_gc_count(), now) &&
                rbl_live_objects_put(&tracker->survivors.live, entry);
    } else {
        add_size(tracker, now);
        site.slice = (uint32_t)((now - tracker->start) / RBL_OBJECT_SLICE);
        added = rbl_alloc_sites_add(&tracker->sites, &site, (rbl_alloc_sum){now, 1, 0});
        tracker->size.generation = rbl_engine.generation;
        tracker->size.site = site;
    }
    tracker->lost[RBL_LOSS_NO_MEMORY] += !added;
    tracker->size.wanted = true;
    all.unmeasured = object;
}

static void sample(VALUE object) {
    int64_t now = rbl_now();
    rbl_inproc_thread *thread = rbl_threads_current();
    pthread_mutex_lock(&rbl_engine.drain);
    /* The ring buffer may hold a label change that applies to this object. */
    if (rbl_engine.ring.taken < rbl_ring_head(&rbl_engine.ring)) rbl_drain();
    if (thread) rbl_drain_announce(thread);
    rbl_alloc_site site = {0};
    bool wanted = thread && rbl_heap_describe(thread, object, false, &site);
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        if (tracker->countdown > 0) continue;
        tracker->countdown = tracker->recording->running && now < tracker->until ? next_gap(tracker) : NEVER;
        if (tracker->countdown == NEVER) {
            rbl_job_request_here(thread);
            continue;
        }
        tracker->lost[RBL_LOSS_NO_MEMORY] += !thread || (wanted && !site.stack);
        site.thread = wanted && site.stack ? rbl_recorder_thread_id(tracker->recording->recorder, thread->slot) : 0;
        if (site.thread) add_object(tracker, object, site, now);
        tracker->unwatched |= wanted && !site.thread;
        if (retains(tracker) && now >= tracker->survey.scan_due) rbl_job_request_here(thread);
    }
    pthread_mutex_unlock(&rbl_engine.drain);
    if (++all.samples % TIMED_ONE_IN != 0) return;
    int64_t cost = rbl_now() - now;
    rbl_add_cost(cost + rbl_min(cost, LONGEST_USUAL_SAMPLE) * (TIMED_ONE_IN - 1));
}

/* Unless the object is `intact`, its slot has been reused. */
static void forget(VALUE object, bool intact) {
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        rbl_retained *survivors = &tracker->survivors;
        const rbl_live_object *entry = rbl_live_objects_find(&survivors->live, object);
        if (!entry && !rbl_containers_find(&survivors->containers, object)) continue;
        int64_t bytes = entry ? (int64_t)entry->bytes : 0;
        if (intact && rbl_survey_is_large(object)) bytes = rbl_shared_buffers_size(survivors, object);
        if (intact) rbl_shared_buffers_on_free(survivors, object);
        rbl_live_objects_remove(&survivors->taken, object);
        pthread_mutex_lock(&rbl_engine.drain);
        if (entry) rbl_peak_remove(&survivors->peak, entry, rb_gc_count(), bytes);
        rbl_live_objects_remove(&survivors->live, object);
        rbl_live_objects_remove(&survivors->containers.index, object);
        pthread_mutex_unlock(&rbl_engine.drain);
    }
}

static void count_unseen(rbl_tracker *tracker) {
    int64_t count = rbl_heap_count();
    int64_t every = tracker->recording->every;
    if (all.paused && tracker->countdown != NEVER)
        tracker->lost[all.paused] += (count - tracker->unseen_from + every - 1) / every;
    tracker->unseen_from = count;
}

static void set_paused(rbl_loss_reason reason) {
    if (all.unmeasured) measure();
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        count_unseen(tracker);
        tracker->survey.missed = true;
    }
    all.paused = (uint8_t)reason;
    all.freeobj_paused = reason == RBL_LOSS_RACTORS;
    rbl_allocations_update_hooks();
    rbl_wakeup_notify(&rbl_engine.wakeup);
}

/* A stack overflow inside Ruby's call of this hook would leave the GC disabled, so the hook is removed before the stack
 * runs out. */
static void on_newobj(VALUE unused, rb_trace_arg_t *event) {
    (void)unused;
    if (rbl_survey_is_running()) return;
    if (!rbl_stack_has_room()) {
        set_paused(RBL_LOSS_STACK_FULL);
        return;
    }
    if (all.unmeasured) measure();
    /* Before Ruby 3.1, rb_gc_force_recycle frees a slot with no FREEOBJ event. */
    if (RBL_RUBY < 301) forget(rb_tracearg_object(event), false);
    bool due = false;
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next)
        due |= tracker->countdown != NEVER && --tracker->countdown == 0;
    if (due) sample(rb_tracearg_object(event));
}

static void on_freeobj(VALUE unused, rb_trace_arg_t *event) {
    (void)unused;
    forget(rb_tracearg_object(event), true);
}

static void set_hook(void (*hook)(VALUE, rb_trace_arg_t *), rb_event_flag_t event, bool wanted) {
    rb_event_hook_func_t function = (rb_event_hook_func_t)(void (*)(void))hook;
    if (wanted) rb_add_event_hook2(function, event, Qnil, RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    if (!wanted) rb_remove_event_hook(function);
}

void rbl_allocations_update_hooks(void) {
    bool wants_newobj = false;
    bool wants_freeobj = false;
    for (const rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        wants_newobj |= tracker->countdown != NEVER || (RBL_RUBY < 301 && retains(tracker));
        wants_freeobj |= retains(tracker);
    }
    wants_newobj &= !all.paused;
    wants_freeobj &= !all.freeobj_paused;
    if (wants_freeobj != atomic_exchange(&all.freeobj_hooked, wants_freeobj))
        set_hook(on_freeobj, RUBY_INTERNAL_EVENT_FREEOBJ, wants_freeobj);
    if (wants_newobj != atomic_exchange(&all.newobj_hooked, wants_newobj))
        set_hook(on_newobj, RUBY_INTERNAL_EVENT_NEWOBJ, wants_newobj);
}

static bool count_ractors(void *count) {
    rbl_vm_list ractors = rbl_vm_ractors(&rbl_engine.vm);
    while (rbl_vm_list_next(&rbl_engine.vm, &ractors)) ++*(size_t *)count;
    return !ractors.torn;
}

size_t rbl_allocations_other_ractors(void) {
    size_t count = rbl_engine.vm.layout ? 0 : RBL_RUBY < 300 ? 1 : all.ractors_counted;
    bool known = rbl_engine.vm.layout ? rbl_guarded(count_ractors, &count) : count > 0;
    return (known ? count - 1 : 1) + (size_t)all.ractors_starting;
}

/* Another thread can start a Ractor during the call, whose result is then too low. */
void rbl_allocations_recount_ractors(void) {
    if (rbl_engine.vm.layout || all.ractors_starting || !rbl_allocations_other_ractors()) return;
    uint32_t started = all.ractors_started;
    VALUE count = rb_funcall(rb_path2class("Ractor"), rb_intern("count"), 0);
    if (FIXNUM_P(count) && started == all.ractors_started) all.ractors_counted = (size_t)FIX2LONG(count);
}

/* Without a layout the last GC may be unfinished. */
static uint64_t finished_gcs(void) {
    if (!rbl_engine.vm.layout) return rb_gc_count() - 1;
    rbl_vm_gc gc = rbl_vm_gc_state(&rbl_engine.vm);
    return rb_gc_count() - (gc.running || gc.marking || gc.sweeping);
}

static void refresh(rbl_tracker *tracker) {
    tracker->lost[RBL_LOSS_NO_MEMORY] += rbl_live_check_refresh(&tracker->survivors, all.last_id);
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_peak_recount(&tracker->survivors.peak, &tracker->survivors.live);
    pthread_mutex_unlock(&rbl_engine.drain);
}

/* The FREEOBJ hook must be on. */
static void scan(rbl_tracker *tracker) {
    if (all.unmeasured) measure();
    const rbl_inproc_thread *thread = rbl_threads_current();
    pthread_mutex_lock(&rbl_engine.drain);
    uint32_t id = thread ? rbl_recorder_thread_id(tracker->recording->recorder, thread->slot) : 0;
    pthread_mutex_unlock(&rbl_engine.drain);
    if (id || tracker->unwatched) tracker->survey.thread_id = tracker->unwatched ? 0 : id;
    bool expired = tracker->countdown == NEVER && rbl_now() > tracker->until;
    tracker->survey.missed |= all.paused || tracker->lost[RBL_LOSS_NO_MEMORY] || expired;
    rbl_survey_scan(&tracker->survey, &tracker->survivors);
}

/* A recording in memory is lost if its process is killed, so it needs no holders before its end. */
static void survey_if_due(void) {
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        int64_t started = rbl_now();
        if (!retains(tracker) || tracker->final || started < tracker->survey.scan_due) continue;
        scan(tracker);
        if (tracker->recording->path) rbl_survey_walk_if_due(&tracker->survey, &tracker->survivors);
        rbl_add_cost(rbl_now() - started);
    }
}

/* Call it right after a refresh. */
static void find_holders(rbl_tracker *tracker, int64_t gc_time) {
    if (!retains(tracker) || !rbl_stack_has_room()) return;
    if (rbl_allocations_other_ractors()) {
        pthread_mutex_lock(&rbl_engine.drain);
        tracker->survivors.walk.end = RBL_WALK_RACTORS;
        pthread_mutex_unlock(&rbl_engine.drain);
        return;
    }
    if (!all.freeobj_paused) scan(tracker);
    rbl_survey_walk_after_gc(&tracker->survey, &tracker->survivors, gc_time);
}

/* Reinstalls the FREEOBJ hook, drops the entries that went stale during the pause, and then reinstalls the NEWOBJ hook.
 */
static void resume(void) {
    if (all.freeobj_paused) (void)rbl_heap_keep_ractors();
    all.freeobj_paused = false;
    rbl_allocations_update_hooks();
    for (rbl_tracker *tracker = all.first; tracker && all.last_id; tracker = tracker->next) refresh(tracker);
    all.last_id = 0;
    set_paused(RBL_LOSS_NONE);
}

/* A hook is installed only while there is no other Ractor, so the caller is then in the main Ractor. */
void rbl_allocations_on_safe_point(void) {
    if (rbl_allocations_await_ractor()) rbl_allocations_recount_ractors();
    if (all.paused && rbl_now() >= all.resume_after && !rbl_allocations_other_ractors()) resume();
    if (all.newobj_hooked || all.freeobj_hooked) rbl_allocations_update_hooks();
    if (all.freeobj_hooked && !all.paused) survey_if_due();
}

bool rbl_allocations_await_ractor(void) {
    return all.paused == RBL_LOSS_RACTORS && rbl_now() >= all.resume_after;
}

/* A container can grow without any allocation, so the worker asks for scans too. */
static int64_t poll_scans(int64_t now) {
    int64_t next = NEVER;
    for (const rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        int64_t due = retains(tracker) ? tracker->survey.scan_due : NEVER;
        if (due <= now) rbl_job_request_in_main_ractor();
        next = rbl_min(next, due <= now ? now + rbl_max((now - due) / 4, FIRST_RETRY) : due);
    }
    return next;
}

int64_t rbl_allocations_poll(int64_t now) {
    if (!all.paused) {
        all.retry_gap = 0;
        return poll_scans(now);
    }
    if (all.retry_gap && now < all.retry_at) return all.retry_at;
    if (now >= all.resume_after && (!rbl_engine.vm.layout || !rbl_allocations_other_ractors()))
        rbl_job_request_in_main_ractor();
    all.retry_gap = rbl_clamp(2 * all.retry_gap, FIRST_RETRY, LAST_RETRY);
    return all.retry_at = now + all.retry_gap;
}

static void at_exit_of_program(VALUE unused) {
    (void)unused;
    rbl_allocations_collect_all();
}

bool rbl_allocations_begin(rbl_recording *recording) {
    static bool has_end_proc;
    rbl_tracker *tracker = rbl_heap_open() ? calloc(1, sizeof *tracker) : NULL;
    if (!tracker) return false;
    if (recording->mode == RBL_MODE_RETAINED && !has_end_proc) rb_set_end_proc(at_exit_of_program, Qnil);
    has_end_proc |= recording->mode == RBL_MODE_RETAINED;
    if (!all.first && !all.had_no_ractor) all.had_no_ractor = rbl_heap_keep_ractors() <= 1;
    int64_t now = rbl_now();
    *tracker = (rbl_tracker){.next = all.first, .recording = recording, .random = (uint64_t)now, .start = now};
    tracker->until = recording->duration ? now + recording->duration : NEVER;
    tracker->survivors = (rbl_retained){.start = now, .until = tracker->until, .every = recording->every};
    tracker->survey.whole_program = !recording->focus && !recording->followed;
    tracker->countdown = next_gap(tracker);
    tracker->unseen_from = rbl_heap_count();
    pthread_mutex_lock(&rbl_engine.drain);
    if (!all.first) all.paused = rbl_allocations_other_ractors() ? RBL_LOSS_RACTORS : RBL_LOSS_NONE;
    all.freeobj_paused = all.paused == RBL_LOSS_RACTORS;
    all.first = recording->tracker = tracker;
    pthread_mutex_unlock(&rbl_engine.drain);
    rbl_allocations_update_hooks();
    if (retains(tracker) && !all.paused) scan(tracker);
    if (all.paused || retains(tracker)) rbl_wakeup_notify(&rbl_engine.wakeup);
    return true;
}

static void write_rows(rbl_tracker *tracker, int64_t now) {
    bool frozen = all.last_id && !tracker->collected;
    rbl_live_count count = {.kind = tracker->collected ? RBL_LIVE_COLLECTED : RBL_LIVE_RUNNING,
                            .time = frozen ? all.paused_at : now,
                            .collected = frozen ? all.collected : finished_gcs(),
                            .unseen = tracker->lost};
    rbl_retained_write_rows(&tracker->survivors, tracker->recording->recorder, &count);
    tracker->collected = false;
    tracker->rows_due = now + ROWS_ONE_IN * (rbl_now() - now);
}

/* A recording in memory is lost if its process is killed, so it needs no interim rows of live objects. */
void rbl_allocations_flush(rbl_recording *recording) {
    rbl_tracker *tracker = recording->tracker;
    if (!tracker) return;
    int64_t now = rbl_now();
    if (!retains(tracker)) rbl_alloc_sites_record(&tracker->sites, recording->recorder, recording->every);
    bool due = !tracker->survivors.busy && (tracker->collected || now >= tracker->rows_due);
    if (retains(tracker) && recording->path && !tracker->final && due) write_rows(tracker, now);
}

/* The GC may run finalizers that stop recordings, so callers must read the list of trackers again afterwards. */
static void collect(void) {
    if (all.unmeasured) measure();
    rbl_heap_collect();
}

static bool any_survivors(void) {
    const rbl_tracker *tracker = all.first;
    while (tracker && tracker->survivors.live.len == 0) tracker = tracker->next;
    return tracker != NULL;
}

/* With neither a layout nor GVL hooks, the record of a thread that has ended keeps its value and variables alive. */
static void note_what_has_ended(void) {
    if (rbl_engine.vm.layout || !any_survivors()) return;
    rbl_allocations_recount_ractors();
    if (!rbl_engine.hooks && !rbl_allocations_other_ractors()) rbl_discover_ended();
}

void rbl_allocations_collect(rbl_recording *recording) {
    if (recording->tracker) note_what_has_ended();
    if (!recording->tracker || !retains(recording->tracker)) return;
    int64_t started = rbl_now();
    count_unseen(recording->tracker);
    recording->tracker->countdown = NEVER;
    if (recording->tracker->survivors.live.len > 0) collect();
    int64_t gc_time = rbl_now() - started;
    rbl_memory_hold_rss(true);
    if (recording->tracker) refresh(recording->tracker);
    rbl_memory_hold_rss(false);
    if (recording->tracker) find_holders(recording->tracker, gc_time);
    if (recording->tracker) recording->tracker->final = true;
    rbl_add_cost(rbl_now() - started);
}

void rbl_allocations_collect_all(void) {
    note_what_has_ended();
    rbl_inproc_thread *thread = all.first ? rbl_threads_current() : NULL;
    if (!thread || thread->ractor != 1) return;
    /* Without a layout a thread's Ractor is unknown. */
    if (!rbl_engine.vm.layout && !thread->main && rbl_allocations_other_ractors()) return;
    int64_t started = rbl_now();
    if (any_survivors()) collect();
    int64_t gc_time = rbl_now() - started;
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        count_unseen(tracker);
        rbl_memory_hold_rss(true);
        refresh(tracker);
        rbl_memory_hold_rss(false);
        find_holders(tracker, gc_time);
        tracker->collected = retains(tracker);
    }
}

void rbl_allocations_end(rbl_recording *recording) {
    rbl_tracker *tracker = recording->tracker;
    if (!tracker) return;
    if (all.unmeasured && rbl_engine.ruby_runs) measure();
    if (rbl_engine.ruby_runs) count_unseen(tracker);
    bool kept = recording->running && !recording->discarded;
    if (kept && retains(tracker) && !tracker->final) {
        write_rows(tracker, rbl_now());
    } else if (kept) {
        add_size(tracker, rbl_now());
        rbl_alloc_sites_record(&tracker->sites, recording->recorder, recording->every);
        if (tracker->final) rbl_retained_write_samples(&tracker->survivors, recording->recorder, rbl_now());
        for (int loss = RBL_LOSS_NONE + 1; loss < RBL_LOSSES; loss++)
            rbl_recorder_count(recording->recorder, (rbl_loss_reason)loss, tracker->lost[loss]);
    }
    rbl_tracker **link = &all.first;
    while (*link != tracker) link = &(*link)->next;
    *link = tracker->next;
    if (!all.first) all.unmeasured = all.last_id = 0;
    if (!all.first) all.paused = 0;
    if (!all.first) rbl_heap_release_ractors();
    recording->tracker = NULL;
    rbl_alloc_sites_free(&tracker->sites);
    rbl_retained_free(&tracker->survivors);
    free(tracker);
}

static void pause_for_ractors(void) {
    int64_t started = rbl_now();
    if (any_survivors()) collect();
    if (!all.first || all.paused == RBL_LOSS_RACTORS) return;
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        refresh(tracker);
        pthread_mutex_lock(&rbl_engine.drain);
        rbl_containers_free(&tracker->survivors.containers);
        rbl_live_objects_free(&tracker->survivors.taken);
        pthread_mutex_unlock(&rbl_engine.drain);
    }
    all.collected = finished_gcs();
    all.paused_at = rbl_now();
    bool disabled = RTEST(rb_gc_disable());
    set_paused(RBL_LOSS_RACTORS);
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next)
        tracker->lost[RBL_LOSS_RACTORS] += rbl_live_check_identify(&tracker->survivors.live);
    all.last_id = rbl_live_check_next_id();
    rbl_heap_release_ractors();
    if (!disabled) rb_gc_enable();
    int64_t now = rbl_now();
    all.resume_after = ++all.ractor_pauses <= FREE_PAUSES ? 0 : now + PAUSES_ONE_IN * (now - started);
    rbl_add_cost(now - started);
}

/* Unless sampling is paused for Ractors, no other Ractor exists, so the caller is in the main one. */
void rbl_allocations_before_ractor(void) {
    all.ractors_starting++;
    all.ractors_started++;
    if (all.ractors_counted) all.ractors_counted++;
    all.had_no_ractor = false;
    if (all.first && all.paused != RBL_LOSS_RACTORS) pause_for_ractors();
}

void rbl_allocations_after_ractor(void) {
    if (all.ractors_starting > 0) all.ractors_starting--;
}

static bool any_retains(void) {
    for (const rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        if (retains(tracker)) return true;
    }
    return false;
}

/* Allocating a String's or Array's buffer often triggers the GC, so in alloc mode the unmeasured object is kept alive
 * until it has the buffer. Retained mode must not keep garbage alive, and measures its survivors again at the end. */
void rbl_allocations_on_mark(void) {
    rbl_heap_mark_ractors();
    if (!all.unmeasured) return;
    int type = (int)RB_BUILTIN_TYPE(all.unmeasured);
    if ((type == T_STRING || type == T_ARRAY) && !any_retains()) {
        rb_gc_mark(all.unmeasured);
    } else {
        measure();
    }
}

void rbl_allocations_on_compact(void) {
    if (!all.first) return;
    pthread_mutex_lock(&rbl_engine.drain);
    for (rbl_tracker *tracker = all.first; tracker; tracker = tracker->next) {
        int64_t count = (int64_t)tracker->survivors.live.len;
        if (!rbl_live_objects_move(&tracker->survivors.live, rbl_heap_locate))
            tracker->lost[RBL_LOSS_NO_MEMORY] += count;
        rbl_containers *containers = &tracker->survivors.containers;
        containers->complete &= rbl_live_objects_move(&containers->index, rbl_heap_locate);
        (void)rbl_live_objects_move(&tracker->survivors.taken, rbl_heap_locate);
    }
    pthread_mutex_unlock(&rbl_engine.drain);
}

void rbl_allocations_reset(bool abandon) {
    all.first = NULL;
    all.unmeasured = all.last_id = 0;
    all.paused = 0;
    all.resume_after = all.ractor_pauses = 0;
    if (abandon) all.ractors_starting = 0;
    rbl_heap_close();
}
