#include "inproc/heap_survey.h"

#include "inproc/engine_state.h"
#include "inproc/heap_access.h"
#include "inproc/holder_names.h"
#include "inproc/memory_counters.h"
#include "inproc/shared_buffers.h"

/* A large container has about 4 KB, or room for as much. */
enum { LARGE_BYTES = 4096, LARGE_STRING = 4096, LARGE_ARRAY = 512, LARGE_HASH = 128 };

/* Scans are 1/SCAN_GAP_ONE_IN of the recording's age apart. Scans, and walks before the end, may each take
 * 1/COST_ONE_IN of the time. The last walk may take 1/LAST_WALK_ONE_IN of the recording's length. */
enum { SCAN_GAP_ONE_IN = 10, COST_ONE_IN = 50, LAST_WALK_ONE_IN = 4, LEAST_WALKED_GROWTH = 32 << 20 };

#define FIRST_WALK (500 * RBL_MS)
#define SHORTEST_BUDGET (100 * RBL_MS)
#define INTERIM_BUDGET (200 * RBL_MS)
#define LONGEST_BUDGET (2 * RBL_SECOND)

static bool walking;

bool rbl_survey_is_running(void) {
    return walking;
}

static int64_t large_length(VALUE object) {
    return RB_BUILTIN_TYPE(object) == T_STRING  ? LARGE_STRING
           : RB_BUILTIN_TYPE(object) == T_ARRAY ? LARGE_ARRAY
                                                : LARGE_HASH;
}

bool rbl_survey_is_large(VALUE object) {
    return rbl_heap_may_have_buffer(object) &&
           (rbl_heap_length(object) >= large_length(object) || rbl_heap_size(object) >= LARGE_BYTES);
}

typedef struct {
    const rbl_survey *survey;
    rbl_retained *retained;
    rbl_containers next;
} heap_scan;

/* When every object is sampled, one that is not was made before the recording. */
static bool was_at_last_scan(const heap_scan *scan, const rbl_live_object *sample) {
    const rbl_retained *retained = scan->retained;
    int64_t last = retained->containers.times[rbl_max(retained->containers.scans, 1) - 1];
    if (retained->every > 1) return false;
    return sample ? retained->start + (sample->born + INT64_C(1)) * RBL_MS <= last : !scan->survey->missed;
}

static uint32_t site_of_older(const heap_scan *scan, VALUE object) {
    if (!scan->survey->thread_id) return 0;
    rbl_tables *tables = &rbl_engine.tables;
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_alloc_site site = {
        .thread = scan->survey->thread_id,
        .stack = rbl_intern_stack(tables, 0, rbl_intern_named_frame(tables, RBL_NAME_GROWTH, RBL_KIND_RUBY)),
        .class_name = rbl_heap_class_name(object)};
    uint32_t id = site.stack ? rbl_alloc_sites_add(&scan->retained->places, &site, (rbl_alloc_sum){0}) : 0;
    pthread_mutex_unlock(&rbl_engine.drain);
    return id;
}

/* An Array that `shift` has made shared takes its root's buffer back when it needs room. */
static void note_older(rbl_container *container, VALUE object) {
    VALUE root = RB_BUILTIN_TYPE(object) == T_ARRAY ? rbl_heap_shared_root(object) : 0;
    if (root) container->first_bytes = rbl_heap_size(root);
    container->older = true;
}

static void measure(heap_scan *scan, VALUE object) {
    rbl_retained *retained = scan->retained;
    rbl_live_object *sample = rbl_live_objects_find(&retained->live, object);
    rbl_extent now = {(uint32_t)rbl_min(rbl_heap_length(object), UINT32_MAX),
                      rbl_shared_buffers_size(retained, object)};
    if (sample) rbl_peak_resize(&retained->peak, sample, now.bytes);
    rbl_extent small = {(uint32_t)large_length(object), LARGE_BYTES};
    rbl_container *container = rbl_containers_add(&scan->next, &retained->containers, object, now,
                                                  was_at_last_scan(scan, sample) ? small : now);
    if (!container) return;
    if (!retained->containers.scans && !sample) note_older(container, object);
    if (sample) container->site = sample->site;
    if (!container->site && container->bytes > container->first_bytes) container->site = site_of_older(scan, object);
}

static void measure_if_large(VALUE object, void *scan) {
    if (rbl_survey_is_large(object)) measure(scan, object);
}

/* One that is emptied and filled again has not grown, so it keeps its history while it is small. */
static void measure_small_older(heap_scan *scan) {
    const rbl_containers *last = &scan->retained->containers;
    for (size_t i = 0; i < last->index.cap; i++) {
        VALUE object = last->index.slots[i].address;
        if (object && rbl_containers_find(last, object)->older && !rbl_containers_find(&scan->next, object) &&
            rbl_heap_is_object(object))
            measure(scan, object);
    }
}

static void set_busy(rbl_retained *retained, bool busy) {
    pthread_mutex_lock(&rbl_engine.drain);
    retained->busy = busy;
    pthread_mutex_unlock(&rbl_engine.drain);
}

static void note_pause(rbl_retained *retained, int64_t pause) {
    retained->walk.longest_pause = rbl_max(retained->walk.longest_pause, pause);
}

void rbl_survey_scan(rbl_survey *survey, rbl_retained *retained) {
    bool disabled = RTEST(rb_gc_disable());
    int64_t started = rbl_now();
    int64_t cpu = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID);
    heap_scan scan = {survey, retained, rbl_containers_next(&retained->containers, rbl_min(started, retained->until))};
    set_busy(retained, true);
    rbl_shared_buffers_update(retained);
    rbl_heap_each(measure_if_large, &scan);
    measure_small_older(&scan);
    rbl_containers_free(&retained->containers);
    retained->containers = scan.next;
    int64_t now = rbl_now();
    note_pause(retained, now - started);
    set_busy(retained, false);
    if (!disabled) rb_gc_enable();
    int64_t gap = rbl_max(RBL_OBJECT_SLICE, (now - retained->start) / SCAN_GAP_ONE_IN);
    int64_t due = now + rbl_max(gap, COST_ONE_IN * (rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu));
    survey->scan_due = started < retained->until ? rbl_min(due, retained->until) : due;
}

typedef struct {
    rbl_retained *retained;
    rbl_live_object *sample;
    rbl_container *container;
} holder_search;

static rbl_container *followed(const rbl_retained *retained, VALUE object) {
    rbl_container *container =
        rbl_heap_may_have_buffer(object) ? rbl_containers_find(&retained->containers, object) : NULL;
    return container && container->site ? container : NULL;
}

static int64_t bytes_wanted(VALUE object, void *context) {
    holder_search *search = context;
    const rbl_retained *retained = search->retained;
    search->sample = rbl_live_objects_find(&retained->live, object);
    search->container = followed(retained, object);
    if (search->sample) return rbl_max((int64_t)search->sample->bytes, 1) * rbl_min(retained->every, 1 << 16);
    return search->container ? rbl_max(search->container->bytes, 1) : 0;
}

/* Until the nodes are named, each `holder` is a node. */
static void note_holder(uint32_t node, void *context) {
    const holder_search *search = context;
    if (search->sample) search->sample->holder = node;
    if (search->container) search->container->holder = node;
    if (search->container) search->container->unheld = false;
}

/* Returns how many objects are wanted. */
static int64_t forget_holders(rbl_retained *retained) {
    int64_t wanted = (int64_t)retained->live.len;
    for (size_t i = 0; i < retained->live.cap; i++) {
        if (retained->live.slots[i].address) retained->live.slots[i].holder = 0;
    }
    for (size_t i = 0; i < retained->containers.index.cap; i++) {
        uint64_t address = retained->containers.index.slots[i].address;
        rbl_container *container = address ? rbl_containers_find(&retained->containers, address) : NULL;
        if (!container || !container->site) continue;
        container->holder = 0;
        container->unheld = true;
        wanted += !rbl_live_objects_find(&retained->live, address);
    }
    return wanted;
}

static uint32_t name_of(const rbl_heap_walk *walk, uint32_t node) {
    return node && walk->nodes.items[node].name <= RBL_MAX_HOLDER ? walk->nodes.items[node].name : 0;
}

static void give_names(rbl_retained *retained, const rbl_heap_walk *walk) {
    for (size_t i = 0; i < retained->live.cap; i++) {
        rbl_live_object *sample = &retained->live.slots[i];
        if (sample->address) sample->holder = name_of(walk, sample->holder);
    }
    for (size_t i = 0; i < retained->containers.index.cap; i++) {
        uint64_t address = retained->containers.index.slots[i].address;
        rbl_container *container = address ? rbl_containers_find(&retained->containers, address) : NULL;
        if (!container) continue;
        container->holder = name_of(walk, container->holder);
        container->unheld &= walk->end == RBL_WALK_WHOLE;
    }
}

/* Disabling the GC finishes the one in progress, so no reference leads to a freed object, and none moves. */
static void walk_heap(rbl_survey *survey, rbl_retained *retained, int64_t budget) {
    bool disabled = RTEST(rb_gc_disable());
    int64_t started = rbl_now();
    set_busy(retained, true);
    rbl_memory_hold_rss(true);
    walking = true;
    holder_search search = {.retained = retained};
    rbl_heap_walk walk = {.wants = bytes_wanted, .found = note_holder, .context = &search, .budget = budget};
    walk.wanted = forget_holders(retained);
    rbl_heap_walk_run(&walk);
    rbl_holder_names_find(&walk);
    give_names(retained, &walk);
    RBL_VEC_FREE(&walk.nodes);
    walking = false;
    rbl_memory_hold_rss(false);
    int64_t now = rbl_now();
    note_pause(retained, now - started);
    retained->walk = (rbl_walk_summary){.count = retained->walk.count + 1,
                                        .pause = now - started,
                                        .longest_pause = retained->walk.longest_pause,
                                        .objects = walk.objects,
                                        .end = walk.end};
    set_busy(retained, false);
    if (!disabled) rb_gc_enable();
    survey->walk_due = now + (now - retained->start);
    survey->walk_allowed = now + COST_ONE_IN * (now - started);
    survey->walked_bytes = retained->peak.bytes;
}

void rbl_survey_walk_if_due(rbl_survey *survey, rbl_retained *retained) {
    int64_t now = rbl_now();
    int64_t growth = retained->peak.bytes - survey->walked_bytes;
    bool doubled = growth > rbl_max(survey->walked_bytes, LEAST_WALKED_GROWTH / retained->every);
    if (now >= rbl_max(retained->start + FIRST_WALK, survey->walk_allowed) && (doubled || now >= survey->walk_due))
        walk_heap(survey, retained, INTERIM_BUDGET);
}

void rbl_survey_walk_after_gc(rbl_survey *survey, rbl_retained *retained, int64_t gc_time) {
    int64_t budget = rbl_max(gc_time, (rbl_now() - retained->start) / LAST_WALK_ONE_IN);
    walk_heap(survey, retained,
              survey->whole_program ? LONGEST_BUDGET : rbl_clamp(budget, SHORTEST_BUDGET, LONGEST_BUDGET));
}
