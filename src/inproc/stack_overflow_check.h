/* Ruby turns a native stack overflow into an exception, by a longjmp out of the running code. That must not happen in
 * our code, whose locks would stay locked. */
#ifndef RBL_INPROC_STACK_OVERFLOW_CHECK_H
#define RBL_INPROC_STACK_OVERFLOW_CHECK_H

#include <stdbool.h>

/* Whether the calling Ruby thread has enough stack left for a sample. The sampler must be active. */
bool rbl_stack_has_room(void);

#endif
