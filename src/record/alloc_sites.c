#include "record/alloc_sites.h"

#include <string.h>

uint32_t rbl_births_add(rbl_births *births, const rbl_birth *birth, rbl_birth_sum sum) {
    uint32_t id = births->latest;
    if (!id || memcmp(rbl_birth_at(births, id), birth, sizeof *birth) != 0) {
        if (!RBL_VEC_RESERVE(&births->sums, (size_t)births->places.last + 1)) return 0;
        id = births->latest = rbl_pool_intern(&births->places, birth, sizeof *birth);
        if (!id) return 0;
    }
    if (id > births->sums.len) births->sums.items[births->sums.len++] = (rbl_birth_sum){.time = sum.time};
    rbl_birth_sum *total = &births->sums.items[id - 1];
    total->time = rbl_min(total->time, sum.time);
    total->samples += sum.samples;
    total->bytes += sum.bytes;
    return id;
}

rbl_sample rbl_births_sample(const rbl_births *births, uint32_t id, int64_t every) {
    const rbl_birth *birth = rbl_birth_at(births, id);
    const rbl_birth_sum *sum = &births->sums.items[id - 1];
    return (rbl_sample){.start = sum->time,
                        .values[RBL_VALUE_OBJECTS] = sum->samples * every,
                        .values[RBL_VALUE_BYTES] = sum->bytes * every,
                        .thread = birth->thread,
                        .stack = birth->stack,
                        .labels = birth->labels,
                        .class_name = birth->class_name,
                        .fiber = birth->fiber,
                        .state = RBL_STATE_RUNNING};
}

void rbl_births_record(rbl_births *births, rbl_recorder *recorder, int64_t every) {
    for (uint32_t id = 1; id <= births->sums.len; id++) {
        rbl_recorder_objects(recorder, rbl_births_sample(births, id, every));
        rbl_recorder_count(recorder, (rbl_loss_reason)rbl_birth_at(births, id)->loss,
                           births->sums.items[id - 1].samples);
    }
    rbl_births_free(births);
}

void rbl_births_free(rbl_births *births) {
    rbl_pool_free(&births->places);
    RBL_VEC_FREE(&births->sums);
    *births = (rbl_births){0};
}
