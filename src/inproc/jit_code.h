/* Finds this process's JIT code, and where in it a signal interrupted a thread. Only on x86-64 Linux. */
#ifndef RBL_INPROC_JIT_CODE_H
#define RBL_INPROC_JIT_CODE_H

#include "inproc/engine_state.h"

/* The pc of the compiled top frame `cfp` of the thread that a signal interrupted, or 0. Signal-safe; call it under the
 * fault guard. */
rbl_addr rbl_jit_code_pc(rbl_addr cfp, const void *context);

/* For the worker: looks for the code unless it is known. False if it is still unknown. */
bool rbl_jit_code_find(void);

/* For the worker: looks for the code if rbl_jit_code_pc has met a compiled frame while its range was unknown. Returns
 * when to call again. */
int64_t rbl_jit_code_poll(void);

#endif
