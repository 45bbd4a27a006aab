#include "export/units.h"

#include "report/text_format.h"

static const struct {
    int64_t length;
    const char *name;
} UNITS[] = {{RBL_SECOND, " s"}, {RBL_MS, " ms"}, {RBL_US, " µs"}};

void rbl_put_amount(rbl_out *out, int64_t weight, rbl_mode mode) {
    if (mode == RBL_MODE_BYTES) return rbl_out_puts(out, rbl_format_bytes(weight).text);
    if (rbl_mode_counts_objects(mode)) {
        rbl_out_int(out, weight);
        rbl_out_printf(out, " %s%s", mode == RBL_MODE_SAMPLES ? "sample" : "object", rbl_plural(weight));
        return;
    }
    size_t unit = 0;
    while (weight > 0 && weight < UNITS[unit].length && unit + 1 < RBL_COUNT(UNITS)) unit++;
    int64_t hundredth = UNITS[unit].length / 100;
    rbl_out_decimal(out, (weight + hundredth / 2) / hundredth, 2);
    rbl_out_puts(out, UNITS[unit].name);
}

void rbl_put_share(rbl_out *out, int64_t part, int64_t whole) {
    int64_t thousandths = (rbl_scale(2000, part, whole) + 1) / 2;
    if (thousandths == 0 && part > 0) {
        rbl_out_puts(out, "under 0.1");
    } else {
        rbl_out_decimal(out, thousandths, 1);
    }
    rbl_out_char(out, '%');
}

void rbl_put_cost(rbl_out *out, int64_t weight, int64_t whole, rbl_mode mode) {
    rbl_put_amount(out, weight, mode);
    rbl_out_puts(out, " (");
    rbl_put_share(out, weight, whole);
    rbl_out_char(out, ')');
}

const char *rbl_weight_name(rbl_mode mode) {
    static const char *const names[RBL_ALL_MODES] = {
        [RBL_MODE_WALL] = "wall time",
        [RBL_MODE_CPU] = "CPU time",
        [RBL_MODE_ALLOC] = "allocations",
        [RBL_MODE_RETAINED] = "retained memory",
        [RBL_MODE_SYSCALL] = "time in system calls",
        [RBL_MODE_SAMPLES] = "samples",
    };
    return names[mode];
}
