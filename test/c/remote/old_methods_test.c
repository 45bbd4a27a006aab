/* Only an old method entry's flags are remembered, and only until a major GC. */
#include "remote/old_methods.h"
#include "support/check.h"

enum { OLD = 0x20, METHOD = RBL_TYPE_IMEMO | RBL_IMEMO_METHOD << RBL_IMEMO_SHIFT };

static void flags_are_read_again_for_a_young_entry_and_after_a_major_gc(void) {
    static const rbl_layout LAYOUT = {.old_flags = OLD};
    static rbl_old_methods methods;
    uint64_t slots[] = {METHOD | OLD, METHOD};
    const rbl_addr old = (uintptr_t)&slots[0];
    const rbl_addr young = (uintptr_t)&slots[1];
    const rbl_vm own = {.layout = &LAYOUT};
    methods.vm = &own;
    rbl_vm vm = rbl_old_methods_vm(&methods, &(rbl_vm_stack){0});
    rbl_old_methods_add(&methods, old);
    rbl_old_methods_add(&methods, young);
    slots[0] = slots[1] = 0;
    CHECK(rbl_vm_is_imemo(&vm, old, RBL_IMEMO_METHOD));
    CHECK(!rbl_vm_is_imemo(&vm, young, RBL_IMEMO_METHOD));
    rbl_old_methods_forget(&methods);
    CHECK(!rbl_vm_is_imemo(&vm, old, RBL_IMEMO_METHOD));
}

int main(void) {
    RUN(flags_are_read_again_for_a_young_entry_and_after_a_major_gc);
    return check_summary();
}
