/* Ruby turns an overflow of the machine stack into an exception, by a jump out of whatever code was running. Our code
 * must not be that code: its locks would stay locked. */
#ifndef RBL_INPROC_STACK_OVERFLOW_CHECK_H
#define RBL_INPROC_STACK_OVERFLOW_CHECK_H

#include <stdbool.h>

/* Whether the calling Ruby thread has enough stack left for a sample. The sampler must be active. */
bool rbl_stack_has_room(void);

#endif
