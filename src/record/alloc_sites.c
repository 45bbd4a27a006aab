#include "record/alloc_sites.h"

#include <string.h>

uint32_t rbl_alloc_sites_add(rbl_alloc_sites *sites, const rbl_alloc_site *site, rbl_alloc_sum sum) {
    uint32_t id = sites->latest;
    if (!id || memcmp(rbl_alloc_site_at(sites, id), site, sizeof *site) != 0) {
        if (!RBL_VEC_RESERVE(&sites->sums, (size_t)sites->places.last + 1)) return 0;
        id = sites->latest = rbl_pool_intern(&sites->places, site, sizeof *site);
        if (!id) return 0;
    }
    if (id > sites->sums.len) sites->sums.items[sites->sums.len++] = (rbl_alloc_sum){.time = sum.time};
    rbl_alloc_sum *total = &sites->sums.items[id - 1];
    total->time = rbl_min(total->time, sum.time);
    total->samples += sum.samples;
    total->bytes += sum.bytes;
    return id;
}

rbl_sample rbl_alloc_sites_sample(const rbl_alloc_sites *sites, uint32_t id, int64_t every) {
    const rbl_alloc_site *site = rbl_alloc_site_at(sites, id);
    const rbl_alloc_sum *sum = &sites->sums.items[id - 1];
    if (site->exact) every = 1;
    return (rbl_sample){.start = sum->time,
                        .values[RBL_VALUE_OBJECTS] = sum->samples * every,
                        .values[RBL_VALUE_BYTES] = sum->bytes * every,
                        .thread = site->thread,
                        .stack = site->stack,
                        .labels = site->labels,
                        .class_name = site->class_name,
                        .fiber = site->fiber,
                        .request = site->request,
                        .holder = site->holder,
                        .state = RBL_STATE_RUNNING};
}

void rbl_alloc_sites_record(rbl_alloc_sites *sites, rbl_recorder *recorder, int64_t every) {
    for (uint32_t id = 1; id <= sites->sums.len; id++) {
        rbl_recorder_objects(recorder, rbl_alloc_sites_sample(sites, id, every));
        rbl_recorder_count(recorder, (rbl_loss_reason)rbl_alloc_site_at(sites, id)->loss,
                           sites->sums.items[id - 1].samples);
    }
    rbl_alloc_sites_free(sites);
}

void rbl_alloc_sites_free(rbl_alloc_sites *sites) {
    rbl_pool_free(&sites->places);
    RBL_VEC_FREE(&sites->sums);
    *sites = (rbl_alloc_sites){0};
}
