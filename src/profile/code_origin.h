/* Whose code a function is: the app's, a gem's, the standard library's or C. Only its kind and its path can tell. */
#ifndef RBL_PROFILE_CODE_ORIGIN_H
#define RBL_PROFILE_CODE_ORIGIN_H

#include "profile/tables.h"

typedef enum {
    RBL_PARTY_UNKNOWN, /* (lost), (truncated), and a function that an imported file gives no path */
    RBL_PARTY_APP,
    RBL_PARTY_GEM,
    RBL_PARTY_STDLIB,
    RBL_PARTY_C,
    RBL_PARTY_GC,
    RBL_PARTY_KERNEL,
    RBL_PARTIES,
} rbl_party_kind;

typedef struct {
    rbl_party_kind kind;
    rbl_text gem; /* its name, within the path */
} rbl_party;

/* For a file of Ruby code. */
rbl_party rbl_party_of_path(rbl_text path);

rbl_party rbl_party_of(const rbl_tables *tables, rbl_function_id function);

/* As the JSON report has it. */
const char *rbl_party_name(rbl_party_kind kind);

#endif
