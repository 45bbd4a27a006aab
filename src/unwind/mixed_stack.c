#include "unwind/mixed_stack.h"

/* Native frames are numbered from the root here. */
typedef struct {
    rbl_pc_cache *cache;
    const rbl_mixed_stack_input *input;
    size_t depth;
    rbl_addr executor; /* the address of rb_vm_exec, for a Ruby that has no symbol for it */
    size_t next;       /* the first native frame that has not been passed */
    size_t unclaimed;  /* the first native frame that may be a C method's function */
    bool rooted;       /* some Ruby frame has been passed */
    rbl_stack_id stack;
} merger;

static rbl_pc_entry *entry_at(const merger *state, size_t index) {
    return &state->cache->all.items[state->input->trace->pcs.items[state->depth - 1 - index]];
}

static bool is_rubys(const rbl_pc_entry *entry) {
    rbl_code code = entry->region->code;
    return code == RBL_CODE_RUBY || code == RBL_CODE_JIT || code == RBL_CODE_OWN;
}

static bool is_executor(const merger *state, const rbl_pc_entry *entry) {
    return entry->executes && (entry->symbol || entry->function == state->executor);
}

static size_t next_executor(const merger *state, size_t from) {
    while (from < state->depth && !is_executor(state, entry_at(state, from))) from++;
    return from;
}

static bool starts_thread(const merger *state, const rbl_pc_entry *entry) {
    return !state->rooted && (entry->region->code == RBL_CODE_SYSTEM || entry->region->code == RBL_CODE_PROGRAM);
}

/* Pushes the native frames before `end`. Interpreter frames are left out: between Ruby frames they only dispatch the
 * call. */
static void pass_until(merger *state, size_t end) {
    for (; state->next < end; state->next++) {
        rbl_pc_entry *entry = entry_at(state, state->next);
        if (entry->region->code == RBL_CODE_OWN) continue;
        if (state->input->unfolded || !(is_rubys(entry) || starts_thread(state, entry))) {
            state->stack = rbl_pc_cache_push(state->cache, entry, state->stack);
        }
    }
}

/* The index of the first interpreter frame after the next run of library frames; `end` if there is none. */
static size_t after_library(const merger *state, size_t from, size_t end) {
    while (from < end && is_rubys(entry_at(state, from))) from++;
    while (from < end && !is_rubys(entry_at(state, from))) from++;
    return from;
}

/* Advances to the native frame of a C method's function. If a tail call removed that frame, the method is placed after
 * the library code that called it, if any did. */
static void reach_function(merger *state, rbl_addr function, rbl_addr caller) {
    size_t end = next_executor(state, state->next);
    for (size_t i = state->unclaimed > state->next ? state->unclaimed : state->next; i < end; i++) {
        if (entry_at(state, i)->function != function) continue;
        pass_until(state, i);
        state->unclaimed = i + 1;
        return;
    }
    const rbl_mapped_region *region = caller ? rbl_mappings_find(&state->cache->mappings, caller) : NULL;
    if (region && region->code == RBL_CODE_OTHER) pass_until(state, after_library(state, state->next, end));
}

/* A rescue clause changes the line of the frame below it. */
static void push_control(merger *state, rbl_stack_id before, rbl_stack_id after) {
    rbl_tables *tables = state->cache->tables;
    if (after == before) return;
    state->rooted = true;
    if (state->stack == before) {
        state->stack = after;
        return;
    }
    rbl_stack added = *rbl_stack_at(tables, after);
    if (added.parent != before && state->stack) state->stack = rbl_stack_at(tables, state->stack)->parent;
    state->stack = rbl_intern_stack(tables, state->stack, added.frame);
}

static void pass_controls(merger *state) {
    const rbl_vm_entry *entries = state->input->entries;
    const rbl_resolved *stacks = state->input->stacks;
    for (size_t i = 0; i < state->input->depth; i++) {
        if (entries[i].executes)
            pass_until(state, (size_t)rbl_min((int64_t)next_executor(state, state->next) + 1, (int64_t)state->depth));
        if (entries[i].function) reach_function(state, entries[i].function, i ? entries[i - 1].function : 0);
        push_control(state, i ? stacks[i - 1].stack : 0, stacks[i].stack);
    }
}

/* The first native frame of the GC. Without symbols only the innermost frame is sure to be within the GC. */
static size_t start_of_gc(const merger *state, size_t end) {
    size_t start = state->next;
    while (start + 1 < end && !entry_at(state, start)->collects) start++;
    return start;
}

static void push_named(merger *state, const char *name, rbl_kind kind) {
    rbl_tables *tables = state->cache->tables;
    if (name) state->stack = rbl_intern_stack(tables, state->stack, rbl_intern_named_frame(tables, name, kind));
}

/* The profiler's own frames are left out, with their callees. So are the calls that a thread made on its way to a
 * safe point: only a C method that was already running has frames of its own. */
static size_t end_of_leaf(const merger *state) {
    const rbl_mixed_stack_input *input = state->input;
    size_t end = state->next;
    if (input->outer && input->depth && !input->entries[input->depth - 1].function) return end;
    size_t last = input->outer ? next_executor(state, end) : state->depth;
    while (end < last && entry_at(state, end)->region->code != RBL_CODE_OWN) end++;
    while (input->outer && end > state->next && is_rubys(entry_at(state, end - 1))) end--;
    return end;
}

/* Pushes the native frames above the last Ruby frame. Interpreter frames are shown here if they have a symbol, or are
 * known to be within the C method. */
static void pass_leaf(merger *state) {
    const rbl_mixed_stack_input *input = state->input;
    size_t end = end_of_leaf(state);
    size_t collection = input->collecting ? start_of_gc(state, end) : SIZE_MAX;
    for (bool working = state->unclaimed > state->next;; state->next++) {
        if (state->next == collection) {
            push_named(state, RBL_NAME_GC, RBL_KIND_GC);
            push_named(state, input->phase, RBL_KIND_GC);
            working = true;
        }
        if (state->next == end) return;
        rbl_pc_entry *entry = entry_at(state, state->next);
        bool hidden = entry->plumbing || entry->region->code == RBL_CODE_JIT ||
                      (!working && (starts_thread(state, entry) || (is_rubys(entry) && !entry->symbol)));
        if (!hidden || input->unfolded) state->stack = rbl_pc_cache_push(state->cache, entry, state->stack);
        working |= !hidden;
    }
}

/* Whether the native rb_vm_exec frames match the control frames that were entered through rb_vm_exec. The counts differ
 * by one while a frame is between its push and rb_vm_exec, or between its pop and the return. A thread that kept
 * running to a safe point may have any number of extra ones. */
static bool can_pair(const merger *state) {
    const rbl_mixed_stack_input *input = state->input;
    int64_t excess = 0;
    for (size_t i = 0; i < state->depth; i++) excess += is_executor(state, entry_at(state, i));
    bool any = excess > 0;
    for (size_t i = 0; i < input->depth; i++) excess -= input->entries[i].executes;
    return state->depth > 0 && input->trace->whole && input->depth < RBL_MAX_FRAMES && (excess <= 1 || input->outer) &&
           excess >= -(int64_t)any;
}

/* For stacks that do not match: keeps the Ruby frames and the innermost native ones. Native frames that called the
 * interpreter may belong under any Ruby frame, so they are left out. */
static void skip_to_leaf(merger *state) {
    state->stack = state->input->depth ? state->input->stacks[state->input->depth - 1].stack : 0;
    for (size_t i = 0; state->stack && i < state->depth; i++) {
        if (is_executor(state, entry_at(state, i)) ||
            (i > 0 && is_rubys(entry_at(state, i)) && !is_rubys(entry_at(state, i - 1))))
            state->next = i;
    }
    /* A complete native stack with no rb_vm_exec is not this thread's, but that of a scheduler that parked the
     * thread. */
    if (state->stack && state->depth && state->input->trace->whole && next_executor(state, 0) == state->depth)
        state->next = state->depth;
    push_named(state, RBL_NAME_TRUNCATED, RBL_KIND_RUBY);
    state->rooted = true;
}

rbl_stack_id rbl_mixed_stack_build(rbl_pc_cache *cache, const rbl_mixed_stack_input *input) {
    const rbl_trace *trace = input->trace;
    merger state = {.cache = cache, .input = input, .depth = trace && trace->era == cache->era ? trace->pcs.len : 0};
    for (size_t i = state.depth; i-- > 0;) {
        if (entry_at(&state, i)->executes) state.executor = entry_at(&state, i)->function;
    }
    if (can_pair(&state)) {
        pass_controls(&state);
    } else {
        skip_to_leaf(&state);
    }
    pass_leaf(&state);
    return cache->tables->failed ? 0 : state.stack;
}
