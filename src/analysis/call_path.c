#include "analysis/call_path.h"

#include "base/text.h"
#include "profile/generated_names.h"

static const char *const ITERATORS[] = {
    "all?",     "any?",     "collect", "count", "detect", "downto",  "filter", "filter_map", "find",  "find_all",
    "flat_map", "group_by", "inject",  "loop",  "map",    "map!",    "max_by", "min_by",     "none?", "partition",
    "reduce",   "reject",   "select",  "sort",  "sort!",  "sort_by", "step",   "sum",        "times", "upto",
};

rbl_text rbl_name_without_class(rbl_text name) {
    size_t start = name.len;
    while (start > 0 && name.bytes[start - 1] != '#' && name.bytes[start - 1] != '.') start--;
    return rbl_text_after(name, start);
}

rbl_function_id rbl_yielding_method(const rbl_ruby_methods *methods, rbl_stack_id stack) {
    rbl_text name = rbl_name_of(methods->tables, rbl_stack_function(methods->tables, stack));
    if (!rbl_text_starts(name, "block ")) return 0;
    return methods->stacks.items[rbl_stack_at(methods->tables, stack)->parent].callee;
}

bool rbl_is_iterated(const rbl_ruby_methods *methods, rbl_stack_id stack) {
    rbl_function_id caller = rbl_yielding_method(methods, stack);
    rbl_text name = caller ? rbl_name_without_class(rbl_name_of(methods->tables, caller)) : rbl_text_of("");
    return rbl_text_starts(name, "each") ||
           rbl_text_index(name, ITERATORS, RBL_COUNT(ITERATORS)) < RBL_COUNT(ITERATORS);
}

bool rbl_is_in_loop(const rbl_ruby_methods *methods, const rbl_app_frames *app_frames, rbl_stack_id stack) {
    for (bool reached = false; stack; stack = rbl_ruby_caller(methods, stack)) {
        bool in_app = app_frames->origins.items[rbl_stack_function(methods->tables, stack)].kind == RBL_CODE_ORIGIN_APP;
        if (reached && !in_app) return false;
        if (rbl_is_iterated(methods, stack)) return true;
        reached = in_app;
    }
    return false;
}

/* A file's top level and its blocks count as one method here. */
static uint64_t key_of(const rbl_ruby_methods *methods, rbl_stack_id stack) {
    rbl_function_id method = rbl_method_at(methods, stack);
    bool top = rbl_name_is_of_file(rbl_name_of(methods->tables, method));
    return rbl_pair(top, top ? rbl_function_at(methods->tables, method)->file : method);
}

bool rbl_call_path_of(const rbl_ruby_methods *methods, rbl_stack_id stack, rbl_call_path *path) {
    rbl_map positions = {0};
    bool done = true;
    bool skipped = false;
    for (rbl_stack_id at = methods->stacks.items[stack].owner; done && at; at = rbl_ruby_caller(methods, at)) {
        rbl_text name = rbl_name_of(methods->tables, rbl_stack_function(methods->tables, at));
        if (path->len > 0 && rbl_is_require(name)) continue;
        bool in_block = rbl_enclosing_name(name).len < name.len;
        uint64_t key = key_of(methods, at);
        size_t seen = rbl_map_get(&positions, key);
        if (!seen || seen > path->len || key_of(methods, path->items[seen - 1].stack) != key) {
            done = RBL_VEC_PUSH(path, ((rbl_path_step){at, rbl_is_iterated(methods, at), skipped, in_block})) &&
                   rbl_map_put(&positions, key, (uint32_t)path->len);
        } else if (path->items[seen - 1].in_block) {
            path->items[seen - 1].in_block = in_block;
            path->len = seen;
        }
        skipped = done && key_of(methods, path->items[path->len - 1].stack) != key;
    }
    rbl_map_free(&positions);
    return done;
}
