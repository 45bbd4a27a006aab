/* Where the functions of an ELF file are, and what they are called. Addresses are the file's virtual addresses. */
#ifndef RBL_ELF_SYMBOLS_H
#define RBL_ELF_SYMBOLS_H

#include "base/vector.h"
#include "elf/libdw.h"

typedef struct {
    uint64_t start, size;
    const char *name; /* mangled, and within its Elf; NULL for a function known only from .eh_frame */
    bool exported;
} rbl_symbol;

/* Zeroed at first. */
typedef struct {
    RBL_VEC(rbl_symbol) named;
    RBL_VEC(uint64_t) starts;
} rbl_symbols;

#ifdef RBL_LIBDW
/* Adds the names in one file: the library itself, or its debug file. */
void rbl_symbols_add(rbl_symbols *symbols, const rbl_libdw *lib, Elf *elf);

/* Adds where each function begins, named or not. */
void rbl_symbols_add_starts(rbl_symbols *symbols, const rbl_libdw *lib, Elf *elf);

/* The function that contains `address`, never just the nearest one. If there is none, `start` is the address itself. */
rbl_symbol rbl_symbols_at(const rbl_symbols *symbols, uint64_t address);

/* The function called `name`; its size is 0 if there is none. */
rbl_symbol rbl_symbols_named(const rbl_symbols *symbols, const char *name);

void rbl_symbols_free(rbl_symbols *symbols);
#endif

#endif
