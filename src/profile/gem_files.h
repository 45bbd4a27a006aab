/* Finds the gem of each file whose path does not name it: a binstub, and a file of a gem from a git repository. */
#ifndef RBL_PROFILE_GEM_FILES_H
#define RBL_PROFILE_GEM_FILES_H

#include "profile/tables.h"

/* Fills the tables' `gem_of_file`. It lists the directories of git gems, if they exist on this machine. False when
 * memory runs out.
 */
bool rbl_find_gem_files(rbl_tables *tables);

#endif
