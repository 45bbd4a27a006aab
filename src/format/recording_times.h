/* Finds when a recording was made, from the first and the last chunk of each of its streams. */
#ifndef RBL_FORMAT_RECORDING_TIMES_H
#define RBL_FORMAT_RECORDING_TIMES_H

#include <stdbool.h>
#include <stdint.h>

/* Gives the UTC times at which its first process began, and up to which its last is complete. False if the file is no
 * recording, is damaged before its end, or cannot be read. */
bool rbl_recording_times(int fd, int64_t *start, int64_t *end);

#endif
