#include "analysis/gvl_holds.h"

/* A thread runs most functions or few, so a table in small pages is both dense and quick. */
enum { PAGE = 16 };

/* Methods are looked up this many at a time, so that their cache misses overlap. */
enum { BATCH = 64 };

/* Reads the source's next hold into `next`. False if it has none. */
static bool read_hold(rbl_hold_source *source) {
    for (const rbl_sample *sample; (sample = rbl_next_sample(&source->cursor));) {
        if (sample->length == 0 || !rbl_state_holds_gvl((rbl_state)sample->state)) continue;
        source->next = (rbl_hold){sample->start, sample->start + sample->length, sample->thread, sample->stack};
        return true;
    }
    return false;
}

static bool is_before(const rbl_gvl_holds *gvl, uint32_t a, uint32_t b) {
    int64_t lead = gvl->sources.items[b].next.start - gvl->sources.items[a].next.start;
    return lead ? lead > 0 : a < b;
}

static bool add_source(rbl_gvl_holds *gvl, rbl_sample_cursor cursor) {
    rbl_hold_source source = {.cursor = cursor};
    uint32_t index = (uint32_t)gvl->sources.len;
    if (!read_hold(&source)) return true;
    if (!RBL_VEC_PUSH(&gvl->sources, source) || !RBL_VEC_PUSH(&gvl->heap, index)) return false;
    uint32_t *heap = gvl->heap.items;
    size_t at = gvl->heap.len - 1;
    for (; at > 0 && is_before(gvl, index, heap[(at - 1) / 2]); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = index;
    return true;
}

bool rbl_gvl_holds_add_thread(rbl_gvl_holds *gvl, const rbl_profile *profile, uint32_t thread) {
    return add_source(gvl, rbl_sample_log_cursor(profile->hidden_holds, thread)) &&
           add_source(gvl, rbl_timeline_cursor(profile, thread));
}

/* Takes the earliest hold. One that follows it at once in the same method is part of it, and so comes next. */
static rbl_hold take_hold(rbl_gvl_holds *gvl) {
    uint32_t *heap = gvl->heap.items;
    rbl_hold_source *source = &gvl->sources.items[heap[0]];
    rbl_hold hold = source->next;
    bool more = read_hold(source);
    uint32_t moved = more ? heap[0] : heap[--gvl->heap.len];
    size_t at = 0;
    for (size_t child = 1; child < gvl->heap.len; at = child, child = 2 * at + 1) {
        if (child + 1 < gvl->heap.len && is_before(gvl, heap[child + 1], heap[child])) child++;
        if (is_before(gvl, moved, heap[child])) break;
        if (at == 0 && more && source->next.start == hold.end &&
            gvl->blamed[source->next.method] == gvl->blamed[hold.method])
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return hold;
}

/* The index in `pages` of a hold's function, or SIZE_MAX when memory runs out. */
static size_t entry_of(rbl_gvl_holds *gvl, const rbl_hold *hold) {
    uint64_t key = rbl_pair(hold->thread, hold->method / PAGE);
    size_t page = rbl_map_get(&gvl->page_of, key);
    if (!page) {
        page = gvl->pages.len / PAGE + 1;
        if (!RBL_VEC_EXTEND(&gvl->pages, page * PAGE) || !rbl_map_put(&gvl->page_of, key, (uint32_t)page))
            return SIZE_MAX;
    }
    return (page - 1) * PAGE + hold->method % PAGE;
}

/* Turns the stacks of up to BATCH holds into methods, and adds the holds to those. */
static bool find_methods(rbl_gvl_holds *gvl, rbl_hold *holds, size_t count) {
    size_t entries[BATCH];
    for (size_t i = 0; i < count; i++) holds[i].method = gvl->blamed[holds[i].method];
    for (size_t i = 0; i < count; i++)
        rbl_map_prefetch(&gvl->page_of, rbl_pair(holds[i].thread, holds[i].method / PAGE));
    for (size_t i = 0; i < count; i++) {
        if ((entries[i] = entry_of(gvl, &holds[i])) == SIZE_MAX) return false;
        __builtin_prefetch(&gvl->pages.items[entries[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t *entry = &gvl->pages.items[entries[i]];
        if (!*entry) {
            if (!RBL_VEC_PUSH(&gvl->methods, ((rbl_holder_method){holds[i].thread, holds[i].method, 0}))) return false;
            *entry = (uint32_t)gvl->methods.len;
        }
        __builtin_prefetch(&gvl->methods.items[holds[i].method = *entry - 1]);
    }
    for (size_t i = 0; i < count; i++) gvl->methods.items[holds[i].method].held += holds[i].end - holds[i].start;
    return true;
}

/* Where sampling makes two holds overlap the earlier one wins, so that no wait is charged twice.  */
bool rbl_gvl_holds_advance(rbl_gvl_holds *gvl, size_t count) {
    rbl_holds *window = &gvl->window;
    for (window->len = 0; window->len < count && gvl->heap.len > 0;) {
        rbl_hold hold = take_hold(gvl);
        if (hold.end <= gvl->end) continue;
        hold.start = rbl_max(hold.start, gvl->end);
        gvl->end = hold.end;
        if (!RBL_VEC_PUSH(window, hold)) return false;
    }
    for (size_t i = 0; i < window->len; i += BATCH) {
        if (!find_methods(gvl, window->items + i, window->len - i < BATCH ? window->len - i : BATCH)) return false;
    }
    return true;
}

void rbl_gvl_holds_free(rbl_gvl_holds *gvl) {
    RBL_VEC_FREE(&gvl->window);
    RBL_VEC_FREE(&gvl->methods);
    RBL_VEC_FREE(&gvl->sources);
    RBL_VEC_FREE(&gvl->heap);
    RBL_VEC_FREE(&gvl->pages);
    rbl_map_free(&gvl->page_of);
    *gvl = (rbl_gvl_holds){.blamed = gvl->blamed};
}

/* An exponential search, since the answer is usually close to `low`. */
size_t rbl_holds_first_ending_after(const rbl_holds *holds, size_t low, int64_t time) {
    size_t step = 1;
    for (; low + step <= holds->len && holds->items[low + step - 1].end <= time; step *= 2) low += step;
    while (step /= 2) {
        if (low + step <= holds->len && holds->items[low + step - 1].end <= time) low += step;
    }
    return low;
}
