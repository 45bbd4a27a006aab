#include "analysis/hot_spots.h"

#include <string.h>

/* Beyond this many callers, the remaining callers are those of the heaviest single stack. */
enum { VOTED_CALLERS = 64 };

/* Runs the next statement with `id` as each marked stack that has weight. */
#define EACH_MARKED(search)                                                                                            \
    for (rbl_stack_id id = 1; id < (search)->weights.len; id++)                                                        \
        if ((search)->weights.items[id] && (search)->places.items[id])

bool rbl_spot_search_reset(rbl_spot_search *search) {
    size_t stacks = search->methods->stacks.len;
    search->weights.len = search->places.len = 0;
    bool ready = RBL_VEC_EXTEND(&search->places, stacks) && RBL_VEC_EXTEND(&search->weights, stacks);
    search->failed |= !ready;
    return ready;
}

void rbl_spot_search_free(rbl_spot_search *search) {
    RBL_VEC_FREE(&search->weights);
    RBL_VEC_FREE(&search->places);
}

int64_t rbl_spot_search_weight(const rbl_spot_search *search) {
    int64_t sum = 0;
    for (size_t id = 1; id < search->weights.len; id++) sum += search->weights.items[id];
    return sum;
}

uint64_t rbl_line_key(const rbl_ruby_methods *methods, rbl_frame_id frame) {
    const rbl_frame *about = rbl_frame_at(methods->tables, frame);
    return rbl_pair(methods->method_of.items[about->function], (uint32_t)about->line);
}

static uint64_t line_of(const rbl_spot_search *search, rbl_stack_id id) {
    return rbl_line_key(search->methods, rbl_stack_at(search->methods->tables, search->places.items[id])->frame);
}

static rbl_frame_id entry_of(const rbl_spot_search *search, rbl_stack_id id) {
    return search->app_frames->stacks.items[search->places.items[id]].app;
}

static bool is_own(const rbl_spot_search *search, rbl_stack_id id) {
    return search->places.items[id] == search->methods->stacks.items[id].owner;
}

void rbl_spot_mark_all(rbl_spot_search *search) {
    for (rbl_stack_id id = 1; id < search->places.len; id++)
        search->places.items[id] = search->methods->stacks.items[id].owner;
}

void rbl_spot_mark_method(rbl_spot_search *search, rbl_function_id method) {
    for (rbl_stack_id id = 1; id < search->places.len; id++) {
        rbl_stack_id parent = rbl_stack_at(search->methods->tables, id)->parent;
        search->places.items[id] = rbl_method_at(search->methods, id) == method ? id : search->places.items[parent];
    }
}

void rbl_spot_keep_own(rbl_spot_search *search) {
    EACH_MARKED(search) search->places.items[id] *= is_own(search, id);
}

void rbl_spot_keep_line(rbl_spot_search *search, rbl_frame_id frame) {
    uint64_t line = rbl_line_key(search->methods, frame);
    EACH_MARKED(search) search->places.items[id] *= line_of(search, id) == line;
}

void rbl_spot_drop_line(rbl_spot_search *search, rbl_frame_id frame) {
    uint64_t line = rbl_line_key(search->methods, frame);
    EACH_MARKED(search) search->places.items[id] *= line_of(search, id) != line;
}

void rbl_spot_keep_entry(rbl_spot_search *search, rbl_frame_id entry) {
    EACH_MARKED(search) search->places.items[id] *= entry_of(search, id) == entry;
}

static rbl_keyed_weight take_max(rbl_spot_search *search, rbl_weight_map *map) {
    search->failed |= map->failed;
    return rbl_weight_map_take_max(map);
}

void rbl_spot_keep_hot_lines(rbl_spot_search *search) {
    rbl_weight_map lead = {0};
    EACH_MARKED(search) {
        int64_t weight = search->weights.items[id];
        rbl_weight_map_add(&lead, line_of(search, id), is_own(search, id) ? weight : -weight);
    }
    EACH_MARKED(search) {
        if (lead.failed || is_own(search, id)) continue;
        search->places.items[id] *= lead.sums.items[rbl_map_get(&lead.index, line_of(search, id)) - 1].weight > 0;
    }
    take_max(search, &lead);
}

rbl_frame_id rbl_spot_heaviest_entry(rbl_spot_search *search) {
    rbl_weight_map entries = {0};
    EACH_MARKED(search) rbl_weight_map_add(&entries, entry_of(search, id), search->weights.items[id]);
    return (rbl_frame_id)take_max(search, &entries).key;
}

typedef struct {
    rbl_stack_id place, caller;
    int64_t weight;
} candidate;

typedef RBL_VEC(candidate) candidates;

static rbl_frame_id frame_of(const rbl_spot_search *search, rbl_stack_id id) {
    return id ? rbl_stack_at(search->methods->tables, id)->frame : 0;
}

/* Keeps the candidates that have the heaviest caller, then the heaviest caller of that, and so on. */
static rbl_stack_id follow_callers(rbl_spot_search *search, candidates *left) {
    for (int step = 0; step < VOTED_CALLERS && left->len > 1 && !search->failed; step++) {
        rbl_weight_map votes = {0};
        for (candidate *each = left->items; each < left->items + left->len; each++) {
            if (each->caller) each->caller = rbl_ruby_caller(search->methods, each->caller);
            rbl_weight_map_add(&votes, frame_of(search, each->caller), each->weight);
        }
        uint64_t best = take_max(search, &votes).key;
        size_t kept = 0;
        for (size_t i = 0; i < left->len; i++) {
            if (frame_of(search, left->items[i].caller) == best) left->items[kept++] = left->items[i];
        }
        left->len = kept;
    }
    candidate best = {0};
    for (size_t i = 0; i < left->len; i++) best = left->items[i].weight > best.weight ? left->items[i] : best;
    return best.place;
}

static rbl_stack_id find_stack(rbl_spot_search *search, uint64_t line, rbl_frame_id entry) {
    rbl_weight_map places = {0};
    candidates left = {0};
    EACH_MARKED(search) {
        if (line_of(search, id) == line && entry_of(search, id) == entry)
            rbl_weight_map_add(&places, search->places.items[id], search->weights.items[id]);
    }
    for (size_t i = 0; i < places.sums.len; i++) {
        rbl_stack_id place = (rbl_stack_id)places.sums.items[i].key;
        search->failed |= !RBL_VEC_PUSH(&left, ((candidate){place, place, places.sums.items[i].weight}));
    }
    take_max(search, &places);
    rbl_stack_id stack = follow_callers(search, &left);
    RBL_VEC_FREE(&left);
    return stack;
}

rbl_spot rbl_spot_of(rbl_spot_search *search) {
    const rbl_ruby_stack *stacks = search->methods->stacks.items;
    rbl_spot spot = {0};
    rbl_weight_map lines = {0};
    EACH_MARKED(search) {
        spot.weight += search->weights.items[id];
        if (stacks[id].in_gc) spot.gc += search->weights.items[id];
        rbl_weight_map_add(&lines, line_of(search, id), search->weights.items[id]);
    }
    rbl_keyed_weight line = take_max(search, &lines);
    rbl_weight_map callees = {0};
    rbl_weight_map entries = {0};
    EACH_MARKED(search) {
        if (line_of(search, id) != line.key) continue;
        int64_t weight = search->weights.items[id];
        rbl_weight_map_add(&entries, entry_of(search, id), weight);
        if (stacks[id].callee && is_own(search, id)) rbl_weight_map_add(&callees, stacks[id].callee, weight);
    }
    rbl_keyed_weight callee = take_max(search, &callees);
    spot.line_weight = line.weight;
    spot.callee = (rbl_function_id)callee.key;
    spot.callee_weight = callee.weight;
    spot.entry = (rbl_frame_id)take_max(search, &entries).key;
    spot.stack = find_stack(search, line.key, spot.entry);
    spot.frame = frame_of(search, spot.stack);
    return spot.frame ? spot : (rbl_spot){0};
}

void rbl_spot_remove(rbl_spot_search *search) {
    EACH_MARKED(search) search->weights.items[id] = 0;
}
