#include "inproc/heap_walk.h"

#include "base/hash_map.h"
#include "base/text.h"
#include "inproc/engine_state.h"
#include "inproc/heap_access.h"
#include "inproc/heap_variables.h"

/* Ruby exports these for its objspace extension, and has no header for them. */
void rb_objspace_reachable_objects_from(VALUE object, void (*visit)(VALUE, void *), void *data);
void rb_objspace_reachable_objects_from_root(void (*visit)(const char *category, VALUE, void *), void *data);

/* What a collection of at least LONG items leads to is said to be held by it, and gets no nodes. The same goes for an
 * object's references after the first MAX_CHILDREN, and for all past MAX_DEPTH or MAX_NODES. */
enum { LONG = 16, MAX_CHILDREN = 4096, MAX_DEPTH = 48, MAX_NODES = 1 << 20 };
/* A collection this long, which is neither new nor growing, seldom holds a sample but could use up the walk's time. */
enum { VERY_LONG = 100000 };
enum { MAX_QUEUE = 32 << 20, MAX_PAGES = 1 << 17, CLOCK_ONE_IN = 4096, CLASS_SLOTS = 256 };

/* No two objects begin within 1 << SLOT_BITS bytes. */
enum { PAGE_BITS = 16, SLOT_BITS = 5, PAGE_WORDS = 1 << (PAGE_BITS - SLOT_BITS - 6) };

typedef struct {
    uint64_t words[PAGE_WORDS];
} page_bits;

/* How a queued object relates to its node. */
typedef enum { OWN_NODE, CHILD, DESCENDANT } relation;

typedef struct {
    VALUE object;
    uint32_t node;
    relation relation;
} queued;

typedef enum { MODULES, VARIABLES, STACKS } walk_phase;

typedef struct {
    rbl_heap_walk *walk;
    walk_phase phase;
    int64_t deadline;
    uint32_t references;

    rbl_map page_index;
    RBL_VEC(page_bits) visited;
    uint64_t last_page;
    uint32_t last_index;

    rbl_buf queue; /* the next level, as differences, which take a byte or two for each object */
    queued last;
    RBL_VEC(queued) very_long; /* followed when the queue is empty */
    RBL_VEC(queued) stacks;    /* the threads and fibers whose stacks are yet to be followed */

    queued from;        /* the object whose references are being visited */
    int64_t from_items; /* the length of its node's object */
    uint32_t children;
    rbl_via via;
    st_table *constants; /* of `from`, while modules are found */
    struct {
        VALUE class;
        bool own;
    } classes[CLASS_SLOTS];
} walker;

static bool is_over(const walker *state) {
    return state->walk->end != RBL_WALK_WHOLE || state->walk->wanted == 0;
}

static bool fits(walker *state, bool fit) {
    if (!fit) state->walk->end = RBL_WALK_MEMORY;
    return fit;
}

/* True the first time. */
static bool visit_once(walker *state, VALUE object) {
    uint64_t page = object >> PAGE_BITS;
    if (!state->last_index || page != state->last_page) {
        page_bits *bits = state->visited.len < MAX_PAGES
                              ? RBL_VEC_FIND_OR_ADD(&state->visited, &state->page_index, page, (page_bits){{0}})
                              : NULL;
        if (!fits(state, bits != NULL)) return false;
        state->last_page = page;
        state->last_index = (uint32_t)(bits - state->visited.items) + 1;
    }
    size_t slot = (object & ((1U << PAGE_BITS) - 1)) >> SLOT_BITS;
    uint64_t *word = &state->visited.items[state->last_index - 1].words[slot / 64];
    uint64_t before = *word;
    *word |= UINT64_C(1) << slot % 64;
    return *word != before;
}

static bool has_own_name(VALUE module) {
    rbl_text name = rbl_heap_module_name(module);
    return rbl_text_is(name, "RbLens") || rbl_text_starts(name, "RbLens::");
}

/* rblens's objects are not entered: they are not the program's holders, and one's mark function drains the samples. */
static bool is_own(walker *state, VALUE object) {
    int type = (int)RB_BUILTIN_TYPE(object);
    if (type == T_CLASS || type == T_MODULE) return has_own_name(object);
    if (type == T_IMEMO) return rbl_text_starts(rbl_heap_env_path(object), rbl_engine.own_code);
    if (type == T_DATA && rbl_text_starts(rbl_heap_data_type(object), "rblens/")) return true;
    VALUE class = type == T_OBJECT || type == T_STRUCT ? RBASIC(object)->klass : 0;
    size_t slot = rbl_mix(class) % CLASS_SLOTS;
    if (state->classes[slot].class != class) state->classes[slot].own = class && has_own_name(rb_class_real(class));
    state->classes[slot].class = class;
    return state->classes[slot].own;
}

static void enqueue(walker *state, queued item) {
    bool changed = item.node != state->last.node || item.relation != state->last.relation;
    rbl_buf_signed(&state->queue, ((int64_t)item.object - (int64_t)state->last.object) / RBL_WORD * 2 + changed);
    if (changed) rbl_buf_varint(&state->queue, (uint64_t)item.node * 4 + item.relation);
    state->last = item;
    fits(state, !state->queue.failed && state->queue.len < MAX_QUEUE);
}

static void dequeue(rbl_cursor *level, queued *item) {
    int64_t step = rbl_cursor_signed(level);
    bool changed = (uint64_t)step & 1;
    item->object += (VALUE)((step - changed) / 2 * RBL_WORD);
    uint64_t place = changed ? rbl_cursor_varint(level) : (uint64_t)item->node * 4 + item->relation;
    item->node = (uint32_t)(place / 4);
    item->relation = (relation)(place % 4);
}

/* 0 if there is no room. */
static uint32_t add_node(walker *state, VALUE object, uint32_t parent, rbl_via via) {
    rbl_heap_walk *walk = state->walk;
    rbl_heap_node node = {
        .object = object, .depth = walk->nodes.items[parent].depth + 1U, .via = via, .parent = parent};
    if (node.depth > MAX_DEPTH || walk->nodes.len >= MAX_NODES) return 0;
    return fits(state, RBL_VEC_PUSH(&walk->nodes, node)) ? (uint32_t)walk->nodes.len - 1 : 0;
}

static bool is_module(VALUE object) {
    return RB_BUILTIN_TYPE(object) == T_CLASS || RB_BUILTIN_TYPE(object) == T_MODULE;
}

/* Below a long collection only a longer one gets a node, and so does the object that refers to it. */
static uint32_t node_for(walker *state, VALUE object, bool leaf, bool wanted) {
    queued *from = &state->from;
    if (!from->node || state->phase == MODULES) return add_node(state, object, 0, state->via);
    bool many = ++state->children > MAX_CHILDREN && !is_module(from->object);
    bool below = from->relation != OWN_NODE || state->from_items >= LONG || many ||
                 rbl_vm_is_imemo(&rbl_engine.vm, from->object, RBL_IMEMO_ISEQ);
    if (!below) return !leaf || (wanted && !state->from_items) ? add_node(state, object, from->node, state->via) : 0;
    if (rbl_heap_items(object) <= rbl_max(state->from_items, LONG)) return 0;
    uint32_t parent = from->node;
    if (from->relation != OWN_NODE)
        parent = add_node(state, from->object, parent, from->relation == CHILD ? RBL_VIA_REFERENCE : RBL_VIA_GAP);
    return parent ? add_node(state, object, parent, RBL_VIA_REFERENCE) : 0;
}

/* A String that is not embedded may share the bytes of another. */
static bool is_leaf(VALUE object) {
    int type = (int)RB_BUILTIN_TYPE(object);
    if (type != T_STRING) return type == T_FLOAT || type == T_BIGNUM;
    return !(RBASIC(object)->flags & RBL_STRING_ON_HEAP) && RBASIC(object)->klass == rb_cString &&
           rb_ivar_count(object) == 0;
}

typedef struct {
    walker *state;
    VALUE module;
    bool named;
} module_check;

static VALUE check_name(VALUE argument) {
    module_check *check = rbl_pointer(argument);
    check->named = rbl_heap_is_named_in(check->state->from.object, check->module, &check->state->constants);
    return Qnil;
}

/* A module is a root if its name leads to it, and so is its singleton class. One whose constant was removed keeps its
 * name, and is held by whatever refers to it. */
static bool is_root_module(walker *state, VALUE object) {
    if (!is_module(object)) return false;
    VALUE singleton = RUBY_FL_SINGLETON;
    VALUE parent = state->from.object;
    if (RB_TYPE_P(parent, T_CLASS) && RBASIC(parent)->flags & singleton) return false;
    if (RB_TYPE_P(object, T_CLASS) && RBASIC(object)->flags & singleton) return object == RBASIC(parent)->klass;
    module_check check = {state, object, false};
    return rbl_heap_protected(check_name, &check) && check.named;
}

static void visit(VALUE object, void *argument) {
    walker *state = argument;
    rbl_heap_walk *walk = state->walk;
    if (is_over(state) || RB_SPECIAL_CONST_P(object)) return;
    if (++state->references % CLOCK_ONE_IN == 0 && rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) > state->deadline)
        walk->end = RBL_WALK_TIME;
    if (state->phase == MODULES && state->from.node && !is_root_module(state, object)) return;
    if (!visit_once(state, object) || !rbl_heap_is_object(object) || is_own(state, object)) return;
    walk->objects++;
    int64_t bytes = walk->wants(object, walk->context);
    bool leaf = is_leaf(object);
    uint32_t node = node_for(state, object, leaf, bytes > 0);
    if (bytes > 0) {
        bool item = state->from_items > 0 && rbl_heap_items(object) < LONG;
        uint32_t holder = node && !item ? node : state->from.node;
        walk->nodes.items[holder].bytes += (uint64_t)bytes;
        walk->found(holder, walk->context);
        walk->wanted--;
    }
    relation to_node = state->from.relation == OWN_NODE ? CHILD : DESCENDANT;
    queued next = node ? (queued){object, node, OWN_NODE} : (queued){object, state->from.node, to_node};
    if (bytes == 0 && rbl_heap_items(object) >= VERY_LONG) {
        fits(state, RBL_VEC_PUSH(&state->very_long, next));
    } else if (!leaf) {
        enqueue(state, next);
    }
}

typedef struct {
    walker *state;
    rbl_heap_locals locals;
} local_search;

/* The variables were read without a layout, so only those that Ruby also reports are followed. */
static void visit_if_variable(VALUE object, void *argument) {
    local_search *search = argument;
    if (RB_SPECIAL_CONST_P(object)) return;
    if (rbl_heap_local_of(&search->locals, object) || rbl_heap_is_running_fiber(&search->locals, object))
        visit(object, search->state);
}

static int visit_ivar(ID name, VALUE value, st_data_t state) {
    (void)name;
    visit(value, rbl_pointer(state));
    return ST_CONTINUE;
}

static void begin_with(walker *state, queued from, rbl_via via) {
    state->from = from;
    state->from_items = from.node ? rbl_heap_items(state->walk->nodes.items[from.node].object) : 0;
    state->children = 0;
    state->via = via;
}

/* A stack has passing references to much that a variable holds for good, so stacks are followed last. */
static void expand(walker *state, queued from) {
    begin_with(state, from, state->phase == MODULES ? RBL_VIA_MODULE : RBL_VIA_REFERENCE);
    if (!rbl_heap_has_stack(from.object)) {
        rb_objspace_reachable_objects_from(from.object, visit, state);
        if (state->constants) st_free_table(state->constants);
        state->constants = NULL;
        return;
    }
    local_search search = {.state = state};
    rbl_heap_locals_read(from.object, &search.locals);
    rbl_heap_each_ivar(from.object, visit_ivar, state);
    rb_objspace_reachable_objects_from(from.object, visit_if_variable, &search);
    RBL_VEC_FREE(&search.locals.values);
    fits(state, RBL_VEC_PUSH(&state->stacks, from));
}

static void expand_levels(walker *state) {
    while ((state->queue.len > 0 || state->very_long.len > 0) && !is_over(state)) {
        if (state->queue.len == 0) {
            for (size_t i = 0; i < state->very_long.len; i++) enqueue(state, state->very_long.items[i]);
            state->very_long.len = 0;
        }
        rbl_buf level = state->queue;
        state->queue = (rbl_buf){0};
        queued item = state->last = (queued){0};
        for (rbl_cursor at = rbl_cursor_of(rbl_buf_text(&level)); rbl_cursor_more(&at) && !is_over(state);) {
            dequeue(&at, &item);
            expand(state, item);
        }
        rbl_buf_free(&level);
    }
}

static void expand_with_stacks(walker *state) {
    expand_levels(state);
    for (size_t next = 0; next < state->stacks.len && !is_over(state); expand_levels(state)) {
        for (size_t end = state->stacks.len; next < end && !is_over(state); next++) {
            begin_with(state, state->stacks.items[next], RBL_VIA_STACK);
            rb_objspace_reachable_objects_from(state->from.object, visit, state);
        }
    }
    state->stacks.len = 0;
}

static void visit_root(walker *state, VALUE object, rbl_via via) {
    begin_with(state, (queued){0}, via);
    visit(object, state);
}

/* "machine_context" is the native stack of this walk. */
static void visit_vm_root(const char *category, VALUE object, void *argument) {
    walker *state = argument;
    rbl_via via = strcmp(category, "global_tbl") == 0   ? RBL_VIA_GLOBAL
                  : strcmp(category, "end_proc") == 0   ? RBL_VIA_AT_EXIT
                  : strcmp(category, "finalizers") == 0 ? RBL_VIA_FINALIZER
                                                        : RBL_VIA_VM;
    if ((via == RBL_VIA_VM) == (state->phase == STACKS) && strcmp(category, "machine_context") != 0)
        visit_root(state, object, via);
}

/* Without a layout the other threads are found through the VM's own roots. */
static void visit_threads(walker *state) {
    const rbl_vm *vm = &rbl_engine.vm;
    if (!vm->layout) {
        visit_root(state, rb_thread_main(), RBL_VIA_THREAD);
        visit_root(state, rb_thread_current(), RBL_VIA_THREAD);
        return;
    }
    rbl_vm_list ractors = rbl_vm_ractors(vm);
    rbl_vm_list threads = rbl_vm_ractor_threads(vm, rbl_vm_list_next(vm, &ractors));
    for (rbl_addr thread; (thread = rbl_vm_list_next(vm, &threads));)
        visit_root(state, rbl_vm_word(vm, thread, vm->layout->th_self), RBL_VIA_THREAD);
}

void rbl_heap_walk_run(rbl_heap_walk *walk) {
    walker state = {.walk = walk, .deadline = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) + walk->budget};
    if (!fits(&state, RBL_VEC_EXTEND(&walk->nodes, 1))) return;
    visit_root(&state, rb_cObject, RBL_VIA_MODULE);
    expand_levels(&state);

    state.phase = VARIABLES;
    for (uint32_t id = 1; id < walk->nodes.len; id++)
        enqueue(&state, (queued){walk->nodes.items[id].object, id, OWN_NODE});
    rb_objspace_reachable_objects_from_root(visit_vm_root, &state);
    visit_threads(&state);
    expand_levels(&state);

    state.phase = STACKS;
    expand_with_stacks(&state);
    rb_objspace_reachable_objects_from_root(visit_vm_root, &state);
    expand_with_stacks(&state);

    rbl_map_free(&state.page_index);
    RBL_VEC_FREE(&state.visited);
    RBL_VEC_FREE(&state.very_long);
    RBL_VEC_FREE(&state.stacks);
    rbl_buf_free(&state.queue);
}
