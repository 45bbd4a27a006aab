/* What DWARF says of an address: the functions that were inlined there, and their files and lines. */
#ifndef RBL_ELF_INLINE_FRAMES_H
#define RBL_ELF_INLINE_FRAMES_H

#include "base/hash_map.h"
#include "base/vector.h"
#include "elf/libdw.h"

enum { RBL_MAX_INLINED = 32 };

/* The strings are within the DWARF, and any may be NULL. `directory` is what a relative `file` is under. */
typedef struct {
    const char *name, *directory, *file;
    int32_t first_line, line;
} rbl_source_location;

#ifdef RBL_LIBDW
/* Where a unit or a function has code. */
typedef struct {
    uint64_t start, end;
    Dwarf_Die die;
} rbl_code_range;

typedef RBL_VEC(rbl_code_range) rbl_code_ranges;

/* Set `lib` and `dwarf`, and zero the rest. */
typedef struct {
    const rbl_libdw *lib;
    Dwarf *dwarf;
    bool indexed;
    rbl_code_ranges units;
    rbl_map by_unit; /* an index + 1, by a unit's place in memory */
    RBL_VEC(rbl_code_ranges) functions;
} rbl_inline_frames;

void rbl_inline_frames_free(rbl_inline_frames *source);

/* The real function first, then those inlined in it. Returns how many, which is 0 if the DWARF does not cover the
 * address. */
size_t rbl_inline_frames_at(rbl_inline_frames *source, uint64_t address, rbl_source_location out[RBL_MAX_INLINED]);
#endif

#endif
