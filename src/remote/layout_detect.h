/* Finds the interpreter among a target's files, and a layout that fits it: a table of its version, else its DWARF, else
 * the nearest table that passes the checks. RBLENS_LAYOUT (table, dwarf or nearest) allows only that source. */
#ifndef RBL_REMOTE_LAYOUT_DETECT_H
#define RBL_REMOTE_LAYOUT_DETECT_H

#include "remote/ruby_process.h"

/* Needs the target's memory, and fills in its VM, layout and version. Paths in `loaded` are under `root`. */
rbl_obstacle rbl_layout_detect(rbl_target *target, const rbl_loaded_files *loaded, const char *root, bool hasty,
                               rbl_error *error);

#endif
