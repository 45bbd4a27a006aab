/* Finds the method or the source file that a user names, among those that a profile's samples have. */
#ifndef RBL_ANALYSIS_NAME_LOOKUP_H
#define RBL_ANALYSIS_NAME_LOOKUP_H

#include "base/error.h"
#include "profile/profile.h"

/* A method and its blocks, in whichever files they are. Its name is `string` from offset `start`. */
typedef struct {
    rbl_string_id string;
    size_t start;
} rbl_method;

/* `wanted` is a name, or a substring of exactly one name. Otherwise this is RBL_BAD_INPUT, and `error` suggests
 * names. */
rbl_status rbl_method_find(const rbl_profile *profile, const char *wanted, rbl_method *method, rbl_error *error);

rbl_text rbl_method_name(const rbl_tables *tables, rbl_method method);

/* True for the method itself and for its blocks. */
bool rbl_method_has(const rbl_tables *tables, rbl_method method, rbl_function_id function);

/* `wanted` is a path, or a suffix of exactly one path. Otherwise this is RBL_BAD_INPUT, and `error` suggests paths. */
rbl_status rbl_file_find(const rbl_profile *profile, const char *wanted, rbl_string_id *file, rbl_error *error);

#endif
