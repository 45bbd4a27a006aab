#include "unwind/mixed_stack.h"

/* Native frames are numbered from the root here. */
typedef struct {
    rbl_sites *sites;
    const rbl_merging *input;
    size_t depth;
    rbl_addr executor; /* where rb_vm_exec has no symbol */
    size_t next;       /* the first native frame that has not been passed */
    size_t unclaimed;  /* and the first that may be a C method's own */
    bool rooted;       /* some Ruby frame has been passed */
    rbl_stack_id stack;
} merger;

static rbl_site *site_at(const merger *it, size_t index) {
    return &it->sites->all.items[it->input->trace->sites.items[it->depth - 1 - index]];
}

static bool is_rubys(const rbl_site *site) {
    rbl_code code = site->region->code;
    return code == RBL_CODE_RUBY || code == RBL_CODE_JIT || code == RBL_CODE_OWN;
}

static bool is_executor(const merger *it, const rbl_site *site) {
    return site->executes && (site->symbol || site->function == it->executor);
}

static size_t next_executor(const merger *it, size_t from) {
    while (from < it->depth && !is_executor(it, site_at(it, from))) from++;
    return from;
}

static bool starts_thread(const merger *it, const rbl_site *site) {
    return !it->rooted && (site->region->code == RBL_CODE_SYSTEM || site->region->code == RBL_CODE_PROGRAM);
}

/* All that the interpreter does between two Ruby frames is to make the call. */
static void pass_until(merger *it, size_t end) {
    for (; it->next < end; it->next++) {
        rbl_site *site = site_at(it, it->next);
        if (site->region->code == RBL_CODE_OWN) continue;
        if (it->input->unfolded || !(is_rubys(site) || starts_thread(it, site))) {
            it->stack = rbl_sites_push(it->sites, site, it->stack);
        }
    }
}

/* The frame at which the interpreter next has control, after a library has had it; `end` if there is none. */
static size_t after_library(const merger *it, size_t from, size_t end) {
    while (from < end && is_rubys(site_at(it, from))) from++;
    while (from < end && !is_rubys(site_at(it, from))) from++;
    return from;
}

/* A tail call may have taken the function's own frame. It then comes after the library code that called it, if any did.
 */
static void reach_function(merger *it, rbl_addr function, rbl_addr caller) {
    size_t end = next_executor(it, it->next);
    for (size_t i = it->unclaimed > it->next ? it->unclaimed : it->next; i < end; i++) {
        if (site_at(it, i)->function != function) continue;
        pass_until(it, i);
        it->unclaimed = i + 1;
        return;
    }
    const rbl_region *region = caller ? rbl_regions_find(&it->sites->regions, caller) : NULL;
    if (region && region->code == RBL_CODE_OTHER) pass_until(it, after_library(it, it->next, end));
}

/* A rescue clause changes the line of the frame below it. */
static void push_control(merger *it, rbl_stack_id before, rbl_stack_id after) {
    rbl_tables *tables = it->sites->tables;
    if (after == before) return;
    it->rooted = true;
    if (it->stack == before) {
        it->stack = after;
        return;
    }
    rbl_stack added = *rbl_stack_at(tables, after);
    if (added.parent != before && it->stack) it->stack = rbl_stack_at(tables, it->stack)->parent;
    it->stack = rbl_intern_stack(tables, it->stack, added.frame);
}

static void pass_controls(merger *it) {
    const rbl_vm_entry *entries = it->input->entries;
    const rbl_resolved *stacks = it->input->stacks;
    for (size_t i = 0; i < it->input->depth; i++) {
        if (entries[i].executes)
            pass_until(it, (size_t)rbl_min((int64_t)next_executor(it, it->next) + 1, (int64_t)it->depth));
        if (entries[i].function) reach_function(it, entries[i].function, i ? entries[i - 1].function : 0);
        push_control(it, i ? stacks[i - 1].stack : 0, stacks[i].stack);
    }
}

/* Without symbols only the last frame is sure to be within it. */
static size_t start_of_collection(const merger *it, size_t end) {
    size_t start = it->next;
    while (start + 1 < end && !site_at(it, start)->collects) start++;
    return start;
}

static void push_named(merger *it, const char *name, rbl_kind kind) {
    rbl_tables *tables = it->sites->tables;
    if (name) it->stack = rbl_intern_stack(tables, it->stack, rbl_intern_named_frame(tables, name, kind));
}

/* The profiler's own work is left out, with all that it calls. */
static size_t end_of_leaf(const merger *it) {
    size_t end = it->next;
    while (end < it->depth && site_at(it, end)->region->code != RBL_CODE_OWN) end++;
    while (it->input->outer && end > it->next && is_rubys(site_at(it, end - 1))) end--;
    return end;
}

/* Here the interpreter's frames are its work, once they have a name or are known to be within the C method. */
static void pass_leaf(merger *it) {
    const rbl_merging *input = it->input;
    size_t end = end_of_leaf(it);
    size_t collection = input->collecting ? start_of_collection(it, end) : SIZE_MAX;
    for (bool working = it->unclaimed > it->next;; it->next++) {
        if (it->next == collection) {
            push_named(it, RBL_NAME_GC, RBL_KIND_GC);
            push_named(it, input->phase, RBL_KIND_GC);
            working = true;
        }
        if (it->next == end) return;
        rbl_site *site = site_at(it, it->next);
        bool hidden = site->plumbing || site->region->code == RBL_CODE_JIT ||
                      (!working && (starts_thread(it, site) || (is_rubys(site) && !site->symbol)));
        if (!hidden || input->unfolded) it->stack = rbl_sites_push(it->sites, site, it->stack);
        working |= !hidden;
    }
}

/* The counts differ by one while a frame is between its push and rb_vm_exec, or between its pop and the return. */
static bool can_pair(const merger *it) {
    const rbl_merging *input = it->input;
    int64_t excess = 0;
    for (size_t i = 0; i < it->depth; i++) excess += is_executor(it, site_at(it, i));
    bool any = excess > 0;
    for (size_t i = 0; i < input->depth; i++) excess -= input->entries[i].executes;
    return it->depth > 0 && input->trace->whole && input->depth < RBL_MAX_FRAMES && excess <= 1 &&
           excess >= -(int64_t)any;
}

/* Frames from which the interpreter was called may lie under any of the Ruby frames, so they are left out. */
static void skip_to_leaf(merger *it) {
    it->stack = it->input->depth ? it->input->stacks[it->input->depth - 1].stack : 0;
    for (size_t i = 0; it->stack && i < it->depth; i++) {
        if (is_executor(it, site_at(it, i)) || (i > 0 && is_rubys(site_at(it, i)) && !is_rubys(site_at(it, i - 1))))
            it->next = i;
    }
    /* A whole stack that runs no Ruby code is not this thread's, but that of a scheduler which has parked it. */
    if (it->stack && it->depth && it->input->trace->whole && next_executor(it, 0) == it->depth) it->next = it->depth;
    push_named(it, RBL_NAME_TRUNCATED, RBL_KIND_RUBY);
    it->rooted = true;
}

rbl_stack_id rbl_merge(rbl_sites *sites, const rbl_merging *merging) {
    const rbl_trace *trace = merging->trace;
    merger it = {.sites = sites, .input = merging, .depth = trace && trace->era == sites->era ? trace->sites.len : 0};
    for (size_t i = it.depth; i-- > 0;) {
        if (site_at(&it, i)->executes) it.executor = site_at(&it, i)->function;
    }
    if (can_pair(&it)) {
        pass_controls(&it);
    } else {
        skip_to_leaf(&it);
    }
    pass_leaf(&it);
    return sites->tables->failed ? 0 : it.stack;
}
