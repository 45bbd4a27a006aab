/* Finds and opens the files that may hold an ELF file's DWARF, where gdb looks for them. */
#ifndef RBL_ELF_DEBUG_FILES_H
#define RBL_ELF_DEBUG_FILES_H

#include "elf/libdw.h"

#ifdef RBL_LIBDW

/* `elf` is NULL when there is none. */
typedef struct {
    int fd;
    Elf *elf;
} rbl_debug_file;

typedef struct {
    rbl_debug_file separate, shared_file;
    Dwarf *dwarf;  /* NULL for a separate file that has only symbols */
    Dwarf *shared; /* the DWARF that dwz moved to a shared file, or NULL */
} rbl_debug;

/* NULL unless the file is 64-bit little-endian ELF. */
Elf *rbl_elf_begin(const rbl_libdw *lib, int fd);

typedef enum { RBL_DEBUG_OWN, RBL_DEBUG_SEPARATE, RBL_DEBUG_SEPARATE_SYMBOLS } rbl_debug_part;

/* Opens the DWARF in `elf` itself, or the debug file that belongs to it, with its DWARF or without. False when there is
 * none. */
bool rbl_debug_open(const rbl_libdw *lib, Elf *elf, const char *path, const char *root, rbl_debug_part part,
                    rbl_debug *out);
void rbl_debug_close(const rbl_libdw *lib, rbl_debug *debug);
#endif

#endif
