#include "record/retained_summary.h"

#include <string.h>

enum { FINAL_SLICES = 200, ROW_SLICES = 64, GC_MASK = (1 << 24) - 1 };

typedef struct {
    uint32_t examined, young; /* live samples that have met a GC, and that have not */
} place_count;

static bool add(rbl_births *sums, const rbl_survivors *survivors, const rbl_life *life, int64_t slice) {
    rbl_birth birth = *rbl_birth_at(&survivors->places, life->birth);
    birth.slice = (uint64_t)(life->born * RBL_MS / slice);
    return rbl_births_add(sums, &birth,
                          (rbl_birth_sum){survivors->start + life->born * RBL_MS, 1, (int64_t)life->bytes});
}

/* The counts wrap, and no GC is far ahead of the last one that finished. */
static bool is_young(const rbl_life *life, const rbl_survey *survey) {
    return ((life->gc - survey->collected) & GC_MASK) <= 2;
}

/* A young object may be garbage, so it counts only where most of the place's older ones have survived. */
static bool counts(const rbl_survivors *survivors, const rbl_life *life, const place_count *places,
                   const rbl_survey *survey) {
    if (!is_young(life, survey)) return true;
    const place_count *place = &places[life->birth - 1];
    int64_t freed = survivors->places.sums.items[life->birth - 1].samples - place->examined - place->young;
    return survey->kind == RBL_LIVE_RUNNING && place->examined > freed;
}

static void sum_rows(rbl_survivors *survivors, const rbl_survey *survey, int64_t lost[RBL_LOSSES]) {
    const rbl_living *living = &survivors->living;
    for (size_t i = 0; i < survivors->rows.sums.len; i++)
        survivors->rows.sums.items[i].samples = survivors->rows.sums.items[i].bytes = 0;
    place_count *places = calloc(survivors->places.sums.len + 1, sizeof *places);
    if (!places) lost[RBL_LOSS_NO_MEMORY] += (int64_t)living->len;
    for (size_t i = 0; places && i < living->cap; i++) {
        const rbl_life *life = &living->slots[i];
        if (life->address)
            ++*(is_young(life, survey) ? &places[life->birth - 1].young : &places[life->birth - 1].examined);
    }
    for (size_t i = 0; places && i < living->cap; i++) {
        const rbl_life *life = &living->slots[i];
        if (!life->address) continue;
        if (!counts(survivors, life, places, survey)) {
            lost[RBL_LOSS_EXITED]++;
        } else {
            bool added = add(&survivors->rows, survivors, life, survivors->slice);
            lost[added ? rbl_birth_at(&survivors->places, life->birth)->loss : RBL_LOSS_NO_MEMORY]++;
        }
    }
    free(places);
}

/* The rows begin anew when their slices must be longer, or some may not have reached the file. */
static bool renew_rows(rbl_survivors *survivors, uint32_t stream, int64_t now) {
    int64_t slice = survivors->slice ? survivors->slice : RBL_OBJECT_SLICE;
    while (slice * ROW_SLICES < now - survivors->start) slice *= 2;
    if (slice == survivors->slice && stream == survivors->stream) return false;
    rbl_births_free(&survivors->rows);
    survivors->written.len = 0;
    survivors->slice = slice;
    survivors->stream = stream;
    return true;
}

void rbl_survivors_write_rows(rbl_survivors *survivors, rbl_recorder *recorder, const rbl_survey *survey) {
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
        const rbl_birth_sum *sum = &survivors->rows.sums.items[row - 1];
        if (memcmp(sum, &survivors->written.items[row - 1], sizeof *sum) == 0) continue;
        survivors->written.items[row - 1] = *sum;
        rbl_recorder_live_row(recorder, row, rbl_births_sample(&survivors->rows, row, survivors->every));
    }
}

void rbl_survivors_write_samples(rbl_survivors *survivors, rbl_recorder *recorder, int64_t now) {
    rbl_births sums = {.latest = 0};
    int64_t slice = rbl_max(RBL_OBJECT_SLICE, (now - survivors->start) / FINAL_SLICES);
    for (size_t i = 0; i < survivors->living.cap; i++) {
        const rbl_life *life = &survivors->living.slots[i];
        if (life->address && !add(&sums, survivors, life, slice)) rbl_recorder_count(recorder, RBL_LOSS_NO_MEMORY, 1);
    }
    rbl_recorder_live(recorder, (rbl_live_summary){.kind = RBL_LIVE_WITHDRAWN, .anew = true, .time = now});
    rbl_births_record(&sums, recorder, survivors->every);
}

void rbl_survivors_free(rbl_survivors *survivors) {
    rbl_living_free(&survivors->living);
    rbl_births_free(&survivors->places);
    rbl_births_free(&survivors->rows);
    RBL_VEC_FREE(&survivors->written);
}
