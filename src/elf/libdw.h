/* libdw's functions, loaded at run time so that rblens runs where the library is missing. */
#ifndef RBL_ELF_LIBDW_H
#define RBL_ELF_LIBDW_H

#include "base/error.h"

#if RBL_LINUX && defined(__has_include)
#if __has_include(<elfutils/libdwelf.h>)
#define RBL_LIBDW 1
#endif
#endif

#ifdef RBL_LIBDW
#include <elfutils/libdwelf.h>

#define RBL_LIBDW_FUNCTIONS(F)                                                                                         \
    F(elf_version)                                                                                                     \
    F(elf_begin)                                                                                                       \
    F(elf_end)                                                                                                         \
    F(elf_getident)                                                                                                    \
    F(dwelf_elf_gnu_build_id)                                                                                          \
    F(dwelf_elf_gnu_debuglink)                                                                                         \
    F(dwelf_dwarf_gnu_debugaltlink)                                                                                    \
    F(dwarf_begin_elf)                                                                                                 \
    F(dwarf_end)                                                                                                       \
    F(dwarf_setalt)                                                                                                    \
    F(dwarf_get_units)                                                                                                 \
    F(dwarf_child)                                                                                                     \
    F(dwarf_siblingof)                                                                                                 \
    F(dwarf_tag)                                                                                                       \
    F(dwarf_diename)                                                                                                   \
    F(dwarf_attr)                                                                                                      \
    F(dwarf_getlocation)                                                                                               \
    F(dwarf_formudata)                                                                                                 \
    F(dwarf_formref_die)                                                                                               \
    F(elf_nextscn)                                                                                                     \
    F(elf_getdata)                                                                                                     \
    F(elf_getdata_rawchunk)                                                                                            \
    F(elf_strptr)                                                                                                      \
    F(gelf_getehdr)                                                                                                    \
    F(gelf_getshdr)                                                                                                    \
    F(gelf_getphdr)                                                                                                    \
    F(gelf_getsym)                                                                                                     \
    F(dwarf_getcfi_elf)                                                                                                \
    F(dwarf_cfi_end)                                                                                                   \
    F(dwarf_cfi_addrframe)                                                                                             \
    F(dwarf_frame_info)                                                                                                \
    F(dwarf_frame_cfa)                                                                                                 \
    F(dwarf_frame_register)                                                                                            \
    F(dwarf_ranges)                                                                                                    \
    F(dwarf_haspc)                                                                                                     \
    F(dwarf_attr_integrate)                                                                                            \
    F(dwarf_formstring)                                                                                                \
    F(dwarf_cu_die)                                                                                                    \
    F(dwarf_getsrcfiles)                                                                                               \
    F(dwarf_filesrc)                                                                                                   \
    F(dwarf_getsrc_die)                                                                                                \
    F(dwarf_lineno)                                                                                                    \
    F(dwarf_linesrc)

typedef struct {
#define RBL_LIBDW_MEMBER(name) __typeof__(name) *(name);
    RBL_LIBDW_FUNCTIONS(RBL_LIBDW_MEMBER)
#undef RBL_LIBDW_MEMBER
} rbl_libdw;

#else
typedef struct {
    char none;
} rbl_libdw;
#endif

/* The library stays loaded. A failure names the package that is missing. */
rbl_status rbl_libdw_load(rbl_libdw *lib, rbl_error *error);

/* Like rbl_libdw_load, but also fails on an architecture whose native stacks cannot be unwound. */
rbl_status rbl_native_support(rbl_libdw *lib, rbl_error *error);

#endif
