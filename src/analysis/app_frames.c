#include "analysis/app_frames.h"

#include "base/text.h"

static bool is_method(const rbl_tables *tables, rbl_function_id id) {
    const rbl_function *function = rbl_function_at(tables, id);
    if (function->kind != RBL_KIND_RUBY) return function->kind == RBL_KIND_CFUNC;
    return function->file || !rbl_text_starts(rbl_string_at(tables, function->name), "(");
}

bool rbl_is_ruby_method(const rbl_tables *tables, rbl_function_id function) {
    const rbl_function *about = rbl_function_at(tables, function);
    return about->kind == RBL_KIND_RUBY && is_method(tables, function) &&
           !rbl_text_starts(rbl_string_at(tables, about->file), "<internal:");
}

bool rbl_app_frames_find(rbl_app_frames *places, const rbl_tables *tables) {
    RBL_VEC(bool) methods = {0};
    size_t functions = (size_t)tables->functions.last + 1;
    bool done = RBL_VEC_EXTEND(&methods, functions) && RBL_VEC_EXTEND(&places->parties, functions) &&
                RBL_VEC_EXTEND(&places->stacks, (size_t)tables->stacks.last + 1);
    for (rbl_function_id id = 1; done && id < functions; id++) {
        places->parties.items[id] = rbl_code_origin_of(tables, id);
        methods.items[id] = is_method(tables, id);
    }
    for (rbl_stack_id id = 1; done && id <= tables->stacks.last; id++) {
        const rbl_stack *stack = rbl_stack_at(tables, id);
        rbl_function_id function = rbl_stack_function(tables, id);
        rbl_app_location where = places->stacks.items[stack->parent];
        if (places->parties.items[function].kind == RBL_CODE_ORIGIN_APP) where.app = stack->frame;
        if (methods.items[function]) where.method = stack->frame;
        places->stacks.items[id] = where;
    }
    RBL_VEC_FREE(&methods);
    return done;
}

void rbl_app_frames_free(rbl_app_frames *places) {
    RBL_VEC_FREE(&places->parties);
    RBL_VEC_FREE(&places->stacks);
}

void rbl_ballot_add(rbl_ballot *ballot, uint64_t key, int64_t weight) {
    rbl_vote *sum = RBL_VEC_FIND_OR_ADD(&ballot->votes, &ballot->index, key, (rbl_vote){.key = key});
    if (sum) sum->weight += weight;
    ballot->failed |= !sum;
}

rbl_vote rbl_ballot_close(rbl_ballot *ballot) {
    rbl_vote best = {0};
    for (size_t i = 0; i < ballot->votes.len; i++) {
        if (ballot->votes.items[i].weight > best.weight) best = ballot->votes.items[i];
    }
    rbl_map_free(&ballot->index);
    RBL_VEC_FREE(&ballot->votes);
    return best;
}
