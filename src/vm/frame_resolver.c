#include "vm/frame_resolver.h"

#include "base/os.h"
#include "profile/code_origin.h"
#include "vm/frame_names.h"

enum { FUNCTION_SLOTS = 1 << 12, FRAME_SLOTS = 1 << 13 };

/* Flags that share an entry's `value` with its id. */
enum { HIDDEN = 1 << 30, HANDLER = 1 << 29, BUILTIN = 1 << 28 };

/* Both caches are direct-mapped: a collision only costs naming a frame again. */
typedef struct {
    rbl_addr code, method;
    uint32_t era; /* the entry is valid while this equals `young_era` or `old_era` */
    uint32_t value;
    rbl_stack_id parent, stack; /* where the frame was last pushed, which is likely where it is pushed next */
} entry;

struct rbl_resolver {
    entry functions[FUNCTION_SLOTS];
    entry frames[FRAME_SLOTS];
    const rbl_vm *vm;
    rbl_tables *tables;
    rbl_frame_filter *hidden;
    uint32_t young_era, old_era; /* even and odd */
    rbl_vm_function scratch;
};

rbl_resolver *rbl_resolver_new(const rbl_vm *vm, rbl_tables *tables, rbl_frame_filter *hidden) {
    rbl_resolver *resolver = rbl_os_pages(sizeof *resolver);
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
    rbl_os_pages_free(resolver, sizeof *resolver);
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
    rbl_function_id id = rbl_intern_function(resolver->tables, function);
    return id && resolver->hidden && rbl_is_builtin_path(path) ? id | BUILTIN : id;
}

static const entry *find_function(rbl_resolver *resolver, const rbl_vm_frame *frame) {
    entry *slot = slot_for(resolver->functions, FUNCTION_SLOTS, frame->iseq, frame->method);
    if (holds(resolver, slot, frame->iseq, frame->method)) return slot;
    uint32_t value = name_function(resolver, frame);
    if (!value) return NULL;
    uint32_t era = rbl_vm_frame_is_old(resolver->vm, frame) ? resolver->old_era : resolver->young_era;
    *slot = (entry){frame->iseq, frame->method, era, value, 0, 0};
    return slot;
}

/* A pc lies within one iseq, so it alone names the code; a frame without a pc is keyed by its iseq. */
static rbl_addr code_of(const rbl_vm_frame *frame) {
    return frame->pc ? frame->pc : frame->iseq;
}

static entry *frame_slot(rbl_resolver *resolver, const rbl_vm_frame *frame) {
    return slot_for(resolver->frames, FRAME_SLOTS, code_of(frame), frame->method);
}

static int32_t certain_line(const rbl_vm *vm, const rbl_vm_frame *frame, int32_t line) {
    return line && frame->pc & RBL_PC_RUNNING && rbl_vm_may_have_jumped(vm, frame, line) ? 0 : line;
}

static bool name_frame(rbl_resolver *resolver, const rbl_vm_frame *frame, entry *slot) {
    const entry *function = find_function(resolver, frame);
    if (!function) return false;
    uint32_t value = function->value;
    int32_t line = rbl_vm_line(resolver->vm, frame);
    if (!(value & (HIDDEN | HANDLER))) {
        rbl_frame named = {.function = value & ~BUILTIN, .line = certain_line(resolver->vm, frame, line)};
        rbl_frame_id id = rbl_intern_frame(resolver->tables, named);
        value = id ? id | (value & BUILTIN) : 0;
    }
    /* A pc outside its code may be another iseq's, so such an entry is used once and not cached. */
    *slot = (entry){code_of(frame), frame->method, value && (line || !frame->pc) ? function->era : 0, value, 0, 0};
    return value != 0;
}

void rbl_resolver_warm(rbl_resolver *resolver, const rbl_vm_frame **frames, size_t count) {
    for (size_t i = 0; i < count; i++) __builtin_prefetch(frame_slot(resolver, frames[i]));
    size_t unknown = 0;
    for (size_t i = 0; i < count; i++) {
        const rbl_vm_frame *frame = frames[i];
        if (holds(resolver, frame_slot(resolver, frame), code_of(frame), frame->method)) continue;
        __builtin_prefetch(slot_for(resolver->functions, FUNCTION_SLOTS, frame->iseq, frame->method));
        frames[unknown++] = frame;
    }
    for (int step = 0; step < RBL_PREFETCH_STEPS; step++) {
        for (size_t i = 0; i < unknown; i++) {
            const rbl_vm_frame *frame = frames[i];
            const entry *function = slot_for(resolver->functions, FUNCTION_SLOTS, frame->iseq, frame->method);
            rbl_vm_prefetch(resolver->vm, frame, step,
                            step > 0 && !holds(resolver, function, frame->iseq, frame->method));
        }
    }
}

/* A rescue or ensure clause is merged into its caller's frame, which takes the clause's line. */
static rbl_stack_id enter_clause(rbl_resolver *resolver, const rbl_vm_frame *frame, rbl_stack_id parent) {
    rbl_tables *tables = resolver->tables;
    rbl_function_id function = rbl_stack_function(tables, parent);
    if (!rbl_function_at(tables, function)->file) return parent;
    rbl_frame clause = {.function = function,
                        .line = certain_line(resolver->vm, frame, rbl_vm_line(resolver->vm, frame))};
    return rbl_intern_stack(tables, rbl_stack_at(tables, parent)->parent, rbl_intern_frame(tables, clause));
}

static inline bool push(rbl_resolver *resolver, const rbl_vm_frame *frame, rbl_resolved *at) {
    rbl_tables *tables = resolver->tables;
    if (!frame->iseq && !frame->method) {
        if (frame->pc != RBL_PC_TRUNCATED) return true;
        at->stack =
            rbl_intern_stack(tables, at->stack, rbl_intern_named_frame(tables, RBL_NAME_TRUNCATED, RBL_KIND_RUBY));
        return at->stack != 0;
    }
    entry *slot = frame_slot(resolver, frame);
    if (!holds(resolver, slot, code_of(frame), frame->method) && !name_frame(resolver, frame, slot)) return false;
    /* The C and built-in methods that a hidden Ruby method calls are hidden too. */
    if (frame->iseq && !(slot->value & BUILTIN)) at->hiding = slot->value & HIDDEN;
    if (at->hiding || slot->value & HIDDEN || (slot->value & HANDLER && !at->stack)) return true;

    if (!slot->stack || slot->parent != at->stack) {
        slot->parent = at->stack;
        slot->stack = slot->value & HANDLER ? enter_clause(resolver, frame, at->stack)
                                            : rbl_intern_stack(tables, at->stack, slot->value & ~BUILTIN);
    }
    at->stack = slot->stack;
    return at->stack != 0;
}

bool rbl_resolver_push(rbl_resolver *resolver, const rbl_vm_frame *frames, size_t count, rbl_resolved *at,
                       rbl_resolved *stacks) {
    rbl_resolved top = *at;
    for (size_t i = 0; i < count; i++) {
        if (!push(resolver, &frames[i], &top)) return false;
        stacks[i] = top;
    }
    *at = top;
    return true;
}
