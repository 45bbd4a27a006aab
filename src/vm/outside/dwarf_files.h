/* Finds and opens the files that may hold an ELF file's DWARF, where gdb looks for them. */
#ifndef RBL_VM_OUTSIDE_DWARF_FILES_H
#define RBL_VM_OUTSIDE_DWARF_FILES_H

#include "vm/outside/dwarf_lib.h"

#ifdef RBL_LIBDW

/* Returns true to end the search. `shared` is NULL, or what dwz moved out of `dwarf`. Neither outlives the call. */
typedef bool rbl_dwarf_visitor(void *context, Dwarf *dwarf, Dwarf *shared);

/* Visits the DWARF of the file open on `fd`, then that of each separate debug file that belongs to it. False when the
 * file is not 64-bit little-endian ELF. */
bool rbl_dwarf_visit_files(const rbl_libdw *lib, int fd, const char *path, const char *root, rbl_dwarf_visitor *visit,
                           void *context);
#endif

#endif
