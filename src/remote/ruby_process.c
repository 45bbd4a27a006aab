#include "remote/ruby_process.h"

#include "base/os.h"

#include <unistd.h>

void rbl_target_free(rbl_target *target) {
    if (!target) return;
    if (target->directory >= 0) close(target->directory);
    if (target->mem >= 0) close(target->mem);
    rbl_core_free(target->core);
    rbl_buf_free(&target->title);
    free(target->interpreter);
    rbl_os_pages_free(target, sizeof *target);
}

/* Reading address 0 fails while the address space exists, which is cheap. After an exit or exec it returns 0 bytes. */
bool rbl_target_is_there(const rbl_target *target) {
    char byte = 0;
    return target->core || pread(target->mem, &byte, 1, 0) != 0;
}

bool rbl_target_has_freed_vm(const rbl_target *target) {
    rbl_addr pointer = 0;
    return target->vm_pointer && rbl_vm_read(&target->vm, target->vm_pointer, &pointer, sizeof pointer) && !pointer;
}

pid_t rbl_target_tid(const rbl_target *target, uint64_t pthread) {
    return target->tid_offset ? (pid_t)(rbl_vm_u32(&target->vm, pthread, target->tid_offset) & INT32_MAX) : 0;
}

const char *rbl_process_warning(const rbl_target *target) {
    if (target->layout_source != RBL_LAYOUT_NEAREST) return NULL;
    return "This Ruby has no layout table of its own. Another version's was used, which passed every check against it.";
}

void rbl_target_notice_zjit(rbl_target *target) {
    uint64_t entry = 0;
    if (!target->zjit_entry || target->zjit_entry_copy) return;
    if (rbl_memory_gather(&target->memory, &(rbl_range){target->zjit_entry, &entry, RBL_WORD}, 1))
        target->zjit_entry_copy = entry;
}
