#include "analysis/ruby_methods.h"

#include "base/text.h"
#include "profile/generated_names.h"

/* Methods go first, so that a block finds its method if that was sampled. */
static bool find_methods(rbl_ruby_methods *methods) {
    const rbl_tables *tables = methods->tables;
    rbl_strings names = {0};
    rbl_map known = {0};
    bool done = RBL_VEC_EXTEND(&methods->method_of, (size_t)tables->functions.last + 1);
    for (int blocks = 0; blocks < 2; blocks++) {
        for (rbl_function_id id = 1; done && id <= tables->functions.last; id++) {
            rbl_text name = rbl_enclosing_name(rbl_name_of(tables, id));
            if ((name.len < rbl_name_of(tables, id).len) != blocks || !rbl_is_ruby_method(tables, id)) continue;
            uint64_t key = rbl_pair(rbl_strings_intern(&names, name), rbl_function_at(tables, id)->file);
            rbl_function_id method = blocks && !rbl_text_starts(name, "<") ? rbl_map_get(&known, key) : 0;
            methods->method_of.items[id] = method ? method : id;
            done = !names.failed && (method || rbl_map_put(&known, key, id));
        }
    }
    rbl_strings_free(&names);
    rbl_map_free(&known);
    return done;
}

static void find_owners(rbl_ruby_methods *methods) {
    const rbl_tables *tables = methods->tables;
    for (rbl_stack_id id = 1; id <= tables->stacks.last; id++) {
        rbl_ruby_stack stack = methods->stacks.items[rbl_stack_at(tables, id)->parent];
        rbl_function_id function = rbl_stack_function(tables, id);
        const rbl_function *about = rbl_function_at(tables, function);
        bool core = about->kind == RBL_KIND_CFUNC || (about->kind == RBL_KIND_RUBY && about->file);
        stack.depth++;
        stack.in_gc |= about->kind == RBL_KIND_GC;
        if (methods->method_of.items[function]) {
            stack = (rbl_ruby_stack){.owner = id, .depth = stack.depth};
        } else if (core && (!stack.callee || rbl_text_is(rbl_name_of(tables, stack.callee), "Class#new"))) {
            stack.callee = function;
        }
        methods->stacks.items[id] = stack;
    }
}

/* Walks the tree depth first, using up `child` as its list of what is left to visit. */
static bool find_outermost(rbl_ruby_methods *methods) {
    const rbl_tables *tables = methods->tables;
    struct {
        rbl_stack_id child, sibling;
    } *links = calloc(methods->stacks.len, sizeof *links);
    uint32_t *open = calloc(methods->method_of.len, sizeof *open);
    bool ready = links && open;
    for (rbl_stack_id id = tables->stacks.last; ready && id > 0; id--) {
        links[id].sibling = links[rbl_stack_at(tables, id)->parent].child;
        links[rbl_stack_at(tables, id)->parent].child = id;
    }
    for (rbl_stack_id at = 0; ready && (at || links[0].child);) {
        rbl_stack_id child = links[at].child;
        rbl_function_id method = rbl_method_at(methods, child ? child : at);
        if (child) {
            links[at].child = links[child].sibling;
            methods->stacks.items[child].outermost = open[method]++ == 0 && method;
        } else {
            open[method]--;
        }
        at = child ? child : rbl_stack_at(tables, at)->parent;
    }
    free(links);
    free(open);
    return ready;
}

bool rbl_ruby_methods_find(rbl_ruby_methods *methods, const rbl_tables *tables) {
    methods->tables = tables;
    if (!find_methods(methods) || !RBL_VEC_EXTEND(&methods->stacks, (size_t)tables->stacks.last + 1)) return false;
    find_owners(methods);
    return find_outermost(methods);
}

void rbl_ruby_methods_free(rbl_ruby_methods *methods) {
    RBL_VEC_FREE(&methods->method_of);
    RBL_VEC_FREE(&methods->stacks);
}

bool rbl_weigh_methods(const rbl_ruby_methods *methods, const rbl_stack_weights *weights, rbl_method_weights *sums) {
    int64_t *below = calloc(methods->stacks.len, sizeof *below);
    sums->len = 0;
    bool ready = below && RBL_VEC_EXTEND(sums, methods->method_of.len);
    for (rbl_stack_id id = methods->tables->stacks.last; ready && id > 0; id--) {
        const rbl_ruby_stack *stack = &methods->stacks.items[id];
        int64_t total = below[id] + weights->items[id];
        if (total == 0) continue;
        below[rbl_stack_at(methods->tables, id)->parent] += total;
        if (!stack->owner) continue;
        rbl_method_weight *sum = &sums->items[rbl_method_at(methods, stack->owner)];
        sum->own += weights->items[id];
        if (stack->outermost) sum->total += total;
        if (stack->outermost && stack->depth > sum->depth) sum->depth = stack->depth;
    }
    free(below);
    return ready;
}

void rbl_hottest_methods(const rbl_method_weights *sums, rbl_function_id *top, size_t count) {
    memset(top, 0, count * sizeof *top);
    for (rbl_function_id id = 1; id < sums->len; id++) {
        size_t at = count;
        while (at > 0 && sums->items[id].own > sums->items[top[at - 1]].own) at--;
        if (at == count) continue;
        memmove(top + at + 1, top + at, (count - at - 1) * sizeof *top);
        top[at] = id;
    }
}
