/* Looks up C structs, their members and enumerators in DWARF, which is untrusted. */
#ifndef RBL_ELF_DWARF_TYPES_H
#define RBL_ELF_DWARF_TYPES_H

#include "elf/libdw.h"

#ifdef RBL_LIBDW

/* An index of the first definition of each name. It points into the DWARF, which must outlive it. */
typedef struct rbl_dwarf_types rbl_dwarf_types;

/* `shared` may be NULL. NULL when memory runs out. */
rbl_dwarf_types *rbl_dwarf_types_new(const rbl_libdw *lib, Dwarf *dwarf, Dwarf *shared);
void rbl_dwarf_types_free(rbl_dwarf_types *types);

typedef enum {
    RBL_DWARF_FOUND,
    RBL_DWARF_LACKING,     /* a struct on the way has no such member */
    RBL_DWARF_UNDESCRIBED, /* a struct on the way is not defined */
    RBL_DWARF_CORRUPT,
} rbl_dwarf_answer;

typedef struct {
    int64_t bit;  /* from the start of the last struct that was named or pointed to */
    int64_t size; /* in bytes; 0 if not given */
} rbl_dwarf_place;

/* `path` is a struct's tag and then steps: ".member", or "->" for what a pointer points to, which a member's name may
 * follow. For example "rb_thread_struct.nt->tid". */
rbl_dwarf_answer rbl_dwarf_find(rbl_dwarf_types *types, const char *path, rbl_dwarf_place *out);

/* False unless there is such an enumerator, and its value is within 0 and INT32_MAX. */
bool rbl_dwarf_enumerator(rbl_dwarf_types *types, const char *name, int32_t *out);
#endif

#endif
