#include "inproc/heap_variables.h"

#include "base/fault_guard.h"
#include "base/text.h"
#include "inproc/engine_state.h"
#include "inproc/heap_access.h"

#include <ruby/encoding.h>

/* Ruby exports these, and has no header for them. */
VALUE rb_iseq_path(const void *iseq);
int rb_hash_stlike_foreach(VALUE hash, int (*visit)(st_data_t, st_data_t, st_data_t), st_data_t argument);

/* An environment has its locals first, then ENV_OTHER_WORDS. An iseq's names of locals follow its line index. */
enum { IMEMO_ENV = 0, ENV_ISEQ = 8, ENV_VALUES = 24, ENV_SIZE = 32, ENV_OTHER_WORDS = 4, NAMES_AFTER_LINE_INDEX = 8 };
enum { SP_AFTER_PC = 8, LOCAL_COUNT_AFTER_PARENT = 72 };

/* In an execution context, from its fiber. A Fiber's struct has the context within its first FIBER_WORDS. */
enum { LOCALS_AFTER_FIBER = RBL_RUBY >= 400 ? 32 : 16, STORAGE_AFTER_LOCALS = 24, FIBER_WORDS = 32, MAX_LOCALS = 1024 };
enum { CONSTANT_VALUE = 8, MAX_IVARS = 256 };

typedef struct {
    VALUE object, value;
    ID name;
} name_search;

static bool has_type(VALUE object, const char *type) {
    return RB_BUILTIN_TYPE(object) == T_DATA && rbl_text_is(rbl_heap_data_type(object), type);
}

bool rbl_heap_has_stack(VALUE object) {
    return has_type(object, "VM/thread") || has_type(object, "fiber");
}

/* A fiber's context is the part of its struct that points back to the fiber. */
static rbl_addr context_of(VALUE object) {
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_addr data = (rbl_addr)RTYPEDDATA_DATA(object);
    if (has_type(object, "VM/thread")) return rbl_vm_word(vm, data, vm->layout->th_ec);
    for (int64_t at = 0; data && at < (int64_t)FIBER_WORDS * RBL_WORD; at += RBL_WORD) {
        if (rbl_vm_word(vm, data, at + vm->layout->ec_fiber) == data) return data + (rbl_addr)at;
    }
    return 0;
}

static int add_local(st_data_t name, st_data_t value, st_data_t argument) {
    rbl_heap_locals *locals = rbl_pointer(argument);
    if (!RB_SPECIAL_CONST_P(value) && locals->values.len < MAX_LOCALS)
        (void)RBL_VEC_PUSH(&locals->values, ((rbl_heap_local){value, name}));
    return ST_CONTINUE;
}

/* An ID table has the serial number of each ID, which is all that rbl_vm_id_name needs. */
static bool read_locals(void *argument) {
    rbl_heap_locals *locals = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    int64_t at = vm->layout->ec_fiber + LOCALS_AFTER_FIBER;
    if (RBL_RUBY >= 302) add_local(0, rbl_vm_word(vm, locals->ec, at + STORAGE_AFTER_LOCALS), (st_data_t)locals);
    rbl_addr table = rbl_vm_word(vm, locals->ec, at);
    if (RBL_RUBY < 300) return !table || st_foreach(rbl_pointer(table), add_local, (st_data_t)locals) == 0;
    rbl_addr items = rbl_vm_word(vm, table, RBL_ID_TABLE_ITEMS);
    for (int64_t i = rbl_min(rbl_vm_u32(vm, table, 0), (int64_t)4 * MAX_LOCALS); i-- > 0;) {
        ID serial = rbl_vm_u32(vm, items, i * RBL_ID_ITEM_SIZE);
        ID name = serial > (ID)vm->layout->last_operator_id ? serial << RBL_ID_SHIFT : serial;
        if (name) add_local(name, rbl_vm_word(vm, items, i * RBL_ID_ITEM_SIZE + RBL_ID_ITEM_VALUE), (st_data_t)locals);
    }
    return true;
}

void rbl_heap_locals_read(VALUE object, rbl_heap_locals *locals) {
    if (!rbl_engine.vm.layout) return;
    locals->ec = context_of(object);
    (void)rbl_guarded(read_locals, locals);
}

const rbl_heap_local *rbl_heap_local_of(const rbl_heap_locals *locals, VALUE value) {
    for (size_t i = 0; i < locals->values.len; i++) {
        if (locals->values.items[i].value == value) return &locals->values.items[i];
    }
    return NULL;
}

bool rbl_heap_is_running_fiber(const rbl_heap_locals *locals, VALUE object) {
    return has_type(object, "fiber") && (!rbl_engine.vm.layout || context_of(object) == locals->ec);
}

VALUE rbl_heap_env_code(VALUE object) {
    const rbl_vm *vm = &rbl_engine.vm;
    VALUE iseq = vm->layout && rbl_vm_is_imemo(vm, object, IMEMO_ENV) ? rbl_vm_word(vm, object, ENV_ISEQ) : 0;
    return rbl_vm_is_imemo(vm, iseq, RBL_IMEMO_ISEQ) ? iseq : 0;
}

rbl_text rbl_heap_env_path(VALUE object) {
    VALUE iseq = rbl_heap_env_code(object);
    return rbl_heap_text(iseq ? rb_iseq_path(rbl_pointer(iseq)) : Qnil);
}

static bool find_env_variable(void *argument) {
    name_search *search = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_addr body = rbl_vm_word(vm, rbl_heap_env_code(search->object), vm->layout->iseq_body);
    rbl_addr names = rbl_vm_word(vm, body, vm->layout->body_line_index + NAMES_AFTER_LINE_INDEX);
    rbl_addr values = rbl_vm_word(vm, search->object, ENV_VALUES);
    int64_t count = (int64_t)rbl_vm_u32(vm, search->object, ENV_SIZE) - ENV_OTHER_WORDS;
    /* From Ruby 3.4, the arguments that `def m(...)` forwards come before the locals, and have no names. */
    int64_t first =
        RBL_RUBY < 304 ? 0 : count - rbl_vm_u32(vm, body, vm->layout->body_parent + LOCAL_COUNT_AFTER_PARENT);
    for (int64_t i = first; first >= 0 && i < count && !search->name; i++) {
        if (rbl_vm_word(vm, values, i * RBL_WORD) == search->value)
            search->name = rbl_vm_word(vm, names, (i - first) * RBL_WORD);
    }
    return true;
}

ID rbl_heap_env_variable(VALUE env, VALUE value) {
    name_search search = {env, value, 0};
    return rbl_guarded(find_env_variable, &search) ? search.name : 0;
}

static int match(st_data_t name, st_data_t value, st_data_t argument) {
    name_search *search = rbl_pointer(argument);
    if (value == search->value) search->name = name;
    return search->name ? ST_STOP : ST_CONTINUE;
}

/* Before Ruby 3.2 the names are in the object's class. From 3.2 Ruby recurses once for each variable. */
void rbl_heap_each_ivar(VALUE object, int (*visit)(ID name, VALUE value, st_data_t context), void *context) {
    if (rbl_heap_class(object) && rb_ivar_count(object) <= MAX_IVARS)
        rb_ivar_foreach(object, visit, (st_data_t)context);
}

ID rbl_heap_ivar(VALUE object, VALUE value) {
    name_search search = {object, value, 0};
    rbl_heap_each_ivar(object, match, &search);
    return search.name;
}

/* rb_sym2id would make a dynamic Symbol immortal, so the Symbol itself is returned. */
VALUE rbl_heap_symbol_key(VALUE hash, VALUE value) {
    name_search search = {hash, value, 0};
    rb_hash_stlike_foreach(hash, match, (st_data_t)&search);
    return RB_SYMBOL_P(search.name) ? search.name : 0;
}

/* A frame's values lie between its caller's stack pointer and its own. */
static bool find_frame(void *argument) {
    name_search *search = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    const rbl_layout *layout = vm->layout;
    rbl_addr ec = context_of(search->object);
    rbl_addr at = rbl_vm_word(vm, ec, layout->ec_stack);
    rbl_addr top = rbl_vm_word(vm, ec, layout->ec_cfp);
    rbl_addr frame = at + rbl_vm_word(vm, ec, layout->ec_stack_words) * RBL_WORD;
    while (at && !search->name && (frame -= (rbl_addr)layout->cfp_size) >= top) {
        VALUE iseq = rbl_vm_raw_frame_at(vm, frame).iseq;
        for (rbl_addr end = rbl_vm_word(vm, frame, layout->cfp_pc + SP_AFTER_PC); at < end && at < top;
             at += RBL_WORD) {
            if (rbl_vm_word(vm, at, 0) == search->value && rbl_vm_is_imemo(vm, iseq, RBL_IMEMO_ISEQ))
                search->name = iseq;
        }
    }
    return true;
}

VALUE rbl_heap_frame_with(VALUE object, VALUE value) {
    name_search search = {object, value, 0};
    return rbl_engine.vm.layout && rbl_guarded(find_frame, &search) ? search.name : 0;
}

/* rb_struct_members would raise for a Range or a Queue, which are Structs inside. */
VALUE rbl_heap_struct_member(VALUE object, VALUE value) {
    VALUE members = Qnil;
    VALUE class = RB_BUILTIN_TYPE(object) == T_STRUCT ? rbl_heap_class(object) : 0;
    for (; RTEST(class) && NIL_P(members); class = rb_class_superclass(class))
        members = rb_attr_get(class, rb_intern("__members__"));
    long count = RB_TYPE_P(members, T_ARRAY) ? rbl_min(RARRAY_LEN(members), FIX2LONG(rb_struct_size(object))) : 0;
    for (long i = 0; i < count; i++) {
        VALUE name = RARRAY_AREF(members, i);
        if (RB_SYMBOL_P(name) && rb_struct_aref(object, LONG2FIX(i)) == value) return name;
    }
    return 0;
}

static int match_constant(st_data_t name, st_data_t entry, st_data_t search) {
    return match(name, rbl_vm_word(&rbl_engine.vm, entry, CONSTANT_VALUE), search);
}

/* Unlike rb_const_get, this cannot start an autoload or warn of a deprecation. */
ID rbl_heap_constant(VALUE module, VALUE value, st_table **table) {
    name_search search = {module, value, 0};
    if (!*table) *table = rb_mod_const_at(module, NULL);
    st_foreach(*table, match_constant, (st_data_t)&search);
    return search.name;
}

bool rbl_heap_is_named_in(VALUE parent, VALUE module, st_table **table) {
    VALUE string = rb_mod_name(module);
    rbl_text name = rbl_heap_text(string);
    rbl_text outer = rbl_heap_module_name(parent);
    size_t skipped = parent == rb_cObject ? 0 : outer.len + 2;
    if (!outer.len || name.len <= skipped) return false;
    if (skipped && (memcmp(name.bytes, outer.bytes, outer.len) != 0 || name.bytes[outer.len] != ':')) return false;
    ID id = rb_check_id_cstr(name.bytes + skipped, (long)(name.len - skipped), rb_enc_get(string));
    if (id && !*table) *table = rb_mod_const_at(parent, NULL);
    st_data_t entry = 0;
    return id && st_lookup(*table, id, &entry) && rbl_vm_word(&rbl_engine.vm, entry, CONSTANT_VALUE) == module;
}

bool rbl_heap_protected(VALUE (*work)(VALUE), void *argument) {
    VALUE error = rb_errinfo();
    int raised = 0;
    rb_protect(work, (VALUE)argument, &raised);
    if (raised) rb_set_errinfo(RB_TYPE_P(error, T_OBJECT) ? error : Qnil);
    return !raised;
}
