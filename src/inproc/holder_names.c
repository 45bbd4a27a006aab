#include "inproc/holder_names.h"

#include "base/fault_guard.h"
#include "base/text.h"
#include "inproc/engine_state.h"
#include "inproc/fallback_frames.h"
#include "inproc/global_variables.h"
#include "inproc/heap_access.h"
#include "inproc/heap_variables.h"
#include "vm/frame_names.h"
#include "vm/ruby_objects.h"

#include <stdio.h>

/* A node is named if it holds at least 1/MAX_NAMED of the bytes. MAX_STEP is in bytes. */
enum { MAX_NAMED = 8192, MAX_STEP = 160, MAX_PATH = 64 };

typedef struct {
    rbl_heap_walk *walk;
    uint64_t least;
    rbl_strings steps; /* the chains of the nodes that are on some named path */
    rbl_map chains;    /* from a node to its chain in `steps`, plus one */
    rbl_map roots;     /* the modules that are roots, once a method is named */
    rbl_buf chain, step;
    rbl_vm_function function;
    VALUE constants_of;
    st_table *constants;
    rbl_heap_locals locals;
} namer;

/* A read of the VM's memory that appends to `step`. */
typedef struct {
    namer *state;
    rbl_addr subject;
} guarded_read;

static const rbl_heap_node *node_at(const namer *state, uint32_t id) {
    return &state->walk->nodes.items[id];
}

static void put(namer *state, const char *string) {
    rbl_buf_puts(&state->step, string);
}

static void put_text(namer *state, rbl_text text) {
    rbl_buf_put(&state->step, text.bytes, text.len);
}

static void end_step(namer *state) {
    size_t len = (size_t)rbl_min((int64_t)state->step.len, MAX_STEP);
    for (size_t i = 0; i < len; i++) {
        if (state->step.items[i] == RBL_HOLDER_SEPARATOR) state->step.items[i] = ' ';
    }
    rbl_buf_put(&state->chain, state->step.items, len);
    if (len > 0) rbl_buf_put(&state->chain, &(char){RBL_HOLDER_SEPARATOR}, 1);
    state->step.len = 0;
}

static bool read_id(void *argument) {
    const guarded_read *read = argument;
    if (rbl_engine.vm.layout)
        return rbl_vm_string(&rbl_engine.vm, rbl_vm_id_name(&rbl_engine.vm, read->subject), &read->state->step);
    rbl_text name = rbl_heap_text(rb_id2str(read->subject));
    put_text(read->state, name);
    return name.len > 0;
}

static bool read_owner(void *argument) {
    const guarded_read *read = argument;
    if (rbl_engine.vm.layout) return rbl_vm_owner_prefix(&rbl_engine.vm, read->subject, &read->state->step);
    rbl_fallback_owner_prefix(read->subject, &read->state->step);
    return true;
}

static bool read_function(void *argument) {
    const guarded_read *read = argument;
    bool is_code = rbl_vm_is_imemo(&rbl_engine.vm, read->subject, RBL_IMEMO_ISEQ);
    rbl_vm_frame frame = {.iseq = is_code ? read->subject : 0, .method = is_code ? 0 : read->subject};
    if (!rbl_vm_describe(&rbl_engine.vm, &frame, &read->state->function)) return false;
    put_text(read->state, rbl_buf_text(&read->state->function.name));
    return true;
}

static bool put_read(namer *state, bool (*read)(void *), rbl_addr subject) {
    return subject && rbl_guarded(read, &(guarded_read){state, subject});
}

static bool is_module(VALUE object) {
    return RB_TYPE_P(object, T_CLASS) || RB_TYPE_P(object, T_MODULE);
}

/* A singleton class has the name of its module. */
static void put_module(namer *state, VALUE module) {
    size_t before = state->step.len;
    if (put_read(state, read_owner, module) && state->step.len > before) state->step.len--;
}

static void put_class_of(namer *state, VALUE object) {
    if (is_module(object)) put_module(state, object);
    VALUE class = state->step.len ? 0 : rbl_heap_class(object);
    if (class) put_module(state, class);
    if (class && !state->step.len) put(state, "(anonymous)");
    end_step(state);
}

static void put_root_module(namer *state, VALUE module) {
    put(state, RB_TYPE_P(module, T_MODULE) ? "module " : "class ");
    put_module(state, module);
}

/* The chain begins anew only at a module that its name leads to. */
static void put_module_variable(namer *state, const rbl_heap_node *parent, VALUE value) {
    VALUE module = parent->object;
    if (state->constants_of != module && state->constants) st_free_table(state->constants);
    if (state->constants_of != module) state->constants = NULL;
    state->constants_of = module;
    ID constant = rbl_heap_constant(module, value, &state->constants);
    ID name = constant ? constant : rbl_heap_ivar(module, value);
    if (!name) return;
    if (parent->via == RBL_VIA_MODULE) {
        state->chain.len = 0;
        if (!constant || module != rb_cObject) put_module(state, module);
        if (state->step.len) put(state, constant ? "::" : ".");
    }
    if (!put_read(state, read_id, name)) put(state, "(internal)");
}

static const rbl_heap_local *find_local(namer *state, VALUE owner, VALUE value) {
    state->locals.values.len = 0;
    rbl_heap_locals_read(owner, &state->locals);
    return rbl_heap_local_of(&state->locals, value);
}

/* Thread variables and a fiber's storage are Hashes, whose keys are the names of variables. NULL for any other. */
static const char *keyed_variable_prefix(namer *state, const rbl_heap_node *hash) {
    const rbl_heap_node *parent = node_at(state, hash->parent);
    if (hash->via != RBL_VIA_REFERENCE || !RB_TYPE_P(hash->object, T_HASH) || !rbl_heap_has_stack(parent->object))
        return NULL;
    ID name = rbl_heap_ivar(parent->object, hash->object);
    if (name && rbl_text_is(rbl_heap_text(rb_id2str(name)), "locals")) return "thread variable :";
    const rbl_heap_local *local = find_local(state, parent->object, hash->object);
    return local && !local->name ? "Fiber[:" : NULL;
}

static bool belongs_to_live_thread(const namer *state, const rbl_heap_node *node) {
    if (node->via == RBL_VIA_THREAD) return true;
    return node->via == RBL_VIA_REFERENCE && node_at(state, node->parent)->via == RBL_VIA_THREAD &&
           rbl_heap_has_stack(node->object);
}

static bool put_fiber_variable(namer *state, const rbl_heap_node *parent, VALUE value) {
    const char *prefix = keyed_variable_prefix(state, parent);
    VALUE key = prefix ? rbl_heap_symbol_key(parent->object, value) : 0;
    const rbl_heap_local *local = rbl_heap_has_stack(parent->object) ? find_local(state, parent->object, value) : NULL;
    if (!key && !(local && local->name)) return false;
    if (belongs_to_live_thread(state, key ? node_at(state, parent->parent) : parent)) state->chain.len = 0;
    put(state, key ? prefix : "Thread.current[:");
    if (key) put_text(state, rbl_heap_text(rb_sym2str(key)));
    if (!key) (void)put_read(state, read_id, local->name);
    if (!key || strchr(prefix, '[')) put(state, "]");
    return true;
}

static void put_env_variable(namer *state, VALUE env, VALUE value) {
    put(state, "local variable ");
    bool named = put_read(state, read_id, rbl_heap_env_variable(env, value));
    put(state, " in ");
    if (!named || !put_read(state, read_function, rbl_heap_env_code(env))) state->step.len = 0;
}

/* From Ruby 4.0 the variables of a class, and of most built-in objects, are in an internal object of their own. */
static void put_reference(namer *state, const rbl_heap_node *node) {
    const rbl_heap_node *parent = node_at(state, node->parent);
    if (rbl_heap_env_code(parent->object)) {
        put_env_variable(state, parent->object, node->object);
        return;
    }
    if (RB_TYPE_P(parent->object, T_IMEMO) && parent->via == RBL_VIA_REFERENCE) parent = node_at(state, parent->parent);
    if (RB_TYPE_P(parent->object, T_IMEMO) || RB_TYPE_P(parent->object, T_ICLASS)) return;
    VALUE member = rbl_heap_struct_member(parent->object, node->object);
    if (member) {
        put_text(state, rbl_heap_text(rb_sym2str(member)));
    } else if (is_module(parent->object)) {
        put_module_variable(state, parent, node->object);
    } else if (!put_fiber_variable(state, parent, node->object)) {
        (void)put_read(state, read_id, rbl_heap_ivar(parent->object, node->object));
    }
}

static void put_stack(namer *state, const rbl_heap_node *node) {
    VALUE owner = node_at(state, node->parent)->object;
    put(state, "a local variable in ");
    if (rbl_heap_has_stack(owner) && put_read(state, read_function, rbl_heap_frame_with(owner, node->object))) return;
    state->step.len = 0;
    put(state, rbl_engine.vm.layout ? "(its stack)" : "(its stack or fiber-local variables)");
}

static bool is_root_module(namer *state, VALUE module) {
    for (uint32_t id = (uint32_t)state->roots.len + 1;
         id < state->walk->nodes.len && node_at(state, id)->via == RBL_VIA_MODULE; id++) {
        if (!rbl_map_put(&state->roots, node_at(state, id)->object, id)) break;
    }
    return rbl_map_get(&state->roots, module);
}

/* A class also refers to the methods of its ancestors, which may have been removed. With `prepend`, its own are in a
 * proxy. */
static void put_method(namer *state, const rbl_heap_node *node) {
    const rbl_heap_node *parent = node_at(state, node->parent);
    while (parent->via == RBL_VIA_REFERENCE && RB_TYPE_P(parent->object, T_ICLASS))
        parent = node_at(state, parent->parent);
    VALUE owner = rbl_vm_word(&rbl_engine.vm, node->object, rbl_engine.vm.layout->method_owner);
    if (put_read(state, read_function, node->object) && parent->via == RBL_VIA_MODULE && is_root_module(state, owner))
        state->chain.len = 0;
}

/* Appends the steps from the node's parent to the node: a variable if it has a name, and then a class. */
static void put_steps(namer *state, const rbl_heap_node *node) {
    static const char *const VIAS[] = {[RBL_VIA_GAP] = "...",
                                       [RBL_VIA_THREAD] = "Thread.list",
                                       [RBL_VIA_AT_EXIT] = "at_exit",
                                       [RBL_VIA_FINALIZER] = "(a finalizer)",
                                       [RBL_VIA_VM] = "(Ruby or a C extension)"};
    if (keyed_variable_prefix(state, node)) return;
    if (node->via == RBL_VIA_STACK) put_stack(state, node);
    if (VIAS[node->via]) put(state, VIAS[node->via]);
    if (node->via == RBL_VIA_GLOBAL && !put_read(state, read_id, rbl_global_with_value(node->object)))
        put(state, "(a global variable)");
    bool is_method = rbl_engine.vm.layout && rbl_vm_is_imemo(&rbl_engine.vm, node->object, RBL_IMEMO_METHOD);
    if (node->via == RBL_VIA_REFERENCE && is_method) put_method(state, node);
    if (node->via == RBL_VIA_REFERENCE && !RB_TYPE_P(node->object, T_IMEMO)) put_reference(state, node);
    if (node->via == RBL_VIA_MODULE) put_root_module(state, node->object);
    end_step(state);
    if (node->via != RBL_VIA_MODULE) put_class_of(state, node->object);
}

/* Leaves the node's chain in `chain`. */
static void find_chain(namer *state, uint32_t id) {
    uint32_t path[MAX_PATH];
    size_t count = 0;
    for (; id && !rbl_map_get(&state->chains, id) && count < MAX_PATH; id = node_at(state, id)->parent)
        path[count++] = id;
    rbl_text known = rbl_strings_get(&state->steps, id ? rbl_map_get(&state->chains, id) - 1 : 0);
    state->chain.len = 0;
    rbl_buf_put(&state->chain, known.bytes, known.len);
    while (count-- > 0) {
        put_steps(state, node_at(state, path[count]));
        (void)rbl_map_put(&state->chains, path[count],
                          rbl_strings_intern(&state->steps, rbl_buf_text(&state->chain)) + 1);
    }
}

static bool is_queue(VALUE object) {
    return rbl_text_ends(rbl_heap_module_name(rbl_heap_class(object)), "Queue");
}

static rbl_string_id name_of(namer *state, uint32_t id) {
    find_chain(state, id);
    const rbl_heap_node *node = node_at(state, id);
    /* A Queue keeps its items in an internal Array. */
    bool has_class = rbl_heap_class(node->object) ||
                     (node->via == RBL_VIA_REFERENCE && is_queue(node_at(state, node->parent)->object));
    char length[24] = "";
    if (has_class && rbl_heap_length(node->object))
        (void)snprintf(length, sizeof length, "%lld", (long long)rbl_heap_length(node->object));
    if (state->chain.len > 0) rbl_buf_puts(&state->chain, length);
    if (state->chain.failed || state->step.failed || state->steps.failed) return 0;
    pthread_mutex_lock(&rbl_engine.drain);
    rbl_string_id name = rbl_intern_string(&rbl_engine.tables, rbl_buf_text(&state->chain));
    pthread_mutex_unlock(&rbl_engine.drain);
    return name;
}

static VALUE name_nodes(VALUE argument) {
    namer *state = rbl_pointer(argument);
    rbl_heap_node *nodes = state->walk->nodes.items;
    int64_t deadline = rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) + state->walk->budget;
    for (uint32_t id = 1; id < state->walk->nodes.len; id++) {
        if (nodes[id].bytes < state->least) {
            nodes[id].name = nodes[nodes[id].parent].name;
        } else if (rbl_clock_read(CLOCK_THREAD_CPUTIME_ID) < deadline) {
            nodes[id].name = name_of(state, id);
        } else {
            state->walk->end = RBL_WALK_TIME;
            break;
        }
    }
    return Qnil;
}

/* Returns the least bytes that are named, and gives each node with fewer to its parent. */
static uint64_t gather_small(rbl_heap_walk *walk) {
    rbl_heap_node *nodes = walk->nodes.items;
    uint64_t total = 0;
    for (size_t id = 1; id < walk->nodes.len; id++) total += nodes[id].bytes;
    uint64_t least = total / MAX_NAMED + 1;
    for (size_t id = walk->nodes.len; id-- > 1;) {
        if (nodes[id].bytes < least) nodes[nodes[id].parent].bytes += nodes[id].bytes;
    }
    return least;
}

void rbl_holder_names_find(rbl_heap_walk *walk) {
    namer state = {.walk = walk, .least = gather_small(walk)};
    if (!rbl_heap_protected(name_nodes, &state)) walk->end = RBL_WALK_MEMORY;
    if (state.constants) st_free_table(state.constants);
    rbl_strings_free(&state.steps);
    rbl_map_free(&state.chains);
    rbl_map_free(&state.roots);
    rbl_buf_free(&state.chain);
    rbl_buf_free(&state.step);
    rbl_buf_free(&state.function.name);
    rbl_buf_free(&state.function.path);
    RBL_VEC_FREE(&state.locals.values);
}
