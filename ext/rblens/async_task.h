/* RbLens::Native::Async: work on a native thread of its own. Ruby only waits for it, so no export and no disk can delay
 * a Ruby thread's interrupts. */
#ifndef RBL_EXT_ASYNC_TASK_H
#define RBL_EXT_ASYNC_TASK_H

#include "ext_common.h"

typedef struct {
    /* On the native thread. It must not touch Ruby or the environment, which Ruby may be changing. */
    rbl_status (*work)(void *data, rbl_error *error);
    /* With the GVL, once `work` has succeeded. NULL for nil. */
    VALUE (*value)(void *data);
    /* On either thread. */
    void (*release)(void *data);
} rbl_async_ops;

/* Takes ownership of `data`, also when it raises. The work starts at the first wait, so no interrupt can come between
 * the start and the wait. */
VALUE rbl_async_new(const rbl_async_ops *ops, void *data);

void rbl_define_async(VALUE native);

#endif
