/* Classifies a function, by its kind and path, as the app's, a gem's, the standard library's or C. */
#ifndef RBL_PROFILE_CODE_ORIGIN_H
#define RBL_PROFILE_CODE_ORIGIN_H

#include "profile/tables.h"

typedef enum {
    RBL_CODE_ORIGIN_UNKNOWN, /* (lost), (truncated), and a function that an imported file gives no path */
    RBL_CODE_ORIGIN_APP,
    RBL_CODE_ORIGIN_GEM,
    RBL_CODE_ORIGIN_STDLIB,
    RBL_CODE_ORIGIN_C,
    RBL_CODE_ORIGIN_GC,
    RBL_CODE_ORIGIN_KERNEL,
    RBL_CODE_ORIGINS,
} rbl_code_origin_kind;

typedef struct {
    rbl_code_origin_kind kind;
    rbl_text gem;      /* its name */
    size_t start;      /* the offset in the path of a gem's directory, or of a file's name in the standard library */
    rbl_text checkout; /* the directory of a gem from a git repository */
} rbl_code_origin;

/* Whether the file is one of those in which Ruby defines core methods, such as Kernel#then. */
bool rbl_is_builtin_path(rbl_text path);

/* For a file of Ruby code, by its path alone. */
rbl_code_origin rbl_code_origin_of_path(rbl_text path);

rbl_code_origin rbl_code_origin_of(const rbl_tables *tables, rbl_function_id function);

/* The kind's name in the JSON report. */
const char *rbl_code_origin_name(rbl_code_origin_kind kind);

#endif
