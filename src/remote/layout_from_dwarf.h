/* Reads a layout from a Ruby's own debug information, for a build that no table fits. libdw is optional, and is loaded
 * when first needed. Not signal-safe. */
#ifndef RBL_REMOTE_LAYOUT_FROM_DWARF_H
#define RBL_REMOTE_LAYOUT_FROM_DWARF_H

#include "base/error.h"
#include "vm/layout.h"

/* Overwrites the fields of `layout` (the nearest table) with what the DWARF of the ELF file open on `fd` says. Separate
 * debug files are looked for by build id and by debuglink, beside `path` and under /usr/lib/debug, all within `root`
 * ("" or "/proc/PID/root"). `path` does not begin with `root`. `fd` stays open, and a failure leaves `layout` as it
 * was. Like a table, the result must be checked against the live VM. */
rbl_status rbl_layout_from_dwarf(int fd, const char *path, const char *root, rbl_layout *layout, rbl_error *error);

#endif
