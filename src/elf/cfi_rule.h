/* How to get a caller's registers from its callee's, at one address. */
#ifndef RBL_ELF_CFI_RULE_H
#define RBL_ELF_CFI_RULE_H

#include "elf/libdw.h"
#include "elf/registers.h"

enum { RBL_BASE_CFA = RBL_REG_COUNT, RBL_BASE_NONE, RBL_BASE_UNKNOWN };

/* base + offset, or with `load` the word there; and then + addend. */
typedef struct {
    uint8_t base;
    bool load;
    int32_t offset, addend;
} rbl_unwind_recipe;

typedef struct {
    bool known;
    bool root;   /* it has no caller */
    bool signal; /* its caller was interrupted, and made no call */
    rbl_unwind_recipe cfa, saved[RBL_MAX_SAVED];
} rbl_cfi_rule;

#ifdef RBL_LIBDW
/* Boils down what .eh_frame says of an address within its file. */
rbl_cfi_rule rbl_cfi_rule_at(const rbl_libdw *lib, Dwarf_CFI *cfi, rbl_arch arch, uint64_t address);
#endif

#endif
