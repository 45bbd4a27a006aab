#include "record/retained_summary.h"

#include <string.h>

enum { FINAL_SLICES = 200, ROW_SLICES = 64, GC_MASK = (1 << 24) - 1 };

typedef struct {
    uint32_t examined, young; /* live samples that have survived a GC, and those made since the last */
} site_count;

static bool add(rbl_alloc_sites *sums, const rbl_retained *retained, const rbl_live_object *entry, int64_t slice) {
    rbl_alloc_site site = *rbl_alloc_site_at(&retained->places, entry->site);
    site.slice = (uint64_t)(entry->born * RBL_MS / slice);
    return rbl_alloc_sites_add(sums, &site,
                               (rbl_alloc_sum){retained->start + entry->born * RBL_MS, 1, (int64_t)entry->bytes});
}

/* Whether no finished GC has examined the object yet. The counts wrap, and the GC count at an allocation is at most 2
 * ahead of the finished ones. */
static bool is_young(const rbl_live_object *entry, const rbl_live_count *status) {
    return ((entry->gc - status->collected) & GC_MASK) <= 2;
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
}

/* The rows begin anew when their slices must be longer, or some may not have reached the file. */
static bool renew_rows(rbl_retained *retained, uint32_t stream, int64_t now) {
    int64_t slice = retained->slice ? retained->slice : RBL_OBJECT_SLICE;
    while (slice * ROW_SLICES < now - retained->start) slice *= 2;
    if (slice == retained->slice && stream == retained->stream) return false;
    rbl_alloc_sites_free(&retained->rows);
    retained->written.len = 0;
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
    rbl_recorder_live(recorder, (rbl_live_summary){.kind = RBL_LIVE_WITHDRAWN, .anew = true, .time = now});
    rbl_alloc_sites_record(&sums, recorder, retained->every);
}

void rbl_retained_free(rbl_retained *retained) {
    rbl_live_objects_free(&retained->live);
    rbl_alloc_sites_free(&retained->places);
    rbl_alloc_sites_free(&retained->rows);
    RBL_VEC_FREE(&retained->written);
}
