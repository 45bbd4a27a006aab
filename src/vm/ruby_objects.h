/* Reads Ruby's strings, arrays, symbols and class names. A function that takes a buffer appends to it, may allocate,
 * and appends nothing when it fails. */
#ifndef RBL_VM_RUBY_OBJECTS_H
#define RBL_VM_RUBY_OBJECTS_H

#include "base/byte_buffer.h"
#include "vm/vm_memory.h"

enum { RBL_MAX_NAME = 1 << 16 }; /* bytes; a longer name or path is cut */

bool rbl_vm_string(const rbl_vm *vm, rbl_addr string, rbl_buf *out);

/* 0 when `array` is not an Array, or is too short. */
rbl_addr rbl_vm_array_item(const rbl_vm *vm, rbl_addr array, uint64_t index);

/* The String that names an ID, or 0. */
rbl_addr rbl_vm_id_name(const rbl_vm *vm, uint64_t id);

/* Whether the global symbol table is at `address`. */
bool rbl_vm_is_symbol_table(const rbl_vm *vm, rbl_addr address);

/* What comes before the name of a method of `owner`: "Cart#", "Cart.", or nothing when it is anonymous. */
bool rbl_vm_owner_prefix(const rbl_vm *vm, rbl_addr owner, rbl_buf *out);

#endif
