#include "vm/layout.h"

#include <stdlib.h>

/* Only this system's tables are built in. One that has none gets those of x86-64 Linux, which may pass the checks. */
#if defined(__APPLE__) && defined(__aarch64__)
#define ARM64_MACOS
#elif defined(__APPLE__)
#define X86_64_MACOS
#elif defined(__aarch64__)
#define ARM64_LINUX
#else
#define X86_64_LINUX
#endif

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

bool rbl_version_is_before(const char *version, const char *other) {
    return *version && version_number(version) < version_number(other);
}

const rbl_layout *rbl_layout_for(const char *version, rbl_libcs libcs, size_t rank) {
    long wanted = version_number(version);
    for (size_t i = RBL_COUNT(LAYOUTS); i-- > 0;) {
        long since = version_number(LAYOUTS[i].since);
        if (LAYOUTS[i].libcs & libcs && since / PART == wanted / PART && since <= wanted && rank-- == 0)
            return &LAYOUTS[i];
    }
    for (size_t i = 0; i < RBL_COUNT(LAYOUTS); i++) {
        long since = version_number(LAYOUTS[i].since);
        if (LAYOUTS[i].libcs & libcs && since / PART == wanted / PART && since > wanted && rank-- == 0)
            return &LAYOUTS[i];
    }
    return NULL;
}
