#include "remote/gc_epoch.h"

#define MOST_COLLECTIONS (UINT64_C(1) << 40)

/* A GC increments `count`, then starts marking, and only then increments the minor or major count. */
rbl_vm_epoch rbl_vm_epoch_now(const rbl_vm *vm) {
    const rbl_layout *layout = vm->layout;
    rbl_addr objspace = rbl_vm_objspace(vm);
    uint64_t count = rbl_vm_word(vm, objspace, layout->gc_count);
    uint64_t major = rbl_vm_word(vm, objspace, layout->gc_major_count);
    uint64_t by_kind = rbl_vm_word(vm, objspace, layout->gc_minor_count) + major;
    rbl_vm_gc gc = rbl_vm_gc_state(vm);
    return (rbl_vm_epoch){.markings = gc.marking ? count - 1 : by_kind,
                          .major_markings = major - (gc.marking && !gc.minor && by_kind == count),
                          .gc = gc};
}

bool rbl_vm_epoch_is_sound(const rbl_vm *vm) {
    const rbl_layout *layout = vm->layout;
    rbl_addr objspace = rbl_vm_objspace(vm);
    uint64_t count = 0;
    if (rbl_vm_has_local_gcs(vm) && layout->vm_barriers < 0) return false;
    if (!objspace || !rbl_vm_read(vm, objspace + (uint64_t)layout->gc_count, &count, sizeof count)) return false;
    uint64_t minor = rbl_vm_word(vm, objspace, layout->gc_minor_count);
    uint64_t major = rbl_vm_word(vm, objspace, layout->gc_major_count);
    return count < MOST_COLLECTIONS && minor <= count && major <= count && count - (minor + major) <= 1;
}
