#include "analysis/memory_timeline.h"

#include "base/hash_map.h"
#include "base/stable_sort.h"

/* Loading code and making objects raise RSS by up to about five times the growth of the heap's pages. */
enum {
    HEAP_FACTOR = 8,
    LEAST_GROWTH = 20 << 20,
    LEAST_GROWTH_ONE_IN = 10,
    MALLOCED_ONE_IN = 3,
    FLAT_ONE_IN = 50,
    PARTS = 4
};

/* Garbage that waits for a GC can hold this many bytes from Ruby's allocator. */
enum { GARBAGE = 64 << 20 };

enum { SLOT_SIZE = 40 };

static uint64_t key_of(const rbl_profile *profile, uint32_t index) {
    const rbl_process *process = &profile->processes.items[index];
    return rbl_pair(rbl_labels_find(&profile->tables, process->attributes, "host"), process->pid);
}

typedef struct {
    uint64_t key;
    const rbl_memory_reading *reading;
} keyed_reading;

static int compare_readings(const void *left, const void *right) {
    const keyed_reading *a = left;
    const keyed_reading *b = right;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    if (a->reading->time != b->reading->time) return rbl_compare_signed(a->reading->time, b->reading->time);
    return (a->reading > b->reading) - (a->reading < b->reading);
}

static int compare_tracks(const void *left, const void *right) {
    const rbl_memory_track *a = left;
    const rbl_memory_track *b = right;
    int order = rbl_compare_signed(b->peak->values[RBL_MEMORY_RSS], a->peak->values[RBL_MEMORY_RSS]);
    return order ? order : (a->items > b->items) - (a->items < b->items);
}

static uint32_t run_of(const rbl_profile *profile, const rbl_memory_reading *reading) {
    uint32_t origin = profile->processes.items[reading->process].execs_from;
    return origin ? origin - 1 : reading->process;
}

/* Profiles of single requests leave gaps, in which nothing is counted, and can overlap, where it is counted once. */
static void add_reading(const rbl_profile *profile, rbl_memory_track *track, rbl_memory_reading *reading,
                        const rbl_memory_reading *before) {
    bool covered = before && (run_of(profile, before) == run_of(profile, reading) ||
                              profile->processes.items[reading->process].start < reading->time);
    for (rbl_memory_counter i = 0; i < RBL_MEMORY_COUNTERS; i++) {
        if (!rbl_memory_knows(reading, i)) continue;
        int64_t value = reading->values[i];
        if (!(track->known >> i & 1)) track->first[i] = track->last[i] = value;
        int64_t rise = covered ? value - track->last[i] : 0;
        track->last[i] = value;
        if (i < RBL_MEMORY_ALLOCATED) continue;
        if (rise > 0 || i == RBL_MEMORY_MALLOCED)
            track->totals[i] = rbl_clamp(track->totals[i] + rise, -RBL_MAX_MEMORY_COUNTER, RBL_MAX_MEMORY_COUNTER);
        reading->values[i] = track->totals[i];
    }
    track->known |= reading->known;
    if (reading->values[RBL_MEMORY_RSS] > track->peak->values[RBL_MEMORY_RSS]) track->peak = reading;
    track->len++;
}

static bool make_tracks(const rbl_profile *profile, const keyed_reading *sorted, size_t count,
                        rbl_memory_timeline *timeline) {
    for (size_t i = 0; i < count; i++) {
        rbl_memory_reading *reading = &timeline->readings[i];
        *reading = *sorted[i].reading;
        bool begins = i == 0 || sorted[i].key != sorted[i - 1].key;
        rbl_memory_track track = {.items = reading, .pid = (uint32_t)sorted[i].key, .peak = reading};
        if (begins && !RBL_VEC_PUSH(timeline, track)) return false;
        add_reading(profile, &timeline->items[timeline->len - 1], reading, begins ? NULL : reading - 1);
    }
    rbl_stable_sort(timeline->items, timeline->len, sizeof *timeline->items, compare_tracks);
    return true;
}

bool rbl_memory_timeline_find(const rbl_profile *profile, rbl_memory_timeline *timeline) {
    if (profile->memory.len == 0) return true;
    keyed_reading *sorted = calloc(profile->memory.len, sizeof *sorted);
    timeline->readings = calloc(profile->memory.len, sizeof *timeline->readings);
    rbl_map shown = {0};
    bool done = sorted && timeline->readings;
    for (size_t i = 0; done && i < profile->threads.len; i++)
        done = rbl_map_put(&shown, key_of(profile, profile->threads.items[i].process), 1);
    size_t count = 0;
    for (size_t i = 0; done && i < profile->memory.len; i++) {
        keyed_reading keyed = {key_of(profile, profile->memory.items[i].process), &profile->memory.items[i]};
        if (rbl_map_get(&shown, keyed.key)) sorted[count++] = keyed;
    }
    rbl_stable_sort(sorted, count, sizeof *sorted, compare_readings);
    done = done && make_tracks(profile, sorted, count, timeline);
    rbl_map_free(&shown);
    free(sorted);
    return done;
}

void rbl_memory_timeline_free(rbl_memory_timeline *timeline) {
    free(timeline->readings);
    timeline->readings = NULL;
    RBL_VEC_FREE(timeline);
}

size_t rbl_memory_track_point(const rbl_memory_track *track, size_t point, size_t limit) {
    if (point >= limit || point >= track->len) return track->len;
    if (track->len <= limit || point == 0) return point;
    if (point == limit - 1) return track->len - 1;
    size_t best = 1 + (point - 1) * (track->len - 2) / (limit - 2);
    for (size_t i = best, end = 1 + point * (track->len - 2) / (limit - 2); i < end; i++) {
        if (track->items[i].values[RBL_MEMORY_RSS] > track->items[best].values[RBL_MEMORY_RSS]) best = i;
    }
    return best;
}

static int64_t anonymous(const rbl_memory_reading *reading) {
    return reading->values[RBL_MEMORY_RSS] - reading->values[RBL_MEMORY_FILE_RSS];
}

/* In retained mode rblens's own table grows with the slots in use, even where the pages do not. */
static int64_t heap_of(const rbl_profile *profile, const rbl_memory_reading *reading) {
    int64_t used = profile->mode == RBL_MODE_RETAINED ? reading->values[RBL_MEMORY_LIVE_SLOTS] * SLOT_SIZE : 0;
    return rbl_min(reading->values[RBL_MEMORY_HEAP_BYTES] + used, RBL_MAX_MEMORY_COUNTER);
}

/* In-process, the debug information for native frames is in the program's RSS. */
static bool is_comparable(const rbl_profile *profile, const rbl_memory_reading *reading) {
    return rbl_memory_knows(reading, RBL_MEMORY_RSS) && rbl_memory_knows(reading, RBL_MEMORY_HEAP_BYTES) &&
           !rbl_labels_find(&profile->tables, profile->processes.items[reading->process].attributes, "native");
}

/* A step up is not steady: each quarter of the stretch must have an eighth of the growth. */
static bool is_steady(const rbl_memory_reading *first, const rbl_memory_reading *last, int64_t growth) {
    const rbl_memory_reading *at = first;
    int rising = 0;
    for (int part = 1; part <= PARTS; part++) {
        int64_t before = anonymous(at);
        while (at < last && (part == PARTS || at[1].time <= first->time + (last->time - first->time) / PARTS * part))
            at++;
        rising += anonymous(at) - before >= growth / (2 * PARTS);
    }
    return rising == PARTS;
}

/* By its greatest rise, since what Ruby has freed may stay resident. */
static bool is_malloced(const rbl_memory_reading *first, const rbl_memory_reading *last, int64_t growth) {
    int64_t least = INT64_MAX;
    for (const rbl_memory_reading *at = first; at <= last; at++) {
        least = rbl_min(least, at->values[RBL_MEMORY_MALLOCED]);
        if (at->values[RBL_MEMORY_MALLOCED] - least >= growth / MALLOCED_ONE_IN) return true;
    }
    return !rbl_memory_knows(last, RBL_MEMORY_MALLOCED);
}

/* The last reading can include the profiler's own work at the end, so the lower of the last two counts. */
rbl_rss_growth rbl_rss_growth_find(const rbl_profile *profile, const rbl_memory_track *track) {
    const rbl_memory_reading *last = &track->items[track->len - 1];
    if (track->len < 3 || !is_comparable(profile, last) || !is_comparable(profile, last - 1))
        return (rbl_rss_growth){0};
    if (anonymous(last - 1) < anonymous(last)) last--;
    const rbl_memory_reading *first = last;
    int64_t best = 0;
    int64_t heap = heap_of(profile, last); /* the most from `at` on, since freed pages may stay resident */
    rbl_rss_growth growth = {0};
    for (const rbl_memory_reading *at = last; at > track->items;) {
        if (!is_comparable(profile, --at) || run_of(profile, at) != run_of(profile, last)) break;
        heap = rbl_max(heap, heap_of(profile, at));
        int64_t rss = anonymous(last) - anonymous(at);
        int64_t unexplained = rss - HEAP_FACTOR * (heap - heap_of(profile, at));
        if (unexplained <= best) continue;
        best = unexplained;
        first = at;
        growth = (rbl_rss_growth){at->time, last->time, rss, heap - heap_of(profile, at), false, false};
    }
    if (best < LEAST_GROWTH || best < first->values[RBL_MEMORY_RSS] / LEAST_GROWTH_ONE_IN) return (rbl_rss_growth){0};
    while (anonymous(last - 1) - anonymous(first) >= growth.rss - growth.rss / FLAT_ONE_IN) last--;
    growth.end = last->time;
    growth.malloced = is_malloced(first - (first > track->items), last, growth.rss);
    growth.steady = is_steady(first, last, growth.rss);
    return growth.rss >= GARBAGE || (growth.steady && !growth.malloced) ? growth : (rbl_rss_growth){0};
}
