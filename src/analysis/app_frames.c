#include "analysis/app_frames.h"

#include "base/text.h"
#include "profile/generated_names.h"

bool rbl_is_method(const rbl_tables *tables, rbl_function_id id) {
    const rbl_function *function = rbl_function_at(tables, id);
    if (function->kind != RBL_KIND_RUBY) return function->kind == RBL_KIND_CFUNC;
    return function->file || !rbl_text_starts(rbl_string_at(tables, function->name), "(");
}

bool rbl_is_ruby_method(const rbl_tables *tables, rbl_function_id function) {
    const rbl_function *about = rbl_function_at(tables, function);
    return about->kind == RBL_KIND_RUBY && rbl_is_method(tables, function) &&
           !rbl_text_starts(rbl_string_at(tables, about->file), "<internal:");
}

bool rbl_is_require(rbl_text name) {
    static const char *const NAMES[] = {"Kernel#require",          "Kernel.require",
                                        "Kernel#require_relative", "Kernel.require_relative",
                                        "Kernel.replace_require",  "Gem::BUNDLED_GEMS.replace_require"};
    return rbl_text_index(rbl_enclosing_name(name), NAMES, RBL_COUNT(NAMES)) < RBL_COUNT(NAMES);
}

bool rbl_app_frames_find(rbl_app_frames *app_frames, const rbl_tables *tables) {
    RBL_VEC(bool) methods = {0};
    size_t functions = (size_t)tables->functions.last + 1;
    bool done = RBL_VEC_EXTEND(&methods, functions) && RBL_VEC_EXTEND(&app_frames->origins, functions) &&
                RBL_VEC_EXTEND(&app_frames->stacks, (size_t)tables->stacks.last + 1);
    for (rbl_function_id id = 1; done && id < functions; id++) {
        app_frames->origins.items[id] = rbl_code_origin_of(tables, id);
        methods.items[id] = rbl_is_method(tables, id);
    }
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        rbl_function_id function = rbl_stack_function(tables, id);
        rbl_app_location where = app_frames->stacks.items[stack->parent];
        if (app_frames->origins.items[function].kind == RBL_CODE_ORIGIN_APP) where.app = stack->frame;
        if (methods.items[function]) where.method = stack->frame;
        app_frames->stacks.items[id] = where;
    }
    RBL_VEC_FREE(&methods);
    return done;
}

void rbl_app_frames_free(rbl_app_frames *app_frames) {
    RBL_VEC_FREE(&app_frames->origins);
    RBL_VEC_FREE(&app_frames->stacks);
}

void rbl_weight_map_add(rbl_weight_map *map, uint64_t key, int64_t weight) {
    rbl_keyed_weight *sum = RBL_VEC_FIND_OR_ADD(&map->sums, &map->index, key, (rbl_keyed_weight){.key = key});
    if (sum) sum->weight += weight;
    map->failed |= !sum;
}

rbl_keyed_weight rbl_weight_map_take_max(rbl_weight_map *map) {
    rbl_keyed_weight best = {0};
    for (size_t i = 0; i < map->sums.len; i++) {
        if (map->sums.items[i].weight > best.weight) best = map->sums.items[i];
    }
    rbl_map_free(&map->index);
    RBL_VEC_FREE(&map->sums);
    return best;
}
