#include "vm/resolver.h"

#include "vm/names.h"

enum { FUNCTION_SLOTS = 1 << 12, FRAME_SLOTS = 1 << 13 };

/* An entry's id has these beside it. */
enum { HIDDEN = 1 << 30, HANDLER = 1 << 29 };

/* Both caches map directly: a collision only costs a second naming. */
typedef struct {
    rbl_addr code, method;
    uint32_t era; /* the entry holds while this is one of the resolver's two */
    uint32_t value;
} entry;

struct rbl_resolver {
    const rbl_vm *vm;
    rbl_tables *tables;
    rbl_frame_filter *hidden;
    uint32_t young_era, old_era; /* even and odd */
    rbl_vm_function scratch;
    entry functions[FUNCTION_SLOTS];
    entry frames[FRAME_SLOTS];
};

rbl_resolver *rbl_resolver_new(const rbl_vm *vm, rbl_tables *tables, rbl_frame_filter *hidden) {
    rbl_resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver) return NULL;
    resolver->vm = vm;
    resolver->tables = tables;
    resolver->hidden = hidden;
    resolver->young_era = 2;
    resolver->old_era = 1;
    return resolver;
}

void rbl_resolver_free(rbl_resolver *resolver) {
    if (!resolver) return;
    rbl_buf_free(&resolver->scratch.name);
    rbl_buf_free(&resolver->scratch.path);
    free(resolver);
}

void rbl_resolver_forget(rbl_resolver *resolver, bool all) {
    resolver->young_era += 2;
    if (all) resolver->old_era += 2;
}

static entry *slot_for(entry *slots, size_t count, rbl_addr code, rbl_addr method) {
    return &slots[rbl_mix(code + (method << 1)) & (count - 1)];
}

static bool holds(const rbl_resolver *resolver, const entry *slot, rbl_addr code, rbl_addr method) {
    return slot->code == code && slot->method == method &&
           (slot->era == resolver->old_era || slot->era == resolver->young_era);
}

static uint32_t name_function(rbl_resolver *resolver, const rbl_vm_frame *frame) {
    rbl_vm_function *found = &resolver->scratch;
    if (!rbl_vm_describe(resolver->vm, frame, found)) return 0;
    rbl_text name = rbl_buf_text(&found->name);
    rbl_text path = rbl_buf_text(&found->path);
    if (resolver->hidden && resolver->hidden(name, path)) return HIDDEN;
    if (found->handler) return HANDLER;

    rbl_function function = {.name = rbl_intern_string(resolver->tables, name),
                             .file = rbl_intern_string(resolver->tables, path),
                             .line = found->first_line,
                             .kind = frame->iseq ? RBL_KIND_RUBY : RBL_KIND_CFUNC};
    return rbl_intern_function(resolver->tables, function);
}

static const entry *find_function(rbl_resolver *resolver, const rbl_vm_frame *frame) {
    entry *slot = slot_for(resolver->functions, FUNCTION_SLOTS, frame->iseq, frame->method);
    if (holds(resolver, slot, frame->iseq, frame->method)) return slot;
    uint32_t value = name_function(resolver, frame);
    if (!value) return NULL;
    uint32_t era = rbl_vm_frame_is_old(resolver->vm, frame) ? resolver->old_era : resolver->young_era;
    *slot = (entry){frame->iseq, frame->method, era, value};
    return slot;
}

/* A pc lies within one iseq, so it alone names the code; a frame without one goes by its iseq. */
static uint32_t find_frame(rbl_resolver *resolver, const rbl_vm_frame *frame) {
    rbl_addr code = frame->pc ? frame->pc : frame->iseq;
    entry *slot = slot_for(resolver->frames, FRAME_SLOTS, code, frame->method);
    if (holds(resolver, slot, code, frame->method)) return slot->value;

    const entry *function = find_function(resolver, frame);
    if (!function) return 0;
    uint32_t value = function->value;
    int32_t line = rbl_vm_line(resolver->vm, frame);
    if (!(value & (HIDDEN | HANDLER))) value = rbl_intern_frame(resolver->tables, (rbl_frame){value, line, 0, 0, 0});
    if (value && (line || !frame->pc)) *slot = (entry){code, frame->method, function->era, value};
    return value;
}

bool rbl_resolver_push(rbl_resolver *resolver, const rbl_vm_frame *frame, rbl_stack_id *stack) {
    rbl_tables *tables = resolver->tables;
    uint32_t value = HIDDEN;
    if (frame->iseq || frame->method) {
        value = find_frame(resolver, frame);
    } else if (frame->pc == RBL_PC_TRUNCATED) {
        value = rbl_intern_named_frame(tables, RBL_NAME_TRUNCATED, RBL_KIND_RUBY);
    }
    if (value & HIDDEN) return true;

    rbl_stack_id parent = *stack;
    if (value & HANDLER) {
        /* The clause is part of the function below it, and gives it its line. */
        rbl_function_id function = parent ? rbl_stack_function(tables, parent) : 0;
        if (!function || !rbl_function_at(tables, function)->file) return true;
        value = rbl_intern_frame(tables, (rbl_frame){.function = function, .line = rbl_vm_line(resolver->vm, frame)});
        parent = rbl_stack_at(tables, parent)->parent;
    }
    *stack = rbl_intern_stack(tables, parent, value);
    return *stack != 0;
}
