#include "record/retained_summary.h"

#include <string.h>

enum { FINAL_SLICES = 200, ROW_SLICES = 64, GC_MASK = (1 << 24) - 1 };

typedef struct {
    uint32_t examined, young; /* live samples that have met a GC, and that have not */
} place_count;

static bool add(rbl_alloc_sites *sums, const rbl_retained *survivors, const rbl_live_object *entry, int64_t slice) {
    rbl_alloc_site site = *rbl_alloc_site_at(&survivors->places, entry->site);
    site.slice = (uint64_t)(entry->born * RBL_MS / slice);
    return rbl_alloc_sites_add(sums, &site,
                               (rbl_alloc_sum){survivors->start + entry->born * RBL_MS, 1, (int64_t)entry->bytes});
}

/* The counts wrap, and no GC is far ahead of the last one that finished. */
static bool is_young(const rbl_live_object *entry, const rbl_live_count *survey) {
    return ((entry->gc - survey->collected) & GC_MASK) <= 2;
}

/* A young object may be garbage, so it counts only where most of the place's older ones have survived. */
static bool counts(const rbl_retained *survivors, const rbl_live_object *entry, const place_count *places,
                   const rbl_live_count *survey) {
    if (!is_young(entry, survey)) return true;
    const place_count *place = &places[entry->site - 1];
    int64_t freed = survivors->places.sums.items[entry->site - 1].samples - place->examined - place->young;
    return survey->kind == RBL_LIVE_RUNNING && place->examined > freed;
}

static void sum_rows(rbl_retained *survivors, const rbl_live_count *survey, int64_t lost[RBL_LOSSES]) {
    const rbl_live_objects *live = &survivors->live;
    for (size_t i = 0; i < survivors->rows.sums.len; i++)
        survivors->rows.sums.items[i].samples = survivors->rows.sums.items[i].bytes = 0;
    place_count *places = calloc(survivors->places.sums.len + 1, sizeof *places);
    if (!places) lost[RBL_LOSS_NO_MEMORY] += (int64_t)live->len;
    for (size_t i = 0; places && i < live->cap; i++) {
        const rbl_live_object *entry = &live->slots[i];
        if (entry->address)
            ++*(is_young(entry, survey) ? &places[entry->site - 1].young : &places[entry->site - 1].examined);
    }
    for (size_t i = 0; places && i < live->cap; i++) {
        const rbl_live_object *entry = &live->slots[i];
        if (!entry->address) continue;
        if (!counts(survivors, entry, places, survey)) {
            lost[RBL_LOSS_EXITED]++;
        } else {
            bool added = add(&survivors->rows, survivors, entry, survivors->slice);
            lost[added ? rbl_alloc_site_at(&survivors->places, entry->site)->loss : RBL_LOSS_NO_MEMORY]++;
        }
    }
    free(places);
}

/* The rows begin anew when their slices must be longer, or some may not have reached the file. */
static bool renew_rows(rbl_retained *survivors, uint32_t stream, int64_t now) {
    int64_t slice = survivors->slice ? survivors->slice : RBL_OBJECT_SLICE;
    while (slice * ROW_SLICES < now - survivors->start) slice *= 2;
    if (slice == survivors->slice && stream == survivors->stream) return false;
    rbl_alloc_sites_free(&survivors->rows);
    survivors->written.len = 0;
    survivors->slice = slice;
    survivors->stream = stream;
    return true;
}

void rbl_retained_write_rows(rbl_retained *survivors, rbl_recorder *recorder, const rbl_live_count *survey) {
    int64_t lost[RBL_LOSSES];
    memcpy(lost, survey->unseen, sizeof lost);
    bool anew = renew_rows(survivors, rbl_recorder_stream(recorder), survey->time);
    sum_rows(survivors, survey, lost);
    size_t count = survivors->rows.sums.len;
    if (!RBL_VEC_EXTEND(&survivors->written, count)) {
        survivors->slice = 0;
        return;
    }
    rbl_live_summary summary = {
        .kind = survey->kind, .anew = anew, .time = survey->time, .recorded = lost[RBL_LOSS_NONE], .lost = lost};
    lost[RBL_LOSS_NONE] = 0;
    rbl_recorder_live(recorder, summary);
    for (uint32_t row = 1; row <= count; row++) {
        const rbl_alloc_sum *sum = &survivors->rows.sums.items[row - 1];
        if (memcmp(sum, &survivors->written.items[row - 1], sizeof *sum) == 0) continue;
        survivors->written.items[row - 1] = *sum;
        rbl_recorder_live_row(recorder, row, rbl_alloc_sites_sample(&survivors->rows, row, survivors->every));
    }
}

void rbl_retained_write_samples(rbl_retained *survivors, rbl_recorder *recorder, int64_t now) {
    rbl_alloc_sites sums = {.latest = 0};
    int64_t slice = rbl_max(RBL_OBJECT_SLICE, (now - survivors->start) / FINAL_SLICES);
    for (size_t i = 0; i < survivors->live.cap; i++) {
        const rbl_live_object *entry = &survivors->live.slots[i];
        if (entry->address && !add(&sums, survivors, entry, slice)) rbl_recorder_count(recorder, RBL_LOSS_NO_MEMORY, 1);
    }
    rbl_recorder_live(recorder, (rbl_live_summary){.kind = RBL_LIVE_WITHDRAWN, .anew = true, .time = now});
    rbl_alloc_sites_record(&sums, recorder, survivors->every);
}

void rbl_retained_free(rbl_retained *survivors) {
    rbl_live_objects_free(&survivors->live);
    rbl_alloc_sites_free(&survivors->places);
    rbl_alloc_sites_free(&survivors->rows);
    RBL_VEC_FREE(&survivors->written);
}
