#include "inproc/alloc_sampler.h"

#include "base/fault_guard.h"
#include "inproc/heap_access.h"
#include "inproc/live_object_check.h"
#include "inproc/postponed_job.h"
#include "inproc/ring_drain.h"
#include "inproc/ruby_api.h"
#include "inproc/stack_overflow_check.h"
#include "record/retained_summary.h"

#include <math.h>

/* A clock costs a good part of a sample, so only some are timed. */
enum { TIMED_ONE_IN = 16 };

/* Writing the live samples takes at most this part of the time, and pausing for Ractors, after the first few, this. */
enum { ROWS_ONE_IN = 50, PAUSES_ONE_IN = 20, FREE_PAUSES = 4 };

/* While sampling is paused, the worker asks this often whether it can go on. */
#define FIRST_RETRY RBL_MS
#define LAST_RETRY (128 * RBL_MS)

#define NEVER INT64_MAX

/* One recording's part. The GVL guards it. What the worker reads, `sites` and `survivors`, changes only under the
 * drain's lock. */
typedef struct rbl_tracker {
    struct rbl_tracker *next;
    rbl_recording *recording;
    int64_t countdown; /* to the next sample */
    uint64_t random;
    int64_t start, until;
    int64_t lost[RBL_LOSSES]; /* samples */
    int64_t unseen_from;      /* the count of all objects when sampling was paused */
    struct {
        bool wanted;
        uint32_t generation;
        rbl_alloc_site site;
        int64_t bytes;
    } size; /* of its last sample, which is known only at the next allocation */

    rbl_alloc_sites sites; /* in alloc mode */

    rbl_retained survivors; /* in retained mode, like the rest */
    int64_t rows_due;
    bool collected; /* a full GC has just examined the survivors */
    bool final;     /* and it was the recording's last */
} tracker;

static struct {
    tracker *first;
    VALUE unmeasured;
    uint32_t samples;
    _Atomic bool on_sites, on_deaths;

    /* While this is a loss reason the hook on new objects is off, and for Ractors the one on freed objects too. */
    _Atomic uint8_t paused;
    bool without_deaths;
    _Atomic bool had_no_ractor; /* but the main one, so the heap need not be searched for any */
    _Atomic int ractors_starting;
    uint32_t ractor_pauses;
    int64_t paused_at;
    _Atomic int64_t resume_after;
    int64_t retry_at, retry_gap; /* the worker's */
    uint64_t collected;          /* GCs that had finished when the hook on freed objects went */
    uint64_t last_id;            /* see liveness.h; 0 while that hook is on */
} all;

static bool retains(const tracker *it) {
    return it->recording->mode == RBL_MODE_RETAINED;
}

/* Each object has the same chance, whatever came before, so no rhythm in the program can hide from it. */
static int64_t next_gap(tracker *state) {
    int64_t every = state->recording->every;
    if (every == 1 || state->recording->regular) return every;
    state->random += UINT64_C(0x9E3779B97F4A7C15);
    uint64_t bits = rbl_mix(rbl_mix(state->random) + state->random);
    return 1 + (int64_t)(log((double)((bits >> 11) + 1) * 0x1p-53) / log1p(-1.0 / (double)every));
}

static void measure(void) {
    int64_t bytes = rbl_heap_young_size(all.unmeasured);
    for (tracker *state = all.first; state; state = state->next) {
        rbl_live_object *entry =
            state->size.wanted && retains(state) ? rbl_live_objects_find(&state->survivors.live, all.unmeasured) : NULL;
        if (entry) entry->bytes = (uint64_t)bytes;
        if (state->size.wanted && !retains(state)) state->size.bytes = bytes;
        state->size.wanted = false;
    }
    all.unmeasured = 0;
}

static void add_size(tracker *state, int64_t now) {
    if (state->size.bytes && state->size.generation == rbl_engine.generation)
        rbl_alloc_sites_add(&state->sites, &state->size.site, (rbl_alloc_sum){now, 0, state->size.bytes});
    state->size.bytes = 0;
}

static void add_object(tracker *state, VALUE object, rbl_alloc_site site, int64_t now) {
    bool added = false;
    if (retains(state)) {
        rbl_live_object entry = {.address = object,
                                 .site =
                                     rbl_alloc_sites_add(&state->survivors.places, &site, (rbl_alloc_sum){now, 1, 0}),
                                 .born = (uint32_t)rbl_min((now - state->start) / RBL_MS, UINT32_MAX),
                                 .gc = rb_gc_count()};
        added = entry.site && rbl_live_objects_put(&state->survivors.live, entry);
    } else {
        add_size(state, now);
        site.slice = (uint64_t)((now - state->start) / RBL_OBJECT_SLICE);
        added = rbl_alloc_sites_add(&state->sites, &site, (rbl_alloc_sum){now, 1, 0});
        state->size.generation = rbl_engine.generation;
        state->size.site = site;
    }
    state->lost[RBL_LOSS_NO_MEMORY] += !added;
    state->size.wanted = true;
    all.unmeasured = object;
}

static void sample(VALUE object) {
    int64_t now = rbl_now();
    rbl_inproc_thread *thread = rbl_threads_current();
    pthread_mutex_lock(&rbl_engine.drain);
    /* The ring may have newer labels. */
    if (rbl_engine.ring.taken < rbl_ring_head(&rbl_engine.ring)) rbl_drain();
    if (thread) rbl_drain_announce(thread);
    rbl_alloc_site site = {0};
    bool wanted = thread && rbl_heap_describe(thread, object, &site);
    for (tracker *state = all.first; state; state = state->next) {
        if (state->countdown > 0) continue;
        state->countdown = state->recording->running && now < state->until ? next_gap(state) : NEVER;
        if (state->countdown == NEVER) {
            rbl_job_request_here(thread);
            continue;
        }
        state->lost[RBL_LOSS_NO_MEMORY] += !thread || (wanted && !site.stack);
        site.thread = wanted && site.stack ? rbl_recorder_thread_id(state->recording->recorder, thread->slot) : 0;
        if (site.thread) add_object(state, object, site, now);
    }
    pthread_mutex_unlock(&rbl_engine.drain);
    if (++all.samples % TIMED_ONE_IN == 0) rbl_add_cost((rbl_now() - now) * TIMED_ONE_IN);
}

static void forget(VALUE object) {
    for (tracker *state = all.first; state; state = state->next) {
        if (!rbl_live_objects_find(&state->survivors.live, object)) continue;
        pthread_mutex_lock(&rbl_engine.drain);
        rbl_live_objects_remove(&state->survivors.live, object);
        pthread_mutex_unlock(&rbl_engine.drain);
    }
}

static void count_unseen(tracker *state) {
    int64_t count = rbl_heap_count();
    int64_t every = state->recording->every;
    if (all.paused && state->countdown != NEVER)
        state->lost[all.paused] += (count - state->unseen_from + every - 1) / every;
    state->unseen_from = count;
}

static void set_paused(rbl_loss_reason reason) {
    if (all.unmeasured) measure();
    for (tracker *state = all.first; state; state = state->next) count_unseen(state);
    all.paused = (uint8_t)reason;
    all.without_deaths = reason == RBL_LOSS_RACTORS;
    rbl_allocations_update_hooks();
    rbl_wakeup_ring(&rbl_engine.wakeup);
}

/* An overflow within Ruby's own call of the hook would leave the GC disabled, so the hook goes before that can happen.
 */
static void on_site(VALUE unused, rb_trace_arg_t *event) {
    (void)unused;
    if (!rbl_stack_has_room()) {
        set_paused(RBL_LOSS_STACK_FULL);
        return;
    }
    if (all.unmeasured) measure();
    /* Before 3.1 Ruby takes some slots back without a word. */
    if (RBL_RUBY < 301) forget(rb_tracearg_object(event));
    bool due = false;
    for (tracker *state = all.first; state; state = state->next)
        due |= state->countdown != NEVER && --state->countdown == 0;
    if (due) sample(rb_tracearg_object(event));
}

static void on_death(VALUE unused, rb_trace_arg_t *event) {
    (void)unused;
    forget(rb_tracearg_object(event));
}

static void set_hook(void (*hook)(VALUE, rb_trace_arg_t *), rb_event_flag_t event, bool wanted) {
    rb_event_hook_func_t function = (rb_event_hook_func_t)(void (*)(void))hook;
    if (wanted) rb_add_event_hook2(function, event, Qnil, RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    if (!wanted) rb_remove_event_hook(function);
}

void rbl_allocations_update_hooks(void) {
    bool sites = false;
    bool deaths = false;
    for (const tracker *state = all.first; state; state = state->next) {
        sites |= state->countdown != NEVER || (RBL_RUBY < 301 && retains(state));
        deaths |= retains(state);
    }
    sites &= !all.paused;
    deaths &= !all.without_deaths;
    if (deaths != atomic_exchange(&all.on_deaths, deaths)) set_hook(on_death, RUBY_INTERNAL_EVENT_FREEOBJ, deaths);
    if (sites != atomic_exchange(&all.on_sites, sites)) set_hook(on_site, RUBY_INTERNAL_EVENT_NEWOBJ, sites);
}

static bool count_ractors(void *count) {
    rbl_vm_list ractors = rbl_vm_ractors(&rbl_engine.vm);
    while (rbl_vm_list_next(&rbl_engine.vm, &ractors)) ++*(size_t *)count;
    return !ractors.torn;
}

size_t rbl_allocations_other_ractors(void) {
    size_t count = 0;
    return (rbl_guarded(count_ractors, &count) ? count - 1 : 1) + (size_t)all.ractors_starting;
}

static uint64_t finished_gcs(void) {
    rbl_vm_gc gc = rbl_vm_gc_state(&rbl_engine.vm);
    return rb_gc_count() - (gc.running || gc.marking || gc.sweeping);
}

static void refresh(tracker *state) {
    state->lost[RBL_LOSS_NO_MEMORY] += rbl_live_check_refresh(&state->survivors.live, all.last_id);
}

/* The hook on freed objects comes back first, and the one on new objects only once the table is right again. */
static void resume(void) {
    if (all.without_deaths) (void)rbl_heap_keep_ractors();
    all.without_deaths = false;
    rbl_allocations_update_hooks();
    for (tracker *state = all.first; state && all.last_id; state = state->next) refresh(state);
    all.last_id = 0;
    set_paused(RBL_LOSS_NONE);
}

/* With no other Ractor, the caller is the main one. */
void rbl_allocations_on_safe_point(void) {
    if (all.paused && rbl_now() >= all.resume_after && !rbl_allocations_other_ractors()) resume();
    if (all.on_sites || all.on_deaths) rbl_allocations_update_hooks();
}

bool rbl_allocations_await_ractor(void) {
    return all.paused == RBL_LOSS_RACTORS && rbl_now() >= all.resume_after;
}

int64_t rbl_allocations_poll(int64_t now) {
    if (!all.paused) {
        all.retry_gap = 0;
        return NEVER;
    }
    if (all.retry_gap && now < all.retry_at) return all.retry_at;
    if (now >= all.resume_after && !rbl_allocations_other_ractors()) rbl_job_request_in_main_ractor();
    all.retry_gap = rbl_clamp(2 * all.retry_gap, FIRST_RETRY, LAST_RETRY);
    return all.retry_at = now + all.retry_gap;
}

static void at_exit_of_program(VALUE unused) {
    (void)unused;
    rbl_allocations_collect_all();
}

bool rbl_allocations_begin(rbl_recording *recording) {
    static bool has_end_proc;
    tracker *state = rbl_heap_open() ? calloc(1, sizeof *state) : NULL;
    if (!state) return false;
    if (recording->mode == RBL_MODE_RETAINED && !has_end_proc) rb_set_end_proc(at_exit_of_program, Qnil);
    has_end_proc |= recording->mode == RBL_MODE_RETAINED;
    if (!all.first && !all.had_no_ractor) all.had_no_ractor = rbl_heap_keep_ractors() <= 1;
    int64_t now = rbl_now();
    *state = (tracker){.next = all.first, .recording = recording, .random = (uint64_t)now, .start = now};
    state->survivors = (rbl_retained){.start = now, .every = recording->every};
    state->until = recording->duration ? now + recording->duration : NEVER;
    state->countdown = next_gap(state);
    state->unseen_from = rbl_heap_count();
    pthread_mutex_lock(&rbl_engine.drain);
    if (!all.first) all.paused = rbl_allocations_other_ractors() ? RBL_LOSS_RACTORS : RBL_LOSS_NONE;
    all.without_deaths = all.paused == RBL_LOSS_RACTORS;
    all.first = recording->tracker = state;
    pthread_mutex_unlock(&rbl_engine.drain);
    rbl_allocations_update_hooks();
    if (all.paused) rbl_wakeup_ring(&rbl_engine.wakeup);
    return true;
}

static void write_rows(tracker *state, int64_t now) {
    bool blind = all.last_id && !state->collected;
    rbl_live_count survey = {.kind = state->collected ? RBL_LIVE_COLLECTED : RBL_LIVE_RUNNING,
                             .time = blind ? all.paused_at : now,
                             .collected = blind ? all.collected : finished_gcs(),
                             .unseen = state->lost};
    rbl_retained_write_rows(&state->survivors, state->recording->recorder, &survey);
    state->collected = false;
    state->rows_due = now + ROWS_ONE_IN * (rbl_now() - now);
}

/* A recording in memory ends with its process, so it needs no rows. */
void rbl_allocations_flush(rbl_recording *recording) {
    tracker *state = recording->tracker;
    if (!state) return;
    int64_t now = rbl_now();
    if (!retains(state)) rbl_alloc_sites_record(&state->sites, recording->recorder, recording->every);
    if (retains(state) && recording->path && !state->final && (state->collected || now >= state->rows_due))
        write_rows(state, now);
}

/* The GC may run finalizers, which may stop recordings, so the list is read only afterwards. */
static void collect(void) {
    if (all.unmeasured) measure();
    rbl_heap_collect();
}

void rbl_allocations_collect(rbl_recording *recording) {
    if (!recording->tracker || !retains(recording->tracker)) return;
    int64_t started = rbl_now();
    count_unseen(recording->tracker);
    recording->tracker->countdown = NEVER;
    if (recording->tracker->survivors.live.len > 0) collect();
    if (recording->tracker) refresh(recording->tracker);
    if (recording->tracker) recording->tracker->final = true;
    rbl_add_cost(rbl_now() - started);
}

static bool any_survivors(void) {
    const tracker *state = all.first;
    while (state && state->survivors.live.len == 0) state = state->next;
    return state != NULL;
}

void rbl_allocations_collect_all(void) {
    rbl_inproc_thread *thread = all.first ? rbl_threads_current() : NULL;
    if (!thread || thread->ractor != 1) return;
    if (any_survivors()) collect();
    for (tracker *state = all.first; state; state = state->next) {
        count_unseen(state);
        refresh(state);
        state->collected = retains(state);
    }
}

void rbl_allocations_end(rbl_recording *recording) {
    tracker *state = recording->tracker;
    if (!state) return;
    if (all.unmeasured && rbl_engine.ruby_runs) measure();
    if (rbl_engine.ruby_runs) count_unseen(state);
    bool kept = recording->running && !recording->discarded;
    if (kept && retains(state) && !state->final) {
        write_rows(state, rbl_now());
    } else if (kept) {
        add_size(state, rbl_now());
        rbl_alloc_sites_record(&state->sites, recording->recorder, recording->every);
        if (state->final) rbl_retained_write_samples(&state->survivors, recording->recorder, rbl_now());
        for (int loss = RBL_LOSS_NONE + 1; loss < RBL_LOSSES; loss++)
            rbl_recorder_count(recording->recorder, (rbl_loss_reason)loss, state->lost[loss]);
    }
    tracker **link = &all.first;
    while (*link != state) link = &(*link)->next;
    *link = state->next;
    if (!all.first) all.unmeasured = all.last_id = 0;
    if (!all.first) all.paused = 0;
    if (!all.first) rbl_heap_release_ractors();
    recording->tracker = NULL;
    rbl_alloc_sites_free(&state->sites);
    rbl_retained_free(&state->survivors);
    free(state);
}

static void pause_for_ractors(void) {
    int64_t started = rbl_now();
    if (any_survivors()) collect();
    if (!all.first || all.paused == RBL_LOSS_RACTORS) return;
    for (tracker *state = all.first; state; state = state->next) refresh(state);
    all.collected = finished_gcs();
    all.paused_at = rbl_now();
    bool disabled = RTEST(rb_gc_disable());
    set_paused(RBL_LOSS_RACTORS);
    for (tracker *state = all.first; state; state = state->next)
        state->lost[RBL_LOSS_RACTORS] += rbl_live_check_identify(&state->survivors.live);
    all.last_id = rbl_live_check_next_id();
    rbl_heap_release_ractors();
    if (!disabled) rb_gc_enable();
    int64_t now = rbl_now();
    all.resume_after = ++all.ractor_pauses <= FREE_PAUSES ? 0 : now + PAUSES_ONE_IN * (now - started);
    rbl_add_cost(now - started);
}

/* Unless sampling is paused for Ractors, there is no other, so the caller is the main one. */
void rbl_allocations_before_ractor(void) {
    all.ractors_starting++;
    all.had_no_ractor = false;
    if (all.first && all.paused != RBL_LOSS_RACTORS) pause_for_ractors();
}

void rbl_allocations_after_ractor(void) {
    if (all.ractors_starting > 0) all.ractors_starting--;
}

bool rbl_allocations_hold_tables(void) {
    for (const tracker *state = all.first; state; state = state->next) {
        if (retains(state)) return true;
    }
    return false;
}

/* Asking for a large buffer is what sets off many a GC, so its String or Array is kept until it has it. Retained mode
 * must not keep garbage, and measures its survivors again. */
void rbl_allocations_on_mark(void) {
    rbl_heap_mark_ractors();
    if (!all.unmeasured) return;
    int type = (int)RB_BUILTIN_TYPE(all.unmeasured);
    if ((type == T_STRING || type == T_ARRAY) && !rbl_allocations_hold_tables()) {
        rb_gc_mark(all.unmeasured);
    } else {
        measure();
    }
}

void rbl_allocations_on_compact(void) {
    if (!all.first) return;
    pthread_mutex_lock(&rbl_engine.drain);
    for (tracker *state = all.first; state; state = state->next) {
        int64_t count = (int64_t)state->survivors.live.len;
        if (!rbl_live_objects_move(&state->survivors.live, rbl_heap_locate)) state->lost[RBL_LOSS_NO_MEMORY] += count;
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
