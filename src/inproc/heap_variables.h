/* Finds the variable through which one object refers to another. A name is given only if that variable's value is the
 * other object, so a wrong guess at the VM's insides loses a name, and cannot give a false one. Call these with the
 * GVL in the only Ractor, and the GC disabled. Without a layout, no local or fiber-local variable is found. */
#ifndef RBL_INPROC_HEAP_VARIABLES_H
#define RBL_INPROC_HEAP_VARIABLES_H

#include "base/byte_buffer.h"
#include "inproc/ruby_compat.h"

typedef struct {
    VALUE value;
    ID name; /* 0 for the Hash of a fiber's storage */
} rbl_heap_local;

/* Zeroed at first; its holder frees `values`. */
typedef struct {
    RBL_VEC(rbl_heap_local) values;
    uint64_t ec;
} rbl_heap_locals;

/* Whether it is a Thread or a Fiber. */
bool rbl_heap_has_stack(VALUE object);

/* The fiber-local variables of a Fiber, or of a Thread's running fiber. The values are not to be trusted as objects. */
void rbl_heap_locals_read(VALUE object, rbl_heap_locals *locals);
const rbl_heap_local *rbl_heap_local_of(const rbl_heap_locals *locals, VALUE value);

/* Without a layout, any Fiber is taken for the running one. */
bool rbl_heap_is_running_fiber(const rbl_heap_locals *locals, VALUE object);

/* The file of the code whose local variables `object` holds for a closure; empty if it is no such object. */
rbl_text rbl_heap_env_path(VALUE object);

/* Visits nothing for an internal object, or one with very many variables. */
void rbl_heap_each_ivar(VALUE object, int (*visit)(ID name, VALUE value, st_data_t context), void *context);

/* Each of these returns the variable's name, or 0. */
ID rbl_heap_env_variable(VALUE env, VALUE value);
ID rbl_heap_ivar(VALUE object, VALUE value); /* class variables too */

/* The iseq of the outermost Ruby frame of a Thread or a Fiber that has `value` among its locals and operands, or 0. */
VALUE rbl_heap_frame_with(VALUE object, VALUE value);

/* The Symbol that names a Struct's member, or 0. */
VALUE rbl_heap_struct_member(VALUE object, VALUE value);

/* The Symbol that is the key of `value`, or 0. */
VALUE rbl_heap_symbol_key(VALUE hash, VALUE value);

/* These two can raise NoMemoryError. `table` is NULL at first, and keeps the constants of the first argument for the
 * next call; the caller frees it with st_free_table. The second says whether `module` is called Parent::Name, and is
 * still the value of that constant. */
ID rbl_heap_constant(VALUE module, VALUE value, st_table **table);
bool rbl_heap_is_named_in(VALUE parent, VALUE module, st_table **table);

/* False if `work` raised, which the program does not see. */
bool rbl_heap_protected(VALUE (*work)(VALUE), void *argument);

/* The iseq of the code that an environment belongs to; 0 if `object` is none. */
VALUE rbl_heap_env_code(VALUE object);

#endif
