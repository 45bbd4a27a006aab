/* Reads the GC's counters, which tell whether an address may have been reused. A live object is freed only after
 * another marking phase has ended, and an old-generation object only after a major one. */
#ifndef RBL_REMOTE_GC_EPOCH_H
#define RBL_REMOTE_GC_EPOCH_H

#include "vm/ruby_threads.h"

typedef struct {
    uint64_t markings, major_markings; /* marking phases that have ended */
    rbl_vm_gc gc;
} rbl_vm_epoch;

rbl_vm_epoch rbl_vm_epoch_now(const rbl_vm *vm);

/* Whether the GC's counters are consistent. They are not under a wrong layout or another GC implementation. */
bool rbl_vm_epoch_is_sound(const rbl_vm *vm);

/* Whether objects may be moving, so that none can be read. */
static inline bool rbl_vm_epoch_is_moving(const rbl_vm_epoch *epoch) {
    return epoch->gc.compacting && !epoch->gc.marking;
}

#endif
