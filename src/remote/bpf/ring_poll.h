/* Empties the ring into the listeners of a recording's processes, and decides how soon to do so again. */
#ifndef RBL_REMOTE_BPF_RING_POLL_H
#define RBL_REMOTE_BPF_RING_POLL_H

#include "remote/process_set.h"

typedef struct {
    int64_t deadline; /* later events are left out */
    bool thorough;    /* the threads are counted, however lately they were */
} rbl_ring_poll;

/* Returns when the next is due, unless the kernel wakes us first. */
int64_t rbl_ring_poll_run(const rbl_process_set *processes, rbl_ring_poll round);

#endif
