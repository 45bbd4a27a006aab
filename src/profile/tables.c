#include "profile/tables.h"

#include "base/text.h"

const char *rbl_kind_name(rbl_kind kind) {
    static const char *const names[RBL_KINDS] = {"ruby", "cfunc", "native", "gc", "syscall"};
    return names[kind];
}

rbl_string_id rbl_intern_string(rbl_tables *tables, rbl_text text) {
    rbl_string_id id = tables->failed ? 0 : rbl_strings_intern(&tables->strings, text);
    tables->failed |= tables->strings.failed;
    return id;
}

static uint32_t intern(rbl_tables *tables, rbl_pool *pool, const void *record, size_t size) {
    uint32_t id = tables->failed ? 0 : rbl_pool_intern(pool, record, size);
    tables->failed = id == 0;
    return id;
}

rbl_mapping_id rbl_intern_mapping(rbl_tables *tables, rbl_mapping mapping) {
    return intern(tables, &tables->mappings, &mapping, sizeof mapping);
}

rbl_function_id rbl_intern_function(rbl_tables *tables, rbl_function function) {
    return intern(tables, &tables->functions, &function, sizeof function);
}

rbl_frame_id rbl_intern_frame(rbl_tables *tables, rbl_frame frame) {
    return frame.function ? intern(tables, &tables->frames, &frame, sizeof frame) : 0;
}

rbl_stack_id rbl_intern_stack(rbl_tables *tables, rbl_stack_id parent, rbl_frame_id frame) {
    /* Stacks are mostly interned frame by frame, so the id after the parent's is often the one. */
    const rbl_stack *next = parent < tables->stacks.last ? rbl_stack_at(tables, parent + 1) : NULL;
    if (next && next->parent == parent && next->frame == frame) return parent + 1;
    rbl_stack stack = {parent, frame};
    return frame ? intern(tables, &tables->stacks, &stack, sizeof stack) : 0;
}

rbl_labels_id rbl_intern_label(rbl_tables *tables, rbl_labels_id rest, rbl_string_id key, rbl_string_id value) {
    rbl_label label = {.rest = rest, .key = key, .value = value};
    return intern(tables, &tables->labels, &label, sizeof label);
}

rbl_frame_id rbl_intern_named_frame(rbl_tables *tables, const char *name, rbl_kind kind) {
    rbl_function function = {.name = rbl_intern_string(tables, rbl_text_of(name)), .kind = kind};
    return rbl_intern_frame(tables, (rbl_frame){.function = rbl_intern_function(tables, function)});
}

static rbl_string_id copy_string(rbl_tables *to, const rbl_tables *from, rbl_string_id id) {
    return rbl_intern_string(to, rbl_string_at(from, id));
}

static rbl_frame_id copy_frame(rbl_tables *to, const rbl_tables *from, rbl_frame_id id) {
    rbl_frame frame = *rbl_frame_at(from, id);
    rbl_function function = *rbl_function_at(from, frame.function);
    function.name = copy_string(to, from, function.name);
    function.file = copy_string(to, from, function.file);
    frame.function = rbl_intern_function(to, function);
    if (frame.mapping) {
        rbl_mapping mapping = *rbl_mapping_at(from, frame.mapping);
        mapping.path = copy_string(to, from, mapping.path);
        mapping.build_id = copy_string(to, from, mapping.build_id);
        frame.mapping = rbl_intern_mapping(to, mapping);
    }
    return rbl_intern_frame(to, frame);
}

rbl_stack_id rbl_tables_copy_stack(rbl_tables *to, const rbl_tables *from, rbl_stack_id id) {
    rbl_ids frames = {0};
    for (; id; id = rbl_stack_at(from, id)->parent) {
        if (!RBL_VEC_PUSH(&frames, rbl_stack_at(from, id)->frame)) to->failed = true;
    }
    while (frames.len > 0) id = rbl_intern_stack(to, id, copy_frame(to, from, frames.items[--frames.len]));
    RBL_VEC_FREE(&frames);
    return id;
}

size_t rbl_tables_size(const rbl_tables *tables) {
    return tables->strings.bytes.len + tables->mappings.records.len + tables->functions.records.len +
           tables->frames.records.len + tables->stacks.records.len + tables->labels.records.len;
}

void rbl_tables_free(rbl_tables *tables) {
    rbl_strings_free(&tables->strings);
    rbl_pool_free(&tables->mappings);
    rbl_pool_free(&tables->functions);
    rbl_pool_free(&tables->frames);
    rbl_pool_free(&tables->stacks);
    rbl_pool_free(&tables->labels);
    rbl_map_free(&tables->gem_of_file);
}
