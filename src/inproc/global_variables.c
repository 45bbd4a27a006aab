#include "inproc/global_variables.h"

#include "base/fault_guard.h"
#include "inproc/engine_state.h"

#include <unistd.h>

/* ASan's `write` would refuse to read outside an allocation. */
#ifdef RBL_SANITIZE
#include <sys/syscall.h>
#define write(fd, bytes, len) syscall(SYS_write, fd, bytes, len)
#endif

/* The table has entries, each with a variable, which aliases share, and a name. */
enum { ENTRY_NAME = 8, VARIABLE_DATA = 8, VARIABLE_GETTER = 16 };
enum { FEWEST_GLOBALS = 30, MOST_GLOBALS = 1 << 20, LOWEST_HEAP = 1 << 22, ADDRESS_BITS = 48 };

static rbl_addr globals;
static bool searched;

/* 0 for an empty item. */
static rbl_addr entry_at(const rbl_vm *vm, rbl_addr items, int64_t index) {
    int64_t at = index * RBL_ID_ITEM_SIZE;
    return rbl_vm_u32(vm, items, at) ? rbl_vm_word(vm, items, at + RBL_ID_ITEM_VALUE) : 0;
}

/* It is the table if its `$/` is Ruby's variable rb_rs. */
static bool is_table_of_globals(const rbl_vm *vm, rbl_addr table) {
    uint32_t room = rbl_vm_u32(vm, table, 0);
    if (room < FEWEST_GLOBALS || room > MOST_GLOBALS || room & (room - 1)) return false;
    uint32_t count = rbl_vm_u32(vm, table, RBL_ID_TABLE_COUNT);
    if (count < FEWEST_GLOBALS || count > room) return false;
    ID name = rb_intern("$/");
    rbl_addr items = rbl_vm_word(vm, table, RBL_ID_TABLE_ITEMS);
    uint32_t key = 0;
    for (int64_t i = 0; i < room && rbl_vm_read(vm, items + (rbl_addr)i * RBL_ID_ITEM_SIZE, &key, sizeof key); i++) {
        if (key != name >> RBL_ID_SHIFT) continue;
        rbl_addr entry = entry_at(vm, items, i);
        rbl_addr variable = rbl_vm_word(vm, entry, 0);
        return rbl_vm_word(vm, entry, ENTRY_NAME) == name &&
               rbl_vm_word(vm, variable, VARIABLE_DATA) == (uintptr_t)&rb_rs &&
               rbl_vm_word(vm, variable, VARIABLE_GETTER) == (uintptr_t)rb_gvar_var_getter;
    }
    return false;
}

static bool scan_for_globals(void *vm, rbl_addr start, rbl_addr end) {
    for (rbl_addr at = start; at + RBL_WORD <= end && !globals; at += RBL_WORD) {
        rbl_addr table = rbl_vm_word(&rbl_engine.vm, at, 0);
        bool is_pointer = table >= LOWEST_HEAP && !(table >> ADDRESS_BITS) && table % RBL_WORD == 0;
        if (is_pointer && is_table_of_globals(vm, table)) globals = table;
    }
    return globals;
}

static bool read_through_pipe(void *context, rbl_addr address, void *out, size_t len) {
    const int *ends = context;
    ssize_t written = write(ends[1], rbl_pointer(address), len);
    return written > 0 && read(ends[0], out, (size_t)written) == (ssize_t)len;
}

/* Ruby does not export the table, so each static variable is tried as a pointer to it. Many are no pointers, and a
 * crash reporter may have put its handler before the fault guard, so the kernel does the reading. */
static void find_table(void) {
    int ends[2];
    if (pipe(ends) != 0) return;
    (void)rbl_os_search_data((uintptr_t)rb_intern2, true, scan_for_globals,
                             &(rbl_vm){.read = read_through_pipe, .context = ends});
    close(ends[0]);
    close(ends[1]);
    searched = true;
}

typedef struct {
    VALUE value;
    ID name;
} global_search;

/* Only Ruby's two plain getters are known to return the variable's data. */
static bool find_global(void *argument) {
    global_search *search = argument;
    const rbl_vm *vm = &rbl_engine.vm;
    rbl_addr items = rbl_vm_word(vm, globals, RBL_ID_TABLE_ITEMS);
    for (int64_t i = rbl_vm_u32(vm, globals, 0); i-- > 0 && !search->name;) {
        rbl_addr entry = entry_at(vm, items, i);
        rbl_addr variable = rbl_vm_word(vm, entry, 0);
        rbl_addr getter = rbl_vm_word(vm, variable, VARIABLE_GETTER);
        rbl_addr data = rbl_vm_word(vm, variable, VARIABLE_DATA);
        bool is_direct = getter == (uintptr_t)rb_gvar_val_getter;
        if (!is_direct && getter != (uintptr_t)rb_gvar_var_getter) continue;
        if ((is_direct ? data : rbl_vm_word(vm, data, 0)) == search->value)
            search->name = rbl_vm_word(vm, entry, ENTRY_NAME);
    }
    return true;
}

ID rbl_global_with_value(VALUE value) {
    if (!searched) find_table();
    global_search search = {value, 0};
    return rbl_guarded(find_global, &search) ? search.name : 0;
}
