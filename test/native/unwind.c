/* unwind PROGRAM DUMP prints the stack in what specimens/dump.c wrote, root first. With RUNS and then the offset and
 * size of parts of the program, it damages those and the dump that many times, and prints how many stacks were still
 * whole. */
#include "base/file_io.h"
#include "support/check.h"
#include "unwind/mixed_stack.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Where the linker puts a static program. */
enum { BASE = 0x400000, DAMAGES = 6 };

static bool read_program(void *fd, rbl_addr address, void *out, size_t len) {
    return address >= BASE && address < INT32_MAX &&
           pread(*(int *)fd, out, len, (off_t)(address - BASE)) == (ssize_t)len;
}

static void print(const rbl_tables *tables, rbl_stack_id id) {
    if (!id) return;
    print(tables, rbl_stack_at(tables, id)->parent);
    puts(rbl_string_at(tables, rbl_function_at(tables, rbl_stack_function(tables, id))->name).bytes);
}

static bool unwind(const rbl_process_view *process_view, const rbl_buf *dump, bool quiet) {
    rbl_tables tables = {0};
    rbl_pc_cache cache = {.mappings.process_view = *process_view, .tables = &tables};
    rbl_native_stack stack = {
        .bytes = {(const char *)dump->items + sizeof stack.registers, dump->len - sizeof stack.registers}};
    memcpy(&stack.registers, dump->items, sizeof stack.registers);
    stack.registers.arch %= RBL_ARCHES;
    rbl_trace trace = {0};
    rbl_unwind(&cache, &stack, &trace);
    rbl_stack_id id = rbl_mixed_stack_build(&cache, &(rbl_mixed_stack_input){.trace = &trace, .unfolded = true});
    if (!quiet) print(&tables, id);
    RBL_VEC_FREE(&trace.pcs);
    rbl_pc_cache_free(&cache);
    rbl_tables_free(&tables);
    return trace.whole;
}

static bool unwind_damaged(const rbl_process_view *process_view, int fd, rbl_buf *dump, char **parts, size_t count,
                           uint64_t *seed) {
    char **part = parts + 2 * (size_t)check_below(seed, count);
    off_t places[DAMAGES];
    uint8_t before[DAMAGES];
    bool written = true;
    for (size_t i = 0; i < DAMAGES; i++) {
        places[i] = strtol(part[0], NULL, 10) + check_below(seed, strtoul(part[1], NULL, 10));
        const uint8_t bytes[] = {0, 0xFF, (uint8_t)check_random(seed)};
        written &=
            pread(fd, &before[i], 1, places[i]) == 1 && pwrite(fd, &bytes[check_below(seed, 3)], 1, places[i]) == 1;
    }
    uint8_t *byte = &dump->items[check_below(seed, dump->len)];
    uint8_t flip = (uint8_t)check_random(seed);
    *byte ^= flip;
    bool whole = unwind(process_view, dump, true);
    *byte ^= flip;
    for (size_t i = DAMAGES; written && i-- > 0;) written = pwrite(fd, &before[i], 1, places[i]) == 1;
    if (!written) abort();
    return whole;
}

int main(int argc, char **argv) {
    rbl_libdw lib;
    rbl_buf dump = {0};
    rbl_buf maps = {0};
    int fd = argc >= 3 ? open(argv[1], O_RDWR) : -1;
    if (fd < 0 || rbl_libdw_load(&lib, NULL) != RBL_OK || rbl_file_read(open(argv[2], O_RDONLY), &dump, SIZE_MAX) != 0)
        return 2;
    rbl_buf_puts(&maps, "400000-800000 r-xp 0 0:0 0 ");
    rbl_buf_puts(&maps, argv[1]);
    rbl_buf_puts(&maps, "\n");
    rbl_vm memory = {.read = read_program, .context = &fd};
    rbl_process_view process_view = {
        .lib = &lib, .memory = &memory, .directory = -1, .maps = &maps, .root = "", .interpreter = "none"};
    uint64_t seed = 1;
    long whole = argc == 3 && unwind(&process_view, &dump, false);
    for (long run = argc > 5 ? strtol(argv[3], NULL, 10) : 0; run > 0; run--) {
        whole += unwind_damaged(&process_view, fd, &dump, argv + 4, (size_t)(argc - 4) / 2, &seed);
    }
    printf("%ld whole\n", whole);
    rbl_buf_free(&dump);
    rbl_buf_free(&maps);
    return 0;
}
