#include "analysis/call_sites.h"

#include "analysis/stack_sums.h"
#include "base/binary_search.h"
#include "base/stable_sort.h"
#include "base/text.h"

/* What is known of a function. */
enum { IN_METHOD = 1, IS_BLOCK = 2, HAS_SOURCE = 4 };

typedef struct {
    rbl_frame_id source; /* its innermost frame with a source file */
    bool inside;         /* it has a frame of the method or of its blocks */
} stack_state;

typedef struct {
    rbl_function_id function, other;
    int32_t line;
    uint32_t unused;
} site_key;

typedef struct {
    const rbl_tables *tables;
    rbl_call_sites *sites;
    rbl_stack_sums sums;
    RBL_VEC(uint8_t) flags; /* by function */
    RBL_VEC(stack_state) stacks;
    rbl_pool keys;
    rbl_ids key_of; /* by stack: the call that made its leaf, if that is one of the method's sites */
} site_search;

static void flag_functions(site_search *search) {
    const rbl_tables *tables = search->tables;
    rbl_method method = search->sites->method;
    for (rbl_function_id id = 1; id < search->flags.len; id++) {
        rbl_text file = rbl_string_at(tables, rbl_function_at(tables, id)->file);
        if (file.len && !rbl_text_starts(file, "<internal:")) search->flags.items[id] = HAS_SOURCE;
        if (!rbl_method_has(tables, method, id)) continue;
        bool itself = rbl_text_equal(rbl_name_of(tables, id), rbl_method_name(tables, method));
        search->flags.items[id] |= itself ? IN_METHOD : IN_METHOD | IS_BLOCK;
    }
}

static uint32_t intern_site(site_search *search, rbl_frame_id id, rbl_function_id other) {
    rbl_frame frame = id ? *rbl_frame_at(search->tables, id) : (rbl_frame){0};
    site_key key = {.function = frame.function, .other = other, .line = frame.line};
    return rbl_pool_intern(&search->keys, &key, sizeof key);
}

/* A block counts as a call only if its method is not on the stack, as with a callback. */
static uint32_t caller_key(site_search *search, rbl_stack_id parent, rbl_function_id function) {
    unsigned flags = search->flags.items[function];
    stack_state above = search->stacks.items[parent];
    if (!(flags & IN_METHOD) || (flags & IS_BLOCK && above.inside)) return 0;
    rbl_function_id caller = parent ? rbl_stack_function(search->tables, parent) : 0;
    if (search->flags.items[caller] & HAS_SOURCE) return intern_site(search, above.source, 0);
    /* RubyGems' Kernel#require calls Ruby's, and both have the same site. */
    return search->flags.items[caller] & IN_METHOD ? 0 : intern_site(search, above.source, caller);
}

static uint32_t callee_key(site_search *search, rbl_stack_id parent, rbl_function_id function) {
    if (!parent || !(search->flags.items[rbl_stack_function(search->tables, parent)] & IN_METHOD)) return 0;
    if (search->flags.items[function] & IS_BLOCK) return 0;
    return intern_site(search, rbl_stack_at(search->tables, parent)->frame, function);
}

static void find_keys(site_search *search) {
    rbl_call_sites *sites = search->sites;
    for (rbl_stack_id id = 1; id < search->stacks.len; id++) {
        rbl_stack_sum sum = search->sums.items[id];
        if (sum.total == 0) continue;
        const rbl_stack *stack = rbl_stack_at(search->tables, id);
        rbl_function_id function = rbl_stack_function(search->tables, id);
        stack_state state = search->stacks.items[stack->parent];
        if (search->flags.items[function] & HAS_SOURCE) state.source = stack->frame;
        if (search->flags.items[function] & IN_METHOD) {
            sites->self += sum.self;
            sites->total += state.inside ? 0 : sum.total;
            state.inside = true;
        }
        search->stacks.items[id] = state;
        search->key_of.items[id] = sites->direction == RBL_CALLERS ? caller_key(search, stack->parent, function)
                                                                   : callee_key(search, stack->parent, function);
    }
}

static int compare_sites(const void *left, const void *right) {
    const rbl_call_site *a = left;
    const rbl_call_site *b = right;
    if (a->total != b->total) return rbl_compare_signed(b->total, a->total);
    if (a->function != b->function) return rbl_compare(a->function, b->function);
    return a->line != b->line ? rbl_compare_signed(a->line, b->line) : rbl_compare(a->other, b->other);
}

static bool sum_sites(site_search *search) {
    rbl_call_sites *sites = search->sites;
    if (search->keys.failed || !rbl_clear_nested_keys(search->tables, search->key_of.items, search->keys.last))
        return false;
    for (uint32_t id = 1; id <= search->keys.last; id++) {
        const site_key *key = rbl_pool_get(&search->keys, id, sizeof *key);
        if (!RBL_VEC_PUSH(sites, ((rbl_call_site){key->function, key->line, key->other, 0}))) return false;
    }
    if (sites->len == 0) return true;
    for (rbl_stack_id id = 1; id < search->key_of.len; id++) {
        if (search->key_of.items[id]) sites->items[search->key_of.items[id] - 1].total += search->sums.items[id].total;
    }
    rbl_stable_sort(sites->items, sites->len, sizeof *sites->items, compare_sites);
    return true;
}

rbl_status rbl_call_sites_find(const rbl_profile *profile, const char *wanted, rbl_call_direction direction,
                               rbl_call_sites *sites, rbl_error *error) {
    if (profile->callee_weights.len > 0) {
        return rbl_fail(error, RBL_BAD_INPUT,
                        "callers and callees need stacks, and this file has only totals. Give stackprof 'raw: true'.");
    }
    rbl_status status = rbl_method_find(profile, wanted, &sites->method, error);
    if (status != RBL_OK) return status;
    sites->direction = direction;
    site_search search = {.tables = &profile->tables, .sites = sites};
    bool done = rbl_sum_stacks(profile, &search.sums) &&
                RBL_VEC_EXTEND(&search.flags, (size_t)profile->tables.functions.last + 1) &&
                RBL_VEC_EXTEND(&search.stacks, search.sums.len) && RBL_VEC_EXTEND(&search.key_of, search.sums.len);
    if (done) {
        sites->weight = search.sums.items[0].total;
        flag_functions(&search);
        find_keys(&search);
        done = sum_sites(&search);
    }
    RBL_VEC_FREE(&search.sums);
    RBL_VEC_FREE(&search.flags);
    RBL_VEC_FREE(&search.stacks);
    RBL_VEC_FREE(&search.key_of);
    rbl_pool_free(&search.keys);
    return done ? RBL_OK : rbl_fail_memory(error);
}
