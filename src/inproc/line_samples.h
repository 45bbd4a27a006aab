/* Lines for a leaf frame that is in compiled code. Only the CPU's registers show the line, and a tick has registers
 * only if it is a signal. So a timer on the thread's CPU clock takes line samples, which the drain gives to ticks: see
 * docs/internals/in-process.md. The caller holds the `drain` lock. */
#ifndef RBL_INPROC_LINE_SAMPLES_H
#define RBL_INPROC_LINE_SAMPLES_H

#include "inproc/thread_registry.h"

void rbl_line_samples_note(rbl_inproc_thread *thread, rbl_stack_id stack, uint32_t fiber);

/* Returns a tick's `stack`, unless its leaf lacks a line and a line sample can stand for it. */
rbl_stack_id rbl_line_samples_complete(const rbl_inproc_thread *thread, rbl_stack_id stack, uint32_t fiber);

/* Call for each slice, whose weight is known only after its stack. */
void rbl_line_samples_charge(rbl_inproc_thread *thread, const rbl_slice *slice);

#endif
