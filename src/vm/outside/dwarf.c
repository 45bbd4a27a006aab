#include "vm/outside/dwarf.h"

rbl_status rbl_dwarf_available(rbl_error *error) {
    return rbl_fail(error, RBL_UNSUPPORTED, "this rblens cannot read DWARF. Install libdw-dev, and build it again.");
}

rbl_status rbl_layout_from_dwarf(int fd, const char *path, const char *root, rbl_layout *layout, rbl_error *error) {
    (void)fd, (void)path, (void)root, (void)layout;
    return rbl_dwarf_available(error);
}
