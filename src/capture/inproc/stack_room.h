/* Ruby turns an overflow of the machine stack into an exception, by a jump out of whatever code was running. Our code
 * must not be that code: its locks would stay locked. */
#ifndef RBL_CAPTURE_INPROC_STACK_ROOM_H
#define RBL_CAPTURE_INPROC_STACK_ROOM_H

#include <stdbool.h>

/* Whether the calling Ruby thread has enough stack left for a sample. The sampler must be active. */
bool rbl_stack_has_room(void);

#endif
