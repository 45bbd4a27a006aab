#include "capture/inproc/allocations.h"

#include "capture/inproc/drain.h"
#include "capture/inproc/heap.h"
#include "capture/inproc/job.h"
#include "capture/living.h"

#include <math.h>

/* Like objects are summed over this long, or for survivors over a part of the recording, if that is longer. */
#define SLICE (20 * RBL_MS)

/* A clock costs a good part of a sample, so only some are timed. */
enum { SURVIVOR_SLICES = 200, TIMED_ONE_IN = 16 };

#define NEVER INT64_MAX

/* One recording's part. The GVL guards it, and the drain's lock also guards `births` in alloc mode. */
typedef struct rbl_tracker {
    struct rbl_tracker *next;
    rbl_recording *recording;
    int64_t countdown; /* to the next sample */
    uint64_t random;
    int64_t start, until;
    rbl_births births;
    rbl_living living;
    int64_t dropped;  /* samples, for want of memory */
    int64_t given_up; /* the count of all objects when a Ractor ended the sampling, or 0 */
    struct {
        bool wanted;
        uint32_t generation;
        rbl_birth birth;
        int64_t bytes;
    } size; /* of its last sample, which is known only at the next allocation */
} tracker;

static struct {
    tracker *first;
    VALUE unmeasured;
    uint32_t samples;
    _Atomic bool on_births, on_deaths;
} all;

static bool retains(const tracker *it) {
    return it->recording->mode == RBL_MODE_RETAINED;
}

/* Each object has the same chance, whatever came before, so no rhythm in the program can hide from it. */
static int64_t next_gap(tracker *it) {
    int64_t every = it->recording->every;
    if (every == 1 || it->recording->regular) return every;
    it->random += UINT64_C(0x9E3779B97F4A7C15);
    uint64_t bits = rbl_mix(rbl_mix(it->random) + it->random);
    return 1 + (int64_t)(log((double)((bits >> 11) + 1) * 0x1p-53) / log1p(-1.0 / (double)every));
}

static void measure(void) {
    int64_t bytes = rbl_heap_young_size(all.unmeasured);
    all.unmeasured = 0;
    for (tracker *it = all.first; it; it = it->next) {
        if (it->size.wanted) it->size.bytes = bytes;
        it->size.wanted = false;
    }
}

static void add_size(tracker *it, int64_t now) {
    if (it->size.bytes && it->size.generation == rbl_engine.generation)
        rbl_births_add(&it->births, &it->size.birth, (rbl_birth_sum){now, 0, it->size.bytes});
    it->size.bytes = 0;
}

static void add_object(tracker *it, VALUE object, rbl_birth birth, int64_t now) {
    if (retains(it)) {
        rbl_life life = {object, rbl_births_add(&it->births, &birth, (rbl_birth_sum){0}),
                         (uint32_t)rbl_min((now - it->start) / RBL_MS, UINT32_MAX)};
        it->dropped += !life.birth || !rbl_living_put(&it->living, life);
        return;
    }
    add_size(it, now);
    birth.slice = (uint64_t)((now - it->start) / SLICE);
    it->dropped += !rbl_births_add(&it->births, &birth, (rbl_birth_sum){now, 1, 0});
    it->size.wanted = true;
    it->size.generation = rbl_engine.generation;
    it->size.birth = birth;
    all.unmeasured = object;
}

static void sample(VALUE object) {
    int64_t now = rbl_now();
    rbl_inproc_thread *thread = rbl_threads_current();
    pthread_mutex_lock(&rbl_engine.drain);
    /* The ring may have newer labels. */
    if (rbl_engine.ring.taken < rbl_ring_head(&rbl_engine.ring)) rbl_drain();
    if (thread) rbl_drain_announce(thread);
    rbl_birth birth = {0};
    bool wanted = thread && rbl_heap_describe(thread, object, &birth);
    for (tracker *it = all.first; it; it = it->next) {
        if (it->countdown > 0) continue;
        it->countdown = it->recording->running && now < it->until ? next_gap(it) : NEVER;
        if (it->countdown == NEVER) {
            rbl_job_request_here(thread);
            continue;
        }
        it->dropped += !thread || (wanted && !birth.stack);
        birth.thread = wanted && birth.stack ? rbl_recorder_thread_id(it->recording->recorder, thread->slot) : 0;
        if (birth.thread) add_object(it, object, birth, now);
    }
    pthread_mutex_unlock(&rbl_engine.drain);
    if (++all.samples % TIMED_ONE_IN == 0) rbl_add_cost((rbl_now() - now) * TIMED_ONE_IN);
}

static void on_birth(VALUE unused, rb_trace_arg_t *event) {
    (void)unused;
    if (all.unmeasured) measure();
    bool due = false;
    for (tracker *it = all.first; it; it = it->next) {
        /* Before 3.1 Ruby takes some slots back without a word. */
        if (RBL_RUBY < 301 && it->living.len) rbl_living_remove(&it->living, rb_tracearg_object(event));
        due |= it->countdown != NEVER && --it->countdown == 0;
    }
    if (due) sample(rb_tracearg_object(event));
}

static void on_death(VALUE unused, rb_trace_arg_t *event) {
    (void)unused;
    VALUE object = rb_tracearg_object(event);
    for (tracker *it = all.first; it; it = it->next) rbl_living_remove(&it->living, object);
}

static void set_hook(void (*hook)(VALUE, rb_trace_arg_t *), rb_event_flag_t event, bool wanted) {
    rb_event_hook_func_t function = (rb_event_hook_func_t)(void (*)(void))hook;
    if (wanted) rb_add_event_hook2(function, event, Qnil, RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    if (!wanted) rb_remove_event_hook(function);
}

void rbl_allocations_retune(void) {
    bool births = false;
    bool deaths = false;
    for (const tracker *it = all.first; it; it = it->next) {
        bool holds = retains(it) && !it->given_up;
        births |= it->countdown != NEVER || (RBL_RUBY < 301 && holds);
        deaths |= holds;
    }
    if (deaths != atomic_exchange(&all.on_deaths, deaths)) set_hook(on_death, RUBY_INTERNAL_EVENT_FREEOBJ, deaths);
    if (births != atomic_exchange(&all.on_births, births)) set_hook(on_birth, RUBY_INTERNAL_EVENT_NEWOBJ, births);
}

/* Then there is no other Ractor, so the caller is the main one. */
static bool is_hooked(void) {
    return all.on_births || all.on_deaths;
}

void rbl_allocations_tidy(void) {
    if (is_hooked()) rbl_allocations_retune();
}

bool rbl_allocations_begin(rbl_recording *recording) {
    tracker *it = rbl_heap_open() ? calloc(1, sizeof *it) : NULL;
    if (!it) return false;
    int64_t now = rbl_now();
    *it = (tracker){.next = all.first, .recording = recording, .random = (uint64_t)now, .start = now};
    it->until = recording->duration ? now + recording->duration : NEVER;
    it->countdown = recording->among_ractors ? NEVER : next_gap(it);
    if (recording->among_ractors) it->given_up = rbl_heap_count();
    pthread_mutex_lock(&rbl_engine.drain);
    all.first = recording->tracker = it;
    pthread_mutex_unlock(&rbl_engine.drain);
    rbl_allocations_retune();
    return true;
}

void rbl_allocations_flush(rbl_recording *recording) {
    tracker *it = recording->tracker;
    if (it && !retains(it)) rbl_births_record(&it->births, recording->recorder, recording->every);
}

typedef struct {
    tracker *tracker;
    int64_t slice;
    rbl_births survivors;
} stock;

static void count_survivor(VALUE object, void *context) {
    stock *found = context;
    tracker *it = found->tracker;
    const rbl_life *life = rbl_living_find(&it->living, object);
    if (!life) return;
    rbl_birth birth = *rbl_birth_at(&it->births, life->birth);
    birth.slice = (uint64_t)(life->born * RBL_MS / found->slice);
    rbl_birth_sum sum = {it->start + life->born * RBL_MS, 1, rbl_heap_size(object)};
    it->dropped += !rbl_births_add(&found->survivors, &birth, sum);
}

/* Walking the heap, and not our table, means that an address which went stale unseen is never read. */
void rbl_allocations_take_stock(rbl_recording *recording) {
    if (!recording->tracker || !retains(recording->tracker) || recording->tracker->living.len == 0) return;
    int64_t started = rbl_now();
    int64_t countdown = recording->tracker->countdown;
    recording->tracker->countdown = NEVER;
    rbl_heap_collect();
    tracker *it = recording->tracker; /* a finalizer may have stopped it */
    if (!it) return;
    stock found = {it, rbl_max(SLICE, (started - it->start) / SURVIVOR_SLICES), {.latest = 0}};
    rbl_heap_each(count_survivor, &found);
    rbl_living_free(&it->living);
    if (!it->given_up) it->countdown = countdown;
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_births_record(&found.survivors, recording->recorder, recording->every);
    pthread_mutex_unlock(&rbl_engine.drain);
    rbl_allocations_retune();
    rbl_add_cost(rbl_now() - started);
}

void rbl_allocations_end(rbl_recording *recording) {
    tracker *it = recording->tracker;
    if (!it) return;
    if (all.unmeasured && rbl_engine.ruby_runs) measure();
    if (recording->running) {
        add_size(it, rbl_now());
        rbl_allocations_flush(recording);
        int64_t unseen = it->given_up && rbl_engine.ruby_runs ? rbl_heap_count() - it->given_up : 0;
        rbl_recorder_count(recording->recorder, RBL_LOSS_RACTORS, (unseen + recording->every - 1) / recording->every);
        rbl_recorder_count(recording->recorder, RBL_LOSS_EXITED, (int64_t)it->living.len);
        rbl_recorder_count(recording->recorder, RBL_LOSS_NO_MEMORY, it->dropped);
    }
    tracker **link = &all.first;
    while (*link != it) link = &(*link)->next;
    *link = it->next;
    if (!all.first) all.unmeasured = 0;
    recording->tracker = NULL;
    rbl_births_free(&it->births);
    rbl_living_free(&it->living);
    free(it);
}

/* A finalizer may change the list, so each search begins anew. */
void rbl_allocations_take_all_stock(void) {
    for (tracker *it = is_hooked() ? all.first : NULL; it;) {
        bool stocked = it->living.len > 0;
        rbl_allocations_take_stock(it->recording);
        it = stocked ? all.first : it->next;
    }
}

void rbl_allocations_give_way(void) {
    if (!is_hooked()) return;
    rbl_allocations_take_all_stock();
    if (all.unmeasured) measure();
    for (tracker *it = all.first; it; it = it->next) {
        it->countdown = NEVER;
        if (!it->given_up) it->given_up = rbl_heap_count();
    }
    rbl_allocations_retune();
}

bool rbl_allocations_hold_tables(void) {
    for (const tracker *it = all.first; it; it = it->next) {
        if (retains(it)) return true;
    }
    return false;
}

/* Asking for a large buffer is what sets off many a GC, so its String or Array is kept until it has it. */
void rbl_allocations_on_mark(void) {
    if (!all.unmeasured) return;
    int type = (int)RB_BUILTIN_TYPE(all.unmeasured);
    if (type == T_STRING || type == T_ARRAY) {
        rb_gc_mark(all.unmeasured);
    } else {
        measure();
    }
}

void rbl_allocations_on_compact(void) {
    for (tracker *it = all.first; it; it = it->next) {
        int64_t count = (int64_t)it->living.len;
        if (!rbl_living_move(&it->living, rbl_heap_locate)) it->dropped += count;
    }
}

void rbl_allocations_reset(void) {
    all.first = NULL;
    all.unmeasured = 0;
    rbl_heap_close();
}
