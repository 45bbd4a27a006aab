/* Names that Ruby and libraries generate: with a part that varies by process, or shared by code in many files. */
#ifndef RBL_PROFILE_GENERATED_NAMES_H
#define RBL_PROFILE_GENERATED_NAMES_H

#include "profile/profile.h"

/* Takes hashes, object ids and addresses out of the functions' names, and merges the functions that become equal. The
 * ids of functions, frames and stacks change. False when memory runs out. */
bool rbl_profile_normalize_names(rbl_profile *profile);

/* The method that a frame's name is in: "Cart#total" for "block (2 levels) in Cart#total" or "rescue in Cart#total". */
rbl_text rbl_enclosing_name(rbl_text name);

/* True for the name of a file's body, of evaluated code or of a Tilt template, and of their blocks. */
bool rbl_name_is_of_file(rbl_text name);

/* The same, and for the body of a class or a module, which many files can open. */
bool rbl_name_needs_file(rbl_text name);

#endif
