/* read_dwarf VERSION [PATH ROOT] prints the fields of a version's table: as they are, or as a file's DWARF has them. */
#include "remote/layout_from_dwarf.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static rbl_status read_file(const char *path, const char *root, rbl_layout *layout, rbl_error *error) {
    char whole[PATH_MAX];
    (void)snprintf(whole, sizeof whole, "%s%s", root, path);
    return rbl_layout_from_dwarf(open(whole, O_RDONLY), path, root, layout, error);
}

int main(int count, char **arguments) {
    const rbl_layout *table = count > 1 ? rbl_layout_for(arguments[1], RBL_OWN_LIBC, 0) : NULL;
    if (!table) return 2;
    rbl_layout layout = *table;
    rbl_error error;
    rbl_status status = count > 3 ? read_file(arguments[2], arguments[3], &layout, &error) : RBL_OK;
    if (status != RBL_OK) (void)fprintf(stderr, "%s\n", error.message);
    for (size_t at = offsetof(rbl_layout, cfp_size); at <= offsetof(rbl_layout, last_operator_id); at += 4) {
        int32_t value = 0;
        memcpy(&value, (const char *)&layout + at, sizeof value);
        printf("%d\n", value);
    }
    return status != RBL_OK;
}
