/* Call frame information: how to get a caller's registers from its callee's, at one address. */
#ifndef RBL_ELF_CFI_RULE_H
#define RBL_ELF_CFI_RULE_H

#include "elf/libdw.h"
#include "elf/registers.h"

enum { RBL_BASE_CFA = RBL_REG_COUNT, RBL_BASE_NONE, RBL_BASE_UNKNOWN };

/* The value is base + offset, or with `load` the word at that address; `addend` is then added. */
typedef struct {
    uint8_t base;
    bool load;
    int32_t offset, addend;
} rbl_unwind_recipe;

typedef struct {
    bool known;
    bool root;   /* the frame has no caller */
    bool signal; /* a signal frame: its caller was interrupted, and made no call */
    rbl_unwind_recipe cfa, saved[RBL_MAX_SAVED];
} rbl_cfi_rule;

#ifdef RBL_LIBDW
/* The rule that .eh_frame gives for an address within its file. */
rbl_cfi_rule rbl_cfi_rule_at(const rbl_libdw *lib, Dwarf_CFI *cfi, rbl_arch arch, uint64_t address);
#endif

#endif
