/* The range of a JIT's code, among the mappings that can lie beside it. */
#include "elf/proc_maps.h"
#include "support/check.h"

#include <stdio.h>

#define CODE "00200000-00204000 r-xp 00000000 00:00 0\n"
#define RESERVED "00204000-00300000 ---p 00000000 00:00 0\n"

static void check_range(const char *maps, uint64_t start, uint64_t end) {
    char text[512];
    uint64_t found[2];
    (void)snprintf(text, sizeof text, "%s", maps);
    CHECK(rbl_maps_find_jit(text, &found[0], &found[1]) == (end != 0));
    CHECK_INT(found[0], start);
    CHECK_INT(found[1], end);
}

static void neighbours_are_left_out(void) {
    check_range("00100000-00200000 rw-p 00000000 00:00 0\n" CODE RESERVED, 0x200000, 0x300000);
    check_range("00100000-00200000 ---p 00000000 00:00 0\n" CODE RESERVED, 0x200000, 0x300000);
    check_range("001ff000-00200000 r-xp 00000000 08:01 7 /lib/a.so\n" CODE RESERVED, 0x200000, 0x300000);
    check_range(CODE RESERVED "00300000-00400000 rw-p 00000000 00:00 0\n00400000-00401000 ---p 00000000 00:00 0\n",
                0x200000, 0x300000);
}

static void pages_that_are_being_written_are_kept(void) {
    check_range("00100000-00201000 rw-p 00000000 00:00 0\n00201000-00204000 r-xp 00000000 00:00 0\n" RESERVED, 0x200000,
                0x300000);
    check_range("001ff000-00200000 rw-p 00000000 00:00 0\n" CODE RESERVED, 0x1ff000, 0x300000);
    check_range(CODE "00204000-00206000 rw-p 00000000 00:00 0\n00206000-00300000 ---p 00000000 00:00 0\n", 0x200000,
                0x300000);
}

static void without_executable_pages_there_is_none(void) {
    check_range("00200000-00204000 rw-p 00000000 00:00 0\n" RESERVED, 0, 0);
}

int main(void) {
    RUN(neighbours_are_left_out);
    RUN(pages_that_are_being_written_are_kept);
    RUN(without_executable_pages_there_is_none);
    return check_summary();
}
