#include "base/clock.h"
#include "base/text.h"

#include <string.h>

static const struct {
    const char *name;
    int64_t length;
} UNITS[] = {{"us", RBL_US}, {"ms", RBL_MS}, {"s", RBL_SECOND}, {"m", 60 * RBL_SECOND}, {"h", 3600 * RBL_SECOND}};

static const double LONGEST = 1e18;

bool rbl_duration_parse(const char *text, int64_t *out) {
    double number = 0;
    double divisor = 1;
    bool any = false;
    for (; rbl_is_digit(*text); text++, any = true) number = number * 10 + (*text - '0');
    if (*text == '.') {
        for (text++; rbl_is_digit(*text); text++, any = true) {
            number = number * 10 + (*text - '0');
            divisor *= 10;
        }
    }
    for (size_t i = 0; any && i < RBL_COUNT(UNITS); i++) {
        if (strcmp(text, UNITS[i].name) != 0) continue;
        double length = number * (double)UNITS[i].length / divisor + 0.5;
        if (!(length < LONGEST)) return false;
        *out = (int64_t)length;
        return true;
    }
    return false;
}
