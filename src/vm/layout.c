#include "vm/layout.h"

#include <stdlib.h>

/* By rising version. */
static const rbl_layout LAYOUTS[] = {
#include "vm/layouts/all.inc"
};

enum { PART = 1000 };

static long version_number(const char *version) {
    long number = 0;
    for (int part = 0; part < 3; part++) {
        char *end = NULL;
        number = number * PART + rbl_clamp(strtol(version, &end, 10), 0, PART - 1);
        version = *end == '.' ? end + 1 : end;
    }
    return number;
}

const rbl_layout *rbl_layout_for(const char *version, size_t rank) {
    long wanted = version_number(version);
    for (size_t i = RBL_COUNT(LAYOUTS); i-- > 0;) {
        long since = version_number(LAYOUTS[i].since);
        if (since / PART == wanted / PART && since <= wanted && rank-- == 0) return &LAYOUTS[i];
    }
    for (size_t i = 0; i < RBL_COUNT(LAYOUTS); i++) {
        long since = version_number(LAYOUTS[i].since);
        if (since / PART == wanted / PART && since > wanted && rank-- == 0) return &LAYOUTS[i];
    }
    return NULL;
}
