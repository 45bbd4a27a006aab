#include "record/heap_peak.h"

/* A new peak costs a pass over the sites, so it must be higher than the last by 1/MARGIN. */
enum { MARGIN = 64 };

static rbl_peak_site *site_of(rbl_heap_peak *peak, uint32_t id) {
    rbl_peak_site *site = &peak->sites.items[id - 1];
    if (site->gc != peak->gc) site->at_gc = site->now;
    site->gc = peak->gc;
    return site;
}

static void judge_gc(rbl_heap_peak *peak) {
    if (peak->gc_bytes <= peak->highest + peak->highest / MARGIN) return;
    peak->highest = peak->gc_bytes;
    peak->time = peak->gc_time;
    peak->entries.len = 0;
    for (uint32_t id = 1; id <= peak->sites.len; id++) {
        rbl_peak_entry entry = {id, site_of(peak, id)->at_gc};
        if (entry.sum.bytes > peak->highest / RBL_PEAK_SITES) (void)RBL_VEC_PUSH(&peak->entries, entry);
    }
}

static void note_gc(rbl_heap_peak *peak, uint64_t gc) {
    if (peak->gc == gc + 1) return;
    judge_gc(peak);
    peak->gc = gc + 1;
    peak->gc_bytes = peak->bytes;
    peak->gc_time = peak->latest;
}

static void change(rbl_heap_peak *peak, uint32_t id, int64_t samples, int64_t bytes) {
    rbl_peak_site *site = site_of(peak, id);
    site->now.samples += samples;
    site->now.bytes += bytes;
    peak->bytes += bytes;
}

bool rbl_peak_add(rbl_heap_peak *peak, const rbl_live_object *object, uint64_t gc, int64_t now) {
    if (!RBL_VEC_EXTEND(&peak->sites, (size_t)object->site)) return false;
    note_gc(peak, gc);
    change(peak, object->site, 1, 0);
    peak->latest = now;
    return true;
}

void rbl_peak_resize(rbl_heap_peak *peak, rbl_live_object *object, int64_t bytes) {
    change(peak, object->site, 0, bytes - (int64_t)object->bytes);
    object->bytes = (uint64_t)bytes;
}

void rbl_peak_remove(rbl_heap_peak *peak, const rbl_live_object *object, uint64_t gc, int64_t bytes) {
    note_gc(peak, gc);
    change(peak, object->site, -1, -(int64_t)object->bytes);
    uint64_t age = (gc - object->gc) & RBL_LIVE_GC_MASK;
    if (age == 0) return; /* it was made during this GC */
    rbl_peak_sum *sum = &site_of(peak, object->site)->at_gc;
    sum->bytes += bytes - (int64_t)object->bytes;
    peak->gc_bytes += bytes - (int64_t)object->bytes;
    if (age == 1) sum->garbage += bytes;
}

void rbl_peak_recount(rbl_heap_peak *peak, const rbl_live_objects *live) {
    judge_gc(peak);
    peak->bytes = peak->gc_bytes = 0;
    for (size_t i = 0; i < peak->sites.len; i++) peak->sites.items[i].now = (rbl_peak_sum){0};
    for (size_t i = 0; i < live->cap; i++) {
        if (live->slots[i].address) change(peak, live->slots[i].site, 1, (int64_t)live->slots[i].bytes);
    }
}

void rbl_peak_free(rbl_heap_peak *peak) {
    RBL_VEC_FREE(&peak->sites);
    RBL_VEC_FREE(&peak->entries);
}
