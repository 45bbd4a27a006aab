#include "record/retained_summary.h"

#include <string.h>

enum { FINAL_SLICES = 200, ROW_SLICES = 64 };

/* While the process runs, a new peak is written only if it is higher by 1/PEAK_MARGIN. */
enum { PEAK_MARGIN = 8 };

typedef struct {
    uint32_t examined, young; /* live samples that have survived a GC, and those made since the last */
} site_count;

static size_t growth_of(const rbl_retained *retained, uint64_t address, rbl_growth steps[RBL_KEPT_SCANS]) {
    const rbl_container *container = rbl_containers_find(&retained->containers, address);
    if (!container || !container->site || container->unheld) return 0;
    return rbl_container_growth(&retained->containers, container, steps);
}

/* An object's growth is counted at the times when it happened, by add_growth. */
static bool add(rbl_alloc_sites *sums, const rbl_retained *retained, const rbl_live_object *entry, int64_t slice) {
    rbl_alloc_site site = *rbl_alloc_site_at(&retained->places, entry->site);
    site.slice = (uint64_t)(entry->born * RBL_MS / slice);
    site.holder = entry->holder;
    rbl_alloc_sum sum = {retained->start + entry->born * RBL_MS, 1, (int64_t)entry->bytes};
    rbl_growth steps[RBL_KEPT_SCANS];
    for (size_t i = growth_of(retained, entry->address, steps); i-- > 0;)
        sum.bytes -= rbl_min(steps[i].bytes, sum.bytes);
    return rbl_alloc_sites_add(sums, &site, sum);
}

/* Growth has bytes but no objects. Scans see every container, so it does not stand for `every` of them. */
static void add_growth(rbl_alloc_sites *sums, const rbl_retained *retained, int64_t slice) {
    const rbl_live_objects *index = &retained->containers.index;
    rbl_growth steps[RBL_KEPT_SCANS];
    for (size_t at = 0; at < index->cap; at++) {
        uint64_t address = index->slots[at].address;
        for (size_t i = address ? growth_of(retained, address, steps) : 0; i-- > 0;) {
            const rbl_container *container = rbl_containers_find(&retained->containers, address);
            rbl_alloc_site site = *rbl_alloc_site_at(&retained->places, container->site);
            site.slice = (uint32_t)((steps[i].time - retained->start) / slice);
            site.holder = container->holder;
            site.exact = 1;
            (void)rbl_alloc_sites_add(sums, &site, (rbl_alloc_sum){steps[i].time, 0, steps[i].bytes});
        }
    }
}

static void write_heap(rbl_retained *retained, rbl_recorder *recorder, bool exact) {
    const rbl_heap_peak *peak = &retained->peak;
    if (retained->walk.count || retained->walk.end) rbl_recorder_walk(recorder, &retained->walk);
    if (peak->highest <= retained->written_peak + (exact ? 0 : retained->written_peak / PEAK_MARGIN)) return;
    rbl_peak_row *rows = calloc(peak->entries.len + 1, sizeof *rows);
    if (!rows) return;
    int64_t bytes = 0;
    for (size_t i = 0; i < peak->entries.len; i++) {
        const rbl_alloc_site *site = rbl_alloc_site_at(&retained->places, peak->entries.items[i].site);
        rbl_peak_sum sum = peak->entries.items[i].sum;
        rows[i] = (rbl_peak_row){.objects = rbl_max(sum.samples, 0) * retained->every,
                                 .bytes = sum.bytes * retained->every,
                                 .garbage = rbl_min(sum.garbage, sum.bytes) * retained->every,
                                 .thread = site->thread,
                                 .stack = site->stack,
                                 .labels = site->labels,
                                 .class_name = site->class_name};
        bytes += rows[i].bytes;
    }
    rbl_recorder_peak(recorder, peak->time, rbl_max(bytes, peak->highest * retained->every), rows, peak->entries.len);
    retained->written_peak = peak->highest;
    free(rows);
}

/* Whether no finished GC has examined the object yet. The counts wrap, and the GC count at an allocation is at most 2
 * ahead of the finished ones. */
static bool is_young(const rbl_live_object *entry, const rbl_live_count *status) {
    return ((entry->gc - status->collected) & RBL_LIVE_GC_MASK) <= 2;
}

/* A young object may be garbage, so it counts only where most of the site's older ones have survived. */
static bool counts(const rbl_retained *retained, const rbl_live_object *entry, const site_count *places,
                   const rbl_live_count *status) {
    if (!is_young(entry, status)) return true;
    const site_count *site = &places[entry->site - 1];
    int64_t freed = retained->places.sums.items[entry->site - 1].samples - site->examined - site->young;
    return status->kind == RBL_LIVE_RUNNING && site->examined > freed;
}

static void sum_rows(rbl_retained *retained, const rbl_live_count *status, int64_t lost[RBL_LOSSES]) {
    const rbl_live_objects *live = &retained->live;
    for (size_t i = 0; i < retained->rows.sums.len; i++)
        retained->rows.sums.items[i].samples = retained->rows.sums.items[i].bytes = 0;
    site_count *places = calloc(retained->places.sums.len + 1, sizeof *places);
    if (!places) lost[RBL_LOSS_NO_MEMORY] += (int64_t)live->len;
    for (size_t i = 0; places && i < live->cap; i++) {
        const rbl_live_object *entry = &live->slots[i];
        if (entry->address)
            ++*(is_young(entry, status) ? &places[entry->site - 1].young : &places[entry->site - 1].examined);
    }
    for (size_t i = 0; places && i < live->cap; i++) {
        const rbl_live_object *entry = &live->slots[i];
        if (!entry->address) continue;
        if (!counts(retained, entry, places, status)) {
            lost[RBL_LOSS_EXITED]++;
        } else {
            bool added = add(&retained->rows, retained, entry, retained->slice);
            lost[added ? rbl_alloc_site_at(&retained->places, entry->site)->loss : RBL_LOSS_NO_MEMORY]++;
        }
    }
    free(places);
    add_growth(&retained->rows, retained, retained->slice);
}

/* The rows begin anew when their slices must be longer, or some may not have reached the file. */
static bool renew_rows(rbl_retained *retained, uint32_t stream, int64_t now) {
    int64_t slice = retained->slice ? retained->slice : RBL_OBJECT_SLICE;
    while (slice * ROW_SLICES < now - retained->start) slice *= 2;
    if (slice == retained->slice && stream == retained->stream) return false;
    rbl_alloc_sites_free(&retained->rows);
    retained->written.len = 0;
    if (stream != retained->stream) retained->written_peak = 0;
    retained->slice = slice;
    retained->stream = stream;
    return true;
}

void rbl_retained_write_rows(rbl_retained *retained, rbl_recorder *recorder, const rbl_live_count *status) {
    int64_t lost[RBL_LOSSES];
    memcpy(lost, status->unseen, sizeof lost);
    bool anew = renew_rows(retained, rbl_recorder_stream(recorder), status->time);
    sum_rows(retained, status, lost);
    size_t count = retained->rows.sums.len;
    if (!RBL_VEC_EXTEND(&retained->written, count)) {
        retained->slice = 0;
        return;
    }
    rbl_live_summary summary = {
        .kind = status->kind, .anew = anew, .time = status->time, .recorded = lost[RBL_LOSS_NONE], .lost = lost};
    lost[RBL_LOSS_NONE] = 0;
    rbl_recorder_live(recorder, summary);
    write_heap(retained, recorder, status->kind == RBL_LIVE_COLLECTED);
    for (uint32_t row = 1; row <= count; row++) {
        const rbl_alloc_sum *sum = &retained->rows.sums.items[row - 1];
        if (memcmp(sum, &retained->written.items[row - 1], sizeof *sum) == 0) continue;
        retained->written.items[row - 1] = *sum;
        rbl_recorder_live_row(recorder, row, rbl_alloc_sites_sample(&retained->rows, row, retained->every));
    }
}

void rbl_retained_write_samples(rbl_retained *retained, rbl_recorder *recorder, int64_t now) {
    rbl_alloc_sites sums = {.latest = 0};
    int64_t slice = rbl_max(RBL_OBJECT_SLICE, (now - retained->start) / FINAL_SLICES);
    for (size_t i = 0; i < retained->live.cap; i++) {
        const rbl_live_object *entry = &retained->live.slots[i];
        if (entry->address && !add(&sums, retained, entry, slice)) rbl_recorder_count(recorder, RBL_LOSS_NO_MEMORY, 1);
    }
    add_growth(&sums, retained, slice);
    if (retained->stream != rbl_recorder_stream(recorder)) retained->written_peak = 0;
    write_heap(retained, recorder, true);
    rbl_recorder_live(recorder, (rbl_live_summary){.kind = RBL_LIVE_WITHDRAWN, .anew = true, .time = now});
    rbl_alloc_sites_record(&sums, recorder, retained->every);
}

void rbl_retained_free(rbl_retained *retained) {
    rbl_live_objects_free(&retained->live);
    rbl_alloc_sites_free(&retained->places);
    rbl_alloc_sites_free(&retained->rows);
    RBL_VEC_FREE(&retained->written);
    rbl_containers_free(&retained->containers);
    rbl_live_objects_free(&retained->taken);
    rbl_peak_free(&retained->peak);
}
