/* Tells from the collector's counters whether an address may have changed hands. An object that is alive is freed only
 * after another marking has ended, and an old one only after a major marking. */
#ifndef RBL_REMOTE_GC_EPOCH_H
#define RBL_REMOTE_GC_EPOCH_H

#include "vm/ruby_threads.h"

typedef struct {
    uint64_t markings, major_markings; /* that have ended */
    rbl_vm_gc gc;
} rbl_vm_epoch;

rbl_vm_epoch rbl_vm_epoch_now(const rbl_vm *vm);

/* Whether the counters agree with each other, as under a wrong layout or another collector they do not. */
bool rbl_vm_epoch_is_sound(const rbl_vm *vm);

/* Whether objects may be moving, so that none can be read. */
static inline bool rbl_vm_epoch_is_moving(const rbl_vm_epoch *epoch) {
    return epoch->gc.compacting && !epoch->gc.marking;
}

#endif
