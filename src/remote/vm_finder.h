/* Finds the VM and the symbol table in a Ruby's data, with no help from symbols, and checks that a layout describes
 * them. It may allocate. */
#ifndef RBL_REMOTE_VM_FINDER_H
#define RBL_REMOTE_VM_FINDER_H

#include "base/vector.h"
#include "elf/loaded_image.h"

/* The addresses in an image's data that may be the VM (`pointers`) or the symbol table (`tables`). */
typedef struct {
    RBL_VEC(rbl_addr) pointers, tables;
} rbl_vm_candidates;

void rbl_vm_candidates_gather(const rbl_vm *vm, const rbl_image *image, rbl_vm_candidates *out);
void rbl_vm_candidates_free(rbl_vm_candidates *candidates);

/* Tries `vm->layout`. Returns NULL and fills in `vm` if it fits; else what did not fit, as "its threads". A VM that is
 * starting, or that changes under us, may fail once and then pass. `strict` is for a layout that was not made for this
 * version, and checks more. */
const char *rbl_vm_find(rbl_vm *vm, const rbl_vm_candidates *candidates, bool strict);

/* The address of the variable that points to the VM, which Ruby clears after freeing the VM. 0 unless it is unique. */
rbl_addr rbl_vm_find_pointer(const rbl_vm *vm, const rbl_image *image);

/* The tables of other minor versions than that of `version`, the nearest first; NULL past the last. With an empty
 * version, all of them. */
const rbl_layout *rbl_layout_near(const char *version, rbl_libcs libcs, size_t rank);

#endif
